//! The requests that the bridge makes as an ordinary client.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    FetchRequest, ListOffsetsRequest, MetadataRequest, MetadataResponse, ProduceRequest, TopicName,
};
use kafka_protocol::protocol::StrBytes;

use crate::routing::Broker;

const FETCH_BYTES: i32 = 1 << 20;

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

pub(crate) fn offsets_request(
    topic: &TopicName,
    partitions: &[i32],
    time: i64,
) -> ListOffsetsRequest {
    let entry = ListOffsetsPartition::default().with_timestamp(time);
    let entries = partitions.iter().map(|index| entry.clone().with_partition_index(*index));
    let topic = ListOffsetsTopic::default().with_name(topic.clone());
    let topics = vec![topic.with_partitions(entries.collect())];
    ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(topics)
}

/// It does not wait for new records.
pub(crate) fn fetch_request(topic: &TopicName, partition: i32, offset: i64) -> FetchRequest {
    let entry = FetchPartition::default().with_partition(partition).with_fetch_offset(offset);
    let entries = vec![entry.with_partition_max_bytes(FETCH_BYTES)];
    let topic = FetchTopic::default().with_topic(topic.clone()).with_partitions(entries);
    FetchRequest::default().with_max_bytes(FETCH_BYTES).with_topics(vec![topic])
}

/// With acks=all.
pub(crate) fn produce_request(
    topic: &TopicName,
    partition: i32,
    batch: Bytes,
    timeout: Duration,
) -> ProduceRequest {
    let entry = PartitionProduceData::default().with_index(partition).with_records(Some(batch));
    let topic = TopicProduceData::default().with_name(topic.clone());
    ProduceRequest::default()
        .with_acks(-1)
        .with_timeout_ms(timeout.as_millis() as i32)
        .with_topic_data(vec![topic.with_partition_data(vec![entry])])
}
