//! Whether a cluster that answers, but takes no write, counts as down.

use std::time::{Duration, Instant};

/// How long a cluster may take to get over one lost broker. Kafka's default is 9 to 30 seconds.
const ELECTION: Duration = Duration::from_secs(60);

/// What a probe has found when its write failed.
#[derive(Clone, Copy)]
pub(crate) struct FailedWrite {
    /// The state topic's only replica is on a broker that the cluster is doing without.
    pub is_on_lost_broker: bool,
    pub brokers: usize,
    pub silent_brokers: usize,
}

#[derive(Default)]
pub(crate) struct WriteProbe {
    failing_since: Option<Instant>,
}

impl WriteProbe {
    pub fn is_failing(&self) -> bool {
        self.failing_since.is_some()
    }

    pub fn passed(&mut self) {
        self.failing_since = None;
    }

    /// Writes wait for a dead leader or follower until the cluster has noticed the loss, so one
    /// silent broker is no outage for that long.
    pub fn is_tolerated(&mut self, failure: FailedWrite, was_up: bool, now: Instant) -> bool {
        let is_recent = now < *self.failing_since.get_or_insert(now) + ELECTION;
        let lacks_one = failure.silent_brokers == 1 && failure.brokers > 1;
        was_up && (failure.is_on_lost_broker || (is_recent && lacks_one))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_silent_broker_is_tolerated_for_the_time_of_an_election() {
        let (mut probe, start) = (WriteProbe::default(), Instant::now());
        let silent =
            |silent_brokers| FailedWrite { is_on_lost_broker: false, brokers: 3, silent_brokers };
        assert_eq!(
            [0, 1, 2].map(|n| probe.is_tolerated(silent(n), true, start)),
            [false, true, false]
        );
        assert!(!probe.is_tolerated(silent(1), false, start), "a cluster that is down stays so");
        assert!(!probe.is_tolerated(silent(1), true, start + ELECTION));
        probe.passed();
        assert!(probe.is_tolerated(silent(1), true, start + ELECTION));
    }
}
