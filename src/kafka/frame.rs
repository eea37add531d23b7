//! An outgoing frame: freshly encoded fields around shared slices of the frame that came in.

use std::ops::Range;

use bytes::buf::UninitSlice;
use bytes::{BufMut, Bytes};
use kafka_protocol::protocol::buf::ByteBufMut;

/// The longest patch runs from a batch's checksum to the end of its producer id.
pub(super) const PATCH_LEN: usize = 34;

/// Below this size a copy costs less than a further slice in a vectored write.
const SHARE_FROM: usize = 1024;

/// Replaces a few bytes of the incoming frame on their way out.
pub(crate) struct Patch {
    /// The address of the first byte to replace.
    pub(super) address: usize,
    pub(super) bytes: [u8; PATCH_LEN],
    /// How many of `bytes` count.
    pub(super) len: usize,
}

impl Patch {
    pub fn is_in(&self, bytes: &[u8]) -> bool {
        self.address.checked_sub(bytes.as_ptr().addr()).is_some_and(|at| at < bytes.len())
    }
}

/// A whole frame, length prefix included.
#[derive(Default)]
pub(crate) struct Frame {
    own: Vec<u8>,
    /// Each shared slice, with the offset in `own` at which it belongs.
    shared: Vec<(usize, Bytes)>,
}

/// From a whole frame's bytes.
impl From<Vec<u8>> for Frame {
    fn from(own: Vec<u8>) -> Self {
        Self { own, shared: Vec::new() }
    }
}

impl Frame {
    /// A frame around bytes that have no Kafka header, as SASL tokens after handshake v0.
    pub fn raw(payload: &[u8]) -> Self {
        [&(payload.len() as u32).to_be_bytes(), payload].concat().into()
    }

    /// Adds a second frame, to be written together with this one.
    pub fn append(&mut self, next: Self) {
        self.shared.extend(next.shared.into_iter().map(|(at, bytes)| (self.own.len() + at, bytes)));
        self.own.extend(next.own);
    }

    pub fn len(&self) -> usize {
        self.own.len() + self.shared.iter().map(|(_, bytes)| bytes.len()).sum::<usize>()
    }

    /// The memory that the frame holds besides its shared slices.
    pub fn own_len(&self) -> usize {
        self.own.capacity()
    }

    /// The frame's bytes, in order.
    pub fn slices(&self) -> impl Iterator<Item = &[u8]> {
        let mut from = 0;
        let tail = self.shared.last().map_or(0, |(at, _)| *at);
        self.shared
            .iter()
            .flat_map(move |(at, bytes)| [&self.own[std::mem::replace(&mut from, *at)..*at], bytes])
            .chain([&self.own[tail..]])
            .filter(|slice| !slice.is_empty())
    }

    pub fn to_vec(&self) -> Vec<u8> {
        self.slices().collect::<Vec<_>>().concat()
    }
}

/// The buffer that the codec encodes into. It recognises slices of `sources` by their address.
pub(super) struct Builder<'a> {
    frame: Frame,
    sources: &'a [Bytes],
    /// In the order in which their bytes are written.
    patches: &'a [Patch],
}

impl<'a> Builder<'a> {
    pub fn new(sources: &'a [Bytes], patches: &'a [Patch]) -> Self {
        let copied = sources.first().map(Bytes::len).filter(|len| *len < SHARE_FROM);
        let mut own = Vec::with_capacity(128 + copied.unwrap_or(0));
        own.extend([0; 4]);
        Self { frame: Frame { own, shared: Vec::new() }, sources, patches }
    }

    pub fn finish(mut self) -> Frame {
        let len = self.frame.len() as u32 - 4;
        self.frame.own[..4].copy_from_slice(&len.to_be_bytes());
        self.frame
    }

    fn share_or_copy(&mut self, slice: &[u8]) {
        if slice.len() >= SHARE_FROM
            && let Some(source) =
                self.sources.iter().find(|source| source.as_ptr_range().contains(&slice.as_ptr()))
        {
            self.frame.shared.push((self.frame.own.len(), source.slice_ref(slice)));
        } else {
            self.frame.own.extend_from_slice(slice);
        }
    }

    fn put_long(&mut self, mut slice: &[u8]) {
        while let Some((patch, later)) = self.patches.split_first()
            && let Some(at) = patch.address.checked_sub(slice.as_ptr().addr())
            && let Some(after) = slice.get(at + patch.len..)
        {
            self.share_or_copy(&slice[..at]);
            self.frame.own.extend_from_slice(&patch.bytes[..patch.len]);
            (slice, self.patches) = (after, later);
        }
        self.share_or_copy(slice);
    }
}

// SAFETY: the trait is unsafe for the sake of `chunk_mut` and `advance_mut`, which both go
// straight to the `Vec`. The codec writes to a `BufMut` only, so nothing else avoids the copy.
#[allow(unsafe_code)]
unsafe impl BufMut for Builder<'_> {
    fn remaining_mut(&self) -> usize {
        self.frame.own.remaining_mut()
    }

    unsafe fn advance_mut(&mut self, count: usize) {
        // SAFETY: the caller has initialised that much of the `Vec`'s own `chunk_mut`.
        unsafe { self.frame.own.advance_mut(count) }
    }

    fn chunk_mut(&mut self) -> &mut UninitSlice {
        self.frame.own.chunk_mut()
    }

    #[inline]
    fn put_slice(&mut self, slice: &[u8]) {
        if slice.len() < PATCH_LEN {
            self.frame.own.extend_from_slice(slice);
        } else {
            self.put_long(slice);
        }
    }
}

// Only the record encoder seeks, and it never writes here.
impl ByteBufMut for Builder<'_> {
    fn offset(&self) -> usize {
        self.frame.own.len()
    }

    fn seek(&mut self, offset: usize) {
        self.frame.own.resize(offset, 0);
    }

    fn range(&mut self, range: Range<usize>) -> &mut [u8] {
        &mut self.frame.own[range]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_slices_of_the_source_are_shared_and_patched() {
        let source = Bytes::from(vec![7; 5000]);
        let patches = [Patch {
            address: source[17..].as_ptr().addr(),
            bytes: [1; PATCH_LEN],
            len: PATCH_LEN,
        }];
        let mut builder = Builder::new(std::slice::from_ref(&source), &patches);
        builder.put_u8(9);
        builder.put_slice(&source);
        builder.put_u8(8);
        let frame = builder.finish();

        let mut expected = [&5002u32.to_be_bytes()[..], &[9], &source, &[8]].concat();
        expected[22..22 + PATCH_LEN].fill(1);
        assert_eq!(frame.to_vec(), expected);
        assert!(frame.slices().any(|slice| slice.as_ptr() == source[17 + PATCH_LEN..].as_ptr()));
    }
}
