//! An OAuth token endpoint over https. Its tokens suit the validator that Kafka has by default.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::UNIX_EPOCH;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;

use super::pki::{self, Ca};

/// `{"alg":"none"}`, with which every token starts.
pub const HEADER: &str = "eyJhbGciOiJub25lIn0";
pub const CLIENT_SECRET: &str = "oauth-s3cr3t";

pub fn basic() -> String {
    BASE64_STANDARD.encode(format!("bridge:{CLIENT_SECRET}"))
}

pub fn token(user: &str, scope: &str, seconds: u64) -> String {
    let now = UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let claims = json!({ "sub": user, "scope": scope, "iat": now, "exp": now + seconds as f64 });
    format!("{HEADER}.{}.", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()))
}

/// Knows the client `bridge`, and `br:dge +` if it is form-encoded, and grants any scope.
pub struct TokenEndpoint {
    pub url: String,
    issued: Arc<AtomicUsize>,
}

impl TokenEndpoint {
    pub fn start(ca: &Ca, seconds: u64) -> Self {
        let own = ca.issue("tokens");
        let config = ServerConfig::builder_with_provider(pki::provider());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(pki::certificates(&own), pki::key(&own)).unwrap();
        let (config, issued) = (Arc::new(config), Arc::new(AtomicUsize::new(0)));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://localhost:{}/token", listener.local_addr().unwrap().port());
        let count = issued.clone();
        thread::spawn(move || {
            for tcp in listener.incoming().flatten() {
                let tls = ServerConnection::new(config.clone()).unwrap();
                if answer(StreamOwned::new(tls, tcp), seconds).is_ok_and(|granted| granted) {
                    count.fetch_add(1, Ordering::Relaxed);
                }
            }
        });
        Self { url, issued }
    }

    pub fn issued(&self) -> usize {
        self.issued.load(Ordering::Relaxed)
    }

    /// The keys of `[clusters.sasl]`.
    pub fn login(&self, ca: &Ca) -> String {
        format!(
            "[clusters.sasl]\nmechanism = 'OAUTHBEARER'\ntoken_url = '{}'\ntoken_ca = '{}'\n\
             client_id = 'bridge'\nclient_secret = '{CLIENT_SECRET}'\nscope = 'kafka'",
            self.url, ca.pem
        )
    }
}

fn answer(stream: impl Read + Write, seconds: u64) -> io::Result<bool> {
    let mut stream = BufReader::new(stream);
    let head: Vec<String> =
        (&mut stream).lines().map_while(|line| line.ok().filter(|line| !line.is_empty())).collect();
    let header = |wanted: &str| {
        let mut headers = head.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map_or("", |(_, value)| value)
    };
    let mut form = String::new();
    (&mut stream).take(header("content-length").parse().unwrap_or(0)).read_to_string(&mut form)?;

    let scope = form.strip_prefix("grant_type=client_credentials&scope=");
    let known = [basic(), BASE64_STANDARD.encode(format!("br%3Adge+%2B:{CLIENT_SECRET}"))];
    let scope =
        scope.filter(|_| known.iter().any(|own| header("authorization") == format!("Basic {own}")));
    let (status, body) = match scope {
        Some(scope) => (
            "200 OK",
            json!({ "access_token": token("bridge", scope, seconds), "expires_in": seconds }),
        ),
        // Some providers do repeat the request like this.
        None => (
            "401 Unauthorized",
            json!({ "error": "invalid_client", "error_description": header("authorization") }),
        ),
    };
    let (body, stream) = (body.to_string(), stream.get_mut());
    let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}", body.len());
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
    stream.flush().map(|()| scope.is_some())
}
