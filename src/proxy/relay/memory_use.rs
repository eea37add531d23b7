//! Charges a connection's memory to the budget, and finds the peer that holds it up.

use std::sync::Arc;
use std::time::Instant;

use super::socket::Socket;
use super::stall::StallDetector;
use crate::proxy::close_reason::Peer;
use crate::proxy::memory::{Budget, DirectionBudget, Lease};
use crate::session::Session;

/// Unleased memory is charged in whole steps, so that ordinary traffic takes no lock for it.
const CHARGE_STEP: usize = 8 << 10;

#[derive(Default)]
pub(super) struct MemoryUse {
    requests: DirectionUse,
    responses: DirectionUse,
}

#[derive(Default)]
struct DirectionUse {
    detector: StallDetector,
    charge: Option<Lease>,
}

impl MemoryUse {
    /// Gives the peer that has stalled, if one has. `is_throttled` is no peer's fault.
    pub fn check(
        &mut self,
        budget: &Budget,
        [client, broker]: [&Socket; 2],
        session: &Session,
        is_throttled: bool,
        now: Instant,
    ) -> Option<Peer> {
        let waits_for_bridge = is_throttled
            || session.reply_due().is_some()
            || [client, broker]
                .iter()
                .any(|socket| socket.parked.is_some() || socket.reader.awaits_memory());
        let requests_wait_for = match broker.outbox.is_empty() {
            false => Some(Peer::Broker),
            // What a session keeps for as long as it lives is no sign of a stall.
            true if client.reader.held() == 0 && !session.owes_replies() => None,
            true => client
                .owing_since
                .map(|_| Peer::Client)
                .or((!waits_for_bridge).then_some(Peer::Broker)),
        };
        let responses_wait_for = match client.outbox.is_empty() {
            true => broker.owing_since.map(|_| Peer::Broker),
            false => Some(Peer::Client),
        };
        let of_requests = self.requests.check(
            &budget.requests,
            [client, broker],
            session.held(),
            requests_wait_for,
            now,
        );
        self.responses
            .check(&budget.responses, [broker, client], 0, responses_wait_for, now)
            .or(of_requests)
    }

    pub fn next_check(&self) -> Option<Instant> {
        [&self.requests, &self.responses]
            .into_iter()
            .filter_map(|own| own.detector.next_check())
            .min()
    }
}

impl DirectionUse {
    fn check(
        &mut self,
        budget: &Arc<DirectionBudget>,
        [from, to]: [&Socket; 2],
        extra: usize,
        waits_for: Option<Peer>,
        now: Instant,
    ) -> Option<Peer> {
        let leased = from.reader.held();
        let unleased = to.outbox.allocated().max(to.outbox.held().saturating_sub(leased)) + extra;
        let charged = unleased - unleased % CHARGE_STEP;
        if charged != self.charge.as_ref().map_or(0, Lease::bytes) {
            self.charge = (charged > 0).then(|| budget.charge(charged));
        }
        self.detector.check(waits_for, leased + charged, from.reader.received + to.outbox.sent, now)
    }
}
