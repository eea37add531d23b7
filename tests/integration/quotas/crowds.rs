//! Real clients under one quota.

use std::thread;

use super::*;
use crate::harness::{Client, Consumer1, Release, Run, eventually, rd};

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn fifty_librdkafka_producers_share_one_rate_and_lose_nothing() {
    let bridge = start("limits.produce_rate = '100 kB/s'");
    let settings = [("batch.size", "5000"), ("enable.idempotence", "true"), ("retries", "1")];
    // 600 kB, less a second's credit and each producer's last request.
    send_from_fifty(&bridge, &settings, 12, 2.9);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn fifty_java_producers_share_one_rate_with_no_time_out() {
    let bridge = start("limits.produce_rate = '100 kB/s'");
    let mut crowd = Client::Java(Release::Current).command();
    crowd.args([
        "crowd",
        &bridge.bootstrap(Producer),
        TOPIC,
        "50",
        "12",
        "1000",
        "batch.size=5000",
    ]);
    takes_at_least(2.9, || crowd.run().ok());
    assert_eq!(rd::read_all(&Kafka::shared().bootstrap(), &bridge.real("orders")).len(), 600);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn the_rate_holds_without_acknowledgements() {
    // The backlog is soon old enough to be sent back, which must not happen without an answer.
    let bridge = start("limits = { produce_rate = '200 kB/s', max_throttle_wait = '1s' }");
    let producer =
        rd::producer(&bridge.bootstrap(Producer), &[("acks", "0"), ("batch.size", "20000")]);
    let (values, mut direct) = (kilobytes("a", 620), Kafka::shared().wire());
    takes_at_least(2.0, || {
        rd::send(&producer, TOPIC, &values).unwrap();
        // What the bridge has not read yet must outlast its sender.
        drop(producer);
        let last = || direct.fetch(&bridge.real("orders"), 0, 619).is_ok_and(|v| !v.is_empty());
        eventually("the last record is stored", last);
    });
    assert!(rd::read_all(&Kafka::shared().bootstrap(), &bridge.real("orders")) == values);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn throttled_consumers_get_every_record_and_keep_their_partitions() {
    let bridge = start("limits.consume_rate = '300 kB/s'");
    let values = kilobytes("a", 700);
    let producer = rd::producer(&bridge.bootstrap(Producer), &[("batch.size", "20000")]);
    rd::send(&producer, TOPIC, &values).unwrap();
    let bootstrap = bridge.bootstrap(Consumer1);
    let settings = [("group.protocol", "classic"), ("heartbeat.interval.ms", "200")];
    let consumers = ["a", "b"].map(|group| rd::consumer(&bootstrap, group, &[TOPIC], &settings));
    // 1.4 MB, less a second's credit and each consumer's last response.
    takes_at_least(1.6, || {
        thread::scope(|scope| {
            for consumer in &consumers {
                scope.spawn(|| assert!(rd::take(consumer, 700) == values));
            }
        });
    });
    assert!(bridge.metric("throttle_seconds_total", &[("direction", "consume")]) > 0.0);
    let answered = |api| bridge.metric("request_duration_seconds_count", &[("api", api)]);
    assert_eq!(answered("SyncGroup"), 2.0, "each group was formed once");
    assert!(answered("Heartbeat") > 2.0);
}
