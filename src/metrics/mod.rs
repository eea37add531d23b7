//! What the bridge counts, and its text for Prometheus.
//!
//! Figures that move with each request are atomics. The rest share one table behind a lock.

mod latency;
mod names;
mod page;
mod usage;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use self::latency::Latency;
use self::names::*;
use self::page::{Labels, Page, label_text};
use self::usage::Usage;
pub(crate) use self::usage::{OTHER, TopicTotals};
use crate::config::security::Expiry;
use crate::kafka::APIS;
use crate::routing::Range;
use crate::throttle::{Direction, Quotas};

pub(crate) struct Metrics {
    table: Mutex<Table>,
    usage: Usage,
    /// Indexed by API key.
    latency: Vec<Latency>,
    throttled_micros: [AtomicU64; 2],
}

/// Values by name and labels.
#[derive(Default)]
struct Table(BTreeMap<&'static str, (Name, BTreeMap<String, f64>)>);

impl Table {
    fn at(&mut self, name: Name, labels: Labels) -> &mut f64 {
        let (_, series) = self.0.entry(name.name).or_insert((name, BTreeMap::new()));
        series.entry(label_text(labels)).or_default()
    }

    /// Counts a success or a failure. The other starts at zero, so that its first rise shows.
    fn count_result(&mut self, name: Name, label: (&'static str, &str), ok: bool) {
        *self.at(name, &[label, ("result", "ok")]) += f64::from(ok);
        *self.at(name, &[label, ("result", "error")]) += f64::from(!ok);
    }

    fn clear(&mut self, name: Name) {
        self.0.remove(name.name);
    }
}

impl Metrics {
    pub fn new() -> Self {
        let mut table = Table::default();
        *table.at(BUILD_INFO, &[("version", env!("CARGO_PKG_VERSION"))]) = 1.0;
        for range in Range::ALL {
            table.at(CONNECTIONS, &[("range", range.name())]);
            table.at(CONNECTIONS_OPENED, &[("range", range.name())]);
        }
        let last_key = APIS.iter().map(|api| api.key as usize).max().unwrap_or(0);
        Self {
            table: Mutex::new(table),
            usage: Usage::default(),
            latency: (0..=last_key).map(|_| Latency::default()).collect(),
            throttled_micros: Default::default(),
        }
    }

    pub fn render(&self) -> String {
        let mut page = Page::default();
        for (name, series) in self.table().0.values() {
            series.iter().for_each(|(labels, value)| page.add(*name, labels, value));
        }
        for way in Direction::ALL {
            let seconds = self.throttled_micros[way as usize].load(Relaxed) as f64 / 1e6;
            page.add(THROTTLE, &label_text(&[("direction", way.name())]), seconds);
        }
        APIS.iter().for_each(|api| self.latency[api.key as usize].render(api.name, &mut page));
        self.usage.render(&mut page);
        render_process(&mut page);
        page.text
    }

    pub fn topic_totals(&self) -> Vec<TopicTotals> {
        self.usage.totals()
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What the data path reports.
impl Metrics {
    /// `labels` are the cluster's code, the topic as clients name it, and its namespace.
    pub fn records(&self, labels: [&str; 3], way: Direction, bytes: u64, records: u64) {
        self.usage.count(labels, way, bytes, records);
    }

    pub fn answered(&self, api_key: i16, took: Duration) {
        if let Some(latency) = self.latency.get(api_key as usize) {
            latency.record(took);
        }
    }

    pub fn throttled(&self, way: Direction, pause: Duration) {
        self.throttled_micros[way as usize].fetch_add(pause.as_micros() as u64, Relaxed);
    }

    pub fn refused(&self, reason: &'static str, count: u64) {
        *self.table().at(REFUSALS, &[("reason", reason)]) += count as f64;
    }

    pub fn connection_opened(&self, range: Range) {
        let mut table = self.table();
        *table.at(CONNECTIONS, &[("range", range.name())]) += 1.0;
        *table.at(CONNECTIONS_OPENED, &[("range", range.name())]) += 1.0;
    }

    pub fn connection_closed(&self, range: Range, reason: &'static str) {
        let mut table = self.table();
        *table.at(CONNECTIONS, &[("range", range.name())]) -= 1.0;
        *table.at(CONNECTIONS_CLOSED, &[("reason", reason)]) += 1.0;
    }

    pub fn memory(&self, held: usize, budget: usize) {
        let mut table = self.table();
        *table.at(BUFFER_BYTES, &[]) = held as f64;
        *table.at(MEMORY_BUDGET, &[]) = budget as f64;
    }
}

/// What the control plane reports.
impl Metrics {
    pub fn cluster(&self, code: &str, up: bool, active: bool, brokers: usize) {
        let (mut table, labels) = (self.table(), [("cluster", code)]);
        *table.at(CLUSTER_UP, &labels) = up.into();
        *table.at(CLUSTER_ACTIVE, &labels) = active.into();
        *table.at(CLUSTER_BROKERS, &labels) = brokers as f64;
        table.at(FAILOVERS, &[("to", code)]);
    }

    pub fn failover(&self, to: &str) {
        *self.table().at(FAILOVERS, &[("to", to)]) += 1.0;
    }

    pub fn catalog(&self, code: &str, topics: usize) {
        *self.table().at(CATALOG_TOPICS, &[("cluster", code)]) = topics as f64;
    }

    pub fn catalog_sync(&self, code: &str, ok: bool, unix_now: u64) {
        let mut table = self.table();
        table.count_result(CATALOG_SYNCS, ("cluster", code), ok);
        if ok {
            *table.at(CATALOG_LAST_SYNC, &[("cluster", code)]) = unix_now as f64;
        }
    }

    pub fn aliases(&self, state: &'static str, count: usize) {
        *self.table().at(ALIASES, &[("state", state)]) = count as f64;
    }

    pub fn warnings(&self, kind: &str, count: usize) {
        *self.table().at(WARNINGS, &[("kind", kind)]) = count as f64;
    }

    pub fn reload(&self, source: &'static str, ok: bool) {
        let mut table = self.table();
        table.count_result(RELOADS, ("source", source), ok);
        *table.at(LAST_RELOAD_FAILED, &[("source", source)]) = (!ok).into();
    }

    /// Replaces all quota series.
    pub fn quotas(&self, quotas: &Quotas) {
        let mut table = self.table();
        table.clear(QUOTA_RATE);
        table.clear(QUOTA_USED);
        for quota in quotas.iter() {
            let (scope, name) = quota.scope.labels();
            let labels = [("scope", scope), ("name", name), ("direction", quota.direction.name())];
            *table.at(QUOTA_RATE, &labels) = quota.rate as f64;
            *table.at(QUOTA_USED, &labels) = quota.used() as f64;
        }
    }

    /// Replaces all expiry series.
    pub fn certificates(&self, certificates: &[Expiry]) {
        let mut table = self.table();
        table.clear(CERTIFICATE_EXPIRY);
        for expiry in certificates {
            let labels = [("role", expiry.role.as_str()), ("subject", &expiry.subject)];
            *table.at(CERTIFICATE_EXPIRY, &labels) = expiry.not_after as f64;
        }
    }
}

fn render_process(page: &mut Page) {
    let process = metrics_process::collector::collect();
    process.cpu_seconds_total.into_iter().for_each(|seconds| page.add(CPU, "", seconds));
    for (name, value) in [
        (OPEN_FDS, process.open_fds),
        (MAX_FDS, process.max_fds),
        (RESIDENT_MEMORY, process.resident_memory_bytes),
        (VIRTUAL_MEMORY, process.virtual_memory_bytes),
        (START_TIME, process.start_time_seconds),
        (THREADS, process.threads),
    ] {
        value.into_iter().for_each(|value| page.add(name, "", value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_fall_into_cumulative_buckets() {
        let metrics = Metrics::new();
        for millis in [1, 20, 60_000] {
            metrics.answered(0, Duration::from_millis(millis));
        }
        let text = metrics.render();
        for line in [
            r#"_bucket{api="Produce",le="0.0005"} 0"#,
            r#"_bucket{api="Produce",le="0.001"} 1"#,
            r#"_bucket{api="Produce",le="30"} 2"#,
            r#"_bucket{api="Produce",le="+Inf"} 3"#,
            r#"_sum{api="Produce"} 60.021"#,
        ] {
            assert!(
                text.contains(&format!("hermes_bridge_request_duration_seconds{line}\n")),
                "{text}"
            );
        }
        assert_eq!(
            text.matches("# TYPE hermes_bridge_request_duration_seconds histogram").count(),
            1
        );
    }

    #[test]
    fn a_label_stays_text() {
        assert_eq!(label_text(&[("name", "a\\\"}\nb\\\\")]), r#"name="a\\\"}\nb\\\\""#);
    }
}
