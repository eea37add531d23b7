//! The part of a look-up that goes over the bridge's own connections for side reads.

use crate::clock;
use crate::control::shared::Control;
use crate::control::{moves, side, unified};
use crate::session::{SideLookup, SideResult};

/// `near` is the connection's cluster.
pub(super) async fn look_up(control: &Control, near: usize, lookup: SideLookup) -> SideResult {
    let mut found = SideResult { now: clock::now().unix, ..SideResult::default() };
    if let Some(fetch) = lookup.fetch {
        found.fetched = side::fetch(control, fetch, lookup.isolation_level).await;
    }
    if !lookup.offsets.is_empty() {
        found.offsets =
            side::offsets::at_times(control, &lookup.offsets, lookup.isolation_level).await;
    }
    if !lookup.placeholders.is_empty() {
        found.resolved =
            unified::resolve(control, (lookup.client, lookup.connection), &lookup.placeholders)
                .await;
    }
    for (group, to_start) in lookup.committed {
        let committed = unified::committed(control, near, lookup.client, &group, to_start).await;
        found.committed.extend(committed.map(|committed| (group, committed)));
    }
    if let Some((group, commits)) = lookup.commit {
        found.is_committed = unified::commit(control, near, &group, commits).await;
    }
    if !lookup.to_delete.is_empty() {
        found.is_deleted = moves::delete_records(control, near, &lookup.to_delete).await.is_some();
    }
    found
}
