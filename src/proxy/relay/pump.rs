//! One round of reading, deciding and writing, in both directions.

use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use kafka_protocol::messages::ApiKey;

use super::Relay;
use super::side::Parked;
use crate::kafka::Frame;
use crate::proxy::ending::{Ending, Peer};
use crate::session::Step;

/// What clients send for as long as they run. Any other request is work that a drain waits for.
const BACKGROUND: [ApiKey; 9] = [
    ApiKey::Fetch,
    ApiKey::ShareFetch,
    ApiKey::Heartbeat,
    ApiKey::ConsumerGroupHeartbeat,
    ApiKey::ShareGroupHeartbeat,
    ApiKey::Metadata,
    ApiKey::ApiVersions,
    ApiKey::ListOffsets,
    ApiKey::FindCoordinator,
];

impl Relay {
    /// True if a direction was stopped by something that this round has cleared.
    pub(super) fn pump(&mut self, cx: &mut Context, now: Instant) -> bool {
        let requests_stopped = self.take_requests(cx, now).is_ready();
        // The broker may have said why it closes, so its side is still read after a failed write.
        if let Err(error) = self.broker.send(cx) {
            self.end(self.blame_broker(error.into()), now);
        }
        let responses_stopped = self.take_responses(cx, now).is_ready();
        let replies_stopped = self.client.outbox.is_full();
        if let Err(error) = self.client.send(cx) {
            self.end(Ending::of_client(error.into(), true), now);
        }
        (requests_stopped && self.wants_request(now))
            || (responses_stopped && self.wants_response())
            || (replies_stopped && !self.client.outbox.is_full())
    }

    fn wants_request(&self, now: Instant) -> bool {
        // A parked request is seen through whatever else holds.
        self.client.parked.is_some()
            || (self.client.reading
                && self.delayed.is_none()
                && !self.broker.outbox.is_full()
                && self.session.takes_requests()
                && !self.must_renew(now)
                && !self.must_economise())
    }

    fn wants_response(&self) -> bool {
        self.broker.parked.is_some()
            || (self.broker.reading
                && !self.client.outbox.is_full()
                && self.session.reply_due().is_none())
    }

    /// Small requests need no lease. While the budget is overdrawn they go one at a time.
    fn must_economise(&self) -> bool {
        let budget = &self.seat.hub.budget;
        (budget.requests.is_overdrawn() || budget.responses.is_overdrawn())
            && (self.session.owes_replies()
                || !self.client.outbox.is_empty()
                || !self.broker.outbox.is_empty())
    }

    /// Ready if it stops for want of room rather than of input.
    fn take_requests(&mut self, cx: &mut Context, now: Instant) -> Poll<()> {
        if let Some((frame, _)) = self.delayed.take_if(|(_, at)| *at <= now) {
            self.broker.queue(frame);
        }
        self.paused_until = None;
        while self.wants_request(now) {
            let logged_in = self.session.is_logged_in();
            let limit = if logged_in { usize::MAX } else { self.login_request_size };
            let next =
                self.client.poll_frame(cx, now, limit.min(self.seat.hub.max_request_size), |key| {
                    self.paused_until = self.session.hold(key, now);
                    if self.seat.hub.busy_until.get().is_some()
                        && !BACKGROUND.iter().any(|api| *api as i16 == key)
                    {
                        self.seat.hub.note_work(self.paused_until.unwrap_or(now));
                    }
                    self.paused_until.is_some()
                });
            if next.is_pending() && self.client.parked.is_none() && self.client.reader.is_empty() {
                self.session.ran_empty(now);
            }
            match std::task::ready!(next) {
                Ok((frame, found)) => {
                    if found.is_some() {
                        self.refresh(now);
                    }
                    if self.client.reading {
                        let step = self.session.request(&frame, found.as_deref(), now);
                        self.carry_out(step, frame, Peer::Client, now);
                    }
                }
                Err(error) => self.end(Ending::of_client(error, logged_in), now),
            }
        }
        self.client.rest();
        Poll::Ready(())
    }

    /// Ready if it stops for want of room rather than of input.
    fn take_responses(&mut self, cx: &mut Context, now: Instant) -> Poll<()> {
        loop {
            while !self.client.outbox.is_full()
                && let Some(reply) = self.session.next_reply(now)
            {
                self.client.queue(reply);
            }
            if !self.wants_response() {
                self.broker.rest();
                return Poll::Ready(());
            }
            match std::task::ready!(self.broker.poll_frame(cx, now, usize::MAX, |_| false)) {
                Ok((frame, found)) => {
                    if found.is_some() {
                        self.refresh(now);
                    }
                    let step = self.session.response(&frame, found.as_deref(), now);
                    self.carry_out(step, frame, Peer::Broker, now);
                }
                Err(error) => {
                    self.session.broker_closed();
                    self.report(now);
                    self.broker.stop_reading();
                    self.end(self.blame_broker(error), now);
                }
            }
        }
    }

    fn carry_out(&mut self, step: Step, frame: Bytes, from: Peer, now: Instant) {
        self.report(now);
        let side = if from == Peer::Client { &mut self.client } else { &mut self.broker };
        match step {
            Step::Done => {}
            Step::Forward { frame, at } => self.forward(frame, at, now),
            Step::Wait(lookup) => {
                let found = Box::pin(self.seat.hub.look_up(
                    self.session.route().cluster,
                    *lookup,
                    self.session.unsettled(),
                ));
                side.parked = Some(Parked { frame, found });
            }
            Step::Close { last, at, reason } => {
                side.stop_reading();
                last.into_iter().for_each(|frame| self.forward(frame, at, now));
                self.end(Ending::Session(reason), at.unwrap_or(now));
            }
        }
    }

    fn forward(&mut self, frame: Frame, at: Option<Instant>, now: Instant) {
        match at.filter(|at| *at > now) {
            Some(at) => self.delayed = Some((frame, at)),
            None => self.broker.queue(frame),
        }
    }
}
