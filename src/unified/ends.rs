//! Where the logs end that consumers read from the side.
//!
//! One watcher asks for them all, so a consumer that stands at an end costs that cluster nothing.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::topics::ClusterTopic;

/// A log that no consumer has asked about for this long is no longer watched.
const WATCH_FOR: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum End {
    /// The watcher has yet to ask.
    #[default]
    Unknown,
    /// The cluster or the partition's leader does not answer, or the partition does not exist.
    Unavailable,
    /// The high watermark.
    At(i64),
}

type Watched = BTreeMap<ClusterTopic, BTreeMap<i32, (End, Instant)>>;

/// By cluster. It holds only partitions that a catalog has, which bounds it.
#[derive(Default)]
pub(crate) struct LogEnds([Mutex<Watched>; 2], [tokio::sync::Notify; 2]);

impl LogEnds {
    /// Also has the log watched.
    pub fn ask(&self, cluster: usize, topic: &ClusterTopic, partition: i32, now: Instant) -> End {
        let mut watched = self.on(cluster);
        let (end, asked) = watched
            .entry(topic.clone())
            .or_default()
            .entry(partition)
            .or_insert((End::Unknown, now));
        *asked = now;
        if *end == End::Unknown {
            self.1[cluster].notify_one();
        }
        *end
    }

    /// Ends when a consumer has asked about a log whose end is unknown.
    pub async fn added(&self, cluster: usize) {
        self.1[cluster].notified().await;
    }

    /// Only for a log that is watched.
    pub fn set(&self, cluster: usize, topic: &str, partition: i32, end: End) {
        let mut watched = self.on(cluster);
        let entry = watched.get_mut(topic).and_then(|partitions| partitions.get_mut(&partition));
        entry.into_iter().for_each(|entry| entry.0 = end);
    }

    pub fn watched(&self, cluster: usize, now: Instant) -> Vec<(ClusterTopic, i32)> {
        let mut watched = self.on(cluster);
        watched.retain(|_, partitions| {
            partitions.retain(|_, (_, asked)| now < *asked + WATCH_FOR);
            !partitions.is_empty()
        });
        watched
            .iter()
            .flat_map(|(topic, all)| all.keys().map(|index| (topic.clone(), *index)))
            .collect()
    }

    fn on(&self, cluster: usize) -> MutexGuard<'_, Watched> {
        self.0[cluster].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_is_watched_for_as_long_as_consumers_ask() {
        let (ends, topic, now) =
            (LogEnds::default(), ClusterTopic::new("t".into()).unwrap(), Instant::now());
        ends.set(1, "t", 0, End::At(3));
        assert_eq!(ends.ask(1, &topic, 0, now), End::Unknown);
        ends.set(1, "t", 0, End::At(4));
        assert_eq!(ends.ask(1, &topic, 0, now + WATCH_FOR / 2), End::At(4));
        assert_eq!([0, 1].map(|cluster| ends.watched(cluster, now + WATCH_FOR).len()), [0, 1]);
        assert_eq!(ends.watched(1, now + 2 * WATCH_FOR), []);
    }
}
