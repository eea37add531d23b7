//! Finds out who reads each old segment, and drops the segments that have no record left.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tracing::{debug, info};

use crate::client::groups;
use crate::client::partitions::{Layout, Partition, Position};
use crate::clock;
use crate::control::shared::Control;
use crate::control::side::offsets::visible_commits;
use crate::control::state::OldTopic;
use crate::failover::GroupKey;
use crate::topics::{ClusterTopic, History, Topic};
use crate::unified::{COPY_SUFFIX, Twin};
use crate::view::RoutingSnapshot;

const LEAST_REST: Duration = Duration::from_secs(1);
/// A sweep asks about every group of the cluster, and takes at most a twentieth of the time.
const REST_FACTOR: u32 = 20;

/// A group's id, and what it has to do with the names.
struct Reader {
    id: String,
    is_live: bool,
    /// Visible offsets, by the names on the first cluster.
    commits: BTreeMap<Partition, i64>,
    /// Nothing if its coordinator does not tell.
    subscribed: Option<BTreeSet<ClusterTopic>>,
}

pub(in crate::control) async fn run(control: Arc<Control>, cluster: usize) {
    let mut rest = LEAST_REST;
    loop {
        sleep(rest).await;
        let began = clock::instant();
        prepare_targets(&control, cluster);
        if let Err(error) = sweep(&control, cluster).await {
            debug!(error = format!("{error:#}"), "cannot look at old segments");
            let mut state = control.state();
            state.clusters[cluster].old_topics.values_mut().flatten().for_each(|old| {
                old.readers = None;
            });
        }
        rest = LEAST_REST.max((clock::instant() - began) * REST_FACTOR).min(60 * LEAST_REST);
    }
}

/// A move waits for its new topic to be in the catalog, and on a pair to have its copy.
fn prepare_targets(control: &Control, cluster: usize) {
    let targets = Vec::from_iter(control.state().repointer.move_targets().cloned());
    for target in targets {
        control.syncs[cluster].wanted.notify_one();
        control.update(|state| {
            if state.clusters[0].catalog.get(&target).is_some() {
                state.change_copies(&target, |_| {});
            }
        });
    }
}

async fn sweep(control: &Control, cluster: usize) -> anyhow::Result<()> {
    let routing = control.routing();
    let is_due = |history: &History| !history.old.is_empty() || history.current.readers.is_none();
    let topics = Vec::from_iter(
        routing.clusters[cluster]
            .directory
            .moved()
            .iter()
            .filter(|t| t.history().is_some_and(is_due)),
    );
    if topics.is_empty() {
        control.state().clusters[cluster].old_topics.clear();
        return Ok(());
    }
    let old = topics.iter().filter_map(|topic| topic.history()).flat_map(|history| &history.old);
    let old = Vec::from_iter(old.map(|segment| segment.topic.clone()));
    let layout = Layout::of(&control.side_client(cluster), &old, |_, _| true).await?;
    let (starts, ends) =
        (layout.offsets(Position::Start).await, layout.offsets(Position::HighWatermark).await);
    let readers = list_readers(control, &routing, cluster).await;

    let mut reports = BTreeMap::new();
    for topic in topics {
        let Some(known) = topic.history() else { continue };
        let mut next = known.clone();
        if let Ok(readers) = &readers {
            note_readers(&mut next, topic, readers, (&routing, cluster));
        }
        for (index, segment) in known.old.iter().enumerate().rev() {
            let is_deleted = layout
                .topics
                .get(&segment.topic)
                .is_some_and(|(id, count)| *count == 0 || *id != segment.topic_id);
            let is_empty = (0..).zip(&segment.spans).all(|(partition, span)| {
                starts
                    .get(&(segment.topic.clone(), partition))
                    .is_some_and(|start| span.to <= span.from.max(*start))
            });
            if is_deleted
                || (is_empty && readers.is_ok() && stray_records(known, &segment.topic, &ends) == 0)
            {
                info!(alias = %topic.client, topic = %segment.topic, "an old segment has no record left, and is dropped");
                next.remove_segment(index);
            }
        }
        let report = |old: &ClusterTopic| OldTopic {
            name: old.clone(),
            readers: readers
                .as_ref()
                .ok()
                .map(|all| behind(all, topic, old, &starts, (&routing, cluster))),
            stray_records: stray_records(known, old, &ends),
        };
        reports.insert(topic.short().into(), next.old_topics().map(report).collect());
        control.update(|state| {
            let histories = &mut state.shared.histories[cluster];
            if next != *known && histories.get(topic.short()).is_some_and(|now| **now == *known) {
                Arc::make_mut(histories).insert(topic.short().into(), next.into());
            }
        });
    }
    control.update(|state| state.clusters[cluster].old_topics = reports);
    Ok(())
}

async fn list_readers(
    control: &Control,
    routing: &RoutingSnapshot,
    cluster: usize,
) -> anyhow::Result<Vec<Reader>> {
    let (directory, mut readers) = (&routing.clusters[cluster].directory, Vec::new());
    for group in groups::list(&control.side_client(cluster))
        .await?
        .iter()
        .filter(|g| !g.id.ends_with(COPY_SUFFIX))
    {
        // Not a group that the bridge's login may read, so none of the bridge's clients'.
        let stored = match group.commits().await {
            Err(error) if !crate::client::is_passing(&error) => continue,
            stored => stored?,
        };
        let commits =
            visible_commits(directory, Some(GroupKey::of(&group.id)), &stored).into_iter();
        let names = if group.is_live() { group.topics(None).await? } else { Some(Vec::new()) };
        let pair_name = |name: &String| Some(directory.by_any_name(name)?.pair_name.clone());
        readers.push(Reader {
            id: group.id.to_string(),
            is_live: group.is_live(),
            commits: commits.map(|(partition, commit)| (partition, commit.offset)).collect(),
            subscribed: names.map(|names| names.iter().filter_map(pair_name).collect()),
        });
    }
    Ok(readers)
}

impl Reader {
    fn reads(&self, topic: &Topic) -> bool {
        self.subscribed.as_ref().is_none_or(|all| all.contains(&topic.pair_name))
            || self.commits.keys().any(|(name, _)| *name == topic.pair_name)
    }
}

/// On a pair, a group that has only used the other cluster has a start here too.
fn note_readers(
    history: &mut History,
    topic: &Topic,
    readers: &[Reader],
    (routing, cluster): (&RoutingSnapshot, usize),
) {
    let prefix = routing.clusters[cluster].directory.cluster_prefix();
    let names = BTreeSet::from_iter(
        history
            .old
            .iter()
            .filter_map(|old| old.topic.strip_prefix(prefix))
            .chain([&*topic.pair_name]),
    );
    let started = routing
        .starts
        .iter()
        .filter(|(_, name, _)| names.contains(&***name))
        .map(|(group, ..)| group.0);
    let listed = readers
        .iter()
        .filter(|reader| reader.reads(topic))
        .map(|reader| GroupKey::of(&reader.id).0);
    let all = BTreeSet::from_iter(started.chain(listed));
    for segment in history
        .old
        .iter_mut()
        .chain([&mut history.current])
        .filter(|segment| segment.readers.is_none())
    {
        segment.readers = Some(all.clone());
        history.version += 1;
    }
}

/// The groups that have records of the old topic yet to read, and whether each has members.
fn behind(
    readers: &[Reader],
    topic: &Topic,
    old: &ClusterTopic,
    starts: &HashMap<Partition, i64>,
    (routing, cluster): (&RoutingSnapshot, usize),
) -> BTreeMap<String, bool> {
    let is_behind = |reader: &&Reader| {
        (0..topic.partitions).any(|partition| {
            let commit = reader.commits.get(&(topic.pair_name.clone(), partition)).copied();
            // With no commit, a group on `earliest` will read it all.
            let start = || {
                routing.starts.get(GroupKey::of(&reader.id), &topic.pair_name).and(
                    routing.start_of(GroupKey::of(&reader.id), topic, Twin { partition, cluster }),
                )
            };
            let read = commit.or_else(start).unwrap_or(0);
            let first = starts.get(&(old.clone(), partition)).copied().unwrap_or(0);
            let mut spans =
                topic.history().into_iter().flat_map(|history| history.old_spans(partition));
            spans.any(|(segment, span)| {
                segment.topic == *old && read.max(span.to_visible(first)) < span.visible_end()
            })
        })
    };
    readers
        .iter()
        .filter(|reader| reader.reads(topic))
        .filter(is_behind)
        .map(|reader| (reader.id.clone(), reader.is_live))
        .collect()
}

/// How many records the old topic has been given since its last cut.
fn stray_records(history: &History, old: &ClusterTopic, ends: &HashMap<Partition, i64>) -> i64 {
    let last = history
        .old
        .iter()
        .rfind(|segment| segment.topic == *old)
        .filter(|_| history.current.topic != *old);
    let spans = last.into_iter().flat_map(|segment| (0..).zip(&segment.spans));
    spans
        .map(|(index, span)| {
            ends.get(&(old.clone(), index)).map_or(0, |end| (end - span.to).max(0))
        })
        .sum()
}
