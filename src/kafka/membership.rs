//! The topic names inside a classic consumer group's subscriptions and assignments.
//!
//! The coordinator reads these lists to keep a live group's offsets from expiring, and to migrate
//! the group to the newer protocol. User data is for the members alone, and is never rewritten.

use std::collections::BTreeSet;
use std::ops::Deref;

use bytes::{BufMut, Bytes};

use super::cursor::{Cursor, Malformed};

#[derive(Clone, Copy)]
pub(crate) enum Blob {
    Subscription,
    Assignment,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UserData {
    Keep,
    Drop,
}

/// Renames each topic, and leaves out those for which `rename` gives nothing.
/// The version, and whatever follows the known fields, are kept.
pub(crate) fn rename<N: Deref<Target = str>>(
    kind: Blob,
    user_data: UserData,
    blob: &[u8],
    mut rename: impl FnMut(&str) -> Option<N>,
) -> Result<Bytes, Malformed> {
    let mut input = Cursor(blob);
    let mut out = Vec::with_capacity(blob.len());
    let version = input.i16()?;
    out.put_i16(version);
    topics(&mut input, &mut out, matches!(kind, Blob::Assignment), &mut rename)?;

    if !input.0.is_empty() {
        let at = out.len();
        counted(&mut input, &mut out, 1)?;
        if user_data == UserData::Drop {
            out.truncate(at);
            out.put_i32(-1);
        }
    }
    // Some clients say version 1 and write version 0, which has no owned partitions.
    if matches!(kind, Blob::Subscription) && version >= 1 && !input.0.is_empty() {
        topics(&mut input, &mut out, true, &mut rename)?;
    }
    out.extend(input.0);
    Ok(out.into())
}

/// The topics that a subscription or an assignment names. Bytes in another format name none.
pub(crate) fn topics_in(kind: Blob, blob: &[u8]) -> Vec<String> {
    let mut names = BTreeSet::new();
    let collect = |name: &str| {
        names.extend((names.len() < super::message::MAX_REQUEST_ELEMENTS).then(|| name.to_owned()));
        None::<&str>
    };
    rename(kind, UserData::Drop, blob, collect).map_or(Vec::new(), |_| names.into_iter().collect())
}

fn topics<N: Deref<Target = str>>(
    input: &mut Cursor,
    out: &mut Vec<u8>,
    with_partitions: bool,
    rename: &mut impl FnMut(&str) -> Option<N>,
) -> Result<(), Malformed> {
    let (count_at, mut kept) = (out.len(), 0i32);
    out.put_i32(0);
    for _ in 0..input.count()? {
        let entry_at = out.len();
        let name = rename(str::from_utf8(input.string()?).map_err(Malformed::codec)?);
        let text = name.as_deref().unwrap_or_default();
        out.put_i16(text.len() as i16);
        out.extend(text.as_bytes());
        if with_partitions {
            counted(input, out, 4)?;
        }
        match name {
            Some(_) => kept += 1,
            None => out.truncate(entry_at),
        }
        if kept as usize > super::message::MAX_REQUEST_ELEMENTS {
            return Err(Malformed::TooManyElements(super::message::MAX_REQUEST_ELEMENTS));
        }
    }
    out[count_at..count_at + 4].copy_from_slice(&kept.to_be_bytes());
    Ok(())
}

/// Copies a count and that many elements of `width` bytes.
fn counted(input: &mut Cursor, out: &mut Vec<u8>, width: usize) -> Result<(), Malformed> {
    let count = { *input }.count()?;
    out.extend(input.take(4 + count.saturating_mul(width))?);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn upper(name: &str) -> Option<String> {
        (name != "x").then(|| name.to_uppercase())
    }

    #[test]
    fn a_subscription_keeps_its_version_user_data_and_tail() {
        let blob =
            b"\0\x09\0\0\0\x02\0\x01a\0\x01x\0\0\0\x01a\0\0\0\x01\0\x01b\0\0\0\x01\0\0\0\x07tail";
        let renamed =
            b"\0\x09\0\0\0\x01\0\x01A\0\0\0\x01a\0\0\0\x01\0\x01B\0\0\0\x01\0\0\0\x07tail";
        assert_eq!(rename(Blob::Subscription, UserData::Keep, blob, upper).unwrap(), &renamed[..]);
    }

    #[test]
    fn version_one_written_as_version_zero_is_renamed() {
        let blob = b"\0\x01\0\0\0\x01\0\x01a\xff\xff\xff\xff";
        let renamed = b"\0\x01\0\0\0\x01\0\x01A\xff\xff\xff\xff";
        assert_eq!(rename(Blob::Subscription, UserData::Keep, blob, upper).unwrap(), &renamed[..]);
    }
}
