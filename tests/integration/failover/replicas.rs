//! What replicas agree on through the state topic.

use super::{ORDERS, wait_until_shared};
use crate::harness::*;

/// Two replicas that are not started yet, on the shared cluster.
fn replicas(config: &str) -> [Bridge; 2] {
    let (prefix, topic) = (unique("real"), unique("__state"));
    let shared =
        format!("topic_prefix = '{prefix}.'\nreplicas = {{ enabled = true, topic = '{topic}' }}");
    [(); 2].map(|()| Bridge::on(Kafka::shared().bootstrap()).config(&shared).config(config))
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_batch_that_is_sent_again_through_another_replica_after_a_re_point_is_stored_once() {
    let (kafka, [blue, green]) = (Kafka::shared(), [unique("blue"), unique("green")]);
    kafka.create_topic(&blue, 1);
    kafka.create_topic(&green, 1);
    let [one, two] = replicas("").map(|bridge| bridge.aliases(&[("orders", &blue)]).start());
    // A replica that reads the state topic only after the edit would take its own file for newer.
    [&one, &two].iter().for_each(|bridge| bridge.wait_until_cluster("dca", true));

    // The second replica's own file is still the old one.
    one.set_aliases(&[("orders", &green)]);
    for bridge in [&one, &two] {
        eventually("the alias has moved", || {
            let rows = bridge.get("/api/v1/topics").json();
            let moved =
                |row: &serde_json::Value| row["name"] == ORDERS && row["cluster_name"] == green;
            rows.as_array().unwrap().iter().any(moved)
        });
    }
    let request = requests::produce(ORDERS, 0, requests::idempotent_batch(&["once"], 7, 0, 0));
    for bridge in [&one, &two] {
        let response = bridge.wire(Producer).call(9, &request);
        assert_eq!(response.responses[0].partition_responses[0].error_code, 0);
    }
    assert_eq!(rd::read_all(&kafka.bootstrap(), &green), ["once"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_consumer_on_one_replica_holds_a_re_point_on_the_other() {
    let (kafka, [blue, green]) = (Kafka::shared(), [unique("blue"), unique("green")]);
    kafka.create_topic(&blue, 1);
    kafka.create_topic(&green, 1);
    let [one, two] = replicas("").map(|bridge| bridge.aliases(&[("orders", &blue)]).start());
    let mut reader = two.wire(Consumer1);
    eventually("the replicas know of each other", || {
        reader.fetch(ORDERS, 0, 0).unwrap();
        one.get("/api/v1/status").json()["replicas"] == 2
    });
    // A replica that starts later has read everything that the second has said by now.
    let mut one = one;
    one.restart();
    eventually("the replicas know of each other", || {
        reader.fetch(ORDERS, 0, 0).unwrap();
        one.get("/api/v1/status").json()["replicas"] == 2
    });

    one.set_aliases(&[("orders", &green)]);
    one.wait_for_log(&["the re-point is held"]);
    assert_eq!(one.get("/api/v1/status").json()["pending"][0]["to"], green);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_new_replica_gives_a_broker_the_port_that_it_already_has() {
    let topic = unique("__state");
    let [mut one, two] = replicas(&format!("replicas.topic = '{topic}'"));
    // Broker 1 would take slot 1 by itself, and keeps the slot that was once pinned.
    one.reconfigure("clusters = [{ broker_ports = { 1 = 5 } }]");
    let _one = one.start();
    wait_until_shared(Kafka::shared(), &topic, r#""slots":{"1":5}"#);
    let two = two.start();
    let brokers = two.wire(Producer).metadata().brokers;
    assert_eq!(brokers[0].port as u16, two.port(Producer, 5));
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn live_replicas_share_a_quota_unless_told_not_to() {
    let rate =
        |bridge: &Bridge| bridge.metric("quota_bytes_per_second", &[("direction", "produce")]);
    let [one, two] = replicas("limits.produce_rate = '1000 kB/s'");
    let (one, mut two) = (one.start(), two.config("replicas.share_quotas = false").start());
    eventually("the rate is halved", || rate(&one) == 500_000.0);
    assert_eq!(rate(&two), 1_000_000.0);

    two.stop().ok();
    eventually("the rate is whole again", || rate(&one) == 1_000_000.0);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_busy_replica_gets_the_share_that_the_others_leave() {
    let rate =
        |bridge: &Bridge| bridge.metric("quota_bytes_per_second", &[("direction", "produce")]);
    let [one, two] = replicas("limits.produce_rate = '3 kB/s'").map(Bridge::start);
    one.wire(Producer).create_topic(ORDERS, 1);
    eventually("the rate is halved", || rate(&one) == 1500.0);
    let _first = Load::rdkafka(&one.bootstrap(Producer), ORDERS, &"a".repeat(200));
    eventually("the busy one has the rate", || rate(&one) >= 2700.0);
    let _second = Load::rdkafka(&two.bootstrap(Producer), ORDERS, &"b".repeat(200));
    eventually("two busy ones share it", || [rate(&one), rate(&two)] == [1500.0; 2]);
}

#[test]
fn a_new_replica_that_starts_before_kafka_applies_its_alias_file_all_the_same() {
    let cluster = rd::mock(1, &[("__hermes_bridge_state", 1)]);
    let [one, two] = ["first", "third"].map(|topic| {
        let bridge = Bridge::on(cluster.bootstrap_servers()).config("replicas.enabled = true");
        bridge.aliases(&[("orders", topic)])
    });
    let (mut one, mut two) = (one.start(), two);
    one.set_aliases(&[("orders", "second")]);
    eventually("the second revision is shared", || {
        let facts = rd::read_all(&cluster.bootstrap_servers(), "__hermes_bridge_state");
        facts.concat().contains("second")
    });
    one.stop().ok();

    rd::stop_broker(&cluster, 1);
    two.launch();
    two.wait_for_log(&["the cluster is down"]);
    cluster.broker_up(1).unwrap();
    two.wait_for_log(&["aliases changed", "revision=3", "orders -> third"]);
}
