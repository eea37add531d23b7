//! When retention can delete a topic's oldest unread record.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use kafka_protocol::messages::fetch_request::FetchPartition;

use crate::client::partitions::{Layout, Partition, Position};
use crate::client::{ClusterClient, configs};
use crate::clock;
use crate::kafka::batch;
use crate::lag::{CopyLag, TopicLogs};
use crate::topics::ClusterTopic;

/// In one round. A broker gives one batch for each such Fetch, so the others wait for later rounds.
const MAX_FETCHES: usize = 64;
/// In one round, of the topics whose retention is known already.
const MAX_REFRESHED: usize = 500;

#[derive(Default)]
pub(super) struct Expiries {
    /// For each partition with unread records: the first one's offset, and its time in milliseconds.
    oldest: HashMap<Partition, (i64, i64)>,
    /// Each log's end at the last round, and the time of that.
    ends: (HashMap<Partition, i64>, i64),
    /// In milliseconds, with when it was read. Nothing for a topic that deletes no record by age.
    retention: HashMap<ClusterTopic, (Option<i64>, Instant)>,
}

impl Expiries {
    pub async fn fill(&mut self, client: &ClusterClient, copies: &mut [(&TopicLogs, CopyLag)]) {
        let unread = copies.iter().filter(|(_, lag)| lag.unread > 0);
        self.read_retention(client, unread.map(|(logs, _)| &logs.topic.cluster).collect()).await;
        self.read_times(client, copies).await;
        for (TopicLogs { topic, .. }, lag) in copies {
            let times = lag
                .oldest
                .iter()
                .filter_map(|(index, _)| self.oldest.get(&(topic.cluster.clone(), *index)));
            let retention = self.retention.get(&topic.cluster).and_then(|(own, _)| *own);
            let both = times.map(|(_, time)| *time).min().zip(retention);
            lag.expires_at =
                both.map(|(time, retention)| time.saturating_add(retention).max(0) as u64 / 1000);
        }
    }

    async fn read_retention(&mut self, client: &ClusterClient, wanted: BTreeSet<&ClusterTopic>) {
        self.retention.retain(|name, _| wanted.contains(name));
        let mut due = Vec::from_iter(wanted.into_iter().cloned());
        due.sort_by_cached_key(|name| self.retention.get(name).map(|(_, at)| *at));
        due.truncate(due.len() - self.retention.len() + MAX_REFRESHED);
        let read = configs::values(client, &due, &["retention.ms", "cleanup.policy"]).await;
        for (name, config) in read.unwrap_or_default() {
            let deletes = config.get("cleanup.policy").is_some_and(|own| own.contains("delete"));
            let age = config.get("retention.ms").and_then(|own| own.parse().ok());
            self.retention.insert(name, (age.filter(|age| deletes && *age >= 0), clock::instant()));
        }
    }

    /// An earlier offset's time stands in for one that cannot be read yet, which errs on the safe side.
    async fn read_times(&mut self, client: &ClusterClient, copies: &[(&TopicLogs, CopyLag)]) {
        let mut before = std::mem::take(&mut self.oldest);
        let (mut ends, mut at_start, mut within) = (HashMap::new(), HashMap::new(), Vec::new());
        for (TopicLogs { topic, partitions }, lag) in copies {
            let key = |index: &i32| (topic.cluster.clone(), *index);
            ends.extend(partitions.iter().map(|(index, log)| (key(index), log.end)));
            for (index, offset) in &lag.oldest {
                let known = before.remove(&key(index));
                self.oldest.extend(known.map(|known| (key(index), known)));
                if known.is_some_and(|(own, _)| own == *offset) {
                    continue;
                } else if *offset <= partitions[index].start && topic.history().is_none() {
                    at_start.insert(key(index), *offset);
                } else if !lag.is_stranded
                    && self.ends.0.get(&key(index)).is_some_and(|end| offset >= end)
                {
                    self.oldest.insert(key(index), (*offset, self.ends.1));
                } else {
                    within.push((
                        known.map(|(_, time)| time),
                        key(index),
                        *offset,
                        topic.span(*index).to_real(*offset),
                    ));
                }
            }
        }
        self.ends = (ends, clock::unix_millis());

        if !at_start.is_empty()
            && let Ok(layout) =
                Layout::of_partitions(client, &Vec::from_iter(at_start.keys().cloned())).await
        {
            for (partition, found) in layout.offsets_at(|_| Position::Time(0).timestamp(), 0).await
            {
                let time = found.ok().map(|(_, time)| time).filter(|time| *time >= 0);
                self.oldest.extend(
                    at_start.get(&partition).copied().zip(time).map(|own| (partition, own)),
                );
            }
        }
        within.sort();
        within.truncate(MAX_FETCHES);
        let partitions = Vec::from_iter(within.iter().map(|(_, partition, ..)| partition.clone()));
        if !partitions.is_empty()
            && let Ok(layout) = Layout::of_partitions(client, &partitions).await
        {
            for (_, partition, offset, real) in within {
                let asked =
                    FetchPartition::default().with_partition(partition.1).with_fetch_offset(real);
                let mut read = layout
                    .fetch(&[(partition.0.clone(), asked.with_partition_max_bytes(1))], 1, 0)
                    .await;
                // A leader that has failed would make each further one wait as long.
                let Some(data) = read.remove(&partition) else { break };
                let time = batch::batches(&data.records.unwrap_or_default())
                    .flatten()
                    .next()
                    .map(|own| own.timestamp(0));
                self.oldest
                    .extend(time.filter(|time| *time >= 0).map(|time| (partition, (offset, time))));
            }
        }
    }
}
