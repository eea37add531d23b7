//! Bytes and records by topic, counted without a lock.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::ArcSwap;
use foldhash::HashMap;

use super::names::{TOPIC_BYTES, TOPIC_RECORDS};
use super::page::{Page, label_text};
use crate::throttle::Direction;

/// Further topics are counted together, so that clients cannot make series without end.
const MAX_TOPICS: usize = 2000;
pub(crate) const OTHER: &str = "_other";

/// What has passed for one topic on one cluster since the start.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct TopicTotals {
    pub cluster: String,
    /// As clients name it.
    pub topic: String,
    pub namespace: String,
    /// Indexed by [`Direction`].
    pub bytes: [u64; 2],
    pub records: [u64; 2],
}

struct Counts {
    cluster: String,
    namespace: String,
    bytes: [AtomicU64; 2],
    records: [AtomicU64; 2],
}

type ByTopic = HashMap<Arc<str>, Arc<[Arc<Counts>]>>;

#[derive(Default)]
pub(super) struct Usage(ArcSwap<ByTopic>);

impl Usage {
    pub fn count(
        &self,
        [cluster, topic, namespace]: [&str; 3],
        way: Direction,
        bytes: u64,
        records: u64,
    ) {
        let is_wanted =
            |counts: &&Arc<Counts>| counts.cluster == cluster && counts.namespace == namespace;
        loop {
            let all = self.0.load();
            let (topic, known) = match all.get(topic) {
                None if all.len() >= MAX_TOPICS => (OTHER, all.get(OTHER)),
                known => (topic, known),
            };
            let known = known.map_or(&[][..], |known| known);
            if let Some(counts) = known.iter().find(is_wanted) {
                counts.bytes[way as usize].fetch_add(bytes, Relaxed);
                counts.records[way as usize].fetch_add(records, Relaxed);
                return;
            }
            let fresh = Arc::new(Counts {
                cluster: cluster.into(),
                namespace: namespace.into(),
                bytes: Default::default(),
                records: Default::default(),
            });
            let mut next = ByTopic::clone(&all);
            next.insert(topic.into(), known.iter().cloned().chain([fresh]).collect());
            self.0.compare_and_swap(&all, Arc::new(next));
        }
    }

    pub fn totals(&self) -> Vec<TopicTotals> {
        let read = |pair: &[AtomicU64; 2]| pair.each_ref().map(|count| count.load(Relaxed));
        let mut totals = Vec::new();
        for (topic, known) in self.0.load().iter() {
            totals.extend(known.iter().map(|counts| TopicTotals {
                cluster: counts.cluster.clone(),
                topic: topic.to_string(),
                namespace: counts.namespace.clone(),
                bytes: read(&counts.bytes),
                records: read(&counts.records),
            }));
        }
        totals.sort_by(|a, b| (&a.topic, &a.cluster).cmp(&(&b.topic, &b.cluster)));
        totals
    }

    pub fn render(&self, page: &mut Page) {
        let totals = self.totals();
        let mut series = Vec::new();
        for total in &totals {
            series.extend(Direction::ALL.map(|way| {
                let labels = label_text(&[
                    ("cluster", &total.cluster),
                    ("topic", &total.topic),
                    ("namespace", &total.namespace),
                    ("direction", way.name()),
                ]);
                (labels, total.bytes[way as usize], total.records[way as usize])
            }));
        }
        series.iter().for_each(|(labels, bytes, _)| page.add(TOPIC_BYTES, labels, bytes));
        series.iter().for_each(|(labels, _, records)| page.add(TOPIC_RECORDS, labels, records));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn topics_beyond_the_cap_are_counted_together() {
        let usage = Usage::default();
        for n in (0..MAX_TOPICS + 5).chain([0]) {
            usage.count(["dca", &format!("t{n}"), "default"], Direction::Consume, 10, 1);
        }
        let totals = usage.totals();
        let of = |topic: &str| totals.iter().find(|total| total.topic == topic).unwrap().bytes;
        assert_eq!((totals.len(), of("t0"), of(OTHER)), (MAX_TOPICS + 1, [0, 20], [0, 50]));
    }
}
