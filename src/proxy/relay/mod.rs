//! Moves frames between a client, its session and its broker.
//!
//! One task polls both directions, and neither waits for the other. A socket is read only while the
//! opposite outbox has room, which carries back-pressure to the sender.

mod client;
mod logins;
mod memory_use;
mod redial;
mod report;
mod socket;
mod stall;
mod timers;
mod upstream;

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::join3;
use kafka_protocol::messages::ApiKey;

use self::client::ClientHalf;
use self::memory_use::MemoryUse;
use self::socket::Parked;
pub(super) use self::socket::close;
use self::timers::{Timer, Timers};
use self::upstream::UpstreamHalf;
use super::close_reason::{CloseReason, Peer};
use super::reader::FrameReader;
use super::registration::Registration;
use super::shared::ProxySnapshot;
use super::splice::MaybePlain;
use crate::clock;
use crate::config::security::Caps;
use crate::kafka::Frame;
use crate::net::{AcceptedClient, Dialler, Link};
use crate::routing::{BrokerAddr, ConnectionId};
use crate::session::{Phase, Session, Software, Step};

/// A connection to a broker, with the snapshot that chose the broker.
pub(super) struct Dialled {
    pub link: Link,
    pub address: BrokerAddr,
    pub snapshot: Arc<ProxySnapshot>,
}

pub(super) struct Relay {
    registration: Registration,
    session: Session,
    client: ClientHalf,
    upstream: UpstreamHalf,
    timers: Timers,
    memory: MemoryUse,
    caps: Caps,
}

/// Why polling stops.
enum Stop {
    RenewLogin,
    ClientLogin,
    Redial,
    Close,
}

impl Relay {
    pub fn new(
        registration: Registration,
        slot: u16,
        mut client: AcceptedClient,
        reader: FrameReader,
        dialled: Dialled,
        software: Option<Software>,
    ) -> Self {
        let (id, identity) = (ConnectionId(registration.id), std::mem::take(&mut client.identity));
        let routing = dialled.snapshot.routing.clone();
        let mut session = Session::new(routing, registration.range(), slot, id, identity);
        session.introduce(registration.came_by_name, software);
        let caps = dialled.snapshot.acceptor.caps();
        let timers = Timers::after_dial(clock::instant(), &caps, &dialled.link);
        let upstream = UpstreamHalf::new(dialled, &registration);
        let (client, memory) = (ClientHalf::new(client, reader), MemoryUse::default());
        Self { registration, session, client, upstream, timers, memory, caps }
    }

    pub async fn run(mut self: Box<Self>) {
        self.refresh(clock::instant());
        loop {
            match poll_fn(|cx| self.poll(cx)).await {
                Stop::RenewLogin => Box::pin(self.renew_login()).await,
                Stop::ClientLogin => Box::pin(self.log_client_in()).await,
                Stop::Redial => Box::pin(self.redial()).await,
                Stop::Close => break,
            }
        }
        Box::pin(self.into_closing()).await;
    }

    /// Frees all but the sockets and the registration, which stay until both peers have closed.
    fn into_closing(self) -> impl Future<Output = ()> {
        let Self { registration, mut client, upstream, session, .. } = self;
        let is_reset = client.should_retry && !session.has_been_answered();
        if !is_reset {
            client.close_in_order_from_now();
        }
        let client = client.socket.stream;
        let client =
            async move { if !is_reset { socket::close(client).await } else { drop(client) } };
        // It is polled last, so a handover goes on only after both sockets have been shut.
        let released = async move {
            registration.set_epoch(None);
            registration
        };
        join3(client, socket::close(upstream.socket.stream), released).map(drop)
    }

    fn poll(&mut self, cx: &mut Context) -> Poll<Stop> {
        loop {
            let now = clock::instant();
            if self.registration.poll_wakeup(cx).is_ready() {
                self.refresh(now);
            }
            if self.move_frames(cx, now) {
                continue;
            }
            self.check_timers(now);
            if self.is_finished(now) {
                return Poll::Ready(
                    self.client.redial.as_ref().map_or(Stop::Close, |_| Stop::Redial),
                );
            }
            if self.must_renew(now)
                && !self.session.awaits_broker()
                && self.upstream.socket.outbox.is_empty()
            {
                return Poll::Ready(Stop::RenewLogin);
            }
            let is_idle = || {
                !self.session.owes_replies()
                    && self.client.socket.outbox.is_empty()
                    && !self.upstream.has_unsent_requests()
            };
            if self.client.asks_to_log_in && !self.is_closing() && is_idle() {
                return Poll::Ready(Stop::ClientLogin);
            }
            ready!(self.timers.poll(cx, now));
        }
    }

    /// Takes the latest snapshot.
    fn refresh(&mut self, now: Instant) {
        let snapshot = self.registration.proxy.snapshot();
        if let Err(close) = self.session.update(snapshot.routing.clone()) {
            self.close(CloseReason::Session(close), now);
        }
        if let Some(epoch) = self.session.epoch() {
            self.registration.set_epoch(Some(epoch));
        }
        if !self.is_closing()
            && let Err(error) = self.client.check_again(&snapshot.acceptor)
        {
            self.close(error.into(), now);
        }
        if self.registration.proxy.close_by.get().is_some() {
            self.close(CloseReason::Shutdown, now);
        }
    }

    /// One round in both directions. True if a direction was stopped by what the round has cleared.
    fn move_frames(&mut self, cx: &mut Context, now: Instant) -> bool {
        let requests_stopped = self.take_requests(cx, now).is_ready();
        // The broker may have said why it closes, so its socket is still read after a failed write.
        if let Err(error) = self.upstream.socket.send(cx) {
            self.close(self.upstream.explain(error.into(), &self.dialler()), now);
        }
        let responses_stopped = self.take_responses(cx, now).is_ready();
        if self.session.has_been_answered() {
            self.client.close_in_order_from_now();
        }
        let replies_stopped = self.client.socket.outbox.is_full();
        if let Err(error) = self.client.socket.send(cx) {
            self.close(CloseReason::of_client(error.into(), true), now);
        }
        (requests_stopped && self.wants_request(now))
            || (responses_stopped && self.wants_response())
            || (replies_stopped && !self.client.socket.outbox.is_full())
    }

    fn wants_request(&self, now: Instant) -> bool {
        let (client, broker) = (&self.client.socket, &self.upstream.socket);
        // Small requests need no lease. While the budget is overdrawn they go one at a time.
        let is_short_of_memory = || {
            self.registration.proxy.budget.is_overdrawn()
                && (self.session.owes_replies()
                    || !client.outbox.is_empty()
                    || !broker.outbox.is_empty())
        };
        // A parked request is seen through whatever else holds.
        client.parked.is_some()
            || (client.reading
                && self.upstream.delayed.is_none()
                && !broker.outbox.is_full()
                && self.session.takes_requests()
                && !self.must_renew(now)
                && !is_short_of_memory())
    }

    fn wants_response(&self) -> bool {
        let broker = &self.upstream.socket;
        broker.parked.is_some()
            || (broker.reading
                && !self.client.socket.outbox.is_full()
                && self.session.reply_due().is_none())
    }

    /// Ready if it stops for want of room rather than of input.
    fn take_requests(&mut self, cx: &mut Context, now: Instant) -> Poll<()> {
        if let Some(frame) =
            self.upstream.delayed.take_if(|_| self.timers.is_due(Timer::DelayedRequest, now))
        {
            self.forward(frame, None, now);
        }
        self.timers.set(Timer::Pause, None);
        while self.wants_request(now) {
            let (has_logins, mut asks_to_log_in) = (self.client.has_logins(), false);
            self.client.socket.reader.carrier =
                self.session.next_request().filter(|_| self.is_plain());
            let (proxy, socket) = (&self.registration.proxy, &mut self.client.socket);
            let logged_in = self.session.phase() != Phase::LoggingIn;
            let limit = if logged_in { usize::MAX } else { self.caps.login_request_size };
            let next = socket.poll_frame(cx, now, limit.min(proxy.max_request_size), |key| {
                let paused_until = self.session.unread_until(key, now);
                self.timers.set(Timer::Pause, paused_until);
                proxy.note_request(key, paused_until.unwrap_or(now));
                asks_to_log_in = has_logins && key == ApiKey::SaslHandshake as i16;
                paused_until.is_some() || asks_to_log_in
            });
            self.client.asks_to_log_in = asks_to_log_in;
            socket.reader.carrier = None;
            self.upstream.socket.outbox.expect(socket.reader.gaps.take());
            if next.is_pending() && socket.parked.is_none() && socket.reader.is_empty() {
                self.session.ran_empty(now);
            }
            match ready!(next) {
                Ok((frame, found)) => {
                    if found.is_some() {
                        self.refresh(now);
                    } else if self.client.is_login_expired(now) {
                        self.close(CloseReason::LoginExpired, now);
                    } else {
                        self.client.note_request(&frame);
                    }
                    if self.client.socket.reading {
                        let step = self.session.request(&frame, found.as_deref(), now);
                        self.carry_out(step, frame, Peer::Client, now);
                    }
                }
                Err(error) => self.close(CloseReason::of_client(error, logged_in), now),
            }
        }
        self.client.socket.rest();
        Poll::Ready(())
    }

    /// Ready if it stops for want of room rather than of input.
    fn take_responses(&mut self, cx: &mut Context, now: Instant) -> Poll<()> {
        loop {
            while !self.client.socket.outbox.is_full()
                && let Some(reply) = self.session.next_reply(now)
            {
                self.client.note_reply();
                self.client.socket.queue(reply);
            }
            if !self.wants_response() {
                self.upstream.socket.rest();
                return Poll::Ready(());
            }
            self.upstream.socket.reader.carrier =
                self.session.next_response().filter(|_| self.is_plain());
            match ready!(self.upstream.socket.poll_frame(cx, now, usize::MAX, |_| false)) {
                Ok((frame, found)) => {
                    self.client.socket.outbox.expect(self.upstream.socket.reader.gaps.take());
                    if found.is_some() {
                        self.refresh(now);
                    }
                    let step = self.session.response(&frame, found.as_deref(), now);
                    self.carry_out(step, frame, Peer::Broker, now);
                }
                Err(error) => {
                    self.session.broker_closed();
                    self.report(now);
                    self.upstream.socket.stop_reading();
                    self.close(self.upstream.explain(error, &self.dialler()), now);
                }
            }
        }
    }

    fn carry_out(&mut self, step: Step, frame: Bytes, from: Peer, now: Instant) {
        self.report(now);
        let socket =
            if from == Peer::Client { &mut self.client.socket } else { &mut self.upstream.socket };
        match step {
            Step::Done => {}
            Step::Forward { frame, at } => self.forward(frame, at, now),
            Step::Wait(lookup) => {
                let (cluster, unsettled) = (self.session.route().cluster, self.session.unsettled());
                let found = Box::pin(self.registration.proxy.look_up(cluster, *lookup, unsettled));
                socket.parked = Some(Parked { frame, found });
            }
            Step::Close { last, at, reason } => {
                socket.stop_reading();
                last.into_iter().for_each(|frame| self.forward(frame, at, now));
                self.close(CloseReason::Session(reason), at.unwrap_or(now));
            }
        }
    }

    fn forward(&mut self, frame: Frame, at: Option<Instant>, now: Instant) {
        let at = at.filter(|at| *at > now);
        self.timers.set(Timer::DelayedRequest, at);
        match at {
            Some(_) => self.upstream.delayed = Some(frame),
            None => self.upstream.socket.queue(frame),
        }
    }

    fn report(&mut self, now: Instant) {
        report::events(&mut self.session, &self.registration, self.client.peer, now);
        report::describe(&self.session, &self.registration, &mut self.client);
    }

    /// Sets the timers that follow from the sockets and the session, and closes if one has run out.
    fn check_timers(&mut self, now: Instant) {
        let (proxy, timers) = (&self.registration.proxy, &mut self.timers);
        let (sockets, timeout) =
            ([&self.client.socket, &self.upstream.socket], proxy.frame_timeout);
        let is_throttled = timers.get(Timer::Pause).or(timers.get(Timer::DelayedRequest)).is_some();
        let stalled = self.memory.check(&proxy.budget, sockets, &self.session, is_throttled, now);
        timers.set(Timer::Stall, self.memory.next_check());
        timers.set(Timer::ClientFrame, sockets[0].owing_since.map(|since| since + timeout));
        timers.set(Timer::BrokerFrame, sockets[1].owing_since.map(|since| since + timeout));
        timers.set(Timer::DelayedReply, self.session.reply_due());
        if self.session.phase() != Phase::LoggingIn {
            timers.set(Timer::Login, None);
        }
        timers.get(Timer::DelayedRequest).into_iter().for_each(|at| proxy.note_work(at));

        let reason = match stalled.filter(|_| proxy.budget.is_short()) {
            Some(peer) => CloseReason::Stalled(peer),
            _ if timers.is_due(Timer::BrokerFrame, now) => {
                CloseReason::FrameTimeout(Peer::Broker, timeout)
            }
            _ if timers.is_due(Timer::ClientFrame, now) => {
                CloseReason::FrameTimeout(Peer::Client, timeout)
            }
            _ if timers.is_due(Timer::Login, now) => {
                CloseReason::LoginTimeout(self.caps.handshake_timeout)
            }
            _ => return,
        };
        self.close(reason, now);
    }

    fn is_plain(&self) -> bool {
        self.client.socket.stream.plain().and(self.upstream.socket.stream.plain()).is_some()
    }

    fn is_closing(&self) -> bool {
        self.timers.get(Timer::Close).is_some()
    }

    /// Takes no more requests. The first reason is the one reported, but any can bring the close
    /// forward.
    fn close(&mut self, reason: CloseReason, now: Instant) {
        let deadline = match (&reason, self.registration.proxy.close_by.get()) {
            (CloseReason::Shutdown, Some(deadline)) => *deadline,
            _ => now + reason.patience(),
        };
        if !self.is_closing() {
            (self.registration.reason, self.client.should_retry) =
                (reason.label(), reason.deserves_retry());
            let client = report::client_info(&self.session, &self.registration, self.client.peer);
            self.registration.report_close(client, &reason);
            self.client.note_close(&reason);
            self.client.socket.stop_reading();
        }
        let earlier = self.timers.get(Timer::Close).unwrap_or(deadline);
        self.timers.set(Timer::Close, Some(earlier.min(deadline)));
    }

    fn is_finished(&self, now: Instant) -> bool {
        let client = &self.client.socket;
        // Without the broker, only a reply that is merely delayed can still come.
        let may_come = || self.upstream.socket.reading || self.session.reply_due().is_some();
        let owes_client = || {
            !client.outbox.is_empty()
                || (client.writing && self.session.owes_replies() && may_come())
        };
        self.is_closing()
            && (self.timers.is_due(Timer::Close, now)
                || !(owes_client() || self.upstream.has_unsent_requests()))
    }

    fn dialler(&self) -> Arc<Dialler> {
        self.registration.proxy.snapshot().diallers[self.session.route().cluster].clone()
    }
}
