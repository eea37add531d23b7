//! A connection's client half.

use std::net::SocketAddr;
use std::sync::Arc;

use super::socket::Socket;
use crate::net::{self, AcceptedClient, ClientAcceptor, Credentials};
use crate::proxy::reader::FrameReader;

pub(super) struct ClientHalf {
    pub socket: Socket,
    pub peer: SocketAddr,
    /// Whether the connection is closing for a reason that a new one may not meet.
    pub should_retry: bool,
    resets_on_close: bool,
    credentials: Credentials,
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
            resets_on_close: true,
            credentials,
            acceptor: None,
        }
    }

    pub fn close_in_order_from_now(&mut self) {
        if std::mem::take(&mut self.resets_on_close) {
            self.socket.stream.set_reset_on_close(false);
        }
    }

    /// Fails if the settings have changed, and no longer admit the client.
    pub fn check_again(&mut self, acceptor: &Arc<ClientAcceptor>) -> Result<(), net::Error> {
        match self.acceptor.replace(acceptor.clone()) {
            Some(old) if Arc::ptr_eq(&old, acceptor) => Ok(()),
            _ => acceptor.still_admits(self.peer, &self.credentials),
        }
    }
}
