//! Cuts a byte stream into frames, with as few reads, copies and held buffers as it can.
//!
//! | The peer sends | It is read into |
//! |---|---|
//! | little | the stack, and copied to an allocation of its size |
//! | a run of frames | a spare buffer, many frames to a read |
//! | a large frame | a buffer of its size, leased once its first bytes have come |
//! | large batches in plaintext | [a pipe](super::splice), but for their headers |

use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, ReadBuf};

use super::memory::{Buffer, Claim, DirectionBudget, Lease};
use super::splice::{Gaps, Intake, MaybePlain, Next};
use crate::kafka::Carrier;
use crate::net::buffers;

/// How much is read without a lease. To announce a frame costs the bridge no more than this.
const SMALL_READ: usize = 4 << 10;
const MAX_READ_AHEAD: usize = 256 << 10;
/// From this size, carrying a frame's start over to the next buffer costs more than a read saves.
const LARGE: usize = 64 << 10;
const PREFIX: usize = 4;

#[derive(Debug, thiserror::Error)]
pub(super) enum ReadError {
    #[error("the stream has ended")]
    Ended,
    #[error("a frame of {} bytes is over the limit of {limit}", u32::from_be_bytes(*.prefix))]
    TooLarge { prefix: [u8; PREFIX], limit: usize },
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(super) struct FrameReader {
    /// Bytes read and not yet handed out. Empty while there is a buffer.
    unread: Bytes,
    /// Whether `unread` keeps a buffer alive.
    pinned: bool,
    /// Starts with a frame that is not yet whole.
    buffer: Option<Buffer>,
    claim: Claim,
    tally: Arc<AtomicUsize>,
    /// How much the next read is expected to bring.
    expected: usize,
    /// All the bytes read so far.
    pub received: u64,
    /// What the next frame is, if its records may stay in the kernel.
    pub carrier: Option<Carrier>,
    intake: Option<Box<Intake>>,
    /// Those of the last frame. Whoever sets `carrier` hands them to the outbox.
    pub gaps: Option<Weak<Gaps>>,
}

/// Keeps a buffer's pipe for as long as any slice of it lives.
struct Filled {
    buffer: Buffer,
    _gaps: Option<Arc<Gaps>>,
}

impl AsRef<[u8]> for Filled {
    fn as_ref(&self) -> &[u8] {
        self.buffer.as_ref()
    }
}

impl FrameReader {
    pub fn new(budget: Arc<DirectionBudget>) -> Self {
        Self {
            unread: Bytes::new(),
            pinned: false,
            buffer: None,
            claim: Claim::new(budget),
            tally: Arc::default(),
            expected: 0,
            received: 0,
            carrier: None,
            intake: None,
            gaps: None,
        }
    }

    /// The next frame, without its length prefix.
    ///
    /// `hold_back` sees a request's API key. While it says yes, the rest of the frame stays unread
    /// and nothing is arranged to wake the caller.
    pub fn poll_frame(
        &mut self,
        cx: &mut Context,
        stream: &mut (impl AsyncRead + MaybePlain + Unpin),
        limit: usize,
        mut hold_back: impl FnMut(i16) -> bool,
    ) -> Poll<Result<Bytes, ReadError>> {
        let limit = limit.min(self.claim.budget.largest_frame());
        loop {
            let start = self.buffer.as_ref().map_or(&self.unread[..], Buffer::as_ref);
            let (have, len) = (start.len(), frame_len(start, limit)?);
            if let Some(&[.., high, low]) = start.first_chunk::<{ PREFIX + 2 }>()
                && hold_back(i16::from_be_bytes([high, low]))
            {
                self.claim.withdraw();
                return Poll::Pending;
            }
            match (len, &self.buffer) {
                (Some(len), _) if have >= len => return Poll::Ready(Ok(self.cut(len)?)),
                (_, Some(buffer)) if have < buffer.capacity() => {
                    ready!(self.fill(cx, stream, len))?
                }
                (Some(len), _) if have >= SMALL_READ => {
                    let size = buffers::size_for(len);
                    let lease = match self.spare(size).filter(|_| len < LARGE) {
                        Some(lease) => lease,
                        None => {
                            self.unpin_if_little();
                            ready!(self.claim.poll_lease(cx, size))
                        }
                    };
                    self.move_to(lease)?;
                    let large = self.carrier.zip(self.buffer.as_ref()).filter(|_| len >= LARGE);
                    self.intake = large
                        .and_then(|(carrier, start)| Intake::begin(carrier, start.as_ref(), len));
                }
                _ => match self.spare(2 * SMALL_READ) {
                    Some(lease) => self.move_to(lease)?,
                    None => ready!(self.read_small(cx, stream))?,
                },
            }
        }
    }

    pub fn poll_first_bytes(
        &mut self,
        cx: &mut Context,
        stream: &mut (impl AsyncRead + Unpin),
    ) -> Poll<Result<(), ReadError>> {
        self.read_small(cx, stream)
    }

    /// Before the first frame is taken: ready if the peer hangs up or does not speak Kafka.
    pub fn poll_failure(
        &mut self,
        cx: &mut Context,
        stream: &mut (impl AsyncRead + Unpin),
        limit: usize,
    ) -> Poll<ReadError> {
        while self.unread.len() < SMALL_READ {
            if let Err(error) =
                ready!(self.read_small(cx, stream)).and_then(|()| frame_len(&self.unread, limit))
            {
                return Poll::Ready(error);
            }
        }
        Poll::Pending
    }

    /// Whether part of a frame has come, and the rest is up to the peer.
    pub fn awaits_rest(&self) -> bool {
        !self.is_empty() && !self.claim.is_waiting()
    }

    pub fn is_empty(&self) -> bool {
        self.buffer.is_none() && self.unread.is_empty()
    }

    pub fn awaits_memory(&self) -> bool {
        self.claim.is_waiting()
    }

    /// The leased memory of this reader and of the frames that it has handed out.
    pub fn held(&self) -> usize {
        self.tally.load(Relaxed)
    }

    /// To be called when the reader will not be polled for a while, as it would hold up the queue.
    pub fn stand_aside(&mut self) {
        self.claim.withdraw();
    }

    /// Drops what has been read, for a stream that will be read no more.
    pub fn discard(&mut self) {
        self.claim.withdraw();
        (self.unread, self.pinned, self.buffer, self.intake) = (Bytes::new(), false, None, None);
    }

    /// A lease of at least `least` bytes, if reading ahead looks worthwhile.
    fn spare(&self, least: usize) -> Option<Lease> {
        let wanted = self.expected > SMALL_READ && !self.claim.is_waiting();
        let size = self.expected.next_power_of_two();
        (wanted && size >= least).then(|| self.claim.budget.spare(size)).flatten()
    }

    fn cut(&mut self, len: usize) -> io::Result<Bytes> {
        if let Some(mut buffer) = self.buffer.take() {
            let gaps = self.intake.take().map_or(Ok(None), |own| own.finish(&mut buffer, len))?;
            self.gaps = gaps.as_ref().map(Arc::downgrade);
            self.expect(buffer.filled);
            (self.pinned, self.unread) = match buffer.filled {
                ..=SMALL_READ => (false, Bytes::copy_from_slice(buffer.as_ref())),
                _ => (true, Bytes::from_owner(Filled { buffer, _gaps: gaps })),
            };
        }
        let mut frame = match self.unread.len() - len {
            0 => std::mem::take(&mut self.unread),
            _ => self.unread.split_to(len),
        };
        if len >= LARGE {
            self.expected = 0;
        }
        if len >= LARGE || self.unread.is_empty() {
            self.unpin_if_little();
        }
        frame.advance(PREFIX);
        Ok(frame)
    }

    fn expect(&mut self, last_read: usize) {
        self.expected = (2 * last_read).max(self.expected / 2).min(MAX_READ_AHEAD);
    }

    /// What is read past the end of a leased frame is never more than this little, so a reader
    /// that waits for a lease holds none but a spare one.
    fn unpin_if_little(&mut self) {
        if self.pinned && self.unread.len() <= 2 * SMALL_READ {
            (self.unread, self.pinned) = (Bytes::copy_from_slice(&self.unread), false);
        }
    }

    fn move_to(&mut self, lease: Lease) -> io::Result<()> {
        let mut next = Buffer::new(lease, self.tally.clone())?;
        let start = self.buffer.as_ref().map_or(&self.unread[..], Buffer::as_ref);
        next.room(start.len()).copy_from_slice(start);
        next.filled = start.len();
        (self.unread, self.pinned, self.buffer) = (Bytes::new(), false, Some(next));
        Ok(())
    }

    fn fill(
        &mut self,
        cx: &mut Context,
        stream: &mut (impl AsyncRead + MaybePlain + Unpin),
        frame_len: Option<usize>,
    ) -> Poll<Result<(), ReadError>> {
        let Some(buffer) = &mut self.buffer else { return Poll::Ready(Ok(())) };
        let large = frame_len.filter(|len| *len >= LARGE);
        let mut end =
            large.map_or(buffer.capacity(), |len| buffer.capacity().min(len + SMALL_READ));
        if let (Some(intake), Some(tcp), Some(len)) = (&mut self.intake, stream.plain(), large) {
            match ready!(intake.poll_next(cx, tcp, buffer.as_ref(), len))? {
                Next::Moved(0) => return Poll::Ready(Err(ReadError::Ended)),
                Next::Moved(count) => {
                    buffer.filled += count;
                    self.received += count as u64;
                    return Poll::Ready(Ok(()));
                }
                Next::ReadUntil(until) => end = end.min(until),
            }
        }
        let Poll::Ready(read) = read(cx, stream, &mut ReadBuf::new(buffer.room(end))) else {
            if buffer.filled < SMALL_READ {
                self.unread = Bytes::copy_from_slice(buffer.as_ref());
                self.buffer = None;
            }
            return Poll::Pending;
        };
        let count = read?;
        buffer.filled += count;
        self.received += count as u64;
        Poll::Ready(Ok(()))
    }

    fn read_small(
        &mut self,
        cx: &mut Context,
        stream: &mut (impl AsyncRead + Unpin),
    ) -> Poll<Result<(), ReadError>> {
        self.unpin_if_little();
        let mut space = [MaybeUninit::uninit(); SMALL_READ];
        let mut space = ReadBuf::uninit(&mut space[self.unread.len()..]);
        let count = ready!(read(cx, stream, &mut space))?;
        self.unread = [&self.unread, space.filled()].concat().into();
        self.received += count as u64;
        self.expect(self.unread.len());
        Poll::Ready(Ok(()))
    }
}

/// The length of the frame that `bytes` start with, prefix included, once the prefix is there.
fn frame_len(bytes: &[u8], limit: usize) -> Result<Option<usize>, ReadError> {
    let Some(&prefix) = bytes.first_chunk() else { return Ok(None) };
    match u32::from_be_bytes(prefix) as usize {
        len if len > limit => Err(ReadError::TooLarge { prefix, limit }),
        len => Ok(Some(PREFIX + len)),
    }
}

fn read(
    cx: &mut Context,
    stream: &mut (impl AsyncRead + Unpin),
    space: &mut ReadBuf,
) -> Poll<Result<usize, ReadError>> {
    Poll::Ready(match ready!(Pin::new(stream).poll_read(cx, space)) {
        Err(error) => Err(error.into()),
        Ok(()) if space.filled().is_empty() => Err(ReadError::Ended),
        Ok(()) => Ok(space.filled().len()),
    })
}

#[cfg(test)]
mod tests;
