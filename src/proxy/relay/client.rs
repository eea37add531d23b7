//! A connection's client half.

use std::net::SocketAddr;
use std::sync::Arc;

use super::redial::Redial;
use super::socket::Socket;
use crate::net::{self, AcceptedClient, ClientAcceptor, Credentials};
use crate::proxy::reader::FrameReader;

pub(super) struct ClientHalf {
    pub socket: Socket,
    pub peer: SocketAddr,
    /// Whether the connection is closing for a reason that a new one may not meet.
    pub should_retry: bool,
    /// Whether the next request begins a login at the bridge.
    pub asks_to_log_in: bool,
    pub credentials: Credentials,
    /// The session's mark when the registry was last told of the client.
    pub described_as: usize,
    pub redial: Option<Redial>,
    resets_on_close: bool,
    /// The settings that last admitted the client. Nothing until the first check.
    acceptor: Option<Arc<ClientAcceptor>>,
}

impl ClientHalf {
    pub fn new(client: AcceptedClient, reader: FrameReader) -> Self {
        let AcceptedClient { stream, peer, credentials, .. } = client;
        Self {
            socket: Socket::new(stream, reader),
            peer,
            should_retry: false,
            asks_to_log_in: false,
            described_as: 0,
            redial: Some(Redial::default()),
            resets_on_close: true,
            credentials,
            acceptor: None,
        }
    }

    pub fn close_in_order_from_now(&mut self) {
        if std::mem::take(&mut self.resets_on_close) {
            self.redial = None;
            self.socket.stream.set_reset_on_close(false);
        }
    }

    pub fn has_logins(&self) -> bool {
        self.acceptor.as_ref().is_some_and(|acceptor| acceptor.logins().is_some())
    }

    pub fn is_login_expired(&self, now: std::time::Instant) -> bool {
        self.credentials.login.as_ref().and_then(|login| login.expires).is_some_and(|at| at <= now)
    }

    /// Fails if the settings have changed, and no longer admit the client.
    pub fn check_again(&mut self, acceptor: &Arc<ClientAcceptor>) -> Result<(), net::Error> {
        match self.acceptor.replace(acceptor.clone()) {
            Some(old) if Arc::ptr_eq(&old, acceptor) => Ok(()),
            _ => acceptor.still_admits(self.peer, &self.credentials),
        }
    }
}
