//! What the bridge counts, recorded through the `metrics` crate.
//!
//! Events are recorded as they happen. What describes the present is read at each scrape, into a
//! [`Scrape`], so that a series ends with its quota or its certificate.

mod names;
mod recorder;
mod topics;

use std::time::Duration;

use metrics::{Gauge, Histogram};

pub(crate) use self::names::*;
use self::recorder::Recorder;
pub(crate) use self::topics::OTHER;
use self::topics::TopicCounters;
use crate::kafka::{APIS, Api};
use crate::routing::Range;
use crate::throttle::Direction;

pub(crate) type Scrape = Recorder;

pub(crate) struct Metrics {
    recorder: Recorder,
    /// Handles, for what moves with each request.
    topics: TopicCounters,
    durations: Vec<std::sync::OnceLock<Histogram>>,
    throttled: [Gauge; 2],
}

impl Metrics {
    pub fn new() -> Self {
        let recorder = Recorder::new();
        recorder.set(BUILD_INFO, &[("version", env!("CARGO_PKG_VERSION"))], 1.0);
        for range in Range::HERMES {
            recorder.set(CONNECTIONS, &[("range", range.name())], 0.0);
            recorder.add(CONNECTIONS_OPENED, &[("range", range.name())], 0);
        }
        let last_key = APIS.iter().map(|api| api.key as usize).max().unwrap_or(0);
        Self {
            throttled: Direction::ALL
                .map(|way| recorder.gauge(THROTTLE, &[("direction", way.name())])),
            durations: vec![Default::default(); last_key + 1],
            topics: TopicCounters::default(),
            recorder,
        }
    }

    /// To be called once a second. Until then, the exporter keeps each duration.
    pub fn maintain(&self) {
        self.recorder.maintain();
    }

    /// `present` adds what is read at the scrape.
    pub fn render(&self, present: impl FnOnce(&Scrape)) -> String {
        let (scrape, process) = (Scrape::new(), metrics_process::collector::collect());
        present(&scrape);
        process.cpu_seconds_total.into_iter().for_each(|seconds| scrape.set(CPU, &[], seconds));
        for (name, value) in [
            (OPEN_FDS, process.open_fds),
            (MAX_FDS, process.max_fds),
            (RESIDENT_MEMORY, process.resident_memory_bytes),
            (VIRTUAL_MEMORY, process.virtual_memory_bytes),
            (START_TIME, process.start_time_seconds),
            (THREADS, process.threads),
        ] {
            value.into_iter().for_each(|value| scrape.set(name, &[], value as f64));
        }
        self.recorder.render() + &scrape.render()
    }

    /// The bytes that each topic has moved, by its clients' name and by direction.
    pub fn topic_bytes(&self) -> std::collections::BTreeMap<String, [u64; 2]> {
        self.topics.bytes()
    }

    /// `labels` are the cluster's code, the topic as clients name it, and its namespace.
    pub fn records(&self, labels: [&str; 3], way: Direction, bytes: u64, records: u64) {
        self.topics.count(&self.recorder, labels, way, [bytes, records]);
    }

    pub fn answered(&self, api: &Api, took: Duration) {
        let register = || self.recorder.histogram(REQUEST_DURATION, &[("api", api.name)]);
        self.durations[api.key as usize].get_or_init(register).record(took);
    }

    pub fn throttled(&self, way: Direction, pause: Duration) {
        self.throttled[way as usize].increment(pause);
    }

    pub fn refused(&self, reason: &'static str, count: u64) {
        self.recorder.add(REFUSALS, &[("reason", reason)], count);
    }

    pub fn login(&self, mechanism: &'static str, ok: bool) {
        self.count_result(LOGINS, ("mechanism", mechanism), ok);
    }

    pub fn connection_opened(&self, range: &'static str) {
        self.recorder.gauge(CONNECTIONS, &[("range", range)]).increment(1);
        self.recorder.add(CONNECTIONS_OPENED, &[("range", range)], 1);
    }

    pub fn connection_closed(&self, range: &'static str, reason: &'static str) {
        self.recorder.gauge(CONNECTIONS, &[("range", range)]).decrement(1);
        self.recorder.add(CONNECTIONS_CLOSED, &[("reason", reason)], 1);
    }

    pub fn memory(&self, held: usize, budget: usize) {
        self.recorder.set(BUFFER_BYTES, &[], held as f64);
        self.recorder.set(MEMORY_BUDGET, &[], budget as f64);
    }

    /// A count of zero starts the series, so that its first rise shows.
    pub fn failover(&self, to: &str, count: u64) {
        self.recorder.add(FAILOVERS, &[("to", to)], count);
    }

    pub fn catalog_sync(&self, code: &str, ok: bool, unix_now: u64) {
        self.count_result(CATALOG_SYNCS, ("cluster", code), ok);
        if ok {
            self.recorder.set(CATALOG_LAST_SYNC, &[("cluster", code)], unix_now as f64);
        }
    }

    pub fn reload(&self, source: &'static str, ok: bool) {
        self.count_result(RELOADS, ("source", source), ok);
        self.last_reload(source, ok);
    }

    pub fn last_reload(&self, source: &'static str, ok: bool) {
        self.recorder.set(LAST_RELOAD_FAILED, &[("source", source)], !ok);
    }

    fn count_result(&self, name: Name, label: (&'static str, &str), ok: bool) {
        self.recorder.add(name, &[label, ("result", "ok")], ok.into());
        self.recorder.add(name, &[label, ("result", "error")], (!ok).into());
    }
}
