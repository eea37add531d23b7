//! One of a connection's two sockets, with what is read from it and what waits to be written.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::io::{AsyncWriteExt, copy, sink};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::kafka::Frame;
use crate::net::Stream;
use crate::proxy::outbox::Outbox;
use crate::proxy::reader::{FrameReader, ReadError};
use crate::proxy::splice::MaybePlain;
use crate::session::LookupResult;

/// How long a peer gets to read its last bytes and hang up.
const LINGER: Duration = Duration::from_secs(1);

impl MaybePlain for Stream {
    fn plain(&self) -> Option<&TcpStream> {
        if let Self::Plain(tcp) = self { Some(tcp) } else { None }
    }
}

/// A frame that waits for a look-up.
pub(super) struct Parked {
    pub frame: Bytes,
    pub found: Pin<Box<dyn Future<Output = LookupResult> + Send>>,
}

/// A frame, with its look-up's result if it was parked.
type Taken = (Bytes, Option<Box<LookupResult>>);

pub(super) struct Socket {
    pub stream: Stream,
    pub reader: FrameReader,
    pub outbox: Outbox,
    pub parked: Option<Parked>,
    /// Since when the peer has owed the rest of a frame.
    pub owing_since: Option<Instant>,
    pub reading: bool,
    pub writing: bool,
}

impl Socket {
    pub fn new(stream: Stream, reader: FrameReader) -> Self {
        Self {
            stream,
            reader,
            outbox: Outbox::default(),
            parked: None,
            owing_since: None,
            reading: true,
            writing: true,
        }
    }

    pub fn poll_frame(
        &mut self,
        cx: &mut Context,
        now: Instant,
        limit: usize,
        mut hold_back: impl FnMut(i16) -> bool,
    ) -> Poll<Result<Taken, ReadError>> {
        if let Some(parked) = &mut self.parked {
            let found = ready!(parked.found.as_mut().poll(cx));
            let frame = std::mem::take(&mut parked.frame);
            self.parked = None;
            return Poll::Ready(Ok((frame, Some(Box::new(found)))));
        }
        // The reader would lease a buffer to find the same. TLS may hold bytes of its own.
        if let Stream::Plain(tcp) = &self.stream
            && self.reader.is_empty()
        {
            ready!(tcp.poll_read_ready(cx))?;
        }
        let mut held_back = false;
        let frame = self.reader.poll_frame(cx, &mut self.stream, limit, |key| {
            held_back = hold_back(key);
            held_back
        });
        let is_owing = frame.is_pending() && !held_back && self.reader.awaits_rest();
        self.owing_since = is_owing.then(|| self.owing_since.unwrap_or(now));
        frame.map_ok(|frame| (frame, None))
    }

    /// For a side that the bridge chooses not to read for now. That time is not the peer's fault.
    pub fn rest(&mut self) {
        self.reader.stand_aside();
        self.owing_since = None;
    }

    pub fn stop_reading(&mut self) {
        self.reader.discard();
        (self.reading, self.parked, self.owing_since) = (false, None, None);
    }

    pub fn queue(&mut self, frame: Frame) {
        if self.writing {
            self.outbox.push(frame);
        }
    }

    /// Writes as much as the socket takes.
    pub fn send(&mut self, cx: &mut Context) -> io::Result<()> {
        if let Poll::Ready(Err(error)) = self.outbox.poll_send(cx, &mut self.stream) {
            (self.writing, self.outbox) = (false, Outbox::default());
            return Err(error);
        }
        Ok(())
    }
}

/// Ends a stream. To close a socket with unread input resets it, and a reset can destroy what the
/// peer has yet to read, so input is discarded until the peer closes too.
pub(in crate::proxy) async fn close(mut stream: Stream) {
    let closing = async {
        stream.shutdown().await?;
        copy(&mut stream, &mut sink()).await
    };
    let _closed_either_way = timeout(LINGER, closing).await;
}
