use std::fs;

use serde_json::json;

use crate::harness::*;

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn streams_counts_exactly_once_and_restores_its_store() {
    let stage = Stage::on(Kafka::shared());
    // The second run has an empty state folder, so it must read the changelog.
    for (line, counts) in [("to be or not to be", ["be=2", "to=2"]), ("to be", ["be=3", "to=3"])] {
        rd::produce(&stage.bootstrap(), INCIDENTS, &[line]);
        let state = scratch_dir();
        let mut java = Release::Current.java("clients.WordCount");
        java.args([&stage.bootstrap(), "snc.acme.words", INCIDENTS, ORDERS])
            .arg(state.path())
            .arg("exactly_once_v2");
        let mut application = Process::spawn(&mut java);
        eventually("the counts are committed", || {
            let stored = stage.stored(ORDERS);
            counts.iter().all(|count| stored.iter().any(|value| value == count))
        });
        application.wait().ok();
    }
    assert!(!stage.stored(ORDERS).iter().any(|count| count.ends_with("=4")));
    assert_eq!(stage.committed("snc.acme.words", INCIDENTS), 2);
    let topics = stage.kafka.topics();
    let internal =
        topics.iter().filter_map(|topic| topic.strip_prefix(&stage.bridge.real("words-")));
    let kinds: Vec<_> = internal.filter_map(|topic| topic.rsplit('-').next()).collect();
    assert_eq!(kinds, ["changelog", "repartition"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_distributed_connect_worker_moves_records_and_resumes() {
    let stage = Stage::on(Kafka::shared());
    let (dir, rest) = (scratch_dir(), Ports::claim(1));
    let settings = format!(
        "bootstrap.servers={}
        listeners=http://{}
        group.id=workers
        plugin.discovery=service_load
        key.converter=org.apache.kafka.connect.storage.StringConverter
        value.converter=org.apache.kafka.connect.storage.StringConverter
        config.storage.topic=snc.acme.connect-configs
        offset.storage.topic=snc.acme.connect-offsets
        status.storage.topic=snc.acme.connect-status
        config.storage.replication.factor=1
        offset.storage.replication.factor=1
        status.storage.replication.factor=1
        scheduled.rebalance.max.delay.ms=0",
        stage.bootstrap(),
        rest.address(0)
    );
    let file = dir.path().join("worker.properties");
    fs::write(&file, settings).unwrap();
    let put = |name: &str, config: serde_json::Value| {
        let url = format!("http://{}/connectors/{name}/config", rest.address(0));
        eventually(&format!("the worker takes {name}"), || {
            let headers = [("Content-Type", "application/json")];
            http("PUT", &url, &headers, &config.to_string()).is_ok_and(|reply| reply.status < 300)
        });
    };

    for (count, direct) in [(10, "one"), (25, "two")] {
        let mut java = Release::Current.java("org.apache.kafka.connect.cli.ConnectDistributed");
        let mut worker = Process::spawn(java.arg(&file));
        let topics = format!("{ORDERS},{INCIDENTS}");
        put("out", json!({ "connector.class": "clients.PrintSink", "topics": topics }));
        let count_text = count.to_string();
        put(
            "in",
            json!({ "connector.class": "clients.NumberSource", "topic": INCIDENTS, "count": count_text }),
        );
        rd::produce(&stage.bootstrap(), ORDERS, &[direct]);

        let new = if direct == "one" { 0..10 } else { 10..25 };
        let mut expected: Vec<_> = new.map(|n| format!("{INCIDENTS} number-{n}")).collect();
        expected.push(format!("{ORDERS} {direct}"));
        eventually("the sink has all", || worker.stdout().lines().count() >= expected.len());
        worker.signal("TERM");
        let printed = worker.wait().stdout;
        let mut lines: Vec<_> = printed.lines().collect();
        lines.sort();
        assert_eq!(lines, expected);
        assert_eq!(stage.stored(INCIDENTS), numbered("number", count));
    }
    assert_eq!(stage.committed("connect-out", INCIDENTS), 25);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_stateful_quix_job_keeps_its_changelog_under_an_unprefixed_name() {
    let stage = Stage::with(Kafka::shared(), "unprefixed_topics = ['changelog__*']");
    // The second run has no local state, and recovers it from the changelog.
    for seen in ["seen 1", "seen 2"] {
        rd::produce(&stage.bootstrap(), ORDERS, &["key"]);
        let (mut job, state) = (Client::Quix.command(), scratch_dir());
        let printed = job.args([&stage.bootstrap(), ORDERS]).arg(state.path()).arg("1").run().ok();
        assert!(printed.contains(seen), "{printed}");
    }
    let changelog = format!("changelog__counter--{ORDERS}--default");
    assert!(stage.kafka.topics().contains(&stage.bridge.real(&changelog)));
    let mut wire = stage.bridge.wire(Producer);
    assert_eq!(Vec::from_iter(wire.topics()), [&changelog, INCIDENTS, ORDERS]);
    assert_ne!(wire.topic(&format!("snc.acme.{changelog}")).error_code, 0);
    let created = wire.call(7, &requests::create_topic("changelog__wide", 33));
    assert_eq!(created.topics[0].error_code, 44, "the limits hold");
}
