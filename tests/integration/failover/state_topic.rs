//! The state topic: edits that race, its size, what it refuses, and records that cannot be read.

use std::collections::BTreeMap;

use rdkafka::producer::{BaseRecord, Producer as _};
use serde_json::{Value, json};

use super::{ORDERS, on_shared_pair, wait_until_shared};
use crate::harness::*;

/// A replica that is not started yet, and its state topic.
fn replica(kafka: &Kafka) -> (Bridge, String) {
    let topic = unique("__state");
    let config = format!("replicas = {{ enabled = true, topic = '{topic}' }}");
    (Bridge::on(kafka.bootstrap()).isolated().config(&config), topic)
}

fn two_replicas(first: Bridge) -> [Bridge; 2] {
    let both = [Bridge::on("").like(&first), first].map(Bridge::start);
    eventually("they know of each other", || {
        both.iter().all(|one| one.get("/api/v1/status").json()["replicas"] == 2)
    });
    both
}

fn aliases(bridge: &Bridge) -> BTreeMap<String, String> {
    let rows: Vec<Value> = serde_json::from_value(bridge.get("/api/v1/aliases").json()).unwrap();
    let text = |row: &Value, key| row[key].as_str().unwrap().replace("snc.acme.", "");
    rows.iter().map(|row| (text(row, "name"), text(row, "topic"))).collect()
}

fn set_aliases(bridge: &Bridge, pairs: &[(String, String)]) {
    bridge.set_aliases(&Vec::from_iter(pairs.iter().map(|(name, topic)| (&**name, &**topic))));
}

fn write(kafka: &Kafka, topic: &str, key: &str, value: Option<&str>) {
    let (producer, record) =
        (rd::producer(&kafka.bootstrap(), &[]), BaseRecord::<str, str>::to(topic).key(key));
    producer.send(BaseRecord { payload: value, ..record }).unwrap();
    producer.flush(PATIENCE).unwrap();
}

/// Each batch ends in a heartbeat, so a replica's second one in a row came with no other record.
fn wait_until_both_are_idle(kafka: &Kafka, topic: &str) {
    eventually("both replicas write only heartbeats", || {
        let log = rd::read_partitions(&kafka.bootstrap(), topic, &[]).concat();
        let mut beats = BTreeMap::<String, usize>::new();
        for value in log.iter().rev().take_while(|value| value.starts_with(r#"{"beat""#)) {
            let record: Value = serde_json::from_str(value).unwrap();
            *beats.entry(record["beat"]["replica"].to_string()).or_default() += 1;
        }
        beats.values().filter(|count| **count >= 2).count() == 2
    });
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn edits_to_different_names_all_survive_and_the_loser_of_one_name_is_told() {
    let mut both = two_replicas(replica(Kafka::shared()).0);
    let mut files = [Vec::new(), Vec::new()];
    for round in 1..=5 {
        for (n, bridge) in both.iter().enumerate() {
            files[n].push((format!("a{n}{round}"), format!("t{n}{round}")));
            set_aliases(bridge, &files[n]);
        }
        eventually("both have both", || {
            both.iter().all(|bridge| aliases(bridge).len() == 2 * round)
        });
    }
    both[0].restart();
    assert_eq!(aliases(&both[0]).len(), 10, "a restart undoes nothing");

    for (n, bridge) in both.iter().enumerate() {
        files[n].push(("same".into(), format!("wish{n}")));
        set_aliases(bridge, &files[n]);
    }
    let loser = eventually_some("one is told", || {
        both.iter().position(|one| !one.warnings("alias_overridden").is_empty())
    });
    let winner = format!("wish{}", 1 - loser);
    both[loser].wait_for_warning(
        "alias_overridden",
        &format!("asked for wish{loser}, and another replica's {winner}"),
    );
    both[loser].wait_for_log(&["another replica's edit", "same"]);
    eventually("they agree", || both.iter().all(|bridge| aliases(bridge)["same"] == winner));
    assert_eq!(both[1 - loser].warnings("alias_overridden"), [""; 0]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn ten_thousand_aliases_fit_a_default_topic_and_an_edit_writes_what_it_changes() {
    let topic = unique("__state");
    for kafka in [Kafka::shared(), Kafka::shared_old()] {
        kafka.create_topic_with(&topic, 1, 1, &["cleanup.policy=compact"]);
    }
    let bridge = on_shared_pair().config(&format!("replicas.topic = '{topic}'"));
    let mut file =
        Vec::from_iter((0..10_000).map(|n| (format!("alias-{n}"), format!("itsm.prod.topic-{n}"))));
    set_aliases(&bridge, &file);
    let other = Bridge::on("").like(&bridge).start();
    let bridge = bridge.start();
    eventually("the other replica has them", || aliases(&other).len() == 10_000);
    // It may have them from the second cluster, and each replica writes what the first one's lacks.
    wait_until_shared(Kafka::shared(), &topic, "topic-9999");
    wait_until_both_are_idle(Kafka::shared(), &topic);
    let written = || -> usize {
        let values = rd::read_all(&Kafka::shared().bootstrap(), &topic).into_iter();
        values.filter(|value| !value.starts_with(r#"{"beat""#)).map(|value| value.len()).sum()
    };

    let before = written();
    for n in 0..3 {
        file[n].1 += ".v2";
        set_aliases(&bridge, &file);
        eventually("the edit is shared", || aliases(&other)[&file[n].0] == file[n].1);
    }
    assert!(written() - before < 3000, "{} bytes", written() - before);
    let others = bridge.metric("warnings", &[])
        - bridge.metric("warnings", &[("kind", "alias_disconnected")]);
    assert_eq!((bridge.metric("cluster_up", &[]), others), (2.0, 0.0));
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_state_topic_that_refuses_writes_is_reported_and_blocks_no_failover() {
    let (second, topic) = (Kafka::shared(), unique("__state"));
    second.create_topic_with(&topic, 1, 1, &["cleanup.policy=compact", "max.message.bytes=100"]);
    let bridge = Bridge::on("").isolated();
    let first = rd::mock(1, &[(&topic, 1), (&bridge.real("orders"), 1)]);
    second.create_topic(&bridge.copy_of("orders"), 1);
    let (one, two) = (first.bootstrap_servers(), second.bootstrap());
    let clusters = format!(
        "clusters = [{{ bootstrap_servers = '{one}' }}, {{ bootstrap_servers = '{two}' }}]"
    );
    let bridge = bridge
        .config(&format!("{clusters}\nfailover.after = '2s'\nreplicas.topic = '{topic}'"))
        .start();
    bridge.wait_for_warning("state_topic", "MessageTooLarge");

    rd::stop_broker(&first, 1);
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &["failed over"]);
    assert_eq!(rd::read_all(&second.bootstrap(), &bridge.copy_of("orders")), ["failed over"]);

    // Batches are split until they fit.
    set_aliases(&bridge, &Vec::from_iter((0..50).map(|n| (format!("a{n}"), format!("t{n}")))));
    second.wire().call(1, &requests::alter_topic(&topic, "max.message.bytes=2000"));
    eventually("the warning is gone", || bridge.warnings("state_topic").is_empty());
    eventually("the aliases are shared", || {
        rd::read_all(&second.bootstrap(), &topic).concat().contains("t49")
    });
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn state_is_shared_on_a_service_that_refuses_settings_and_compresses_what_it_stores() {
    let managed = "create.topic.policy.class.name=clients.FewSettings\ncompression.type=zstd";
    let kafka = Kafka::builder().properties(managed).start();
    let (first, topic) = replica(&kafka);
    let both = two_replicas(first);
    for (n, codec) in ["zstd", "gzip", "snappy", "lz4"].into_iter().enumerate() {
        kafka.wire().call(1, &requests::alter_topic(&topic, &format!("compression.type={codec}")));
        eventually("the codec is set", || kafka.setting(&topic, "compression.type") == codec);
        both[0].set_aliases(&[("a", codec)]);
        eventually(&format!("edit {n} is shared"), || {
            aliases(&both[1]).get("a").is_some_and(|t| t == codec)
        });
    }
    assert_eq!(kafka.setting(&topic, "cleanup.policy"), "compact");
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_record_that_cannot_be_read_stops_alias_changes_and_starts_until_it_is_deleted() {
    let (kafka, (bridge, topic)) = (Kafka::shared(), replica(Kafka::shared()));
    let (bridge, mut second) = {
        let second = Bridge::on("").like(&bridge);
        (bridge.aliases(&[("a", "t1")]).start(), second)
    };
    // The bridge's first write has this key too, and would replace the broken record.
    wait_until_shared(kafka, &topic, r#""t1""#);
    let key = format!("1/snc.acme./{}/activation", bridge.real(""));
    write(kafka, &topic, &key, Some("{\"activation\":{\"number\":"));
    bridge.wait_for_warning("state_topic", &key);

    bridge.set_aliases(&[("a", "t2")]);
    second.set_aliases(&[("a", "t2")]);
    second.launch();
    second.wait_for_warning("state_topic", "cannot be read");
    assert_eq!((second.get("/readyz").status, bridge.get("/readyz").status), (503, 200));
    eventually("the file is read", || {
        bridge.metric("reloads_total", &[("source", "aliases")]) > 0.0
    });
    assert_eq!(aliases(&bridge)["a"], "t1");

    write(kafka, &topic, &key, None);
    second.wait_ready();
    eventually("the edit is applied", || aliases(&bridge)["a"] == "t2");
}

/// The test writes what a replica of that release would.
#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn aliases_pass_both_ways_while_a_replica_of_format_1_runs() {
    let (kafka, (bridge, topic)) = (Kafka::shared(), replica(Kafka::shared()));
    let bridge = bridge.aliases(&[("a", "t1")]).start();
    let as_old = |key: &str, value: Value| {
        write(
            kafka,
            &topic,
            &format!("1/snc.acme./{}/{key}", bridge.real("")),
            Some(&value.to_string()),
        );
    };
    let generation = json!({ "switch": 0, "revision": 99 });
    as_old(
        "beat/old",
        json!({ "beat": { "replica": "old", "count": 1, "doubts_first": false, "generation": generation, "has_left": false } }),
    );
    let table_with = |target: &str| {
        eventually_some("the whole table is written", || {
            let mut values = rd::read_all(&kafka.bootstrap(), &topic).into_iter();
            let table = values
                .find(|value| value.starts_with(r#"{"bindings""#) && value.contains(target))?;
            serde_json::from_str::<Value>(&table).ok()
        })
    };

    let mut table = table_with("t1");
    table["bindings"]["version"] = 2.into();
    let mut binding = table["bindings"]["names"]["a"].clone();
    (binding["topic"], binding["mask"]["revision"]) = ("t2".into(), 2.into());
    table["bindings"]["names"] = json!({ "b": binding });
    as_old("bindings", table);
    eventually("its edit is in force", || aliases(&bridge) == [("b".into(), "t2".into())].into());

    bridge.set_aliases(&[("a", "t1"), ("c", "t3")]);
    assert_eq!(table_with("t3")["bindings"]["names"].as_object().unwrap().len(), 2);
}
