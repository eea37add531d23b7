//! Partitions, writes and reads.

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};

use super::*;

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn each_partition_shows_twice_and_keeps_its_number_and_id_through_growth_and_a_switch() {
    let bridge = start("");
    store(&bridge, &["a", "b"], &["x"]);
    let before = bridge.wire(Unified).topic(ORDERS);
    assert!(!before.topic_id.is_nil());
    assert_eq!(
        Vec::from_iter(before.partitions.iter().map(|p| (p.partition_index, p.leader_epoch))),
        [(0, -1), (1, -1)]
    );

    super::super::grow(&mut bridge.wire(Producer), ORDERS, 2);
    eventually("the copy has grown", || {
        super::super::partitions(Kafka::shared_old(), &bridge.copy_of("orders")) == 2
    });
    for active in ["dca", "dcb"] {
        bridge.fail_over(active);
        let mut wire = bridge.wire(Unified);
        let topic = wire.topic(ORDERS);
        assert_eq!((topic.topic_id, topic.partitions.len()), (before.topic_id, 4));
        assert_eq!(
            [read(&mut wire, 0, 0).unwrap(), read(&mut wire, 1, 0).unwrap()],
            [vec!["a", "b"], vec!["x"]]
        );
        assert_eq!(
            [-2, -1, 1, i64::MAX].map(|time| offsets_at(&mut wire, time)),
            [[0, 0], [2, 1], [0, 0], [-1, -1]]
        );
        assert_eq!(
            [0, 1].map(|twin| read(&mut wire, twin, 9)),
            [Err(E::OffsetOutOfRange.code()), Err(E::OffsetOutOfRange.code())]
        );
        assert_eq!(
            [4, 5, -1].map(|twin| wire.fetch(ORDERS, twin, 0).unwrap_err()),
            [E::UnknownTopicOrPartition.code(); 3]
        );
        assert_no_leak(wire.metadata());
    }
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn one_request_writes_both_twins_with_a_sequence_each() {
    let bridge = start("");
    let mut wire = bridge.wire(Unified);
    for (sequence, acks) in [(0, -1), (1, -1), (1, -1), (2, 0), (3, -1)] {
        let batch =
            |twin| requests::idempotent_batch(&[format!("{twin}-{sequence}")], 7, 0, sequence);
        let mut request = requests::produce(ORDERS, 1, batch(1)).with_acks(acks);
        let even = requests::produce(ORDERS, 0, batch(0)).topic_data.remove(0).partition_data;
        request.topic_data[0].partition_data.extend(even);
        if acks == 0 {
            wire.send(9, &request);
            continue;
        }
        let topics = wire.call(9, &request).responses;
        let answers =
            topics[0].partition_responses.iter().map(|p| (p.index, p.error_code, p.base_offset));
        let first = 2 * i64::from(sequence);
        assert_eq!(
            (topics.len(), Vec::from_iter(answers)),
            (1, vec![(0, 0, first), (1, 0, first + 1)])
        );
    }
    let stored = Kafka::shared().wire().fetch(&bridge.real("orders"), 0, 0).unwrap();
    assert_eq!(stored, ["0-0", "1-0", "0-1", "1-1", "0-2", "1-2", "0-3", "1-3"]);
    assert_eq!(Kafka::shared_old().wire().fetch(&bridge.copy_of("orders"), 0, 0), Ok(Vec::new()));
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn an_offset_below_the_start_of_a_log_is_served_from_its_start() {
    let bridge = start("");
    store(&bridge, &["a", "b", "c"], &["x", "y", "z"]);
    let topic = DeleteRecordsTopic::default().with_name(name(ORDERS));
    let topic = topic.with_partitions(vec![DeleteRecordsPartition::default().with_offset(2)]);
    let delete = DeleteRecordsRequest::default().with_topics(vec![topic]).with_timeout_ms(30_000);
    let codes = [Unified, Consumer1, Consumer2]
        .map(|range| bridge.wire(range).call(2, &delete).topics[0].partitions[0].error_code);
    assert_eq!(codes, [E::TopicAuthorizationFailed.code(), 0, 0]);
    let mut wire = bridge.wire(Unified);
    assert_eq!([0, 1].map(|twin| read(&mut wire, twin, 0).unwrap()), [["c"], ["z"]]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_backlog_on_one_cluster_does_not_starve_the_other_and_idle_twins_cost_no_request() {
    let bridge = start("");
    store(&bridge, &["a"], &["x"]);
    let mut wire = bridge.wire(Unified);
    read(&mut wire, 1, 0).unwrap();
    let mut request = requests::fetch(ORDERS, 0, 0).with_max_wait_ms(30_000).with_min_bytes(1);
    let far = request.topics[0].partitions[0].clone().with_partition(1);
    request.topics[0].partitions.push(far);
    let mut values = Vec::from_iter((0..4).flat_map(|_| {
        let topics = wire.call(12, &request).responses;
        assert_eq!((topics.len(), topics[0].partitions.len()), (1, 2));
        Vec::from_iter(
            topics[0].partitions.iter().flat_map(|data| requests::values(data.records.clone())),
        )
    }));
    values.sort();
    assert_eq!(values, ["a", "a", "x", "x"]);

    let (began, before) = (std::time::Instant::now(), bridge.metric("side_requests_total", &[]));
    (0..300).for_each(|_| assert_eq!(wire.fetch(ORDERS, 1, 1), Ok(Vec::new())));
    let requests = bridge.metric("side_requests_total", &[]) - before;
    // The watcher asks five times a second.
    assert!(requests <= 2.0 + 5.0 * began.elapsed().as_secs_f64(), "{requests}");
    store(&bridge, &[], &["y"]);
    assert_eq!(read(&mut wire, 1, 1).unwrap(), ["y"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_connect_sink_reads_both_clusters() {
    let bridge = start("");
    store(&bridge, &["a"], &["x"]);
    let (mut worker, _rest) = bridge.connect_sink(Consumer1, Unified, ORDERS);
    ["a", "x"].iter().for_each(|value| worker.wait_for(&format!("{ORDERS} {value}\n")));
    worker.signal("TERM");
    worker.wait();
    assert_eq!(
        [Consumer1, Consumer2].map(|range| bridge.wire(range).committed("connect-out", ORDERS)),
        [1, 1]
    );
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_placeholder_of_a_partition_that_does_not_exist_is_not_resolved() {
    let bridge = start("");
    let fetch = |twin| bridge.wire(Unified).fetch(ORDERS, twin, 1 << 62);
    assert_eq!(
        [fetch(0), fetch(20)],
        [Err(kafka_protocol::ResponseError::OffsetOutOfRange.code()), Ok(Vec::new())]
    );
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn java_gets_no_records_until_its_next_heartbeat_after_a_switch_is_due() {
    let bridge = start("");
    store(&bridge, &["first"], &["second"]);
    let began = std::time::Instant::now();
    bridge.fail_over("dcb");
    let mut java = bridge.wire(Unified);
    let hello = ApiVersionsRequest::default().with_client_software_name(text("apache-kafka-java"));
    assert_eq!(java.call(3, &hello.with_client_software_version(text("4.4.0"))).error_code, 0);
    assert_eq!(read(&mut java, 1, 0).unwrap(), ["second"]);
    assert!(began.elapsed().as_secs() >= 6);
}
