//! Why a session ends.

use crate::kafka::{Api, Malformed};
use crate::topics::ClientTopic;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Close {
    #[error("the client's request is malformed: {0}")]
    BadRequest(Malformed),
    #[error("the client asked for {} v{version}, which is not offered", Api::label(*.key))]
    NotOffered { key: i16, version: i16 },
    #[error(
        "the client sent {api} v{version}, for a record format from before Kafka 0.11 that the \
         bridge does not serve; set its Kafka version to 2.1.0 or later (Telegraf: `version`; \
         sarama: `Config.Version`; kafka-python: `api_version`; librdkafka: `api.version.request=true`)"
    )]
    OldRecordFormat { api: &'static str, version: i16 },
    #[error("the broker's response is malformed: {0}")]
    BadResponse(Malformed),
    #[error("the broker sent a response with correlation id {0} out of turn")]
    StrayResponse(i32),
    #[error(
        "the client tried a SASL login, but the cluster is not set to SASL passthrough; add `[listen.sasl]` for logins at the bridge"
    )]
    UnexpectedLogin,
    #[error("the client sent {0} without a SASL login, which passthrough requires")]
    NotLoggedIn(&'static str),
    #[error("SASL passthrough was turned on or off; the client must connect again")]
    PassthroughChanged,
    #[error("a Produce with acks=0 was refused, and closing is the only way to say so")]
    RefusedUnacknowledged,
    #[error("the port leads to another broker now")]
    BrokerChanged,
    #[error("the range has changed clusters")]
    FailedOver,
    #[error("{0} leads to another topic now")]
    Repointed(ClientTopic),
    /// The client has only read, so it is owed nothing that it cannot ask for again.
    #[error("{0} is being moved")]
    MovedUnderReader(ClientTopic),
    #[error(
        "the bridge has not read its state topic for a while, and a name may have moved meanwhile"
    )]
    LeaseEnded,
}

impl Close {
    /// The `reason` label of the metric.
    pub fn label(&self) -> &'static str {
        match self {
            Self::BadRequest(_) | Self::NotOffered { .. } | Self::OldRecordFormat { .. } => {
                "bad_request"
            }
            Self::BadResponse(_) | Self::StrayResponse(_) => "bad_response",
            Self::UnexpectedLogin | Self::NotLoggedIn(_) | Self::PassthroughChanged => "login",
            Self::RefusedUnacknowledged => "refused",
            Self::BrokerChanged
            | Self::FailedOver
            | Self::Repointed(_)
            | Self::MovedUnderReader(_)
            | Self::LeaseEnded => "rerouted",
        }
    }

    /// Whether it is part of normal work, and nobody's fault.
    pub fn is_routine(&self) -> bool {
        self.label() == "rerouted"
    }
}
