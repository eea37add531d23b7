//! Carries out a client's login at the bridge, on a connection with nothing else in flight.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use tokio::time::{sleep_until, timeout};

use super::client_log::ClientInfo;
use super::close_reason::CloseReason;
use super::reader::FrameReader;
use super::registration::Registration;
use crate::clock;
use crate::config::security::Logins;
use crate::kafka::Frame;
use crate::login::{Conversation, Denial, OAUTH_PREFIX, Proof, Step, USER_PREFIX};
use crate::net::{ClientLogin, Credentials, KeyCache, Stream};
use crate::policy::Identity;
use crate::session::{self, Close, Software};
use crate::view::RangeView;

/// From a failed attempt's last message to its answer, however long the check took.
const FAILURE_DELAY: Duration = Duration::from_secs(1);

/// What all logins share.
pub(super) struct LoginServices {
    /// Passwords are hashed one at a time, off the data path's threads.
    hashing: Semaphore,
    keys: KeyCache,
}

impl Default for LoginServices {
    fn default() -> Self {
        Self { hashing: Semaphore::new(1), keys: KeyCache::default() }
    }
}

pub(super) struct LoginAttempt<'a> {
    pub registration: &'a Registration,
    pub peer: SocketAddr,
    pub stream: &'a mut Stream,
    pub reader: &'a mut FrameReader,
    /// Gets the login. An earlier one must be by the same client.
    pub credentials: &'a mut Credentials,
    /// Gets what the client says of itself.
    pub software: &'a mut Option<Software>,
}

enum Failure {
    Denied(Denial),
    Broken(CloseReason),
}

impl From<Denial> for Failure {
    fn from(denial: Denial) -> Self {
        Self::Denied(denial)
    }
}

impl From<CloseReason> for Failure {
    fn from(reason: CloseReason) -> Self {
        Self::Broken(reason)
    }
}

impl LoginAttempt<'_> {
    /// Gives the client's identity.
    pub async fn run(mut self) -> Result<String, CloseReason> {
        let proxy = &self.registration.proxy;
        let acceptor = proxy.snapshot().acceptor.clone();
        let logins = acceptor.logins().ok_or(CloseReason::Session(Close::UnexpectedLogin))?;
        let offered = logins.mechanisms(self.credentials.is_encrypted);
        let mut conversation = Conversation::new(offered, logins.users.clone());
        let (caps, mut last_heard) = (acceptor.caps(), clock::instant());

        let talk = async {
            loop {
                let frame = poll_fn(|cx| {
                    self.reader.poll_frame(cx, self.stream, caps.login_request_size, |_| false)
                });
                let frame = frame.await.map_err(|error| CloseReason::of_client(error, false))?;
                last_heard = clock::instant();
                let reply = match conversation.request(&frame)? {
                    Step::Reply(reply) => reply,
                    Step::Versions => self.versions(&frame).await?,
                    Step::Prove(proof) => return self.accept(&conversation, proof, logins).await,
                };
                self.send(reply).await?;
            }
        };
        let late = |_| CloseReason::LoginTimeout(caps.handshake_timeout);
        let outcome = timeout(caps.handshake_timeout, talk).await.map_err(late)?;

        let mechanism = conversation.mechanism().map_or("none", |own| own.name());
        let (peer, range, client_id) =
            (self.peer, self.registration.entrance(), &*conversation.client_id);
        let who = ClientInfo { peer, range, identity: &Identity::default(), client_id };
        match outcome {
            Ok(identity) => {
                proxy.metrics.login(mechanism, true);
                proxy.log.logged_in(who, &identity, mechanism);
                Ok(identity)
            }
            Err(Failure::Broken(reason)) => Err(reason),
            Err(Failure::Denied(Denial { name, cause })) => {
                proxy.metrics.login(mechanism, false);
                proxy.metrics.refused("sasl", 1);
                proxy.log.login_refused(who, &name, &cause, clock::instant());
                sleep_until((last_heard + FAILURE_DELAY).into()).await;
                if let Some(refusal) = conversation.refuse() {
                    let _closed_either_way = timeout(FAILURE_DELAY, self.send(refusal)).await;
                }
                Err(CloseReason::LoginFailed)
            }
        }
    }

    async fn accept(
        &mut self,
        conversation: &Conversation,
        proof: Proof,
        logins: &Logins,
    ) -> Result<String, Failure> {
        let (identity, fingerprint, lifetime) = self.prove(proof, logins).await?;
        let mechanism = conversation.mechanism().ok_or(CloseReason::LoginFailed)?;
        let is_other =
            |old: &&ClientLogin| (&old.identity, old.mechanism) != (&identity, mechanism);
        if let Some(old) = self.credentials.login.as_ref().filter(is_other) {
            let cause = format!(
                "the connection is {}'s, and a later login cannot change that",
                old.identity
            );
            return Err(Denial { name: identity, cause }.into());
        }
        let expires = lifetime.map(|lifetime| clock::instant() + lifetime);
        self.credentials.login =
            Some(ClientLogin { identity: identity.clone(), mechanism, fingerprint, expires });
        self.send(conversation.accept(lifetime.unwrap_or_default())?).await?;
        Ok(identity)
    }

    /// Gives the identity, the fingerprint of what it was checked against, and how long it holds.
    async fn prove(
        &self,
        proof: Proof,
        logins: &Logins,
    ) -> Result<(String, Option<u64>, Option<Duration>), Failure> {
        let services = &self.registration.proxy.logins;
        let name = match proof {
            Proof::User(name) => name,
            Proof::Password { name, password, verifier } => {
                let _turn = services.hashing.acquire().await;
                let check =
                    tokio::task::spawn_blocking(move || verifier.accepts_password(&password));
                if !check.await.or(Err(CloseReason::Shutdown))? {
                    return Err(Denial::of_password(&name, &logins.users).into());
                }
                name
            }
            Proof::Token(token) => {
                let issuer = logins.oauth.as_ref().ok_or(CloseReason::LoginFailed)?;
                // Java takes a refusal for final, so a client is only cut off for the issuer's outage.
                let known =
                    services.keys.keys_for(&token, issuer).await.map_err(CloseReason::NoKeys)?;
                let now = clock::now().unix;
                let (subject, expires) =
                    known.keys.check(&token, &issuer.rules, now).map_err(Denial::because)?;
                let lifetime = Duration::from_secs((expires - now).min(u32::MAX.into()));
                return Ok((
                    format!("{OAUTH_PREFIX}{subject}"),
                    Some(issuer.fingerprint()),
                    Some(lifetime),
                ));
            }
        };
        Ok((format!("{USER_PREFIX}{name}"), logins.users.fingerprint(&name), None))
    }

    /// From what the probes have learnt, which takes a cluster that has answered once.
    async fn versions(&mut self, frame: &Bytes) -> Result<Frame, CloseReason> {
        let (registration, range) = (self.registration, self.registration.range());
        let view = || {
            let routing = registration.proxy.snapshot().routing.clone();
            let cluster = routing.cluster_of(range);
            RangeView::new(routing, range, cluster, Identity::default())
        };
        let longest = registration.proxy.snapshot().acceptor.caps().handshake_timeout / 2;
        let known = timeout(longest, registration.until(|| !view().cluster().versions.is_empty()));
        known.await.map_err(|_| CloseReason::NoBrokers(view().cluster().code.to_string()))?;
        let answer = session::answer_versions(frame, &view());
        let (reply, software) =
            answer.map_err(|error| CloseReason::Session(Close::BadRequest(error)))?;
        *self.software = software;
        Ok(reply)
    }

    async fn send(&mut self, frame: Frame) -> Result<(), CloseReason> {
        let sending = async {
            self.stream.write_all(&frame.to_vec()).await?;
            self.stream.flush().await
        };
        sending.await.map_err(|error| CloseReason::of_client(error.into(), false))
    }
}
