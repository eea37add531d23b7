//! A Fetch is answered either by the broker or by a side read. The other partitions get an empty answer.

use std::sync::Arc;

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use super::{topic_of, want};
use crate::kafka::batch::batches;
use crate::session::rewrite::context::Context;
use crate::session::rewrite::fetch::deliver;
use crate::session::rewrite::verdict::Verdict;
use crate::session::side::{SideFetch, SidePartition};
use crate::throttle::Direction;
use crate::topics::{Span, Topic};
use crate::unified::{End, Placeholder, Twin};

/// Records that come to the side meanwhile wait for this long at most.
const LONGEST_WAIT_MS: i32 = 1000;
/// A request that the broker has no part in does not end early when records come.
const LONGEST_SIDE_WAIT_MS: i32 = 100;

/// A partition that has records at the side.
struct Waiting {
    /// Where its answer is, by topic and by partition.
    place: (usize, usize),
    topic: Arc<Topic>,
    twin: Twin,
    span: Span,
    read: SidePartition,
}

enum Route {
    Broker,
    Answer(PartitionData),
    /// With the answer to give if it is not read.
    Side(PartitionData, Arc<Topic>, Span, SidePartition),
}

/// Takes a request that is mapped but for its partitions, with its topics in order.
pub(in crate::session::rewrite) fn request(
    request: &mut FetchRequest,
    topics: &[Arc<Topic>],
    local: &mut FetchResponse,
    cx: &mut Context,
) -> Verdict {
    let (mut answers, mut waiting) = (Vec::<Vec<PartitionData>>::new(), Vec::new());
    let mut seen = foldhash::HashSet::default();
    for (entry, near) in request.topics.iter_mut().zip(topics) {
        let mut own = Vec::new();
        entry.partitions.retain_mut(|asked| {
            // As on a broker, a partition is answered once.
            if !seen.insert((&near.client, asked.partition)) {
                return false;
            }
            let twin = cx.view.twin_of(asked.partition);
            match route(asked, near, twin, cx) {
                Route::Broker => return true,
                Route::Answer(answer) => own.push(answer),
                Route::Side(answer, topic, span, read) => {
                    waiting.push(Waiting {
                        place: (answers.len(), own.len()),
                        topic,
                        twin,
                        span,
                        read,
                    });
                    own.push(answer);
                }
            }
            false
        });
        answers.push(own);
    }

    let has_near = request.topics.iter().any(|entry| !entry.partitions.is_empty());
    let is_put_off = !waiting.is_empty() && has_near && cx.state.side.is_brokers_turn;
    if !waiting.is_empty() && !is_put_off {
        let partitions = waiting.iter().map(|one| one.read.clone()).collect();
        want(cx, |side| {
            side.isolation_level = request.isolation_level;
            side.fetch = Some(SideFetch { max_bytes: request.max_bytes, partitions });
        });
    }
    if cx.is_waiting() {
        return Verdict::Answer;
    }
    let mut has_news = answers.iter().flatten().any(|answer| answer.error_code != 0);
    for one in waiting {
        has_news |= take_side_read(&mut answers[one.place.0][one.place.1], one, cx);
    }
    // An error that the client does not act on must not keep the broker from ever being asked.
    let is_answered =
        !has_near || (has_news && (cx.found.is_some() || !cx.state.side.is_brokers_turn));
    cx.state.side.is_brokers_turn = is_answered && has_news;

    for ((entry, topic), mut own) in request.topics.iter().zip(topics).zip(answers) {
        let unasked = entry.partitions.iter().filter(|_| is_answered);
        own.extend(unasked.map(|near| empty(cx.view.show_near(near.partition), -1)));
        let answer = || match entry.topic_id.is_nil() {
            true => FetchableTopicResponse::default().with_topic(topic.client.to_wire().into()),
            false => FetchableTopicResponse::default()
                .with_topic_id(cx.view.shown_topic_id(topic, topic.id)),
        };
        local.responses.extend((!own.is_empty()).then(|| answer().with_partitions(own)));
    }
    if !is_answered {
        request.topics.retain(|entry| !entry.partitions.is_empty());
        if !local.responses.is_empty() {
            request.max_wait_ms = request.max_wait_ms.min(longest_wait(is_put_off || has_news, cx));
        }
        return Verdict::Forward;
    }
    if !has_news {
        cx.long_poll(request.max_wait_ms.min(LONGEST_SIDE_WAIT_MS));
    }
    cx.charge(Direction::Consume);
    cx.throttle(Direction::Consume, &mut local.throttle_time_ms);
    Verdict::Answer
}

/// A far twin is mostly idle, but an old segment is asked for only while it has records.
fn longest_wait(has_news: bool, cx: &Context) -> i32 {
    match () {
        _ if has_news => 0,
        _ if cx.view.is_unified() => LONGEST_WAIT_MS,
        _ => LONGEST_SIDE_WAIT_MS,
    }
}

/// For [`Route::Broker`], it maps the partition in place.
fn route(asked: &mut FetchPartition, near: &Arc<Topic>, twin: Twin, cx: &mut Context) -> Route {
    let (visible, is_near) = (asked.partition, twin.cluster == cx.view.cluster);
    let is_known = is_near || (0..near.partitions).contains(&twin.partition);
    let Some(topic) = topic_of(cx, near, twin).filter(|_| is_known) else {
        return Route::Answer(
            empty(visible, -1).with_error_code(E::UnknownTopicOrPartition.code()),
        );
    };
    if !is_near && !cx.view.serves(twin.cluster, &topic, cx.now) {
        return Route::Answer(empty(visible, asked.fetch_offset));
    }
    let (ends, now) = (&cx.latest.routing.ends, cx.now);
    let end_of = |name| ends.ask(twin.cluster, name, twin.partition, now);

    if let Some(placeholder) = Placeholder::of(asked.fetch_offset).filter(|_| cx.view.is_unified())
    {
        let key = (near.pair_name.clone(), twin);
        let is_resolved = cx.found.is_some_and(|found| found.side.resolved.contains(&key));
        let exists = (0..near.partitions).contains(&twin.partition);
        if exists && (is_near || matches!(end_of(&topic.cluster), End::At(_))) {
            want(cx, |side| side.placeholders.push((key, placeholder)));
        }
        let code = if is_resolved { E::OffsetOutOfRange.code() } else { 0 };
        return Route::Answer(empty(visible, asked.fetch_offset).with_error_code(code));
    }
    let offset = cx.state.side.offset_to_fetch(&topic, twin, asked.fetch_offset);
    let old = topic.history().and_then(|history| history.locate(twin.partition, offset));
    let current = topic.span(twin.partition);
    let (name, id, span) = old.map_or((&topic.cluster, None, current), |(old, span)| {
        (&old.topic, Some(old.topic_id), span)
    });
    asked.partition = twin.partition;
    asked.fetch_offset = if topic.history().is_some() { span.to_real(offset) } else { offset };
    if is_near && old.is_none() {
        return Route::Broker;
    }

    let answer = match end_of(&topic.cluster) {
        End::At(end) => empty(visible, current.to_visible(end)),
        End::Unavailable if old.is_none() => empty(visible, offset),
        _ => empty(visible, -1),
    };
    // An old segment that ends here has been truncated, which the read finds out.
    if !matches!(end_of(name), End::At(end) if end != asked.fetch_offset || old.is_some()) {
        return Route::Answer(answer);
    }
    let read = SidePartition {
        cluster: twin.cluster,
        topic: name.clone(),
        topic_id: id,
        asked: asked.clone(),
    };
    Route::Side(answer, topic.clone(), span, read)
}

/// An `end` of -1 tells the client nothing.
fn empty(visible: i32, end: i64) -> PartitionData {
    let answer = PartitionData::default().with_partition_index(visible);
    answer.with_high_watermark(end).with_last_stable_offset(end)
}

/// Replaces the answer if the side read has one. True if the client should act, or ask again at once.
fn take_side_read(answer: &mut PartitionData, one: Waiting, cx: &mut Context) -> bool {
    let Waiting { topic, twin, span, read, .. } = one;
    let Some(mut data) = cx.found.and_then(|found| found.side.fetched.get(&read.key())).cloned()
    else {
        return false;
    };
    let is_old = span.to != Span::WHOLE.to;
    let first = batches(data.records.as_deref().unwrap_or_default()).flatten().next();
    // Retention or compaction has removed the records at this offset.
    let missing = match () {
        _ if data.error_code == E::OffsetOutOfRange.code() => {
            let is_cut_short = is_old && data.log_start_offset <= read.asked.fetch_offset;
            Some(if is_cut_short {
                read.asked.fetch_offset..span.to
            } else {
                span.from..data.log_start_offset
            })
        }
        _ => first
            .filter(|batch| batch.base_offset() >= span.to)
            .map(|_| read.asked.fetch_offset..span.to),
    };
    let missing = missing.map(|real| span.to_visible(real.start)..span.to_visible(real.end));
    if missing.is_some_and(|missing| cx.state.side.skip(&topic, twin, missing)) {
        return true;
    }

    cx.side_records.extend(data.records.clone());
    show(&mut data, &topic, span, cx);
    if is_old {
        let end = answer.high_watermark.max(topic.span(twin.partition).visible_start());
        (data.high_watermark, data.last_stable_offset) = (end, end);
    }
    *answer = data.with_partition_index(answer.partition_index);
    deliver(cx, twin.cluster, topic, [(&mut answer.error_code, &mut answer.records)].into_iter());
    answer.error_code != 0 || answer.records.as_ref().is_some_and(|records| !records.is_empty())
}

/// Gives a partition of a name that has moved its visible offsets, and cuts it off at the span's end.
fn show(data: &mut PartitionData, topic: &Topic, span: Span, cx: &mut Context) {
    let Some(history) = topic.history().filter(|_| data.error_code == 0) else { return };
    if let Some(records) = &mut data.records {
        let mut len = 0;
        for batch in batches(records).flatten().take_while(|batch| batch.base_offset() < span.to) {
            cx.patches.push(batch.with_base_offset(batch.base_offset().saturating_add(span.base)));
            len += batch.len();
        }
        if len == 0 && crate::kafka::batch::is_older_format(records) {
            data.error_code = cx.refuse(&topic.client, crate::policy::Refusal::OlderFormat).code();
        }
        records.truncate(len);
    }
    for aborted in data.aborted_transactions.iter_mut().flatten() {
        aborted.first_offset = aborted.first_offset.saturating_add(span.base);
    }
    for end in [&mut data.high_watermark, &mut data.last_stable_offset]
        .into_iter()
        .filter(|end| **end >= 0)
    {
        *end = span.to_visible(*end);
    }
    let oldest = history.locate(data.partition_index, 0).map(|(_, oldest)| oldest.visible_start());
    data.log_start_offset = oldest.unwrap_or(span.to_visible(data.log_start_offset));
}

/// Takes a topic of the broker's response, which is mapped but for its partitions.
pub(in crate::session::rewrite) fn response(
    entry: &mut FetchableTopicResponse,
    topic: &Topic,
    cx: &mut Context,
) {
    for answer in &mut entry.partitions {
        let (twin, span) = (
            Twin { partition: answer.partition_index, cluster: cx.view.cluster },
            topic.span(answer.partition_index),
        );
        show(answer, topic, span, cx);
        answer.partition_index = cx.view.show_near(twin.partition);
        if answer.error_code != E::OffsetOutOfRange.code() {
            continue;
        }
        let partition = (topic.cluster.clone(), twin.partition);
        let log_start = cx.found.and_then(|found| found.log_starts.get(&partition));
        cx.want(|lookup| lookup.log_starts.push(partition));
        if log_start.is_none_or(|start| {
            cx.state.side.skip(topic, twin, span.visible_start()..span.to_visible(*start))
        }) {
            *answer = empty(answer.partition_index, -1);
        }
    }
}
