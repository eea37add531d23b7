//! Groups' offsets on names that have moved. [`crate::repoint::commits`] has the rules.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::messages::offset_commit_request::OffsetCommitRequestTopic;
use kafka_protocol::messages::offset_delete_request::OffsetDeleteRequestTopic;
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::offset_fetch_response::*;
use kafka_protocol::messages::txn_offset_commit_request::TxnOffsetCommitRequestTopic;

use super::context::Context;
use super::topics::{self, Entry};
use crate::failover::GroupKey;
use crate::repoint::commits::{self, Commit};
use crate::topics::{History, Topic};

/// An entry of a mapped request, which has to reach a name's old topics too.
pub(super) trait ForEachTopic: Entry + Sized {
    /// Gives the entries for those.
    fn spread(&mut self, history: &History) -> Vec<Self>;

    fn merge(entries: &mut Vec<Self>, more: Vec<Self>);
}

pub(super) fn add_old_topics<E: ForEachTopic>(entries: &mut Vec<E>, cx: &Context) {
    if !cx.directory().has_histories() {
        return;
    }
    let more = entries.iter_mut().flat_map(|entry| {
        let topic = entry.name().and_then(|name| cx.directory().by_cluster_name(name));
        topic
            .as_deref()
            .and_then(Topic::history)
            .map_or(Vec::new(), |history| entry.spread(history))
    });
    let more = more.collect();
    E::merge(entries, more);
}

macro_rules! commits {
    ($($entry:ty)*) => {$(
        impl ForEachTopic for $entry {
            fn spread(&mut self, history: &History) -> Vec<Self> {
                let mut more = Vec::new();
                for new in &mut self.partitions {
                    let metadata = new.committed_metadata.as_deref().unwrap_or_default().into();
                    let commit = Commit { offset: new.committed_offset, metadata };
                    for (topic, stored) in commits::to_cluster(history, new.partition_index, &commit) {
                        let stored = new.clone().with_committed_offset(stored.offset).with_committed_metadata(Some(stored.metadata.into()));
                        match *topic == history.current.topic {
                            true => *new = stored,
                            false => more.push(Self::default().with_name(topic.to_wire().into()).with_partitions(vec![stored])),
                        }
                    }
                }
                more
            }

            fn merge(entries: &mut Vec<Self>, more: Vec<Self>) {
                topics::merge(entries, more, |entry| &mut entry.partitions);
            }
        }
    )*};
}

commits!(OffsetCommitRequestTopic TxnOffsetCommitRequestTopic);

macro_rules! as_they_are {
    ($($entry:ty: $partitions:ident)*) => {$(
        impl ForEachTopic for $entry {
            fn spread(&mut self, history: &History) -> Vec<Self> {
                history.old_topics().map(|topic| self.clone().with_name(topic.to_wire().into())).collect()
            }

            fn merge(entries: &mut Vec<Self>, more: Vec<Self>) {
                topics::merge(entries, more, |entry| &mut entry.$partitions);
            }
        }
    )*};
}

as_they_are! {
    OffsetFetchRequestTopic: partition_indexes
    OffsetFetchRequestTopics: partition_indexes
    OffsetDeleteRequestTopic: partitions
}

/// Each makes one commit of those that a name's topics have, and puts it under the current topic.
macro_rules! joins {
    ($($function:ident: $topic:ident $partition:ident)*) => {$(
        pub(super) fn $function(entries: &mut Vec<$topic>, group: Option<GroupKey>, cx: &Context) {
            let Some(group) = group.filter(|_| cx.directory().has_histories() && !cx.view.is_unified()) else { return };
            let (mut moved, mut stored) = (BTreeMap::<_, (Arc<Topic>, BTreeMap<i32, i16>)>::new(), BTreeMap::new());
            for entry in entries.iter() {
                let Some(topic) = cx.directory().by_any_name(&entry.name).filter(|topic| topic.history().is_some()) else { continue };
                let errors = &mut moved.entry(topic.cluster.clone()).or_insert((topic, BTreeMap::new())).1;
                for answer in &entry.partitions {
                    let error = errors.entry(answer.partition_index).or_default();
                    *error = answer.error_code.max(*error);
                    let metadata = answer.metadata.as_deref().unwrap_or_default().into();
                    stored.insert((entry.name.to_string(), answer.partition_index), Commit { offset: answer.committed_offset, metadata });
                }
            }
            entries.retain(|entry| !moved.contains_key(entry.name.as_str()));
            for (topic, errors) in moved.into_values() {
                let partitions = errors.into_iter().map(|(index, error)| {
                    let history = topic.history().filter(|_| error == 0);
                    let commit = history.and_then(|all| commits::to_client(all, index, Some(group), |name| stored.get(&(name.to_string(), index))));
                    let Commit { offset, metadata } = commit.unwrap_or(Commit { offset: -1, ..Commit::default() });
                    let answer = $partition::default().with_partition_index(index).with_error_code(error);
                    answer.with_committed_offset(offset).with_metadata(Some(metadata.into()))
                });
                entries.push($topic::default().with_name(topic.cluster.to_wire().into()).with_partitions(partitions.collect()));
            }
        }
    )*};
}

joins! {
    join_commits: OffsetFetchResponseTopic OffsetFetchResponsePartition
    join_commits_of_group: OffsetFetchResponseTopics OffsetFetchResponsePartitions
}
