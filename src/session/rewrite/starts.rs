//! Starts a group's uncommitted partitions where [`crate::failover::GroupStart`] says.

use std::sync::Arc;

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::list_offsets_response::ListOffsetsPartitionResponse;

use super::context::Context;
use super::members;
use crate::failover::{GroupKey, PendingReset};
use crate::producer::PartitionKey;
use crate::session::event::Event;
use crate::session::lookup::{Hint, Uncommitted};
use crate::topics::Topic;
use crate::unified::Twin;

/// Has the frame wait until the start of `group`, as the cluster names it, is on record.
pub(super) fn record(cx: &mut Context, group: &str, topics: &[Arc<Topic>]) {
    let (routing, key) = (&cx.latest.routing, GroupKey::of(group));
    if !routing.is_pair() {
        return;
    }
    let is_new = |topic: &&Arc<Topic>| {
        routing.starts.get(key, &topic.pair_name).is_none()
            && (topic.exists() || cx.latest.copy_elsewhere(topic).is_some())
    };
    let new: Vec<_> = topics.iter().filter(is_new).cloned().collect();
    if !new.is_empty() && !routing.starts.is_full() {
        cx.want(|lookup| lookup.subscribed = Some((group.to_owned().into(), new)));
    }
}

/// Takes each partition of an OffsetFetch response that has no offset, as its index, its
/// offset and its error code.
pub(super) fn start_uncommitted(
    cx: &mut Context,
    group: GroupKey,
    topic: Arc<Topic>,
    uncommitted: Vec<(i32, &mut i64, &mut i16)>,
) {
    if uncommitted.is_empty()
        || members::is_observer(cx)
        || (cx.latest.routing.starts.get(group, &topic.pair_name).is_none()
            && topic.history().is_none())
    {
        return;
    }
    let partitions = uncommitted
        .iter()
        .map(|(index, ..)| *index)
        .filter(|index| (0..topic.partitions).contains(index))
        .collect();
    let asked = Uncommitted { client: client_key(cx), group, topic: topic.clone(), partitions };
    cx.want(|lookup| lookup.uncommitted.push(asked));
    let Some(found) = cx.found else { return };
    for (index, offset, error_code) in uncommitted {
        match found.starts.get(&(group, topic.cluster.clone(), index)) {
            Some(start) => *offset = *start,
            // Clients ask again after this error.
            None if !found.is_complete => *error_code = E::UnstableOffsetCommit.code(),
            None => {}
        }
    }
}

/// The client asks for these partitions' latest offsets.
pub(super) fn note_latest(cx: &mut Context, topic: &Topic, partitions: impl Iterator<Item = i32>) {
    for partition in partitions {
        let start = pending(cx, cx.view.cluster, topic, partition);
        cx.request.starts.extend(start.map(|at| (PartitionKey::new(&topic.client, partition), at)));
    }
}

/// Where the client is to start, if it has been told that its group has no offset.
pub(super) fn pending(cx: &Context, cluster: usize, topic: &Topic, partition: i32) -> Option<i64> {
    resets(cx, cluster, topic)
        .iter()
        .filter_map(|(_, reset)| reset.offsets.get(&partition))
        .min()
        .copied()
}

pub(super) fn answer_latest(
    cx: &mut Context,
    topic: &Topic,
    answer: &mut ListOffsetsPartitionResponse,
) {
    let (index, key) =
        (answer.partition_index, PartitionKey::new(&topic.client, answer.partition_index));
    let Some(&(_, start)) = cx.request.starts.iter().find(|(asked, _)| *asked == key) else {
        return;
    };
    if answer.error_code != 0 || answer.offset <= start {
        return;
    }
    // An offset below the log's start would have the client reset again.
    cx.want(|lookup| lookup.log_starts.push((topic.cluster.clone(), index)));
    match cx.found.and_then(|found| found.log_starts.get(&(topic.cluster.clone(), index))) {
        Some(log_start) => answer.offset = start.max(*log_start),
        None => (answer.error_code, answer.offset) = (E::NotLeaderOrFollower.code(), -1),
    }
    answer.leader_epoch = -1;
}

/// The client gets this answer to ListOffsets, for any time.
pub(super) fn note_answer(
    cx: &mut Context,
    topic: &Topic,
    twin: Twin,
    answer: &ListOffsetsPartitionResponse,
) {
    if answer.error_code == 0 && !cx.is_waiting() {
        let (partition, own) = (twin.partition, resets(cx, twin.cluster, topic));
        let answered = PendingReset::answered(&own, partition).into_iter();
        cx.events.extend(answered.map(|reset| Event::Hint(Hint::Listed { reset, partition })));
    }
}

/// The client fetches from these partitions. If it has had their offsets, it needs their starts no more.
pub(super) fn note_fetches(
    cx: &mut Context,
    cluster: usize,
    topic: &Topic,
    partitions: impl Iterator<Item = i32> + Clone,
) {
    for (id, reset) in resets(cx, cluster, topic) {
        let open = partitions.clone().filter(|partition| reset.is_listed(*partition));
        cx.events.extend(open.map(|partition| Event::Hint(Hint::Fetched { reset: id, partition })));
    }
}

fn resets<'a>(cx: &Context<'a>, cluster: usize, topic: &Topic) -> Vec<(u64, &'a PendingReset)> {
    let open = cx.latest.routing.resets.iter().filter(|(_, reset)| !reset.offsets.is_empty());
    let mut client = None;
    let is_own = |(_, reset): &(&u64, &PendingReset)| {
        reset.is_for(*client.get_or_insert_with(|| client_key(cx)), cluster, topic.short())
    };
    open.filter(is_own).map(|(id, reset)| (*id, reset)).collect()
}

pub(super) fn client_key(cx: &Context) -> u64 {
    PendingReset::client_key(&cx.view.identity.to_string(), &cx.state.client_id)
}
