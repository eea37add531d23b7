//! Writes uncompressed key-value records, for the bridge's own state topic.

use bytes::{BufMut, Bytes};

use super::batch::{ATTRIBUTES, CRC, HEADER_LEN};
use super::cursor::put_varint;

/// A key, and a value or a tombstone.
pub(crate) type Record<'a> = (&'a [u8], Option<&'a [u8]>);

pub(crate) fn encode(records: &[Record], timestamp_ms: i64) -> Bytes {
    let mut body = Vec::new();
    for (offset, (key, value)) in records.iter().enumerate() {
        // Attributes and timestamp delta first, and last the number of headers.
        let mut record = vec![0, 0];
        put_varint(&mut record, 2 * offset as u64);
        put_bytes(&mut record, Some(key));
        put_bytes(&mut record, *value);
        record.push(0);
        put_bytes(&mut body, Some(&record));
    }
    let mut batch = Vec::with_capacity(HEADER_LEN + body.len());
    batch.put_i64(0); // base offset
    batch.put_i32((HEADER_LEN - 12 + body.len()) as i32);
    batch.put_i32(-1); // leader epoch
    batch.put_i8(2); // message format
    batch.put_bytes(0, 4 + 2); // checksum, attributes
    batch.put_i32(records.len() as i32 - 1);
    batch.put_i64(timestamp_ms);
    batch.put_i64(timestamp_ms);
    batch.put_bytes(0xff, 8 + 2 + 4); // no producer id, epoch or sequence
    batch.put_i32(records.len() as i32);
    batch.extend(body);
    let crc = crc32c::crc32c(&batch[ATTRIBUTES..]);
    batch[CRC..ATTRIBUTES].copy_from_slice(&crc.to_be_bytes());
    batch.into()
}

/// Lengths are zigzag-encoded, and -1 is null.
fn put_bytes(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put_varint(out, bytes.map_or(1, |bytes| 2 * bytes.len() as u64));
    out.extend(bytes.unwrap_or_default());
}

#[cfg(test)]
mod tests {
    use kafka_protocol::records::RecordBatchDecoder;

    use super::*;
    use crate::kafka::batch::Batch;
    use crate::kafka::unpack;

    #[test]
    fn records_round_trip_and_the_codec_reads_them() {
        let records: [Record; 2] = [(b"a", Some(&[7; 300])), (b"b", None)];
        let batch = encode(&records, 5);
        let read = unpack::records(Batch(&batch), &batch[HEADER_LEN..]).map(Result::unwrap);
        assert_eq!(Vec::from_iter(read.map(|record| (record.key.unwrap(), record.value))), records);

        let theirs = RecordBatchDecoder::decode(&mut batch.clone()).unwrap().records;
        assert_eq!(theirs[0].value.as_deref(), Some(&[7; 300][..]));
        assert_eq!((theirs[1].offset, &theirs[1].value), (1, &None));
    }
}
