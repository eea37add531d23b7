//! Consumers that share a client id, while one of them has yet to start on `latest`.

use std::time::{Duration, Instant};

use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;

use super::*;

/// Each range that reads the second cluster, with its name for partition 0 there.
const READERS: [(Range, i32); 2] = [(Consumer2, 0), (Unified, 1)];

/// The group starts at offset 1 of the second cluster's log, which ends there.
fn with_start() -> Bridge {
    let bridge = start("");
    store(&bridge, &[], &["history"]);
    let settings = [("auto.offset.reset", "latest")];
    let consumer = rd::consumer(&bridge.bootstrap(Consumer1), "app", &[ORDERS], &settings);
    eventually("the group has its partition", || {
        assert!(consumer.poll(Duration::from_millis(20)).is_none_or(|polled| polled.is_err()));
        rdkafka::consumer::Consumer::assignment(&consumer).unwrap().count() == 1
    });
    bridge
}

fn hear_of_no_offset(bridge: &Bridge, (range, partition): (Range, i32)) {
    let topic = OffsetFetchRequestTopic::default()
        .with_name(name(ORDERS))
        .with_partition_indexes(vec![partition]);
    let request =
        OffsetFetchRequest::default().with_group_id(name("app")).with_topics(Some(vec![topic]));
    let answer = eventually_some("the coordinator answers", || {
        let mut all = bridge.wire(range).coordinator(0, "app").call(7, &request);
        let answer = all.topics.pop().filter(|_| all.error_code == 0)?.partitions.pop();
        answer.filter(|answer| answer.error_code == 0)
    });
    assert_eq!(answer.committed_offset, -1, "{range:?}");
}

fn latest(wire: &mut Wire, partition: i32) -> i64 {
    let asked = ListOffsetsPartition::default().with_partition_index(partition).with_timestamp(-1);
    let topic = ListOffsetsTopic::default().with_name(name(ORDERS)).with_partitions(vec![asked]);
    let request = ListOffsetsRequest::default().with_topics(vec![topic]);
    eventually_some("the leader answers", || {
        let answer = wire.call(5, &request).topics.remove(0).partitions.remove(0);
        (answer.error_code == 0).then_some(answer.offset)
    })
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_consumer_whose_answer_was_lost_gets_its_start_again_while_another_reads() {
    for reader @ (range, partition) in READERS {
        let bridge = with_start();
        hear_of_no_offset(&bridge, reader);
        assert_eq!(latest(&mut bridge.wire(range), partition), 1);
        // For longer than a reset outlasts its own consumer's Fetch.
        let (mut other, since) = (bridge.wire(range), Instant::now());
        while since.elapsed() < Duration::from_secs(4) {
            assert_eq!(other.fetch(ORDERS, partition, 1), Ok(Vec::new()));
            std::thread::sleep(Duration::from_millis(100));
        }
        store(&bridge, &[], &["new", "newer"]);

        let mut own = bridge.wire(range);
        assert_eq!(latest(&mut own, partition), 1, "{range:?}");
        assert_eq!(read(&mut own, partition, 1).unwrap()[0], "new");
        assert_eq!(latest(&mut own, partition), 3, "{range:?}");
        eventually("all are told the true end", || latest(&mut bridge.wire(range), partition) == 3);
    }
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_consumer_that_fetches_on_another_connection_ends_its_reset_with_a_commit() {
    for reader @ (range, partition) in READERS {
        let bridge = with_start();
        store(&bridge, &[], &["new", "newer"]);
        hear_of_no_offset(&bridge, reader);
        let mut asking = bridge.wire(range);
        assert_eq!(latest(&mut asking, partition), 1);
        assert_eq!(read(&mut bridge.wire(range), partition, 1).unwrap()[0], "new");
        eventually("the group is empty, and takes a commit", || {
            commit(&mut bridge.wire(range), "app", -1, &[(partition, 2)]) == [0]
        });
        eventually("it is told the true end", || latest(&mut asking, partition) == 3);
    }
}
