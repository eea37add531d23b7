//! Groups that start, commit and are rewound while one cluster is down.

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};

use super::*;

const EMPTY: &str = "snc.acme.empty";

/// The committed offset of the second cluster's first partition, or the group's error code.
fn far_offset(bridge: &Bridge, group: &str, topic: &str, member: Option<&str>) -> Result<i64, i16> {
    let twin = OffsetFetchRequestTopics::default().with_name(name(topic));
    let asked = OffsetFetchRequestGroup::default()
        .with_group_id(name(group))
        .with_member_id(member.map(text))
        .with_member_epoch(member.map_or(-1, |_| 3))
        .with_topics(Some(vec![twin.with_partition_indexes(vec![1])]));
    let request = OffsetFetchRequest::default().with_groups(vec![asked]);
    eventually_some("the coordinator answers", || {
        let answer = bridge.wire(Unified).coordinator(0, group).call(9, &request).groups.remove(0);
        match answer.error_code {
            0 => Some(Ok(answer.topics[0].partitions[0].committed_offset)),
            code if code == E::CoordinatorLoadInProgress.code() => None,
            code => Some(Err(code)),
        }
    })
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn groups_start_and_commit_while_the_standby_is_down_and_miss_nothing_of_it() {
    let mut standby = Kafka::builder().ids(&[2]).start();
    let bridge =
        Bridge::on_pair(Kafka::shared().bootstrap(), standby.bootstrap()).isolated().unified();
    let config = format!("failover.after = '1h'\nreplicas.topic = '{}'", unique("__state"));
    let mut bridge = bridge.config(&config).start();
    create_orders(&bridge, 1);
    bridge.wire(Unified).create_topic("snc.acme.gone", 1);
    let copy = bridge.copy_of("orders");
    ["old-0", "old-1", "old-2"]
        .iter()
        .for_each(|value| assert_eq!(standby.wire().produce(&copy, 0, &[value]), 0));
    for group in ["resumes", "rewound"] {
        assert_eq!(commit(&mut bridge.wire(Unified), group, -1, &[(0, 0), (1, 2)]), [0, 0]);
    }
    bridge.wire(Unified).create_topic(EMPTY, 1);
    standby.wire().wait_for_topic(&bridge.copy_of("empty"));
    eventually("the bridge knows the copy", || bridge.wire(Consumer2).fetch(EMPTY, 0, 0).is_ok());
    let joined = Reader::rdkafka(&bridge.bootstrap(Unified), EMPTY, "empty", &[]);
    wait_for_members(&bridge, "empty", 1);
    drop(joined);

    standby.kill_all();
    bridge.wait_until_cluster("dcb", false);
    // A start of 0 is right under every reset policy, so the client is left no `latest` to ask for.
    assert_eq!(far_offset(&bridge, "empty", EMPTY, None), Ok(0));
    bridge.stop().ok();
    std::fs::remove_dir_all(bridge.path("state")).unwrap();
    bridge.restart();
    assert_eq!(commit(&mut bridge.wire(Unified), "rewound", -1, &[(1, 1)]), [0]);
    let delete = DeleteTopicsRequest::default()
        .with_timeout_ms(60_000)
        .with_topic_names(vec![name("snc.acme.gone")]);
    let message = bridge.wire(Unified).call(5, &delete).responses.remove(0).error_message.unwrap();
    assert!(message.contains("its copy on the other cluster stays"), "{message:?}");
    let bootstrap = bridge.bootstrap(Unified);
    let program = |client, group| Reader::program(client, [&bootstrap, ORDERS, group], &[]);
    let (all, none): (&[_], &[_]) = (&["old-0", "old-1", "old-2"], &[]);
    let mut readers = [
        ("java", Reader::java(&bootstrap, ORDERS, "java", &[]), none),
        (
            "kip-848",
            Reader::java(&bootstrap, ORDERS, "kip-848", &["group.protocol=consumer"]),
            none,
        ),
        ("rdkafka", Reader::rdkafka(&bootstrap, ORDERS, "rdkafka", &[]), none),
        (
            "earliest",
            Reader::rdkafka(&bootstrap, ORDERS, "earliest", &[("auto.offset.reset", "earliest")]),
            all,
        ),
        ("franz", program(Client::Franz, "franz"), all),
        ("resumes", program(Client::Sarama, "resumes"), &all[2..]),
    ];
    readers.iter().for_each(|(group, ..)| wait_for_members(&bridge, group, 1));
    // After a switch the coordinator knows no member, and Java's poll would throw its error.
    far_offset(&bridge, "kip-848", ORDERS, Some("from the other cluster")).unwrap();
    assert_eq!(bridge.wire(Unified).produce(ORDERS, 1, &["during"]), 0);
    for (group, reader, _) in &mut readers {
        eventually(&format!("{group} reads the live cluster"), || reader.values() == ["during"]);
        eventually(&format!("{group} commits"), || {
            committed(&mut bridge.wire(Unified), group).get(&0) == Some(&1)
        });
        assert!(committed(&mut bridge.wire(Unified), group).values().all(|offset| *offset < 4));
    }

    standby.start_all();
    eventually("the rewind has reached its cluster", || {
        standby.wire().committed(&bridge.real_group("rewound"), &copy) == 1
    });
    for (group, reader, old) in &mut readers {
        let expected = [&["during"], *old].concat();
        eventually(&format!("{group} reads what has waited"), || reader.values() == expected);
        // A switch has the group join again, so it would repeat what it has not committed.
        eventually(&format!("{group} commits that"), || {
            old.is_empty() || committed(&mut bridge.wire(Unified), group).get(&1) == Some(&3)
        });
    }
    bridge.fail_over("dcb");
    assert_eq!(bridge.wire(Unified).leader(ORDERS, 0).produce(ORDERS, 0, &["after"]), 0);
    for (group, reader, old) in &mut readers {
        eventually(&format!("{group} reads on"), || reader.values().contains(&"after".into()));
        let mut values = reader.values();
        values.dedup();
        assert_eq!(values, [&["during"], *old, &["after"]].concat(), "{group}");
    }
}
