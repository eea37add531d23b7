//! The frame reader.

#[path = "../../../src/proxy/memory/mod.rs"]
mod memory;
#[path = "../../../src/proxy/reader/mod.rs"]
mod reader;
#[path = "../../../src/proxy/splice/mod.rs"]
mod splice;

use std::io;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};

use tokio::io::{AsyncRead, ReadBuf};

use self::memory::Budget;
use self::reader::{FrameReader, ReadError};

const LIMIT: usize = 300_000;

/// Gives its bytes in pieces of these sizes, and waits before a piece of odd size.
struct Pieces<'a, I> {
    rest: &'a [u8],
    sizes: I,
    has_waited: bool,
}

impl<I> splice::MaybePlain for Pieces<'_, I> {}

impl<I: Iterator<Item = usize> + Unpin> AsyncRead for Pieces<'_, I> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context,
        space: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let size = self.sizes.next().unwrap_or(usize::MAX).max(1);
        self.has_waited = size % 2 == 1 && !self.has_waited;
        if self.has_waited {
            return Poll::Pending;
        }
        let size = size.min(space.remaining()).min(self.rest.len());
        space.put_slice(self.rest.split_off(..size).unwrap());
        Poll::Ready(Ok(()))
    }
}

/// The input gives the lengths that frames announce, and the sizes of the reads, in turn. However
/// the stream is cut, the frames come out whole, and all memory is given back.
pub fn frames(input: &[u8]) {
    static BUDGET: LazyLock<Budget> = LazyLock::new(|| Budget::new(64 << 20));
    static FILL: LazyLock<Vec<u8>> =
        LazyLock::new(|| (0..LIMIT).map(|n| (n % 251) as u8).collect());
    let numbers = input.as_chunks().0.iter().map(|n| u32::from_le_bytes(*n) as usize);
    let lens: Vec<_> = numbers.clone().step_by(2).take(12).collect();
    let mut wire = Vec::new();
    for len in &lens {
        wire.extend((*len as u32).to_be_bytes());
        wire.extend_from_slice(FILL.get(..*len).unwrap_or_default());
    }
    let mut stream = Pieces { rest: &wire, sizes: numbers.skip(1).step_by(2), has_waited: false };
    let (mut reader, mut lens) = (FrameReader::new(BUDGET.requests.clone()), lens.into_iter());
    loop {
        let cx = &mut Context::from_waker(Waker::noop());
        let Poll::Ready(outcome) = reader.poll_frame(cx, &mut stream, LIMIT, |_| false) else {
            continue;
        };
        match (outcome, lens.next()) {
            (Ok(frame), Some(len)) => assert!(frame == FILL[..len]),
            (Err(ReadError::TooLarge { .. }), Some(len)) if len > LIMIT => break,
            (Err(ReadError::Ended), None) => break,
            (outcome, len) => panic!("{:?} for {len:?}", outcome.map(|frame| frame.len())),
        }
    }
    drop(reader);
    BUDGET.trim();
    BUDGET.trim();
    assert_eq!(BUDGET.held(), 0);
}
