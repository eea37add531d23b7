//! Clients hear of the partitions that a move adds, whatever their connections have carried.

use std::time::Duration;

use kafka_protocol::messages::MetadataRequest;
use rdkafka::consumer::Consumer;

use super::*;

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_member_that_has_sent_only_heartbeats_since_the_last_move_gets_the_new_partition() {
    let bridge = bridge_on(Kafka::shared(), &[1, 1, 2]).start_serving();
    let settings = [("enable.auto.commit", "false"), ("heartbeat.interval.ms", "200")];
    let consumer = rd::consumer(&bridge.bootstrap(Producer), "quiet", &[ORDERS], &settings);
    assert_eq!(bridge.wire(Producer).produce(ORDERS, 0, &["first"]), 0);
    assert_eq!(rd::take(&consumer, 1), ["first"]);

    // It fetches no more, like one whose queue is full, and so meets no error that would tell it.
    consumer.pause(&consumer.assignment().unwrap()).unwrap();
    bridge.move_to(1);
    // Time for heartbeats on its new connection to the coordinator.
    std::thread::sleep(Duration::from_secs(5));

    bridge.move_to(2);
    eventually("it has both partitions", || {
        consumer.poll(Duration::from_millis(100));
        consumer.assignment().unwrap().count() == 2
    });
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_connection_that_was_shown_fewer_partitions_is_closed_and_others_stay() {
    let bridge = bridge_on(Kafka::shared(), &[1, 1, 2]).start();
    bridge.wait_until_at(0);
    let (mut asked, mut other) = (bridge.wire(Producer), bridge.wire(Producer));
    let brokers = MetadataRequest::default().with_topics(Some(Vec::new()));
    assert_eq!(asked.topic(ORDERS).partitions.len(), 1);
    other.call(12, &brokers);

    bridge.move_to(1);
    asked.call(12, &brokers);
    bridge.move_to(2);
    eventually("the connection is closed", || asked.try_call(12, &brokers).is_err());
    assert_eq!(other.topic(ORDERS).partitions.len(), 2);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_client_that_asks_just_before_a_move_is_shown_the_new_count() {
    let state = unique("__state");
    let one = bridge_on(Kafka::shared(), &[1, 2]).config(&format!("replicas.topic = '{state}'"));
    let two = Bridge::on("").like(&one);
    two.point_at(0);
    let (one, two) = (one.start_serving(), two.start_serving());
    eventually("both know each other", || one.get("/api/v1/status").json()["replicas"] == 2);

    // The move now waits for some seconds after it has been announced.
    two.signal("STOP");
    one.point_at(1);
    eventually("the move is announced", || {
        let log = rd::read_all(&Kafka::shared().bootstrap(), &state);
        log.iter().any(|record| record.contains(r#""sealed":["orders"]"#))
    });
    assert_eq!(one.wire(Producer).topic(ORDERS).partitions.len(), 2);
    two.signal("CONT");
}
