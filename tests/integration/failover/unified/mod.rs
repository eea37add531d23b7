//! The unified range, on real Kafka.

mod dead_cluster;
mod drill;
mod offsets;
mod old_members;
mod other_features;
mod resets;
mod twins;

use std::collections::BTreeMap;

use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_commit_request::*;
use kafka_protocol::messages::*;

use super::{ORDERS, on_shared_pair};
use crate::harness::requests::{name, text};
use crate::harness::*;

/// On the shared pair, with one partition of [`ORDERS`] on each cluster.
fn start(config: &str) -> Bridge {
    let bridge = on_shared_pair().unified().config(config).start();
    create_orders(&bridge, 1);
    bridge
}

fn create_orders(bridge: &Bridge, partitions: i32) {
    bridge.wire(Unified).create_topic(ORDERS, partitions);
    for (range, partition) in
        [Consumer1, Consumer2].into_iter().flat_map(|r| (0..partitions).map(move |p| (r, p)))
    {
        eventually("both clusters serve the topic", || {
            bridge.wire(range).leader(ORDERS, partition).fetch(ORDERS, partition, 0).is_ok()
        });
    }
}

/// Writes to partition 0 of each shared cluster, past the bridge.
fn store(bridge: &Bridge, first: &[&str], second: &[&str]) {
    let sides =
        [(Kafka::shared(), bridge.real("orders")), (Kafka::shared_old(), bridge.copy_of("orders"))];
    for ((kafka, topic), values) in sides.into_iter().zip([first, second]) {
        values.iter().for_each(|value| assert_eq!(kafka.wire().produce(&topic, 0, &[value]), 0));
    }
}

/// Gives each partition's error code.
pub fn commit(wire: &mut Wire, group: &str, generation: i32, offsets: &[(i32, i64)]) -> Vec<i16> {
    let partitions = offsets.iter().map(|(index, offset)| {
        let partition = OffsetCommitRequestPartition::default().with_partition_index(*index);
        partition.with_committed_offset(*offset).with_committed_metadata(Some(text("own")))
    });
    let topic = OffsetCommitRequestTopic::default()
        .with_name(name(ORDERS))
        .with_partitions(partitions.collect());
    let request =
        OffsetCommitRequest::default().with_group_id(name(group)).with_topics(vec![topic]);
    committed(wire, group);
    let response =
        wire.coordinator(0, group).call(8, &request.with_generation_id_or_member_epoch(generation));
    response.topics[0].partitions.iter().map(|answer| answer.error_code).collect()
}

/// A group's offsets in every topic, by partition.
pub fn committed(wire: &mut Wire, group: &str) -> BTreeMap<i32, i64> {
    let request = OffsetFetchRequest::default().with_group_id(name(group)).with_topics(None);
    let fetched = eventually_some("the coordinator answers", || {
        Some(wire.coordinator(0, group).call(7, &request)).filter(|all| all.error_code == 0)
    });
    let partitions = fetched.topics.iter().flat_map(|topic| &topic.partitions);
    partitions.map(|answer| (answer.partition_index, answer.committed_offset)).collect()
}

/// Both twins' offsets at a time, from one request.
fn offsets_at(wire: &mut Wire, time: i64) -> [i64; 2] {
    let asked = [0, 1].map(|twin| {
        ListOffsetsPartition::default().with_partition_index(twin).with_timestamp(time)
    });
    let topic = ListOffsetsTopic::default().with_name(name(ORDERS)).with_partitions(asked.into());
    let request =
        ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic]);
    let topics = wire.call(7, &request).topics;
    assert_eq!(topics.len(), 1);
    [0, 1].map(|twin| {
        let answer =
            topics[0].partitions.iter().find(|answer| answer.partition_index == twin).unwrap();
        assert_eq!(answer.error_code, 0);
        answer.offset
    })
}

/// Waits until a Fetch gives records or an error.
#[track_caller]
pub fn read(wire: &mut Wire, twin: i32, offset: i64) -> Result<Vec<String>, i16> {
    eventually_some("the twin has an answer", || {
        Some(wire.fetch(ORDERS, twin, offset)).filter(|read| *read != Ok(Vec::new()))
    })
}

/// Waits until a group has so many members, which all have their assignment.
#[track_caller]
fn wait_for_members(bridge: &Bridge, group: &str, count: usize) {
    eventually(&format!("{group} has {count} members"), || {
        let mut wire = bridge.wire(Unified).coordinator(0, group);
        let classic = DescribeGroupsRequest::default().with_groups(vec![name(group)]);
        let classic = wire.call(5, &classic).groups.remove(0);
        let newer = || {
            let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![name(group)]);
            let found = wire.try_call(0, &request).ok()?.groups.pop()?;
            Some((found.group_state, found.members.len()))
        };
        let found = if classic.members.is_empty() {
            Some(newer).and_then(|mut ask| ask())
        } else {
            Some((classic.group_state, classic.members.len()))
        };
        found == Some((text("Stable"), count))
    });
}
