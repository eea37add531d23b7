//! The topics that a continuous alias has led to on one cluster, which clients see as one log.
//!
//! Field names are the stored format.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::aliases::{FirstMove, ShortName};
use super::name::{BadName, ClusterTopic};

/// How far offsets jump past a topic that was deleted before its end could be read.
const LOST_LENGTH: i64 = 1 << 40;

pub(crate) type Histories = BTreeMap<ShortName, Arc<History>>;

/// Of two histories of a name, the greater is the newer.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct History {
    /// The alias's revision at its first move.
    pub since: u64,
    /// Rises with each cut.
    pub number: u64,
    /// Rises with each other change.
    pub version: u64,
    /// The alias's revision that the last cut was made for.
    pub revision: u64,
    /// The oldest first.
    pub old: Vec<Segment>,
    pub current: Segment,
}

/// The time for which an alias led to one topic.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Segment {
    /// As on this cluster.
    pub topic: ClusterTopic,
    #[serde(with = "super::name::id_text")]
    pub topic_id: Uuid,
    /// By partition.
    pub spans: Vec<Span>,
    /// The hashed ids of the groups that read the name before this segment began. Until they have been
    /// listed, every group counts as one.
    pub readers: Option<BTreeSet<u64>>,
}

/// A partition's real offsets from `from` up to `to`. Clients see them with `base` added.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Span {
    pub from: i64,
    pub to: i64,
    pub base: i64,
}

impl Span {
    pub const WHOLE: Self = Self { from: 0, to: i64::MAX, base: 0 };

    pub fn to_visible(self, real: i64) -> i64 {
        real.clamp(self.from, self.to.max(self.from)).saturating_add(self.base)
    }

    pub fn to_real(self, visible: i64) -> i64 {
        visible.saturating_sub(self.base).clamp(self.from, self.to.max(self.from))
    }

    pub fn visible_start(self) -> i64 {
        self.to_visible(self.from)
    }

    pub fn visible_end(self) -> i64 {
        self.to_visible(self.to)
    }
}

/// A topic as its leaders show it at a cut, by partition.
pub(crate) struct TopicLogs {
    pub topic: ClusterTopic,
    pub id: Uuid,
    pub starts: Vec<i64>,
    pub ends: Vec<i64>,
}

impl History {
    /// For a name that has led only to `origin`, as its first cut finds it.
    pub fn begin(since: u64, origin: ClusterTopic, topic_id: Uuid) -> Self {
        let current =
            Segment { topic: origin, topic_id, spans: Vec::new(), readers: Some(BTreeSet::new()) };
        Self { since, number: 0, version: 0, revision: 0, old: Vec::new(), current }
    }

    /// What the next cut continues: the `stored` history, unless it is from before `first`.
    /// `prefix` is the cluster's. Before the first cut, the topic's id is not known.
    pub fn before_cut(
        first: &FirstMove,
        stored: Option<&Arc<Self>>,
        prefix: &str,
    ) -> Result<Arc<Self>, BadName> {
        if let Some(known) = stored.filter(|known| known.since == first.revision) {
            return Ok(known.clone());
        }
        let origin = ClusterTopic::new(format!("{prefix}{}", first.from))?;
        Ok(Self::begin(first.revision, origin, Uuid::nil()).into())
    }

    /// A partition that was added since the cut shows its real offsets.
    pub fn current_span(&self, partition: i32) -> Span {
        self.current.spans.get(partition as usize).copied().unwrap_or(Span::WHOLE)
    }

    pub fn old_spans(&self, partition: i32) -> impl Iterator<Item = (&Segment, Span)> + Clone {
        self.old.iter().filter_map(move |old| Some((old, *old.spans.get(partition as usize)?)))
    }

    /// The oldest first.
    pub fn spans(&self, partition: i32) -> impl Iterator<Item = (&Segment, Span)> + Clone {
        self.old_spans(partition).chain([(&self.current, self.current_span(partition))])
    }

    /// Each once, and not the current one.
    pub fn old_topics(&self) -> impl Iterator<Item = &ClusterTopic> {
        let names = self.old.iter().map(|old| &old.topic).filter(|old| **old != self.current.topic);
        BTreeSet::from_iter(names).into_iter()
    }

    /// The old segment that holds the first record at or after a visible offset, if one does.
    pub fn locate(&self, partition: i32, visible: i64) -> Option<(&Segment, Span)> {
        self.old_spans(partition)
            .find(|(_, span)| span.from < span.to && visible < span.visible_end())
    }

    /// Where a gap at this visible offset begins. One at a segment's start takes in the dropped segments before it.
    pub fn gap_start(&self, partition: i32, visible: i64) -> i64 {
        let begun = self
            .spans(partition)
            .map(|(_, span)| span)
            .filter(|span| span.from < span.to && span.visible_start() < visible);
        begun.map(|span| span.visible_end().min(visible)).max().unwrap_or(0)
    }

    /// Ends the current segment where its topic ends, and begins one in `new`. There is no `old` if
    /// that topic does not exist. Nothing if `new` has too few partitions.
    pub fn cut(&self, revision: u64, old: Option<&TopicLogs>, new: &TopicLogs) -> Option<Self> {
        let mut next = Self { number: self.number + 1, version: 0, revision, ..self.clone() };
        let old = old.filter(|old| old.id == self.current.topic_id);
        if old.is_some_and(|old| old.topic == new.topic) {
            return Some(next);
        } else if old.is_some_and(|old| old.ends.len() > new.ends.len()) {
            return None;
        }
        let ended = |(index, to): (i32, i64)| {
            let span = self.current_span(index);
            Span { to: to.max(span.from), ..span }
        };
        let spans: Vec<_> = match old {
            Some(old) => (0..).zip(old.ends.iter().copied()).map(ended).collect(),
            None if self.number == 0 => Vec::new(),
            None => (0..new.ends.len() as i32)
                .map(|p| ended((p, self.current_span(p).from + LOST_LENGTH)))
                .collect(),
        };
        // What was written to an old topic after its cut is not merged.
        let is_return = self.old.iter().any(|old| old.topic == new.topic && old.topic_id == new.id);
        let begun = (0..new.ends.len()).map(|index| {
            let from = if is_return { new.ends[index] } else { new.starts[index] };
            Span {
                from,
                base: spans.get(index).map_or(0, |old| old.visible_end() - from),
                ..Span::WHOLE
            }
        });
        let current = Segment {
            topic: new.topic.clone(),
            topic_id: new.id,
            spans: begun.collect(),
            readers: None,
        };
        let ended = Segment { spans, ..std::mem::replace(&mut next.current, current) };
        next.old.extend(old.map(|_| ended));
        Some(next)
    }

    /// The groups that have read an old segment will start at the next one.
    pub fn remove_segment(&mut self, index: usize) {
        let gone = self.old.remove(index).readers;
        let next = &mut self.old.get_mut(index).unwrap_or(&mut self.current).readers;
        *next = next.take().zip(gone).map(|(next, gone)| &next | &gone);
        self.version += 1;
    }

    /// The first segment that began while the group was a reader, and the one before it.
    pub fn first_move_of(&self, group: u64, partition: i32) -> Option<(Option<&Segment>, i64)> {
        let all = Vec::from_iter(self.old.iter().chain([&self.current]));
        let index =
            all.iter().position(|s| s.readers.as_ref().is_none_or(|all| all.contains(&group)))?;
        let mut later =
            all[index..].iter().filter_map(|segment| segment.spans.get(partition as usize));
        Some((
            index.checked_sub(1).map(|before| all[before]),
            later.next().map_or(0, |span| span.visible_start()),
        ))
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::topics::samples::topic;

    fn logs(name: &str, starts: &[i64], ends: &[i64]) -> TopicLogs {
        let id = Uuid::from_u128(name.as_bytes()[0].into());
        TopicLogs { topic: topic(name), id, starts: starts.into(), ends: ends.into() }
    }

    /// Partition 0 has 0..10 in `a`, 10..15 in `b` from its 3, and the rest in `a` from its 12.
    pub fn there_and_back() -> History {
        let (a, b) = (logs("a", &[0], &[10]), logs("b", &[3, 0], &[4, 0]));
        let moved = History::begin(2, a.topic.clone(), a.id).cut(2, Some(&a), &b).unwrap();
        assert_eq!(moved.cut(3, Some(&b), &a), None, "it has too few partitions");
        moved.cut(3, Some(&logs("b", &[3, 0], &[8, 2])), &logs("a", &[0, 0], &[12, 0])).unwrap()
    }

    #[test]
    fn offsets_rise_through_every_segment() {
        let history = there_and_back();
        let real = |partition, visible| {
            let old = history.locate(partition, visible);
            let (segment, span) =
                old.unwrap_or((&history.current, history.current_span(partition)));
            format!("{}{}", segment.topic, span.to_real(visible))
        };
        assert_eq!(
            [0, 9, 10, 14, 15, 16].map(|at| real(0, at)),
            ["a0", "a9", "b3", "b7", "a12", "a13"]
        );
        assert_eq!([0, 1, 2].map(|at| real(1, at)), ["b0", "b1", "a0"]);
        assert_eq!(real(2, 5), "a5");
    }

    #[test]
    fn a_base_outlives_its_segments_and_a_deleted_topic() {
        let mut history = there_and_back();
        (0..2).for_each(|_| history.remove_segment(0));
        assert_eq!((history.locate(0, 0), history.current_span(0).to_visible(12)), (None, 15));
        let next = history.cut(4, None, &logs("c", &[0, 0], &[0, 0])).unwrap();
        assert!(next.old.is_empty() && next.current_span(0).visible_start() > 1 << 32);
    }
}
