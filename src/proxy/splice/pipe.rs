//! The pipes, and the system calls on them. There are none but on Linux.

use std::io::{self, ErrorKind, IoSlice, PipeReader, PipeWriter, Read};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};

use tokio::io::Interest;
use tokio::net::TcpStream;

/// A user's pipes may have 64 MiB in all by default, and each has the 1 MiB that is allowed for one.
const MOST_PIPES: usize = 32;

static PIPES: Mutex<Pipes> = Mutex::new(Pipes { spare: Vec::new(), in_use: 0, allowed: 0 });

struct Pipes {
    spare: Vec<(PipeReader, PipeWriter)>,
    in_use: usize,
    allowed: usize,
}

fn pipes() -> MutexGuard<'static, Pipes> {
    PIPES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes a small share of the limit on open files, and gives how many descriptors that is.
pub(in crate::proxy) fn allow_pipes(open_files: u64) -> u64 {
    let allowed = (open_files / 128).min(MOST_PIPES as u64);
    pipes().allowed = allowed as usize;
    2 * allowed
}

pub(in crate::proxy) fn close_spare_pipes() {
    let _closed_without_the_lock = std::mem::take(&mut pipes().spare);
}

pub(super) struct Pipe {
    /// Nothing only while it is dropped.
    ends: Option<(PipeReader, PipeWriter)>,
    inside: AtomicUsize,
}

impl Pipe {
    pub fn take() -> Option<Self> {
        let mut all = pipes();
        if all.in_use >= all.allowed {
            return None;
        }
        let ends = all.spare.pop().or_else(|| system::pipe().ok())?;
        all.in_use += 1;
        Some(Self { ends: Some(ends), inside: AtomicUsize::new(0) })
    }

    fn ends(&self) -> &(PipeReader, PipeWriter) {
        self.ends.as_ref().expect("a live pipe has its ends")
    }

    /// Moves up to `len` bytes in. Nothing if the pipe is full.
    pub fn poll_fill(
        &self,
        cx: &mut Context,
        tcp: &TcpStream,
        len: usize,
    ) -> Poll<io::Result<Option<usize>>> {
        let mut moved = None;
        while moved.is_none() {
            ready!(tcp.poll_read_ready(cx))?;
            // A full pipe and an empty socket end the call alike. Only the second is waited for.
            let outcome = tcp.try_io(Interest::READABLE, || {
                match system::splice(tcp, &self.ends().1, len, false) {
                    Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                    outcome => moved = outcome.ok(),
                }
                let is_short = moved.is_none_or(|count| (1..len).contains(&count));
                match is_short && system::unread(tcp)? == 0 {
                    true => Err(ErrorKind::WouldBlock.into()),
                    false => Ok(()),
                }
            });
            match outcome {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => {
                    outcome?;
                    break;
                }
            }
        }
        self.inside.fetch_add(moved.unwrap_or(0), Relaxed);
        Poll::Ready(Ok(moved))
    }

    pub fn poll_drain(
        &self,
        cx: &mut Context,
        tcp: &TcpStream,
        len: usize,
        more: bool,
    ) -> Poll<io::Result<usize>> {
        let count = ready!(poll_write(cx, tcp, || system::splice(&self.ends().0, tcp, len, more)))?;
        self.inside.fetch_sub(count, Relaxed);
        Poll::Ready(Ok(count))
    }

    pub fn read(&self, into: &mut [u8]) -> io::Result<()> {
        (&self.ends().0).read_exact(into)?;
        self.inside.fetch_sub(into.len(), Relaxed);
        Ok(())
    }
}

/// One that still holds bytes is closed, so that they reach no other connection.
impl Drop for Pipe {
    fn drop(&mut self) {
        let ends = self.ends.take().filter(|_| self.inside.load(Relaxed) == 0);
        let mut all = pipes();
        all.in_use -= 1;
        all.spare.extend(ends);
    }
}

/// Writes bytes that are to share a packet with what follows them.
pub(in crate::proxy) fn poll_send_before_gap(
    cx: &mut Context,
    tcp: &TcpStream,
    slices: &[IoSlice],
) -> Poll<io::Result<usize>> {
    poll_write(cx, tcp, || system::send_with_more(tcp, slices))
}

fn poll_write(
    cx: &mut Context,
    tcp: &TcpStream,
    write: impl Fn() -> io::Result<usize>,
) -> Poll<io::Result<usize>> {
    loop {
        ready!(tcp.poll_write_ready(cx))?;
        match tcp.try_io(Interest::WRITABLE, &write) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            outcome => return Poll::Ready(outcome),
        }
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::io::{self, IoSlice, PipeReader, PipeWriter};
    use std::os::fd::AsFd;

    use rustix::net::{SendFlags, sendmsg};
    use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with};

    pub fn pipe() -> io::Result<(PipeReader, PipeWriter)> {
        let (reader, writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        fcntl_setpipe_size(&writer, 1 << 20)?;
        Ok((reader.into(), writer.into()))
    }

    pub fn splice(from: impl AsFd, to: impl AsFd, len: usize, more: bool) -> io::Result<usize> {
        let more = if more { SpliceFlags::MORE } else { SpliceFlags::empty() };
        Ok(rustix::pipe::splice(from, None, to, None, len, SpliceFlags::NONBLOCK | more)?)
    }

    pub fn unread(socket: impl AsFd) -> io::Result<u64> {
        Ok(rustix::io::ioctl_fionread(socket)?)
    }

    pub fn send_with_more(socket: impl AsFd, slices: &[IoSlice]) -> io::Result<usize> {
        Ok(sendmsg(socket, slices, &mut Default::default(), SendFlags::MORE | SendFlags::NOSIGNAL)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::io::ErrorKind::Unsupported;
    use std::io::{self, IoSlice, PipeReader, PipeWriter};

    pub fn pipe() -> io::Result<(PipeReader, PipeWriter)> {
        Err(Unsupported.into())
    }

    pub fn splice<F, T>(_: F, _: T, _: usize, _: bool) -> io::Result<usize> {
        Err(Unsupported.into())
    }

    pub fn unread<S>(_: S) -> io::Result<u64> {
        Err(Unsupported.into())
    }

    pub fn send_with_more<S>(_: S, _: &[IoSlice]) -> io::Result<usize> {
        Err(Unsupported.into())
    }
}
