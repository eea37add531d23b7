//! Before a switch by hand, producers wait until the groups have read the old cluster to its end.
//! A key's later records are then never delivered before its earlier ones.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use kafka_protocol::protocol::StrBytes;
use tokio::time::{sleep, timeout};
use tracing::warn;

use crate::client::groups::{self, Group};
use crate::clock;
use crate::control::shared::Control;
use crate::control::side::offsets::{at_times, visible_commits};
use crate::failover::GroupKey;
use crate::unified::{COPY_SUFFIX, Twin};

/// Twice the interval at which clients commit by default, and a third of their request timeout.
const LONGEST: Duration = Duration::from_secs(10);
const CHECK_EVERY: Duration = Duration::from_millis(200);
const LISTING: Duration = Duration::from_secs(2);

/// Lets producers go on when it is dropped.
pub(in crate::control) struct HeldProducers<'a>(&'a Control);

impl Drop for HeldProducers<'_> {
    fn drop(&mut self) {
        self.0.update(|state| state.peers.hold_producers(false));
    }
}

/// Also gives the live groups that are still behind, as clients name them.
pub(in crate::control) async fn await_readers(
    control: &Control,
    old: usize,
) -> (Option<HeldProducers<'_>>, Vec<String>) {
    let (mut behind, unchecked) = match timeout(LISTING, live_groups(control, old)).await {
        Ok(Some(live)) => (live, Vec::new()),
        _ => own_groups(control, old).await,
    };
    if behind.is_empty() && unchecked.is_empty() {
        return (None, Vec::new());
    }
    control.update(|state| state.peers.hold_producers(true));
    let held = HeldProducers(control);
    let ticket = control.update(|state| state.barrier.announce(&mut state.peers, clock::instant()));
    let waiting = async {
        control
            .until(|state| state.barrier.is_confirmed(ticket, &state.peers, clock::instant()))
            .await;
        while !behind.is_empty() {
            // Also lets the requests land that were on their way.
            sleep(CHECK_EVERY).await;
            let checks =
                Vec::from_iter(behind.iter().map(|group| has_read_all(control, old, group)));
            let mut are_done = join_all(checks).await.into_iter();
            behind.retain(|_| are_done.next() != Some(Some(true)));
        }
    };
    let _the_rest_are_named = timeout(LONGEST, waiting).await;
    let prefix = &control.config().naming.group_prefix;
    let ids = behind.iter().map(|group| &group.id).chain(&unchecked);
    (Some(held), ids.map(|id| id.strip_prefix(prefix).unwrap_or(id).into()).collect())
}

/// For when a broker does not list its groups. Also gives those whose coordinator is not found.
async fn own_groups(control: &Control, old: usize) -> (Vec<Group>, Vec<StrBytes>) {
    warn!(
        "the old cluster does not list its groups, so the switch waits only for those that use this replica"
    );
    let (client, mut ids) = (control.side_client(old), control.unified_groups.ids());
    let finding = Vec::from_iter(ids.iter().map(|id| timeout(LISTING, Group::find(&client, id))));
    let found = Vec::from_iter(join_all(finding).await.into_iter().flatten().flatten());
    ids.retain(|id| found.iter().all(|group| group.id != *id));
    (found, ids)
}

/// Those that use the unified range, through any replica.
async fn live_groups(control: &Control, old: usize) -> Option<Vec<Group>> {
    let mut groups = groups::list(&control.side_client(old)).await.ok()?;
    let copies = groups::list(&control.side_client(1 - old)).await.unwrap_or_default();
    let copied =
        groups.iter().chain(&copies).filter_map(|group| group.id.strip_suffix(COPY_SUFFIX));
    let mut unified = BTreeSet::from_iter(copied.map(str::to_owned));
    unified.extend(control.unified_groups.ids().iter().map(|id| id.to_string()));
    groups.retain(|group| group.is_live() && unified.contains(&*group.id));
    Some(groups)
}

/// Nothing if that cannot be told now.
async fn has_read_all(control: &Control, cluster: usize, group: &Group) -> Option<bool> {
    let (routing, names) = (control.routing(), group.topics(None).await.ok()??);
    let (directory, key) = (&routing.clusters[cluster].directory, GroupKey::of(&group.id));
    let topics = Vec::from_iter(names.iter().filter_map(|name| directory.by_any_name(name)));
    let twins = topics.iter().flat_map(|topic| {
        (0..topic.partitions).map(move |partition| (topic, Twin { partition, cluster }))
    });
    let twins = Vec::from_iter(twins);
    let at = |time| {
        Vec::from_iter(twins.iter().map(|(topic, twin)| ((topic.pair_name.clone(), *twin), time)))
    };
    let (firsts, ends) = (at_times(control, &at(-2), 1).await, at_times(control, &at(-1), 1).await);
    let committed = visible_commits(directory, Some(key), &group.commits().await.ok()?);
    for (topic, twin) in &twins {
        let commit =
            committed.get(&(topic.pair_name.clone(), twin.partition)).map(|commit| commit.offset);
        let read = commit.or(routing.start_of(key, topic, *twin)).unwrap_or(0);
        let twin = (topic.pair_name.clone(), *twin);
        if read.max(firsts.get(&twin)?.0) < ends.get(&twin)?.0 {
            return Some(false);
        }
    }
    Some(true)
}
