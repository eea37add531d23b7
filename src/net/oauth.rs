//! Access tokens, and OAuth's client credentials grant.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::error::quoted;
use super::http_agent;
use crate::config::security::{ClientCredentials, SentAs};
use crate::login::token_expiry;

pub(super) const MAX_REPLY: u64 = 256 << 10;
/// Assumed when neither the token nor the config says.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Token {
    pub value: SecretString,
    expires: SystemTime,
    /// Early enough that a connection which logs in again gets a newer token.
    stale: SystemTime,
}

impl Token {
    /// From a bare token, or from JSON as a token endpoint sends it.
    pub(super) fn parse(
        reply: &[u8],
        asked: SystemTime,
        assumed: Option<Duration>,
    ) -> Option<Self> {
        let text = str::from_utf8(reply).ok()?.trim_start_matches('\u{feff}').trim();
        let json: Value = serde_json::from_str(text).unwrap_or_default();
        let value = if json.is_object() { json["access_token"].as_str()? } else { text };
        if value.is_empty() || !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return None;
        }
        // Some providers send the number as a string.
        let stated =
            json["expires_in"].as_u64().or_else(|| json["expires_in"].as_str()?.parse().ok());
        let now = asked.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let seconds = stated.or(token_expiry(value).map(|expires| expires.saturating_sub(now)));
        let lifetime = seconds.map(Duration::from_secs).or(assumed).unwrap_or(DEFAULT_LIFETIME);
        let lifetime = lifetime.min(Duration::from_secs(u32::MAX.into()));
        Some(Self { value: value.into(), expires: asked + lifetime, stale: asked + lifetime / 2 })
    }

    pub fn is_fresh(&self) -> bool {
        SystemTime::now() < self.stale
    }

    pub(super) fn is_valid(&self) -> bool {
        SystemTime::now() < self.expires
    }
}

/// Blocks.
pub(crate) fn request_token(
    client: &ClientCredentials,
    assumed: Option<Duration>,
    timeout: Duration,
) -> Result<Token, String> {
    // Some providers put a key in the query.
    let url = client.token_url.split('?').next().unwrap_or_default();
    let failed = |text: String| format!("the token endpoint {url} {text}");
    let unreachable = |error: ureq::Error| {
        failed(format!(
            "cannot be reached ({error}); check the token URL, and `token_ca` for https"
        ))
    };

    let (id, secret) = (&*client.client_id, client.client_secret.expose_secret());
    let mut form = vec![("grant_type", "client_credentials")];
    form.extend(client.scope.as_deref().map(|scope| ("scope", scope)));
    let agent = http_agent(&client.token_url, &client.cas, timeout);
    let request = agent.post(&client.token_url).header("Accept", "application/json");
    let basic = |id: &str, secret: &str| {
        format!("Basic {}", BASE64_STANDARD.encode(format!("{id}:{secret}")))
    };
    let encoded = |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
    let request = match client.sent_as {
        SentAs::Header => request.header("Authorization", basic(id, secret)),
        SentAs::EncodedHeader => {
            request.header("Authorization", basic(&encoded(id), &encoded(secret)))
        }
        SentAs::Form => {
            form.extend([("client_id", id), ("client_secret", secret)]);
            request
        }
    };

    let asked = SystemTime::now();
    let mut response = request.send_form(form).map_err(unreachable)?;
    let body =
        response.body_mut().with_config().limit(MAX_REPLY).read_to_vec().map_err(unreachable)?;
    let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
    if !response.status().is_success() {
        // Only the code is shown: descriptions have been known to repeat the request.
        let code = quoted(&reply["error"].as_str().unwrap_or("").replace(secret, "[secret]"));
        let status = response.status();
        return Err(failed(format!(
            "refused the client {id:?} ({status}, {code}); check the client id, client secret and scope"
        )));
    }
    let token = Token::parse(&body, asked, assumed).filter(|_| reply.is_object());
    token.ok_or_else(|| failed("sent no `access_token`; check the token URL".into()))
}
