//! When the producer range changes clusters.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// Whether a cluster is usable, and since when.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Health {
    #[default]
    Unknown,
    Up(Instant),
    Down(Instant),
}

impl Health {
    /// The health after a probe that began at `began`.
    pub fn probed(self, usable: bool, began: Instant) -> Self {
        match (self, usable) {
            (Self::Up(_), true) | (Self::Down(_), false) => self,
            (_, true) => Self::Up(began),
            (_, false) => Self::Down(began),
        }
    }

    pub fn is_up(self) -> bool {
        matches!(self, Self::Up(_))
    }

    fn up_for(self, time: Duration, now: Instant) -> bool {
        matches!(self, Self::Up(since) if now.duration_since(since) >= time)
    }

    fn down_for(self, time: Duration, now: Instant) -> bool {
        matches!(self, Self::Down(since) if now.duration_since(since) >= time)
    }
}

/// Which cluster takes the producer range. Of two activations, the greater is the newer.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct Activation {
    /// Rises with each switch. It goes into producer ids, so that sequences start afresh.
    pub number: u64,
    /// Rises with each change of `pinned`.
    version: u64,
    /// Chosen by hand: there is no automatic switch.
    pub pinned: bool,
    /// The cluster's place in the config.
    pub cluster: usize,
}

impl Activation {
    pub fn moved_to(self, cluster: usize, pinned: bool) -> Self {
        let number = self.number + u64::from(cluster != self.cluster);
        Self { number, version: self.version + 1, pinned, cluster }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Failover {
    pub after: Duration,
    /// Nothing for "manual".
    pub failback_after: Option<Duration>,
}

impl Failover {
    /// When producers return to the first cluster, if it stays up. `first_doubted` is when another
    /// replica last could not use it: going back too soon would only make that replica switch again.
    pub fn failback_at(
        self,
        active: Activation,
        first: Health,
        first_doubted: Option<Instant>,
    ) -> Option<Instant> {
        let Health::Up(since) = first else { return None };
        let wait = self.failback_after.filter(|_| active.cluster == 1 && !active.pinned)?;
        since.max(first_doubted.unwrap_or(since)).checked_add(wait)
    }

    /// The switch that is due, if any.
    pub fn decide(
        self,
        active: Activation,
        health: [Health; 2],
        first_doubted: Option<Instant>,
        now: Instant,
    ) -> Option<Activation> {
        let other = 1 - active.cluster;
        // When both come back from a common outage, the one that answers first has not won.
        let fail_over = health[active.cluster].down_for(self.after, now)
            && health[other].up_for(self.after / 2, now);
        let fail_back =
            self.failback_at(active, health[0], first_doubted).is_some_and(|at| now >= at);
        (!active.pinned && (fail_over || fail_back)).then(|| active.moved_to(other, false))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays one probe a second, `+` for usable, and draws the active cluster after each.
    fn play(start: Activation, failback: Option<u64>, first: &str, second: &str) -> String {
        let rules = Failover {
            after: Duration::from_secs(4),
            failback_after: failback.map(Duration::from_secs),
        };
        let (mut active, mut health, began) = (start, [Health::Unknown; 2], Instant::now());
        let seconds = first.chars().zip(second.chars()).zip(0..);
        let draw = seconds.map(|((a, b), second)| {
            let now = began + Duration::from_secs(second);
            health = [health[0].probed(a == '+', now), health[1].probed(b == '+', now)];
            active = rules.decide(active, health, None, now).unwrap_or(active);
            ['A', 'B'][active.cluster]
        });
        draw.collect()
    }

    fn auto(first: &str, second: &str) -> String {
        play(Activation::default(), Some(6), first, second)
    }

    #[test]
    fn it_switches_after_the_set_time_and_returns_after_the_other() {
        assert_eq!(auto("+-----++++++++", "++++++++++++++"), "AAAAABBBBBBBAA");
    }

    #[test]
    fn short_outages_move_nothing_and_restart_the_wait_to_return() {
        assert_eq!(auto("----+----+----", "++++++++++++++"), "AAAAAAAAAAAAAA");
        assert_eq!(auto("-----+++++-+++", "++++++++++++++"), "AAAABBBBBBBBBB");
    }

    #[test]
    fn it_never_switches_to_a_cluster_that_is_down_or_only_just_up() {
        assert_eq!(auto("--------++", "------++++"), "AAAAAAAAAA");
    }

    #[test]
    fn a_manual_failback_still_leaves_a_failed_second_cluster() {
        let drawn = play(Activation::default(), None, "-----+++++++++++++", "++++++++++++------");
        assert_eq!(drawn, "AAAABBBBBBBBBBBBAA");
    }

    #[test]
    fn the_wait_to_return_starts_again_when_another_replica_doubts() {
        let (second, start) = (Duration::from_secs(1), Instant::now());
        let rules = Failover { after: second, failback_after: Some(6 * second) };
        let (active, health) = (Activation::default().moved_to(1, false), [Health::Up(start); 2]);
        let returns_at =
            |n| rules.decide(active, health, Some(start + 5 * second), start + n * second);
        assert!(returns_at(10).is_none() && returns_at(11).is_some());
    }

    #[test]
    fn a_pin_holds_and_changes_no_producer_id() {
        let pinned = Activation::default().moved_to(0, true);
        assert_eq!(pinned.number, 0);
        assert_eq!(play(pinned, Some(6), "--------", "++++++++"), "AAAAAAAA");
    }
}
