//! The bridge's token for one cluster, shared by all connections and renewed in time.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwapOption;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};

use super::error::{Fault, Kind};
use super::oauth::{MAX_REPLY, Token, request_token};
use crate::config::security::{OAuth, TokenSource};
use crate::disk;

/// Leaves time within the dialler's deadline to go on with the old token.
const PATIENCE: Duration = Duration::from_secs(3);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
/// The least time between two requests, however many connections log in.
const PAUSE: Duration = Duration::from_secs(1);
const STOPPING: &str = "the bridge is stopping";

type Renewal = (Instant, Result<Arc<Token>, String>);

pub(super) struct Tokens {
    pub settings: OAuth,
    token: ArcSwapOption<Token>,
    /// Held during a renewal: when the last one ended, and how.
    renewal: Arc<Mutex<Option<Renewal>>>,
    is_refused: AtomicBool,
}

impl Tokens {
    pub fn new(settings: OAuth) -> Self {
        Self { settings, token: None.into(), renewal: Arc::default(), is_refused: false.into() }
    }

    pub fn describe(&self) -> String {
        match &self.settings.source {
            TokenSource::Endpoint(client) => format!("as {:?}", client.client_id),
            TokenSource::File(path) => format!("with the token in {}", path.display()),
            TokenSource::Command(words, _) => format!("with a token from {}", words[0]),
        }
    }

    /// A broker refused the token, so the next login should not use it again.
    pub fn refused(&self) {
        self.is_refused.store(true, Ordering::Relaxed);
    }

    pub async fn get(self: &Arc<Self>) -> Result<Arc<Token>, Fault> {
        // Whoever writes a file decides when its token is replaced.
        let may_keep = !self.is_refused.load(Ordering::Relaxed)
            && !matches!(self.settings.source, TokenSource::File(_));
        let old = self.token.load_full().filter(|token| token.is_valid());
        match old {
            Some(token) if may_keep && token.is_fresh() => Ok(token),
            Some(old) => {
                Ok(timeout(PATIENCE, self.renew()).await.ok().and_then(Result::ok).unwrap_or(old))
            }
            None => self.renew().await.map_err(|why| Kind::Login.because(why)),
        }
    }

    async fn renew(self: &Arc<Self>) -> Result<Arc<Token>, String> {
        let mut last = self.renewal.clone().lock_owned().await;
        if let Some((_, outcome)) = last.as_ref().filter(|(ended, _)| ended.elapsed() < PAUSE) {
            return outcome.clone();
        }
        // The task holds the lock, so its result is kept even if this caller gives up.
        let this = self.clone();
        let task = tokio::spawn(async move {
            let outcome = obtain(this.settings.clone()).await.map(Arc::new);
            match &outcome {
                Ok(token) => this.token.store(Some(token.clone())),
                Err(error) if this.token.load().as_ref().is_some_and(|old| old.is_valid()) => {
                    tracing::warn!(error, "keeping the old token");
                }
                Err(_) => {}
            }
            this.is_refused.store(false, Ordering::Relaxed);
            last.insert((Instant::now(), outcome)).1.clone()
        });
        task.await.unwrap_or(Err(STOPPING.into()))
    }
}

async fn obtain(OAuth { source, lifetime, .. }: OAuth) -> Result<Token, String> {
    let asked = SystemTime::now();
    let (origin, reply) = match source {
        TokenSource::Endpoint(client) => {
            let request = move || request_token(&client, lifetime, PATIENCE);
            return spawn_blocking(request).await.unwrap_or(Err(STOPPING.into()));
        }
        TokenSource::File(path) => {
            let origin = format!("the token file {}", path.display());
            let read =
                spawn_blocking(move || disk::read(&path, 1 << 20)).await.or(Err(STOPPING))?;
            (origin, read.map_err(|error| format!("cannot be read ({error})")))
        }
        TokenSource::Command(words, folder) => {
            let ran = timeout(COMMAND_TIMEOUT, run(&words, &folder)).await;
            let late = || Err(format!("did not end within {} s", COMMAND_TIMEOUT.as_secs()));
            (format!("the token command {}", words[0]), ran.unwrap_or_else(|_| late()))
        }
    };
    let expected = "must give one token, or JSON with an `access_token`, and nothing else";
    let token =
        reply.and_then(|reply| Token::parse(&reply, asked, lifetime).ok_or(expected.into()));
    token.map_err(|why| format!("{origin} {why}"))
}

/// What the program says on standard error may hold secrets, and is dropped.
async fn run(words: &[String], folder: &Path) -> Result<Vec<u8>, String> {
    let folder = std::path::absolute(folder.join(".")).unwrap_or(folder.into());
    let program = if words[0].contains('/') { folder.join(&words[0]) } else { (&words[0]).into() };
    let mut command = Command::new(program);
    command.args(&words[1..]).current_dir(folder).kill_on_drop(true);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let broken = |error| format!("cannot be run ({error})");
    let (mut child, mut reply) = (command.spawn().map_err(broken)?, Vec::new());
    if let Some(output) = child.stdout.take() {
        output.take(MAX_REPLY).read_to_end(&mut reply).await.map_err(broken)?;
    }
    let status = child.wait().await.map_err(broken)?;
    let failed = || format!("failed ({status}); run it as the bridge's user to see why");
    status.success().then_some(reply).ok_or_else(failed)
}
