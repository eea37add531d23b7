//! What one connection has learnt of a producer, for the replica's other connections.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;

use super::mapped_id::{MappedId, issued_id};

/// Clients choose their ids. When the newer half is full, the older is forgotten: a producer that
/// is not in the table is looked up, or has a batch sent back once.
const HALF: usize = 28_000;

/// One producer's batches to one partition of a name, in one epoch, as a 128-bit hash.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct StreamKey(pub [u64; 2]);

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Progress {
    /// What `alternative`, `is_stored` and `without_id` are about.
    pub id: MappedId,
    pub alternative: u8,
    /// The broker has a batch under that id, and keeps the order from there on.
    pub is_stored: bool,
    /// The sequence at which the broker started the id, if that was seen.
    pub first: Option<i32>,
    /// The batch that goes to the broker with no producer id.
    pub without_id: Option<i32>,
    /// The sequence after the last acknowledged batch, under any id.
    pub next: Option<i32>,
    /// The first batch that was sent back on the connection that last sent one back.
    pub sent_back: Option<i32>,
}

impl Progress {
    /// What still holds if the stream goes under `id` now.
    pub fn under(self, id: MappedId) -> Self {
        let Self { next, sent_back, .. } = self;
        if self.id == id { self } else { Self { id, next, sent_back, ..Self::default() } }
    }
}

#[derive(Default)]
pub(crate) struct ProducerTable {
    halves: Mutex<[HashMap<StreamKey, Progress>; 2]>,
    next_id: AtomicU64,
    may_be_behind: AtomicBool,
}

impl ProducerTable {
    /// `seed` is random, so that no two processes issue the same ids.
    pub fn new(seed: u64) -> Self {
        Self { next_id: seed.into(), ..Self::default() }
    }

    /// An id for a producer on a range that fails over.
    pub fn issue_id(&self) -> i64 {
        issued_id(self.next_id.fetch_add(4, Ordering::Relaxed))
    }

    /// Whether another replica may have made a switch or a re-point that this one has not read yet.
    pub fn set_may_be_behind(&self, may_be: bool) {
        self.may_be_behind.store(may_be, Ordering::Relaxed);
    }

    pub(super) fn may_be_behind(&self) -> bool {
        self.may_be_behind.load(Ordering::Relaxed)
    }

    pub(super) fn get(&self, key: StreamKey) -> Progress {
        let halves = self.halves.lock().unwrap_or_else(PoisonError::into_inner);
        halves.iter().find_map(|half| half.get(&key)).copied().unwrap_or_default()
    }

    pub(super) fn change(&self, key: StreamKey, change: impl FnOnce(&mut Progress)) {
        let [newer, older] = &mut *self.halves.lock().unwrap_or_else(PoisonError::into_inner);
        if newer.len() >= HALF {
            *older = std::mem::take(newer);
        }
        change(newer.entry(key).or_insert_with(|| older.remove(&key).unwrap_or_default()));
    }
}
