//! Frames on their way out, written together with as few system calls as possible.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Weak;
use std::task::{Context, Poll, ready};

use tokio::io::AsyncWrite;

use super::splice::{self, Gaps, MaybePlain, Piped};
use crate::kafka::Frame;

/// From this many unsent bytes, the side that they came from is no longer read.
const FULL: usize = 256 << 10;
/// Linux takes no more in one call.
const MAX_SLICES: usize = 1024;
/// Slices are gathered on the stack up to this many.
const FEW_SLICES: usize = 8;

#[derive(Default)]
pub(super) struct Outbox {
    frames: VecDeque<Frame>,
    /// How much of the first frame has been written.
    offset: usize,
    unsent: usize,
    allocated: usize,
    /// TLS keeps bytes of its own.
    unflushed: bool,
    /// All the bytes written so far.
    pub sent: u64,
    /// Those of the frames that were read for this outbox, and have not come yet.
    expected: Vec<Weak<Gaps>>,
    /// The parts that pipes hold, each with the value of `sent` at which its frame begins.
    piped: VecDeque<(u64, Piped)>,
    failure: Option<io::Error>,
}

impl Outbox {
    /// To be called for each frame that is read, before what is made of it is pushed.
    pub fn expect(&mut self, gaps: Option<Weak<Gaps>>) {
        if let Some(gaps) = gaps {
            self.expected.retain(|own| own.strong_count() > 0);
            self.expected.push(gaps);
        }
    }

    pub fn push(&mut self, mut frame: Frame) {
        let start = self.sent + self.unsent as u64;
        self.expected.retain(|gaps| match gaps.upgrade().map(|own| own.claim(&mut frame)) {
            Some(Ok(None)) => true,
            Some(Ok(Some(parts))) => {
                self.piped.extend(parts.into_iter().map(|part| (start, part)));
                false
            }
            Some(Err(error)) => {
                self.failure = Some(error);
                false
            }
            None => false,
        });
        self.unsent += frame.len();
        self.allocated += frame.own_len();
        self.frames.push_back(frame);
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty() && !self.unflushed
    }

    pub fn is_full(&self) -> bool {
        self.unsent >= FULL
    }

    /// About the memory that the frames keep alive, leased or not.
    pub fn held(&self) -> usize {
        self.unsent + self.offset
    }

    /// The memory that no lease covers.
    pub fn allocated(&self) -> usize {
        self.allocated
    }

    /// Ready when everything has been written.
    pub fn poll_send(
        &mut self,
        cx: &mut Context,
        stream: &mut (impl AsyncWrite + MaybePlain + Unpin),
    ) -> Poll<io::Result<()>> {
        self.failure.take().map_or(Ok(()), Err)?;
        while !self.frames.is_empty() {
            let written = match self.piped.front() {
                None => self.write(cx, Pin::new(stream)),
                Some((start, part)) => {
                    let tcp = stream.plain().ok_or(io::ErrorKind::Unsupported)?;
                    let ahead =
                        |place: usize| (start + place as u64).saturating_sub(self.sent) as usize;
                    match (ahead(part.place.start), ahead(part.place.end)) {
                        (0, len) => part.poll_send(cx, tcp, len, len < self.unsent),
                        (before, _) => splice::poll_send_before_gap(
                            cx,
                            tcp,
                            &Vec::from_iter(self.slices(before).take(MAX_SLICES)),
                        ),
                    }
                }
            };
            match ready!(written)? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.advance(count),
            }
        }
        if self.unflushed {
            ready!(Pin::new(stream).poll_flush(cx))?;
            self.unflushed = false;
        }
        Poll::Ready(Ok(()))
    }

    /// The next `most` bytes.
    fn slices(&self, mut most: usize) -> impl Iterator<Item = IoSlice<'_>> {
        let mut skip = self.offset;
        let unsent = self.frames.iter().flat_map(Frame::slices).filter_map(move |slice| {
            let skipped = skip.min(slice.len());
            skip -= skipped;
            (skipped < slice.len()).then(|| &slice[skipped..])
        });
        unsent.map_while(move |slice| {
            let len = most.min(slice.len());
            most -= len;
            (len > 0).then(|| IoSlice::new(&slice[..len]))
        })
    }

    fn write(
        &self,
        cx: &mut Context,
        stream: Pin<&mut impl AsyncWrite>,
    ) -> Poll<io::Result<usize>> {
        let mut slices = self.slices(usize::MAX);
        let mut few = [IoSlice::new(&[]); FEW_SLICES];
        let count = few.iter_mut().zip(&mut slices).map(|(place, slice)| *place = slice).count();
        match count {
            // On a socket `send` is cheaper than `writev`, which goes through the file layer.
            1 => stream.poll_write(cx, &few[0]),
            ..FEW_SLICES => stream.poll_write_vectored(cx, &few[..count]),
            _ => {
                let many: Vec<_> = few.into_iter().chain(slices).take(MAX_SLICES).collect();
                stream.poll_write_vectored(cx, &many)
            }
        }
    }

    fn advance(&mut self, count: usize) {
        self.unflushed = true;
        self.sent += count as u64;
        self.unsent -= count;
        self.offset += count;
        self.piped.pop_front_if(|(start, part)| *start + part.place.end as u64 == self.sent);
        while let Some(frame) = self.frames.pop_front_if(|frame| frame.len() <= self.offset) {
            self.offset -= frame.len();
            self.allocated -= frame.own_len();
        }
        if self.frames.is_empty() {
            self.frames.shrink_to(64);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use tokio::io::AsyncReadExt;

    use super::*;

    impl MaybePlain for tokio::io::DuplexStream {}

    #[tokio::test]
    async fn short_writes_lose_and_repeat_nothing() {
        let (mut near, mut far) = tokio::io::duplex(37);
        let (mut outbox, mut expected) = (Outbox::default(), Vec::new());
        for len in 0..100 {
            let frame = Frame::raw(&vec![len; len.into()]);
            expected.extend(frame.to_vec());
            outbox.push(frame);
        }
        let mut seen = vec![0; expected.len()];
        let sending = poll_fn(|cx| outbox.poll_send(cx, &mut near));
        tokio::try_join!(sending, far.read_exact(&mut seen)).unwrap();
        assert_eq!(seen, expected);
        assert!(outbox.is_empty() && outbox.held() + outbox.allocated() == 0);
    }
}
