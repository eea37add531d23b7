//! Passes large batches from one plaintext socket to another without copying them.
//!
//! The frame is still taken in whole before any of it leaves, so limits, quotas and errors are those
//! of any other frame. But a large batch's records go into a pipe, by `splice(2)`, and leave a *gap*
//! in the frame's buffer. The session reads only headers, so it never looks there. On the way out,
//! each gap's bytes come from the pipe.
//!
//! Whatever does not fit this is copied as usual: small batches, a full pipe, no free pipe, and a
//! frame that leaves with its batches in another order or without some of them.

mod pipe;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::net::TcpStream;

use self::pipe::Pipe;
pub(super) use self::pipe::{allow_pipes, close_spare_pipes, poll_send_before_gap};
use super::memory::Buffer;
use crate::kafka::{Carrier, Frame, RecordsLayout};

/// A gap takes more system calls and packets, which cost about as much as copying this.
const SMALLEST_GAP: usize = 96 << 10;
/// Holds the headers between two batches. Each read that finds no gap is larger than the last.
const FIRST_STEP: usize = 512;
const PREFIX: usize = 4;

/// A stream that may be a bare socket.
pub(super) trait MaybePlain {
    fn plain(&self) -> Option<&TcpStream> {
        None
    }
}

/// A frame that is being read. Places count from the start of its buffer.
pub(super) struct Intake {
    layout: RecordsLayout,
    pipe: Option<Pipe>,
    gaps: Vec<Range<usize>>,
    /// Where the last gap is to end.
    until: usize,
    /// Where the next search for a gap is due.
    search_at: usize,
    step: usize,
}

pub(super) enum Next {
    /// So many bytes have gone into the pipe. None at the end of the stream.
    Moved(usize),
    /// The caller reads into the buffer, but not past this.
    ReadUntil(usize),
}

impl Intake {
    /// `start` is what has come of a frame of `len` bytes, both with its prefix.
    pub fn begin(carrier: Carrier, start: &[u8], len: usize) -> Option<Box<Self>> {
        let layout = RecordsLayout::of(carrier, &start[PREFIX..], len)?;
        Some(
            Self { layout, pipe: None, gaps: Vec::new(), until: 0, search_at: 0, step: FIRST_STEP }
                .into(),
        )
    }

    pub fn poll_next(
        &mut self,
        cx: &mut Context,
        tcp: &TcpStream,
        start: &[u8],
        len: usize,
    ) -> Poll<io::Result<Next>> {
        let at = start.len();
        if at >= self.until.max(self.search_at) {
            self.search(start, len);
        }
        if let Some((pipe, gap)) =
            self.pipe.as_ref().zip(self.gaps.last_mut()).filter(|_| at < self.until)
        {
            if let Some(count) = ready!(pipe.poll_fill(cx, tcp, self.until - at))? {
                gap.end += count;
                return Poll::Ready(Ok(Next::Moved(count)));
            }
            (self.until, self.search_at) = (0, usize::MAX);
        }
        Poll::Ready(Ok(Next::ReadUntil(self.search_at)))
    }

    fn search(&mut self, start: &[u8], len: usize) {
        let at = start.len();
        let end =
            (len - at >= SMALLEST_GAP).then(|| self.layout.end_of_open_batch(&start[PREFIX..]));
        match end.flatten().map(|end| len.min(PREFIX + end)).filter(|end| end - at >= SMALLEST_GAP)
        {
            Some(end) if self.has_pipe() => {
                self.gaps.push(at..at);
                (self.until, self.search_at, self.step) = (end, end + FIRST_STEP, FIRST_STEP);
            }
            None if len - at >= SMALLEST_GAP => {
                self.step = self.step.saturating_mul(8);
                self.search_at = at.saturating_add(self.step);
            }
            _ => self.search_at = usize::MAX,
        }
    }

    fn has_pipe(&mut self) -> bool {
        self.pipe = self.pipe.take().or_else(Pipe::take);
        self.pipe.is_some()
    }

    /// For a buffer that holds the whole frame now. Nothing if it is left with no gap.
    pub fn finish(mut self, buffer: &mut Buffer, len: usize) -> io::Result<Option<Arc<Gaps>>> {
        self.gaps.retain(|gap| !gap.is_empty());
        let Some(pipe) = self.pipe.filter(|_| !self.gaps.is_empty()) else { return Ok(None) };
        if !self.layout.is_decoded_in_place(&buffer.as_ref()[PREFIX..len]) {
            self.gaps.into_iter().try_for_each(|gap| pipe.read(&mut buffer.as_mut()[gap]))?;
            return Ok(None);
        }
        let base = buffer.as_ref().as_ptr().addr();
        let addresses = self.gaps.into_iter().map(|gap| base + gap.start..base + gap.end).collect();
        Ok(Some(Arc::new(Gaps { pipe, addresses })))
    }
}

/// What a frame's buffer lacks. The buffer owns it, so the addresses hold while it lives.
pub(super) struct Gaps {
    pipe: Pipe,
    /// In the order in which the pipe has their bytes.
    addresses: Vec<Range<usize>>,
}

/// A part of a frame whose bytes are next in a pipe. Its place counts from the frame's start.
pub(super) struct Piped {
    pub place: Range<usize>,
    gaps: Arc<Gaps>,
}

impl Gaps {
    /// Gives the parts of `frame` that are to come from the pipe, or else fills them in. It gives
    /// nothing for a frame that has no slice with one of these gaps.
    pub fn claim(self: &Arc<Self>, frame: &mut Frame) -> io::Result<Option<Vec<Piped>>> {
        let (mut overlaps, mut at) = (Vec::new(), 0);
        for slice in frame.slices() {
            let own = slice.as_ptr().addr()..slice.as_ptr().addr() + slice.len();
            let first = self.addresses.partition_point(|gap| gap.end <= own.start);
            for (index, gap) in
                (first..).zip(&self.addresses[first..]).take_while(|(_, gap)| gap.start < own.end)
            {
                let (from, to) = (gap.start.max(own.start), gap.end.min(own.end));
                overlaps.push((at + from - own.start, index, from - gap.start..to - gap.start));
            }
            at += slice.len();
        }
        let in_order = self.addresses.iter().enumerate().map(|(index, gap)| (index, 0..gap.len()));
        if overlaps.is_empty() {
            return Ok(None);
        } else if overlaps.iter().map(|(_, index, part)| (*index, part.clone())).eq(in_order) {
            let piped = |(at, _, part): (_, _, Range<_>)| Piped {
                place: at..at + part.end,
                gaps: self.clone(),
            };
            return Ok(Some(overlaps.into_iter().map(piped).collect()));
        }
        let mut contents = Vec::from_iter(self.addresses.iter().map(|gap| vec![0; gap.len()]));
        contents.iter_mut().try_for_each(|content| self.pipe.read(content))?;
        let mut whole = frame.to_vec();
        for (at, index, part) in overlaps {
            whole[at..][..part.len()].copy_from_slice(&contents[index][part]);
        }
        *frame = whole.into();
        Ok(Some(Vec::new()))
    }
}

impl Piped {
    /// `more` says that further bytes follow at once.
    pub fn poll_send(
        &self,
        cx: &mut Context,
        tcp: &TcpStream,
        len: usize,
        more: bool,
    ) -> Poll<io::Result<usize>> {
        self.gaps.pipe.poll_drain(cx, tcp, len, more)
    }
}
