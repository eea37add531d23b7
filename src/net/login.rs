//! The bridge's own SASL login to a broker, first and again (KIP-368).

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use secrecy::{ExposeSecret, SecretString};

use super::error::{Fault, Kind, quoted};
use super::scram::Scram;
use super::stream::Stream;
use super::tokens::Tokens;
use super::wire;
use crate::config::security::Sasl;
use crate::login::Mechanism;

/// Java clients keep the top ids for SASL, so a broker's logs read as usual.
const CORRELATION_ID: i32 = i32::MAX - 7;
/// A broker refuses to start a login within a second of the last repeated one.
const SOONEST_RENEWAL: Duration = Duration::from_millis(1050);

/// A login that a broker has accepted.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Login {
    renew_at: Option<Instant>,
}

impl Login {
    /// When to log in again. Nothing if the broker never expires the login.
    pub fn renew_at(&self) -> Option<Instant> {
        self.renew_at
    }
}

/// One cluster's credentials.
pub(super) enum Account {
    Password {
        mechanism: Mechanism,
        username: String,
        password: SecretString,
        scram: Option<Scram>,
    },
    OAuth(Arc<Tokens>),
    #[cfg(feature = "kerberos")]
    Kerberos(super::kerberos::Tickets),
}

impl Account {
    pub fn new(sasl: &Sasl) -> Self {
        match sasl.clone() {
            Sasl::Password { mechanism, username, password } => {
                let scram = Scram::new(mechanism, &username, &password);
                Self::Password { mechanism, username, password, scram }
            }
            Sasl::OAuth(oauth) => Self::OAuth(Arc::new(Tokens::new(oauth))),
            #[cfg(feature = "kerberos")]
            Sasl::Kerberos(settings) => Self::Kerberos(super::kerberos::Tickets::new(settings)),
            #[cfg(not(feature = "kerberos"))]
            Sasl::Kerberos(_) => unreachable!("the config refuses Kerberos in this build"),
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Password { mechanism, username, .. } => {
                format!("{} as {username:?}", mechanism.name())
            }
            Self::OAuth(tokens) => format!("OAUTHBEARER {}", tokens.describe()),
            #[cfg(feature = "kerberos")]
            Self::Kerberos(tickets) => format!("GSSAPI as {:?}", tickets.settings.principal),
        }
    }

    /// `host` is the broker's, which its Kerberos principal names.
    #[cfg_attr(not(feature = "kerberos"), allow(unused_variables))]
    pub async fn log_in(&self, stream: &mut Stream, host: &str) -> Result<Login, Fault> {
        let lifetime = match self {
            Self::Password { mechanism, username, password, scram } => {
                handshake(stream, *mechanism).await?;
                if let Some(scram) = scram {
                    self.scram(stream, scram, password).await?
                } else {
                    let message = format!("\0{username}\0{}", password.expose_secret());
                    self.send(stream, message.into(), password).await?.1
                }
            }
            Self::OAuth(tokens) => self.bearer(stream, tokens).await?,
            #[cfg(feature = "kerberos")]
            Self::Kerberos(tickets) => self.kerberos(stream, tickets, host).await?,
        };
        let wait = lifetime.map(|lifetime| lifetime.mul_f64(0.55).max(SOONEST_RENEWAL));
        Ok(Login { renew_at: wait.and_then(|wait| Instant::now().checked_add(wait)) })
    }

    async fn scram(
        &self,
        stream: &mut Stream,
        scram: &Scram,
        password: &SecretString,
    ) -> Result<Option<Duration>, Fault> {
        let failed =
            |why: String| Kind::Login.because(format!("{} failed: {why}", self.describe()));
        let (exchange, first) = scram.start().map_err(failed)?.step(None).await.map_err(failed)?;
        let (challenge, _) = self.send(stream, first.into(), password).await?;
        let (exchange, proof) = exchange.step(Some(challenge)).await.map_err(failed)?;
        let (answer, lifetime) = self.send(stream, proof.into(), password).await?;
        let unproved = "the broker did not prove that it knows the password; check its address";
        exchange.step(Some(answer)).await.map(|_| lifetime).map_err(|_| failed(unproved.into()))
    }

    #[cfg(feature = "kerberos")]
    async fn kerberos(
        &self,
        stream: &mut Stream,
        tickets: &super::kerberos::Tickets,
        host: &str,
    ) -> Result<Option<Duration>, Fault> {
        let failed = |why: String| {
            let fix = "check `principal`, `keytab`, `service_name` and the realm in krb5.conf";
            Kind::Login.because(format!("{} failed ({why}); {fix}", self.describe()))
        };
        let (mut exchange, mut message) = tickets.start(host).await.map_err(failed)?;
        handshake(stream, Mechanism::Gssapi).await?;
        let mut is_last = false;
        loop {
            let (challenge, lifetime) = self.send(stream, message.into(), &"\0".into()).await?;
            if is_last {
                return Ok(lifetime);
            }
            (message, is_last) = exchange.step(&challenge).map_err(failed)?;
        }
    }

    async fn bearer(
        &self,
        stream: &mut Stream,
        tokens: &Arc<Tokens>,
    ) -> Result<Option<Duration>, Fault> {
        let token = tokens.get().await?.value.clone();
        handshake(stream, Mechanism::OAuthBearer).await?;
        let extensions = tokens.settings.extensions.iter();
        let extensions: String =
            extensions.map(|(name, value)| format!("{name}={value}\x01")).collect();
        let message = format!("n,,\x01auth=Bearer {}\x01{extensions}\x01", token.expose_secret());
        let (challenge, lifetime) = self.send(stream, message.into(), &token).await?;
        if challenge.is_empty() {
            return Ok(lifetime);
        }
        // The refusal comes as a challenge (RFC 7628, section 3.2.2).
        tokens.refused();
        Err(self.refusal(&String::from_utf8_lossy(&challenge), &token))
    }

    /// Returns the broker's next challenge, and the login's lifetime if it has one.
    async fn send(
        &self,
        stream: &mut Stream,
        message: Bytes,
        secret: &SecretString,
    ) -> Result<(Bytes, Option<Duration>), Fault> {
        let request = SaslAuthenticateRequest::default().with_auth_bytes(message);
        let response = wire::call(stream, &request, 1, CORRELATION_ID).await?;
        if response.error_code != 0 {
            return Err(self.refusal(response.error_message.as_deref().unwrap_or(""), secret));
        }
        let millis = u64::try_from(response.session_lifetime_ms).ok().filter(|millis| *millis > 0);
        Ok((response.auth_bytes, millis.map(Duration::from_millis)))
    }

    fn refusal(&self, said: &str, secret: &SecretString) -> Fault {
        let said = quoted(&said.replace(secret.expose_secret(), "[secret]"));
        let fix = match self {
            Self::Password { .. } => "the user name and password, and that the user exists for it",
            Self::OAuth(_) => "the scope, and the issuer and audience that the broker expects",
            #[cfg(feature = "kerberos")]
            Self::Kerberos(_) => "`service_name`, the broker's keytab, and both clocks",
        };
        let login = self.describe();
        Kind::Login
            .because(format!("the broker refused the login by {login} ({said}); check {fix}"))
    }
}

async fn handshake(stream: &mut Stream, mechanism: Mechanism) -> Result<(), Fault> {
    let name = mechanism.name();
    let request = SaslHandshakeRequest::default().with_mechanism(name.into());
    let response = wire::call(stream, &request, 1, CORRELATION_ID).await?;
    let text = match ResponseError::try_from_code(response.error_code) {
        None => return Ok(()),
        Some(ResponseError::UnsupportedSaslMechanism) => {
            let offered: Vec<&str> = response.mechanisms.iter().map(|name| name.as_str()).collect();
            let offered = quoted(&offered.join(", "));
            format!("the broker does not offer {name}; set the mechanism to one of {offered}")
        }
        Some(ResponseError::IllegalSaslState) => "the broker's port takes no SASL login; remove \
            `[clusters.sasl]`, or use the broker's SASL port"
            .into(),
        Some(error) => {
            format!("the broker refused to start {name} ({error}); see the broker's log")
        }
    };
    Err(Kind::Login.because(text))
}
