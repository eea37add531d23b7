//! For how long this replica may serve names without hearing from the state topics.
//!
//! A cut waits for every replica that has written a heartbeat within [`LEASE`]. So a replica may serve
//! a continuous alias for that long after such a write, once it has read the topic up to there. It
//! relays no answer whose request has met a gap in the lease.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

pub(crate) const LEASE: Duration = Duration::from_secs(5);
/// Any name may have become continuous and moved while a replica was frozen for so long that the
/// others have forgotten it. It then serves none until it has probed a cluster.
const BETWEEN_PROBES: Duration = Duration::from_secs(100);

pub(crate) struct Leases {
    origin: Instant,
    /// By cluster.
    continuous: [Lease; 2],
    others: Lease,
}

/// In microseconds from the origin.
#[derive(Default)]
struct Lease {
    since: AtomicU64,
    until: AtomicU64,
}

impl Leases {
    pub fn new(shares_state: bool, now: Instant) -> Self {
        let until = if shares_state { BETWEEN_PROBES.as_micros() as u64 } else { u64::MAX };
        let others = Lease { since: 0.into(), until: until.into() };
        Self { origin: now, continuous: Default::default(), others }
    }

    /// The topic has been read past a heartbeat whose write `began` then, and what it holds has been
    /// published. True if the lease had ended.
    pub fn renew(&self, cluster: usize, began: Instant, now: Instant) -> bool {
        self.extend(&self.continuous[cluster], began + LEASE, now)
    }

    pub fn note_probe(&self, began: Instant, now: Instant) {
        self.extend(&self.others, began + BETWEEN_PROBES, now);
    }

    /// Whether the lease has held with no gap from `since` until `now`.
    pub fn has_held(
        &self,
        cluster: usize,
        is_continuous: bool,
        since: Instant,
        now: Instant,
    ) -> bool {
        let lease = if is_continuous { &self.continuous[cluster] } else { &self.others };
        self.micros(now) < lease.until.load(SeqCst)
            && lease.since.load(SeqCst) <= self.micros(since)
    }

    /// Whether a heartbeat that began after `time` has been written and read back.
    pub fn is_renewed_after(&self, cluster: usize, time: Instant) -> bool {
        self.continuous[cluster].until.load(SeqCst) > self.micros(time + LEASE)
    }

    fn extend(&self, lease: &Lease, until: Instant, now: Instant) -> bool {
        let had_ended = self.micros(now) >= lease.until.load(SeqCst);
        if had_ended {
            lease.since.store(self.micros(now), SeqCst);
        }
        lease.until.fetch_max(self.micros(until), SeqCst);
        had_ended
    }

    fn micros(&self, time: Instant) -> u64 {
        time.duration_since(self.origin).as_micros() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_that_has_met_a_gap_is_not_covered() {
        let start = Instant::now();
        let (leases, at) =
            (Leases::new(true, start), |seconds| start + Duration::from_secs(seconds));
        let has_held = |since, now| leases.has_held(0, true, at(since), at(now));
        assert!(!has_held(0, 0) && leases.has_held(0, false, at(0), at(99)));
        assert!(leases.renew(0, at(1), at(2)) && !leases.renew(0, at(4), at(5)));
        assert_eq!([has_held(2, 8), has_held(2, 9)], [true, false]);
        leases.renew(0, at(10), at(10));
        assert_eq!([has_held(8, 11), has_held(10, 11)], [false, true]);
        assert!(
            !leases.has_held(1, true, at(10), at(11)) && !leases.has_held(0, false, at(0), at(100))
        );
    }
}
