//! A connection, with or without TLS.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::{client, server};

/// Finds a vanished peer in about two minutes, and keeps load balancers from dropping idle flows.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10));

/// With TLS, written bytes may stay in a buffer until the stream is flushed.
pub(crate) enum Stream {
    Plain(TcpStream),
    Server(Box<server::TlsStream<TcpStream>>),
    Client(Box<client::TlsStream<TcpStream>>),
    #[cfg(test)]
    Simulated(tokio::io::DuplexStream),
}

#[cfg(test)]
type Dial = Box<dyn Fn(&crate::routing::BrokerAddr) -> Option<tokio::io::DuplexStream>>;

#[cfg(test)]
thread_local! {
    /// Takes the place of DNS and TCP. It gives nothing for a refused connection.
    pub(crate) static SIMULATED_DIAL: std::cell::RefCell<Option<Dial>> = Default::default();
}

impl Stream {
    pub fn tcp(&self) -> Option<&TcpStream> {
        match self {
            Self::Plain(tcp) => Some(tcp),
            Self::Server(tls) => Some(tls.get_ref().0),
            Self::Client(tls) => Some(tls.get_ref().0),
            #[cfg(test)]
            Self::Simulated(_) => None,
        }
    }

    /// Whether a close is a reset, which drops what the peer has not read. It is so also if the
    /// process is killed.
    pub fn set_reset_on_close(&self, resets: bool) {
        let _closed_either_way =
            self.tcp().map(|tcp| SockRef::from(tcp).set_linger(resets.then_some(Duration::ZERO)));
    }
}

pub(super) fn tune(tcp: &TcpStream) -> io::Result<()> {
    tcp.set_nodelay(true)?;
    SockRef::from(tcp).set_tcp_keepalive(&KEEPALIVE)
}

macro_rules! delegate {
    ($this:ident.$method:ident($($argument:expr),*)) => {
        match $this.get_mut() {
            Self::Plain(inner) => Pin::new(inner).$method($($argument),*),
            Self::Server(inner) => Pin::new(inner).$method($($argument),*),
            Self::Client(inner) => Pin::new(inner).$method($($argument),*),
            #[cfg(test)]
            Self::Simulated(inner) => Pin::new(inner).$method($($argument),*),
        }
    };
}

impl AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context,
        buf: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let (this, is_large) = (self.get_mut(), buf.remaining() >= super::tls_read::WORTHWHILE);
        let in_bulk = match this {
            Self::Server(tls) if is_large => {
                let (tcp, tls) = tls.get_mut();
                std::task::ready!(super::tls_read::poll(cx, tcp, tls, buf))?
            }
            Self::Client(tls) if is_large => {
                let (tcp, tls) = tls.get_mut();
                std::task::ready!(super::tls_read::poll(cx, tcp, tls, buf))?
            }
            _ => false,
        };
        if in_bulk {
            return Poll::Ready(Ok(()));
        }
        let this = Pin::new(this);
        match delegate!(this.poll_read(cx, buf)) {
            // Many clients close without TLS's close_notify. A frame's length shows any truncation.
            Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Poll::Ready(Ok(()))
            }
            other => other,
        }
    }
}

impl AsyncWrite for Stream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, buf: &[u8]) -> Poll<io::Result<usize>> {
        delegate!(self.poll_write(cx, buf))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context,
        bufs: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        delegate!(self.poll_write_vectored(cx, bufs))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        delegate!(self.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        delegate!(self.poll_shutdown(cx))
    }
}
