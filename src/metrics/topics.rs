//! The counters of each topic, found without a lock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::ArcSwap;
use foldhash::HashMap;
use metrics::Counter;

use super::names::{TOPIC_BYTES, TOPIC_RECORDS};
use super::recorder::Recorder;
use crate::throttle::Direction;

/// Further topics are counted together, so that clients cannot make series without end.
const MAX_TOPICS: usize = 2000;
pub(crate) const OTHER: &str = "_other";

struct Series {
    cluster: String,
    namespace: String,
    /// By direction: bytes, and records.
    counters: [[Counter; 2]; 2],
    /// For the status page, since a counter cannot be read.
    bytes: [AtomicU64; 2],
}

type ByTopic = HashMap<Arc<str>, Arc<[Arc<Series>]>>;

#[derive(Default)]
pub(super) struct TopicCounters(ArcSwap<ByTopic>);

impl TopicCounters {
    pub fn count(
        &self,
        recorder: &Recorder,
        [cluster, topic, namespace]: [&str; 3],
        way: Direction,
        [bytes, records]: [u64; 2],
    ) {
        loop {
            let all = self.0.load();
            let (topic, known) = match all.get(topic) {
                None if all.len() >= MAX_TOPICS => (OTHER, all.get(OTHER)),
                known => (topic, known),
            };
            let known = known.map_or(&[][..], |known| known);
            if let Some(series) =
                known.iter().find(|s| s.cluster == cluster && s.namespace == namespace)
            {
                series.counters[way as usize][0].increment(bytes);
                series.counters[way as usize][1].increment(records);
                series.bytes[way as usize].fetch_add(bytes, Relaxed);
                return;
            }
            let counters = Direction::ALL.map(|way| {
                let labels = [
                    ("cluster", cluster),
                    ("topic", topic),
                    ("namespace", namespace),
                    ("direction", way.name()),
                ];
                [TOPIC_BYTES, TOPIC_RECORDS].map(|name| recorder.counter(name, &labels))
            });
            let fresh = Series {
                cluster: cluster.into(),
                namespace: namespace.into(),
                counters,
                bytes: Default::default(),
            };
            let mut next = HashMap::clone(&all);
            next.insert(topic.into(), known.iter().cloned().chain([fresh.into()]).collect());
            self.0.compare_and_swap(&all, Arc::new(next));
        }
    }

    pub fn bytes(&self) -> BTreeMap<String, [u64; 2]> {
        let sum =
            |all: &[Arc<Series>], way: usize| all.iter().map(|s| s.bytes[way].load(Relaxed)).sum();
        self.0
            .load()
            .iter()
            .map(|(topic, all)| (topic.to_string(), [sum(all, 0), sum(all, 1)]))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn topics_beyond_the_cap_are_counted_together_and_clusters_add_up() {
        let (counters, recorder) = (TopicCounters::default(), Recorder::new());
        for (cluster, n) in (0..MAX_TOPICS + 5).map(|n| ("dca", n)).chain([("dcb", 0)]) {
            counters.count(
                &recorder,
                [cluster, &format!("t{n}"), "default"],
                Direction::Consume,
                [10, 1],
            );
        }
        let bytes = counters.bytes();
        assert_eq!((bytes.len(), bytes["t0"], bytes[OTHER]), (MAX_TOPICS + 1, [0, 20], [0, 50]));
    }
}
