//! A group on `auto.offset.reset=latest` skips nothing on the copy that it has not read.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer as _};

use super::{ORDERS, on_shared_pair};
use crate::harness::*;

fn latest(bridge: &Bridge, range: Range, group: &str, protocol: &str) -> BaseConsumer {
    let settings = [("auto.offset.reset", "latest"), ("group.protocol", protocol)];
    rd::consumer(&bridge.bootstrap(range), group, &[ORDERS], &settings)
}

/// Returns once the consumer has its partitions, and has fetched from them.
fn settle(consumer: &BaseConsumer, bridge: &Bridge) {
    let fetches = || bridge.metric("request_duration_seconds_count", &[("api", "Fetch")]);
    let poll = || {
        assert!(
            consumer.poll(Duration::from_millis(20)).is_none_or(|polled| polled.is_err()),
            "it replays"
        )
    };
    eventually("it has its partitions", || (poll(), consumer.assignment().unwrap().count() == 3).1);
    let before = fetches();
    eventually("it fetches", || (poll(), fetches() > before + 1.0).1);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_consumer_that_is_restarted_in_the_first_outage_gets_what_was_written_meanwhile() {
    let mut first = Kafka::builder().start();
    let bridge = Bridge::on_pair(first.bootstrap(), Kafka::shared_old().bootstrap()).isolated();
    let config = format!("failover.after = '3s'\nreplicas.topic = '{}'", unique("__state"));
    let mut bridge = bridge.config(&config).start();
    bridge.wire(Producer).create_topic(ORDERS, 3);
    settle(&latest(&bridge, Consumer2, "app", "classic"), &bridge);

    first.kill_all();
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &numbered("outage", 100));
    bridge.stop().ok();
    std::fs::remove_dir_all(bridge.path("state")).unwrap();
    bridge.restart();
    assert_eq!(
        rd::take(&latest(&bridge, Consumer2, "app", "classic"), 100),
        numbered("outage", 100)
    );

    // A group that begins now has no start on the dead cluster yet.
    settle(&latest(&bridge, Consumer2, "late", "classic"), &bridge);
    first.start_all();
    bridge.fail_over("dca");
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &numbered("back", 20));
    assert_eq!(rd::take(&latest(&bridge, Consumer1, "late", "classic"), 20), numbered("back", 20));
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn history_is_replayed_only_for_earliest_and_a_new_group_starts_at_the_end() {
    let bridge = on_shared_pair().start();
    bridge.wire(Producer).create_topic(ORDERS, 3);
    let (second, copy) = (Kafka::shared_old().bootstrap(), bridge.copy_of("orders"));
    rd::produce(&second, &copy, &numbered("history", 30));
    // Each group is assigned the topic on the first cluster alone.
    for (group, protocol) in [("rdkafka", "classic"), ("java", "consumer"), ("all", "classic")] {
        settle(&latest(&bridge, Consumer1, group, protocol), &bridge);
    }
    bridge.fail_over("dcb");
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &numbered("new", 30));

    assert_eq!(
        rd::take(&latest(&bridge, Consumer2, "rdkafka", "classic"), 30),
        numbered("new", 30)
    );
    let mut java = Client::Java(Release::Current).command();
    java.args([
        "consume",
        &bridge.bootstrap(Consumer2),
        ORDERS,
        "java",
        "30",
        "auto.offset.reset=latest",
    ]);
    let read = java.run().ok();
    assert_eq!((read.matches(" new-").count(), read.lines().count()), (30, 30), "{read}");
    let earliest = rd::consumer(&bridge.bootstrap(Consumer2), "all", &[ORDERS], &[]);
    assert_eq!(rd::take(&earliest, 60), [numbered("history", 30), numbered("new", 30)].concat());
    drop(earliest);

    let fresh = latest(&bridge, Consumer2, "fresh", "classic");
    settle(&fresh, &bridge);
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &["last"]);
    assert_eq!(rd::take(&fresh, 1), ["last"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn the_start_holds_when_the_coordinator_and_the_leader_are_reached_through_different_replicas() {
    use kafka_protocol::messages::list_offsets_request::*;
    use kafka_protocol::messages::offset_fetch_request::*;

    let one = on_shared_pair();
    let two = Bridge::on("").like(&one).start();
    let one = one.start();
    one.wire(Producer).create_topic(ORDERS, 3);
    let write =
        |values: &[&str]| Kafka::shared_old().wire().produce(&one.copy_of("orders"), 0, values);
    eventually("the copy takes writes", || write(&["history"]) == 0);
    settle(&latest(&one, Consumer1, "app", "classic"), &one);
    assert_eq!(write(&["new", "newer"]), 0);

    let topic = OffsetFetchRequestTopic::default()
        .with_name(requests::name(ORDERS))
        .with_partition_indexes(vec![0]);
    let fetch = OffsetFetchRequest::default()
        .with_group_id(requests::name("app"))
        .with_topics(Some(vec![topic]));
    let fetched = one.wire(Consumer2).coordinator(0, "app").call(7, &fetch);
    assert_eq!(fetched.topics[0].partitions[0].committed_offset, -1);
    let partitions = vec![ListOffsetsPartition::default().with_timestamp(-1)];
    let topic =
        ListOffsetsTopic::default().with_name(requests::name(ORDERS)).with_partitions(partitions);
    let list = ListOffsetsRequest::default().with_topics(vec![topic]);
    let mut leader = two.wire(Consumer2);
    // Another consumer with the same client id is reading already.
    assert_eq!(two.wire(Consumer2).fetch(ORDERS, 0, 1).unwrap(), ["new", "newer"]);
    std::thread::sleep(Duration::from_millis(200));
    assert_eq!(leader.call(5, &list).topics[0].partitions[0].offset, 1);
    assert_eq!(leader.fetch(ORDERS, 0, 1).unwrap(), ["new", "newer"]);
    eventually("the end is the true one again", || {
        one.wire(Consumer2).call(5, &list).topics[0].partitions[0].offset == 3
    });
}
