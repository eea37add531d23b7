//! Moves frames between a client, its session and its broker.
//!
//! One task polls both directions, and neither waits for the other. A side is read only while the
//! opposite outbox has room, which carries back-pressure to the sender.

mod pace;
mod pump;
mod report;
mod side;
mod watch;

use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::join;

use self::side::Side;
use self::watch::Watch;
use super::ending::{Ending, Peer, is_hang_up};
use super::hub::Snapshot;
use super::reader::{FrameReader, ReadError};
use super::seats::Seat;
use crate::kafka::Frame;
use crate::net::{self, Credentials, Dialler, Door, Guest, Link};
use crate::policy::Flow;
use crate::routing::BrokerAddr;
use crate::session::Session;

/// A connection to a broker, with the snapshot that chose the broker.
pub(super) struct Upstream {
    pub link: Link,
    pub address: BrokerAddr,
    pub snapshot: Arc<Snapshot>,
}

pub(super) struct Relay {
    seat: Seat,
    session: Session,
    client: Side,
    broker: Side,
    peer: SocketAddr,
    credentials: Credentials,
    /// The door that last admitted the client. Nothing until the first refresh.
    door: Option<Arc<Door>>,
    login_request_size: usize,
    address: BrokerAddr,
    cluster_code: Arc<str>,
    /// A request that a quota keeps from the broker, and until when.
    delayed: Option<(Frame, Instant)>,
    /// Until when a quota keeps the next request unread.
    paused_until: Option<Instant>,
    /// When the bridge must log in to the broker again.
    renew_at: Option<Instant>,
    /// Set once the connection is closing.
    close_by: Option<Instant>,
    /// Whether what is in flight is for a place that its name has left.
    is_outdated: bool,
    watch: Watch,
}

/// Why polling stops.
enum Halt {
    RenewLogin,
    Close,
}

impl Relay {
    pub fn new(
        seat: Seat,
        slot: u16,
        guest: Guest,
        reader: FrameReader,
        upstream: Upstream,
    ) -> Self {
        let Upstream { link, address, snapshot } = upstream;
        let session =
            Session::new(snapshot.world.clone(), seat.range, slot, Flow(seat.id), guest.identity);
        let caps = snapshot.door.caps();
        Self {
            client: Side::new(guest.stream, reader),
            broker: Side::new(link.stream, FrameReader::new(seat.hub.budget.responses.clone())),
            peer: guest.peer,
            credentials: guest.credentials,
            door: None,
            login_request_size: caps.login_request_size,
            address,
            cluster_code: snapshot.world.clusters[session.route().cluster].code.clone(),
            delayed: None,
            paused_until: None,
            renew_at: link.login.and_then(|login| login.renew_at()),
            close_by: None,
            is_outdated: false,
            watch: Watch::new(caps.handshake_timeout),
            seat,
            session,
        }
    }

    pub async fn run(mut self: Box<Self>) {
        self.refresh(Instant::now());
        while let Halt::RenewLogin = poll_fn(|cx| self.poll(cx)).await {
            Box::pin(self.renew_login()).await;
        }
        Box::pin(self.into_farewell()).await;
    }

    /// Frees everything but the sockets and the seat, which stay until both peers have closed.
    fn into_farewell(self) -> impl Future<Output = ()> {
        let Self { seat, client, broker, .. } = self;
        seat.set_epoch(None);
        let sockets = join(side::close(client.stream), side::close(broker.stream));
        sockets.map(move |_| drop(seat))
    }

    fn poll(&mut self, cx: &mut Context) -> Poll<Halt> {
        loop {
            let now = Instant::now();
            if self.seat.poll_nudge(cx).is_ready() {
                self.refresh(now);
            }
            if self.pump(cx, now) {
                continue;
            }
            let wake_at = self.keep_watch(now);
            if self.is_finished(now) {
                return Poll::Ready(Halt::Close);
            }
            if self.must_renew(now)
                && !self.session.awaits_broker()
                && self.broker.outbox.is_empty()
            {
                return Poll::Ready(Halt::RenewLogin);
            }
            std::task::ready!(self.watch.poll_alarm(cx, wake_at, now));
        }
    }

    /// Takes the latest snapshot.
    fn refresh(&mut self, now: Instant) {
        let snapshot = self.seat.hub.snapshot();
        if let Err(close) = self.session.update(snapshot.world.clone()) {
            self.is_outdated = true;
            self.end(Ending::Session(close), now);
        } else if !self.is_outdated {
            self.seat.set_epoch(Some(snapshot.world.epoch));
        }
        let old_door = self.door.replace(snapshot.door.clone());
        if old_door.is_none_or(|old| !Arc::ptr_eq(&old, &snapshot.door))
            && self.close_by.is_none()
            && let Err(error) = snapshot.door.still_admits(self.peer, &self.credentials)
        {
            self.end(error.into(), now);
        }
        if self.seat.hub.close_by.get().is_some() {
            self.end(Ending::Shutdown, now);
        }
    }

    /// Takes no more requests. The first cause is the one reported, but any can bring the close
    /// forward.
    fn end(&mut self, ending: Ending, now: Instant) {
        let deadline = match (&ending, self.seat.hub.close_by.get()) {
            (Ending::Shutdown, Some(deadline)) => *deadline,
            _ => now + ending.patience(),
        };
        if self.close_by.is_none() {
            self.seat.reason = ending.label();
            self.seat.hub.journal.closed(self.who(), &ending);
            self.client.stop_reading();
        }
        self.close_by = Some(self.close_by.map_or(deadline, |earlier| earlier.min(deadline)));
    }

    fn is_finished(&self, now: Instant) -> bool {
        let Some(deadline) = self.close_by else { return false };
        // Without the broker, only a reply that is merely delayed can still come.
        let may_come = self.broker.reading || self.session.reply_due().is_some();
        let owes_client = !self.client.outbox.is_empty()
            || (self.client.writing && self.session.owes_replies() && may_come);
        let owes_broker =
            self.broker.reading && (!self.broker.outbox.is_empty() || self.delayed.is_some());
        now >= deadline || !(owes_client || owes_broker)
    }

    fn must_renew(&self, now: Instant) -> bool {
        self.renew_at.is_some_and(|at| at <= now) && self.close_by.is_none()
    }

    async fn renew_login(&mut self) {
        match self.dialler().log_in_again(&mut self.broker.stream).await {
            Ok(login) => self.renew_at = login.and_then(|login| login.renew_at()),
            Err(error) => {
                self.broker.stop_reading();
                self.end(error.into(), Instant::now());
            }
        }
    }

    fn dialler(&self) -> Arc<Dialler> {
        self.seat.hub.snapshot().diallers[self.session.route().cluster].clone()
    }

    fn blame_broker(&self, error: ReadError) -> Ending {
        match error {
            ReadError::Ended => Ending::HungUp(Peer::Broker),
            ReadError::Io(error) if is_hang_up(&error) => Ending::HungUp(Peer::Broker),
            ReadError::Io(error) => self.dialler().explain(&self.address, error).into(),
            ReadError::TooLarge { prefix, .. }
                if net::mistake(prefix).is_some() || prefix[0] >= 0x80 =>
            {
                self.dialler().explain_length(&self.address, prefix).into()
            }
            ReadError::TooLarge { prefix, .. } => {
                Ending::ResponseTooLarge { size: u32::from_be_bytes(prefix) }
            }
        }
    }
}
