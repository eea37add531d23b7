//! Continuous aliases, on real Kafka.

mod added_partitions;
mod drill;
mod frameworks;
mod offsets;
mod pending;
mod stored;

use serde_json::Value;

use crate::harness::*;

/// A bridge that is not started yet, whose alias `orders` leads to the topic `v0` under its prefix.
fn bridge_on(kafka: &Kafka, partitions: &[i32]) -> Bridge {
    let shares = format!("replicas = {{ enabled = true, topic = '{}' }}", unique("__state"));
    with_topics(Bridge::on(kafka.bootstrap()).isolated().config(&shares), kafka, partitions)
}

/// Creates `v0`, `v1` and so on.
fn with_topics(bridge: Bridge, kafka: &Kafka, partitions: &[i32]) -> Bridge {
    partitions
        .iter()
        .zip(0..)
        .for_each(|(count, n)| kafka.create_topic(&bridge.version(n), *count));
    bridge.point_at(0);
    bridge
}

impl Bridge {
    fn version(&self, number: usize) -> String {
        self.real(&format!("v{number}"))
    }

    fn point_at(&self, number: usize) {
        let topic = self.version(number);
        self.write(
            "aliases.toml",
            format!("[[alias]]\nname = 'orders'\ntopic = '{topic}'\ncontinuous = true\n"),
        );
    }

    /// A bridge is ready after its first probe, even if the new state topic took no write then. Its
    /// alias is in force only after that write, and has its lease a moment later.
    #[track_caller]
    fn start_serving(self) -> Self {
        let bridge = self.start();
        bridge.wait_until_served();
        bridge
    }

    #[track_caller]
    fn wait_until_served(&self) {
        eventually("the alias is served", || self.wire(Consumer1).fetch(ORDERS, 0, 0).is_ok());
    }

    #[track_caller]
    fn wait_until_at(&self, number: usize) {
        eventually(&format!("the alias is served from v{number}"), || {
            let row = &self.get("/api/v1/aliases").json()[0];
            row["topic"] == self.version(number)
                && row["state"] == "connected"
                && row["is_applying"].is_null()
        });
    }

    #[track_caller]
    fn move_to(&self, number: usize) {
        self.point_at(number);
        self.wait_until_at(number);
    }

    /// Waits until a list of the status has an entry that `holds`.
    #[track_caller]
    fn wait_for_entry(&self, list: &str, what: &str, holds: impl Fn(&Value) -> bool) {
        eventually(what, || {
            self.get("/api/v1/status").json()[list].as_array().unwrap().iter().any(&holds)
        });
    }
}
