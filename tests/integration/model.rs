//! The simulator's model of Kafka gives the same answers as real Kafka.

#[path = "../../src/simulator/kafka/mod.rs"]
#[allow(dead_code)]
mod kafka;

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_commit_request::*;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Request, StrBytes};

use self::kafka::{Call, Cluster, version};
use crate::harness::requests::{self, name, text};
use crate::harness::{Kafka, Wire, decode, eventually};

const SESSION: Duration = Duration::from_secs(6);

enum Peer {
    Model(Cluster, Duration),
    Real(Box<Kafka>),
}

impl Peer {
    fn call<R: Request>(&mut self, broker: i32, request: &R) -> R::Response {
        let (cluster, now) = match self {
            Self::Real(kafka) => {
                return Wire::connect(&kafka.address(broker)).call(version::<R>(), request);
            }
            Self::Model(cluster, now) => (cluster, now),
        };
        let frame = Bytes::from(Wire::over(std::io::empty()).encode(version::<R>(), request));
        let received = *now;
        loop {
            match cluster.answer(frame.slice(4..), Call { broker, received, now: *now }) {
                Ok(reply) => return decode::<R>(Bytes::from(reply).slice(4..), version::<R>()).1,
                Err(delay) => *now = delay.until,
            }
        }
    }

    /// The result, and whether it took at least so long.
    fn timed<T>(&mut self, least: Duration, work: impl FnOnce(&mut Self) -> T) -> (T, bool) {
        let clock = |peer: &Self| match peer {
            Self::Model(_, now) => *now,
            Self::Real(_) => std::time::UNIX_EPOCH.elapsed().unwrap(),
        };
        let began = clock(self);
        (work(self), clock(self) - began >= least)
    }

    fn restart(&mut self) {
        match self {
            Self::Model(cluster, now) => {
                *now += 2 * SESSION;
                cluster.restart(*now);
            }
            Self::Real(kafka) => {
                kafka.kill_all();
                std::thread::sleep(SESSION);
                kafka.start_all();
            }
        }
    }
}

#[test]
fn the_model_follows_the_rules() {
    follows_the_rules(&mut Peer::Model(Cluster::new("dca", [1, 2]), Duration::ZERO));
}

#[test]
#[ignore = "needs real Kafka"]
fn real_kafka_follows_the_rules_of_the_model() {
    follows_the_rules(&mut Peer::Real(Kafka::builder().ids(&[1, 2]).start().into()));
}

fn follows_the_rules(peer: &mut Peer) {
    let leader = topics(peer);
    logs(peer, leader);
    groups(peer, leader);
}

/// Gives the leader of the topic `t`.
fn topics(peer: &mut Peer) -> i32 {
    let unknown = peer.call(1, &requests::metadata(&["t"])).topics.remove(0);
    assert_eq!(unknown.error_code, E::UnknownTopicOrPartition.code());
    let create = requests::create_topic_with("t", 1, &["segment.ms=600000"]);
    assert_eq!(peer.call(1, &create.clone().with_validate_only(true)).topics[0].error_code, 0);
    assert_eq!(peer.call(1, &create).topics[0].error_code, 0);
    assert_eq!(peer.call(1, &create).topics[0].error_code, E::TopicAlreadyExists.code());

    let mut leader = -1;
    eventually("both brokers know the leader", || {
        [1, 2].into_iter().all(|broker| {
            let topic = peer.call(broker, &requests::metadata(&["t"])).topics.remove(0);
            leader = topic.partitions.first().map_or(-1, |partition| partition.leader_id.0);
            leader > 0 && fetch(peer, leader, 0).is_ok()
        })
    });
    let resources = ["t", "none"].map(|topic| {
        let resource = DescribeConfigsResource::default().with_resource_type(2);
        resource.with_resource_name(text(topic)).with_configuration_keys(None)
    });
    let results =
        peer.call(1, &DescribeConfigsRequest::default().with_resources(resources.into())).results;
    let results =
        BTreeMap::from_iter(results.iter().map(|result| (result.resource_name.as_str(), result)));
    let overrides = results["t"].configs.iter().filter(|setting| setting.config_source == 1);
    assert_eq!(Vec::from_iter(overrides.map(|setting| setting.name.as_str())), ["segment.ms"]);
    assert_eq!(results["none"].error_code, E::UnknownTopicOrPartition.code());
    leader
}

fn outcome<T>(code: i16, value: T) -> Result<T, E> {
    E::try_from_code(code).map_or(Ok(value), Err)
}

fn produce(peer: &mut Peer, broker: i32, topic: &str, batch: Bytes) -> Result<i64, E> {
    let response = peer.call(broker, &requests::produce(topic, 0, batch));
    let answer = &response.responses[0].partition_responses[0];
    outcome(answer.error_code, answer.base_offset)
}

/// The values, and the log's end.
fn fetch(peer: &mut Peer, broker: i32, offset: i64) -> Result<(Vec<String>, i64), E> {
    let request = requests::fetch("t", 0, offset).with_min_bytes(1).with_max_wait_ms(300);
    let data = peer.call(broker, &request).responses.remove(0).partitions.remove(0);
    outcome(data.error_code, (requests::values(data.records), data.high_watermark))
}

fn offset(peer: &mut Peer, broker: i32, time: i64) -> Result<i64, E> {
    let asked = vec![ListOffsetsPartition::default().with_timestamp(time)];
    let topic = ListOffsetsTopic::default().with_name(name("t")).with_partitions(asked);
    let request =
        ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic]);
    let answer = peer.call(broker, &request).topics.remove(0).partitions.remove(0);
    outcome(answer.error_code, answer.offset)
}

fn logs(peer: &mut Peer, leader: i32) {
    let (other, plain) = (3 - leader, requests::batch(&["a", "b"]));
    assert_eq!(produce(peer, other, "t", plain.clone()), Err(E::NotLeaderOrFollower));
    assert_eq!(produce(peer, leader, "none", plain.clone()), Err(E::UnknownTopicOrPartition));
    assert_eq!(fetch(peer, other, 0), Err(E::NotLeaderOrFollower));
    assert_eq!(offset(peer, other, -1), Err(E::NotLeaderOrFollower));
    let mut corrupt = plain.to_vec();
    corrupt[50] ^= 1;
    assert_eq!(produce(peer, leader, "t", corrupt.into()), Err(E::CorruptMessage));
    // A batch with no producer id is stored as often as it comes.
    assert_eq!([(); 2].map(|()| produce(peer, leader, "t", plain.clone())), [Ok(0), Ok(2)]);

    let mut send = |sequence| {
        produce(peer, leader, "t", requests::idempotent_batch(&["c"], 1 << 62, 0, sequence))
    };
    assert_eq!(send(7), Ok(4), "an unknown id starts at any sequence");
    assert_eq!([6, 9].map(&mut send), [Err(E::OutOfOrderSequenceNumber); 2]);
    assert_eq!([8, 9, 10, 11, 12].map(&mut send), [5, 6, 7, 8, 9].map(Ok));
    assert_eq!(
        [8, 7].map(&mut send),
        [Ok(5), Err(E::OutOfOrderSequenceNumber)],
        "five are known again"
    );

    let asked = TopicRequest::default().with_name(name("t")).with_partition_indexes(vec![0]);
    let described =
        peer.call(leader, &DescribeProducersRequest::default().with_topics(vec![asked]));
    let producers = described.topics[0].partitions[0].active_producers.iter();
    assert_eq!(
        Vec::from_iter(producers.map(|p| (p.producer_id.0, p.last_sequence))),
        [(1 << 62, 12)]
    );

    let (values, end) = fetch(peer, leader, 3).unwrap();
    assert_eq!((values.concat().as_str(), end), ("abcccccc", 10), "batches come whole");
    let at_end = peer.timed(Duration::from_millis(290), |peer| fetch(peer, leader, 10));
    assert_eq!(at_end, (Ok((Vec::new(), 10)), true));
    assert_eq!(fetch(peer, leader, 11), Err(E::OffsetOutOfRange));
    assert_eq!(
        [-1, -2, 1, i64::MAX].map(|time| offset(peer, leader, time)),
        [10, 0, 0, -1].map(Ok)
    );

    let (request, mut ids) =
        (InitProducerIdRequest::default().with_transactional_id(None), Vec::new());
    eventually("two producers have ids", || {
        ids.extend(Some(peer.call(leader, &request).producer_id.0).filter(|id| *id >= 0));
        ids.len() == 2
    });
    assert!(ids[0] < ids[1] && ids[1] < 1 << 32, "ids count up from a small number");
}

/// A member's id and generation.
type Member = (StrBytes, i32);

fn join(peer: &mut Peer, broker: i32, id: &str) -> Result<Member, E> {
    let protocol = JoinGroupRequestProtocol::default().with_name(text("range"));
    let subscription = Bytes::from_static(b"\0\0\0\0\0\x01\0\x01t\xff\xff\xff\xff");
    let request = JoinGroupRequest::default()
        .with_group_id(name("g"))
        .with_member_id(text(id))
        .with_session_timeout_ms(SESSION.as_millis() as i32)
        .with_rebalance_timeout_ms(60_000)
        .with_protocol_type(text("consumer"))
        .with_protocols(vec![protocol.with_metadata(subscription)]);
    let joined = peer.call(broker, &request);
    outcome(joined.error_code, ())?;
    assert_eq!((&joined.leader, joined.members.len()), (&joined.member_id, 1));
    let own = SyncGroupRequestAssignment::default().with_member_id(joined.member_id.clone());
    let request = SyncGroupRequest::default()
        .with_group_id(name("g"))
        .with_member_id(joined.member_id.clone())
        .with_generation_id(joined.generation_id)
        .with_assignments(vec![own.with_assignment("own".into())]);
    assert_eq!(peer.call(broker, &request).assignment, "own");
    Ok((joined.member_id, joined.generation_id))
}

fn heartbeat(peer: &mut Peer, broker: i32, (id, generation): &Member) -> Result<(), E> {
    let request = HeartbeatRequest::default().with_group_id(name("g")).with_member_id(id.clone());
    outcome(peer.call(broker, &request.with_generation_id(*generation)).error_code, ())
}

fn commit(
    peer: &mut Peer,
    broker: i32,
    (id, generation): &Member,
    partition: i32,
    offset: i64,
) -> Result<(), E> {
    let new = OffsetCommitRequestPartition::default()
        .with_partition_index(partition)
        .with_committed_offset(offset)
        .with_committed_metadata(Some(text("note")));
    let request = OffsetCommitRequest::default()
        .with_group_id(name("g"))
        .with_member_id(id.clone())
        .with_generation_id_or_member_epoch(*generation)
        .with_topics(vec![
            OffsetCommitRequestTopic::default().with_name(name("t")).with_partitions(vec![new]),
        ]);
    outcome(peer.call(broker, &request).topics[0].partitions[0].error_code, ())
}

fn committed(peer: &mut Peer, broker: i32) -> Result<(i64, String), E> {
    let asked =
        OffsetFetchRequestTopic::default().with_name(name("t")).with_partition_indexes(vec![0]);
    let request =
        OffsetFetchRequest::default().with_group_id(name("g")).with_topics(Some(vec![asked]));
    let response = peer.call(broker, &request);
    outcome(response.error_code, ())?;
    let answer = &response.topics[0].partitions[0];
    Ok((answer.committed_offset, answer.metadata.clone().unwrap().to_string()))
}

/// The group's state as it is listed and as it is described, and its members' ids.
fn describe(peer: &mut Peer, broker: i32) -> (String, Vec<StrBytes>) {
    let listed = peer.call(broker, &ListGroupsRequest::default()).groups.remove(0);
    let group = peer
        .call(broker, &DescribeGroupsRequest::default().with_groups(vec![listed.group_id]))
        .groups
        .remove(0);
    assert_eq!(listed.group_state, group.group_state);
    assert!(group.members.iter().all(|member| member.member_metadata.contains(&b't')));
    (
        group.group_state.to_string(),
        group.members.into_iter().map(|member| member.member_id).collect(),
    )
}

fn groups(peer: &mut Peer, leader: i32) {
    let mut at = -1;
    eventually("the group has a coordinator", || {
        at = peer.call(1, &FindCoordinatorRequest::default().with_key(text("g"))).node_id.0;
        at > 0 && committed(peer, at) == Ok((-1, String::new()))
    });
    assert_eq!(committed(peer, 3 - at), Err(E::NotCoordinator));
    assert_eq!(join(peer, 3 - at, ""), Err(E::NotCoordinator));

    let outsider = (text(""), -1);
    assert_eq!(commit(peer, at, &outsider, 0, 3), Ok(()), "anyone commits for an empty group");
    assert_eq!(commit(peer, at, &outsider, 1, 3), Err(E::UnknownTopicOrPartition));
    assert_eq!(join(peer, at, "stranger"), Err(E::UnknownMemberId));
    let first = join(peer, at, "").unwrap();
    assert_eq!(commit(peer, at, &outsider, 0, 4), Err(E::UnknownMemberId));
    let again = join(peer, at, &first.0).unwrap();
    assert_eq!(again, (first.0.clone(), first.1 + 1));
    assert_eq!(heartbeat(peer, at, &first), Err(E::IllegalGeneration));
    assert_eq!(commit(peer, at, &first, 0, 4), Err(E::IllegalGeneration));
    assert_eq!(commit(peer, at, &again, 0, 5), Ok(()));
    assert_eq!(describe(peer, at), ("Stable".into(), vec![first.0]));

    // A restart keeps the offsets, the logs, the producers and the members.
    peer.restart();
    eventually("the coordinator has loaded", || committed(peer, at) == Ok((5, "note".into())));
    // The silent member's session runs from its heartbeat, so the clock does too.
    let (second, has_waited) = peer.timed(SESSION / 2, |peer| {
        assert_eq!(heartbeat(peer, at, &again), Ok(()));
        join(peer, at, "").unwrap()
    });
    assert!(has_waited, "a new member waits for the session of a silent one");
    assert_eq!(heartbeat(peer, at, &again), Err(E::UnknownMemberId));

    let leaving = vec![MemberIdentity::default().with_member_id(second.0)];
    let leave = LeaveGroupRequest::default().with_group_id(name("g")).with_members(leaving);
    let codes = [(); 2].map(|()| peer.call(at, &leave).members[0].error_code);
    assert_eq!(codes, [0, E::UnknownMemberId.code()]);
    assert_eq!(describe(peer, at), ("Empty".into(), Vec::new()));
    assert_eq!(commit(peer, at, &outsider, 0, 6), Ok(()));
    let repeat = requests::idempotent_batch(&["c"], 1 << 62, 0, 12);
    eventually("the leader is back", || produce(peer, leader, "t", repeat.clone()) == Ok(9));
}
