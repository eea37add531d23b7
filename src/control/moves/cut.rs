//! Reads where the old topic ends once no replica can write to it, and proposes that as the cut.
//!
//! Every replica does so. The proposal that comes first in the cluster's state topic wins.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use crate::client::partitions::{Layout, Position};
use crate::clock;
use crate::control::catalog;
use crate::control::shared::Control;
use crate::control::state::ControlState;
use crate::topics::{Binding, ClusterTopic, History, Topic, TopicLogs};

const RETRY: Duration = Duration::from_millis(50);
const SLOW_RETRY: Duration = Duration::from_millis(500);
/// A silent replica's lease ends with no event.
const CHECK_EVERY: Duration = Duration::from_millis(100);

/// The names that need a cut, and for which this replica has proposed none.
fn due(state: &ControlState, cluster: usize) -> Vec<Arc<Topic>> {
    let all = state.routing.clusters[cluster].directory.being_cut().iter();
    all.filter(|topic| !state.was_starting && !state.peers.has_proposed(cluster, topic.short()))
        .cloned()
        .collect()
}

pub(in crate::control) async fn run(control: Arc<Control>, cluster: usize) {
    loop {
        if due(&control.state(), cluster).is_empty() {
            control.state().clusters[cluster].cut_errors.clear();
        }
        control.until(|state| !due(state, cluster).is_empty()).await;
        let (topics, ticket) = control.update(|state| {
            (due(state, cluster), state.barrier.announce(&mut state.peers, clock::instant()))
        });
        let is_sealed = |state: &ControlState| {
            state.routing.leases.is_renewed_after(cluster, ticket.issued)
                && state.barrier.is_confirmed_by_lease_holders(
                    ticket,
                    &state.peers,
                    clock::instant(),
                )
        };
        while timeout(CHECK_EVERY, control.until(is_sealed)).await.is_err() {}

        let outcomes =
            join_all(Vec::from_iter(topics.iter().map(|topic| propose(&control, cluster, topic))))
                .await;
        let failures = topics.iter().zip(outcomes).filter_map(|(topic, outcome)| {
            Some((topic.short().into(), format!("{:#}", outcome.err()?)))
        });
        let failures: std::collections::BTreeMap<_, _> = failures.collect();
        let has_failed = !failures.is_empty();
        control.update(|state| state.clusters[cluster].cut_errors = failures);
        sleep(if has_failed { SLOW_RETRY } else { RETRY }).await;
    }
}

/// `topic` is the name as it was before the seal. If it has changed since, nothing is proposed.
async fn propose(control: &Control, cluster: usize, topic: &Topic) -> anyhow::Result<()> {
    let mut before = {
        let (state, name) = (control.state(), topic.short());
        let binding = state.shared.bindings.names.get(name);
        let binding = binding.filter(|binding| Some(binding.mask) == topic.mask);
        let Some(first) = binding.and_then(Binding::first_move) else { return Ok(()) };
        let stored = state.shared.histories[cluster].get(name);
        History::before_cut(first, stored, &state.config.clusters[cluster].prefix)?
    };
    let from = &before.current.topic.clone();
    // The catalog may be what is behind: a topic that it has under another id looks like a new one.
    catalog::refresh(control, cluster, &[from.clone(), topic.cluster.clone()]).await?;
    let (old, new) =
        (read(control, cluster, from).await?, read(control, cluster, &topic.cluster).await?);
    let new = new.with_context(|| format!("{} does not exist", topic.cluster))?;

    let revision = topic.mask.map_or(0, |mask| mask.revision);
    if let Some(old) = old.as_ref().filter(|_| before.number == 0) {
        Arc::make_mut(&mut before).current.topic_id = old.id;
    }
    let next = before.cut(revision, old.as_ref(), &new);
    let next =
        next.with_context(|| format!("{} has fewer partitions than {from}", topic.cluster))?;
    control.update(|state| {
        let mut cutting = state.routing.clusters[cluster].directory.being_cut().iter();
        if cutting.any(|now| (&now.client, now.mask) == (&topic.client, topic.mask)) {
            state.peers.propose(cluster, topic.short().into(), next);
        }
    });
    Ok(())
}

/// Nothing if the topic does not exist. The ends include what was acknowledged with acks=1, and are
/// given only once all replicas have it.
async fn read(
    control: &Control,
    cluster: usize,
    topic: &ClusterTopic,
) -> anyhow::Result<Option<TopicLogs>> {
    let layout = Layout::of(&control.side_client(cluster), [topic], |_, _| true).await?;
    let count = layout.partitions(topic)?;
    let offsets = async |position| {
        let found = layout.offsets(position).await;
        let all: Option<Vec<i64>> =
            (0..count).map(|index| found.get(&(topic.clone(), index)).copied()).collect();
        all.with_context(|| format!("a leader of {topic} does not answer"))
    };
    let (starts, ends) = (offsets(Position::Start).await?, offsets(Position::LogEnd).await?);
    for tries_left in (0..20).rev() {
        let replicated = offsets(Position::HighWatermark).await?;
        if replicated.iter().zip(&ends).all(|(replicated, end)| replicated >= end) {
            break;
        }
        ensure!(tries_left > 0, "the last records of {topic} are not replicated yet");
        sleep(RETRY).await;
    }
    Ok((count > 0).then(|| TopicLogs {
        topic: topic.clone(),
        id: layout.topics[topic].0,
        starts,
        ends,
    }))
}
