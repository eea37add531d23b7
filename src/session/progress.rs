//! How far each idempotent producer has come on each partition, for all connections to see.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const SLOTS: usize = 1 << 15;
/// A sequence has 31 bits, which leaves this one free.
const WAITING: u32 = 1 << 31;

/// For each stream, the highest sequence before which the producer has no batch outstanding.
///
/// The table is fixed, since clients choose their ids. A stream that loses its slot to another is
/// forgotten: its producer retries once too often or, if it was waiting, is left to the broker.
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
    /// A broker has stored everything before `sequence`.
    pub(super) fn advance(&self, stream: Stream, sequence: i32) {
        self.write(stream, sequence as u32 & !WAITING);
    }

    /// The batch at `sequence` may be the stream's first, and no broker has acknowledged it.
    pub(super) fn wait_for(&self, stream: Stream, sequence: i32) {
        self.write(stream, sequence as u32 | WAITING);
    }

    pub(super) fn is_waiting(&self, stream: Stream) -> bool {
        self.read(stream).is_some_and(|entry| entry & WAITING != 0)
    }

    pub(super) fn has_reached(&self, stream: Stream, sequence: i32) -> bool {
        self.read(stream).is_some_and(|entry| sequence <= (entry & !WAITING) as i32)
    }

    fn write(&self, stream: Stream, entry: u32) {
        self.slot(stream).store(stream.0 >> 32 << 32 | u64::from(entry), Relaxed);
    }

    fn read(&self, stream: Stream) -> Option<u32> {
        let slot = self.slot(stream).load(Relaxed);
        (slot >> 32 == stream.0 >> 32).then_some(slot as u32)
    }

    fn slot(&self, stream: Stream) -> &AtomicU64 {
        &self.0[stream.0 as usize % SLOTS]
    }
}
