//! Follows up on what clients create, grow, alter and delete.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::actions::even_out;
use crate::client::configs;
use crate::clock;
use crate::control::catalog;
use crate::control::shared::Control;
use crate::failover::{self, CopyRecord};
use crate::session::Altered;
use crate::topics::Topic;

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
    // Only the broker knows what an append or a deletion comes to. Without it, the request counts.
    let effective = async {
        let shown = async {
            while let Ok(now) = configs::overrides(&client, &names).await
                && altered.iter().any(|one| now.get(&one.topic.cluster) == Some(&one.before))
            {
                sleep(PROPAGATION / 40).await;
            }
        };
        let _unchanged = timeout(PROPAGATION, shown).await;
        configs::describe(&client, &names, failover::is_copied).await.ok()
    };
    let effective = timeout(2 * PROPAGATION, effective).await.ok().flatten().unwrap_or_default();
    let topics = Vec::from_iter(altered.iter().map(|one| one.topic.clone()));
    let note = |record: &mut CopyRecord, topic: &Topic| {
        let asked = altered
            .iter()
            .filter(|one| one.topic.pair_name == topic.pair_name)
            .flat_map(|one| &one.changes);
        let changes =
            asked.filter(|(key, _)| failover::is_copied(key, true)).map(|(key, value)| {
                let read = effective.get(&topic.cluster).map(|config| config.get(key).cloned());
                // A broker that lags still shows the old value.
                let is_stale = |read: &Option<String>| {
                    altered.iter().any(|one| one.before.get(key) == read.as_ref() && read.is_some())
                };
                (key.clone(), read.filter(|read| !is_stale(read)).unwrap_or(value.clone()))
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
        state.clusters[cluster]
            .forget(topics.iter().map(|topic| &*topic.cluster), clock::now().unix);
        for topic in topics {
            state.clusters[cluster].reservations.forget(&topic.cluster);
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
