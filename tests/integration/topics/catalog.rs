//! Syncs, and the state folder.

use std::fs;

use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse, MetadataRequest};
use serde_json::json;

use super::*;
use crate::harness::requests::name;
use crate::harness::{Client, FakeBroker, Kafka, Producer, Release, Reply, Run, Wire, rd};

fn rescan(bridge: &Bridge) -> u16 {
    bridge.request("POST", "/api/v1/rescan", "{}").status
}

fn delete(mut wire: Wire, topic: &str) {
    let request = DeleteTopicsRequest::default().with_topic_names(vec![name(topic)]);
    assert_eq!(wire.call(5, &request.with_timeout_ms(60_000)).responses[0].error_code, 0);
    eventually("the topic is gone", || wire.topic(topic).error_code == 3);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn the_catalog_follows_the_cluster_and_survives_a_restart() {
    let kafka = Kafka::shared();
    let bridge = Bridge::on(kafka.bootstrap()).isolated().config("namespace = [{ name = 'hr' }]");
    let real = bridge.real("hr.leave");
    kafka.create_topic(&real, 3);
    let mut bridge = bridge.start();
    let first_seen = &rows(&bridge, "topics")[0]["first_seen"];
    let mut row = json!({
        "name": "snc.acme.hr.leave", "cluster": "dca", "cluster_name": real, "partitions": 3,
        "alias": false, "namespace": "hr", "active": true, "first_seen": first_seen,
    });
    assert_eq!(rows(&bridge, "topics"), [row.clone()]);

    delete(kafka.wire(), &real);
    assert_eq!(rescan(&bridge), 200);
    row["active"] = false.into();
    assert_eq!(rows(&bridge, "topics"), [row.clone()]);
    bridge.restart();
    assert_eq!(rows(&bridge, "topics"), [row]);

    kafka.create_topic(&bridge.real("fresh"), 1);
    rd::produce(&bridge.bootstrap(Producer), "snc.acme.fresh", &["with no sync"]);
}

#[test]
fn a_deleted_topic_stays_inactive_while_a_broker_that_lags_still_lists_it() {
    let broker = FakeBroker::start(&["a"]);
    broker.on(|_: DeleteTopicsRequest, _| {
        let deleted = DeletableTopicResult::default().with_name(Some(name("a")));
        Reply::With(DeleteTopicsResponse::default().with_responses(vec![deleted]))
    });
    let bridge = Bridge::on(broker.bootstrap()).start();
    let request = DeleteTopicsRequest::default().with_topic_names(vec![name("snc.acme.a")]);
    assert_eq!(bridge.wire(Producer).call(5, &request).responses[0].error_code, 0);
    bridge.wire(Producer).topic("snc.acme.a");
    assert_eq!(rescan(&bridge), 200);
    assert_eq!(rows(&bridge, "topics")[0]["active"], false);
}

#[test]
fn each_cluster_of_a_pair_has_its_own_catalog() {
    let (first, second) = (FakeBroker::start(&["a"]), FakeBroker::start(&["dcb.b", "foreign"]));
    let bridge = Bridge::on_pair(first.bootstrap(), second.bootstrap());
    let bridge = bridge.config("replicas.enabled = false").start();
    let place = |row: &Value| format!("{} {}", row["name"], row["cluster"]).replace('"', "");
    let places = || rows(&bridge, "topics").iter().map(place).collect::<Vec<_>>();
    eventually("both have synced", || places() == ["snc.acme.a dca", "snc.acme.b dcb"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_topic_that_is_deleted_and_created_again_works_under_both_kinds_of_name() {
    let kafka = Kafka::shared();
    let bridge = Bridge::on(kafka.bootstrap()).isolated();
    let [plain, target] = ["plain", "target"].map(|rest| bridge.real(rest));
    let bridge = bridge.aliases(&[("alias", &target)]).start();
    let bootstrap = bridge.bootstrap(Producer);
    for (topic, real) in [("snc.acme.plain", &plain), ("snc.acme.alias", &target)] {
        bridge.wire(Producer).create_topic(topic, 2);
        let running = rd::producer(&bootstrap, &[("partitioner", "consistent")]);
        rd::send(&running, topic, &["first life"]).unwrap();

        delete(kafka.wire(), real);
        kafka.create_topic(real, 2);
        rd::send(&running, topic, &["second life"]).unwrap();
        assert_eq!(rd::read_all(&bootstrap, topic), ["second life"]);

        delete(bridge.wire(Producer), topic);
        bridge.wire(Producer).create_topic(topic, 1);
        Client::Franz.command().args(["produce", &bootstrap, topic, "third", "1"]).run().ok();
        let mut java = Client::Java(Release::Current).command();
        let read = java.args(["consume", &bootstrap, topic, topic, "1"]).run().ok();
        assert_eq!(read, format!("{topic} third-0\n"));
    }
}

#[test]
fn a_failed_sync_changes_nothing() {
    let broker = FakeBroker::start(&["orders"]);
    let mut bridge = Bridge::on(broker.bootstrap()).start();
    let before = rows(&bridge, "topics");
    assert_eq!(before[0]["active"], true);
    broker.on(|_: MetadataRequest, _| Reply::Close);
    assert_ne!(rescan(&bridge), 200);
    assert!(bridge.get("/api/v1/status").json()["clusters"][0]["sync_error"].is_string());
    assert_eq!(rows(&bridge, "topics"), before);

    bridge.stop().ok();
    bridge.launch();
    assert_eq!(rows(&bridge, "topics"), before);
}

#[test]
fn a_corrupt_state_file_is_set_aside_and_a_newer_one_is_left_alone() {
    let broker = FakeBroker::start(&["orders"]);
    let mut bridge = Bridge::on(broker.bootstrap()).start();
    for file in ["state/catalog.json", "state/state.json"] {
        bridge.stop().ok();
        let whole = fs::read_to_string(bridge.path(file)).unwrap();
        assert!(whole.starts_with(r#"{"format":1,"#), "{whole}");

        let newer = whole.replacen('1', "99", 1);
        bridge.write(file, &newer);
        let said = bridge.command(&["run", "--config", "bridge.toml"]).run().failed();
        assert!(said.contains(file) && said.contains("has format 99"), "{said}");
        assert_eq!(fs::read_to_string(bridge.path(file)).unwrap(), newer);

        let cut = &whole[..whole.len() / 2];
        bridge.write(file, cut);
        bridge.restart();
        let line = bridge.wait_for_log(&["corrupt", file]);
        let aside = line.split_once("kept_as=").unwrap().1;
        assert_eq!(fs::read_to_string(bridge.path(aside)).unwrap(), cut);
        assert_eq!(rows(&bridge, "topics").len(), 1);
    }
}

#[test]
fn ten_thousand_topics_and_aliases_come_and_go_while_a_connection_writes() {
    let names = |label| (0..10_000).map(move |n| format!("{label}{n}"));
    let (topics, short): (Vec<_>, Vec<_>) = names("real").zip(names("alias")).unzip();
    let broker = FakeBroker::start(&["orders"]);
    let mut bridge = Bridge::on(broker.bootstrap()).unthrottled().start();
    let mut wire = bridge.wire(Producer);
    let mut write_until = |bridge: &Bridge, state, count: f64| {
        eventually(&format!("{count} aliases are {state}"), || {
            assert_eq!(wire.produce("snc.acme.orders", 0, &["x"]), 0);
            bridge.metric("aliases", &[("state", state)]) == count
        });
    };
    let pairs: Vec<_> = short.iter().zip(&topics).map(|(name, real)| (&**name, &**real)).collect();
    bridge.set_aliases(&pairs);
    write_until(&bridge, "disconnected", 10_000.0);
    broker.set_topics(&topics.iter().map(String::as_str).chain(["orders"]).collect::<Vec<_>>());
    bridge.reconfigure("catalog.sync_interval = '1s'");
    write_until(&bridge, "connected", 10_000.0);
    bridge.set_aliases(&pairs[..9000]);
    write_until(&bridge, "connected", 9000.0);

    drop(wire);
    bridge.restart();
    let listed = bridge.wire(Producer).topics();
    assert_eq!(listed.len(), 10_001);
    assert!(listed.contains("snc.acme.alias8999") && listed.contains("snc.acme.real9000"));
}
