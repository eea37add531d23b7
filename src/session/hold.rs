//! How long a request stays unread while a quota pauses its connection.
//!
//! A broker waits out the whole pause, and lets a client time out if it must. How to avoid that
//! depends on the library, which names itself in ApiVersions.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use kafka_protocol::messages::ApiKey;

use super::backlog::Backlog;

/// franz-go allows 10 s for a write, and others 30 s for five requests in flight.
const SHORT: Duration = Duration::from_secs(4);
/// How many requests a client has in flight when it first hears of a pause.
const IN_FLIGHT: usize = 5;

#[derive(Default)]
enum Manner {
    /// Waits out the pause. Java does not count it against its time-out.
    #[default]
    Patient,
    /// Obeys throttle times, but its clock runs for what it has sent already. That passes early,
    /// and lengthens the pause. These are the ends of the pauses that are not yet over.
    Hurried(VecDeque<Instant>),
    Relentless(Backlog),
}

#[derive(Default)]
pub(super) struct Hold {
    manner: Manner,
    /// When the next request was first held.
    since: Option<Instant>,
}

impl Hold {
    /// librdkafka's bindings give their own name, and most add its version to theirs.
    pub fn introduce(&mut self, software: &str, version: &str) {
        self.manner = match software {
            "" | "apache-kafka-java" => Manner::Patient,
            _ if software.starts_with("confluent-kafka")
                || [software, version].iter().any(|text| text.contains("rdkafka")) =>
            {
                Manner::Relentless(Backlog::default())
            }
            _ => Manner::Hurried(VecDeque::new()),
        };
    }

    /// Until when the next request stays unread. With no `longest`, that is the whole pause.
    pub fn until(
        &mut self,
        key: ApiKey,
        paused_until: Option<Instant>,
        longest: Option<Duration>,
        now: Instant,
    ) -> Option<Instant> {
        let paused_until = paused_until.filter(|until| *until > now);
        let release = match (key, &mut self.manner) {
            (ApiKey::Produce, Manner::Relentless(backlog)) => {
                return backlog.hold(paused_until, longest.unwrap_or(Duration::MAX), now);
            }
            _ if longest.is_none() => return paused_until,
            (ApiKey::Produce, Manner::Hurried(pauses)) => {
                let Some(until) = paused_until else {
                    pauses.clear();
                    return None;
                };
                pauses.retain(|end| now < *end && *end < until);
                pauses.push_back(until);
                let soon = *self.since.get_or_insert(now) + SHORT;
                pauses.iter().nth_back(IN_FLIGHT).map_or(soon, |end| soon.max(*end))
            }
            // It gets an empty answer, as from a broker.
            (ApiKey::Fetch, _) if paused_until.is_some() => *self.since.get_or_insert(now) + SHORT,
            _ => return paused_until,
        };
        paused_until.map(|until| until.min(release)).filter(|until| *until > now)
    }

    pub fn take(&mut self, len: usize, now: Instant) {
        self.since = None;
        if let Some(backlog) = self.backlog() {
            backlog.take(len, now);
        }
    }

    pub fn backlog(&mut self) -> Option<&mut Backlog> {
        if let Manner::Relentless(backlog) = &mut self.manner { Some(backlog) } else { None }
    }

    /// Whether a Produce has been read only to be sent back.
    pub fn is_returning(&self) -> bool {
        matches!(&self.manner, Manner::Relentless(backlog) if backlog.is_returning())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which a client's waiting requests are read, if each costs a pause of 25 s.
    fn read_at(software: &str, key: ApiKey, longest: Option<u64>) -> Vec<u64> {
        let (mut hold, start) = (Hold::default(), Instant::now());
        hold.introduce(software, "1.0");
        let (mut now, mut paused, longest) = (start, start, longest.map(Duration::from_secs));
        let read = |_| {
            while let Some(until) = hold.until(key, Some(paused), longest, now) {
                now = until;
            }
            hold.take(1, now);
            paused += Duration::from_secs(25);
            (now - start).as_secs()
        };
        (0..9).map(read).collect()
    }

    #[test]
    fn what_is_in_flight_passes_early_but_the_debt_is_bounded() {
        assert_eq!(read_at("kgo", ApiKey::Produce, Some(45)), [0, 4, 8, 12, 16, 20, 25, 50, 75]);
    }

    #[test]
    fn the_whole_pause_is_waited_out_by_java_by_the_nameless_and_with_no_limit() {
        let whole: Vec<_> = (0..9).map(|n| 25 * n).collect();
        for (software, longest) in
            [("apache-kafka-java", Some(45)), ("", Some(45)), ("kgo", None), ("librdkafka", None)]
        {
            assert_eq!(read_at(software, ApiKey::Produce, longest), whole, "{software}");
        }
        assert_eq!(read_at("kgo", ApiKey::ShareFetch, Some(45)), whole);
    }

    #[test]
    fn librdkafka_is_known_under_its_bindings_names() {
        for (software, version) in [
            ("librdkafka", "2.0.2"),
            ("confluent-kafka-go", "2.3.0"),
            ("a-binding", "1.0-rdkafka-2.3.0"),
        ] {
            let mut hold = Hold::default();
            hold.introduce(software, version);
            assert!(hold.backlog().is_some(), "{software}");
        }
    }
}
