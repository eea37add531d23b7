//! The APIs that number partitions, on the unified range. [`crate::unified`] has the rules.

pub(super) mod commit;
pub(super) mod committed;
pub(super) mod fetch;
pub(super) mod offsets;
pub(super) mod produce;

use std::sync::Arc;

use kafka_protocol::protocol::StrBytes;

use super::context::Context;
use crate::failover::GroupKey;
use crate::session::event::Event;
use crate::session::lookup::Hint;
use crate::session::side::SideLookup;
use crate::topics::Topic;
use crate::unified::Twin;

/// Replaces each real index with its twins'. Like the next three, it does nothing on other ranges.
pub(super) fn show_both(cx: &Context, partitions: &mut Vec<i32>) {
    if cx.view.is_unified() {
        *partitions =
            partitions.iter().flat_map(|index| Twin::both(*index)).map(Twin::visible).collect();
    }
}

/// The way back. A member that has one twin has the partition.
pub(super) fn to_real(cx: &Context, partitions: &mut Vec<i32>) {
    if cx.view.is_unified() {
        partitions.iter_mut().for_each(|index| *index = Twin::of(*index).partition);
        partitions.sort_unstable();
        partitions.dedup();
    }
}

/// The index under which the client sees a partition of the connection's cluster.
pub(super) fn show_near(cx: &Context, partition: i32) -> i32 {
    if cx.view.is_unified() {
        Twin { partition, cluster: cx.view.cluster }.visible()
    } else {
        partition
    }
}

/// For a request that twins cannot serve.
pub(super) fn refuse(cx: &mut Context) -> super::topics::IdCheck {
    cx.view.check_real_partitions().map_err(|why| cx.refuse("", why))
}

/// Tells the control plane now and then that a group, as the cluster names it, uses this range.
pub(super) fn note_group(cx: &mut Context, group: &StrBytes) {
    if cx.view.is_unified() && cx.state.twins.should_report(GroupKey::of(group), cx.now) {
        cx.events.push(Event::Hint(Hint::UnifiedGroup(group.to_string())));
    }
}

/// The topic on a twin's cluster.
fn topic_of(cx: &Context, near: &Arc<Topic>, twin: Twin) -> Option<Arc<Topic>> {
    match twin.cluster == cx.view.cluster {
        true => Some(near.clone()),
        false => cx.view.other_cluster()?.directory.by_pair_name(&near.pair_name),
    }
}

fn want(cx: &mut Context, add: impl FnOnce(&mut SideLookup)) {
    let client = super::starts::client_key(cx);
    cx.want(|lookup| {
        add(lookup.side.get_or_insert_with(|| SideLookup { client, ..Default::default() }))
    });
}
