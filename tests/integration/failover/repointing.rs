//! Producers follow a name from one topic to another.

use super::ORDERS;
use super::producers::Producers;
use crate::harness::*;

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn idempotent_producers_follow_an_alias_there_and_back() {
    let (kafka, topics) = (Kafka::shared(), [unique("blue"), unique("green")]);
    topics.iter().for_each(|topic| kafka.create_topic(topic, 3));
    let bridge =
        Bridge::on(kafka.bootstrap()).isolated().aliases(&[("orders", &topics[0])]).start();
    follow(&bridge, &topics, [&[("orders", &topics[1])], &[("orders", &topics[0])]]);
}

/// Its clients have seen the first topic's own id and leader epochs.
#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn idempotent_producers_follow_a_plain_name_that_becomes_an_alias_and_plain_again() {
    let (kafka, bridge) = (Kafka::shared(), Bridge::on(Kafka::shared().bootstrap()).isolated());
    let topics = [bridge.real("orders"), unique("green")];
    topics.iter().for_each(|topic| kafka.create_topic(topic, 3));
    follow(&bridge.start(), &topics, [&[("orders", &topics[1])], &[]]);
}

fn follow(bridge: &Bridge, topics: &[String; 2], steps: [&[(&str, &str)]; 2]) {
    let read =
        |index: usize| rd::read_partitions(&Kafka::shared().bootstrap(), &topics[index], &[]);
    let mut producers = Producers::start(&bridge.bootstrap(Producer), ORDERS);
    for (done, aliases) in steps.into_iter().enumerate() {
        let changes = || bridge.log().matches("aliases changed").count();
        let before = changes();
        producers.across(|| {
            bridge.set_aliases(aliases);
            eventually("the aliases have changed", || changes() > before);
        });
        let (earlier, left) = (producers.acked(), done);
        producers.go_on();
        let late: Vec<_> =
            read(left).into_iter().flatten().filter(|value| !earlier.contains(value)).collect();
        assert!(late.is_empty(), "written to the topic that the name has left: {late:?}");
    }
    producers.settle(|| [0, 1].map(read));
}
