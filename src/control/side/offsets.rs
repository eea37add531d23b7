//! Offsets as clients see them, across the segments of a name that has moved.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use crate::client::partitions::{Layout, Partition};
use crate::clock;
use crate::control::shared::Control;
use crate::failover::GroupKey;
use crate::repoint::commits::{self, Commit};
use crate::session::TwinKey;
use crate::topics::{ClusterTopic, Directory, Span, Topic};

/// How long a client waits for a cluster that it can do without.
const PATIENCE: Duration = Duration::from_secs(2);
const EARLIEST: i64 = -2;

/// Each twin's offset at a time, as ListOffsets takes it, and that record's time. A twin whose
/// leaders do not all answer is left out.
pub(in crate::control) async fn at_times(
    control: &Control,
    asked: &[(TwinKey, i64)],
    isolation: i8,
) -> HashMap<TwinKey, (i64, i64)> {
    let on_cluster = async |cluster: usize| {
        let own = asked.iter().filter(|((_, twin), _)| twin.cluster == cluster).filter_map(
            |(key, time)| {
                let topic = control.topic_on(cluster, &key.0)?;
                control
                    .routing()
                    .serves(cluster, &topic, clock::instant())
                    .then_some((key, topic, *time))
            },
        );
        let own = Vec::from_iter(own);
        let asking = (!own.is_empty() && control.is_answering(cluster))
            .then(|| timeout(PATIENCE, ask(control, cluster, own, isolation)));
        asking?.await.ok()?
    };
    let (first, second) = futures_util::future::join(on_cluster(0), on_cluster(1)).await;
    first.into_iter().chain(second).flatten().collect()
}

async fn ask(
    control: &Control,
    cluster: usize,
    asked: Vec<(&TwinKey, Arc<Topic>, i64)>,
    isolation: i8,
) -> Option<Vec<(TwinKey, (i64, i64))>> {
    let mut times = BTreeMap::new();
    for (key, topic, time) in &asked {
        let logs = logs_to_search(topic, key.1.partition, *time).into_iter();
        times.extend(logs.map(|(name, _)| ((name.clone(), key.1.partition), *time)));
    }
    let partitions = Vec::from_iter(times.keys().cloned());
    let layout = Layout::of_partitions(&control.side_client(cluster), &partitions).await.ok()?;
    let found = layout.offsets_at(|partition| times[partition], isolation).await;

    let answers = asked.iter().filter_map(|(key, topic, time)| {
        let partition = key.1.partition;
        for (name, span) in logs_to_search(topic, partition, *time) {
            // A partition that is yet to be made starts at its beginning, and a deleted one has nothing.
            let is_missing = layout.partitions(name).is_ok_and(|count| count <= partition);
            let empty = is_missing
                .then_some((if *time < 0 && *name == topic.cluster { 0 } else { -1 }, -1));
            let known = found.get(&(name.clone(), partition)).and_then(|found| found.as_ref().ok());
            let (offset, at) = known.copied().or(empty)?;
            if (0..span.to).contains(&offset) {
                return Some(((*key).clone(), (span.to_visible(offset), at)));
            }
        }
        Some(((*key).clone(), (-1, -1)))
    });
    Some(answers.collect())
}

/// The oldest first.
fn logs_to_search(topic: &Topic, partition: i32, time: i64) -> Vec<(&ClusterTopic, Span)> {
    let history = topic.history().filter(|_| time >= 0 || time == EARLIEST);
    let old = history.into_iter().flat_map(|history| history.old_spans(partition));
    let old =
        old.filter(|(_, span)| span.from < span.to).map(|(segment, span)| (&segment.topic, span));
    old.chain([(&topic.cluster, topic.span(partition))]).collect()
}

/// What a group has stored on a cluster, as clients see it, by the names on the first cluster. See
/// [`commits::to_client`] for `group`.
pub(in crate::control) fn visible_commits(
    directory: &Directory,
    group: Option<GroupKey>,
    stored: &BTreeMap<Partition, Commit>,
) -> BTreeMap<Partition, Commit> {
    let names = stored
        .keys()
        .filter_map(|(name, index)| Some((directory.by_any_name(name)?.pair_name.clone(), *index)));
    let visible = BTreeSet::from_iter(names).into_iter().filter_map(|(pair_name, index)| {
        let (topic, of) = (directory.by_pair_name(&pair_name)?, |name: &ClusterTopic| {
            stored.get(&(name.clone(), index))
        });
        let commit = match topic.history() {
            Some(history) => commits::to_client(history, index, group, of)?,
            None => of(&topic.cluster)?.clone(),
        };
        Some(((pair_name, index), commit))
    });
    visible.collect()
}
