//! What cannot be made safe waits, and says why.

use rdkafka::producer::Producer as _;

use super::*;
use crate::failover::on_shared_pair;

impl Bridge {
    #[track_caller]
    pub(super) fn wait_for_reason(&self, text: &str) {
        self.wait_for_entry("pending", text, |pending| {
            pending["reason"].as_str().is_some_and(|why| why.contains(text))
        });
    }

    fn alias_command(&self, line: &str) -> Output {
        self.command(&["alias"]).args(line.split(' ')).args(["--config", "bridge.toml"]).run()
    }
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_move_waits_for_a_topic_that_is_missing_or_too_small() {
    let (kafka, bridge) = (Kafka::shared(), bridge_on(Kafka::shared(), &[2, 1]).start_serving());
    let printed = bridge.alias_command(&format!("set orders {}", bridge.version(1))).ok();
    assert!(printed.contains("pending") && printed.contains("has fewer partitions"), "{printed}");
    bridge.point_at(2);
    bridge.wait_for_reason("does not exist on dca");
    assert_eq!(bridge.wire(Producer).produce(ORDERS, 0, &["a"]), 0);
    kafka.create_topic(&bridge.version(2), 2);
    bridge.wait_until_at(2);
    assert_eq!(rd::read_all(&bridge.bootstrap(Consumer1), ORDERS), ["a"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_move_waits_for_transactions_and_share_groups() {
    let [first, second] = [(); 2].map(|()| bridge_on(Kafka::shared(), &[1, 1]).start());
    let producer = rd::producer(
        &first.bootstrap(Producer),
        &[("transactional.id", "t"), ("client.id", "ledger")],
    );
    producer.init_transactions(PATIENCE).unwrap();
    producer.begin_transaction().unwrap();
    rd::send(&producer, ORDERS, &["a"]).unwrap();
    let join = kafka_protocol::messages::ShareGroupHeartbeatRequest::default()
        .with_group_id(requests::name("s"))
        .with_member_id(requests::text("m"))
        .with_subscribed_topic_names(Some(vec![requests::name(ORDERS)]));
    let mut member = second.wire(Producer).coordinator(0, "s");
    member.call(1, &join);
    for (bridge, client) in [(&first, "ledger"), (&second, "wire")] {
        bridge.point_at(1);
        bridge.wait_for_reason("a transactional producer or a share group");
        bridge.wait_for_entry("pending", "the client is named", |pending| {
            pending["held_by"][0] == client
        });
    }
    producer.commit_transaction(PATIENCE).unwrap();
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_move_waits_for_the_state_topic_and_for_both_clusters() {
    let lone =
        with_topics(Bridge::on(Kafka::shared().bootstrap()).isolated(), Kafka::shared(), &[1, 1])
            .start();
    lone.point_at(1);
    lone.wait_for_reason("set `replicas.enabled = true`");

    let nobody = Ports::claim(1);
    let pair = on_shared_pair()
        .config(&format!("clusters = [{{}}, {{ bootstrap_servers = '{}' }}]", nobody.address(0)));
    let pair = with_topics(pair, Kafka::shared(), &[1, 1]).start_serving();
    pair.point_at(1);
    pair.wait_for_reason("cluster dcb is down");
    assert_eq!(pair.wire(Producer).produce(ORDERS, 0, &["a"]), 0);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_plain_name_moves_by_command_and_its_history_ends_only_by_force() {
    let bridge = bridge_on(Kafka::shared(), &[1, 1]).aliases(&[]);
    Kafka::shared().create_topic(&bridge.real("orders"), 1);
    let bridge = bridge.start();
    let consumer = rd::consumer(&bridge.bootstrap(Consumer1), "g", &[ORDERS], &[]);
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &["a"]);
    assert_eq!(rd::take(&consumer, 1), ["a"]);
    let printed =
        bridge.alias_command(&format!("set orders {} --continuous", bridge.version(0))).ok();
    assert!(printed.contains("has applied it"), "{printed}");
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &["b"]);
    assert_eq!(rd::take(&consumer, 1), ["b"]);
    assert_eq!(rd::read_all(&Kafka::shared().bootstrap(), &bridge.version(0)), ["b"]);

    let file = std::fs::read_to_string(bridge.path("aliases.toml")).unwrap();
    assert!(bridge.alias_command("remove orders").failed().contains("skip or repeat records"));
    for edit in [&[("orders", &*bridge.version(1))][..], &[]] {
        bridge.set_aliases(edit);
        bridge.wait_for_reason("would end its history");
        bridge.write("aliases.toml", &file);
        bridge.wait_until_at(0);
    }
    assert_eq!(rd::read_all(&bridge.bootstrap(Consumer1), ORDERS), ["a", "b"]);
    drop(consumer);
    bridge.alias_command("remove orders --force").ok();
    assert_eq!(rd::read_all(&bridge.bootstrap(Consumer1), ORDERS), ["b"]);
    assert_eq!(bridge.get("/api/v1/status").json()["old_topics"], serde_json::json!([]));
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn an_alias_waits_for_a_topic_that_is_a_segment_of_another_name() {
    let bridge = bridge_on(Kafka::shared(), &[1, 1]).start_serving();
    assert_eq!(bridge.wire(Producer).produce(ORDERS, 0, &["a"]), 0);
    let [old, new] = [0, 1].map(|number| bridge.version(number));
    let moved = format!("[[alias]]\nname = 'orders'\ntopic = '{new}'\ncontinuous = true\n");
    bridge.write("aliases.toml", format!("{moved}[[alias]]\nname = 'drain'\ntopic = '{old}'\n"));
    bridge.wait_for_entry("old_topics", "orders has moved", |_| true);
    bridge.wait_for_reason("holds records of the continuous alias orders");
    assert!(!bridge.wire(Producer).topics().contains("snc.acme.drain"));
    assert_eq!(rd::read_all(&bridge.bootstrap(Consumer1), ORDERS), ["a"]);
}
