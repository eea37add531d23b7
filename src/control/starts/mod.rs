//! Records where each group starts on both clusters, for [`crate::failover::GroupStart`].

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::protocol::StrBytes;
use tokio::time::{sleep, timeout};

use super::shared::Control;
use super::side;
use super::state::ControlState;
use crate::client::groups::{self, Group};
use crate::client::partitions::{Layout, Partition, Position};
use crate::clock;
use crate::failover::{GroupKey, GroupStart, GroupStarts, PendingReset, StartOffsets};
use crate::session::Uncommitted;
use crate::topics::{ClusterTopic, ShortName, Topic};
use crate::unified::Twin;

/// How long a joining consumer waits for each cluster.
const PATIENCE: Duration = Duration::from_secs(3);
const FILL_EVERY: Duration = Duration::from_millis(250);
const PRUNE_EVERY: Duration = Duration::from_secs(3600);

pub(super) async fn run(control: Arc<Control>) {
    let mut pruned = clock::instant();
    loop {
        sleep(FILL_EVERY).await;
        for cluster in 0..2 {
            let starts = control.state().shared.starts.clone();
            let unknown = starts.iter().filter(|(.., start)| start.offsets[cluster].is_none());
            fill(
                &control,
                cluster,
                unknown.map(|(group, pair_name, _)| (group, pair_name.clone())).collect(),
            )
            .await;
        }
        if clock::instant() >= pruned + PRUNE_EVERY {
            pruned = clock::instant();
            prune(&control).await;
        }
    }
}

/// A group subscribes to these topics.
pub(super) async fn record(control: &Control, group: &StrBytes, topics: &[Arc<Topic>]) {
    let (key, routing) = (GroupKey::of(group), control.routing());
    let pair_names = topics.iter().map(|topic| topic.pair_name.clone());
    let pair_names = Vec::from_iter(
        pair_names
            .filter(|pair_name| routing.is_pair() && routing.starts.get(key, pair_name).is_none()),
    );
    if pair_names.is_empty() {
        return;
    }
    let survey = async |cluster: usize| {
        let client = control.client(cluster);
        let is_answering = control.state().clusters[cluster].is_answering();
        if !is_answering {
            return Default::default();
        }
        // A coordinator that is slow to load must not cost the ends, which only hold now.
        let (ends, committed) = tokio::join!(
            timeout(PATIENCE, offsets(control, cluster, &pair_names, None)),
            timeout(PATIENCE, async { Group::find(&client, group).await?.offsets().await })
        );
        (ends.unwrap_or_default(), committed.ok().and_then(Result::ok).unwrap_or_default())
    };
    let mut sides: [_; 2] = tokio::join!(survey(0), survey(1)).into();
    control.update(|state| {
        for pair_name in pair_names.iter().take(if state.shared.starts.is_full() {
            0
        } else {
            GroupStarts::MOST
        }) {
            let ends = [0, 1].map(|cluster| sides[cluster].0.remove(pair_name));
            let prefix = |cluster: usize| &state.config.clusters[cluster].prefix;
            let has_committed = [0, 1].map(|n| {
                sides[n].1.keys().any(|(topic, _)| topic.strip_prefix(prefix(n)) == Some(pair_name))
            });
            if state.shared.starts.get(key, pair_name).is_none() {
                let start = GroupStart::new(
                    ends,
                    has_committed,
                    state.shared.activation,
                    clock::now().unix,
                );
                Arc::make_mut(&mut state.shared.starts).set(key, pair_name.clone(), start);
            }
        }
    });
    share(control).await;
}

/// Gives the offsets that every reset policy agrees on. For the other partitions it makes pending
/// resets, and waits until every replica has them.
pub(super) async fn resolve(
    control: &Control,
    cluster: usize,
    asked: &[Uncommitted],
    is_unified: bool,
) -> Option<HashMap<(GroupKey, ClusterTopic, i32), i64>> {
    if asked.is_empty() {
        return Some(HashMap::new());
    }
    fill(
        control,
        cluster,
        asked.iter().map(|one| (one.group, one.topic.pair_name.clone())).collect(),
    )
    .await;
    let twin = |topic: &Topic, partition| (topic.pair_name.clone(), Twin { partition, cluster });
    let earliest =
        asked.iter().flat_map(|one| one.partitions.iter().map(|p| (twin(&one.topic, *p), -2)));
    let log_starts = side::offsets::at_times(control, &Vec::from_iter(earliest), 0).await;
    let (mut agreed, mut resets, routing) = (HashMap::new(), Vec::new(), control.routing());
    for Uncommitted { client, group, topic, partitions } in asked {
        let start = routing.starts.get(*group, &topic.pair_name);
        // Its end is not known, and no producer has been sent there: a placeholder stands for it.
        let is_unknown = topic.history().is_none()
            && !topic.is_being_cut()
            && start.is_some_and(|start| {
                start.offsets[cluster].is_none()
                    && start.time_to_find(cluster, routing.activation).is_none()
            });
        if is_unknown && !control.state().clusters[cluster].is_answering() {
            continue;
        }
        let mut open = BTreeMap::new();
        for &partition in partitions {
            let Some(offset) = routing.start_of(*group, topic, Twin { partition, cluster }) else {
                continue;
            };
            let first = log_starts.get(&twin(topic, partition)).map(|(first, _)| *first);
            // The unified range reads offset 0 from wherever the log starts, so a cluster that is
            // down need not say where that is.
            match first.or(is_unified.then_some(0)).filter(|first| offset <= *first) {
                Some(first) => _ = agreed.insert((*group, topic.cluster.clone(), partition), first),
                None => _ = open.insert(partition, offset),
            }
        }
        resets.extend((!open.is_empty()).then(|| (*client, *group, topic.short().into(), open)));
    }
    share_resets(control, cluster, resets).await.then_some(agreed)
}

/// Makes a pending reset for each client, group and topic, and waits until every replica has them.
/// False if there is no room, so that the client has to ask again.
pub(super) async fn share_resets(
    control: &Control,
    cluster: usize,
    new: Vec<(u64, GroupKey, ShortName, BTreeMap<i32, i64>)>,
) -> bool {
    if new.is_empty() || control.routing().resets.len() >= PendingReset::MOST {
        return new.is_empty();
    }
    control.update(|state| {
        for (client, group, topic, offsets) in new {
            let mut reset =
                PendingReset::new((client, group), cluster, topic, offsets, clock::now().unix);
            reset.is_from_outage = !state.clusters[cluster].is_answering();
            reset.add_to(Arc::make_mut(&mut state.shared.resets));
        }
    });
    share(control).await;
    true
}

/// Waits until a state topic and every replica have this replica's starts and resets. A client that
/// went on sooner would skip to the end after a crash, or on another replica.
async fn share(control: &Control) {
    let ticket = control.update(|state| state.barrier.announce(&mut state.peers, clock::instant()));
    let is_shared = |state: &ControlState| {
        let (now, peers) = (clock::instant(), &state.peers);
        let has_topic = state.config.replicas.enabled
            && state.clusters.iter().any(|own| own.health.is_up() && own.state_error.is_none());
        state.barrier.is_confirmed(ticket, peers, now)
            && (!has_topic || state.barrier.is_written(ticket, peers, now))
    };
    control.until(is_shared).await;
}

/// A partition whose leader does not answer is left out.
pub(super) async fn log_starts(
    control: &Control,
    cluster: usize,
    partitions: &[Partition],
) -> HashMap<Partition, i64> {
    let client = control.client(cluster);
    let is_answering = control.state().clusters[cluster].is_answering();
    let asking = async {
        is_answering.then_some(())?;
        Some(Layout::of_partitions(&client, partitions).await.ok()?.offsets(Position::Start).await)
    };
    timeout(PATIENCE, asking).await.ok().flatten().unwrap_or_default()
}

/// Completes the records that were made while the cluster did not answer.
async fn fill(control: &Control, cluster: usize, records: Vec<(GroupKey, ClusterTopic)>) {
    let mut by_time = BTreeMap::<_, Vec<_>>::new();
    for (group, pair_name) in records {
        let state = control.state();
        let start = state
            .shared
            .starts
            .get(group, &pair_name)
            .filter(|start| start.offsets[cluster].is_none());
        if let Some(start) = start.filter(|_| state.clusters[cluster].is_answering()) {
            by_time
                .entry(start.time_to_find(cluster, state.shared.activation))
                .or_default()
                .push((group, pair_name));
        }
    }
    for (time, records) in by_time {
        let pair_names = Vec::from_iter(records.iter().map(|(_, pair_name)| pair_name.clone()));
        let found = timeout(PATIENCE, offsets(control, cluster, &pair_names, time))
            .await
            .unwrap_or_default();
        control.update(|state| {
            for (group, pair_name) in records {
                let Some(mut start) = state.shared.starts.get(group, &pair_name).cloned() else {
                    continue;
                };
                // A switch while the ends were read may have brought producers here.
                let is_valid = start.offsets[cluster].is_none()
                    && start.time_to_find(cluster, state.shared.activation) == time;
                if let Some(offsets) = found.get(&pair_name).filter(|_| is_valid) {
                    start.offsets[cluster] = Some(offsets.clone());
                    Arc::make_mut(&mut state.shared.starts).set(group, pair_name, start);
                }
            }
        });
    }
}

/// Each topic's offsets at a time, or its ends. A topic with a partition that fails is left out.
async fn offsets(
    control: &Control,
    cluster: usize,
    pair_names: &[ClusterTopic],
    time: Option<i64>,
) -> HashMap<ClusterTopic, StartOffsets> {
    let (client, routing) = (control.client(cluster), control.routing());
    let topics = Vec::from_iter(
        pair_names
            .iter()
            .filter_map(|pair_name| routing.clusters[cluster].directory.by_pair_name(pair_name)),
    );
    let names = BTreeSet::from_iter(topics.iter().map(|topic| topic.cluster.clone()));
    let Ok(layout) = Layout::of(&client, &names, |_, _| true).await else { return HashMap::new() };
    let mut found = layout.offsets(Position::LastStable).await;
    if let Some(time) = time {
        let at_time = layout.offsets(Position::Time(time)).await;
        found.retain(|partition, end| {
            at_time
                .get(partition)
                .inspect(|at| *end = if **at >= 0 { **at } else { *end })
                .is_some()
        });
    }
    let of_topic = |topic: &Arc<Topic>| {
        let (topic_id, count) = *layout.topics.get(&topic.cluster)?;
        let offsets = (0..count).map(|index| found.get(&(topic.cluster.clone(), index)).copied());
        Some((
            topic.pair_name.clone(),
            StartOffsets { topic_id, offsets: offsets.collect::<Option<_>>()? },
        ))
    };
    topics.iter().filter_map(of_topic).collect()
}

/// Drops the old records of groups that neither cluster has.
async fn prune(control: &Control) {
    let (Ok(first), Ok(second)) =
        (groups::list(&control.client(0)).await, groups::list(&control.client(1)).await)
    else {
        return;
    };
    let groups: HashSet<_> =
        first.iter().chain(&second).map(|group| GroupKey::of(&group.id)).collect();
    control.update(|state| {
        let starts = state.shared.starts.clone();
        for (group, pair_name, _) in starts
            .iter()
            .filter(|(group, _, start)| start.is_old(clock::now().unix) && !groups.contains(group))
        {
            Arc::make_mut(&mut state.shared.starts).remove(group, pair_name);
        }
    });
}

/// A client has deleted these groups on one cluster. One that the other lacks too starts afresh.
pub(super) async fn note_deleted(control: &Control, cluster: usize, deleted: &[String]) {
    let Ok(Ok(others)) = timeout(PATIENCE, groups::list(&control.client(1 - cluster))).await else {
        return;
    };
    control.update(|state| {
        let gone: HashSet<_> = deleted
            .iter()
            .filter(|id| others.iter().all(|other| *other.id != ***id))
            .map(|id| GroupKey::of(id))
            .collect();
        let starts = state.shared.starts.clone();
        for (group, pair_name, _) in starts.iter().filter(|(group, ..)| gone.contains(group)) {
            Arc::make_mut(&mut state.shared.starts).remove(group, pair_name);
        }
    });
}
