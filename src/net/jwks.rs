//! The keys that sign clients' tokens, fetched from their issuer.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::{Instant, sleep_until};
use tracing::warn;

use super::http_agent;
use super::oauth::MAX_REPLY;
use crate::config::security::Issuer;
use crate::login::SigningKeys;

const TIMEOUT: Duration = Duration::from_secs(5);
/// The least time between two requests, however many tokens name an unknown key.
const PAUSE: Duration = Duration::from_secs(1);

/// When the last request began, and how it ended.
type LastRequest = Option<(Instant, Result<Arc<Fetched>, String>)>;

/// It outlives reloads, so that logins go on while the issuer is down.
#[derive(Default)]
pub(crate) struct KeyCache {
    known: Arc<ArcSwapOption<Fetched>>,
    /// Held during a request.
    last: Arc<Mutex<LastRequest>>,
}

pub(crate) struct Fetched {
    pub keys: SigningKeys,
    url: String,
    at: Instant,
}

impl KeyCache {
    /// The keys to check a token against. It fails if the token's own may exist, and cannot be had.
    pub async fn keys_for(&self, token: &str, issuer: &Issuer) -> Result<Arc<Fetched>, String> {
        let asked = Instant::now();
        let known = self.known.load_full().filter(|known| known.url == issuer.jwks_url);
        if let Some(known) = known.filter(|known| !known.keys.lacks_key_of(token)) {
            if known.at.elapsed() < issuer.refresh {
                return Ok(known);
            }
            // One login waits for the new keys. The others go on with the old.
            let Ok(last) = self.last.clone().try_lock_owned() else { return Ok(known) };
            if last.as_ref().is_some_and(|(began, _)| began.elapsed() < PAUSE) {
                return Ok(known);
            }
            return Ok(self.request(last, issuer).await.unwrap_or(known));
        }
        let last = self.last.clone().lock_owned().await;
        match &*last {
            Some((began, outcome)) if *began >= asked => return outcome.clone(),
            Some((began, _)) => sleep_until(*began + PAUSE).await,
            None => {}
        }
        self.request(last, issuer).await
    }

    /// The task holds the lock, so its result is kept even if the caller gives up.
    async fn request(
        &self,
        mut last: OwnedMutexGuard<LastRequest>,
        issuer: &Issuer,
    ) -> Result<Arc<Fetched>, String> {
        let (known, issuer, at) = (self.known.clone(), issuer.clone(), Instant::now());
        let task = tokio::task::spawn_blocking(move || {
            let outcome =
                fetch(&issuer).map(|keys| Arc::new(Fetched { keys, url: issuer.jwks_url, at }));
            match &outcome {
                Ok(fetched) => known.store(Some(fetched.clone())),
                Err(error) => {
                    warn!(error, "cannot fetch the keys for clients' tokens; the known ones stay")
                }
            }
            last.insert((at, outcome)).1.clone()
        });
        task.await.unwrap_or(Err("the bridge is stopping".into()))
    }
}

fn fetch(issuer: &Issuer) -> Result<SigningKeys, String> {
    let failed = |text: String| format!("`listen.sasl.oauth.jwks_url` {text}");
    let unreachable = |error: ureq::Error| {
        failed(format!("cannot be reached ({error}); check it, and `jwks_ca`"))
    };
    let agent = http_agent(&issuer.jwks_url, &issuer.cas, TIMEOUT);
    let mut response = agent.get(&issuer.jwks_url).call().map_err(unreachable)?;
    let body =
        response.body_mut().with_config().limit(MAX_REPLY).read_to_vec().map_err(unreachable)?;
    let status = response.status();
    let keys = SigningKeys::parse(&body).filter(|_| status.is_success());
    keys.ok_or_else(|| {
        failed(format!("answered {status} with no signing key; give the issuer's `jwks_uri`"))
    })
}
