//! Produce.

use foldhash::HashMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};

use super::context::Context;
use super::ids::Id;
use super::nodes::readdress_hints;
use super::topics::{each, entries};
use super::verdict::{Rewrite, Verdict};
use super::{ids, messages, topics, twins};
use crate::kafka::Patch;
use crate::kafka::batch::{Batch, batches};
use crate::policy::{Limits, Refusal, Right};
use crate::producer::{Admission, Answer, BatchSequence, MappedId, Outcome, PartitionKey};
use crate::throttle::Direction;
use crate::topics::Topic;

entries! {
    TopicProduceData { name: name, id: topic_id, }
    TopicProduceResponse { name: name, id: topic_id, }
}

impl Rewrite for ProduceRequest {
    fn request(&mut self, cx: &mut Context, local: &mut ProduceResponse) -> Verdict {
        let id = self.transactional_id.as_mut();
        // A transaction has registered the topic that the name leads to, and its producer id cannot
        // be replaced. So it holds a re-point, as a read does.
        let holds = id.is_some();
        let id_check = id.map_or(Ok(()), |id| ids::admit(cx, Id::Transaction, &mut id.0));
        cx.state.has_produced = true;
        if cx.view.holds_producers() {
            cx.want(|lookup| lookup.barrier = true);
        }
        // With acks=0 the client would not hear that it is to send a batch again.
        let (is_answered, mut sent_back) = (self.acks != 0, Vec::new());
        self.topic_data.retain_mut(|entry| {
            let refused = match id_check
                .clone()
                .and_then(|()| topics::resolve(cx, entry, Right::Write))
            {
                Err(why) => {
                    each(&std::mem::take(&mut entry.partition_data), |p| refusal(p.index, &why))
                }
                Ok(topic) => {
                    cx.await_barrier(&topic);
                    let (mut refused, mut counts) = (Vec::new(), [0; 2]);
                    entry.partition_data.retain(|partition| {
                        let passed = check(partition, cx.limits(&topic)).and_then(|records| {
                            let guarded = is_answered.then(|| {
                                guard(records, &topic, partition.index, &mut sent_back, cx)
                            });
                            let id = guarded.transpose()?.flatten();
                            pass(records, (&topic, partition.index), id, &mut counts, cx);
                            Ok(())
                        });
                        let passed = passed.map_err(|why| cx.refuse(&topic.client, why));
                        passed.map_err(|why| refused.push(refusal(partition.index, &why))).is_ok()
                    });
                    answer(entry, std::mem::take(&mut refused), local);
                    topics::rename(cx, entry, &topic);
                    match holds {
                        true => cx.note_strict_use(&topic),
                        false => cx.note_use(&topic, false),
                    }
                    cx.count(cx.view.cluster, topic, Direction::Produce, counts);
                    refused
                }
            };
            answer(entry, refused, local);
            !entry.partition_data.is_empty()
        });
        if !cx.is_waiting() {
            sent_back.into_iter().for_each(|batch| cx.state.guard.sent_back(batch));
            cx.state.guard.sent(cx.request.correlation_id, &cx.request.batches);
        }
        if cx.state.throttle.is_returning() && !is_answered {
            cx.not_before = cx.paused_until(Direction::Produce);
        }
        cx.charge(Direction::Produce);
        // A client that obeys this sends a returned batch again only when its pause is over.
        if self.topic_data.is_empty() {
            cx.throttle(Direction::Produce, &mut local.throttle_time_ms);
        }
        match (self.acks, local.responses.is_empty(), self.topic_data.is_empty()) {
            (0, true, _) => Verdict::ForwardSilently,
            (0, false, false) => Verdict::ForwardAndClose,
            (0, false, true) => Verdict::Close,
            _ => Verdict::for_rest(&self.topic_data),
        }
    }

    fn split(&mut self, cx: &mut Context) -> Option<(Self, Vec<Patch>)> {
        cx.view.is_unified().then(|| twins::produce::split(self, cx))?
    }

    fn join(first: &mut ProduceResponse, second: Option<ProduceResponse>, cx: &Context) {
        if cx.view.is_unified() {
            twins::produce::join(first, second, cx);
        }
    }

    fn response(response: &mut ProduceResponse, local: &ProduceResponse, cx: &mut Context) {
        let mut answered = Vec::new();
        topics::reveal_with(cx, &mut response.responses, |cx, entry, topic| {
            for partition in &mut entry.partition_responses {
                let code = partition.error_code;
                messages::scrub(cx, code, &mut partition.error_message, Some(&topic));
                for record in &mut partition.record_errors {
                    messages::scrub(cx, code, &mut record.batch_index_error_message, Some(&topic));
                }
                if cx.view.is_movable(&topic) {
                    partition.current_leader = Default::default();
                }
                if topic.history().is_some() && partition.base_offset >= 0 {
                    let span = topic.span(cx.view.twin_of(partition.index).partition);
                    (partition.base_offset, partition.log_start_offset) =
                        (span.to_visible(partition.base_offset), -1);
                }
                if let Some(error) = ResponseError::try_from_code(code) {
                    answered.push((
                        PartitionKey::new(&topic.client, partition.index),
                        (error, judge(partition, error, &topic, cx)),
                    ));
                }
            }
        });
        if cx.view.fails_over() {
            response.node_endpoints.clear();
        }
        readdress_hints!(cx, response.node_endpoints);
        if !cx.is_waiting() {
            let errors = HashMap::from_iter(answered);
            for sent in &cx.request.batches {
                let (error, answer) = errors.get(&sent.batch.partition).copied().unzip();
                cx.state.guard.answered(
                    cx.request.correlation_id,
                    sent,
                    error,
                    answer.unwrap_or(Answer::NotAsked),
                );
            }
        }

        topics::merge(&mut response.responses, local.responses.clone(), |topic| {
            &mut topic.partition_responses
        });
        cx.throttle(Direction::Produce, &mut response.throttle_time_ms);
    }
}

/// A partition's records, if they are whole batches within the limits.
fn check<'a>(partition: &'a PartitionProduceData, limits: &Limits) -> Result<&'a [u8], Refusal> {
    let records = partition.records.as_deref().filter(|records| !records.is_empty());
    let records = records.ok_or(Refusal::BadBatch)?;
    batches(records).try_for_each(|batch| limits.check_batch(batch.or(Err(Refusal::BadBatch))?))?;
    Ok(records)
}

/// Fails if the client is to send the records again, and else gives their producer id if it is
/// mapped. A broker takes one batch for a partition.
fn guard(
    records: &[u8],
    topic: &Topic,
    partition: i32,
    sent_back: &mut Vec<BatchSequence>,
    cx: &mut Context,
) -> Result<Option<i64>, Refusal> {
    let first = batches(records).flatten().next();
    let (numbering, id) = (
        first.and_then(Batch::numbering),
        first.and_then(|b| mapped_id(b, (topic, partition), cx)),
    );
    if numbering.is_some() {
        cx.state.throttle.note_idempotence();
    }
    // Under any id, a batch must not pass one that a quota has sent back.
    let is_returning = cx.state.throttle.is_returning();
    let numbering =
        numbering.filter(|_| id.is_some() || is_returning || !cx.state.guard.is_empty());
    let batch =
        numbering.map(|n| BatchSequence::new(PartitionKey::new(&topic.client, partition), n, id));
    if is_returning {
        sent_back.extend(batch);
        return Err(Refusal::Backlog);
    }
    let Some(batch) = batch else { return Ok(None) };
    match cx.state.guard.admit(batch, producers(topic, partition, cx)) {
        Admission::Pass(sent) => {
            cx.request.batches.push(sent);
            return Ok(sent.producer_id);
        }
        Admission::SendBack => sent_back.push(batch),
        Admission::AskLeader => ask_leader(topic, partition, cx),
    }
    Err(Refusal::OutOfTurn)
}

/// Turns the broker's error into one that the client retries, if a retry can be stored.
fn judge<'a>(
    answer: &mut PartitionProduceResponse,
    error: ResponseError,
    topic: &Topic,
    cx: &mut Context<'a>,
) -> Answer<'a> {
    let (index, producers) = (answer.index, producers(topic, answer.index, cx));
    let key = PartitionKey::new(&topic.client, index);
    let sent = cx.request.batches.iter().find(|sent| sent.batch.partition == key);
    match sent.map_or(Outcome::Deliver, |sent| cx.state.guard.judge(sent, Some(error), producers)) {
        Outcome::Deliver => {}
        Outcome::AskLeader => ask_leader(topic, index, cx),
        Outcome::SendBack => {
            *answer = refusal(index, &cx.refuse(&topic.client, Refusal::OutOfTurn))
        }
        Outcome::NoIdAccepted => {
            *answer = refusal(index, &cx.refuse(&topic.client, Refusal::FirstSequence))
        }
    }
    producers
}

fn ask_leader(topic: &Topic, partition: i32, cx: &mut Context) {
    let real = (topic.cluster.clone(), cx.view.twin_of(partition).partition);
    cx.want(|lookup| lookup.producers.push(real));
}

fn producers<'a>(topic: &Topic, partition: i32, cx: &Context<'a>) -> Answer<'a> {
    let Some(found) = cx.found else { return Answer::NotAsked };
    let known = found.producers.get(&(topic.cluster.clone(), cx.view.twin_of(partition).partition));
    known.map_or(Answer::Unavailable, |all| Answer::Producers(all))
}

/// Adds the batches to `counts`, and patches their producer ids if need be.
fn pass(
    records: &[u8],
    to: (&Topic, i32),
    id: Option<i64>,
    counts: &mut [u64; 2],
    cx: &mut Context,
) {
    counts[0] += records.len() as u64;
    for batch in batches(records).flatten() {
        counts[1] += batch.record_count();
        let id = id.or_else(|| Some(mapped_id(batch, to, cx)?.alternative(0)));
        cx.patches.extend(id.map(|id| batch.with_producer_id(id)));
    }
}

/// A transaction's id is its coordinator's, and stays.
fn mapped_id(batch: Batch, (topic, partition): (&Topic, i32), cx: &Context) -> Option<MappedId> {
    let id =
        batch.producer_id().filter(|_| cx.view.is_movable(topic) && !batch.is_transactional())?;
    let revision = topic.mask.map_or(0, |mask| mask.revision);
    // Two twins have a sequence each, and one log.
    let id = id ^ i64::from(cx.view.is_unified() && cx.view.twin_of(partition).cluster == 1) << 61;
    Some(MappedId::new(id, &topic.client, revision, cx.view.activation()))
}

fn refusal(partition: i32, why: &Refusal) -> PartitionProduceResponse {
    PartitionProduceResponse::default()
        .with_index(partition)
        .with_error_code(why.code())
        .with_error_message(why.message())
        .with_base_offset(-1)
}

fn answer(
    entry: &TopicProduceData,
    refused: Vec<PartitionProduceResponse>,
    local: &mut ProduceResponse,
) {
    if !refused.is_empty() {
        let answer = TopicProduceResponse::default().with_name(entry.name.clone());
        local
            .responses
            .push(answer.with_topic_id(entry.topic_id).with_partition_responses(refused));
    }
}
