//! A re-point waits for the alias's consumers.

use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::producer::Producer as _;

use super::*;
use crate::harness::{Consumer1, FakeBroker, Kafka, PATIENCE, Producer, numbered, rd, unique};

const ALIAS: &str = "snc.acme.orders";

/// A bridge whose alias leads to the first of two topics.
fn start() -> (Bridge, [String; 2]) {
    let bridge = Bridge::on(Kafka::shared().bootstrap()).isolated();
    let topics = ["old", "new"].map(|rest| bridge.real(rest));
    topics.iter().for_each(|topic| Kafka::shared().create_topic(topic, 1));
    (bridge.aliases(&[("orders", &topics[0])]).start(), topics)
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_re_point_is_held_over_a_restart_until_the_consumer_has_stopped_for_thirty_seconds() {
    let (mut bridge, [old, new]) = start();
    let direct = Kafka::shared().bootstrap();
    rd::produce(&direct, &new, &numbered("new", 5));
    rd::produce(&direct, &old, &["before"]);
    let consumer = rd::consumer(&bridge.bootstrap(Consumer1), "readers", &[ALIAS], &[]);
    assert_eq!(rd::take(&consumer, 1), ["before"]);

    bridge.set_aliases(&[("orders", &new), ("other", "elsewhere")]);
    let held = [&format!("orders {new} pending"), "other elsewhere disconnected"];
    await_aliases(&bridge, &held);
    bridge.wait_for_log(&["the re-point is held", "orders", &new]);
    assert_eq!(bridge.get("/api/v1/status").json()["pending"][0]["from"], old);
    assert_eq!(bridge.metric("aliases", &[("state", "pending")]), 1.0);
    bridge.restart();
    assert_eq!(aliases(&bridge), held);

    let still_reading = Instant::now();
    rd::produce(&bridge.bootstrap(Producer), ALIAS, &["during"]);
    assert_eq!(rd::take(&consumer, 1), ["during"]);
    drop(consumer);
    await_aliases(&bridge, &[&format!("orders {new} connected"), held[1]]);

    assert!(still_reading.elapsed() > Duration::from_secs(29));

    let consumer = rd::consumer(&bridge.bootstrap(Consumer1), "readers", &[ALIAS], &[]);
    assert_eq!(rd::take(&consumer, 5), numbered("new", 5), "the same group skips nothing");
    assert_eq!(rd::read_all(&direct, &old), ["before", "during"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn force_applies_a_held_re_point_at_once() {
    let (bridge, [old, new]) = start();
    rd::produce(&Kafka::shared().bootstrap(), &old, &["old-0"]);
    rd::produce(&Kafka::shared().bootstrap(), &new, &numbered("new", 2));
    let consumer = rd::consumer(&bridge.bootstrap(Consumer1), "readers", &[ALIAS], &[]);
    assert_eq!(rd::take(&consumer, 1), ["old-0"]);
    bridge.set_aliases(&[("orders", &new)]);
    await_aliases(&bridge, &[&format!("orders {new} pending")]);

    bridge.write(
        "aliases.toml",
        format!("[[alias]]\nname = 'orders'\ntopic = '{new}'\nforce = true"),
    );
    await_aliases(&bridge, &[&format!("orders {new} connected")]);
    assert_eq!(rd::take(&consumer, 1), ["new-1"], "it carries its position over");
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_transaction_holds_a_re_point_and_commits_on_the_old_topic() {
    let (bridge, [old, new]) = start();
    let producer = rd::producer(&bridge.bootstrap(Producer), &[("transactional.id", "mover")]);
    producer.init_transactions(PATIENCE).unwrap();
    producer.begin_transaction().unwrap();
    rd::send(&producer, ALIAS, &["first"]).unwrap();
    bridge.set_aliases(&[("orders", &new)]);
    await_aliases(&bridge, &[&format!("orders {new} pending")]);

    rd::send(&producer, ALIAS, &["second"]).unwrap();
    producer.commit_transaction(PATIENCE).unwrap();
    eventually("the marker is written", || {
        let committed = [("isolation.level", "read_committed")];
        rd::read_all_with(&Kafka::shared().bootstrap(), &old, &committed) == ["first", "second"]
    });
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_removal_is_held_if_the_name_would_fall_back_to_a_topic_that_no_sync_has_seen() {
    let (bridge, [old, _]) = start();
    let mut reader = bridge.wire(Consumer1);
    reader.fetch(ALIAS, 0, 0).unwrap();
    Kafka::shared().create_topic(&bridge.real("orders"), 1);

    bridge.set_aliases(&[]);
    await_aliases(&bridge, &[&format!("orders {old} pending")]);
    assert_eq!(bridge.get("/api/v1/status").json()["pending"][0]["to"], bridge.real("orders"));
}

/// One test, since each of these has to stay silent for longer than a closed connection holds.
#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn consumers_that_fetch_nothing_hold_a_re_point_also_through_a_restart() {
    const NAMES: [&str; 3] = ["classic", "consumer", "manual"];
    let (kafka, mut bridge) = (Kafka::shared(), Bridge::on(Kafka::shared().bootstrap()).isolated());
    let [old, new] = ["old", "new"].map(|age| NAMES.map(|name| unique(&format!("{age}-{name}"))));
    let point_at = |bridge: &Bridge, topics: &[String; 3]| {
        bridge.set_aliases(&[0, 1, 2].map(|n| (NAMES[n], &*topics[n])))
    };
    old.iter().chain(&new).for_each(|topic| kafka.create_topic(topic, 1));
    old.iter().for_each(|topic| rd::produce(&kafka.bootstrap(), topic, &["before"]));
    point_at(&bridge, &old);
    bridge.restart();
    let paused = |protocol: &str| -> BaseConsumer {
        let settings = [
            ("group.protocol", protocol),
            ("client.id", protocol),
            ("enable.auto.commit", "false"),
        ];
        let consumer = rd::consumer(
            &bridge.bootstrap(Consumer1),
            protocol,
            &[&format!("snc.acme.{protocol}")],
            &settings,
        );
        assert_eq!(rd::take(&consumer, 1), ["before"]);
        consumer.pause(&consumer.assignment().unwrap()).unwrap();
        consumer
    };
    let members = [paused("classic"), paused("consumer")];
    // From here on the members send only heartbeats, which name no topic.
    bridge.restart();
    let mut manual = bridge.wire(Consumer1);
    assert_eq!(manual.fetch("snc.acme.manual", 0, 0).unwrap(), ["before"]);

    point_at(&bridge, &new);
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(33) {
        members.iter().for_each(|member| _ = member.poll(Duration::from_millis(100)));
    }
    let pending = bridge.get("/api/v1/status").json()["pending"].clone();
    assert_eq!(
        [0, 1, 2].map(|n| pending[n]["held_by"].to_string()),
        [r#"["classic"]"#, r#"["consumer"]"#, r#"["wire"]"#]
    );
    for (member, name) in members.iter().zip(NAMES) {
        rd::produce(&bridge.bootstrap(Producer), &format!("snc.acme.{name}"), &["during"]);
        member.resume(&member.assignment().unwrap()).unwrap();
        assert_eq!(rd::take(member, 1), ["during"]);
    }
}

#[test]
fn a_crash_releases_no_re_point_and_holds_no_new_alias() {
    let broker = FakeBroker::start(&["old", "new"]);
    let mut bridge = Bridge::on(broker.bootstrap()).aliases(&[("orders", "old")]).start();
    bridge.wire(Consumer1).fetch(ALIAS, 0, 0).unwrap();
    bridge.set_aliases(&[("orders", "new")]);
    await_aliases(&bridge, &["orders new pending"]);
    eventually("the aliases are saved", || {
        std::fs::read_to_string(bridge.path("state/state.json")).is_ok_and(|s| s.contains("orders"))
    });

    bridge.kill();
    bridge.set_aliases(&[("orders", "new"), ("other", "elsewhere")]);
    bridge.restart();
    assert_eq!(aliases(&bridge), ["orders new pending", "other elsewhere disconnected"]);
}
