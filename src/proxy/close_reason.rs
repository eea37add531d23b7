//! Every reason for which a connection ends.

use std::time::Duration;
use std::{fmt, io};

use humantime::format_duration;

use super::reader::ReadError;
use crate::net;
use crate::session::Close;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Peer {
    Client,
    Broker,
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(["client", "broker"][*self as usize])
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum CloseReason {
    #[error("the {0} closed the connection")]
    HungUp(Peer),
    #[error("the connection to the client failed: {0}")]
    ClientFailed(io::Error),
    #[error(transparent)]
    Net(Box<net::Error>),
    #[error(transparent)]
    Session(Close),
    #[error("{0}")]
    NotKafka(&'static str),
    #[error("a request of {size} bytes is over the limit of {limit} (`listen.max_request_size`)")]
    RequestTooLarge { size: u32, limit: usize },
    #[error("a request of {size} bytes is over the limit of {limit} that holds before a login")]
    TooLargeBeforeLogin { size: u32, limit: usize },
    #[error(
        "a response of {size} bytes is over a quarter of the memory budget; \
         raise `listen.memory_budget`, or lower the client's fetch.max.bytes"
    )]
    ResponseTooLarge { size: u32 },
    #[error("the {0} did not finish a frame within {time} (`listen.frame_timeout`)", time = format_duration(*.1))]
    FrameTimeout(Peer, Duration),
    #[error("the client did not log in within {}", format_duration(*.0))]
    LoginTimeout(Duration),
    #[error("the client's login failed")]
    LoginFailed,
    #[error("the client's token expired, and it did not log in again (KIP-368)")]
    LoginExpired,
    #[error("the client's token cannot be checked: {0}")]
    NoKeys(String),
    #[error(
        "the client asked `[listen.sni]` for {asked}; it must dial producer.{domain}, \
         consumer1.{domain} or the like, by that name"
    )]
    UnknownName { asked: String, domain: String },
    #[error("the {0} stalled while other frames were waiting for memory (`listen.memory_budget`)")]
    Stalled(Peer),
    #[error("the bridge has its limit of {0} connections (`listen.max_connections`)")]
    TooMany(usize),
    #[error("the address has its limit of {0} connections (`listen.max_connections_per_address`)")]
    TooManyFromAddress(usize),
    #[error(
        "the limit on open files leaves room for {0} connections only; raise it (`ulimit -n`, LimitNOFILE)"
    )]
    OutOfDescriptors(usize),
    #[error("cluster {0} has not answered since the bridge started; `test-connection` shows why")]
    NoBrokers(String),
    #[error("the bridge is shutting down")]
    Shutdown,
}

impl From<net::Error> for CloseReason {
    fn from(error: net::Error) -> Self {
        Self::Net(Box::new(error))
    }
}

impl CloseReason {
    pub fn of_client(error: ReadError, logged_in: bool) -> Self {
        match error {
            ReadError::Ended => Self::HungUp(Peer::Client),
            ReadError::Io(error) if is_hang_up(&error) => Self::HungUp(Peer::Client),
            ReadError::Io(error) => Self::ClientFailed(error),
            ReadError::TooLarge { prefix, limit } => {
                match (net::detect_wrong_protocol(prefix), u32::from_be_bytes(prefix)) {
                    (Some(mistake), _) => Self::NotKafka(mistake),
                    (None, size) if logged_in => Self::RequestTooLarge { size, limit },
                    (None, size) => Self::TooLargeBeforeLogin { size, limit },
                }
            }
        }
    }

    /// The `reason` label of the metric.
    pub fn label(&self) -> &'static str {
        match self {
            Self::HungUp(Peer::Client) => "client_closed",
            Self::HungUp(Peer::Broker) => "broker_closed",
            Self::ClientFailed(_) => "client_failed",
            Self::Net(error) => error.reason(),
            Self::Session(close) => close.label(),
            Self::NotKafka(_) => "not_kafka",
            Self::RequestTooLarge { .. }
            | Self::TooLargeBeforeLogin { .. }
            | Self::ResponseTooLarge { .. } => "too_large",
            Self::FrameTimeout(..) => "frame_timeout",
            Self::LoginTimeout(_) | Self::LoginFailed | Self::LoginExpired => "login",
            Self::NoKeys(_) => "signing_keys",
            Self::UnknownName { .. } => "server_name",
            Self::Stalled(_) => "stalled",
            Self::TooMany(_) | Self::TooManyFromAddress(_) => "connection_cap",
            Self::OutOfDescriptors(_) => "open_files",
            Self::NoBrokers(_) => "unreachable",
            Self::Shutdown => "shutdown",
        }
    }

    /// Whether it is part of normal work, and nobody's fault.
    pub fn is_routine(&self) -> bool {
        match self {
            // A failed login has had its own line.
            Self::HungUp(_) | Self::Shutdown | Self::LoginFailed => true,
            Self::Net(error) => error.is_hang_up(),
            Self::Session(close) => close.is_routine(),
            _ => false,
        }
    }

    /// Whether the client should connect again. franz-go gives up for good if a connection ends in
    /// order before its first answer, so such a connection is reset instead.
    pub fn deserves_retry(&self) -> bool {
        match self {
            Self::Net(error) => !error.is_refusal(),
            Self::Session(close) => close.is_routine(),
            other => {
                matches!(
                    other,
                    Self::HungUp(Peer::Broker)
                        | Self::NoBrokers(_)
                        | Self::NoKeys(_)
                        | Self::Shutdown
                )
            }
        }
    }

    /// Whether the audit log must hear of it from here. The acceptor reports its own refusals.
    pub fn is_refusal(&self) -> bool {
        let has_label = matches!(self.label(), "connection_cap" | "login" | "server_name");
        (has_label && !matches!(self, Self::Net(_) | Self::LoginFailed)) || self.is_for_good()
    }

    pub fn refused_by_acceptor(&self) -> Option<&net::Error> {
        let Self::Net(error) = self else { return None };
        Some(&**error).filter(|error| error.is_refusal())
    }

    /// Whether the client will meet the same on every connection, until it is set up anew.
    pub fn is_for_good(&self) -> bool {
        matches!(self, Self::Session(Close::OldRecordFormat { .. }))
    }

    /// How long the replies that are owed may take.
    pub fn patience(&self) -> Duration {
        match self {
            Self::Stalled(_) | Self::FrameTimeout(Peer::Broker, _) => Duration::ZERO,
            Self::Net(error) if error.is_refusal() => Duration::from_millis(250),
            // A cut waits for this connection, and a Fetch may wait for seconds.
            Self::Session(Close::MovedUnderReader(_)) => Duration::ZERO,
            // The old broker may be frozen, and the client can write nowhere until it is let go.
            Self::Session(Close::FailedOver | Close::BrokerChanged) => Duration::from_millis(500),
            _ => Duration::from_secs(5),
        }
    }
}

pub(super) fn is_hang_up(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe)
}
