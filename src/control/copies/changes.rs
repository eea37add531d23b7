//! Follows up on what clients create, grow, alter and delete.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::actions::even_out;
use crate::client::configs;
use crate::clock;
use crate::control::catalog;
use crate::control::shared::Control;
use crate::failover::{self, CopyRecord};
use crate::session::Altered;
use crate::topics::{ClusterTopic, Topic};

/// How long a client's answer waits for the other cluster's copy. It is caught up in any case.
const COPY_WAIT: Duration = Duration::from_secs(4);
/// How long a changed setting may take to show.
const PROPAGATION: Duration = Duration::from_secs(1);

pub(in crate::control) async fn note_created(
    control: &Control,
    cluster: usize,
    topics: &[Arc<Topic>],
) {
    catalog::await_partitions(
        control,
        cluster,
        &Vec::from_iter(topics.iter().map(|t| (t.cluster.clone(), 1))),
    )
    .await;
    // A creation is asked for by name, so it also brings back a copy that was deleted.
    share(control, cluster, topics, |record, _| {
        (record.partitions, record.made[1 - cluster]) = (0, false)
    })
    .await;
}

pub(in crate::control) async fn note_grown(
    control: &Control,
    cluster: usize,
    topics: &[Arc<Topic>],
) {
    let wanted =
        Vec::from_iter(topics.iter().map(|topic| (topic.cluster.clone(), topic.partitions + 1)));
    catalog::await_partitions(control, cluster, &wanted).await;
    let routing = control.routing();
    let count = |topic: &Topic| routing.clusters[cluster].directory.partitions_of(&topic.cluster);
    share(control, cluster, topics, |record, topic| record.partitions = count(topic)).await;
}

pub(in crate::control) async fn note_altered(
    control: &Control,
    cluster: usize,
    altered: &[Altered],
) {
    if altered.is_empty() {
        return;
    }
    let (client, names) =
        (control.client(cluster), Vec::from_iter(altered.iter().map(|a| a.topic.cluster.clone())));
    let of = |name: &ClusterTopic| altered.iter().find(|one| one.topic.cluster == *name);
    let is_shown = |name: &_, own: &_| of(name).is_none_or(|one| one.before != *own);
    let behind = configs::await_overrides(&client, &names, PROPAGATION, is_shown).await;
    // Only the broker knows what an append or a deletion comes to. Without it, the request counts.
    let effective = timeout(PROPAGATION, configs::describe(&client, &names, failover::is_copied));
    let effective = effective.await.ok().and_then(Result::ok).unwrap_or_default();
    let topics = Vec::from_iter(altered.iter().map(|one| one.topic.clone()));
    let note = |record: &mut CopyRecord, topic: &Topic| {
        let Some(Altered { before, changes, .. }) = of(&topic.cluster) else { return };
        let copied = changes.iter().filter(|(key, _)| failover::is_copied(key, true));
        let changes = copied.map(|(key, value)| {
            let is_stale = behind.contains(&topic.cluster) && before.get(key) != value.as_ref();
            let read = effective.get(&topic.cluster).filter(|_| !is_stale);
            (key.clone(), read.map_or(value.clone(), |config| config.get(key).cloned()))
        });
        record.note_changes(cluster, changes.collect());
    };
    share(control, cluster, &topics, note).await;
}

pub(in crate::control) fn note_deleted(control: &Control, cluster: usize, topics: &[Arc<Topic>]) {
    if topics.is_empty() {
        return;
    }
    control.update(|state| {
        state.clusters[cluster].note_deleted(topics, clock::now().unix);
        for topic in topics {
            state.change_copies(&topic.pair_name, |record| {
                record.made[cluster] = true;
                // Or the other cluster would get a copy of a topic that is gone.
                record.original = None;
            });
        }
    });
}

/// Records what the other cluster of a pair needs, and gives it a moment to get there.
async fn share(
    control: &Control,
    cluster: usize,
    topics: &[Arc<Topic>],
    change: impl Fn(&mut CopyRecord, &Topic),
) {
    if topics.is_empty() || !control.routing().is_pair() {
        return;
    }
    control.update(|state| {
        for topic in topics {
            state.change_copies(&topic.pair_name, |record| {
                record.made[cluster] = true;
                change(record, topic);
            });
        }
    });
    let pair_names = Vec::from_iter(topics.iter().map(|topic| topic.pair_name.clone()));
    let _caught_up_later = timeout(COPY_WAIT, even_out(control, &pair_names)).await;
}
