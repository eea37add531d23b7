//! Two clusters behind one producer range, and replicas that agree about them.

mod copies;
mod copy_lag;
mod copy_settings;
mod decisions;
pub mod drill;
mod first_answer;
mod group_starts;
mod handover;
mod lost_state;
mod order;
mod producer_ids;
mod producers;
mod ranges;
mod replicas;
mod repointing;
mod state_topic;
pub mod unified;

use crate::harness::{Bridge, Kafka, Run, eventually, eventually_some, rd, unique};

const ORDERS: &str = "snc.acme.orders";

/// A bridge that is not started yet, on the two shared clusters: the current release and the old.
pub fn on_shared_pair() -> Bridge {
    let bridge = Bridge::on_pair(Kafka::shared().bootstrap(), Kafka::shared_old().bootstrap());
    // A busy machine must not cause a switch.
    let config = format!("failover.after = '1h'\nreplicas.topic = '{}'", unique("__state"));
    bridge.isolated().config(&config)
}

impl Bridge {
    /// What `snc.acme.<rest>` is called on the second cluster.
    fn copy_of(&self, rest: &str) -> String {
        format!("dcb.{}", self.real(rest))
    }

    fn active_cluster(&self) -> String {
        let status = self.get("/api/v1/status").json();
        let clusters = status["clusters"].as_array().unwrap();
        clusters.iter().find(|c| c["active"] == true).unwrap()["code"].as_str().unwrap().into()
    }

    #[track_caller]
    fn wait_until_active(&self, code: &str) {
        eventually(&format!("{code} is active"), || self.active_cluster() == code);
    }

    #[track_caller]
    fn wait_until_cluster(&self, code: &str, up: bool) {
        let what = format!("{code} is {}", if up { "up" } else { "down" });
        eventually(&what, || self.metric("cluster_up", &[("cluster", code)]) == f64::from(up));
    }

    /// Runs `hermes-bridge failover`, and returns what it prints.
    #[track_caller]
    pub fn fail_over(&self, code: &str) -> String {
        if code != "auto" {
            self.wait_until_cluster(code, true);
        }
        // A cluster that has just thawed answers, and then fences its own broker for a moment.
        let outcome = eventually_some(&format!("{code} stays up"), || {
            let outcome = self.command(&["failover", code, "--config", "bridge.toml"]).run();
            (!outcome.stderr.contains("knows of no live broker")).then_some(outcome)
        });
        outcome.ok()
    }

    fn switches(&self) -> u32 {
        self.metric("failovers_total", &[]) as u32
    }
}

/// With one partition. The bridge's answer waits for the copy for only a few seconds.
fn create_orders_on_both(bridge: &Bridge) {
    bridge.wire(crate::harness::Producer).create_topic(ORDERS, 1);
    Kafka::shared_old().wire().wait_for_topic(&bridge.copy_of("orders"));
}

/// A bridge writes its state a moment after it is ready.
#[track_caller]
fn wait_until_shared(kafka: &Kafka, state_topic: &str, text: &str) {
    eventually(&format!("the state topic holds {text}"), || {
        rd::read_all(&kafka.bootstrap(), state_topic).iter().any(|value| value.contains(text))
    });
}

/// Zero if the topic is missing.
fn partitions(kafka: &Kafka, topic: &str) -> usize {
    kafka.wire().topic(topic).partitions.len()
}

/// Returns once the broker shows the new partitions, which is a moment after it has answered.
fn grow(wire: &mut crate::harness::Wire, topic: &str, count: i32) {
    use kafka_protocol::messages::CreatePartitionsRequest;
    use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;

    let more = CreatePartitionsTopic::default()
        .with_name(crate::harness::requests::name(topic))
        .with_count(count)
        .with_assignments(None);
    let request = CreatePartitionsRequest::default().with_topics(vec![more]);
    assert_eq!(wire.call(3, &request.with_timeout_ms(60_000)).results[0].error_code, 0);
    eventually("the topic has grown", || wire.topic(topic).partitions.len() == count as usize);
}
