//! ListOffsets and OffsetForLeaderEpoch.

use std::sync::Arc;

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::list_offsets_response::*;
use kafka_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderTopic;
use kafka_protocol::messages::offset_for_leader_epoch_response::EpochEndOffset;

use super::{topic_of, want};
use crate::session::rewrite::context::Context;
use crate::session::rewrite::topics::each;
use crate::session::rewrite::{members, starts};
use crate::topics::Topic;
use crate::unified::{Placeholder, Twin};

const LATEST: i64 = -1;
/// Of the whole log, and of the part that is not in tiered storage.
const EARLIEST: [i64; 2] = [-2, -4];

/// Maps the near twins, and takes out the far ones. Gives the answer to those.
pub(in crate::session::rewrite) fn answer_far(
    entry: &mut ListOffsetsTopic,
    near: &Arc<Topic>,
    isolation_level: i8,
    cx: &mut Context,
) -> ListOffsetsTopicResponse {
    let mut answers = Vec::new();
    entry.partitions.retain_mut(|asked| {
        let twin = Twin::of(asked.partition_index);
        if twin.cluster != cx.view.cluster {
            want(cx, |side| {
                side.isolation_level = isolation_level;
                side.offsets.push(((near.pair_name.clone(), twin), asked.timestamp));
            });
            answers.push(answer(asked, near, twin, cx).with_partition_index(asked.partition_index));
        }
        asked.partition_index = twin.partition;
        twin.cluster == cx.view.cluster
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
