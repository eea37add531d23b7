//! Reads many TLS records with one system call. Left to itself, rustls takes 4 KiB at a time.

use std::io::{self, ErrorKind, Read};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use rustls::ConnectionCommon;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::TcpStream;

/// Stays in the processor's cache until it is decrypted.
const PIECE: usize = 128 << 10;
/// The most that rustls has kept of a record which is not yet whole.
const RECORD: usize = 16 << 10;
/// The least room for which this is worth while.
pub(super) const WORTHWHILE: usize = RECORD + (8 << 10);

/// False if it has read nothing and the stream has ended, which the caller's usual read then tells.
pub(super) fn poll<Side>(
    cx: &mut Context,
    tcp: &mut TcpStream,
    tls: &mut ConnectionCommon<Side>,
    into: &mut ReadBuf,
) -> Poll<io::Result<bool>> {
    let before = into.filled().len();
    take_plaintext(tls, into);
    while into.filled().len() == before {
        if !tls.wants_read() {
            return Poll::Ready(Ok(false));
        }
        // So little is read that all of its plaintext finds room, and nothing has to be kept.
        let mut space = [MaybeUninit::uninit(); PIECE];
        let mut space = ReadBuf::uninit(&mut space[..PIECE.min(into.remaining() - RECORD)]);
        ready!(Pin::new(&mut *tcp).poll_read(cx, &mut space))?;
        let mut ciphertext = space.filled();
        if ciphertext.is_empty() {
            return Poll::Ready(Ok(false));
        }
        while !ciphertext.is_empty() && tls.read_tls(&mut ciphertext)? > 0 {
            tls.process_new_packets()
                .map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
            take_plaintext(tls, into);
        }
    }
    Poll::Ready(Ok(true))
}

fn take_plaintext<Side>(tls: &mut ConnectionCommon<Side>, into: &mut ReadBuf) {
    let count = tls.reader().read(into.initialize_unfilled()).unwrap_or(0);
    into.advance(count);
}
