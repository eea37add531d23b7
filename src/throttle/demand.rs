//! How replicas divide a quota. Each is sure of an equal share, and a busy one gets what the others leave.

use std::time::{Duration, Instant};

/// Stands for a replica whose clients are being throttled.
pub(super) const UNBOUNDED: u64 = u64::MAX;
const SAMPLE: Duration = Duration::from_secs(1);

/// What one quota's clients want on this replica.
pub(super) struct Demand {
    /// When it was last sampled, and the bytes counted by then.
    last: (Instant, u64),
    pub bytes_per_second: u64,
}

impl Demand {
    pub fn new(now: Instant) -> Self {
        Self { last: (now, 0), bytes_per_second: 0 }
    }

    /// It rises at once and falls by halves, so that a pause between batches gives nothing away.
    pub fn sample(&mut self, used: u64, now: Instant) {
        let elapsed = now.duration_since(self.last.0);
        if elapsed >= SAMPLE {
            let rate = ((used - self.last.1) as f64 / elapsed.as_secs_f64()) as u64;
            self.bytes_per_second = rate.max(self.bytes_per_second / 2);
            self.last = (now, used);
        }
    }
}

/// A replica's rate. One that wants little gets an equal share only, so that several which wake at once
/// do not each take the whole.
pub(super) fn share(whole: u64, own: u64, mut others: Vec<u64>) -> u64 {
    let equal = whole / (others.len() as u64 + 1);
    others.sort_unstable();
    let left = (2..others.len() as u64 + 2)
        .rev()
        .zip(others)
        .fold(whole, |left, (sharers, wanted)| left - wanted.min(left / sharers));
    if own < equal / 2 { equal } else { left }.max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_replica_gets_what_the_others_leave_and_never_less_than_an_equal_share() {
        assert_eq!(share(900, UNBOUNDED, vec![0, 0]), 900);
        assert_eq!(share(900, 500, vec![100, 0]), 800);
        assert_eq!(share(900, UNBOUNDED, vec![UNBOUNDED, 100]), 400);
        assert_eq!(share(900, UNBOUNDED, vec![UNBOUNDED, 800]), 300);
        assert_eq!(share(900, 10, vec![0, 0]), 300);
    }
}
