//! Where a group starts in a partition for which it has committed no offset.
//!
//! With `auto.offset.reset=latest` a consumer starts such a partition at its end. librdkafka
//! commits only what it has read, so after a failover it would skip what was written to the standby
//! while it was away. So both copies' end offsets are recorded when a group first subscribes.
//!
//! The bridge cannot see a consumer's reset policy. If nothing lies before the recorded start,
//! every policy agrees, and the start is given as the committed offset. Otherwise the client's next
//! request for the latest offset is answered with the start: see [`super::PendingReset`].

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use super::switch::Activation;
use crate::topics::ClusterTopic;

/// How long a producer may have kept a record before it was written, in seconds.
pub(crate) const DELIVERY_TIME: u64 = 300;
/// Kafka's default `offsets.retention.minutes`, in seconds.
const KEEP_UNUSED: u64 = 7 * 24 * 3600;

/// A hash of the group's id on the cluster, since clients choose ids of any length.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct GroupKey(pub u64);

impl GroupKey {
    pub fn of(group: &str) -> Self {
        Self(xxh3_64(group.as_bytes()))
    }
}

/// By group, and by the topic's name on the first cluster.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct GroupStarts(BTreeMap<u64, BTreeMap<ClusterTopic, GroupStart>>);

impl GroupStarts {
    /// Clients choose their group ids.
    pub const MOST: usize = 100_000;

    pub fn get(&self, group: GroupKey, topic: &str) -> Option<&GroupStart> {
        self.0.get(&group.0)?.get(topic)
    }

    pub fn set(&mut self, group: GroupKey, topic: ClusterTopic, start: GroupStart) {
        self.0.entry(group.0).or_default().insert(topic, start);
    }

    pub fn remove(&mut self, group: GroupKey, topic: &str) {
        let topics = self.0.entry(group.0).or_default();
        topics.remove(topic);
        if topics.is_empty() {
            self.0.remove(&group.0);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (GroupKey, &ClusterTopic, &GroupStart)> {
        let groups = self.0.iter();
        groups.flat_map(|(group, all)| all.iter().map(|(topic, at)| (GroupKey(*group), topic, at)))
    }

    pub fn is_full(&self) -> bool {
        self.0.values().map(BTreeMap::len).sum::<usize>() >= Self::MOST
    }
}

/// Of two records the earlier wins, and then the one that knows more.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct GroupStart {
    /// When the group first subscribed, in seconds since 1970.
    at: Reverse<u64>,
    /// The number of the switch that was the latest then.
    switch: u64,
    /// By cluster. Nothing for one that did not answer.
    pub offsets: [Option<StartOffsets>; 2],
}

/// The default starts every partition at its beginning.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct StartOffsets {
    #[serde(with = "crate::topics::id_text")]
    pub topic_id: Uuid,
    /// By partition.
    pub offsets: Vec<i64>,
}

impl GroupStart {
    /// A group that has committed on one cluster alone is older than this record. When it began is
    /// not known, so it skips nothing on the other.
    pub fn new(
        mut ends: [Option<StartOffsets>; 2],
        has_committed: [bool; 2],
        activation: Activation,
        now: u64,
    ) -> Self {
        for on in (0..2).filter(|on| !has_committed[*on] && has_committed[1 - on]) {
            ends[on] = Some(StartOffsets::default());
        }
        Self { at: Reverse(now), switch: activation.number, offsets: ends }
    }

    /// For a cluster that did not answer: the time, in milliseconds, whose offsets are the start.
    /// Nothing if its end offsets are, since producers have not been sent there since.
    pub fn time_to_find(&self, cluster: usize, activation: Activation) -> Option<i64> {
        let was_standby = activation.number == self.switch && activation.cluster != cluster;
        (!was_standby).then(|| self.at.0.saturating_sub(DELIVERY_TIME) as i64 * 1000)
    }

    /// A partition that was added later, or a topic that was created anew, starts at its beginning. The id
    /// is nil if the cluster has not answered since the bridge started.
    pub fn offset(&self, cluster: usize, topic_id: Uuid, partition: i32) -> i64 {
        let is_same = |known: &&StartOffsets| known.topic_id == topic_id || topic_id.is_nil();
        let known = self.offsets[cluster].as_ref().filter(is_same);
        known.and_then(|known| known.offsets.get(partition as usize)).copied().unwrap_or(0)
    }

    /// Whether the record can go if neither cluster has the group.
    pub fn is_old(&self, now: u64) -> bool {
        now >= self.at.0 + KEEP_UNUSED
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: Uuid = Uuid::from_u128(1);

    fn ends() -> Option<StartOffsets> {
        Some(StartOffsets { topic_id: ID, offsets: vec![5, 6] })
    }

    #[test]
    fn what_the_record_does_not_cover_starts_at_its_beginning() {
        let start = GroupStart::new([ends(), ends()], [false; 2], Activation::default(), 0);
        assert_eq!([1, 2].map(|partition| start.offset(1, ID, partition)), [6, 0]);
        assert_eq!(start.offset(1, Uuid::from_u128(2), 1), 0);
        let older = GroupStart::new([ends(), ends()], [true, false], Activation::default(), 0);
        assert_eq!([0, 1].map(|cluster| older.offset(cluster, ID, 1)), [6, 0]);
    }

    #[test]
    fn a_cluster_that_returns_is_searched_by_time_only_if_producers_may_have_reached_it() {
        let on_second = Activation::default().moved_to(1, false);
        let start = GroupStart::new([None, ends()], [false; 2], on_second, 1000);
        assert_eq!(start.time_to_find(0, on_second), None);
        assert_eq!(start.time_to_find(0, on_second.moved_to(0, false)), Some(700_000));
    }
}
