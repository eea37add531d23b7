//! What each field of Kafka's messages holds. A field that is new to this file fails the sweep.

use super::schema::Field;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Meaning {
    Topic,
    TopicId,
    Group,
    Transaction,
    /// A topic or a group, by the `ResourceType` beside it.
    Resource,
    /// A group or a transactional id, by the request's `KeyType`.
    CoordinatorKey,
    Regex,
    Subscription,
    Assignment,
    Host,
    Port,
    ErrorMessage,
    Records,
    /// Nothing that has another form on the cluster.
    Plain,
}

/// The ends of the paths of the text, id and byte fields that need no rewriting.
const PLAIN: &str = "
    .MemberId .GroupInstanceId .InstanceId JoinGroupResponse.Leader .Reason
    .ClientId .ClientHost .ClientSoftwareName .ClientSoftwareVersion
    .ClusterId .Rack .RackId .ReplicaDirectoryId Features.Name
    .ProtocolType .ProtocolName .ProtocolData Protocols.Name .ServerAssignor .AssignorName
    .GroupState .GroupType .StatesFilter .TypesFilter
    .TransactionState .StateFilters .UnknownStateFilters
    .CommittedMetadata Partitions.Metadata
    Configs.Name Configs.Value Synonyms.Name Synonyms.Value .ConfigurationKeys .Documentation
    .Mechanism .Mechanisms .AuthBytes
";

impl Meaning {
    pub fn of(field: &Field) -> Self {
        let is = |end: &str| field.path.ends_with(end);
        match (&*field.entity, field.name()) {
            ("topicName", _) => Self::Topic,
            ("groupId", _) => Self::Group,
            ("transactionalId", _) => Self::Transaction,
            (_, "TopicId") => Self::TopicId,
            (_, "ResourceName") => Self::Resource,
            (_, "Key" | "CoordinatorKeys") => Self::CoordinatorKey,
            (_, "SubscribedTopicRegex" | "TransactionalIdPattern") => Self::Regex,
            (_, "MemberMetadata") => Self::Subscription,
            (_, "Metadata") if field.kind == "bytes" => Self::Subscription,
            (_, "Assignment" | "MemberAssignment") => Self::Assignment,
            (_, "Host") => Self::Host,
            _ if is("Port") => Self::Port,
            _ if is("ErrorMessage") => Self::ErrorMessage,
            _ if field.kind == "records" => Self::Records,
            _ if field.is_number() || PLAIN.split_whitespace().any(is) => Self::Plain,
            _ => panic!(
                "{} is new: have the bridge handle it, and say here what it holds",
                field.path
            ),
        }
    }
}
