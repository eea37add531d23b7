//! The APIs that number partitions, on the unified range. [`crate::unified`] has the rules.

pub(super) mod commit;
pub(super) mod committed;
pub(super) mod pending;
pub(super) mod produce;

use std::time::Duration;

use kafka_protocol::protocol::StrBytes;

use super::context::Context;
use crate::failover::GroupKey;
use crate::session::event::Event;
use crate::session::lookup::Hint;
use crate::unified::Twin;

/// Kafka's default interval between a KIP-848 member's heartbeats, and Java's longest wait to reconnect.
const FOUND_OUT_WITHIN: Duration = Duration::from_secs(5 + 1);

/// Replaces each real index with its twins'. Like the others here, it does nothing on other ranges.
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

/// For a request that twins cannot serve.
pub(super) fn refuse(cx: &mut Context) -> super::topics::IdCheck {
    cx.view.check_real_partitions().map_err(|why| cx.refuse("", why))
}

/// Whether the client gets no records yet. After a switch the new coordinator tells each member that
/// it is unknown. If Java's KIP-848 consumer is parsing records at that moment, its `poll` throws
/// IllegalStateException. A Fetch does not show the group's protocol, so this holds for all of Java.
pub(super) fn awaits_coordinator(cx: &Context) -> bool {
    cx.view.is_unified()
        && cx.view.routing.switched_at.is_some_and(|at| cx.now < at + FOUND_OUT_WITHIN)
        && cx.state.software.as_ref().is_some_and(|own| own.name == "apache-kafka-java")
}

/// Tells the control plane now and then that a group, as the cluster names it, uses this range.
pub(super) fn note_group(cx: &mut Context, group: &StrBytes) {
    if cx.view.is_unified() && cx.state.side.should_report(GroupKey::of(group), cx.now) {
        cx.events.push(Event::Hint(Hint::UnifiedGroup(group.to_string())));
    }
}
