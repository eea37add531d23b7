use crate::harness::*;

/// Runs one of Kafka's tools on the producer range, and checks that it shows nothing real.
#[track_caller]
fn tool(stage: &Stage, release: Release, line: &str) -> String {
    let (name, args) = line.split_once(' ').unwrap();
    let output = release.tool(name, &stage.bootstrap()).args(args.split(' ')).run();
    assert_no_leak(&output);
    output.ok()
}

/// The sum of one column over the rows that name `topic`.
fn column_sum(table: &str, topic: &str, column: usize) -> i64 {
    let rows = table.lines().filter(|row| row.contains(topic));
    let cell =
        |row: &str| row.split([' ', ':']).filter(|c| !c.is_empty()).nth(column)?.parse().ok();
    rows.map(|row| cell(row).unwrap_or(0)).sum()
}

fn topics_and_configs(release: Release) {
    let stage = Stage::on(Kafka::shared());
    let run = |line: &str| tool(&stage, release, line);
    run("topics --create --topic snc.acme.made --partitions 2");
    run("topics --alter --topic snc.acme.made --partitions 4");
    let real = stage.real("snc.acme.made");
    eventually("it has grown", || stage.kafka.wire().topic(&real).partitions.len() == 4);

    let described = run("topics --describe --exclude-internal");
    let topics =
        described.lines().filter_map(|line| line.strip_prefix("Topic: ")?.split('\t').next());
    let mut topics: Vec<_> = topics.collect();
    topics.sort();
    assert_eq!(topics, [INCIDENTS, "snc.acme.made", ORDERS]);

    run(&format!("configs --alter --topic {INCIDENTS} --add-config retention.ms=7200000"));
    eventually("the broker shows the change", || {
        stage.kafka.setting(&stage.real(INCIDENTS), "retention.ms") == "7200000"
    });
    let configs = run("configs --describe --entity-type topics");
    assert!(configs.contains(INCIDENTS) && configs.contains("retention.ms=7200000"), "{configs}");

    run("topics --delete --topic snc.acme.made");
    eventually("it is gone", || !stage.kafka.topics().contains(&real));
}

fn groups_and_offsets(release: Release) {
    let stage = Stage::on(Kafka::shared());
    let run = |line: &str| tool(&stage, release, line);
    rd::produce(&stage.bootstrap(), ORDERS, &numbered("a", 5));
    let mut producer = release.tool("console-producer", &stage.bootstrap());
    producer.args(["--topic", INCIDENTS]).run_with_input(&numbered("b", 7).join("\n")).ok();
    let ends = run("get-offsets --exclude-internal-topics");
    assert_eq!((column_sum(&ends, ORDERS, 2), column_sum(&ends, INCIDENTS, 2)), (5, 7), "{ends}");

    let read = run("console-consumer --include snc.* --group g --from-beginning --max-messages 12");
    assert_eq!(read.lines().count(), 12);
    assert_eq!(run("consumer-groups --list"), "g\n");
    let lag = run("consumer-groups --describe --group g");
    assert_eq!((column_sum(&lag, ORDERS, 3), column_sum(&lag, INCIDENTS, 3)), (5, 7), "{lag}");

    run(&format!(
        "consumer-groups --reset-offsets --group g --topic {INCIDENTS} --to-earliest --execute"
    ));
    assert_eq!((stage.committed("g", ORDERS), stage.committed("g", INCIDENTS)), (5, 0));
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn topic_and_config_tools() {
    topics_and_configs(Release::Current);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn topic_and_config_tools_of_3_9() {
    topics_and_configs(Release::Old);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn group_and_offset_tools() {
    groups_and_offsets(Release::Current);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn group_and_offset_tools_of_3_9() {
    groups_and_offsets(Release::Old);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn share_consumer_and_share_group_tools() {
    for prefix in ["", "group_prefix = ''"] {
        let stage = Stage::with(Kafka::shared(), prefix);
        let run = |line: &str| tool(&stage, Release::Current, line);
        let group = unique("queue");
        run(&format!(
            "configs --alter --group {group} --add-config share.auto.offset.reset=earliest"
        ));
        let rounds: &[_] = match prefix {
            "" => &[(ORDERS, "a"), (INCIDENTS, "b"), (INCIDENTS, "c")],
            _ => &[(INCIDENTS, "d")],
        };
        for (topic, label) in rounds {
            rd::produce(&stage.bootstrap(), topic, &numbered(label, 9));
            let read = run(&format!(
                "console-share-consumer --topic {topic} --group {group} --max-messages 9"
            ));
            let mut lines: Vec<_> = read.lines().collect();
            lines.sort();
            assert_eq!(lines, numbered(label, 9));
        }
        let described = run(&format!("share-groups --describe --group {group}"));
        assert!(described.contains(INCIDENTS), "{described}");
        if prefix.is_empty() {
            let selection = format!("--group {group} --topic {INCIDENTS}");
            run(&format!("share-groups --reset-offsets {selection} --to-earliest --execute"));
            let again = run(&format!("console-share-consumer {selection} --max-messages 18"));
            assert_eq!(again.lines().count(), 18);
            let deleted = run(&format!("share-groups --delete-offsets {selection}"));
            assert!(deleted.contains("Successful"), "{deleted}");
        }
    }
}
