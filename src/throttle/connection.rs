//! One connection's pauses, and how long its next request stays unread meanwhile.
//!
//! A broker waits out the whole pause, and lets a client time out if it must. When that would be
//! depends on the library, which names itself in ApiVersions.

use std::time::{Duration, Instant};

use kafka_protocol::messages::ApiKey;

use super::backlog::Backlog;
use super::bucket::Wait;
use super::quota::{Direction, Quota, Quotas};
use crate::policy::Identity;
use crate::routing::ConnectionId;

/// After this a Fetch gets an empty answer, as from a broker.
const LONGEST_FOR_A_FETCH: Duration = Duration::from_secs(4);
/// Five in flight, and one about to be.
const IDEMPOTENT_DEPTH: u64 = 6;

/// For a library that gives no name, as KafkaJS does, or an unknown one. Most time out after 30 s.
const UNKNOWN: (Option<u64>, Option<u64>) = (None, Some(25));

/// The quotas in force, and the client whose bytes they count.
#[derive(Clone, Copy)]
pub(crate) struct Payer<'a> {
    pub quotas: &'a Quotas,
    pub identity: &'a Identity,
    pub client_id: &'a str,
}

impl Payer<'_> {
    fn covers(&self, quota: &Quota, namespace: &str) -> bool {
        quota.covers_client(self.identity, self.client_id) || quota.covers_namespace(namespace)
    }

    /// A second's worth of the tightest quota on reading from these namespaces.
    pub fn read_share<'t>(
        &self,
        namespaces: impl Iterator<Item = &'t str> + Clone,
        now: Instant,
    ) -> Option<u64> {
        let applies = |quota: &&Quota| {
            namespaces.clone().chain([""]).any(|namespace| self.covers(quota, namespace))
        };
        self.quotas.towards(Direction::Consume).filter(applies).map(|quota| quota.share(now)).min()
    }
}

pub(crate) struct Throttle {
    pub connection: ConnectionId,
    /// By direction.
    paused: [Option<Instant>; 2],
    /// Nothing for a client that waits out any pause.
    backlog: Option<Backlog>,
    /// Nothing for librdkafka, whose patience is a setting.
    patience: Option<Duration>,
    fetch_held_since: Option<Instant>,
}

impl Throttle {
    pub fn new(connection: ConnectionId) -> Self {
        let mut throttle = Self {
            connection,
            paused: [None; 2],
            backlog: None,
            patience: None,
            fetch_held_since: None,
        };
        throttle.introduce("", "");
        throttle
    }

    /// When the connection's pause ends, unless it has.
    pub fn paused_until(&self, direction: Direction, now: Instant) -> Option<Instant> {
        self.paused[direction as usize].filter(|until| *until > now)
    }

    /// The rates have changed, and the next charge makes the pause anew.
    pub fn forget_pauses(&mut self) {
        self.paused = [None; 2];
    }

    /// `traffic` is bytes by namespace. Returns when they may pass, if not at once.
    pub fn charge<'t>(
        &mut self,
        payer: Payer,
        direction: Direction,
        traffic: impl Iterator<Item = (&'t str, u64)> + Clone,
        now: Instant,
    ) -> Wait {
        let mut wait = Wait::default();
        for quota in payer.quotas.towards(direction) {
            let covered = traffic.clone().filter(|(namespace, _)| payer.covers(quota, namespace));
            if let bytes @ 1.. = covered.map(|(_, bytes)| bytes).sum() {
                wait = wait.max(quota.charge(self.connection, bytes, now));
            }
        }
        if !wait.next.is_zero() {
            let paused = &mut self.paused[direction as usize];
            *paused = (*paused).max(Some(now + wait.next));
        }
        wait
    }

    /// Takes the library's name and version, from ApiVersions.
    pub fn introduce(&mut self, software: &str, version: &str) {
        // Its bindings give their own name, and most add its version to theirs.
        let is_librdkafka = software.starts_with("confluent-kafka")
            || [software, version].iter().any(|text| text.contains("rdkafka"));
        let (depth, seconds) = match software {
            // It ignores throttle times, and gives each request 60 s from when it was made.
            _ if is_librdkafka => (None, None),
            // franz-go gives a write 10 s, and a response 20 s from the one before.
            "kgo" => (Some(1), Some(8)),
            // 30 s from the response before.
            "sarama" => (Some(1), Some(27)),
            // 30 s from when each was sent.
            "kafka-python" => (Some(5), Some(25)),
            // Java stops its clock while it is throttled.
            "apache-kafka-java" => return self.backlog = None,
            _ => UNKNOWN,
        };
        self.backlog = Some(Backlog::new(depth, is_librdkafka));
        self.patience = seconds.map(Duration::from_secs);
    }

    /// Until when the next request stays unread. With no `longest`, that is the whole pause.
    pub fn unread_until(
        &mut self,
        key: ApiKey,
        longest: Option<Duration>,
        now: Instant,
    ) -> Option<Instant> {
        let paused_until = match key {
            ApiKey::Produce => self.paused_until(Direction::Produce, now),
            ApiKey::Fetch | ApiKey::ShareFetch => self.paused_until(Direction::Consume, now),
            _ => return None,
        };
        match (key, &mut self.backlog, longest) {
            (ApiKey::Produce, Some(backlog), _) => {
                let capped = longest.map(|longest| longest.min(self.patience.unwrap_or(longest)));
                backlog.hold(paused_until, capped.unwrap_or(Duration::MAX), now)
            }
            (ApiKey::Fetch, _, Some(longest)) => {
                let until = paused_until?;
                let since = *self.fetch_held_since.get_or_insert(now);
                Some(until.min(since + longest.min(LONGEST_FOR_A_FETCH))).filter(|at| *at > now)
            }
            _ => paused_until,
        }
    }

    pub fn take(&mut self, len: usize, now: Instant) {
        self.fetch_held_since = None;
        self.backlog.iter_mut().for_each(|backlog| backlog.take(len, now));
    }

    pub fn ran_empty(&mut self, now: Instant) {
        self.backlog.iter_mut().for_each(|backlog| backlog.ran_empty(now));
    }

    pub fn note_idempotence(&mut self) {
        if let Some(backlog) = &mut self.backlog {
            backlog.depth.get_or_insert(IDEMPOTENT_DEPTH);
        }
    }

    /// Whether a Produce has been read only to be sent back.
    pub fn is_returning(&self) -> bool {
        self.backlog.as_ref().is_some_and(Backlog::is_returning)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For how many seconds of a pause of 100 a request is held.
    fn held([software, version]: [&str; 2], key: ApiKey, longest: Option<u64>) -> u64 {
        let (mut throttle, now) = (Throttle::new(ConnectionId(0)), Instant::now());
        throttle.introduce(software, version);
        throttle.paused = [Some(now + Duration::from_secs(100)); 2];
        (throttle.unread_until(key, longest.map(Duration::from_secs), now).unwrap() - now).as_secs()
    }

    #[test]
    fn a_produce_is_held_for_less_than_its_clients_time_out() {
        for (client, seconds) in [
            (["librdkafka", "2.0.2"], 45),
            (["confluent-kafka-go", "2.3.0"], 45),
            (["a-binding", "1.0-rdkafka-2.3.0"], 45),
            (["kgo", "1.22"], 8),
            (["apache-kafka-java", "4.4.0"], 100),
            (["", ""], 25),
        ] {
            assert_eq!(held(client, ApiKey::Produce, Some(45)), seconds, "{client:?}");
            assert_eq!(held(client, ApiKey::Produce, None), 100, "{client:?}");
        }
        assert_eq!(held(["kgo", "1.22"], ApiKey::Produce, Some(2)), 2);
    }

    #[test]
    fn a_share_fetch_waits_out_the_pause_since_it_carries_acknowledgements() {
        let seconds = [ApiKey::Fetch, ApiKey::ShareFetch].map(|key| held(["", ""], key, Some(45)));
        assert_eq!(seconds, [4, 100]);
    }
}
