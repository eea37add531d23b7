//! A copy is like its original, and what is not shows.

use kafka_protocol::messages::DeleteTopicsRequest;

use super::{ORDERS, create_orders_on_both, on_shared_pair, partitions};
use crate::harness::*;

pub const DAY: &str = "86400000";
pub const WEEK: &str = "604800000";

pub fn alter(bridge: &Bridge, range: Range, topic: &str, setting: &str) {
    let answer =
        bridge.wire(range).call(1, &requests::alter_topic(topic, setting)).responses.remove(0);
    assert_eq!(answer.error_code, 0, "{:?}", answer.error_message);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_copy_made_in_an_outage_is_like_its_original_and_changes_reach_the_cluster_that_returns() {
    // The second's defaults would lose records, and its controller's would keep one replica.
    let other_defaults = "log.retention.hours=1\nlog.cleanup.policy=delete";
    // A copy gets no more replicas than there are brokers, so a slow one must not be fenced.
    let kafka = |ids| Kafka::builder().ids(ids).properties("broker.session.timeout.ms=120000");
    let (first, second) = std::thread::scope(|scope| {
        let second = scope.spawn(|| kafka(&[7, 8]).properties(other_defaults).start());
        (kafka(&[1, 2, 3]).start(), second.join().unwrap())
    });
    first.create_topic_with("table", 2, 3, &["cleanup.policy=compact", "min.insync.replicas=3"]);
    first.create_topic_with("orders", 1, 3, &[]);
    let bridge = Bridge::on_pair(first.bootstrap(), second.bootstrap());
    let mut bridge =
        bridge.config("failover = { after = '4s', failback_after = 'manual' }").start();
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &["one"]);
    eventually("the copy inherits a week too", || {
        second.setting("dcb.orders", "retention.ms") == WEEK
    });
    eventually("the bridge has seen the table's settings", || {
        std::fs::read_to_string(bridge.path("state/catalog.json"))
            .is_ok_and(|s| s.contains("\"compact\""))
    });

    bridge.stop().ok();
    first.signal("STOP");
    bridge.restart();
    bridge.wait_until_active("dcb");
    rd::produce(&bridge.bootstrap(Producer), "snc.acme.table", &["one"]);
    second.wire().wait_for_topic("dcb.table");
    let settings = ["cleanup.policy", "retention.ms", "min.insync.replicas"];
    assert_eq!(settings.map(|key| second.setting("dcb.table", key)), ["compact", WEEK, "1"]);
    for topic in ["dcb.table", "dcb.orders"] {
        assert_eq!(second.wire().topic(topic).partitions[0].replica_nodes.len(), 2);
    }

    alter(&bridge, Producer, ORDERS, &format!("retention.ms={DAY}"));
    bridge.restart();
    first.signal("CONT");
    eventually("the change reaches the first cluster", || {
        first.setting("orders", "retention.ms") == DAY
    });
    eventually("the copies are equal", || bridge.warnings("copy_different").is_empty());
    assert_eq!(second.setting("dcb.orders", "retention.ms"), DAY);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_setting_that_is_set_or_deleted_on_either_range_reaches_both_copies() {
    let (bridge, clusters) = (on_shared_pair().start(), [Kafka::shared(), Kafka::shared_old()]);
    bridge.wire(Producer).create_topic(ORDERS, 1);
    let names = [bridge.real("orders"), bridge.copy_of("orders")];
    let both = |key| [0, 1].map(|n| clusters[n].setting(&names[n], key));
    for (range, setting, key, value) in [
        (Producer, "retention.ms=3600000", "retention.ms", "3600000"),
        (Consumer2, "cleanup.policy=compact", "cleanup.policy", "compact"),
        (Consumer1, "flush.messages=9", "flush.messages", "9"),
        (Consumer2, "flush.messages", "flush.messages", "9223372036854775807"),
        (Consumer1, "cleanup.policy", "cleanup.policy", "delete"),
    ] {
        alter(&bridge, range, ORDERS, setting);
        eventually(setting, || both(key) == [value; 2]);
    }
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn what_lacks_a_copy_or_differs_shows_until_a_command_or_a_key_mends_it() {
    let (first, second, bridge) = (Kafka::shared(), Kafka::shared_old(), on_shared_pair());
    for rest in ["a", "b", "c"] {
        first.create_topic_with(&bridge.real(rest), 2, 1, &["cleanup.policy=compact"]);
    }
    second.create_topic(&bridge.copy_of("c"), 1);
    let mut bridge = bridge.start();
    bridge.wait_for_warning(
        "copy_different",
        "snc.acme.c has partitions 2 and 1, cleanup.policy compact and delete",
    );
    assert_eq!(bridge.metric("warnings", &[("kind", "copy_missing")]), 2.0);
    let status = bridge.command(&["status", "--config", "bridge.toml"]).run().ok();
    assert!(
        status.contains("snc.acme.a has no copy on dcb") && status.contains("topics copy"),
        "{status}"
    );
    assert_eq!(partitions(second, &bridge.copy_of("a")), 0, "a start alone creates no topic");

    let copied = bridge.command(&["topics", "copy", "--config", "bridge.toml"]).run().ok();
    assert!(copied.contains(": 3\n  snc.acme.a\n  snc.acme.b\n  snc.acme.c\n"), "{copied}");
    for copy in ["a", "b", "c"].map(|rest| bridge.copy_of(rest)) {
        assert_eq!(
            (partitions(second, &copy), &*second.setting(&copy, "cleanup.policy")),
            (2, "compact")
        );
    }
    assert_eq!(bridge.metric("warnings", &[]), 0.0);

    bridge.reload("failover.copy_topics = 'all'\ncatalog.sync_interval = '500ms'");
    first.create_topic(&bridge.real("d"), 3);
    first.wire().call(1, &requests::alter_topic(&bridge.real("a"), &format!("retention.ms={DAY}")));
    eventually("the copies follow", || {
        partitions(second, &bridge.copy_of("d")) == 3
            && second.setting(&bridge.copy_of("a"), "retention.ms") == DAY
    });
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn the_record_of_a_topic_that_is_gone_from_both_clusters_is_dropped() {
    let bridge = on_shared_pair().start();
    let is_on_record = || {
        std::fs::read_to_string(bridge.path("state/state.json")).is_ok_and(|s| s.contains("orders"))
    };
    create_orders_on_both(&bridge);
    eventually("the copies are on record", is_on_record);
    let delete = DeleteTopicsRequest::default()
        .with_topic_names(vec![requests::name(ORDERS)])
        .with_timeout_ms(60_000);
    for range in [Consumer1, Consumer2] {
        assert_eq!(bridge.wire(range).call(5, &delete).responses[0].error_code, 0);
    }
    eventually("the record is gone", || !is_on_record());
}
