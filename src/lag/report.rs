//! Works out the lag from the clusters' last readings. Offsets are those that clients see.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::topics::{ClusterTopic, Topic};

/// One cluster, as of the last time that it answered.
#[derive(Default)]
pub(crate) struct Reading {
    /// False if the latest attempt failed. Its groups still tell who reads the other copy.
    pub is_current: bool,
    /// Both by the topics' names on the first cluster.
    pub topics: BTreeMap<ClusterTopic, TopicLogs>,
    pub groups: BTreeMap<ClusterTopic, Vec<GroupOffsets>>,
}

pub(crate) struct TopicLogs {
    pub topic: Arc<Topic>,
    /// Those that answered.
    pub partitions: BTreeMap<i32, Log>,
}

#[derive(Clone, Copy)]
pub(crate) struct Log {
    pub start: i64,
    pub end: i64,
}

pub(crate) struct GroupOffsets {
    /// As on the cluster.
    pub id: Arc<str>,
    /// Whether it has members that read this cluster.
    pub is_live: bool,
    pub commits: BTreeMap<i32, i64>,
}

/// One cluster's copy of a topic.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct CopyLag {
    /// As clients see it.
    pub topic: String,
    pub cluster: String,
    /// The records past the furthest group.
    pub unread: u64,
    /// Whether the topic's groups read the other copy, and leave those records here.
    pub is_stranded: bool,
    /// When retention can delete the oldest of them, in seconds since 1970.
    pub expires_at: Option<u64>,
    /// By group, for each that has committed on either copy.
    pub groups: BTreeMap<String, u64>,
    /// The first unread offset of each partition that has one.
    #[serde(skip)]
    pub oldest: Vec<(i32, i64)>,
}

/// Each copy on `cluster`, without its expiry. `start_of` gives where a group begins that has no commit.
pub(crate) fn measure(
    readings: &[Reading],
    cluster: usize,
    start_of: impl Fn(&str, &Topic, i32) -> Option<i64>,
) -> impl Iterator<Item = (&TopicLogs, CopyLag)> {
    let own = &readings[cluster];
    own.topics.iter().filter(|_| own.is_current).map(move |(name, logs)| {
        let on = |cluster| readings.get(cluster).and_then(|own: &Reading| own.groups.get(name));
        let [here, there] =
            [cluster, 1 - cluster].map(|index| on(index).map_or(&[][..], Vec::as_slice));
        let mut furthest =
            BTreeMap::from_iter(logs.partitions.iter().map(|(index, log)| (*index, log.start)));
        let mut groups = BTreeMap::new();
        let commits_here =
            BTreeMap::from_iter(here.iter().map(|group| (&group.id, &group.commits)));
        for GroupOffsets { id, .. } in here.iter().chain(there) {
            let behind = logs.partitions.iter().map(|(index, log)| {
                let commit = commits_here.get(id).and_then(|all| all.get(index)).copied();
                let at = commit.or_else(|| start_of(id, &logs.topic, *index)).unwrap_or(0);
                // After a move, the old topic holds what lies before this one's start.
                let at = if logs.topic.history().is_some() && commit.is_some() {
                    at
                } else {
                    at.max(log.start)
                };
                furthest.entry(*index).and_modify(|own| *own = at.max(*own));
                (log.end - at).max(0) as u64
            });
            groups.insert(id.to_string(), behind.sum());
        }
        let oldest = Vec::from_iter(
            furthest.into_iter().filter(|(index, at)| *at < logs.partitions[index].end),
        );
        let unread =
            oldest.iter().map(|(index, at)| (logs.partitions[index].end - at) as u64).sum();
        let [is_read_here, is_read_there] =
            [here, there].map(|all| all.iter().any(|group| group.is_live));
        let is_left = !is_read_here && (is_read_there || (here.is_empty() && !there.is_empty()));
        let topic = logs.topic.client.to_string();
        let (cluster, is_stranded) = (String::new(), unread > 0 && is_left);
        (logs, CopyLag { topic, cluster, unread, is_stranded, expires_at: None, groups, oldest })
    })
}
