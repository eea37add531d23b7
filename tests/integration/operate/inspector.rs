//! `topics inspect`.

use std::fs;

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer as _};
use serde_json::{Value, json};

use super::{assert_exit, assert_row, column, json, pair, run};
use crate::harness::{
    Bridge, INCIDENTS, Kafka, ORDERS, PATIENCE, Producer, Release, Run, Stage, eventually_some,
    numbered, rd,
};

fn values(findings: &Value) -> Vec<Value> {
    column(&findings["records"], "/value/data")
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn records_are_found_by_partition_offset_time_and_regex() {
    let stage = Stage::on(Kafka::shared());
    let producer = rd::producer(&stage.bootstrap(), &[("compression.type", "lz4")]);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    // One a minute for the last half hour, over the partitions in turn.
    for n in 0..30 {
        let (key, value) = (format!("k{n}"), format!("v{n}"));
        let headers = OwnedHeaders::new().insert(Header { key: "n", value: Some(&n.to_string()) });
        let record = BaseRecord::to(INCIDENTS).key(&key).payload(&value).headers(headers);
        let record = record.partition(n % 3).timestamp(now - 60_000 * i64::from(30 - n));
        producer.send(record).unwrap();
    }
    producer.flush(PATIENCE).unwrap();

    let utc = |n: i64| {
        let ms = (now - 60_000 * (30 - n)) as u64;
        humantime::format_rfc3339_millis(
            std::time::UNIX_EPOCH + std::time::Duration::from_millis(ms),
        )
    };
    for (flags, expected) in [
        ("-n 3".to_owned(), &["v27", "v28", "v29"][..]),
        ("--partition 1 --offset 2 -n 2".into(), &["v7", "v10"]),
        ("--offset 99".into(), &[]),
        ("--since 1h -n 2".into(), &["v0", "v1"]),
        (format!("--since {} --until {}", utc(10), utc(12)), &["v10", "v11", "v12"]),
        (format!("--until {} -n 2", utc(5)), &["v4", "v5"]),
        ("--regex ^(k3|v4|n=5)$".into(), &["v3", "v4", "v5"]),
    ] {
        let findings = json(&stage.bridge, &format!("topics inspect incidents {flags}"));
        assert_eq!(values(&findings), expected, "{flags}");
        assert_eq!(findings["warnings"], json!([]), "{flags}");
    }
    let inspect = |rest: &str| run(&stage.bridge, &format!("topics inspect {rest}"));
    let shown = ["dca  partition 2  offset 9", "key     k29", "header  n=29", "value   v29"];
    assert_exit(inspect("incidents -n 1"), 0, &shown);
    assert_exit(inspect("incidents -p 3"), 1, &["the topic has 0 to 2"]);
    assert_exit(inspect("incidents --since yesterday"), 2, &["such as 15m"]);
    assert_exit(inspect(&stage.hidden), 1, &["there is no topic"]);
    assert!(!stage.kafka.topics().contains(&stage.bridge.real(&stage.hidden)));
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn payloads_stay_text_lag_shows_nothing_is_committed_and_it_is_audited() {
    let stage = Stage::with(Kafka::shared(), "log.audit_file = 'audit.log'");
    let direct = rd::producer(&stage.kafka.bootstrap(), &[("compression.type", "zstd")]);
    let (real, long) = (stage.real(ORDERS), vec![b'x'; 100_000]);
    let send = |payload: Option<&[u8]>| {
        direct.send(BaseRecord::<(), _> { payload, ..BaseRecord::to(&real).partition(0) }).unwrap();
        direct.flush(PATIENCE).unwrap();
    };
    send(Some("secret é\r\u{202e}".as_bytes()));
    let manual = [("enable.auto.commit", "false")];
    let consumer = rd::consumer(&stage.bootstrap(), "billing", &[ORDERS], &manual);
    rd::take(&consumer, 1);
    consumer.commit_consumer_state(CommitMode::Sync).unwrap();
    drop(consumer);
    [Some(&42_i32.to_be_bytes()[..]), None, Some(&long)].into_iter().for_each(send);

    let findings = json(&stage.bridge, "topics inspect orders");
    let records = &findings["records"];
    assert_eq!(
        column(records, "/value/encoding"),
        json!(["text", "base64", null, "text"]).as_array().unwrap()[..]
    );
    assert_eq!(values(&findings)[..2], ["secret é\r\u{202e}", "AAAAKg=="]);
    assert_eq!(
        (&records[3]["value"]["size"], &records[3]["value"]["truncated"]),
        (&json!(100_000), &json!(true))
    );
    let text = run(&stage.bridge, "topics inspect orders --regex secret").ok();
    assert!(text.contains(r"secret é\r\u{202e}"), "{text}");
    let group = stage.bridge.real_group("billing");
    assert_row(&text, &[&group, "dca", "Empty", "3"]);

    assert_eq!(column(&json(&stage.bridge, "topics inspect orders")["groups"], "/name"), [group]);
    assert_eq!(stage.committed("billing", ORDERS), 1);
    let audit = eventually_some("the last inspection is audited", || {
        let audit = fs::read_to_string(stage.bridge.path("audit.log")).unwrap();
        let count = audit.matches(r#""event":"inspect""#).count();
        (count >= 3 && audit.ends_with('\n')).then_some(audit)
    });
    let entries = audit.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(entries.filter(|e| e["event"] == "inspect" && e["topic"] == ORDERS).count(), 3);
    assert!(!audit.contains("secret") && !stage.bridge.log().contains("secret"));
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn both_clusters_are_read_and_a_search_says_where_it_stopped() {
    let bridge = pair().unthrottled().start();
    run(&bridge, "topics create orders -p 1").ok();
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &["first"]);
    run(&bridge, "failover dcb").ok();
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &["second"]);
    let both = json(&bridge, "topics inspect orders");
    assert_eq!(values(&both), ["first", "second"]);
    assert_eq!(column(&both["records"], "/cluster"), ["dca", "dcb"]);
    assert_eq!(values(&json(&bridge, "topics inspect orders --cluster dcb")), ["second"]);
    assert_exit(run(&bridge, "topics inspect orders --cluster dcc"), 2, &["dca and dcb"]);

    for label in ["a", "b"] {
        rd::produce(&Kafka::shared().bootstrap(), &bridge.real("orders"), &numbered(label, 51_000));
    }
    let search = "topics inspect orders --cluster dca --regex first";
    assert_exit(run(&bridge, search), 0, &["0 shown", "only the last 100000 records"]);
    assert_exit(run(&bridge, &format!("{search} -o 0")), 0, &["1 shown", "stopped at its bound"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn every_codec_is_read_and_a_batch_that_inflates_too_far_is_named() {
    let stage = Stage::on(Kafka::shared());
    let (direct, real) = (stage.kafka.bootstrap(), stage.real(ORDERS));
    let send = |codec: &str, value: &str| {
        let settings = [("compression.type", codec), ("message.max.bytes", "100000000")];
        let producer = rd::producer(&direct, &settings);
        producer.send(BaseRecord::<(), _>::to(&real).partition(0).payload(value)).unwrap();
        producer.flush(PATIENCE).unwrap();
        assert_eq!(producer.context().acked.lock().unwrap().len(), 1, "{codec}");
    };
    let mut expected = Vec::new();
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        // Long enough to be worth compressing.
        expected.push(codec.repeat(100));
        send(codec, &codec.repeat(100));
    }
    ["gzip", "lz4", "zstd"].iter().for_each(|codec| send(codec, &"x".repeat(33 << 20)));
    // Java frames snappy in its own way.
    let mut java = Release::Current.tool("console-producer", &direct);
    java.args(["--topic", &real, "--compression-codec", "snappy"]).run_with_input("java\n").ok();
    let transactional = rd::producer(&direct, &[("transactional.id", &real)]);
    transactional.init_transactions(PATIENCE).unwrap();
    transactional.begin_transaction().unwrap();
    rd::send(&transactional, &real, &["committed"]).unwrap();
    transactional.commit_transaction(PATIENCE).unwrap();
    expected.extend(["java", "committed"].map(String::from));

    let findings = json(&stage.bridge, "topics inspect orders");
    assert_eq!(values(&findings), expected);
    let warning = |n| {
        format!(
            "dca: not read in partition 0: the batch at offsets {n} to {n}: it inflates to over 32 MiB"
        )
    };
    assert_eq!(findings["warnings"], json!([4, 5, 6].map(warning)));
}

#[test]
fn what_can_be_read_is_shown_while_a_broker_and_a_cluster_are_down() {
    let state = ("__hermes_bridge_state", 1);
    let (first, second) =
        (rd::mock(2, &[("orders", 2), state]), rd::mock(1, &[("dcb.orders", 2), state]));
    for (topic, partition, leader) in [("orders", 0, 1), ("orders", 1, 2), (state.0, 0, 1)] {
        first.partition_leader(topic, partition, Some(leader)).unwrap();
    }
    let bridge = Bridge::on_pair(first.bootstrap_servers(), second.bootstrap_servers()).start();
    assert_eq!(bridge.wire(Producer).leader(ORDERS, 0).produce(ORDERS, 0, &["alive"]), 0);
    rd::stop_broker(&first, 2);
    rd::stop_broker(&second, 1);
    let shown = ["value   alive", "dca: not read in partition 1", "dcb could not be read"];
    assert_exit(run(&bridge, "topics inspect orders"), 0, &shown);
}
