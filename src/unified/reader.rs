//! What one connection remembers of the partitions that its client reads from the side.

use std::ops::Range;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use uuid::Uuid;

use super::twin::Twin;
use crate::failover::GroupKey;
use crate::repoint::commits::Commit;
use crate::topics::{ClusterTopic, Topic};

/// A connection that has seen this many twins starts afresh.
const MOST_TWINS: usize = 1 << 14;
const REPORT_GROUP_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct SideReader {
    /// The last Fetch was answered from the side. The next goes to the broker, so neither starves.
    pub is_brokers_turn: bool,
    /// Visible offsets that hold no record, by the topic's id.
    gaps: HashMap<(Uuid, Twin), Range<i64>>,
    /// What both clusters have of the commits of `copied_for`, which is a group and a generation.
    copied: HashMap<(ClusterTopic, Twin), Commit>,
    copied_for: Option<(GroupKey, i32)>,
    reported: Option<(GroupKey, Instant)>,
}

impl SideReader {
    pub fn held(&self) -> usize {
        64 * (self.gaps.capacity() + self.copied.capacity())
    }

    /// An offset may lie below a log's start, or in a part of an old segment that is gone.
    /// OFFSET_OUT_OF_RANGE would have the client skip to the end, so it gets the next record.
    pub fn offset_to_fetch(&self, topic: &Topic, twin: Twin, asked: i64) -> i64 {
        self.gaps
            .get(&(topic.id, twin))
            .filter(|gap| gap.contains(&asked))
            .map_or(asked, |gap| gap.end)
    }

    /// A Fetch has failed, and these offsets hold no record. False if that was known, so that the
    /// failure has another cause.
    pub fn skip(&mut self, topic: &Topic, twin: Twin, mut gap: Range<i64>) -> bool {
        if let Some(history) = topic.history().filter(|_| !gap.is_empty()) {
            gap.start = history.gap_start(twin.partition, gap.start);
        }
        let known = self.gaps.remove(&(topic.id, twin)).unwrap_or_default();
        let is_new = !gap.is_empty() && (gap.start < known.start || known.end < gap.end);
        if (known.start..=known.end).contains(&gap.start) {
            gap.start = known.start;
        }
        if self.gaps.len() >= MOST_TWINS {
            self.gaps.clear();
        }
        self.gaps.extend(is_new.then_some(((topic.id, twin), gap)));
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
        member.1 >= 0 && self.copied_for == Some(member) && self.copied.get(twin) == Some(commit)
    }

    pub fn note_copied(
        &mut self,
        member: (GroupKey, i32),
        twin: (ClusterTopic, Twin),
        commit: Option<Commit>,
    ) {
        if self.copied_for.replace(member) != Some(member) || self.copied.len() >= MOST_TWINS {
            self.copied.clear();
        }
        self.copied.remove(&twin);
        self.copied.extend(commit.filter(|new| new.metadata.len() <= 32).map(|new| (twin, new)));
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
