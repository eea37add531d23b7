//! The requests that many tests send, ready to adjust with the codec's `with_…` methods.

use bytes::Bytes;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    CreateTopicsRequest, FetchRequest, IncrementalAlterConfigsRequest, MetadataRequest,
    ProduceRequest,
};
use kafka_protocol::protocol::StrBytes;
use kafka_protocol::records::{
    Compression, Record, RecordBatchDecoder, RecordBatchEncoder, RecordEncodeOptions, TimestampType,
};
use uuid::Uuid;

pub fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.into())
}

/// A `TopicName`, `GroupId` or `TransactionalId`.
pub fn name<T: From<StrBytes>>(name: &str) -> T {
    text(name).into()
}

/// For v4 and later: it turns auto-creation off.
pub fn metadata(topics: &[&str]) -> MetadataRequest {
    let topic = |topic: &&str| MetadataRequestTopic::default().with_name(Some(name(topic)));
    MetadataRequest::default()
        .with_topics(Some(topics.iter().map(topic).collect()))
        .with_allow_auto_topic_creation(false)
}

pub fn create_topic(topic: &str, partitions: i32) -> CreateTopicsRequest {
    let topic = CreatableTopic::default()
        .with_name(name(topic))
        .with_num_partitions(partitions)
        .with_replication_factor(-1);
    CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(60_000)
}

/// With settings such as `retention.ms=1000`.
pub fn create_topic_with(topic: &str, partitions: i32, settings: &[&str]) -> CreateTopicsRequest {
    let mut request = create_topic(topic, partitions);
    request.topics[0].configs.extend(settings.iter().map(|setting| {
        let (key, value) = setting.split_once('=').unwrap();
        CreatableTopicConfig::default().with_name(text(key)).with_value(Some(text(value)))
    }));
    request
}

/// `key=value` sets a topic's setting, and `key` alone deletes it.
pub fn alter_topic(topic: &str, setting: &str) -> IncrementalAlterConfigsRequest {
    let change = match setting.split_once('=') {
        Some((key, value)) => {
            AlterableConfig::default().with_name(text(key)).with_value(Some(text(value)))
        }
        None => AlterableConfig::default().with_name(text(setting)).with_config_operation(1),
    };
    let resource =
        AlterConfigsResource::default().with_resource_type(2).with_resource_name(text(topic));
    IncrementalAlterConfigsRequest::default()
        .with_resources(vec![resource.with_configs(vec![change])])
}

/// With acks=all.
pub fn produce(topic: &str, partition: i32, batch: Bytes) -> ProduceRequest {
    let data = PartitionProduceData::default().with_index(partition).with_records(Some(batch));
    let topic = TopicProduceData::default().with_name(name(topic)).with_partition_data(vec![data]);
    ProduceRequest::default().with_acks(-1).with_timeout_ms(30_000).with_topic_data(vec![topic])
}

/// Returns at once, even with nothing to read.
pub fn fetch(topic: &str, partition: i32, offset: i64) -> FetchRequest {
    let partition = FetchPartition::default()
        .with_partition(partition)
        .with_fetch_offset(offset)
        .with_partition_max_bytes(8 << 20);
    let topic = FetchTopic::default().with_topic(name(topic)).with_partitions(vec![partition]);
    FetchRequest::default().with_max_bytes(8 << 20).with_topics(vec![topic])
}

/// For v13 and later.
pub fn produce_by_id(id: Uuid, partition: i32, batch: Bytes) -> ProduceRequest {
    let mut request = produce("", partition, batch);
    request.topic_data[0].topic_id = id;
    request
}

/// For v13 and later.
pub fn fetch_by_id(id: Uuid, partition: i32, offset: i64) -> FetchRequest {
    let mut request = fetch("", partition, offset);
    request.topics[0].topic_id = id;
    request
}

/// One uncompressed batch with no producer id.
pub fn batch(values: &[impl AsRef<[u8]>]) -> Bytes {
    idempotent_batch(values, -1, -1, -1)
}

pub fn idempotent_batch(values: &[impl AsRef<[u8]>], id: i64, epoch: i16, sequence: i32) -> Bytes {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let records = (0..).zip(values).map(|(index, value)| Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: -1,
        producer_id: id,
        producer_epoch: epoch,
        timestamp_type: TimestampType::Creation,
        offset: index.into(),
        sequence: sequence + index,
        timestamp: now,
        key: None,
        value: Some(Bytes::copy_from_slice(value.as_ref())),
        headers: Default::default(),
    });
    let options = RecordEncodeOptions { version: 2, compression: Compression::None };
    let mut batch = bytes::BytesMut::new();
    RecordBatchEncoder::encode(&mut batch, &records.collect::<Vec<_>>(), &options).unwrap();
    batch.freeze()
}

/// The values in uncompressed batches.
pub fn values(batches: Option<Bytes>) -> Vec<String> {
    let batches = RecordBatchDecoder::decode_all(&mut batches.unwrap_or_default()).unwrap();
    let records = batches.into_iter().flat_map(|batch| batch.records).filter(|r| !r.control);
    records.map(|r| String::from_utf8_lossy(&r.value.unwrap_or_default()).into_owned()).collect()
}
