//! Follows a SASL login that passes through to the broker, to learn when it is done and by whom.

use kafka_protocol::messages::ApiKey;

use super::close::Close;
use super::event::Event;
use crate::kafka::Api;

const MAX_USER_LEN: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mechanism {
    Plain,
    Scram,
    Bearer,
}

impl Mechanism {
    /// After handshake v0 only the mechanism tells where its tokens end, and a bearer login has no
    /// fixed number of them. Kerberos is bound to the broker's host name.
    pub fn named(name: &str, handshake_version: i16) -> Option<Self> {
        match name {
            "PLAIN" => Some(Self::Plain),
            "SCRAM-SHA-256" | "SCRAM-SHA-512" => Some(Self::Scram),
            "OAUTHBEARER" if handshake_version > 0 => Some(Self::Bearer),
            _ => None,
        }
    }

    /// The user that a client's first token claims. A bearer or delegation token names none that
    /// the bridge could check.
    fn user(self, token: &[u8]) -> Option<String> {
        let token = str::from_utf8(token).ok()?;
        let user = match self {
            Self::Plain => token.split('\0').nth(1)?.into(),
            Self::Scram if token.to_ascii_lowercase().contains(",tokenauth=true") => return None,
            Self::Scram => {
                let user = token.split(',').nth(2)?.strip_prefix("n=")?;
                user.replace("=2C", ",").replace("=3D", "=")
            }
            Self::Bearer => return None,
        };
        Some(user).filter(|user: &String| user.len() <= MAX_USER_LEN)
    }
}

pub(super) struct Login {
    status: Status,
    /// Who sends the next message of a login.
    turn: Turn,
    exchange: Option<Exchange>,
    /// Accepted by the broker, and not yet part of the identity.
    new_user: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    /// The bridge logs in to the broker itself.
    NotPassedThrough,
    LoggedOut,
    LoggedIn,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    Client,
    Broker,
}

struct Exchange {
    mechanism: Mechanism,
    /// Tokens have no Kafka header.
    bare: bool,
    answered: u8,
    user: Option<String>,
}

impl Login {
    pub fn new(passthrough: bool) -> Self {
        let status = if passthrough { Status::LoggedOut } else { Status::NotPassedThrough };
        Self { status, turn: Turn::Client, exchange: None, new_user: None }
    }

    pub fn is_complete(&self) -> bool {
        self.status != Status::LoggedOut
    }

    pub fn awaits_broker(&self) -> bool {
        self.turn == Turn::Broker
    }

    pub fn take_user(&mut self) -> Option<String> {
        self.new_user.take()
    }

    pub fn admit(&self, api: &Api) -> Result<(), Close> {
        match api.key {
            ApiKey::SaslHandshake | ApiKey::SaslAuthenticate
                if self.status != Status::NotPassedThrough =>
            {
                Ok(())
            }
            ApiKey::SaslHandshake | ApiKey::SaslAuthenticate => Err(Close::UnexpectedLogin),
            ApiKey::ApiVersions => Ok(()),
            _ if self.is_complete() => Ok(()),
            _ => Err(Close::NotLoggedIn(api.name)),
        }
    }

    /// `mechanism` is nothing if the bridge cannot follow it.
    pub fn handshake_sent(&mut self, mechanism: Option<Mechanism>, bare: bool) {
        self.turn = Turn::Broker;
        self.exchange =
            mechanism.map(|mechanism| Exchange { mechanism, bare, answered: 0, user: None });
    }

    pub fn handshake_answered(&mut self, accepted: bool) {
        self.turn = Turn::Client;
        match &mut self.exchange {
            Some(exchange) if accepted => exchange.answered = 1,
            _ => self.exchange = None,
        }
    }

    pub fn token_sent(&mut self, token: &[u8]) {
        self.turn = Turn::Broker;
        if let Some(exchange) = self.exchange.as_mut().filter(|exchange| exchange.answered == 1) {
            exchange.user = exchange.mechanism.user(token);
        }
    }

    /// `challenge` is nothing if the broker refused.
    pub fn token_answered(&mut self, challenge: Option<&[u8]>, events: &mut Vec<Event>) {
        self.turn = Turn::Client;
        let Some(mut exchange) = self.exchange.take() else { return };
        exchange.answered = exchange.answered.saturating_add(1);
        let goes_on = challenge.is_some_and(|challenge| match exchange.mechanism {
            Mechanism::Plain => false,
            Mechanism::Scram => exchange.answered < 3,
            // A refusal first comes as a challenge with the reason, and no error code.
            Mechanism::Bearer => !challenge.is_empty(),
        });
        if goes_on {
            self.exchange = Some(exchange);
            return;
        }
        let accepted = challenge.is_some();
        // The broker does not let a later login change the user.
        if !self.is_complete() || !accepted {
            let user = exchange.user.clone().unwrap_or("(no user name)".into());
            events.push(Event::Login { user, accepted });
            self.new_user = exchange.user.filter(|_| accepted);
        }
        self.status = if accepted { Status::LoggedIn } else { Status::LoggedOut };
    }

    /// Whether the client's frame is a bare token.
    pub fn take_bare_request(&mut self, frame: &[u8]) -> bool {
        let bare = self.is_bare();
        if bare {
            self.token_sent(frame);
        }
        bare
    }

    /// A broker that refuses a bare token just closes.
    pub fn broker_closed(&mut self, events: &mut Vec<Event>) {
        if self.is_bare() && self.awaits_broker() {
            self.token_answered(None, events);
        }
    }

    /// Whether the broker's frame is a bare token.
    pub fn take_bare_response(&mut self, frame: &[u8], events: &mut Vec<Event>) -> bool {
        let bare = self.is_bare() && self.awaits_broker();
        if bare {
            self.token_answered(Some(frame), events);
        }
        bare
    }

    pub fn is_bare(&self) -> bool {
        self.exchange.as_ref().is_some_and(|exchange| exchange.bare && exchange.answered > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn play(
        mechanism: Mechanism,
        first: &[u8],
        answers: &[Option<&[u8]>],
    ) -> (bool, Option<String>) {
        let mut login = Login::new(true);
        login.handshake_sent(Some(mechanism), false);
        login.handshake_answered(true);
        for answer in answers {
            login.token_sent(first);
            login.token_answered(*answer, &mut Vec::new());
        }
        (login.is_complete(), login.take_user())
    }

    #[test]
    fn a_user_counts_only_once_the_broker_has_accepted_the_last_step() {
        let first = b"n,,n=a=2Cb,r=nonce";
        assert_eq!(play(Mechanism::Scram, first, &[Some(b"r=")]), (false, None));
        assert_eq!(play(Mechanism::Scram, first, &[Some(b"r="), None]), (false, None));
        let both = play(Mechanism::Scram, first, &[Some(b"r="), Some(b"v=")]);
        assert_eq!(both, (true, Some("a,b".into())));
    }

    #[test]
    fn a_bearer_challenge_is_no_success() {
        assert_eq!(play(Mechanism::Bearer, b"n,a=root,", &[Some(b"{}")]), (false, None));
        assert_eq!(play(Mechanism::Bearer, b"n,a=root,", &[Some(b"")]), (true, None));
    }
}
