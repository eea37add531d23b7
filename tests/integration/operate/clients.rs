//! Who is connected, who was refused, and what a new config would do to them.

use serde_json::Value;

use super::{assert_exit, assert_row, column, json, run};
use crate::harness::{
    Bridge, Consumer1, FakeBroker, Load, ORDERS, Producer, Reader, eventually, rd,
};

#[test]
fn the_heaviest_client_comes_first_with_its_software_topics_rate_and_time_throttled() {
    let mock = rd::mock(1, &[("orders", 1)]);
    let bridge =
        Bridge::on(mock.bootstrap_servers()).config("limits.produce_rate = '2 KiB/s'").start();
    let mut quiet = bridge.wire(Consumer1);
    quiet.fetch(ORDERS, 0, 0).unwrap();
    let _load =
        Load::rdkafka_with(&bridge.bootstrap(Producer), ORDERS, "a", &[("client.id", "heavy")]);
    eventually("the producer is throttled", || {
        let first = &json(&bridge, "clients")[0];
        first["throttled_seconds"].as_f64() > Some(0.0)
            && first["produce_rate"].as_u64() > Some(500)
    });
    let all = json(&bridge, "clients");
    assert_eq!(column(&all, "/client_id"), ["heavy", "wire"]);
    assert_eq!((&all[0]["writes"][0], &all[1]["reads"][0]), (&ORDERS.into(), &ORDERS.into()));
    assert!(all[0]["software"].as_str().unwrap().starts_with("librdkafka 2."), "{all}");
    assert_row(
        &run(&bridge, "clients").ok(),
        &["anonymous", "wire", "-", "127.0.0.1", "consumer1", "1"],
    );
}

#[test]
fn refusals_of_different_clients_are_kept_apart_and_refused_connections_count() {
    let broker = FakeBroker::start(&["orders"]);
    let mut bridge = Bridge::on(broker.bootstrap()).start();
    for client_id in ["one", "two", "one"] {
        let mut wire = bridge.wire(Consumer1);
        wire.client_id = client_id.into();
        assert_ne!(wire.produce(ORDERS, 0, &["a"]), 0);
    }
    let listed = |bridge: &Bridge| bridge.get("/api/v1/refusals").json();
    eventually("both are listed", || column(&listed(&bridge), "/count") == [2, 1]);
    assert_eq!(column(&listed(&bridge), "/client_id"), ["one", "two"]);

    bridge.reload("listen.deny = ['127.0.0.0/8']");
    bridge.wait_for_log(&["the config was reloaded", "listen.deny: unset -> "]);
    bridge.wire(Producer).expect_closed();
    eventually("it is counted", || bridge.metric("refusals_total", &[]) == 4.0);
    eventually("it is listed", || {
        listed(&bridge)[0]["message"].as_str().unwrap().contains("listen.deny")
    });
}

#[test]
fn check_lists_what_needs_a_restart_and_which_live_clients_would_break() {
    let mock = rd::mock(1, &[("orders", 1)]);
    let bridge = Bridge::on(mock.bootstrap_servers()).start();
    let _reader =
        Reader::rdkafka(&bridge.bootstrap(Producer), ORDERS, "g", &[("client.id", "reader")]);
    let mut writer = bridge.wire(Producer);
    assert_eq!(writer.produce(ORDERS, 0, &["a"]), 0);
    eventually("the consumer reads", || {
        column(&json(&bridge, "clients"), "/reads/0").contains(&ORDERS.into())
    });
    assert_exit(run(&bridge, "check"), 0, &["A reload applies all of it", "None of its 2 clients"]);

    let running = std::fs::read_to_string(bridge.path("bridge.toml")).unwrap();
    let broken = |more: &str| -> (Value, Vec<Value>) {
        bridge.write("new.toml", format!("{running}\n{more}"));
        let report = json(&bridge, "check --config new.toml")["running"].take();
        (report["needs_restart"].clone(), column(&report["broken_clients"], "/client_id"))
    };
    let (keys, clients) = broken("[[clusters]]\nbootstrap_servers = '127.0.0.1:1'");
    assert_eq!(
        (keys, clients),
        (["clusters", "replicas.enabled", "replicas.share_quotas"].into(), vec!["reader".into()])
    );
    assert_exit(
        run(&bridge, "check --config new.toml"),
        0,
        &["WOULD BREAK", "it reads snc.acme.orders"],
    );

    let rules = "[[access]]\nidentity = '*'\nread = ['ord*']\ngroups = ['g']";
    assert_eq!(broken(rules), (Value::Array(Vec::new()), vec!["wire".into()]));
    assert_row(&run(&bridge, "check --config new.toml").ok(), &["*", "ord*", "-", "-", "g"]);
    assert!(!run(&bridge, "check --offline").ok().contains("Against"));
}

#[test]
fn check_warns_of_a_quota_whose_identity_matches_nothing() {
    let rules = "access = [{ identity = 'app', read = ['*'] }]
        quota = [{ identity = 'app', produce_rate = '1 MiB/s' }, { identity = 'apq', produce_rate = '1 MiB/s' }]";
    let bridge = super::with_tls(Bridge::on("127.0.0.1:1")).config(rules);
    let warnings = json(&bridge, "check")["warnings"].to_string();
    assert!(warnings.contains("apq") && !warnings.contains("app"), "{warnings}");
}
