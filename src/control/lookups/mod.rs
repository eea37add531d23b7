//! Does for connections what their frames wait for, and takes note of their hints.

mod claims;
mod creation;
mod side;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

pub(super) use claims::claim;
pub(super) use creation::{NotCreated, create};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{Duration, timeout};
use tracing::warn;

use super::shared::Control;
use super::{catalog, copies, moves, starts, unified};
use crate::client::configs;
use crate::client::groups::Group;
use crate::client::partitions::Layout;
use crate::clock;
use crate::proxy::LookupRequest;
use crate::session::{Hint, Lookup, LookupResult};

const OTHER_SYNC: Duration = Duration::from_secs(2);
/// For a question that the frame can do without.
const OPTIONAL: Duration = Duration::from_secs(2);

pub(super) async fn run(control: Arc<Control>, mut lookups: mpsc::Receiver<LookupRequest>) {
    let mut running = FuturesUnordered::new();
    loop {
        tokio::select! {
            biased;
            Some(_) = running.next() => {}
            hints = control.proxy.hints.take() => take_hints(&control, hints),
            // A look-up that panics fails its frame alone.
            Some(request) = lookups.recv() => {
                running.push(AssertUnwindSafe(answer(&control, request)).catch_unwind());
            }
        }
    }
}

fn take_hints(control: &Control, hints: impl IntoIterator<Item = (usize, Hint)>) {
    control.update(|state| {
        for (cluster, hint) in hints {
            match hint {
                Hint::Stale => control.syncs[cluster].wanted.notify_one(),
                Hint::Used(pair_name) => state.change_copies(&pair_name, |_| {}),
                Hint::UnifiedGroup(id) => drop(control.unified_groups.get(&id, true)),
                Hint::Reset { sign, reset, partition } => state.reset_tracker.note(
                    &mut state.shared.resets,
                    (sign, reset, partition),
                    clock::instant(),
                ),
            }
        }
    });
}

async fn answer(
    control: &Control,
    LookupRequest { cluster, lookup, unsettled, mut done }: LookupRequest,
) {
    if lookup.barrier {
        tokio::select! {
            biased;
            () = control.until(|state| state.barrier.unsettled != unsettled) => {}
            () = done.closed() => return,
        }
    }
    let _connection_may_be_gone = done.send(look_up(control, cluster, lookup).await);
}

async fn look_up(control: &Control, cluster: usize, mut lookup: Lookup) -> LookupResult {
    if !lookup.brokers.is_empty() || !lookup.seen.is_empty() {
        control.update(|state| {
            let (known, now) = (&mut state.clusters[cluster], clock::now());
            lookup
                .brokers
                .iter()
                .for_each(|broker| known.learn_broker(broker.clone(), now.instant));
            known.learn(&lookup.seen, now.unix);
        });
    }
    let mut found = LookupResult { is_complete: true, ..LookupResult::default() };
    if !lookup.unserved.is_empty() {
        moves::await_service(control, cluster, &lookup.unserved).await;
    }
    if let Some(side) = lookup.side.take() {
        found.side = side::look_up(control, cluster, side).await;
    }
    found.synced = lookup.sync
        && claim(control, &lookup.claims).await
        && sync_for_client(control, cluster).await;
    copies::note_deleted(control, cluster, &lookup.deleted);
    for topic in lookup.deleted.iter().filter(|_| lookup.is_unified) {
        if unified::delete_copy(control, 1 - cluster, topic).await.is_none() {
            found.refused.insert(topic.cluster.clone(), crate::policy::Refusal::CopyStays);
        }
    }
    copies::note_created(control, cluster, &lookup.created).await;
    copies::note_grown(control, cluster, &lookup.grown).await;
    copies::note_altered(control, cluster, &lookup.altered).await;
    for (topic, outcome) in lookup
        .to_create
        .iter()
        .zip(create(control, cluster, &lookup.to_create, None, "auto-creation").await)
    {
        match outcome {
            Ok(()) | Err(NotCreated::Exists) => {}
            Err(NotCreated::Limit(why)) => drop(found.refused.insert(topic.cluster.clone(), why)),
            Err(NotCreated::Failed(error)) => {
                warn!(topic = %topic.client, %error, "cannot auto-create a topic")
            }
        }
    }

    let client = control.client(cluster);
    // A topic that is left out is refused as unchecked.
    found.configs =
        configs::overrides_once_known(&client, &lookup.configs, OPTIONAL).await.unwrap_or_default();
    if !lookup.producers.is_empty() {
        let asking = async {
            Some(Layout::of_partitions(&client, &lookup.producers).await.ok()?.producers().await)
        };
        found.producers = timeout(OPTIONAL, asking).await.ok().flatten().unwrap_or_default();
    }
    if let Some((group, member)) = &lookup.member {
        let asking = async { Group::find(&client, group).await?.topics(Some(member)).await };
        found.member_topics = timeout(OPTIONAL, asking).await.ok().and_then(Result::ok).flatten();
        let directory = &control.routing().clusters[cluster].directory;
        let topics =
            found.member_topics.iter().flatten().filter_map(|name| directory.by_cluster_name(name));
        starts::record(control, group, &Vec::from_iter(topics.filter(|topic| topic.exists())))
            .await;
    }
    if let Some((group, topics)) = &lookup.subscribed {
        starts::record(control, group, topics).await;
    }
    if !lookup.uncommitted.is_empty() {
        let starts = starts::resolve(control, cluster, &lookup.uncommitted, false).await;
        found.is_complete &= starts.is_some();
        found.starts = starts.unwrap_or_default();
    }
    if !lookup.log_starts.is_empty() {
        found.log_starts = starts::log_starts(control, cluster, &lookup.log_starts).await;
    }
    if let Some((group, partitions)) = &lookup.deleted_offsets {
        unified::delete_offsets(control, cluster, group, partitions).await;
    }
    for group in lookup.deleted_groups.iter().filter(|_| control.routing().has_unified()) {
        unified::delete_group(control, cluster, &group.clone().into(), lookup.is_unified).await;
    }
    if !lookup.deleted_groups.is_empty() {
        starts::note_deleted(control, cluster, &lookup.deleted_groups).await;
    }
    found
}

/// A creation is held against the other cluster's copy too, as far as that can be had in time.
async fn sync_for_client(control: &Control, cluster: usize) -> bool {
    let other = 1 - cluster;
    let answers = control.state().clusters.get(other).is_some_and(|known| known.contact.is_some());
    let of_other =
        async { answers && timeout(OTHER_SYNC, catalog::sync(control, other)).await.is_ok() };
    tokio::join!(catalog::sync(control, cluster), of_other).0.is_ok()
}
