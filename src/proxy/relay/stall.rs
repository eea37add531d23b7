//! Tells a direction that holds memory and moves from one that holds it and has stalled.

use std::time::{Duration, Instant};

use crate::proxy::close_reason::Peer;

/// In each window a direction must move this part of what it holds.
const PART: u64 = 8;

/// A busy broker gets longer, since to cut its connections would only add retries to its load.
fn window(peer: Peer) -> Duration {
    Duration::from_secs(if peer == Peer::Client { 1 } else { 8 })
}

#[derive(Default)]
pub(super) struct StallDetector {
    /// Who the direction waits for, since when, and how much had moved by then.
    start: Option<(Peer, Instant, u64)>,
}

impl StallDetector {
    /// Gives the peer that has stalled for a whole window, if one has. `moved` is a running total.
    pub fn check(
        &mut self,
        waits_for: Option<Peer>,
        held: usize,
        moved: u64,
        now: Instant,
    ) -> Option<Peer> {
        let fresh = waits_for.filter(|_| held > 0).map(|peer| (peer, now, moved));
        match (self.start, fresh) {
            (Some((peer, since, before)), Some((still, ..))) if peer == still => {
                if now < since + window(peer) {
                    return None;
                }
                self.start = fresh;
                (moved.saturating_sub(before) * PART < held as u64).then_some(peer)
            }
            _ => {
                self.start = fresh;
                None
            }
        }
    }

    pub fn next_check(&self) -> Option<Instant> {
        self.start.map(|(peer, since, _)| since + window(peer))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trickle_is_a_stall_and_a_steady_transfer_is_not() {
        let (mut detector, start) = (StallDetector::default(), Instant::now());
        let mut after = |seconds, moved| {
            detector.check(Some(Peer::Client), 8000, moved, start + Duration::from_secs(seconds))
        };
        assert_eq!(
            [after(0, 0), after(1, 1000), after(2, 2000), after(3, 2010)],
            [None, None, None, Some(Peer::Client)]
        );
    }
}
