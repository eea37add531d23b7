//! Record batch headers. The records behind them are never read on the data path.

use std::fmt;

use super::frame::{PATCH_LEN, Patch};

pub(super) const HEADER_LEN: usize = 61;
/// The base offset and the length field, which the length does not count.
const LOG_OVERHEAD: usize = 12;
const MAGIC: usize = 16;
pub(super) const CRC: usize = 17;
pub(super) const ATTRIBUTES: usize = 21;
const PRODUCER_ID: usize = 43;
const AFTER_PRODUCER_ID: usize = 51;
const BASE_SEQUENCE: usize = 53;
const RECORD_COUNT: usize = 57;
const _: () = assert!(PATCH_LEN == AFTER_PRODUCER_ID - CRC);

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Codec {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

impl Codec {
    /// In the order of their codes.
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub fn name(self) -> &'static str {
        ["none", "gzip", "snappy", "lz4", "zstd"][self as usize]
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One whole batch in message format 2.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a>(pub(super) &'a [u8]);

/// What a broker tells an idempotent producer's batches to one partition apart by.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Numbering {
    pub producer_id: i64,
    pub epoch: i16,
    pub sequence: i32,
    /// The sequence of the batch that is to follow.
    pub next: i32,
}

/// The bytes from here on are not a whole batch in message format 2.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct NotABatch;

/// Whether the records begin with a message in format 0 or 1.
pub(crate) fn is_older_format(records: &[u8]) -> bool {
    records.get(MAGIC).is_some_and(|magic| *magic < 2)
}

/// The length of the batch that `records` begin with, if its whole header is there.
pub(super) fn announced_len(records: &[u8]) -> Option<usize> {
    let header = records.get(..HEADER_LEN)?;
    let len = usize::try_from(i32::from_be_bytes(Batch(header).field(8))).ok()? + LOG_OVERHEAD;
    (len >= HEADER_LEN && header[MAGIC] == 2).then_some(len)
}

/// The batches in a partition's records. A Fetch may end in a cut-off one.
pub(crate) fn batches(mut records: &[u8]) -> impl Iterator<Item = Result<Batch<'_>, NotABatch>> {
    std::iter::from_fn(move || {
        let all = std::mem::take(&mut records);
        if all.is_empty() {
            return None;
        }
        let split = announced_len(all).and_then(|len| all.split_at_checked(len));
        Some(split.ok_or(NotABatch).map(|(batch, rest)| {
            records = rest;
            Batch(batch)
        }))
    })
}

impl Batch<'_> {
    fn field<const N: usize>(self, at: usize) -> [u8; N] {
        std::array::from_fn(|index| self.0[at + index])
    }

    fn attributes(self) -> u16 {
        u16::from_be_bytes(self.field(ATTRIBUTES))
    }

    /// The size as a broker measures it against `max.message.bytes`.
    pub fn len(self) -> usize {
        self.0.len()
    }

    pub fn codec(self) -> Option<Codec> {
        Codec::ALL.get(usize::from(self.attributes() & 7)).copied()
    }

    /// Reads the whole batch, so it is not for the data path.
    pub fn is_intact(self) -> bool {
        crc32c::crc32c(&self.0[ATTRIBUTES..]).to_be_bytes() == self.field(CRC)
    }

    pub fn is_transactional(self) -> bool {
        self.attributes() & 0x10 != 0
    }

    /// The records that clients wrote: a transaction marker counts as none.
    pub fn record_count(self) -> u64 {
        let count = i32::from_be_bytes(self.field(RECORD_COUNT));
        if self.attributes() & 0x20 == 0 { count.try_into().unwrap_or(0) } else { 0 }
    }

    pub fn base_offset(self) -> i64 {
        i64::from_be_bytes(self.field(0))
    }

    /// The time of a record with this delta. A broker that sets the times sets one for the batch.
    pub fn timestamp(self, delta: i64) -> i64 {
        match self.attributes() & 0x08 {
            0 => i64::from_be_bytes(self.field(27)).saturating_add(delta),
            _ => i64::from_be_bytes(self.field(35)),
        }
    }

    /// The offset after the batch's last record.
    pub fn next_offset(self) -> i64 {
        let last_delta = i32::from_be_bytes(self.field(23));
        self.base_offset().saturating_add(i64::from(last_delta) + 1)
    }

    /// The id of an idempotent producer.
    pub fn producer_id(self) -> Option<i64> {
        Some(i64::from_be_bytes(self.field(PRODUCER_ID))).filter(|id| *id >= 0)
    }

    pub fn numbering(self) -> Option<Numbering> {
        let sequence = i32::from_be_bytes(self.field(BASE_SEQUENCE));
        Some(Numbering {
            producer_id: self.producer_id()?,
            epoch: i16::from_be_bytes(self.field(AFTER_PRODUCER_ID)),
            sequence,
            next: sequence.wrapping_add(i32::from_be_bytes(self.field(RECORD_COUNT))) & i32::MAX,
        })
    }

    /// The patch that gives the batch another producer id.
    ///
    /// CRC32C is linear, so the checksum changes by the raw CRC of the change, advanced over the
    /// bytes that follow. The payload is not read, and a corrupt batch stays corrupt.
    pub fn with_producer_id(self, id: i64) -> Patch {
        let change = (id ^ i64::from_be_bytes(self.field(PRODUCER_ID))).to_be_bytes();
        let raw_crc = !crc32c::crc32c_append(!0, &change);
        let crc = u32::from_be_bytes(self.field(CRC));
        let crc = crc ^ advance(raw_crc, self.len() - AFTER_PRODUCER_ID);

        let mut bytes: [u8; PATCH_LEN] = self.field(CRC);
        bytes[..4].copy_from_slice(&crc.to_be_bytes());
        bytes[PRODUCER_ID - CRC..].copy_from_slice(&id.to_be_bytes());
        Patch { address: self.0[CRC..].as_ptr().addr(), bytes, len: PATCH_LEN }
    }

    /// The base offset lies outside the checksum, and the records' offsets count from it.
    pub fn with_base_offset(self, offset: i64) -> Patch {
        let mut bytes = [0; PATCH_LEN];
        bytes[..8].copy_from_slice(&offset.to_be_bytes());
        Patch { address: self.0.as_ptr().addr(), bytes, len: 8 }
    }
}

/// Advances a raw CRC over `len` zero bytes. `crc32c_combine` gives the same result, but squares
/// its matrices anew on each call, which takes longer than reading a small batch would.
fn advance(crc: u32, len: usize) -> u32 {
    /// x to the power of 8 · digit · 256^place, modulo the polynomial.
    static POWERS: [[u32; 256]; 4] = {
        let (mut table, mut step, mut place) = ([[1 << 31; 256]; 4], 1 << 23, 0);
        while place < 4 {
            let mut digit = 1;
            while digit < 256 {
                table[place][digit] = multiply(table[place][digit - 1], step);
                digit += 1;
            }
            step = multiply(table[place][255], step);
            place += 1;
        }
        table
    };
    let digits = (len as u32).to_le_bytes().into_iter().zip(&POWERS);
    digits
        .filter(|(digit, _)| *digit != 0)
        .fold(crc, |crc, (digit, powers)| multiply(crc, powers[usize::from(digit)]))
}

/// Multiplies two bit-reflected polynomials modulo Castagnoli's.
const fn multiply(mut a: u32, mut b: u32) -> u32 {
    let mut product = 0;
    while a != 0 {
        product ^= b * (a >> 31);
        b = (b >> 1) ^ (0x82F6_3B78 * (b & 1));
        a <<= 1;
    }
    product
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kafka::records;

    fn patched(batch: &[u8], id: i64) -> Vec<u8> {
        let mut out = batch.to_vec();
        out[CRC..AFTER_PRODUCER_ID].copy_from_slice(&Batch(batch).with_producer_id(id).bytes);
        out
    }

    fn checksum_holds(batch: &[u8]) -> bool {
        crc32c::crc32c(&batch[ATTRIBUTES..]).to_be_bytes() == batch[CRC..ATTRIBUTES]
    }

    #[test]
    fn a_patched_checksum_equals_a_recomputed_one() {
        for len in [0, 1, 180, 181, 4096, 65_536, 70_001, (1 << 24) + 3] {
            let batch = records::encode(&[(b"key", Some(&vec![len as u8; len]))], 0);
            let out = patched(&batch, 1 << 62 | len as i64);
            assert!(checksum_holds(&out), "payload of {len}");
            assert_eq!(Batch(&out).producer_id(), Some(1 << 62 | len as i64));
        }
    }

    #[test]
    fn a_corrupt_batch_stays_corrupt() {
        let mut batch = records::encode(&[(b"key", Some(b"value"))], 0).to_vec();
        batch[HEADER_LEN + 3] ^= 1;
        assert!(!checksum_holds(&patched(&batch, 42)));
    }

    #[test]
    fn a_cut_off_batch_ends_the_list() {
        let one = records::encode(&[(b"key", Some(b"value"))], 0);
        let bytes = [&one[..], &one[..one.len() - 1]].concat();
        let counts: Vec<_> = batches(&bytes).map(|batch| batch.map(Batch::record_count)).collect();
        assert_eq!(counts, [Ok(1), Err(NotABatch)]);
    }
}
