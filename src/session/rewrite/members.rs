//! Tells [`Memberships`] what a connection's group members subscribe to.

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::protocol::StrBytes;

use super::context::Context;
use crate::failover::GroupKey;
use crate::topics::Topic;

/// A member of `group`, as the cluster names it, subscribes to these topics and no others.
pub(super) fn note_member(
    cx: &mut Context,
    group: &str,
    topics: &[Arc<Topic>],
    timeout_ms: Option<i32>,
) {
    let key = GroupKey::of(group);
    let Some(new) = cx.state.memberships.news(key, topics).filter(|_| !cx.view.is_idle()) else {
        return;
    };
    if new.iter().all(|topic| cx.require_unsealed(topic)) && !cx.is_waiting() {
        let timeout = timeout_ms.map(|ms| Duration::from_millis(ms.max(0) as u64));
        cx.state.memberships.subscribe(key, topics, timeout, &cx.state.client_id);
        topics.iter().for_each(|topic| cx.state.used.note_count(topic));
    }
}

/// A classic heartbeat names no topic, and its member may have joined on another connection. True
/// if a move has added partitions since, which librdkafka would take five minutes to assign.
pub(super) fn note_heartbeat(cx: &mut Context, group: &StrBytes, member: &str) -> bool {
    let key = GroupKey::of(group);
    if cx.view.is_idle() || !cx.state.memberships.needs_asking(key, cx.now) {
        return false;
    }
    cx.want(|lookup| lookup.member = Some((group.to_string().into(), member.into())));
    match cx.found.map(|found| &found.member_topics) {
        None => {}
        Some(None) => cx.state.memberships.subscribe_to_all(key, &cx.state.client_id, cx.now),
        Some(Some(names)) => {
            let topics = Vec::from_iter(names.iter().filter_map(|n| cx.directory().by_any_name(n)));
            note_member(cx, group, &topics, None);
            let catalog = &cx.view.cluster().catalog;
            return names.iter().any(|name| {
                let counts = catalog.get(name).zip(cx.directory().by_any_name(name));
                counts.is_some_and(|(joined, now)| joined.partitions < now.partitions)
            });
        }
    }
    false
}

pub(super) fn note_leave(cx: &mut Context, group: &str) {
    cx.state.memberships.leave(GroupKey::of(group));
}

/// Whether the client asks for offsets only to show them.
pub(super) fn is_observer(cx: &Context) -> bool {
    cx.state.memberships.is_observer(&cx.state.client_id)
}

/// The client asks for an offset in the topic, or commits one.
pub(super) fn note_position(cx: &mut Context, topic: &Arc<Topic>) {
    if topic.exists() && !is_observer(cx) && !cx.view.is_idle() {
        cx.note_use(topic, true);
    }
}
