//! How far each idempotent producer has come on each partition, for all connections to see.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const SLOTS: usize = 1 << 15;

/// For each stream, the highest sequence before which the producer has no batch outstanding.
///
/// The table is fixed, since clients choose their ids. A stream that loses its slot to another is
/// forgotten, which costs its producer one retry at worst.
pub(crate) struct Progress(LazyLock<Box<[AtomicU64]>>);

/// One producer's batches to one partition of a name, as a hash.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Stream(pub u64);

impl Default for Progress {
    fn default() -> Self {
        // A bridge on one cluster with no aliases may never need it.
        Self(LazyLock::new(|| (0..SLOTS).map(|_| AtomicU64::new(0)).collect()))
    }
}

impl Progress {
    pub(super) fn set(&self, stream: Stream, sequence: i32) {
        self.slot(stream).store(stream.0 >> 32 << 32 | u64::from(sequence as u32), Relaxed);
    }

    pub(super) fn has_reached(&self, stream: Stream, sequence: i32) -> bool {
        let entry = self.slot(stream).load(Relaxed);
        entry >> 32 == stream.0 >> 32 && sequence <= entry as i32
    }

    fn slot(&self, stream: Stream) -> &AtomicU64 {
        &self.0[stream.0 as usize % SLOTS]
    }
}
