//! Fetch.

use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchTopic, ForgottenTopic};
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use super::context::Context;
use super::fetch_session::FetchSession;
use super::nodes::readdress_hints;
use super::topics::{each, entries};
use super::verdict::{Rewrite, Verdict};
use super::{side, starts, topics, twins};
use crate::kafka::batch::batches;
use crate::policy::{Refusal, Right};
use crate::throttle::Direction;
use crate::topics::Topic;

/// Clients ask for 50 MiB by default, and a response is held whole. A broker still sends one batch
/// that is larger.
const MAX_FETCH_BYTES: u64 = 8 << 20;

entries! {
    FetchTopic {
        name: topic, id: topic_id, epochs: partitions[current_leader_epoch, last_fetched_epoch],
    }
    ForgottenTopic { name: topic, id: topic_id, }
    FetchableTopicResponse { name: topic, id: topic_id, }
}

impl Rewrite for FetchRequest {
    fn request(&mut self, cx: &mut Context, local: &mut FetchResponse) -> Verdict {
        let session =
            cx.state.fetch_session.as_ref().filter(|own| own.id != 0 && own.id == self.session_id);
        let (is_known, is_incremental) = (session.is_some(), self.session_epoch > 0);
        if is_incremental && !session.is_some_and(|own| own.has_room_for(self)) {
            return end_session(cx, local);
        }
        self.cluster_id = None;
        if !is_known {
            self.session_id = 0;
        }
        if !is_incremental {
            self.forgotten_topics_data.clear();
        }
        let as_replica = self.replica_id.0 >= 0 || self.replica_state.replica_id.0 >= 0;
        let refusal = as_replica.then(|| cx.refuse("", Refusal::WrongRangeForTopic(AS_REPLICA)));
        (self.replica_id, self.replica_state) = ((-1).into(), Default::default());
        let id_check = refusal.map_or(Ok(()), Err);

        if (cx.view.is_idle() || twins::awaits_coordinator(cx)) && !is_incremental {
            cx.long_poll(self.max_wait_ms);
            for entry in &mut self.topics {
                let refusal =
                    id_check.clone().and_then(|()| topics::resolve(cx, entry, Right::Read)).err();
                local.responses.push(answer(entry, refusal.as_ref(), cx.view.is_idle()));
            }
            return Verdict::Answer;
        }
        let mut topics = Vec::new();
        let note = |cx: &mut Context, entry: &mut FetchTopic, topic: &Arc<Topic>| {
            starts::note_fetches(cx, topic, &entry.partitions);
            topics.push(topic.clone());
            Ok(())
        };
        local.responses =
            topics::admit_if(cx, &mut self.topics, Right::Read, &id_check, note, |entry, why| {
                answer(entry, Some(why), false)
            });
        let reads_aside = topics.iter().any(|topic| cx.view.reads_aside(topic));
        let passes_whole = local.responses.is_empty() && !reads_aside;
        let (mut forgotten, named) = (Vec::new(), topics.len());
        if is_incremental {
            let rest = (passes_whole && id_check.is_ok())
                .then(|| resume(self, cx, &mut forgotten))
                .flatten();
            let Some(rest) = rest else { return end_session(cx, local) };
            topics.extend(rest);
        }
        start_read(cx, &topics, &mut self.min_bytes, &mut self.max_bytes);
        let is_paused = cx.paused_until(Direction::Consume).is_some();
        if is_paused || !passes_whole || (!is_incremental && named == 0) {
            self.session_epoch = -1;
        }
        if !cx.is_waiting() {
            keep_session(self, [&topics[..named], &forgotten], cx);
        }
        if is_paused {
            // Java takes an answer that lacks its partitions only if it has none, and a pause.
            *local = FetchResponse::default().with_throttle_time_ms(1);
            cx.throttle(Direction::Consume, &mut local.throttle_time_ms);
            return Verdict::Answer;
        }
        if reads_aside {
            return side::fetch::request(self, &topics, local, cx);
        }
        if self.session_id != 0 && passes_whole {
            Verdict::Forward
        } else {
            Verdict::for_rest(&self.topics)
        }
    }

    fn response(response: &mut FetchResponse, local: &FetchResponse, cx: &mut Context) {
        topics::reveal_with(cx, &mut response.responses, |cx, entry, topic| {
            if cx.view.is_movable(&topic) {
                for partition in &mut entry.partitions {
                    partition.current_leader = Default::default();
                    partition.diverging_epoch = Default::default();
                }
            }
            if cx.view.reads_aside(&topic) {
                side::fetch::response(entry, &topic, cx);
            }
            let partitions = entry.partitions.iter_mut();
            deliver(
                cx,
                cx.view.cluster,
                topic,
                partitions.map(|p| (&mut p.error_code, &mut p.records)),
            );
        });
        readdress_hints!(cx, response.node_endpoints);
        topics::merge(&mut response.responses, local.responses.clone(), |topic| {
            &mut topic.partitions
        });
        if !cx.is_waiting() {
            cx.state
                .fetch_session
                .take_if(|own| !own.note_answer(cx.request.correlation_id, response));
        }
        cx.charge(Direction::Consume);
        cx.throttle(Direction::Consume, &mut response.throttle_time_ms);
    }
}

fn end_session(cx: &mut Context, local: &mut FetchResponse) -> Verdict {
    if !cx.is_waiting() {
        cx.state.fetch_session = None;
    }
    *local = FetchResponse::default().with_error_code(ResponseError::FetchSessionIdNotFound.code());
    Verdict::Answer
}

/// Maps the topics to forget. Gives the session's topics, if each is still what it was and may be read.
fn resume(
    request: &mut FetchRequest,
    cx: &mut Context,
    forgotten: &mut Vec<Arc<Topic>>,
) -> Option<Vec<Arc<Topic>>> {
    let known = Vec::from_iter(cx.state.fetch_session.as_ref()?.topics().cloned());
    let current = known.into_iter().map(|before| {
        let topic = cx.directory().by_client_name(&before.client).ok()??;
        let is_same = (&topic.cluster, topic.id) == (&before.cluster, before.id)
            && cx.view.shown_topic_id(&topic, topic.id)
                == cx.view.shown_topic_id(&before, before.id);
        let passes = is_same
            && !cx.view.is_idle()
            && !cx.view.reads_aside(&topic)
            && cx.view.check_topic(&topic, Right::Read).is_ok();
        (passes && cx.check_served(&topic).is_ok()).then_some(topic)
    });
    let current = current.collect::<Option<_>>()?;
    for entry in &mut request.forgotten_topics_data {
        let topic = topics::resolve(cx, entry, Right::Read).ok()?;
        topics::rename(cx, entry, &topic);
        forgotten.push(topic);
    }
    Some(current)
}

/// Does to the connection's session what the broker will.
fn keep_session(request: &FetchRequest, [added, forgotten]: [&[Arc<Topic>]; 2], cx: &mut Context) {
    let mut session = match (request.session_epoch, cx.state.fetch_session.take()) {
        (0, _) => FetchSession::opened_by(cx.request.correlation_id),
        (1.., Some(session)) => session,
        _ => return,
    };
    session.apply(request, added, forgotten);
    cx.state.fetch_session = Some(session);
}

const AS_REPLICA: &str = "a fetch with a replica id is for brokers, and reads uncommitted records";

/// An empty log ends where the client stands. Any other answer does not tell it the end.
fn answer(entry: &FetchTopic, refusal: Option<&Refusal>, is_empty: bool) -> FetchableTopicResponse {
    let partitions = each(&entry.partitions, |partition| {
        let end = if is_empty && refusal.is_none() { partition.fetch_offset } else { -1 };
        PartitionData::default()
            .with_partition_index(partition.partition)
            .with_error_code(refusal.map_or(0, Refusal::code))
            .with_high_watermark(end)
            .with_last_stable_offset(end)
            .with_log_start_offset(end.min(0))
    });
    let answer = FetchableTopicResponse::default().with_topic(entry.topic.clone());
    answer.with_topic_id(entry.topic_id).with_partitions(partitions)
}

/// Notes a read, and keeps its size to about a second of the client's quota.
pub(super) fn start_read(
    cx: &mut Context,
    topics: &[Arc<Topic>],
    min_bytes: &mut i32,
    max_bytes: &mut i32,
) {
    if cx.is_waiting() {
        return;
    }
    topics.iter().for_each(|topic| cx.note_use(topic, true));
    let share =
        cx.state.payer(cx.view).read_share(topics.iter().map(|topic| &*topic.namespace), cx.now);
    *max_bytes = (*max_bytes).min(share.unwrap_or(u64::MAX).clamp(1, MAX_FETCH_BYTES) as i32);
    *min_bytes = (*min_bytes).min(*max_bytes);
}

/// Counts a topic's records, or withholds them if the right to read has gone in the meantime.
pub(super) fn deliver<'p>(
    cx: &mut Context,
    cluster: usize,
    topic: Arc<Topic>,
    partitions: impl Iterator<Item = (&'p mut i16, &'p mut Option<Bytes>)>,
) {
    let refusal = cx.latest.check_topic(&topic, Right::Read).err();
    let mut counts = [0; 2];
    for (error_code, records) in partitions {
        if let Some(why) = &refusal {
            (*error_code, *records) = (why.code(), Some(Bytes::new()));
        }
        // The client drops a cut-off last batch and fetches it again, so it does not count.
        for batch in batches(records.as_deref().unwrap_or_default()).flatten() {
            counts = [counts[0] + batch.len() as u64, counts[1] + batch.record_count()];
        }
    }
    cx.count(cluster, topic, Direction::Consume, counts);
}
