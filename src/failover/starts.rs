//! Where a group starts in a partition for which it has committed no offset.
//!
//! With `auto.offset.reset=latest` a consumer starts such a partition at its end. librdkafka
//! commits only what it has read, so after a failover it would skip what was written to the standby
//! while it was away. So both copies' end offsets are recorded when a group first subscribes.
//!
//! The bridge cannot see a consumer's reset policy. If nothing lies before the recorded start,
//! every policy agrees, and the start is given as the committed offset. Otherwise the client's next
//! request for the latest offset is answered with the start: see [`PendingReset`].

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::switch::Activation;
use crate::topics::{ClusterTopic, ShortName};

/// How long a producer may have kept a record before it was written, in seconds.
pub(crate) const DELIVERY_TIME: u64 = 300;
/// Kafka's default `offsets.retention.minutes`, in seconds.
const KEEP_UNUSED: u64 = 7 * 24 * 3600;
/// How long a client has to ask for the latest offset.
const RESET_TIME: Duration = Duration::from_secs(300);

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

/// A consumer has been told that its group has no offsets for some partitions, and has not fetched
/// from them yet. ListOffsets names no group, so the client is known by its identity and client id.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct PendingReset {
    /// Seconds since 1970.
    at: u64,
    /// Rises as partitions are taken out.
    version: u64,
    client: u64,
    group: GroupKey,
    cluster: usize,
    /// As clients name it, which outlasts a move.
    topic: ShortName,
    /// The group's start, by partition.
    pub offsets: BTreeMap<i32, i64>,
    /// The partitions for which the client has had an offset since.
    listed: BTreeSet<i32>,
}

impl PendingReset {
    /// Clients choose their client ids.
    pub const MOST: usize = 20_000;
    pub fn client_key(identity: &str, client_id: &str) -> u64 {
        xxh3_64_with_seed(client_id.as_bytes(), xxh3_64(identity.as_bytes()))
    }

    pub fn new(
        (client, group): (u64, GroupKey),
        cluster: usize,
        topic: ShortName,
        offsets: BTreeMap<i32, i64>,
        now: u64,
    ) -> Self {
        Self {
            at: now,
            version: 0,
            client,
            group,
            cluster,
            topic,
            offsets,
            listed: BTreeSet::new(),
        }
    }

    /// A client that asks the same again replaces its record.
    pub fn id(&self) -> u64 {
        let state = foldhash::quality::FixedState::default();
        std::hash::BuildHasher::hash_one(
            &state,
            (self.client, self.cluster, self.group, &self.topic, &self.offsets),
        )
    }

    pub fn is_for(&self, client: u64, cluster: usize, topic: &str) -> bool {
        (self.client, self.cluster, &*self.topic) == (client, cluster, topic)
    }

    /// A client that asks again makes the newer record, whatever this replica's clock says.
    pub fn after(self, earlier: Option<&Self>) -> Self {
        let Some(earlier) = earlier else { return self };
        Self { at: self.at.max(earlier.at), version: earlier.version + 1, ..self }
    }

    /// Which of one client id's resets an answer to ListOffsets counts for. Several groups may share
    /// the id, so it counts for one until the next Fetch, and the lower starts stay for the others.
    pub fn answered(own: &[(u64, &Self)], partition: i32) -> Vec<u64> {
        let open = || own.iter().filter(|(_, reset)| reset.offsets.contains_key(&partition));
        let highest =
            open().max_by_key(|(_, reset)| (reset.is_listed(partition), reset.offsets[&partition]));
        let group =
            highest.filter(|(_, reset)| !reset.is_listed(partition)).map(|(_, reset)| reset.group);
        open().filter(|(_, reset)| Some(reset.group) == group).map(|(id, _)| *id).collect()
    }

    pub fn is_listed(&self, partition: i32) -> bool {
        self.listed.contains(&partition)
    }

    pub fn note_listed(&mut self, partition: i32) {
        self.version +=
            u64::from(self.offsets.contains_key(&partition) && self.listed.insert(partition));
    }

    /// Until the client has had an offset, a Fetch is another consumer's with the same client id.
    pub fn note_fetch(&mut self, partition: i32) {
        if self.listed.remove(&partition) {
            self.offsets.remove(&partition);
            self.version += 1;
        }
    }
}

/// When this replica first saw each pending reset as it is now. Replicas' clocks are not compared:
/// a reset that ended early would have its client skip to the end.
#[derive(Default)]
pub(crate) struct ResetTimer(BTreeMap<u64, ((u64, u64), Instant)>);

impl ResetTimer {
    pub fn expire(&mut self, resets: &mut Arc<BTreeMap<u64, PendingReset>>, now: Instant) {
        self.0.retain(|id, (seen, _)| {
            resets.get(id).is_some_and(|reset| (reset.at, reset.version) == *seen)
        });
        for (id, reset) in resets.iter() {
            self.0.entry(*id).or_insert(((reset.at, reset.version), now));
        }
        for (id, _) in self.0.extract_if(.., |_, (_, since)| now >= *since + RESET_TIME) {
            Arc::make_mut(resets).remove(&id);
        }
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
    fn an_answer_counts_for_one_group_and_the_lower_start_stays() {
        let reset = |group, start| {
            PendingReset::new((1, GroupKey(group)), 0, "t".into(), [(0, start)].into(), 0)
        };
        let (mut low, mut high) = (reset(1, 5), reset(2, 9));
        assert_eq!(PendingReset::answered(&[(1, &low), (2, &high)], 0), [2]);
        high.note_listed(0);
        assert!(PendingReset::answered(&[(1, &low), (2, &high)], 0).is_empty());
        [&mut low, &mut high].into_iter().for_each(|reset| reset.note_fetch(0));
        assert_eq!((low.offsets.len(), high.offsets.len()), (1, 0));
        assert_eq!(PendingReset::answered(&[(1, &low), (2, &high)], 0), [1]);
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
