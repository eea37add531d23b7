//! Producers go on whatever the bridge has forgotten.

use std::fs;

use super::ORDERS;
use super::producers::Producers;
use crate::harness::*;

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn producers_outlast_a_restart_with_state_that_is_stale_lost_or_off() {
    let (kafka, topics) = (Kafka::shared(), [unique("blue"), unique("green")]);
    topics.iter().for_each(|topic| kafka.create_topic(topic, 3));
    let mut bridge =
        Bridge::on(kafka.bootstrap()).isolated().aliases(&[("orders", &topics[0])]).start();
    let mut producers = Producers::start(&bridge.bootstrap(Producer), ORDERS);
    let state = bridge.path("state/state.json");
    let stale =
        eventually_some("the state is saved", || fs::read(&state).ok().filter(|s| s.len() > 200));

    for fate in ["stale", "lost", "off"] {
        for topic in [&topics[1], &topics[0]] {
            let changes = || bridge.log().matches("aliases changed").count();
            let before = changes();
            producers.across(|| {
                bridge.set_aliases(&[("orders", topic)]);
                eventually("the alias has moved", || changes() > before);
            });
        }
        bridge.stop().ok();
        match fate {
            "stale" => fs::write(&state, &stale).unwrap(),
            "lost" => fs::remove_file(&state).unwrap(),
            _ => bridge.reconfigure("state_dir = false"),
        }
        bridge.restart();
        producers.go_on();
    }
    // With no state at all, a crash still stores no batch twice.
    bridge.kill();
    bridge.restart();
    producers.go_on();
    producers.settle(|| {
        topics.each_ref().map(|topic| rd::read_partitions(&kafka.bootstrap(), topic, &[]))
    });
}

#[test]
fn a_failing_save_shows_until_it_works_again() {
    let broker = FakeBroker::start(&["t1"]);
    let bridge = Bridge::on(broker.bootstrap()).start();
    fs::rename(bridge.path("state"), bridge.path("unmounted")).unwrap();
    bridge.set_aliases(&[("a", "t1")]);
    // The bridge's first save can fail too, and give the warning before there is an alias to save.
    eventually("the alias is taken", || bridge.log().contains("aliases changed"));
    bridge.wait_for_warning("state_save", "cannot save the state");
    fs::rename(bridge.path("unmounted"), bridge.path("state")).unwrap();
    eventually("the warning is gone", || bridge.warnings("state_save").is_empty());
    assert!(fs::read_to_string(bridge.path("state/state.json")).unwrap().contains("t1"));
}
