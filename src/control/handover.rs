//! Finds out when a switch or a change of aliases is complete: when no replica has a connection
//! left that went the old way. Until then, clients are not shown the new way.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Control;
use super::agreed::Agreed;
use super::state::State;
use crate::proxy::Hub;
use crate::routing::Generation;

/// How long a replica may take to confirm. Under the time that a connection waits for a look-up.
const LONGEST: Duration = Duration::from_secs(8);
/// By then every client has refreshed its metadata, and delivered or given up what it had in flight.
const SETTLING: Duration = Duration::from_secs(300);
const CHECK_EVERY: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Handover {
    /// What this replica's connections have reached.
    pub own: Generation,
    /// What all replicas' connections have reached.
    pub done: Generation,
    /// What producers have had the time to catch up with.
    pub settled: Generation,
    /// When `settled` becomes `done`.
    settles_at: Option<Instant>,
    /// The generation that is awaited, and since when.
    awaited: Option<(Generation, Instant)>,
}

impl Handover {
    /// For a bridge that remembers `stored`. The aliases of a first start have moved nothing.
    pub fn after(stored: Generation) -> Self {
        let settled = Generation { revision: stored.revision.max(1), ..stored };
        Self { settled, ..Self::default() }
    }

    pub fn is_under_way(&self) -> bool {
        self.awaited.is_some()
    }
}

impl Agreed {
    pub fn generation(&self) -> Generation {
        Generation { switch: self.activation.number, revision: self.bindings.version }
    }
}

impl State {
    pub fn hand_over(&mut self, hub: &Hub, now: Instant) {
        let (goal, handover) = (self.agreed.generation(), &mut self.handover);
        if handover.done == goal {
            if handover.settles_at.take_if(|at| *at <= now).is_some() {
                handover.settled = goal;
            }
            return;
        }
        handover.settles_at = Some(now + SETTLING);
        let awaited = handover.awaited.filter(|(awaited, _)| *awaited == goal);
        let (_, since) = *handover.awaited.insert(awaited.unwrap_or((goal, now)));
        handover.own = hub.oldest_generation();
        // A bridge that starts has no connection, and knows of no replica yet.
        if self.was_starting || now >= since + LONGEST {
            (handover.own, handover.done, handover.awaited) = (goal, goal, None);
        } else if handover.own == goal && self.peers.have_reached(goal, now) {
            (handover.done, handover.awaited) = (goal, None);
        }
    }
}

impl Control {
    pub(super) async fn keep_handing_over(self: Arc<Self>) {
        let mut published = self.published.subscribe();
        while published.changed().await.is_ok() {
            while self.update(|state| state.handover.is_under_way()) {
                tokio::time::sleep(CHECK_EVERY).await;
            }
        }
    }

    pub(super) async fn await_handover(&self) {
        let (mut published, goal) = (self.published.subscribe(), self.state().agreed.generation());
        while !self.state().handover.done.has_reached(goal) && published.changed().await.is_ok() {}
    }
}

#[cfg(test)]
mod tests {
    use super::super::store::Stored;
    use super::*;
    use crate::config;
    use crate::metrics::Metrics;

    #[test]
    fn a_switch_has_settled_five_minutes_after_the_latest_one() {
        let config = Arc::new(config::from_flags("localhost:9092", Some("acme"), None).unwrap());
        let mut state = State::new(config.clone(), Stored::default()).unwrap();
        let (hub, _) = Hub::new(&config.listen, Arc::new(Metrics::new()), state.first_snapshot());
        let start = Instant::now();
        for (second, switch, settled) in [
            (0, 1, 0),
            (299, 1, 0),
            (300, 1, 1),
            (400, 2, 1),
            (600, 3, 1),
            (899, 3, 1),
            (900, 3, 3),
        ] {
            state.agreed.activation.number = switch;
            state.hand_over(&hub, start + Duration::from_secs(second));
            assert_eq!(state.first_snapshot().world.settled.switch, settled, "at {second} s");
        }
    }
}
