//! `max_partitions_per_topic` and `max_partitions`.

use std::sync::Barrier;
use std::thread;

use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::CreatableReplicaAssignment;
use kafka_protocol::messages::{CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest};

use super::*;
use crate::harness::requests::{create_topic, metadata, name};
use crate::harness::{Client, Producer, Release, Run, Wire, rd};

fn create(wire: &mut Wire, request: &CreateTopicsRequest) -> Outcome {
    let result = wire.call(7, request).topics.remove(0);
    outcome(result.error_code, &result.error_message)
}

fn grow(wire: &mut Wire, topic: &str, count: i32, validate_only: bool) -> Outcome {
    let topic = CreatePartitionsTopic::default().with_name(name(topic)).with_count(count);
    let request = CreatePartitionsRequest::default()
        .with_topics(vec![topic.with_assignments(None)])
        .with_timeout_ms(60_000)
        .with_validate_only(validate_only);
    let result = wire.call(3, &request).results.remove(0);
    outcome(result.error_code, &result.error_message)
}

fn assigned(topic: &str, partitions: i32) -> CreateTopicsRequest {
    let on_broker = |index| {
        let assignment = CreatableReplicaAssignment::default().with_partition_index(index);
        assignment.with_broker_ids(vec![1.into()])
    };
    let mut request = create_topic(topic, -1);
    request.topics[0].assignments = (0..partitions).map(on_broker).collect();
    request
}

/// As the cluster itself counts them.
fn stored(bridge: &Bridge) -> usize {
    let topics = Kafka::shared().wire().metadata().topics.into_iter();
    let own = topics.filter(|topic| topic.name.as_ref().unwrap().starts_with(&bridge.real("")));
    own.map(|topic| topic.partitions.len()).sum()
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn no_route_gives_a_topic_a_thirty_third_partition() {
    let bridge = start("");
    let wire = &mut bridge.wire(Producer);
    let over = ["33 partitions", "limit of 32", "limits.max_partitions_per_topic"];
    let topic = "snc.acme.wide";
    for request in [create_topic(topic, 33), assigned(topic, 33)] {
        assert_violation(create(wire, &request), &over);
        assert_violation(create(wire, &request.with_validate_only(true)), &over);
    }
    assert_eq!(create(wire, &create_topic(topic, 32).with_validate_only(true)).0, 0);
    assert_eq!(stored(&bridge), 0);

    assert_eq!(create(wire, &assigned(topic, 31)).0, 0);
    assert_violation(grow(wire, topic, 33, true), &over);
    assert_violation(grow(wire, topic, 33, false), &over);
    assert_eq!(grow(wire, topic, 32, false).0, 0);
    eventually("the broker shows the new partition", || stored(&bridge) >= 32);

    let mut tool = Release::Current.tool("topics", &bridge.bootstrap(Producer));
    let said = tool.args(["--alter", "--topic", topic, "--partitions", "33"]).run().failed();
    assert!(over.iter().all(|part| said.contains(part)), "{said}");
    assert_eq!(stored(&bridge), 32);
    assert_eq!(refusals(&bridge, "max_partitions_per_topic"), 7.0);
    bridge.wait_for_log(&over);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn the_brokers_default_count_is_held_to_the_limits_too() {
    let kafka = Kafka::builder().properties("num.partitions=33").start();
    let mut bridge = Bridge::on(kafka.bootstrap()).config("auto_create_topics = true").start();
    let wire = &mut bridge.wire(Producer);
    assert_violation(create(wire, &create_topic("snc.acme.a", -1)), &["33 partitions"]);
    let asked = metadata(&["snc.acme.a"]).with_allow_auto_topic_creation(true);
    assert_eq!(wire.call(12, &asked).topics[0].error_code, 29);

    bridge.reload("limits = { max_partitions_per_topic = 'unlimited', max_partitions = 40 }");
    assert_eq!(create(wire, &create_topic("snc.acme.a", -1)).0, 0);
    assert_violation(create(wire, &create_topic("snc.acme.b", -1)), &["66 partitions in all"]);
    kafka.wire().wait_for_topic("a");
    assert_eq!(Vec::from_iter(kafka.topics()), ["a"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn the_default_total_is_nine_hundred_and_sixty() {
    let bridge = start("");
    let mut request = create_topic("snc.acme.last", 1).with_validate_only(true);
    let full = (0..30).flat_map(|n| create_topic(&format!("snc.acme.t{n}"), 32).topics);
    request.topics.splice(..0, full);
    let mut results = bridge.wire(Producer).call(7, &request).topics;
    assert_eq!(results.len(), 31);
    results.retain(|result| result.error_code != 0);
    let [last] = &results[..] else { panic!("{results:?}") };
    let over = ["961 partitions in all", "limit of 960", "`limits.max_partitions`"];
    assert_violation(outcome(last.error_code, &last.error_message), &over);
    bridge.wait_for_log(&over);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn the_total_counts_topics_made_on_the_cluster_and_frees_what_is_not_used() {
    let bridge = start("limits.max_partitions = 10");
    let wire = &mut bridge.wire(Producer);
    Kafka::shared().create_topic(&bridge.real("direct"), 4);
    assert_violation(create(wire, &create_topic("snc.acme.a", 7)), &["11 partitions in all"]);

    let mut impossible = create_topic("snc.acme.b", 6);
    impossible.topics[0].replication_factor = 9;
    assert_eq!(create(wire, &impossible).0, 38);
    assert_eq!(create(wire, &create_topic("snc.acme.c", 6).with_validate_only(true)).0, 0);
    assert_eq!(grow(wire, "snc.acme.direct", 10, true).0, 0);
    assert_eq!(create(wire, &create_topic("snc.acme.a", 6)).0, 0);

    assert_eq!(create(wire, &create_topic("snc.acme.a", 6)).0, 36, "it exists, and that is all");
    assert_violation(grow(wire, "snc.acme.a", 7, false), &["11 partitions in all"]);
    let deletion = DeleteTopicsRequest::default().with_topic_names(vec![name("snc.acme.a")]);
    assert_eq!(wire.call(5, &deletion.with_timeout_ms(60_000)).responses[0].error_code, 0);
    // A broker may go on listing the topic for a moment.
    eventually("its partitions are free", || grow(wire, "snc.acme.direct", 10, false).0 == 0);
    eventually("the cluster holds ten", || stored(&bridge) == 10);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn creations_that_race_fill_the_total_and_no_more() {
    let bridge = start("limits.max_partitions = 10");
    let line = Barrier::new(24);
    let race = |n: usize| {
        let mut wire = bridge.wire(Producer);
        wire.metadata();
        line.wait();
        create(&mut wire, &create_topic(&format!("snc.acme.t{n}"), 2)).0
    };
    let mut codes: Vec<_> = thread::scope(|scope| {
        let racers: Vec<_> = (0..24).map(|n| scope.spawn(move || race(n))).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    });
    codes.sort();
    assert_eq!(codes, [vec![0; 5], vec![POLICY_VIOLATION; 19]].concat());
    eventually("the broker shows them", || stored(&bridge) >= 10);
    assert_eq!(stored(&bridge), 10);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn auto_creation_is_off_and_once_on_keeps_within_the_limits() {
    let mut bridge = start("limits.max_partitions = 2");
    let wire = &mut bridge.wire(Producer);
    // Before version 4 the request has no flag, and implies it.
    for version in [1, 3, 4, 12] {
        let asked = metadata(&["snc.acme.new"]).with_allow_auto_topic_creation(true);
        assert_eq!(wire.call(version, &asked).topics[0].error_code, 3);
    }
    bridge.reload("auto_create_topics = true");
    let bootstrap = bridge.bootstrap(Producer);
    let java = |topic| {
        Client::Java(Release::Current)
            .command()
            .args(["produce", &bootstrap, topic, "j", "1"])
            .run()
    };
    java("snc.acme.first").ok();
    rd::produce(&bootstrap, "snc.acme.second", &["r"]);
    assert!(java("snc.acme.third").failed().contains("TopicAuthorizationException"));

    bridge.wait_for_log(&["3 partitions in all", "limit of 2", "limits.max_partitions"]);
    assert_eq!(stored(&bridge), 2);
    let settings = [("max.message.bytes", "2097152"), ("retention.ms", "129600000")];
    await_settings(&bridge.real("first"), &settings);
}
