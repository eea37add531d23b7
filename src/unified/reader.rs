//! What one connection remembers of the twins that its client reads and commits.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use uuid::Uuid;

use super::offsets::Commit;
use super::twin::Twin;
use crate::failover::GroupKey;
use crate::topics::{ClusterTopic, Topic};

/// A connection that has seen this many twins starts afresh.
const MOST_TWINS: usize = 1 << 14;
const REPORT_GROUP_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct TwinReader {
    /// The last Fetch was answered from the side. The next goes to the broker, so neither starves.
    pub is_brokers_turn: bool,
    /// The starts of logs in which the client's offset was too low, by the topic's id.
    log_starts: HashMap<(Uuid, Twin), i64>,
    /// A group and a generation, and what both clusters have of its commits.
    copied: (Option<(GroupKey, i32)>, HashMap<(ClusterTopic, Twin), Commit>),
    reported: Option<(GroupKey, Instant)>,
}

impl TwinReader {
    pub fn held(&self) -> usize {
        64 * (self.log_starts.capacity() + self.copied.1.capacity())
    }

    /// An offset from an outage may lie below the log's start. OFFSET_OUT_OF_RANGE would have the
    /// client skip to the end, so the log is read from its start.
    pub fn offset_to_fetch(&self, topic: &Topic, twin: Twin, asked: i64) -> i64 {
        self.log_starts.get(&(topic.id, twin)).map_or(asked, |start| asked.max(*start))
    }

    /// A Fetch was out of range. False if the client is to hear of it; otherwise the next is tried
    /// from the log's start.
    pub fn try_from_start(&mut self, topic: &Topic, twin: Twin, log_start: i64) -> bool {
        let is_new = log_start > self.log_starts.remove(&(topic.id, twin)).unwrap_or(0);
        if self.log_starts.len() >= MOST_TWINS {
            self.log_starts.clear();
        }
        self.log_starts.extend(is_new.then_some(((topic.id, twin), log_start)));
        is_new
    }

    /// Java commits every few seconds, changed or not. Within a generation no other member can have
    /// committed in between.
    pub fn is_copied(
        &self,
        member: (GroupKey, i32),
        twin: &(ClusterTopic, Twin),
        commit: &Commit,
    ) -> bool {
        member.1 >= 0 && self.copied.0 == Some(member) && self.copied.1.get(twin) == Some(commit)
    }

    pub fn note_copied(
        &mut self,
        member: (GroupKey, i32),
        twin: (ClusterTopic, Twin),
        commit: Option<Commit>,
    ) {
        if self.copied.0.replace(member) != Some(member) || self.copied.1.len() >= MOST_TWINS {
            self.copied.1.clear();
        }
        self.copied.1.remove(&twin);
        self.copied.1.extend(commit.filter(|new| new.metadata.len() <= 32).map(|new| (twin, new)));
    }

    /// Whether the control plane should hear, again, that the group uses this range.
    pub fn should_report(&mut self, group: GroupKey, now: Instant) -> bool {
        let is_due = self
            .reported
            .is_none_or(|(known, at)| known != group || now >= at + REPORT_GROUP_EVERY);
        self.reported = if is_due { Some((group, now)) } else { self.reported };
        is_due
    }
}
