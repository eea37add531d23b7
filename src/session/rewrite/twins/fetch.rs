//! A Fetch is answered either by the broker, for the near twins, or by a side read of the far ones.
//! The other twins get an empty answer.

use std::sync::Arc;

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use super::{topic_of, want};
use crate::session::rewrite::context::Context;
use crate::session::rewrite::fetch::deliver;
use crate::session::rewrite::starts;
use crate::session::rewrite::verdict::Verdict;
use crate::session::side::SideFetch;
use crate::throttle::Direction;
use crate::topics::Topic;
use crate::unified::{End, Placeholder, Twin};

/// Records that come to a far twin meanwhile wait for this long at most.
const LONGEST_WAIT_MS: i32 = 1000;
/// A request for far twins alone does not end early when records come.
const LONGEST_SIDE_WAIT_MS: i32 = 250;

/// Takes a request that is mapped but for its partitions, with its topics in order.
pub(in crate::session::rewrite) fn request(
    request: &mut FetchRequest,
    topics: &[Arc<Topic>],
    local: &mut FetchResponse,
    cx: &mut Context,
) -> Verdict {
    let (mut answers, mut waiting, mut is_urgent) = (Vec::new(), Vec::new(), false);
    for (entry, topic) in request.topics.iter_mut().zip(topics) {
        let mut own = Vec::new();
        entry.partitions.retain_mut(|asked| {
            let Some(answer) = route(asked, topic, &mut waiting, cx) else { return true };
            is_urgent |= answer.error_code != 0;
            own.push(answer);
            false
        });
        answers.push(own);
    }

    let has_near = request.topics.iter().any(|entry| !entry.partitions.is_empty());
    let has_waiting = !waiting.is_empty();
    let reads_side = has_waiting && !(has_near && cx.state.twins.is_brokers_turn);
    if reads_side {
        want(cx, |side| {
            side.isolation_level = request.isolation_level;
            side.fetch = Some(SideFetch { max_bytes: request.max_bytes, partitions: waiting });
        });
    }
    if cx.is_waiting() {
        return Verdict::Answer;
    }
    let mut has_records = false;
    for (own, topic) in
        answers.iter_mut().zip(topics).filter(|_| cx.found.is_some()).collect::<Vec<_>>()
    {
        has_records |= take_side_read(own, topic, cx);
    }
    cx.state.twins.is_brokers_turn = has_records;

    let is_answered = has_records || is_urgent || !has_near;
    for ((entry, topic), mut own) in request.topics.iter().zip(topics).zip(answers) {
        let unasked = entry.partitions.iter().filter(|_| is_answered);
        own.extend(unasked.map(|near| empty(super::show_near(cx, near.partition), -1)));
        let answer = FetchableTopicResponse::default().with_topic(topic.client.to_wire().into());
        local.responses.extend((!own.is_empty()).then(|| answer.with_partitions(own)));
    }
    if !is_answered {
        request.topics.retain(|entry: &FetchTopic| !entry.partitions.is_empty());
        let longest = if has_waiting && !reads_side { 0 } else { LONGEST_WAIT_MS };
        request.max_wait_ms = request.max_wait_ms.min(longest);
        return Verdict::Forward;
    }
    if !has_records && !is_urgent {
        cx.long_poll(request.max_wait_ms.min(LONGEST_SIDE_WAIT_MS));
    }
    cx.charge(Direction::Consume);
    cx.throttle(Direction::Consume, &mut local.throttle_time_ms);
    Verdict::Answer
}

/// Maps a twin for the broker, or gives its answer for now. A far twin that has records is added to
/// `waiting`.
fn route(
    asked: &mut FetchPartition,
    near: &Arc<Topic>,
    waiting: &mut Vec<(Arc<Topic>, FetchPartition)>,
    cx: &mut Context,
) -> Option<PartitionData> {
    let (visible, twin) = (asked.partition, Twin::of(asked.partition));
    let is_near = twin.cluster == cx.view.cluster;
    let Some(topic) = topic_of(cx, near, twin)
        .filter(|_| is_near || (0..near.partitions).contains(&twin.partition))
    else {
        return Some(empty(visible, -1).with_error_code(E::UnknownTopicOrPartition.code()));
    };
    let end = (!is_near)
        .then(|| cx.latest.routing.ends.ask(twin.cluster, &topic.cluster, twin.partition, cx.now));

    if let Some(placeholder) = Placeholder::of(asked.fetch_offset) {
        let key = (near.pair_name.clone(), twin);
        let is_resolved = cx.found.is_some_and(|found| found.side.resolved.contains(&key));
        if matches!(end, None | Some(End::At(_))) {
            want(cx, |side| side.placeholders.push((key, placeholder)));
        }
        let code = if is_resolved { E::OffsetOutOfRange.code() } else { 0 };
        return Some(empty(visible, asked.fetch_offset).with_error_code(code));
    }
    starts::note_fetches(cx, twin.cluster, &topic, [twin.partition].into_iter());
    let offset = cx.state.twins.offset_to_fetch(&topic, twin, asked.fetch_offset);
    (asked.partition, asked.fetch_offset) = (twin.partition, offset);
    Some(match end? {
        End::Unknown => empty(visible, -1),
        End::Unavailable => empty(visible, offset),
        End::At(end) => {
            waiting.extend((end != offset).then(|| (topic, asked.clone())));
            empty(visible, end)
        }
    })
}

/// An `end` of -1 tells the client nothing.
fn empty(visible: i32, end: i64) -> PartitionData {
    let answer = PartitionData::default().with_partition_index(visible);
    answer.with_high_watermark(end).with_last_stable_offset(end)
}

/// Replaces the answers that the side read has. True if the client has something to act on.
fn take_side_read(answers: &mut [PartitionData], near: &Arc<Topic>, cx: &mut Context) -> bool {
    let far = Twin { partition: 0, cluster: 1 - cx.view.cluster };
    let Some((found, topic)) = cx.found.zip(topic_of(cx, near, far)) else { return false };
    let mut has_news = false;
    for answer in answers.iter_mut() {
        let twin = Twin::of(answer.partition_index);
        let read = found.side.fetched.get(&(topic.cluster.clone(), twin.partition));
        let Some(read) = read.filter(|_| twin.cluster == far.cluster) else { continue };
        has_news |=
            read.error_code != 0 || read.records.as_ref().is_some_and(|all| !all.is_empty());
        if read.error_code != E::OffsetOutOfRange.code()
            || !cx.state.twins.try_from_start(&topic, twin, read.log_start_offset)
        {
            *answer = read.clone().with_partition_index(answer.partition_index);
            cx.side_records.extend(read.records.clone());
        }
    }
    deliver(
        cx,
        far.cluster,
        near.clone(),
        answers.iter_mut().map(|p| (&mut p.error_code, &mut p.records)),
    );
    has_news
}

/// Takes a topic of the broker's response, which is mapped but for its partitions.
pub(in crate::session::rewrite) fn response(
    entry: &mut FetchableTopicResponse,
    topic: &Topic,
    cx: &mut Context,
) {
    for answer in &mut entry.partitions {
        let twin = Twin { partition: answer.partition_index, cluster: cx.view.cluster };
        answer.partition_index = twin.visible();
        if answer.error_code != E::OffsetOutOfRange.code() {
            continue;
        }
        let partition = (topic.cluster.clone(), twin.partition);
        let log_start = cx.found.and_then(|found| found.log_starts.get(&partition));
        cx.want(|lookup| lookup.log_starts.push(partition));
        if log_start.is_none_or(|start| cx.state.twins.try_from_start(topic, twin, *start)) {
            *answer = empty(twin.visible(), -1);
        }
    }
}
