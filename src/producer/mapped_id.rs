//! The producer id that a broker sees in place of the client's.
//!
//! Two clusters issue the same ids, and a broker drops a batch that it takes for a duplicate. And a
//! producer that returns to a log has a gap in its sequence there, which is fatal to librdkafka. So
//! the id is new after each switch and each re-point: a broker starts a new id at any sequence.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Bit 62 keeps an id clear of those that clusters issue, which count up from 0.
pub(super) fn issued_id(random: u64) -> i64 {
    (random >> 2 | 1 << 62) as i64
}

/// A series of ids, the same on every replica. The first is used unless the broker has it with a
/// gap, as it does when lost state has taken a revision or a switch's number back.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct MappedId(i64);

impl MappedId {
    pub(super) const ALTERNATIVES: u8 = 16;

    /// `switch` is nothing on a range that does not fail over. Replicas of format 1 get the same.
    pub fn new(client_id: i64, name: &str, revision: u64, switch: Option<u64>) -> Self {
        let numbers =
            [client_id as u64, revision, switch.unwrap_or(u64::MAX)].map(u64::to_le_bytes);
        let seed = xxh3_64_with_seed(numbers.as_flattened(), 0);
        Self(issued_id(xxh3_64_with_seed(name.as_bytes(), seed)))
    }

    pub fn alternative(self, index: u8) -> i64 {
        match index {
            0 => self.0,
            _ => issued_id(xxh3_64_with_seed(&[index], self.0 as u64)),
        }
    }
}
