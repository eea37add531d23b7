//! Every reason for which the bridge itself says no, with the error that the client gets.
//!
//! The codes are ones that clients do not retry, except where a retry is the cure.

use std::time::Duration;

use humantime::format_duration;
use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

use crate::kafka::batch::Codec;
use crate::topics::BadName;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{0}")]
    BadName(BadName),
    /// The same whether the topic exists or not.
    #[error("no topic is offered under this name{}", hint(.client_prefix))]
    HiddenTopic { client_prefix: String },
    #[error("no topic is offered under this id")]
    UnknownTopicId,
    #[error("the broker does not know the topic")]
    UnknownTopic,
    #[error("Kafka's internal topics cannot be read, written or changed through the bridge")]
    InternalTopic,
    #[error("no `[[access]]` rule lets this client {0} the topic")]
    TopicDenied(&'static str),
    #[error("no `[[access]]` rule gives this client the group")]
    GroupDenied,
    #[error("no `[[access]]` rule gives this client the transactional id")]
    TransactionDenied,
    #[error("no `[[access]]` rule gives this client the right")]
    ClusterDenied,
    #[error("this group id is reserved for {0}")]
    ReservedGroup(&'static str),
    #[error("{0}")]
    WrongRangeForTopic(&'static str),
    #[error("{0}")]
    WrongRangeForGroup(&'static str),
    #[error("{0}")]
    WrongRangeForTransaction(&'static str),
    #[error("{0} is not offered by the bridge; use the cluster directly")]
    NotOffered(&'static str),
    #[error("the records are not whole batches in message format 2")]
    BadBatch,
    #[error(
        "the topic holds records in a message format before 2, which a name that has moved cannot show"
    )]
    OlderFormat,
    /// With an error that the API's clients retry.
    #[error(
        "the name is being moved, or this replica cannot read the state topic that would say so; the client will try again"
    )]
    Moving(ResponseError),
    #[error("a batch of {size} bytes is over the limit of {limit} (`limits.max_message_size`)")]
    TooLarge { size: usize, limit: u64, single: bool },
    #[error("{codec} compression is not among {allowed} (`limits.compression`)")]
    Codec { codec: Codec, allowed: String },
    #[error("{asked} partitions are over the limit of {limit} (`limits.max_partitions_per_topic`)")]
    TopicPartitions { asked: i32, limit: u64 },
    #[error("{total} partitions in all are over the limit of {limit} (`limits.max_partitions`)")]
    TotalPartitions { total: u64, limit: u64 },
    #[error(
        "a retention of {asked} is over the limit of {} (`limits.retention`); \
         set retention.ms to at most {}",
        in_hours(*.limit), .limit.as_millis()
    )]
    Retention { asked: String, limit: Duration },
    #[error("the topic exists on the other cluster, and the bridge is making its copy")]
    CopyOwed,
    #[error(
        "the topic is deleted on the active cluster, but its copy on the other cluster stays; run `hermes-bridge topics delete` when both answer"
    )]
    CopyStays,
    #[error(
        "the topic's copy on the other cluster has {existing} partitions, not {asked}; ask for \
         as many, or delete that copy too"
    )]
    UnequalCopies { asked: i32, existing: i32 },
    #[error(
        "{total} partitions in the namespace {namespace} are over its `max_partitions` of {limit}"
    )]
    NamespacePartitions { namespace: String, total: u64, limit: u64 },
    #[error("the bridge could not read from the cluster what it needs to check its limits")]
    Unchecked,
    #[error("an earlier batch may still be on its way; the client will send them again in order")]
    OutOfTurn,
    #[error(
        "the broker refuses this producer's first batch for its sequence number, and the bridge's \
     login may not ask why; let it read the topic, or write one record to each empty partition"
    )]
    FirstSequence,
    #[error(
        "a quota has kept the client's requests waiting until they were about to time out \
         (`limits.max_throttle_wait`); it will send them again"
    )]
    Backlog,
}

/// As people write it in the config: `36h`, not `1day 12h`.
pub(crate) fn in_hours(time: Duration) -> String {
    match time.as_millis() % 3_600_000 {
        0 => format!("{}h", time.as_secs() / 3600),
        _ => format_duration(time).to_string(),
    }
}

fn hint(prefix: &str) -> String {
    match prefix {
        "" => String::new(),
        _ => format!("; names start with {prefix}, and an alias hides its topic's plain name"),
    }
}

impl Refusal {
    pub fn code(&self) -> i16 {
        self.class().0.code()
    }

    /// The `reason` label of the refusals metric.
    pub fn reason(&self) -> &'static str {
        self.class().1
    }

    pub fn message(&self) -> Option<StrBytes> {
        Some(format!("hermes-bridge: {self}").into())
    }

    fn class(&self) -> (ResponseError, &'static str) {
        use ResponseError as E;
        match self {
            Self::BadName(_) => (E::InvalidTopicException, "bad_name"),
            Self::HiddenTopic { .. } => (E::TopicAuthorizationFailed, "hidden_topic"),
            Self::UnknownTopicId => (E::UnknownTopicId, "unknown_topic_id"),
            Self::UnknownTopic => (E::UnknownTopicOrPartition, "unknown_topic"),
            Self::InternalTopic => (E::TopicAuthorizationFailed, "internal_topic"),
            Self::TopicDenied(_) => (E::TopicAuthorizationFailed, "access"),
            Self::GroupDenied => (E::GroupAuthorizationFailed, "access"),
            Self::TransactionDenied => (E::TransactionalIdAuthorizationFailed, "access"),
            Self::ClusterDenied => (E::ClusterAuthorizationFailed, "access"),
            Self::ReservedGroup(_) => (E::GroupAuthorizationFailed, "bad_name"),
            Self::WrongRangeForTopic(_) => (E::TopicAuthorizationFailed, "wrong_range"),
            Self::WrongRangeForGroup(_) => (E::GroupAuthorizationFailed, "wrong_range"),
            Self::WrongRangeForTransaction(_) => {
                (E::TransactionalIdAuthorizationFailed, "wrong_range")
            }
            Self::NotOffered(_) => (E::ClusterAuthorizationFailed, "not_offered"),
            // Not CORRUPT_MESSAGE, which Java retries.
            Self::BadBatch => (E::InvalidRecord, "bad_batch"),
            Self::TooLarge { single: true, .. } => (E::MessageTooLarge, "max_message_size"),
            // Java splits a batch of several records on MESSAGE_TOO_LARGE, in older releases
            // without end.
            Self::TooLarge { .. } => (E::RecordListTooLarge, "max_message_size"),
            Self::Codec { .. } => (E::UnsupportedCompressionType, "compression"),
            Self::TopicPartitions { .. } => (E::PolicyViolation, "max_partitions_per_topic"),
            Self::TotalPartitions { .. } | Self::NamespacePartitions { .. } => {
                (E::PolicyViolation, "max_partitions")
            }
            Self::Retention { .. } => (E::PolicyViolation, "retention"),
            Self::CopyOwed => (E::TopicAlreadyExists, "failover_copy"),
            Self::CopyStays | Self::UnequalCopies { .. } => (E::PolicyViolation, "failover_copy"),
            Self::OlderFormat => (E::UnsupportedForMessageFormat, "bad_batch"),
            Self::Moving(error) => (*error, "moving"),
            Self::Unchecked => (E::RequestTimedOut, "unchecked"),
            // Every client retries this, and librdkafka does not count it against its `retries`.
            Self::OutOfTurn => (E::NotLeaderOrFollower, "out_of_turn"),
            Self::FirstSequence => (E::OutOfOrderSequenceNumber, "first_sequence"),
            Self::Backlog => (E::NotLeaderOrFollower, "max_throttle_wait"),
        }
    }
}
