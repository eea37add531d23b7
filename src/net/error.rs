//! A failed connection: which side, which cause and what to change.

use std::fmt::Display;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// The peer left without a word, as health checks do.
    HungUp,
    Address,
    ProxyHeader,
    Unreachable,
    Timeout,
    Tls,
    Certificate,
    Revoked,
    Login,
    Protocol,
}

/// A cause and its fix, before it is known whose they are.
#[derive(Debug, Clone)]
pub(super) struct Fault {
    pub kind: Kind,
    pub text: String,
    pub may_be_crash: bool,
}

impl Kind {
    pub(super) fn because(self, text: impl Into<String>) -> Fault {
        Fault { kind: self, text: text.into(), may_be_crash: false }
    }
}

impl Fault {
    pub fn on(self, side: impl Display) -> Error {
        Error {
            kind: self.kind,
            side: side.to_string(),
            cause: self.text,
            is_clients: false,
            holder: None,
        }
    }

    /// For a broker that hung up, where the text can only guess at a setting.
    pub fn or_crash(self) -> Self {
        Self { may_be_crash: true, ..self }
    }

    pub fn on_client(self, peer: impl Display, holder: Option<&str>) -> Error {
        Error {
            is_clients: true,
            holder: holder.map(Into::into),
            ..self.on(format_args!("client {peer}"))
        }
    }
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{side}: {cause}")]
pub(crate) struct Error {
    kind: Kind,
    side: String,
    cause: String,
    is_clients: bool,
    holder: Option<String>,
}

impl Error {
    /// The name of a client that was refused although it showed one.
    pub fn holder(&self) -> Option<&str> {
        self.holder.as_deref()
    }
    /// The message less its side.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// One of a few words, fit for a metric's label.
    pub fn reason(&self) -> &'static str {
        match self.kind {
            Kind::HungUp => "hung_up",
            Kind::Address => "address",
            Kind::ProxyHeader => "proxy_header",
            Kind::Unreachable => "unreachable",
            Kind::Timeout => "timeout",
            Kind::Tls => "tls",
            Kind::Certificate => "certificate",
            Kind::Revoked => "revoked",
            Kind::Login => "login",
            Kind::Protocol => "protocol",
        }
    }

    /// Whether the acceptor refused a client.
    pub fn is_refusal(&self) -> bool {
        self.is_clients && !self.is_hang_up()
    }

    /// Whether the peer merely left, which is not worth a warning.
    pub fn is_hang_up(&self) -> bool {
        self.kind == Kind::HungUp
    }
}

/// A peer's words, made safe to stand in one line of a log.
pub(super) fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(300).collect::<String>())
}
