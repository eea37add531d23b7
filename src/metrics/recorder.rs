//! The Prometheus exporter, with each metric's help text.

use metrics::{Counter, Gauge, Histogram, Key, Label, Level, Metadata, Recorder as _};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};

use super::names::{CPU, Name, THROTTLE};

const SECONDS: [f64; 14] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0];
static ORIGIN: Metadata = Metadata::new(module_path!(), Level::INFO, None);

type Labels<'a> = &'a [(&'static str, &'a str)];

pub(crate) struct Recorder(PrometheusRecorder);

impl Recorder {
    pub(super) fn new() -> Self {
        Self(
            PrometheusBuilder::new()
                .set_buckets(&SECONDS)
                .expect("there are buckets")
                .build_recorder(),
        )
    }

    pub fn add(&self, name: Name, labels: Labels, count: u64) {
        self.counter(name, labels).increment(count);
    }

    pub fn set(&self, name: Name, labels: Labels, value: impl Into<f64>) {
        self.gauge(name, labels).set(value.into());
    }

    pub(super) fn counter(&self, name: Name, labels: Labels) -> Counter {
        self.0.describe_counter(name.name.into(), None, name.help.into());
        self.0.register_counter(&key(name, labels), &ORIGIN)
    }

    pub(super) fn gauge(&self, name: Name, labels: Labels) -> Gauge {
        self.0.describe_gauge(name.name.into(), None, name.help.into());
        self.0.register_gauge(&key(name, labels), &ORIGIN)
    }

    pub(super) fn histogram(&self, name: Name, labels: Labels) -> Histogram {
        self.0.describe_histogram(name.name.into(), None, name.help.into());
        self.0.register_histogram(&key(name, labels), &ORIGIN)
    }

    pub(super) fn maintain(&self) {
        self.0.handle().run_upkeep();
    }

    pub(super) fn render(&self) -> String {
        // The crate's counters hold whole numbers, so those of seconds are recorded as gauges.
        [THROTTLE, CPU].iter().fold(self.0.handle().render(), |text, Name { name, .. }| {
            text.replacen(&format!("# TYPE {name} gauge"), &format!("# TYPE {name} counter"), 1)
        })
    }
}

fn key(name: Name, labels: Labels) -> Key {
    // The exporter takes a backslash for an escape that is already in place, so that two
    // certificate subjects could become one series. Doubled, each stands for itself.
    let labels = labels.iter().map(|(key, value)| Label::new(*key, value.replace('\\', r"\\")));
    Key::from_parts(name.name, Vec::from_iter(labels))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_stays_text_and_seconds_are_a_counter() {
        let recorder = Recorder::new();
        recorder.set(CPU, &[("name", "a\\\"}\nb\\\\")], 0.5);
        let lines =
            "total counter\n".to_owned() + r#"process_cpu_seconds_total{name="a\\\"}\nb\\\\"} 0.5"#;
        assert!(recorder.render().contains(&lines), "{}", recorder.render());
    }
}
