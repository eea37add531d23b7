//! Starts a group's uncommitted partitions where [`crate::failover::GroupStart`] says.

use std::sync::Arc;

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::OffsetCommitResponse;
use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::list_offsets_response::ListOffsetsPartitionResponse;
use kafka_protocol::messages::metadata_response::MetadataResponsePartition;

use super::context::Context;
use super::members;
use crate::failover::{GroupKey, PendingReset, ResetKey, ResetSign};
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
    cx.state.reset_answers.start(&resets(cx, cluster, topic), partition)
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
    let own = resets(cx, twin.cluster, topic);
    if !own.is_empty() && answer.error_code == 0 && !cx.is_waiting() {
        cx.state.reset_answers.keep(&cx.latest.routing.resets);
        cx.state.reset_answers.note_answer(&own, twin.partition, answer.offset);
    }
}

/// Takes partitions as the client names them.
pub(super) fn note_fetches(cx: &mut Context, topic: &Topic, partitions: &[FetchPartition]) {
    if !cx.state.reset_answers.keep(&cx.latest.routing.resets) {
        return;
    }
    let own = [0, 1].map(|cluster| resets(cx, cluster, topic));
    for asked in partitions {
        let Twin { partition, cluster } = cx.view.twin_of(asked.partition);
        let keys = cx.state.reset_answers.note_fetch(&own[cluster], partition, asked.fetch_offset);
        hint(cx, ResetSign::Placed, keys, partition);
    }
}

/// Takes the response as the client gets it.
pub(super) fn note_commits(cx: &mut Context, response: &OffsetCommitResponse) {
    if cx.latest.routing.resets.is_empty() || cx.is_waiting() {
        return;
    }
    for entry in &response.topics {
        let Ok(Some(topic)) = cx.directory().by_client_name(&entry.name) else { continue };
        let mut own = [0, 1].map(|cluster| resets(cx, cluster, &topic));
        own.iter_mut().for_each(|own| own.retain(|(_, one)| Some(one.group) == cx.request.group));
        for answer in entry.partitions.iter().filter(|answer| answer.error_code == 0) {
            let Twin { partition, cluster } = cx.view.twin_of(answer.partition_index);
            hint(cx, ResetSign::Placed, waiting(&own[cluster], partition), partition);
        }
    }
}

/// Takes a topic's partitions as the cluster names them.
pub(super) fn note_leaders(cx: &mut Context, topic: &Topic, all: &[MetadataResponsePartition]) {
    let mut own = None;
    for partition in all.iter().filter(|one| one.leader_id.0 < 0).map(|one| one.partition_index) {
        // The far twin is shown with the same leader.
        let own = own.get_or_insert_with(|| [0, 1].map(|on| resets(cx, on, topic)).concat());
        hint(cx, ResetSign::NoLeader, waiting(own, partition), partition);
    }
}

fn waiting(own: &[(ResetKey, &PendingReset)], partition: i32) -> Vec<ResetKey> {
    own.iter().filter(|(_, reset)| reset.is_waiting_for(partition)).map(|(key, _)| *key).collect()
}

fn hint(cx: &mut Context, sign: ResetSign, resets: Vec<ResetKey>, partition: i32) {
    let hints = resets.into_iter().map(|reset| Hint::Reset { sign, reset, partition });
    cx.events.extend(hints.map(Event::Hint));
}

fn resets<'a>(
    cx: &Context<'a>,
    cluster: usize,
    topic: &Topic,
) -> Vec<(ResetKey, &'a PendingReset)> {
    let open = cx.latest.routing.resets.iter().filter(|(_, reset)| !reset.is_over());
    let mut client = None;
    let is_own = |(_, reset): &(&u64, &PendingReset)| {
        reset.is_for(*client.get_or_insert_with(|| client_key(cx)), cluster, topic.short())
    };
    open.filter(is_own).map(|(id, reset)| (reset.key(*id), reset)).collect()
}

pub(super) fn client_key(cx: &Context) -> u64 {
    PendingReset::client_key(&cx.view.identity.to_string(), &cx.state.client_id)
}
