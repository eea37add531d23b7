//! Sees to it that a producer's earliest batch is the first that a broker gets under a mapped id.
//!
//! A broker starts an unknown id at whatever sequence comes first, and refuses earlier ones for
//! good. Java then repeats the earlier batch until it expires, franz-go stores the later twice, and
//! librdkafka takes the later one's acknowledgement for both. A later batch comes first if the
//! earlier one went to a stale leader, was lost with a connection, or was refused.
//!
//! So a stream's first batch on a connection goes alone, and only if it is known to be the
//! earliest. Any other is sent back: clients retry from their earliest batch.
//!
//! - A first batch passes if it has sequence 0, follows the last one that this replica saw
//!   acknowledged, or is a retry. Otherwise DescribeProducers tells whether it continues what the
//!   leader has. If not, it is sent back once.
//! - If the broker refuses it, the batches behind it are sent back too.
//! - A broker may know the id with a gap, because a replica has lost its state or has not heard of
//!   a switch. The batch is then sent back, and goes under another id.
//! - A batch that the old log stored, but whose acknowledgement was lost, may come after the next
//!   one. It is stored with no producer id.

use std::sync::Arc;

use foldhash::HashMap;
use kafka_protocol::ResponseError as E;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

use super::mapped_id::MappedId;
use super::table::{ProducerTable, Progress, StreamKey};
use crate::kafka::batch::Numbering;

/// Clients choose their ids, so a connection that has seen this many starts afresh.
const MAX_STREAMS: usize = 1 << 14;
/// More records than a producer has in flight to a partition.
const IN_FLIGHT: i32 = 1 << 24;
const NO_PRODUCER_ID: i64 = -1;

/// A partition of a name, as a hash.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PartitionKey(u64);

impl PartitionKey {
    pub fn new(name: &str, partition: i32) -> Self {
        Self(xxh3_64_with_seed(name.as_bytes(), partition as u64))
    }
}

/// An idempotent batch as its client numbered it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct BatchSequence {
    pub partition: PartitionKey,
    stream: StreamKey,
    numbering: Numbering,
    /// Nothing for a batch that keeps its id. It is tracked only behind one that was sent back.
    id: Option<MappedId>,
}

impl BatchSequence {
    pub fn new(partition: PartitionKey, numbering: Numbering, id: Option<MappedId>) -> Self {
        let producer = [numbering.producer_id, numbering.epoch.into()].map(i64::to_le_bytes);
        let hash = xxh3_128_with_seed(producer.as_flattened(), partition.0);
        Self { partition, stream: StreamKey([hash as u64, (hash >> 64) as u64]), numbering, id }
    }
}

/// One producer of a partition, as DescribeProducers gives it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ProducerState {
    pub id: i64,
    pub epoch: i32,
    pub last_sequence: i32,
}

/// What the partition's leader has said of its producers.
#[derive(Clone, Copy)]
pub(crate) enum Answer<'a> {
    NotAsked,
    Unavailable,
    Producers(&'a [ProducerState]),
}

pub(crate) enum Admission {
    Pass(SentBatch),
    SendBack,
    AskLeader,
}

/// A batch on its way to the broker.
#[derive(Debug, Clone, Copy)]
pub(crate) struct SentBatch {
    pub batch: BatchSequence,
    /// The producer id to write into it, if any.
    pub producer_id: Option<i64>,
    /// Nothing if the broker has stored an earlier batch of the stream from this connection.
    first_on_connection: Option<Progress>,
}

/// What becomes of the broker's answer to a batch.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Deliver,
    /// The client is to send it again, and it will then go under another id or none.
    SendBack,
    AskLeader,
    /// Every id was refused, and the leader does not say why.
    NoIdAccepted,
}

#[derive(Clone, Copy)]
enum Stream {
    /// The broker knows the id, and keeps the order itself.
    Stored { producer_id: Option<i64>, next: i32 },
    /// This sequence was the last to be sent back or refused.
    Refused(i32),
}

/// One for each connection.
pub(crate) struct FirstBatchGuard {
    table: Arc<ProducerTable>,
    streams: HashMap<StreamKey, Stream>,
    /// The correlation id of an unanswered request that holds a first batch.
    trial: Option<i32>,
}

impl FirstBatchGuard {
    pub fn new(table: Arc<ProducerTable>) -> Self {
        Self { table, streams: HashMap::default(), trial: None }
    }

    pub fn held(&self) -> usize {
        self.streams.capacity() * size_of::<(StreamKey, Stream)>()
    }

    pub fn is_empty(&self) -> bool {
        self.streams.is_empty()
    }

    /// If true, the next request waits for the answer to a first batch.
    pub fn awaits_broker(&self) -> bool {
        self.trial.is_some()
    }

    /// Changes nothing, since the request may have to wait and come again.
    pub fn admit(&self, batch: BatchSequence, answer: Answer) -> Admission {
        let sequence = batch.numbering.sequence;
        let refused = match self.streams.get(&batch.stream) {
            Some(&Stream::Stored { producer_id, .. }) => {
                return Admission::Pass(SentBatch {
                    batch,
                    producer_id,
                    first_on_connection: None,
                });
            }
            Some(Stream::Refused(last)) if sequence > *last => return Admission::SendBack,
            known => known.is_some(),
        };
        let mut progress = self.table.get(batch.stream).under(batch.id.unwrap_or_default());
        let is_earliest = refused
            || sequence == 0
            || [progress.next, progress.sent_back].contains(&Some(sequence));
        match (batch.id, answer) {
            (None, _) if !is_earliest && progress.sent_back.is_some_and(|at| sequence > at) => {
                return Admission::SendBack;
            }
            (None, _) => {}
            _ if is_earliest || progress.is_stored => {}
            (_, Answer::NotAsked) => return Admission::AskLeader,
            (Some(id), _) => match continued(id, batch.numbering, answer) {
                Some(index) => (progress.alternative, progress.is_stored) = (index, true),
                None => return Admission::SendBack,
            },
        }
        let producer_id = batch.id.map(|id| match progress.without_id == Some(sequence) {
            true => NO_PRODUCER_ID,
            false => id.alternative(progress.alternative),
        });
        Admission::Pass(SentBatch { batch, producer_id, first_on_connection: Some(progress) })
    }

    pub fn sent(&mut self, correlation_id: i32, batches: &[SentBatch]) {
        if batches.iter().any(|sent| sent.first_on_connection.is_some()) {
            self.trial = Some(correlation_id);
        }
    }

    /// The client is told to send this batch again.
    pub fn sent_back(&mut self, batch: BatchSequence) {
        let sequence = batch.numbering.sequence;
        let before = self.note(batch.stream, Stream::Refused(sequence));
        if !matches!(before, Some(Stream::Refused(last)) if last < sequence) {
            self.table.change(batch.stream, |progress| progress.sent_back = Some(sequence));
        }
    }

    /// Changes nothing: see [`Self::answered`].
    pub fn judge(&self, sent: &SentBatch, error: Option<E>, answer: Answer) -> Outcome {
        self.remedy(sent, error, answer).map_or_else(|outcome| outcome, |_| Outcome::SendBack)
    }

    pub fn answered(
        &mut self,
        correlation_id: i32,
        sent: &SentBatch,
        error: Option<E>,
        answer: Answer,
    ) {
        self.trial.take_if(|trial| *trial == correlation_id);
        let (batch, next) = (sent.batch, sent.batch.numbering.next);
        if let Ok(progress) = self.remedy(sent, error, answer) {
            self.table.change(batch.stream, |known| *known = progress);
            return self.sent_back(batch);
        }
        match (error, sent.first_on_connection) {
            (None, None) => {
                if let Some(Stream::Stored { next: known, .. }) =
                    self.streams.get_mut(&batch.stream)
                {
                    *known = next;
                }
            }
            (None, Some(mut progress)) => {
                (progress.next, progress.sent_back) = (Some(next), None);
                if sent.producer_id == Some(NO_PRODUCER_ID) {
                    self.streams.remove(&batch.stream);
                } else {
                    let sequence = Some(batch.numbering.sequence);
                    progress.first = if progress.is_stored { progress.first } else { sequence };
                    progress.is_stored = true;
                    self.note(batch.stream, Stream::Stored { producer_id: sent.producer_id, next });
                }
                self.table.change(batch.stream, |known| *known = progress);
            }
            (Some(_), Some(_)) => self.sent_back(batch),
            (Some(_), None) => {}
        }
    }

    /// How a batch that the broker finds out of order can be stored all the same.
    fn remedy(
        &self,
        sent: &SentBatch,
        error: Option<E>,
        answer: Answer,
    ) -> Result<Progress, Outcome> {
        let (Some(E::OutOfOrderSequenceNumber), Some(id)) = (error, sent.batch.id) else {
            return Err(Outcome::Deliver);
        };
        let sequence = sent.batch.numbering.sequence;
        let known = || self.table.get(sent.batch.stream).under(id);
        let progress = sent.first_on_connection.unwrap_or_else(known);
        let without_id = Progress { without_id: Some(sequence), ..progress };
        if progress.is_stored || sent.first_on_connection.is_none() {
            // The client never got the old log's acknowledgement, and the next batch came first.
            let lead = progress.first.map(|first| first.wrapping_sub(sequence) & i32::MAX);
            let is_overtaken = lead.is_some_and(|lead| (1..IN_FLIGHT).contains(&lead));
            return match sent.first_on_connection {
                _ if is_overtaken => Ok(without_id),
                // The producer may have gone on elsewhere while this replica was frozen or cut off.
                Some(_) if self.table.may_be_behind() => {
                    Ok(Progress { is_stored: false, ..progress })
                }
                _ => Err(Outcome::Deliver),
            };
        }
        match answer {
            Answer::NotAsked => Err(Outcome::AskLeader),
            // From Kafka 4.5, a partition that has never held a record takes only sequence 0.
            Answer::Producers(all) if all.iter().all(|p| Some(p.id) != sent.producer_id) => {
                Ok(without_id)
            }
            _ if progress.alternative + 1 == MappedId::ALTERNATIVES => Err(Outcome::NoIdAccepted),
            _ => Ok(Progress { alternative: progress.alternative + 1, ..progress }),
        }
    }

    fn note(&mut self, key: StreamKey, stream: Stream) -> Option<Stream> {
        if self.streams.len() >= MAX_STREAMS {
            self.streams.clear();
        }
        self.streams.insert(key, stream)
    }
}

/// The producers of a closed connection go on where they were, perhaps in another log.
impl Drop for FirstBatchGuard {
    fn drop(&mut self) {
        for (key, stream) in &self.streams {
            if let Stream::Stored { producer_id: Some(_), next } = stream {
                self.table.change(*key, |progress| progress.next = Some(*next));
            }
        }
    }
}

/// The alternative under which the broker has everything before this batch.
fn continued(id: MappedId, numbering: Numbering, answer: Answer) -> Option<u8> {
    let Answer::Producers(all) = answer else { return None };
    let find = |index| Some((index, all.iter().find(|p| p.id == id.alternative(index))?));
    let (index, known) = (0..MappedId::ALTERNATIVES).rev().find_map(find)?;
    let is_next = numbering.sequence == known.last_sequence.wrapping_add(1) & i32::MAX;
    let is_repeat = numbering.next == known.last_sequence.wrapping_add(1) & i32::MAX;
    (known.epoch == i32::from(numbering.epoch) && (is_next || is_repeat)).then_some(index)
}

#[cfg(test)]
mod tests;
