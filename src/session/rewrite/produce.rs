//! Produce.

use foldhash::HashMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::entry::{each, entries};
use super::ids::Id;
use super::nodes::readdress_hints;
use super::order::{Place, Turn};
use super::{Context, Rewrite, Verdict};
use crate::kafka::batch::{Batch, batches};
use crate::policy::{Direction, Refusal, Right};
use crate::session::Role;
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
        let gate = id.map_or(Ok(()), |id| cx.admit_id(Id::Transaction, &mut id.0));
        // With acks=0 the client would not hear that it is to send a batch again.
        let (is_answered, mut sent_back) = (self.acks != 0, Vec::new());
        self.topic_data.retain_mut(|entry| {
            let refused = match gate.clone().and_then(|()| cx.resolve(entry, Right::Write)) {
                Err(why) => each(&std::mem::take(&mut entry.partition_data), |p| refusal(p, &why)),
                Ok(topic) => {
                    cx.await_handover(&topic);
                    let (mut refused, mut counts) = (Vec::new(), [0; 2]);
                    entry.partition_data.retain(|partition| {
                        let passed = check(partition, cx).and_then(|records| {
                            if is_answered {
                                take_turn(records, &topic, partition.index, &mut sent_back, cx)?;
                            }
                            pass(records, &topic, &mut counts, cx);
                            Ok(())
                        });
                        let passed = passed.map_err(|why| cx.refuse(&topic.client, why));
                        passed.map_err(|why| refused.push(refusal(partition, &why))).is_ok()
                    });
                    answer(entry, std::mem::take(&mut refused), local);
                    cx.rename(entry, &topic);
                    cx.note_use(&topic, holds);
                    cx.count(topic, Direction::Produce, counts);
                    refused
                }
            };
            answer(entry, refused, local);
            !entry.partition_data.is_empty()
        });
        if !cx.is_waiting() {
            let (order, progress) = (&mut cx.memory.order, &cx.latest.world.progress);
            sent_back.into_iter().for_each(|turn| order.refused(turn, progress));
            order.sent(cx.note.correlation_id, &cx.note.turns, progress);
        }
        if cx.memory.hold.is_returning() && !is_answered {
            cx.not_before = cx.paused_until(Direction::Produce);
        }
        cx.charge(Direction::Produce);
        match (self.acks, local.responses.is_empty(), self.topic_data.is_empty()) {
            (0, true, _) => Verdict::ForwardSilently,
            (0, false, false) => Verdict::ForwardAndClose,
            (0, false, true) => Verdict::Close,
            _ => Verdict::for_rest(&self.topic_data),
        }
    }

    fn response(response: &mut ProduceResponse, local: &ProduceResponse, cx: &mut Context) {
        let mut errors = HashMap::default();
        cx.reveal_with(&mut response.responses, |cx, entry, topic| {
            for partition in &mut entry.partition_responses {
                let code = partition.error_code;
                cx.scrub(code, &mut partition.error_message, Some(&topic));
                for record in &mut partition.record_errors {
                    cx.scrub(code, &mut record.batch_index_error_message, Some(&topic));
                }
                if cx.scope.is_movable(&topic) {
                    partition.current_leader = Default::default();
                }
                if let Some(error) = ResponseError::try_from_code(code) {
                    errors.insert(Place::of(&topic, partition.index), error);
                }
            }
        });
        if cx.scope.role == Role::Failover {
            response.node_endpoints.clear();
        }
        readdress_hints!(cx, response.node_endpoints);
        if !cx.is_waiting() {
            let (note, progress) = (&cx.note, &cx.latest.world.progress);
            cx.memory.order.answered(note.correlation_id, &note.turns, &errors, progress);
        }

        if !local.responses.is_empty() {
            merge(&mut response.responses, &local.responses);
        }
        cx.throttle(Direction::Produce, &mut response.throttle_time_ms);
    }
}

/// Clients expect a topic once, even if some of its partitions were refused.
fn merge(topics: &mut Vec<TopicProduceResponse>, refused: &[TopicProduceResponse]) {
    let key = |topic: &TopicProduceResponse| (topic.name.clone(), topic.topic_id);
    let places: HashMap<_, _> = topics.iter().map(key).zip(0..).collect();
    for topic in refused {
        match places.get(&key(topic)).and_then(|place: &usize| topics.get_mut(*place)) {
            Some(entry) => entry.partition_responses.extend(topic.partition_responses.clone()),
            None => topics.push(topic.clone()),
        }
    }
}

/// A partition's records, if they are whole batches within the limits.
fn check<'a>(partition: &'a PartitionProduceData, cx: &Context) -> Result<&'a [u8], Refusal> {
    let records = partition.records.as_deref().filter(|records| !records.is_empty());
    let records = records.ok_or(Refusal::BadBatch)?;
    batches(records)
        .try_for_each(|batch| cx.limits().check_batch(batch.or(Err(Refusal::BadBatch))?))?;
    Ok(records)
}

/// Fails if the client is to send the records again. A broker takes one batch for a partition.
fn take_turn(
    records: &[u8],
    topic: &Topic,
    partition: i32,
    sent_back: &mut Vec<Turn>,
    cx: &mut Context,
) -> Result<(), Refusal> {
    let first = batches(records).flatten().next();
    let numbering = first.and_then(Batch::numbering);
    if numbering.is_some() {
        cx.memory.hold.note_idempotence();
    }
    let is_replaced = first.and_then(|batch| id_to_replace(batch, topic, cx)).is_some();
    // Under any id, a batch must not pass one that a quota has sent back.
    let is_watched = is_replaced || cx.memory.hold.is_returning() || !cx.memory.order.is_empty();
    let turn = numbering.filter(|_| is_watched);
    let turn = turn.map(|numbering| Turn::new(Place::of(topic, partition), numbering));
    let world = &cx.latest.world;
    let has_moved = is_replaced && cx.scope.has_moved_since(world.settled, topic);
    let refusal = if cx.memory.hold.is_returning() {
        Refusal::Backlog
    } else if turn.is_some_and(|turn| !cx.memory.order.admits(turn, has_moved, &world.progress)) {
        Refusal::OutOfTurn
    } else {
        cx.note.turns.extend(turn);
        return Ok(());
    };
    sent_back.extend(turn);
    Err(refusal)
}

/// Adds the batches to `counts`, and patches their producer ids if need be.
fn pass(records: &[u8], topic: &Topic, counts: &mut [u64; 2], cx: &mut Context) {
    counts[0] += records.len() as u64;
    for batch in batches(records).flatten() {
        counts[1] += batch.record_count();
        if let Some(id) = id_to_replace(batch, topic, cx) {
            cx.patches.push(batch.with_producer_id(stand_in(id, topic, cx.scope.activation())));
        }
    }
}

/// A transaction's id is its coordinator's, and stays.
fn id_to_replace(batch: Batch, topic: &Topic, cx: &Context) -> Option<i64> {
    batch.producer_id().filter(|_| cx.scope.is_movable(topic) && !batch.is_transactional())
}

/// The producer id that the broker sees. It is new after each switch and each re-point: a broker
/// accepts any first sequence from a new producer, but a gap from a known one kills librdkafka.
fn stand_in(id: i64, topic: &Topic, activation: Option<u64>) -> i64 {
    let revision = topic.mask.map_or(0, |mask| mask.revision);
    let numbers = [id as u64, revision, activation.unwrap_or(u64::MAX)].map(u64::to_le_bytes);
    let seed = xxh3_64_with_seed(numbers.as_flattened(), 0);
    // Bit 62 keeps it clear of the ids that clusters issue, which count up from 0.
    (xxh3_64_with_seed(topic.client.as_bytes(), seed) >> 2 | 1 << 62) as i64
}

fn refusal(partition: &PartitionProduceData, why: &Refusal) -> PartitionProduceResponse {
    PartitionProduceResponse::default()
        .with_index(partition.index)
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
