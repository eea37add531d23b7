//! Offsets across segments, and the end of an old topic.

use std::time::{Duration, UNIX_EPOCH};

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::*;
use rdkafka::producer::Producer as _;

use super::*;
use crate::failover::unified::{commit, committed, read};
use crate::harness::requests::name;

/// Gives each one's offset.
fn write(bridge: &Bridge, values: &[&str]) -> Vec<i64> {
    let mut wire = bridge.wire(Producer);
    let offsets = values.iter().map(|value| {
        let response = wire.call(9, &requests::produce(ORDERS, 0, requests::batch(&[value])));
        let answer = &response.responses[0].partition_responses[0];
        assert_eq!(answer.error_code, 0);
        answer.base_offset
    });
    offsets.collect()
}

fn offset_at(bridge: &Bridge, time: i64) -> i64 {
    let asked = vec![ListOffsetsPartition::default().with_timestamp(time)];
    let topic = ListOffsetsTopic::default().with_name(name(ORDERS)).with_partitions(asked);
    let request =
        ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic]);
    let answer = bridge.wire(Producer).call(7, &request).topics.remove(0).partitions.remove(0);
    assert_eq!(answer.error_code, 0);
    answer.offset
}

/// Gives the new start of the log.
fn delete_before(wire: &mut Wire, topic: &str, offset: i64) -> i64 {
    try_delete_before(wire, topic, offset).unwrap()
}

fn try_delete_before(wire: &mut Wire, topic: &str, offset: i64) -> Result<i64, i16> {
    let asked = vec![DeleteRecordsPartition::default().with_offset(offset)];
    let topic = DeleteRecordsTopic::default().with_name(name(topic)).with_partitions(asked);
    let request = DeleteRecordsRequest::default().with_topics(vec![topic]).with_timeout_ms(30_000);
    let answer = wire.call(2, &request).topics.remove(0).partitions.remove(0);
    if answer.error_code == 0 { Ok(answer.low_watermark) } else { Err(answer.error_code) }
}

fn pause() -> i64 {
    std::thread::sleep(Duration::from_millis(5));
    UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

/// `a` and `b` are in `v0`, `c` and `d` in `v1`, and `e` in `v0` again. Gives a time before each segment.
fn there_and_back(bridge: &Bridge) -> [i64; 3] {
    let first = pause();
    assert_eq!(write(bridge, &["a", "b"]), [0, 1]);
    bridge.move_to(1);
    let second = pause();
    assert_eq!(write(bridge, &["c", "d"]), [2, 3]);
    bridge.move_to(0);
    let third = pause();
    assert_eq!(write(bridge, &["e"]), [4]);
    [first, second, third]
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_client_seeks_by_offset_and_by_time_also_after_a_restart() {
    let mut bridge = bridge_on(Kafka::shared(), &[1, 1]).start_serving();
    let times = there_and_back(&bridge);
    assert_eq!(Kafka::shared().wire().fetch(&bridge.version(0), 0, 0).unwrap(), ["a", "b", "e"]);
    for _ in 0..2 {
        let mut wire = bridge.wire(Producer);
        assert_eq!(
            [0, 1, 2, 3, 4].map(|at| read(&mut wire, 0, at).unwrap().concat()),
            ["ab", "b", "cd", "d", "e"]
        );
        assert_eq!(
            (wire.fetch(ORDERS, 0, 5), read(&mut wire, 0, 6)),
            (Ok(Vec::new()), Err(E::OffsetOutOfRange.code()))
        );
        assert_eq!(times.map(|time| offset_at(&bridge, time)), [0, 2, 4]);
        assert_eq!([-2, -1, i64::MAX].map(|time| offset_at(&bridge, time)), [0, 5, -1]);
        assert_eq!(Vec::from_iter(wire.topics()), [ORDERS], "an old topic stays hidden");
        bridge.restart();
        bridge.wait_until_served();
    }
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn commits_are_real_on_the_cluster_and_a_rewind_outranks_a_later_offset() {
    let bridge = bridge_on(Kafka::shared(), &[1, 1]).start_serving();
    assert_eq!(commit(&mut bridge.wire(Producer), "early", -1, &[(0, 2)]), [0]);
    there_and_back(&bridge);
    let real = |group: &str| {
        [0, 1].map(|n| {
            Kafka::shared().wire().committed(&bridge.real_group(group), &bridge.version(n))
        })
    };
    let wire = &mut bridge.wire(Producer);
    // Offset 2 of `v0` ends the first segment, and begins the third.
    assert_eq!(committed(wire, "early"), [(0, 2)].into());
    for (visible, on_cluster) in [(5, [3, 2]), (3, [2, 1]), (4, [2, 2]), (1, [1, 0])] {
        assert_eq!(commit(wire, "g", -1, &[(0, visible)]), [0]);
        assert_eq!((committed(wire, "g"), real("g")), ([(0, visible)].into(), on_cluster));
    }
    let consumer = rd::consumer(&bridge.bootstrap(Consumer1), "early", &[ORDERS], &[]);
    assert_eq!(rd::take(&consumer, 3), ["c", "d", "e"]);
    let mut tool = Release::Current.tool("consumer-groups", &bridge.bootstrap(Consumer1));
    let described = tool.args(["--describe", "--group", "g"]).run().ok();
    let row = described.lines().find(|line| line.contains(ORDERS)).unwrap();
    assert_eq!(Vec::from_iter(row.split_whitespace().skip(2).take(4)), ["0", "1", "5", "4"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn retention_removes_an_old_segment_under_a_reader_who_goes_on_with_the_next_record() {
    let bridge = bridge_on(Kafka::shared(), &[1, 1]).start_serving();
    there_and_back(&bridge);
    let mut reader = bridge.wire(Producer);
    assert_eq!(read(&mut reader, 0, 0).unwrap(), ["a", "b"]);
    delete_before(&mut Kafka::shared().wire(), &bridge.version(1), 1);
    assert_eq!([2, 0].map(|at| read(&mut reader, 0, at).unwrap().concat()), ["d", "ab"]);

    assert_eq!(delete_before(&mut bridge.wire(Producer), ORDERS, 1), 1);
    assert_eq!(
        (offset_at(&bridge, -2), read(&mut reader, 0, 0).unwrap().concat()),
        (1, "b".into())
    );
    assert_eq!(delete_before(&mut bridge.wire(Producer), ORDERS, 4), 4);
    assert_eq!(
        (offset_at(&bridge, -2), read(&mut reader, 0, 0).unwrap().concat()),
        (4, "e".into())
    );
    eventually("the old topic has its own name again", || {
        bridge.wire(Producer).topics().contains("snc.acme.v1")
    });
    assert_eq!(write(&bridge, &["f"]), [5]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn the_status_says_when_the_old_topic_can_go_and_a_group_on_latest_outlives_it() {
    let bridge = bridge_on(Kafka::shared(), &[1, 2]).start_serving();
    write(&bridge, &["a", "b"]);
    for (group, offset) in [("done", 2), ("slow", 1)] {
        assert_eq!(commit(&mut bridge.wire(Producer), group, -1, &[(0, offset)]), [0]);
    }
    bridge.move_to(1);
    write(&bridge, &["c"]);
    assert_eq!(bridge.wire(Producer).produce(ORDERS, 1, &["new partition"]), 0);
    bridge.wait_for_entry("old_topics", "slow is named", |old| {
        old["readers"] == serde_json::json!(["slow"])
    });
    assert!(
        bridge
            .command(&["status", "--config", "bridge.toml"])
            .run()
            .ok()
            .contains("still read by slow (no members now)")
    );
    assert_eq!(commit(&mut bridge.wire(Producer), "slow", -1, &[(0, 2)]), [0]);
    bridge.wait_for_entry("old_topics", "it can be deleted", |old| old["is_deletable"] == true);

    assert_eq!(Kafka::shared().wire().produce(&bridge.version(0), 0, &["stray"]), 0);
    bridge.wait_for_warning("stray_records", "has 1 records from after");
    assert_eq!(
        rd::read_all(&bridge.bootstrap(Consumer1), ORDERS),
        ["a", "b", "c", "new partition"]
    );

    let delete = DeleteTopicsRequest::default().with_topic_names(vec![name(&bridge.version(0))]);
    assert_eq!(
        Kafka::shared().wire().call(5, &delete.with_timeout_ms(60_000)).responses[0].error_code,
        0
    );
    eventually("the segment is gone", || {
        bridge.get("/api/v1/status").json()["old_topics"] == serde_json::json!([])
    });
    let latest = [("auto.offset.reset", "latest")];
    let consumer = rd::consumer(&bridge.bootstrap(Consumer1), "done", &[ORDERS], &latest);
    assert_eq!(rd::take(&consumer, 2), ["c", "new partition"]);
    assert_eq!(write(&bridge, &["d"]), [3]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn aborted_transactions_and_compaction_gaps_in_old_segments_are_passed() {
    let kafka =
        Kafka::builder().properties("log.cleaner.enable=true\nlog.cleaner.backoff.ms=100").start();
    let bridge = bridge_on(&kafka, &[1]);
    let compacted = ["cleanup.policy=compact", "segment.ms=100", "min.cleanable.dirty.ratio=0.001"];
    kafka.create_topic_with(&bridge.version(1), 1, 1, &compacted);
    [2, 3].into_iter().for_each(|number| kafka.create_topic(&bridge.version(number), 1));
    let bridge = bridge.start_serving();
    let bootstrap = bridge.bootstrap(Producer);
    write(&bridge, &["first"]);

    bridge.move_to(1);
    ["old", "kept", "old", "tail"]
        .iter()
        .for_each(|value| rd::produce(&bootstrap, ORDERS, &[value]));
    bridge.move_to(2);
    // Past the bridge, since a transaction through it would hold the next move.
    let producer = rd::producer(&kafka.bootstrap(), &[("transactional.id", "t")]);
    producer.init_transactions(PATIENCE).unwrap();
    for (value, is_committed) in [("aborted", false), ("committed", true), ("aborted too", false)] {
        producer.begin_transaction().unwrap();
        rd::send(&producer, &bridge.version(2), &[value]).unwrap();
        if is_committed {
            producer.commit_transaction(PATIENCE)
        } else {
            producer.abort_transaction(PATIENCE)
        }
        .unwrap();
    }
    bridge.move_to(3);
    write(&bridge, &["last"]);

    // A later record with its key takes the segment's last one away.
    eventually("the old topic is compacted", || {
        rd::produce(&kafka.bootstrap(), &bridge.version(1), &["tail"]);
        let records = kafka
            .wire()
            .call(11, &requests::fetch(&bridge.version(1), 0, 3))
            .responses
            .remove(0)
            .partitions
            .remove(0)
            .records;
        records.unwrap()[..8] > 3_i64.to_be_bytes()[..]
    });
    let expected = ["first", "kept", "old", "committed", "last"];
    assert_eq!(rd::read_partitions(&bootstrap, ORDERS, &[]), [expected]);
    let mut java = Client::Java(Release::Current).command();
    let printed = java
        .args(["consume", &bootstrap, ORDERS, "g", "5", "isolation.level=read_committed"])
        .run()
        .ok();
    assert_eq!(
        Vec::from_iter(printed.lines().map(|line| line.split_once(' ').unwrap().1)),
        expected
    );
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_reader_below_a_dropped_segment_goes_on_at_the_start_of_the_log() {
    let bridge = bridge_on(Kafka::shared(), &[1, 1]).start_serving();
    write(&bridge, &["a", "b"]);
    bridge.move_to(1);
    write(&bridge, &["c", "d"]);
    assert_eq!(delete_before(&mut bridge.wire(Producer), ORDERS, 3), 3);
    eventually("the segment is dropped", || bridge.wire(Producer).topics().contains("snc.acme.v0"));
    assert_eq!(read(&mut bridge.wire(Producer), 0, 1).unwrap(), ["d"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_deletion_past_the_end_deletes_nothing_and_a_repeated_partition_is_answered_once() {
    let bridge = bridge_on(Kafka::shared(), &[1, 1]).start_serving();
    there_and_back(&bridge);
    let mut wire = bridge.wire(Producer);
    assert_eq!(try_delete_before(&mut wire, ORDERS, 6), Err(E::OffsetOutOfRange.code()));
    assert_eq!(read(&mut wire, 0, 0).unwrap(), ["a", "b"]);

    let mut fetch = requests::fetch(ORDERS, 0, 0);
    fetch.topics = vec![fetch.topics.remove(0); 1000];
    assert_eq!(
        wire.call(12, &fetch).responses.iter().flat_map(|topic| &topic.partitions).count(),
        1
    );
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_reader_passes_the_end_of_an_old_segment_that_kafka_has_truncated() {
    let mut kafka = Kafka::builder().ids(&[1]).start();
    let bridge = bridge_on(&kafka, &[1, 1]).start_serving();
    let file = kafka.first_segment(1, &format!("{}-0", bridge.version(0)));
    write(&bridge, &["a"]);
    let length = file.metadata().unwrap().len();
    write(&bridge, &["lost by Kafka"]);
    bridge.move_to(1);
    write(&bridge, &["c"]);
    bridge.wait_for_entry("old_topics", "it can be deleted", |old| old["is_deletable"] == true);
    kafka.kill_all();
    bridge.wait_for_entry("old_topics", "its readers are unknown", |old| {
        old["is_deletable"] == false && old["readers"].is_null()
    });
    std::fs::File::options().write(true).open(file).unwrap().set_len(length).unwrap();
    kafka.start_all();
    eventually("it is served", || {
        bridge.wire(Producer).fetch(ORDERS, 0, 2) == Ok(vec!["c".into()])
    });
    assert_eq!(read(&mut bridge.wire(Producer), 0, 1).unwrap(), ["c"]);
}
