//! ListOffsets, OffsetForLeaderEpoch and DeleteRecords.

use std::sync::Arc;

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::delete_records_request::DeleteRecordsTopic;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::list_offsets_response::*;
use kafka_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderTopic;
use kafka_protocol::messages::offset_for_leader_epoch_response::EpochEndOffset;

use super::{topic_of, want};
use crate::policy::Refusal;
use crate::producer::PartitionKey;
use crate::session::rewrite::context::Context;
use crate::session::rewrite::topics::each;
use crate::session::rewrite::{members, starts};
use crate::session::side::Deletion;
use crate::topics::Topic;
use crate::unified::{Placeholder, Twin};

const LATEST: i64 = -1;
/// Of the whole log, and of the part that is not in tiered storage.
const EARLIEST: [i64; 2] = [-2, -4];

/// Maps the partitions that the broker can answer, and takes out the others. Gives the answer to those.
pub(in crate::session::rewrite) fn answer_aside(
    entry: &mut ListOffsetsTopic,
    near: &Arc<Topic>,
    isolation_level: i8,
    cx: &mut Context,
) -> ListOffsetsTopicResponse {
    let mut answers = Vec::new();
    entry.partitions.retain_mut(|asked| {
        let twin = cx.view.twin_of(asked.partition_index);
        let is_aside = twin.cluster != cx.view.cluster || near.history().is_some();
        if is_aside {
            want(cx, |side| {
                side.isolation_level = isolation_level;
                side.offsets.push(((near.pair_name.clone(), twin), asked.timestamp));
            });
            let answer = answer(asked, near, twin, cx).with_partition_index(asked.partition_index);
            starts::note_answer(cx, near, twin, &answer);
            answers.push(answer);
        }
        asked.partition_index = twin.partition;
        !is_aside
    });
    ListOffsetsTopicResponse::default()
        .with_name(near.client.to_wire().into())
        .with_partitions(answers)
}

fn answer(
    asked: &ListOffsetsPartition,
    near: &Arc<Topic>,
    twin: Twin,
    cx: &Context,
) -> ListOffsetsPartitionResponse {
    let at = |offset| ListOffsetsPartitionResponse::default().with_offset(offset);
    let Some(found) = cx.found.filter(|found| found.is_complete) else {
        return at(-1).with_error_code(E::NotLeaderOrFollower.code());
    };
    let start = topic_of(cx, near, twin)
        .and_then(|topic| starts::pending(cx, twin.cluster, &topic, twin.partition));
    let start = start.filter(|_| asked.timestamp == LATEST);
    match (found.side.offsets.get(&(near.pair_name.clone(), twin)), asked.timestamp) {
        (Some(&(offset, time)), _) => {
            at(start.map_or(offset, |start| start.min(offset))).with_timestamp(time)
        }
        (None, _) if twin.cluster == cx.view.cluster => {
            at(-1).with_error_code(E::NotLeaderOrFollower.code())
        }
        (None, time) if EARLIEST.contains(&time) => at(0),
        (None, ..LATEST) => at(-1),
        // A tool would show a placeholder, or commit it.
        (None, LATEST) if members::is_observer(cx) => at(0),
        (None, _) if members::is_observer(cx) => {
            at(-1).with_error_code(E::LeaderNotAvailable.code())
        }
        (None, LATEST) => at(start.unwrap_or(
            Placeholder::for_end(cx.latest.routing.activation, found.side.now).offset(),
        )),
        (None, time) => at(Placeholder::for_time(time).offset()).with_timestamp(time),
    }
}

/// Batches keep their leader epochs, which librdkafka may ask about. No log has been truncated.
pub(in crate::session::rewrite) fn epoch_ends(entry: &OffsetForLeaderTopic) -> Vec<EpochEndOffset> {
    each(&entry.partitions, |asked| {
        let answer = EpochEndOffset::default().with_partition(asked.partition);
        answer.with_leader_epoch(asked.leader_epoch).with_end_offset(i64::MAX)
    })
}

/// Has the records of old segments deleted first, and gives the entry real offsets.
pub(in crate::session::rewrite) fn delete_old_records(
    cx: &mut Context,
    entry: &mut DeleteRecordsTopic,
    topic: &Arc<Topic>,
) -> Result<(), Refusal> {
    let Some(history) = topic.history() else { return Ok(()) };
    let mut to_delete = Vec::new();
    for asked in entry.partitions.iter_mut().filter(|asked| asked.offset >= LATEST) {
        let (index, before) =
            (asked.partition_index, if asked.offset == LATEST { i64::MAX } else { asked.offset });
        let old = history.old_spans(index).filter(|(_, span)| before > span.visible_start());
        let old = Vec::from_iter(
            old.map(|(segment, span)| (segment.topic.clone(), span.to_real(before))),
        );
        let current = history.current_span(index);
        let may_be_past_end = asked.offset > current.visible_start();
        to_delete.extend((!old.is_empty()).then(|| Deletion {
            partition: index,
            current: may_be_past_end.then(|| (topic.cluster.clone(), current.to_real(before))),
            old,
        }));
        if before < current.visible_start() {
            cx.request.starts.push((PartitionKey::new(&topic.client, index), before));
            asked.offset = 0;
        } else if asked.offset != LATEST {
            asked.offset = current.to_real(before);
        }
    }
    let is_done = to_delete.is_empty() || cx.found.is_some_and(|found| found.side.is_deleted);
    if !is_done {
        want(cx, |side| side.to_delete.append(&mut to_delete));
    }
    is_done.then_some(()).ok_or(Refusal::Unchecked)
}
