//! The requests that more than one part of the bridge makes.

use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{ListOffsetsRequest, MetadataRequest, MetadataResponse, TopicName};
use kafka_protocol::protocol::StrBytes;

use crate::routing::Broker;
use crate::topics::ClusterTopic;

/// For these topics, or for all. It never creates one.
pub(crate) fn metadata_request(topics: Option<Vec<StrBytes>>) -> MetadataRequest {
    let entry = |name| MetadataRequestTopic::default().with_name(Some(TopicName(name)));
    MetadataRequest::default()
        .with_topics(topics.map(|names| names.into_iter().map(entry).collect()))
        .with_allow_auto_topic_creation(false)
}

/// By id.
pub(crate) fn brokers_in(response: &MetadataResponse) -> Vec<Broker> {
    let listed = response.brokers.iter();
    let mut brokers: Vec<_> =
        listed.filter_map(|b| Broker::from_wire(b.node_id.0, &b.host, b.port)).collect();
    brokers.sort_by_key(|broker| broker.id);
    brokers
}

pub(super) fn offsets_request<'a>(
    topics: impl IntoIterator<Item = (&'a ClusterTopic, &'a Vec<i32>)>,
    time: impl Fn(&(ClusterTopic, i32)) -> i64,
) -> ListOffsetsRequest {
    let topics = topics.into_iter().map(|(name, partitions)| {
        let entry = |index: &i32| {
            ListOffsetsPartition::default()
                .with_timestamp(time(&(name.clone(), *index)))
                .with_partition_index(*index)
        };
        let topic = ListOffsetsTopic::default().with_name(name.to_wire().into());
        topic.with_partitions(partitions.iter().map(entry).collect())
    });
    ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(topics.collect())
}
