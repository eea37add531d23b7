//! One SASL login, from the client's handshake to the last answer.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::*;

use super::mechanism::Mechanism;
use super::scram::{self, Challenged};
use super::users::{Hash, MAX_NAME_LEN, Users, Verifier, random_text};
use crate::kafka::{self, Api, Frame, Malformed, RequestHead};

/// All that a client is told, whatever was wrong.
const REFUSAL: &str = "Authentication failed: invalid credentials";

pub(crate) struct Conversation {
    /// As the client last gave it.
    pub client_id: String,
    offered: Vec<Mechanism>,
    users: Arc<Users>,
    mechanism: Option<Mechanism>,
    scram: Option<Challenged>,
    /// After handshake v0, tokens have no Kafka header.
    is_bare: bool,
    /// The request that is to be answered.
    asked: Option<Asked>,
    /// What goes with the answer that accepts the login.
    last_token: String,
}

#[derive(Clone, Copy)]
struct Asked {
    key: ApiKey,
    version: i16,
    correlation_id: i32,
}

pub(crate) enum Step {
    Reply(Frame),
    /// The frame is an ApiVersions request.
    Versions,
    /// Check this, then call [`Conversation::accept`] or [`Conversation::refuse`].
    Prove(Proof),
}

pub(crate) enum Proof {
    /// A user who has proved its password already.
    User(String),
    Password {
        name: String,
        password: String,
        verifier: Box<Verifier>,
    },
    Token(String),
}

/// Why a login failed, for the operator.
#[derive(Debug)]
pub(crate) struct Denial {
    /// The name that the client claimed, if it came that far.
    pub name: String,
    pub cause: String,
}

impl Denial {
    pub fn because(cause: impl Into<String>) -> Self {
        Self { name: String::new(), cause: cause.into() }
    }

    pub fn of_password(name: &str, users: &Users) -> Self {
        let cause = match users.by_name.contains_key(name) {
            true => "the password is wrong",
            false => "there is no such user; add it with `hermes-bridge user add`",
        };
        Self { name: name[..name.floor_char_boundary(MAX_NAME_LEN)].into(), cause: cause.into() }
    }
}

impl From<Malformed> for Denial {
    fn from(error: Malformed) -> Self {
        Self::because(format!("the client's request is malformed: {error}"))
    }
}

impl Conversation {
    pub fn new(offered: Vec<Mechanism>, users: Arc<Users>) -> Self {
        Self {
            client_id: String::new(),
            offered,
            users,
            mechanism: None,
            scram: None,
            is_bare: false,
            asked: None,
            last_token: String::new(),
        }
    }

    pub fn mechanism(&self) -> Option<Mechanism> {
        self.mechanism
    }

    pub fn request(&mut self, frame: &Bytes) -> Result<Step, Denial> {
        self.asked = None;
        if let Some(mechanism) = self.mechanism.filter(|_| self.is_bare) {
            return self.token(mechanism, frame);
        }
        let head = RequestHead::parse(frame)?;
        head.client_id.clone_into(&mut self.client_id);
        let RequestHead { version, correlation_id, .. } = head;
        match (ApiKey::try_from(head.key), self.mechanism) {
            (Ok(ApiKey::ApiVersions), None) => Ok(Step::Versions),
            (Ok(key @ ApiKey::SaslHandshake), None) => {
                let (request, _) = kafka::decode_request::<SaslHandshakeRequest>(frame, head)?;
                self.asked = Some(Asked { key, version, correlation_id });
                self.mechanism =
                    self.offered.iter().copied().find(|own| own.name() == &*request.mechanism);
                if self.mechanism.is_none() {
                    return Err(self.not_offered(&request.mechanism));
                }
                let reply = self.answer(None, "", Duration::ZERO)?;
                self.is_bare = version == 0;
                Ok(Step::Reply(reply))
            }
            (Ok(key @ ApiKey::SaslAuthenticate), Some(mechanism)) => {
                let (request, _) = kafka::decode_request::<SaslAuthenticateRequest>(frame, head)?;
                self.asked = Some(Asked { key, version, correlation_id });
                self.token(mechanism, &request.auth_bytes)
            }
            _ => Err(Denial::because(format!(
                "the client sent {} without a login; set its `security.protocol` to SASL_SSL \
                 (SASL_PLAINTEXT without TLS), with a mechanism and credentials",
                Api::label(head.key)
            ))),
        }
    }

    /// A `lifetime` of zero never ends.
    pub fn accept(&self, lifetime: Duration) -> Result<Frame, Denial> {
        Ok(self.answer(None, &self.last_token, lifetime)?)
    }

    /// Nothing where the protocol has no way to say so.
    pub fn refuse(&self) -> Option<Frame> {
        let error = match self.asked?.key {
            ApiKey::SaslHandshake => E::UnsupportedSaslMechanism,
            _ => E::SaslAuthenticationFailed,
        };
        self.answer(Some(error), "", Duration::ZERO).ok()
    }

    fn not_offered(&self, asked: &str) -> Denial {
        let offered = Vec::from_iter(self.offered.iter().map(|own| own.name())).join(", ");
        let known = Mechanism::ALL.into_iter().map(Mechanism::name).find(|name| *name == asked);
        Denial::because(format!(
            "the client asked for {}; set its `sasl.mechanism` to one of {offered} (PLAIN needs TLS)",
            known.unwrap_or("an unknown mechanism")
        ))
    }

    fn token(&mut self, mechanism: Mechanism, token: &[u8]) -> Result<Step, Denial> {
        let malformed =
            || Denial::because(format!("the {} message is malformed", mechanism.name()));
        let text = str::from_utf8(token).map_err(|_| malformed())?;
        let hash = match mechanism {
            Mechanism::ScramSha256 => Hash::Sha256,
            Mechanism::ScramSha512 => Hash::Sha512,
            Mechanism::Plain => return self.plain(text).map(Step::Prove).ok_or_else(malformed),
            _ => return bearer(text).map(Step::Prove).ok_or_else(malformed),
        };
        if let Some(exchange) = self.scram.take() {
            let wrong = || Denial::of_password(&exchange.name, &self.users);
            self.last_token = exchange.verify(text).ok_or_else(wrong)?;
            return Ok(Step::Prove(Proof::User(exchange.name)));
        }
        let (exchange, challenge) =
            scram::challenge(text, hash, &self.users, &random_text()).ok_or_else(malformed)?;
        self.scram = Some(exchange);
        Ok(Step::Reply(self.answer(None, &challenge, Duration::ZERO)?))
    }

    fn plain(&self, text: &str) -> Option<Proof> {
        let [acting_as, name, password] = *Vec::from_iter(text.splitn(4, '\0')) else {
            return None;
        };
        (acting_as.is_empty() || acting_as == name).then(|| Proof::Password {
            verifier: self.users.verifier(name, Hash::Sha256).into(),
            name: name.into(),
            password: password.into(),
        })
    }

    fn answer(
        &self,
        error: Option<E>,
        token: &str,
        lifetime: Duration,
    ) -> Result<Frame, Malformed> {
        let Some(Asked { key, version, correlation_id }) = self.asked else {
            return Ok(Frame::raw(token.as_bytes()));
        };
        let code = error.map_or(0, |error| error.code());
        if key == ApiKey::SaslHandshake {
            let offered = self.offered.iter().map(|own| own.name().into()).collect();
            let response =
                SaslHandshakeResponse::default().with_error_code(code).with_mechanisms(offered);
            return kafka::encode_response(&response, version, correlation_id, &[], &[]);
        }
        let millis = if version > 0 { lifetime.as_millis() as i64 } else { 0 };
        let response = SaslAuthenticateResponse::default()
            .with_error_code(code)
            .with_error_message(error.map(|_| REFUSAL.into()))
            .with_auth_bytes(token.to_owned().into())
            .with_session_lifetime_ms(millis);
        kafka::encode_response(&response, version, correlation_id, &[], &[])
    }
}

/// RFC 7628. Extensions, and the name that the client gives beside its token, count for nothing.
fn bearer(text: &str) -> Option<Proof> {
    let value = text.split('\x01').find_map(|pair| pair.strip_prefix("auth="))?;
    let (scheme, token) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| Proof::Token(token.trim().into()))
}
