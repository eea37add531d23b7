//! Finds out when every connection of every replica has acted on a change.
//!
//! After a switch or a re-point, producers are not shown the new log until no connection to the old
//! one is left. So the old log has answered first, and of two replicas' rival changes only the
//! winner is written to.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::peers::Peers;
use super::record::Generation;
use super::state::ReplicatedState;
use crate::topics::{Bindings, NameSet};

/// How long a replica may take to confirm. Under the time that a connection waits for a look-up.
const LONGEST: Duration = Duration::from_secs(8);

/// What connections have to wait for.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Unsettled {
    /// The active cluster has changed.
    pub is_switching: bool,
    /// A replica is about to switch by hand.
    pub holds_producers: bool,
    /// These aliases have changed.
    pub moved: NameSet,
    /// These names are about to be re-pointed, so no connection may begin to hold them.
    pub sealed: NameSet,
}

/// Stands for all that this replica had published and written when it was issued.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Ticket {
    announced: u64,
    epoch: u64,
    generation: Generation,
    pub issued: Instant,
}

pub(crate) struct Barrier {
    /// Rises with each change that connections must act on. Snapshots carry it.
    pub epoch: u64,
    /// The epoch that all of this replica's connections have reached.
    reached: u64,
    pub unsettled: Arc<Unsettled>,
    /// The number of the switch and its cluster, and the aliases, as of `epoch`.
    active: (u64, usize),
    bindings: Arc<Bindings>,
    awaited: Option<Ticket>,
}

impl Barrier {
    /// For a bridge that is starting, and has no connection to wait for.
    pub fn new(state: &ReplicatedState) -> Self {
        Self {
            epoch: 0,
            reached: 0,
            unsettled: Arc::default(),
            active: (state.activation.number, state.activation.cluster),
            bindings: state.bindings.clone(),
            awaited: None,
        }
    }

    /// Whether its state may change with no event but the closing of connections.
    pub fn is_waiting(&self) -> bool {
        self.reached < self.epoch || *self.unsettled != Unsettled::default()
    }

    pub fn note_reached(&mut self, epoch: u64) {
        self.reached = epoch;
    }

    pub fn announce(&self, peers: &mut Peers, now: Instant) -> Ticket {
        peers.own.announced += 1;
        Ticket {
            announced: peers.own.announced,
            epoch: self.epoch,
            generation: self.generation(),
            issued: now,
        }
    }

    pub fn is_confirmed(&self, ticket: Ticket, peers: &Peers, now: Instant) -> bool {
        let by_all = self.reached >= ticket.epoch
            && peers.have_confirmed(ticket.announced, ticket.generation, now);
        by_all || now >= ticket.issued + LONGEST
    }

    /// Whether a state topic has all that the ticket stands for, so that it outlasts a crash.
    pub fn is_written(&self, ticket: Ticket, peers: &Peers, now: Instant) -> bool {
        peers.written >= ticket.announced || now >= ticket.issued + LONGEST
    }

    /// With no time limit: a replica that goes on writing heartbeats keeps its lease.
    pub fn is_confirmed_by_lease_holders(
        &self,
        ticket: Ticket,
        peers: &Peers,
        now: Instant,
    ) -> bool {
        self.reached >= ticket.epoch && peers.have_lease_holders_confirmed(ticket.announced, now)
    }

    /// Takes note of changes to the state and the seals, and of the confirmations so far.
    pub fn step(&mut self, state: &ReplicatedState, peers: &mut Peers, now: Instant) {
        let (sealed, holds_producers) = (peers.sealed(now), peers.are_producers_held(now));
        let is_new =
            (&sealed, holds_producers) != (&self.unsettled.sealed, self.unsettled.holds_producers);
        let mut next = Unsettled { sealed, holds_producers, ..(*self.unsettled).clone() };
        let active = (state.activation.number, state.activation.cluster);
        let has_switched = std::mem::replace(&mut self.active, active) != active;
        let before = std::mem::replace(&mut self.bindings, state.bindings.clone());
        let has_moved =
            !Arc::ptr_eq(&before, &self.bindings) && before.names != self.bindings.names;
        self.epoch += u64::from(has_switched || has_moved || is_new);

        if has_switched || has_moved {
            next.is_switching |= has_switched;
            next.moved.widen(self.bindings.differences(&before).cloned());
            self.awaited = Some(self.announce(peers, now));
        } else if self.awaited.is_some_and(|ticket| self.is_confirmed(ticket, peers, now)) {
            (next.is_switching, next.moved, self.awaited) = (false, NameSet::default(), None);
        }
        if self.reached == self.epoch {
            peers.own.generation = self.generation();
            peers.confirm_all(now);
        }
        if next != *self.unsettled {
            self.unsettled = Arc::new(next);
        }
    }

    fn generation(&self) -> Generation {
        Generation { switch: self.active.0, revision: self.bindings.version }
    }
}
