//! Groups' offsets, and the switch by hand.

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::offset_delete_request::*;

use super::*;

fn groups_tool(bridge: &Bridge, arguments: &str) -> String {
    let mut tool = Release::Current.tool("consumer-groups", &bridge.bootstrap(Unified));
    tool.args(arguments.split(' ')).run().ok()
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_group_moves_between_the_ranges_with_its_offsets_and_tools_show_its_lag() {
    let bridge = start("");
    store(&bridge, &["a", "b", "c"], &["w", "x", "y", "z"]);
    assert_eq!(commit(&mut bridge.wire(Consumer1), "g", -1, &[(0, 2)]), [0]);
    assert_eq!(commit(&mut bridge.wire(Consumer2), "g", -1, &[(0, 1)]), [0]);

    // Partition, current offset, log end offset and lag.
    let described = groups_tool(&bridge, "--describe --group g");
    let rows = described.lines().filter(|line| line.contains(ORDERS));
    let mut rows = Vec::from_iter(
        rows.map(|row| Vec::from_iter(row.split_whitespace().skip(2).take(4)).join(" ")),
    );
    rows.sort();
    assert_eq!(rows, ["0 2 3 1", "1 1 4 3"], "{described}");

    let mut reader = Reader::rdkafka(&bridge.bootstrap(Unified), ORDERS, "g", &[]);
    eventually("the rest is read", || reader.values().len() >= 4);
    let mut values = reader.finish();
    values.sort();
    assert_eq!(values, ["c", "x", "y", "z"]);
    let (group, names) =
        (bridge.real_group("g"), [bridge.real("orders"), bridge.copy_of("orders")]);
    assert_eq!(Kafka::shared().wire().committed(&group, &names[0]), 3);
    assert_eq!(Kafka::shared_old().wire().committed(&group, &names[1]), 4);
    assert_eq!(groups_tool(&bridge, "--list"), "g\n");

    // A rewind holds on both clusters, and after a switch.
    groups_tool(&bridge, "--reset-offsets --group g --all-topics --to-offset 1 --execute");
    bridge.fail_over("dcb");
    assert_eq!(committed(&mut bridge.wire(Unified), "g"), [(0, 1), (1, 1)].into());
    assert_eq!(
        [Consumer1, Consumer2].map(|range| bridge.wire(range).committed("g", ORDERS)),
        [1, 1]
    );

    groups_tool(&bridge, "--delete --group g");
    for (kafka, topic) in [Kafka::shared(), Kafka::shared_old()].into_iter().zip(&names) {
        assert_eq!(
            [&group, &format!("{group}.hermes-copy")].map(|id| kafka.wire().committed(id, topic)),
            [0, 0]
        );
    }
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn the_coordinator_fences_a_commit_of_far_twins_alone() {
    let bridge = start("");
    let wire = &mut bridge.wire(Unified);
    assert_eq!(commit(wire, "g", -1, &[(1, 5), (3, 5)]), [0, E::UnknownTopicOrPartition.code()]);
    assert_eq!(commit(wire, "g", 7, &[(1, 9)]), [E::UnknownMemberId.code()]);
    assert_eq!(committed(wire, "g"), [(1, 5)].into());
    assert_eq!(committed(&mut bridge.wire(Consumer2), "g"), [(0, 5)].into());
    assert_eq!(committed(&mut bridge.wire(Consumer1), "g"), [].into());
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_copy_does_not_bring_back_what_was_deleted_on_a_consumer_range() {
    let bridge = start("");
    assert_eq!(commit(&mut bridge.wire(Unified), "g", -1, &[(0, 5), (1, 6)]), [0, 0]);
    let topic = OffsetDeleteRequestTopic::default().with_name(name(ORDERS));
    let topic = topic.with_partitions(vec![OffsetDeleteRequestPartition::default()]);
    let delete = OffsetDeleteRequest::default().with_group_id(name("g")).with_topics(vec![topic]);
    assert_eq!(bridge.wire(Consumer1).call(0, &delete).topics[0].partitions[0].error_code, 0);
    assert_eq!(committed(&mut bridge.wire(Unified), "g"), [(1, 6)].into());

    let delete = DeleteGroupsRequest::default().with_groups_names(vec![name("g")]);
    assert_eq!(bridge.wire(Consumer2).call(2, &delete).results[0].error_code, 0);
    assert_eq!(committed(&mut bridge.wire(Unified), "g"), [].into());
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_switch_by_hand_keeps_the_order_for_groups_that_keep_up_and_names_the_others() {
    let bridge = start("");
    let bootstrap = bridge.bootstrap(Unified);
    let earliest = ("auto.offset.reset", "earliest");
    let mut quick = Reader::rdkafka(&bootstrap, ORDERS, "quick", &[earliest]);
    let idle = Reader::rdkafka(
        &bootstrap,
        ORDERS,
        "never-commits",
        &[earliest, ("enable.auto.commit", "false")],
    );
    // One partition of the producer range is one key's log.
    let mut load = Load::rdkafka(&bridge.bootstrap(Producer), ORDERS, "n");
    eventually("records are read", || quick.values().len() > 100);
    wait_for_members(&bridge, "never-commits", 1);

    let printed = bridge.fail_over("dcb");
    assert!(
        printed.contains(r#"out of order: "never-commits""#) && !printed.contains("quick"),
        "{printed}"
    );
    drop(idle);
    load.wait_for_more(200);
    let written = load.finish();
    eventually("all are read", || quick.values().contains(written.last().unwrap()));
    let mut seen = std::collections::HashSet::new();
    let (first_reads, repeats): (Vec<_>, Vec<_>) =
        quick.finish().into_iter().partition(|value| seen.insert(value.clone()));
    assert!(first_reads == written, "the order has changed");
    // What was read of the new cluster before the group had joined there was never committed.
    let old = rd::read_all(&Kafka::shared().bootstrap(), &bridge.real("orders"));
    assert!(!old.is_empty() && old.len() < written.len());
    assert_eq!(repeats.iter().find(|value| old.contains(value)), None);
}
