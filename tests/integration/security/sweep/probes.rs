//! A request for every API that the bridge offers, aimed at a given topic, group and transaction.

use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Request, StrBytes};
use uuid::Uuid;

use super::super::pki::TlsWire;
use crate::harness::requests::{self, name, text};

#[derive(Clone)]
pub struct Target {
    pub topic: String,
    pub id: Uuid,
    pub group: String,
    pub transaction: String,
}

pub struct Probe {
    pub key: i16,
    pub versions: std::ops::RangeInclusive<i16>,
    /// Which of the target's parts it names: `t`opic, `g`roup or transaction (`x`). With `c` it
    /// needs some rule, and with none of these it lists.
    pub names: &'static str,
    pub send: Box<Sender>,
}

/// Takes the version, and gives the response in its debug form.
type Sender = dyn Fn(&mut TlsWire, i16, &Target) -> String;

fn probe<R: Request<Response: std::fmt::Debug>>(
    names: &'static str,
    build: impl Fn(i16, &Target) -> R + 'static,
) -> Probe {
    let send = move |wire: &mut TlsWire, version: i16, target: &Target| {
        // The bridge turns a later version into this one before any check, and the codec lacks it.
        let version = version.clamp(R::VERSIONS.min, R::VERSIONS.max);
        format!("{:?}", wire.call(version, &build(version, target)))
    };
    Probe { key: R::KEY, versions: 0..=i16::MAX, names, send: Box::new(send) }
}

impl Probe {
    fn from(self, first: i16) -> Self {
        Self { versions: first..=*self.versions.end(), ..self }
    }

    fn until(self, last: i16) -> Self {
        Self { versions: *self.versions.start()..=last, ..self }
    }
}

/// A message with these fields, and the defaults for the rest.
macro_rules! new {
    ($($part:ident)::+ { $($field:ident: $value:expr),* $(,)? }) => {{
        let mut message = $($part)::+::default();
        $(message.$field = $value;)*
        message
    }};
}

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const GROUP: i8 = 32;
const MEMBER: StrBytes = StrBytes::from_static_str("AAAAAAAAAAAAAAAAAAAAAg");

/// Those that delete come last, so that a client with every right can run them in this order.
pub fn all() -> Vec<Probe> {
    let families = [lists, records, configs, groups, offsets, shares, transactions, topics];
    families.iter().flat_map(|family| family()).collect()
}

fn lists() -> Vec<Probe> {
    vec![
        probe("", |_, _| ApiVersionsRequest::default()),
        probe("", |_, _| DescribeClusterRequest::default()),
        probe("", |v, _| new!(MetadataRequest { topics: (v == 0).then(Vec::new) })),
        probe("", |_, _| ListGroupsRequest::default()),
        probe("", |_, _| ListTransactionsRequest::default()),
        probe("", |_, _| ListConfigResourcesRequest::default()),
        probe("", |_, _| new!(ListPartitionReassignmentsRequest { topics: None })),
    ]
}

fn records() -> Vec<Probe> {
    use list_offsets_request::*;
    use offset_for_leader_epoch_request::*;
    let produce = |t: &Target| {
        let mut request = requests::produce(&t.topic, 0, requests::batch(&["probe"]));
        request.topic_data[0].topic_id = t.id;
        request
    };
    vec![
        probe("t", |_, t| requests::metadata(&[&t.topic]).with_allow_auto_topic_creation(true)),
        probe("t", |_, t| {
            let topic = new!(metadata_request::MetadataRequestTopic { name: None, topic_id: t.id });
            new!(MetadataRequest { topics: Some(vec![topic]) })
        })
        .from(12),
        probe("t", move |_, t| produce(t)),
        probe("x", move |_, t| produce(t).with_transactional_id(Some(name(&t.transaction)))),
        probe("t", |_, t| {
            let mut request = requests::fetch(&t.topic, 0, 0);
            request.topics[0].topic_id = t.id;
            request
        }),
        probe("t", |_, t| {
            let partitions = vec![new!(ListOffsetsPartition { timestamp: -1 })];
            let topic = new!(ListOffsetsTopic { name: name(&t.topic), partitions: partitions });
            new!(ListOffsetsRequest { topics: vec![topic] })
        }),
        probe("t", |_, t| {
            let partitions = vec![OffsetForLeaderPartition::default()];
            let topic =
                new!(OffsetForLeaderTopic { topic: name(&t.topic), partitions: partitions });
            new!(OffsetForLeaderEpochRequest { topics: vec![topic] })
        }),
        probe("t", |_, t| {
            let topic =
                describe_producers_request::TopicRequest::default().with_name(name(&t.topic));
            new!(DescribeProducersRequest { topics: vec![topic.with_partition_indexes(vec![0])] })
        }),
    ]
}

fn configs() -> Vec<Probe> {
    let describe = |kind, name: &str| {
        let resource = describe_configs_request::DescribeConfigsResource::default();
        let resource = resource.with_resource_type(kind).with_resource_name(text(name));
        new!(DescribeConfigsRequest { resources: vec![resource.with_configuration_keys(None)] })
    };
    macro_rules! alter {
        ($module:ident, $request:ident) => {
            |kind, name: &str| {
                let key = if kind == TOPIC { "segment.ms" } else { "consumer.session.timeout.ms" };
                let setting =
                    new!($module::AlterableConfig { name: text(key), value: Some(text("50000")) });
                let resource = $module::AlterConfigsResource::default().with_configs(vec![setting]);
                let resource = resource.with_resource_type(kind).with_resource_name(text(name));
                new!($request { resources: vec![resource] })
            }
        };
    }
    let replace = alter!(alter_configs_request, AlterConfigsRequest);
    let change = alter!(incremental_alter_configs_request, IncrementalAlterConfigsRequest);
    vec![
        probe("t", move |_, t| describe(TOPIC, &t.topic)),
        probe("g", move |_, t| describe(GROUP, &t.group)),
        probe("c", move |_, _| describe(BROKER, "1")),
        probe("t", move |_, t| replace(TOPIC, &t.topic)),
        probe("g", move |_, t| replace(GROUP, &t.group)),
        probe("t", move |_, t| change(TOPIC, &t.topic)),
        probe("g", move |_, t| change(GROUP, &t.group)),
    ]
}

fn groups() -> Vec<Probe> {
    let find = |v, kind, key: &str| match FindCoordinatorRequest::default().with_key_type(kind) {
        request if v < 4 => request.with_key(text(key)),
        request => request.with_coordinator_keys(vec![text(key)]),
    };
    vec![
        probe("g", move |v, t| find(v, 0, &t.group)),
        probe("x", move |v, t| find(v, 1, &t.transaction)).from(1),
        probe("g", |_, t| {
            new!(JoinGroupRequest { group_id: name(&t.group), protocol_type: text("consumer") })
        }),
        probe("g", |_, t| new!(SyncGroupRequest { group_id: name(&t.group) })),
        probe("g", |_, t| new!(HeartbeatRequest { group_id: name(&t.group) })),
        probe("g", |_, t| new!(LeaveGroupRequest { group_id: name(&t.group) })),
        probe("g", |_, t| new!(DescribeGroupsRequest { groups: vec![name(&t.group)] })),
        probe("g", |_, t| new!(ConsumerGroupDescribeRequest { group_ids: vec![name(&t.group)] })),
        probe("tg", |_, t| {
            new!(ConsumerGroupHeartbeatRequest {
                group_id: name(&t.group),
                member_id: MEMBER,
                rebalance_timeout_ms: 1000,
                subscribed_topic_names: Some(vec![name(&t.topic)]),
                topic_partitions: Some(Vec::new()),
            })
        }),
    ]
}

pub fn commit(t: &Target, offset: i64) -> OffsetCommitRequest {
    use offset_commit_request::*;
    let partitions = vec![new!(OffsetCommitRequestPartition { committed_offset: offset })];
    let topic = new!(OffsetCommitRequestTopic { name: name(&t.topic), partitions: partitions });
    new!(OffsetCommitRequest { group_id: name(&t.group), topics: vec![topic] })
}

fn offsets() -> Vec<Probe> {
    use offset_delete_request::*;
    use offset_fetch_request::*;
    let batched = |t: &Target, topics| {
        let group = new!(OffsetFetchRequestGroup { group_id: name(&t.group), topics: topics });
        new!(OffsetFetchRequest { groups: vec![group] })
    };
    vec![
        probe("tg", |_, t| commit(t, 7)),
        probe("tg", |_, t| {
            let topic =
                new!(OffsetFetchRequestTopic { name: name(&t.topic), partition_indexes: vec![0] });
            new!(OffsetFetchRequest { group_id: name(&t.group), topics: Some(vec![topic]) })
        })
        .until(7),
        probe("tg", move |_, t| {
            let topic =
                new!(OffsetFetchRequestTopics { name: name(&t.topic), partition_indexes: vec![0] });
            batched(t, Some(vec![topic]))
        })
        .from(8),
        probe("g", |_, t| new!(OffsetFetchRequest { group_id: name(&t.group), topics: None }))
            .from(2)
            .until(7),
        probe("g", move |_, t| batched(t, None)).from(8),
        probe("tg", |_, t| {
            let partitions = vec![OffsetDeleteRequestPartition::default()];
            let topic =
                new!(OffsetDeleteRequestTopic { name: name(&t.topic), partitions: partitions });
            new!(OffsetDeleteRequest { group_id: name(&t.group), topics: vec![topic] })
        }),
    ]
}

fn shares() -> Vec<Probe> {
    use alter_share_group_offsets_request::*;
    use delete_share_group_offsets_request::*;
    use describe_share_group_offsets_request::*;
    use share_acknowledge_request::{AcknowledgePartition, AcknowledgeTopic};
    use share_fetch_request::{FetchPartition, FetchTopic};
    vec![
        probe("g", |_, t| new!(ShareGroupDescribeRequest { group_ids: vec![name(&t.group)] })),
        probe("tg", |_, t| {
            new!(ShareGroupHeartbeatRequest {
                group_id: name(&t.group),
                member_id: MEMBER,
                subscribed_topic_names: Some(vec![name(&t.topic)]),
            })
        }),
        probe("tg", |_, t| {
            let topic =
                new!(FetchTopic { topic_id: t.id, partitions: vec![FetchPartition::default()] });
            let request =
                new!(ShareFetchRequest { group_id: Some(name(&t.group)), topics: vec![topic] });
            request.with_member_id(Some(MEMBER)).with_max_records(1).with_batch_size(1)
        }),
        probe("tg", |_, t| {
            let partitions = vec![AcknowledgePartition::default()];
            let topics = vec![new!(AcknowledgeTopic { topic_id: t.id, partitions: partitions })];
            let request =
                new!(ShareAcknowledgeRequest { group_id: Some(name(&t.group)), topics: topics });
            request.with_member_id(Some(MEMBER))
        }),
        probe("tg", |_, t| {
            let topic = DescribeShareGroupOffsetsRequestTopic::default().with_partitions(vec![0]);
            let group = DescribeShareGroupOffsetsRequestGroup::default()
                .with_group_id(name(&t.group))
                .with_topics(Some(vec![topic.with_topic_name(name(&t.topic))]));
            new!(DescribeShareGroupOffsetsRequest { groups: vec![group] })
        }),
        probe("tg", |_, t| {
            let topic = AlterShareGroupOffsetsRequestTopic::default()
                .with_topic_name(name(&t.topic))
                .with_partitions(vec![Default::default()]);
            new!(AlterShareGroupOffsetsRequest { group_id: name(&t.group), topics: vec![topic] })
        }),
        probe("tg", |_, t| {
            let topic = new!(DeleteShareGroupOffsetsRequestTopic { topic_name: name(&t.topic) });
            new!(DeleteShareGroupOffsetsRequest { group_id: name(&t.group), topics: vec![topic] })
        }),
    ]
}

pub fn init_transaction(t: &Target) -> InitProducerIdRequest {
    let id = Some(name(&t.transaction));
    new!(InitProducerIdRequest { transactional_id: id, transaction_timeout_ms: 600_000 })
}

fn transactions() -> Vec<Probe> {
    use add_partitions_to_txn_request::AddPartitionsToTxnTopic;
    use txn_offset_commit_request::*;
    vec![
        probe("c", |_, _| new!(InitProducerIdRequest { transactional_id: None })),
        probe("x", |_, t| init_transaction(t)),
        probe("tx", |_, t| {
            let topic = new!(AddPartitionsToTxnTopic { name: name(&t.topic), partitions: vec![0] });
            new!(AddPartitionsToTxnRequest {
                v3_and_below_transactional_id: name(&t.transaction),
                v3_and_below_topics: vec![topic],
            })
        }),
        probe("gx", |_, t| {
            new!(AddOffsetsToTxnRequest {
                transactional_id: name(&t.transaction),
                group_id: name(&t.group)
            })
        }),
        probe("tgx", |_, t| {
            let partitions = vec![TxnOffsetCommitRequestPartition::default()];
            let topic =
                new!(TxnOffsetCommitRequestTopic { name: name(&t.topic), partitions: partitions });
            new!(TxnOffsetCommitRequest {
                transactional_id: name(&t.transaction),
                group_id: name(&t.group),
                topics: vec![topic],
            })
        }),
        probe("x", |_, t| new!(EndTxnRequest { transactional_id: name(&t.transaction) })),
        probe("x", |_, t| {
            new!(DescribeTransactionsRequest { transactional_ids: vec![name(&t.transaction)] })
        }),
    ]
}

fn topics() -> Vec<Probe> {
    use create_partitions_request::CreatePartitionsTopic;
    use delete_records_request::*;
    use delete_topics_request::DeleteTopicState;
    let delete = |topic| new!(DeleteTopicsRequest { topics: vec![topic], timeout_ms: 60_000 });
    vec![
        probe("t", |_, t| requests::create_topic(&t.topic, 1)),
        probe("t", |_, t| {
            let topic =
                new!(CreatePartitionsTopic { name: name(&t.topic), count: 2, assignments: None });
            new!(CreatePartitionsRequest { topics: vec![topic], timeout_ms: 60_000 })
        }),
        probe("t", |_, t| {
            let partitions = vec![new!(DeleteRecordsPartition { offset: -1 })];
            let topic = new!(DeleteRecordsTopic { name: name(&t.topic), partitions: partitions });
            new!(DeleteRecordsRequest { topics: vec![topic], timeout_ms: 60_000 })
        }),
        probe("g", |_, t| new!(DeleteGroupsRequest { groups_names: vec![name(&t.group)] })),
        probe("t", move |_, t| delete(new!(DeleteTopicState { topic_id: t.id }))).from(6),
        probe("t", move |_, t| delete(new!(DeleteTopicState { name: Some(name(&t.topic)) })))
            .from(6),
        probe("t", |_, t| new!(DeleteTopicsRequest { topic_names: vec![name(&t.topic)] })).until(5),
    ]
}
