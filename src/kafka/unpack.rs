//! The records inside a batch, for the inspector and the state topic. The data path never looks.
//!
//! librdkafka and the codec both inflate without a bound, and a batch of 2 MiB can hold 2 GiB.

use std::borrow::Cow;
use std::io::{self, Read};

use super::batch::{Batch, Codec, HEADER_LEN};
use super::cursor::{Cursor, Malformed};

const MAX_INFLATED: usize = 32 << 20;
const MAX_HEADERS: usize = 10_000;
/// Java's snappy puts this and two version numbers before its blocks.
const XERIAL: &[u8] = b"\x82SNAPPY\0";

pub(crate) struct Stored<'a> {
    pub offset: i64,
    /// Negative if the record has none.
    pub timestamp_ms: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub header_count: usize,
    /// The first ten thousand.
    pub headers: Vec<(&'a [u8], Option<&'a [u8]>)>,
}

/// What follows the batch's header, uncompressed.
pub(crate) fn inflate(batch: Batch<'_>) -> io::Result<Cow<'_, [u8]>> {
    let packed = &batch.0[HEADER_LEN..];
    let body = match batch.codec().ok_or(io::Error::other("its codec is unknown"))? {
        Codec::None => return Ok(packed.into()),
        Codec::Gzip => read_bounded(flate2::read::MultiGzDecoder::new(packed)),
        Codec::Snappy => snappy(packed),
        Codec::Lz4 => read_bounded(lz4_flex::frame::FrameDecoder::new(packed)),
        Codec::Zstd => {
            read_bounded(ruzstd::decoding::StreamingDecoder::new(packed).map_err(io::Error::other)?)
        }
    };
    body.map(Cow::Owned)
}

fn read_bounded(decoder: impl Read) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    decoder.take(MAX_INFLATED as u64 + 1).read_to_end(&mut body)?;
    check_size(body.len()).map(|()| body)
}

fn check_size(size: usize) -> io::Result<()> {
    let too_large = || io::Error::other(format!("it inflates to over {} MiB", MAX_INFLATED >> 20));
    if size <= MAX_INFLATED { Ok(()) } else { Err(too_large()) }
}

fn snappy(packed: &[u8]) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    let mut add = |block: &[u8]| {
        check_size(body.len().saturating_add(snap::raw::decompress_len(block)?))?;
        body.extend(snap::raw::Decoder::new().decompress_vec(block)?);
        io::Result::Ok(())
    };
    match packed.strip_prefix(XERIAL).and_then(|rest| rest.get(8..)).map(Cursor) {
        None => add(packed)?,
        Some(mut blocks) => {
            while !blocks.0.is_empty() {
                add(blocks.count().and_then(|len| blocks.take(len)).map_err(io::Error::other)?)?;
            }
        }
    }
    Ok(body)
}

/// The records that clients wrote, from a body that is not compressed. Stop at the first error.
pub(crate) fn records<'a>(
    batch: Batch<'a>,
    body: &'a [u8],
) -> impl Iterator<Item = Result<Stored<'a>, Malformed>> {
    let mut input = Cursor(body);
    (0..batch.record_count()).map(move |_| {
        let mut record = Cursor(bytes(&mut input)?.unwrap_or_default());
        let _attributes = record.u8()?;
        let (time, offset) = (signed(record.varint(10)?), signed(record.varint(5)?));
        let (key, value) = (bytes(&mut record)?, bytes(&mut record)?);
        let header_count = record.size()? / 2;
        let header = |_| Ok((bytes(&mut record)?.unwrap_or_default(), bytes(&mut record)?));
        Ok(Stored {
            offset: batch.base_offset().saturating_add(offset),
            timestamp_ms: batch.timestamp(time),
            key,
            value,
            header_count,
            headers: (0..header_count.min(MAX_HEADERS))
                .map(header)
                .collect::<Result<_, Malformed>>()?,
        })
    })
}

fn signed(zigzag: u64) -> i64 {
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

/// Lengths are zigzag-encoded, and -1 is null.
fn bytes<'a>(input: &mut Cursor<'a>) -> Result<Option<&'a [u8]>, Malformed> {
    let zigzag = input.size()?;
    (zigzag % 2 == 0).then(|| input.take(zigzag / 2)).transpose()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::kafka::batch::ATTRIBUTES;

    fn batch_of(codec: u8, body: &[u8]) -> Vec<u8> {
        let mut batch = crate::kafka::records::encode(&[(b"", None), (b"", None)], 0).to_vec();
        batch.truncate(HEADER_LEN);
        batch[ATTRIBUTES + 1] = codec;
        [&batch, body].concat()
    }

    #[test]
    fn a_snappy_block_is_refused_by_the_size_that_it_claims() {
        let batch = batch_of(2, &[0xff, 0xff, 0xff, 0xff, 0x07]);
        assert_eq!(inflate(Batch(&batch)).unwrap_err().to_string(), "it inflates to over 32 MiB");
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn no_body_causes_a_panic(codec in 0..6_u8, rest: Vec<u8>) {
            let xerial = [XERIAL, &[0; 8]].concat();
            let magic: [&[u8]; 6] =
                [b"", b"\x1f\x8b\x08", &xerial, b"\x04\x22\x4d\x18", b"\x28\xb5\x2f\xfd", b""];
            let batch = batch_of(codec, &[magic[usize::from(codec)], &rest].concat());
            if let Ok(body) = inflate(Batch(&batch)) {
                prop_assert_eq!(records(Batch(&batch), &body).count(), 2);
            }
        }
    }
}
