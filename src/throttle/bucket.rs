//! A byte rate shared by any number of connections.
//!
//! The bucket may go into debt, so that a message larger than a second's worth still passes. A
//! connection then waits until the debt is paid, or until an equal share of the rate has paid for
//! its own bytes, whichever comes first. The first keeps the rate fully used. The second keeps a
//! modest client from queueing behind a greedy one, and cannot exceed the rate, since the shares
//! add up to it.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::demand::{Demand, UNBOUNDED};
use crate::routing::ConnectionId;

/// How many seconds' worth an unused bucket saves up.
const BURST: f64 = 1.0;
/// How long after its wait a connection still counts as competing.
const LINGER: Duration = Duration::from_secs(1);
/// The longest that a connection's first bytes are held: the client has had no throttle time yet,
/// so its request time-out is running.
const FIRST_WAIT: Duration = Duration::from_secs(10);
/// The debt that may build up for the sake of that. Clients that reconnect gain no more than this.
const TOLERATED: Duration = Duration::from_secs(90);

/// Both times count from now.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Wait {
    /// Until these bytes may pass. A connection that joins a bucket in debt pays first, or a client
    /// could escape the quota by reconnecting.
    pub these: Duration,
    /// Until the connection's next bytes may pass.
    pub next: Duration,
}

impl Wait {
    pub fn max(self, other: Self) -> Self {
        Self { these: self.these.max(other.these), next: self.next.max(other.next) }
    }
}

pub(super) struct Bucket {
    /// Bytes a second.
    rate: f64,
    /// In bytes. Below zero it is credit.
    debt: f64,
    updated: Instant,
    swept: Instant,
    /// When each competing connection may go on.
    connections: HashMap<ConnectionId, Instant>,
    pub used: u64,
    demand: Demand,
}

impl Bucket {
    pub fn new(rate: u64, now: Instant) -> Self {
        let (rate, connections) = (rate as f64, HashMap::default());
        Self {
            rate,
            debt: -rate * BURST,
            updated: now,
            swept: now,
            connections,
            used: 0,
            demand: Demand::new(now),
        }
    }

    /// Changes the rate, and keeps the debt.
    pub fn set_rate(&mut self, rate: u64, now: Instant) {
        self.advance(now);
        self.rate = rate as f64;
    }

    pub fn rate(&self) -> u64 {
        self.rate as u64
    }

    /// The bytes a second that its connections want.
    pub fn demand(&mut self, now: Instant) -> u64 {
        self.advance(now);
        self.demand.sample(self.used, now);
        if self.connections.is_empty() { self.demand.bytes_per_second } else { UNBOUNDED }
    }

    /// A second's worth of one connection's share.
    pub fn share(&mut self, now: Instant) -> u64 {
        self.advance(now);
        self.rate as u64 / self.connections.len().max(1) as u64
    }

    pub fn charge(&mut self, connection: ConnectionId, bytes: u64, now: Instant) -> Wait {
        self.advance(now);
        self.used += bytes;
        let owed = self.time_for(self.debt);
        self.debt += bytes as f64;
        if self.debt <= 0.0 {
            return Wait::default();
        }
        let known = self.connections.get(&connection).map(|until| until.duration_since(now));
        let competing = self.connections.len() + usize::from(known.is_none());
        let own = known.unwrap_or_default() + self.time_for(bytes as f64 * competing as f64);
        let next = own.min(self.time_for(self.debt));
        self.connections.insert(connection, now + next);
        let first = owed.min(FIRST_WAIT).max(owed.saturating_sub(TOLERATED));
        Wait { these: if known.is_none() { next.min(first) } else { Duration::ZERO }, next }
    }

    fn time_for(&self, bytes: f64) -> Duration {
        Duration::from_secs_f64((bytes / self.rate).clamp(0.0, f64::from(i32::MAX) / 1000.0))
    }

    fn advance(&mut self, now: Instant) {
        let paid = now.duration_since(self.updated).as_secs_f64() * self.rate;
        self.debt = (self.debt - paid).max(-self.rate * BURST);
        self.updated = self.updated.max(now);
        if now.duration_since(self.swept) >= LINGER {
            self.connections.retain(|_, until| *until + LINGER > now);
            self.swept = now;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;
    use std::collections::BinaryHeap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const RATE: u64 = 2 << 20;

    #[derive(Debug, Clone, Copy)]
    struct Client {
        request: u64,
        /// The time between the end of a wait and the next request.
        think_ms: u64,
        reconnects: bool,
    }

    fn greedy(request: u64) -> Client {
        Client { request, think_ms: 1, reconnects: false }
    }

    /// Runs the clients on a simulated clock. Gives each one's bytes and longest wait.
    fn simulate(clients: &[Client], seconds: u64) -> Vec<(u64, Duration)> {
        let start = Instant::now();
        let end = start + Duration::from_secs(seconds);
        let mut bucket = Bucket::new(RATE, start);
        let mut results = vec![(0, Duration::ZERO); clients.len()];
        let mut queue: BinaryHeap<_> = (0..clients.len()).map(|n| Reverse((start, n))).collect();
        let mut connections = clients.len() as u64..;
        while let Some(Reverse((now, n))) = queue.pop().filter(|Reverse((now, _))| *now < end) {
            let client = clients[n];
            let connection = if client.reconnects { connections.next().unwrap() } else { n as u64 };
            let wait = bucket.charge(ConnectionId(connection), client.request, now);
            results[n].0 += client.request * u64::from(now + wait.these < end);
            results[n].1 = results[n].1.max(wait.next);
            let wait = if client.reconnects { wait.these } else { wait.next };
            queue.push(Reverse((now + wait + Duration::from_millis(client.think_ms), n)));
        }
        results
    }

    #[test]
    fn a_message_larger_than_a_seconds_worth_passes_and_is_paid_for() {
        let now = Instant::now();
        let wait = Bucket::new(RATE, now).charge(ConnectionId(0), 3 * RATE, now);
        assert_eq!(wait, Wait { these: Duration::ZERO, next: Duration::from_secs(2) });
    }

    #[test]
    fn fifty_greedy_producers_do_not_hold_up_a_modest_one() {
        let mut clients = vec![greedy(1 << 20); 50];
        clients.push(Client { request: 1000, think_ms: 100, reconnects: false });
        let results = simulate(&clients, 600);
        assert!(results[50].1 < Duration::from_millis(50), "{:?}", results[50]);
        assert!(results.iter().all(|(_, wait)| *wait < Duration::from_secs(26)));
        let bytes = results[..50].iter().map(|(bytes, _)| *bytes);
        assert!(bytes.clone().max().unwrap() < bytes.min().unwrap() * 5 / 4);
    }

    #[test]
    fn fifty_first_requests_of_the_largest_size_are_answered_within_a_request_time_out() {
        let now = Instant::now();
        let mut bucket = Bucket::new(RATE, now);
        let waits: Vec<_> = (0..50).map(|n| bucket.charge(ConnectionId(n), RATE, now)).collect();
        assert!(waits.iter().all(|wait| wait.these <= FIRST_WAIT));
        assert_eq!(waits[49].next, Duration::from_secs(49));
    }

    #[test]
    fn a_new_rate_forgives_no_debt() {
        let now = Instant::now();
        let mut bucket = Bucket::new(RATE, now);
        bucket.charge(ConnectionId(0), 5 * RATE, now);
        bucket.set_rate(2 * RATE, now);
        assert_eq!(bucket.charge(ConnectionId(0), 0, now).next, Duration::from_secs(2));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 12, rng_seed: RngSeed::Fixed(1), ..Default::default()
        })]

        #[test]
        fn the_long_run_rate_is_within_two_percent(
            others in prop::collection::vec((16_000u64..2 << 20, 1u64..3000, any::<bool>()), 0..50),
        ) {
            let others = others.into_iter();
            let mut clients: Vec<_> = others
                .map(|(request, think_ms, reconnects)| Client { request, think_ms, reconnects })
                .collect();
            clients.push(greedy(200_000));
            let total: u64 = simulate(&clients, 7200).iter().map(|(bytes, _)| bytes).sum();
            let ratio = total as f64 / (7200 * RATE) as f64;
            prop_assert!((0.98..1.02).contains(&ratio), "{ratio}");
        }
    }
}
