//! Sees to it that a producer's earliest batch is the first that a broker gets under a new id.
//!
//! A broker starts an unknown id at whatever sequence comes first, and refuses earlier ones for
//! good. Java then repeats the earlier batch until it expires, franz-go stores the later twice, and
//! librdkafka takes the later one's acknowledgement for both.
//!
//! A later batch comes first if the earlier one went to a stale leader, was lost with a connection,
//! or was refused just before the partition became writable.
//!
//! So a stream's first batch on a connection goes alone, and one that may be ahead of its turn is
//! sent back. Clients retry from their earliest batch, so a sequence that does not rise is safe.

use foldhash::HashMap;
use kafka_protocol::ResponseError as E;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::kafka::batch::Numbering;
use crate::session::progress::{Progress, Stream};
use crate::topics::Topic;

/// Clients choose their ids, so a connection that has seen this many starts afresh.
const MAX_STREAMS: usize = 1 << 14;

/// A partition of a name, as a hash.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Place(u64);

impl Place {
    pub fn of(topic: &Topic, partition: i32) -> Self {
        Self(xxh3_64_with_seed(topic.client.as_bytes(), partition as u64))
    }
}

/// An idempotent batch, under the id that its client gave it.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    place: Place,
    stream: Stream,
    sequence: i32,
    next: i32,
}

impl Turn {
    pub fn new(place: Place, numbering: Numbering) -> Self {
        let Numbering { producer_id, epoch, sequence, next } = numbering;
        let seed = place.0.wrapping_add(epoch as u64);
        let stream = Stream(xxh3_64_with_seed(&producer_id.to_le_bytes(), seed));
        Self { place, stream, sequence, next }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    /// The broker knows the id, and keeps the order itself.
    Known,
    /// This sequence was the last to be turned down.
    Refused(i32),
}

#[derive(Default)]
pub(super) struct Order {
    streams: HashMap<Stream, Standing>,
    /// The correlation id of an unanswered request with a stream that is not known.
    trial: Option<i32>,
}

impl Order {
    pub fn held(&self) -> usize {
        self.streams.capacity() * size_of::<(Stream, Standing)>()
    }

    pub fn is_empty(&self) -> bool {
        self.streams.is_empty()
    }

    pub fn awaits_broker(&self) -> bool {
        self.trial.is_some()
    }

    /// `has_moved` says that the name has lately changed logs, so that the id may be new to the
    /// broker although the producer is not.
    pub fn admits(&self, turn: Turn, has_moved: bool, progress: &Progress) -> bool {
        let is_in_turn = match self.streams.get(&turn.stream) {
            Some(Standing::Known) => true,
            Some(Standing::Refused(last)) => turn.sequence <= *last,
            // An earlier batch may have gone to the former leader, on another connection.
            None => turn.sequence == 0 || !(has_moved || progress.is_waiting(turn.stream)),
        };
        is_in_turn || progress.has_reached(turn.stream, turn.sequence)
    }

    pub fn sent(&mut self, request: i32, turns: &[Turn], progress: &Progress) {
        for turn in turns {
            if !self.is_known(turn) {
                self.trial = Some(request);
                progress.wait_for(turn.stream, turn.sequence);
            }
        }
    }

    /// The client is told to send this batch again.
    pub fn refused(&mut self, turn: Turn, progress: &Progress) {
        self.note(turn, Standing::Refused(turn.sequence));
        progress.wait_for(turn.stream, turn.sequence);
    }

    pub fn answered(
        &mut self,
        request: i32,
        turns: &[Turn],
        errors: &HashMap<Place, E>,
        progress: &Progress,
    ) {
        let is_trial = self.trial.take_if(|trial| *trial == request).is_some();
        for turn in turns {
            let error = errors.get(&turn.place);
            if error.is_none() {
                progress.advance(turn.stream, turn.next);
            }
            match error {
                _ if !is_trial || self.is_known(turn) => {}
                None | Some(E::OutOfOrderSequenceNumber | E::DuplicateSequenceNumber) => {
                    self.note(*turn, Standing::Known);
                }
                Some(_) => self.refused(*turn, progress),
            }
        }
    }

    fn is_known(&self, turn: &Turn) -> bool {
        self.streams.get(&turn.stream) == Some(&Standing::Known)
    }

    fn note(&mut self, turn: Turn, standing: Standing) {
        if self.streams.len() >= MAX_STREAMS {
            self.streams.clear();
        }
        self.streams.insert(turn.stream, standing);
    }
}
