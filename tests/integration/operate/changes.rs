//! Daily changes: a topic's partitions and retention, a namespace's limits, the alias file, a stop.

use std::time::{Duration, Instant};

use super::{assert_exit, assert_row, json, pair, run};
use crate::harness::{
    Bridge, FakeBroker, Kafka, ORDERS, Producer, Reader, eventually, eventually_some, rd, requests,
};

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn an_update_reaches_both_copies_keeps_to_the_limits_and_is_audited() {
    let bridge = pair().config("log.audit_file = 'audit.log'").start();
    run(&bridge, "topics create orders -p 2").ok();
    Kafka::shared().wait_until_served(&bridge.real("orders"));
    run(&bridge, "topics update orders --partitions 4 --retention 12h").ok();
    let real = bridge.real("orders");
    for (kafka, name) in
        [(Kafka::shared(), real.clone()), (Kafka::shared_old(), format!("dcb.{real}"))]
    {
        eventually("the copy has changed", || {
            kafka.setting(&name, "retention.ms") == "43200000"
                && kafka.wire().topic(&name).partitions.len() == 4
        });
    }
    assert_row(
        &run(&bridge, "topics list").ok(),
        &[ORDERS, "dca", &real, "4", "-", "default", "active", "12h", "delete"],
    );
    assert_exit(run(&bridge, "topics update orders --retention 7d"), 1, &["limits.retention"]);
    assert_exit(run(&bridge, "topics update orders -p 33"), 1, &["max_partitions_per_topic"]);
    assert_exit(run(&bridge, "topics update orders -p 3"), 1, &["cannot take any away"]);
    assert_exit(run(&bridge, "topics update absent -p 3"), 1, &["there is no topic"]);
    assert_exit(run(&bridge, "topics update orders"), 2, &["--partitions"]);
    let audit = eventually_some("the last change is audited", || {
        let audit = std::fs::read_to_string(bridge.path("audit.log")).unwrap();
        (audit.contains("IncrementalAlterConfigs") && audit.ends_with('\n')).then_some(audit)
    });
    assert!(
        audit.contains("partitions: 2 -> 4")
            && audit.contains("retention.ms: 129600000 -> 43200000"),
        "{audit}"
    );
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_change_toward_the_limit_is_allowed_and_a_namespace_has_limits_of_its_own() {
    let kafka = Kafka::shared();
    let own = "namespace = [{ name = 'logs',  retention = '14d', max_partitions = 5, max_message_size = '1 KiB' }]";
    let bridge = Bridge::on(kafka.bootstrap()).isolated().config(own);
    kafka.create_topic_with(&bridge.real("orders"), 1, 1, &["retention.ms=2592000000"]);
    let bridge = bridge.start();
    let mut wire = bridge.wire(Producer);
    let mut alter =
        |setting| wire.call(1, &requests::alter_topic(ORDERS, setting)).responses[0].error_code;
    assert_eq!([alter("retention.ms=604800000"), alter("retention.ms=-1")], [0, 44]);

    run(&bridge, "topics create logs.a -p 4").ok();
    kafka.wait_until_served(&bridge.real("logs.a"));
    assert_eq!(kafka.setting(&bridge.real("logs.a"), "retention.ms"), "1209600000");
    assert_exit(run(&bridge, "topics create logs.b -p 2"), 1, &["max_partitions"]);
    run(&bridge, "topics create other -p 8").ok();
    let large = "x".repeat(2000);
    let send = |topic| bridge.wire(Producer).leader(topic, 0).produce(topic, 0, &[&large]);
    assert_eq!([send(ORDERS), send("snc.acme.logs.a")], [0, 10]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn max_partitions_holds_when_creations_race_through_two_replicas() {
    let kafka = Kafka::shared();
    let config = format!(
        "limits.max_partitions = 10\nreplicas = {{ enabled = true, topic = '{}' }}",
        crate::harness::unique("state")
    );
    let first = Bridge::on(kafka.bootstrap()).isolated().config(&config).start();
    let second = Bridge::on(kafka.bootstrap()).like(&first).start();
    eventually("they know of each other", || {
        [&first, &second].iter().all(|own| own.get("/api/v1/status").json()["replicas"] == 2)
    });
    std::thread::scope(|scope| {
        for (n, bridge) in [&first, &second].repeat(4).into_iter().enumerate() {
            let mut wire = bridge.wire(Producer);
            scope
                .spawn(move || wire.call(7, &requests::create_topic(&format!("snc.acme.t{n}"), 4)));
        }
    });
    let made = || kafka.topics().iter().filter(|name| name.starts_with(&first.real(""))).count();
    assert!(made() <= 2, "{}", made());
    eventually("the room that is left can be used", || {
        run(&first, &format!("topics create {} -p 4", crate::harness::unique("late")));
        made() >= 2
    });
    assert_exit(run(&second, "topics create last -p 4"), 1, &["max_partitions"]);
    assert_eq!(made(), 2);
}

#[test]
fn a_missing_alias_file_means_no_aliases_only_while_none_are_stored() {
    let broker = FakeBroker::start(&["real"]);
    let mut bridge = Bridge::on(broker.bootstrap());
    std::fs::remove_file(bridge.path("aliases.toml")).unwrap();
    bridge.restart();
    assert_eq!(bridge.metric("last_reload_failed", &[]), 0.0);
    bridge.set_aliases(&[("orders", "real")]);
    bridge.wire(Producer).wait_for_topic(ORDERS);

    bridge.stop().ok();
    bridge.write("aliases.toml", "");
    bridge.restart();
    assert_eq!(bridge.wire(Producer).topic(ORDERS).error_code, 0);
    eventually("the status tells of it", || {
        json(&bridge, "status")["reloads"].to_string().contains("empty")
    });
}

#[test]
fn an_alias_that_leads_nowhere_makes_the_bridge_degraded() {
    let broker = FakeBroker::start(&[]);
    let bridge = Bridge::on(broker.bootstrap()).aliases(&[("orders", "absent")]).start();
    assert_exit(
        run(&bridge, "status"),
        0,
        &["degraded (aliases that lead nowhere: 1)", "leads to absent"],
    );
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_deleted_topic_is_no_refusal_a_crash_is_logged_as_one_and_a_stop_does_not_wait() {
    let mut kafka = Kafka::builder().start();
    let mut bridge = Bridge::on(kafka.bootstrap()).config("listen.drain_timeout = '5m'").start();
    run(&bridge, "topics create orders").ok();
    let mut reader = Reader::rdkafka(
        &bridge.bootstrap(Producer),
        ORDERS,
        "g",
        &[("auto.offset.reset", "earliest")],
    );
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &["a"]);
    eventually("it is read", || reader.values() == ["a"]);
    let mut wire = bridge.wire(Producer);
    let id = wire.topic(ORDERS).topic_id;
    drop(reader);
    run(&bridge, "topics delete orders --yes --force").ok();
    eventually("the broker has let go of it", || !kafka.topics().contains("orders"));
    assert_ne!(
        wire.call(13, &requests::fetch_by_id(id, 0, 0)).responses[0].partitions[0].error_code,
        0
    );
    assert_eq!(bridge.metric("refusals_total", &[]), 0.0);

    kafka.kill_all();
    bridge.wait_for_log(&["is down"]);
    drop(wire);
    let log = bridge.log();
    for wrong in ["TLS", "truststore", "Some(", "Os {", "Error {", "[\""] {
        assert!(!log.contains(wrong), "{wrong} in {log}");
    }
    let began = Instant::now();
    bridge.stop().ok();
    assert!(began.elapsed() < Duration::from_secs(60));
}
