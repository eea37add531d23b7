//! Logins in the middle of a connection, to the broker and from the client.

use std::time::Instant;

use super::Relay;
use super::client::ClientHalf;
use super::socket::Socket;
use super::timers::Timer;
use crate::clock;
use crate::proxy::login::LoginAttempt;

impl Relay {
    pub(super) fn must_renew(&self, now: Instant) -> bool {
        self.timers.is_due(Timer::RenewLogin, now) && !self.is_closing()
    }

    pub(super) async fn renew_login(&mut self) {
        match self
            .dialler()
            .log_in_again(&self.upstream.address, &mut self.upstream.socket.stream)
            .await
        {
            Ok(login) => {
                self.timers.set(Timer::RenewLogin, login.and_then(|login| login.renew_at()))
            }
            Err(error) => {
                self.upstream.socket.stop_reading();
                self.close(error.into(), clock::instant());
            }
        }
    }

    /// A later login (KIP-368), or the first of a client that has come in by its certificate.
    pub(super) async fn log_client_in(&mut self) {
        // Nothing is in flight, so a switch need not wait for a slow client.
        self.registration.set_epoch(None);
        let ClientHalf { socket, peer, credentials, asks_to_log_in, .. } = &mut self.client;
        let (Socket { stream, reader, .. }, is_first) = (socket, credentials.login.is_none());
        let (registration, peer, software) = (&self.registration, *peer, &mut None);
        *asks_to_log_in = false;
        match (LoginAttempt { registration, peer, stream, reader, credentials, software })
            .run()
            .await
        {
            Ok(identity) if is_first => self.session.add_identity(identity),
            Ok(_) => {}
            Err(reason) => self.close(reason, clock::instant()),
        }
        self.refresh(clock::instant());
    }
}
