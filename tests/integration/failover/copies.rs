//! Which topics exist on both clusters.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::DeleteTopicsRequest;
use kafka_protocol::messages::create_topics_request::CreatableTopicConfig;

use super::{ORDERS, grow, on_shared_pair, partitions};
use crate::harness::requests::{name, text};
use crate::harness::*;

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_topic_gets_its_copy_when_it_is_created_aliased_or_first_used_and_not_otherwise() {
    let (first, second) = (Kafka::shared(), Kafka::shared_old());
    let (bridge, target) = (on_shared_pair(), unique("itsm"));
    for (topic, count) in [(&bridge.real("used"), 2), (&bridge.real("unused"), 1), (&target, 4)] {
        first.create_topic(topic, count);
    }
    let bridge = bridge.start();

    let mut request = requests::create_topic(ORDERS, 3);
    let policy = CreatableTopicConfig::default().with_name(text("cleanup.policy"));
    request.topics[0].configs.push(policy.with_value(Some(text("compact"))));
    assert_eq!(bridge.wire(Producer).call(7, &request).topics[0].error_code, 0);
    rd::produce(&bridge.bootstrap(Producer), "snc.acme.used", &["one"]);
    bridge.set_aliases(&[("incidents", &target)]);

    let copies = [bridge.copy_of("orders"), bridge.copy_of("used"), format!("dcb.{target}")];
    eventually("the copies exist", || {
        copies.each_ref().map(|t| partitions(second, t)) == [3, 2, 4]
    });
    assert_eq!(second.setting(&copies[0], "cleanup.policy"), "compact");
    assert_eq!(second.setting(&copies[1], "retention.ms"), (7 * 24 * 3_600_000).to_string());
    assert_eq!(partitions(second, &bridge.copy_of("unused")), 0);

    grow(&mut bridge.wire(Producer), ORDERS, 5);
    grow(&mut first.wire(), &bridge.real("used"), 6);
    bridge.request("POST", "/api/v1/rescan", "{}");
    eventually("the copies grow", || copies.each_ref().map(|t| partitions(second, t)) == [5, 6, 4]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_copy_that_a_user_deleted_stays_away_until_it_is_created_again() {
    let (first, second) = (Kafka::shared(), Kafka::shared_old());
    let mut bridge = on_shared_pair().start();
    let copy = bridge.copy_of("orders");
    bridge.wire(Producer).create_topic(ORDERS, 2);
    second.wire().wait_for_topic(&copy);

    let delete = DeleteTopicsRequest::default().with_topic_names(vec![name(ORDERS)]);
    let deleted = bridge.wire(Consumer2).call(5, &delete.with_timeout_ms(60_000));
    assert_eq!(deleted.responses[0].error_code, 0);
    eventually("the copy is gone", || partitions(second, &copy) == 0);

    bridge.restart();
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &["still written"]);
    assert_eq!(bridge.request("POST", "/api/v1/rescan", "{}").status, 200);
    // Copies are seen to together, so a later topic's shows that this one has had its turn.
    first.create_topic(&bridge.real("later"), 1);
    rd::produce(&bridge.bootstrap(Producer), "snc.acme.later", &["one"]);
    second.wire().wait_for_topic(&bridge.copy_of("later"));
    assert_eq!((partitions(first, &bridge.real("orders")), partitions(second, &copy)), (2, 0));

    let unequal =
        bridge.wire(Consumer2).call(7, &requests::create_topic(ORDERS, 5)).topics.remove(0);
    assert!(unequal.error_message.unwrap().contains("has 2 partitions, not 5"));
    bridge.command(&["topics", "create", ORDERS, "--config", "bridge.toml"]).run().ok();
    eventually("the copy is back", || partitions(second, &copy) == 2);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_topic_that_is_first_used_after_a_switch_gets_its_copy_in_time() {
    let bridge = on_shared_pair().config("failover_prefix = ''");
    Kafka::shared().create_topic(&bridge.real("orders"), 2);
    let bridge = bridge.start();
    bridge.fail_over("dcb");

    let created = bridge.wire(Producer).call(7, &requests::create_topic(ORDERS, 12));
    assert_eq!(created.topics[0].error_code, ResponseError::TopicAlreadyExists.code());
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &numbered("a", 20));
    let second = Kafka::shared_old();
    assert_eq!(rd::read_all(&second.bootstrap(), &bridge.real("orders")), numbered("a", 20));
    assert_eq!(partitions(second, &bridge.real("orders")), 2);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_cluster_that_is_built_anew_gets_its_topics_back() {
    // An embedded cluster stands for the one that is lost.
    let (state, rebuilt) = (unique("__state"), Kafka::shared());
    let bridge = on_shared_pair().config(&format!("replicas.topic = '{state}'"));
    let lost = rd::mock(1, &[(&state, 1), (&bridge.real("orders"), 3)]);
    Kafka::shared_old().create_topic(&bridge.copy_of("orders"), 3);
    let first = |servers| format!("clusters = [{{ bootstrap_servers = '{servers}' }}]");
    let mut bridge = bridge.config(&first(lost.bootstrap_servers())).start();
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &["one"]);
    eventually("the cluster and both copies are on record", || {
        let facts = rd::read_all(&Kafka::shared_old().bootstrap(), &state).concat();
        facts.contains("[true,true]") && facts.contains(r#"{"id":{"cluster":"dca""#)
    });

    bridge.stop().ok();
    bridge.reconfigure(&first(rebuilt.bootstrap()));
    bridge.restart();
    eventually("the topic is back", || partitions(rebuilt, &bridge.real("orders")) == 3);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn with_shared_names_unequal_topics_are_reported_and_left_alone() {
    let (bridge, second) = (on_shared_pair().config("failover_prefix = ''"), Kafka::shared_old());
    let topic = bridge.real("orders");
    Kafka::shared().create_topic(&topic, 4);
    second.create_topic(&topic, 2);
    let bridge = bridge.start();
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &["one"]);
    bridge.wait_for_log(&["partition counts differ", &topic, "first=4 second=2"]);
    assert_eq!(partitions(second, &topic), 2);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn an_auto_created_topic_gets_the_partitions_of_its_other_copy() {
    let bridge = on_shared_pair().config("auto_create_topics = true").start();
    let (first, topic) = (Kafka::shared(), bridge.real("orders"));
    bridge.wire(Producer).create_topic(ORDERS, 5);
    Kafka::shared_old().wire().wait_for_topic(&bridge.copy_of("orders"));
    let delete = DeleteTopicsRequest::default().with_topic_names(vec![name(ORDERS)]);
    let deleted = bridge.wire(Consumer1).call(5, &delete.with_timeout_ms(60_000));
    assert_eq!(deleted.responses[0].error_code, 0);
    eventually("the topic is gone", || partitions(first, &topic) == 0);

    rd::produce(&bridge.bootstrap(Producer), ORDERS, &["one"]);
    assert_eq!(partitions(first, &topic), 5);
}
