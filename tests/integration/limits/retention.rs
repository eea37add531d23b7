//! `retention`.

use kafka_protocol::messages::create_topics_request::CreatableTopicConfig;
use kafka_protocol::messages::describe_configs_response::DescribeConfigsResult;
use kafka_protocol::messages::{
    AlterConfigsRequest, DescribeConfigsResponse, IncrementalAlterConfigsRequest,
    alter_configs_request as whole, incremental_alter_configs_request as part,
};

use super::*;
use crate::harness::requests::create_topic;
use crate::harness::{FakeBroker, Producer, Release, Reply, Run, Wire};

const SIZE: (&str, &str) = ("max.message.bytes", "2097152");
const KEPT: (&str, &str) = ("retention.ms", "129600000");
const LONGER: (&str, &str) = ("retention.ms", "129600001");
const FOR_EVER: (&str, &str) = ("retention.ms", "-1");
const COMPACT: (&str, &str) = ("cleanup.policy", "compact");
const UNKNOWN_TOPIC: i16 = 3;
const SET: i8 = 0;
const DELETE: i8 = 1;
const SUBTRACT: i8 = 3;

fn create(wire: &mut Wire, rest: &str, settings: &[(&str, &str)]) -> Outcome {
    let setting = |(key, value): &(&str, &str)| {
        CreatableTopicConfig::default().with_name(text(key)).with_value(Some(text(value)))
    };
    let mut request = create_topic(&format!("snc.acme.{rest}"), 1);
    request.topics[0].configs = settings.iter().map(setting).collect();
    let result = wire.call(7, &request).topics.remove(0);
    outcome(result.error_code, &result.error_message)
}

fn change(wire: &mut Wire, rest: &str, operation: i8, setting: (&str, &str)) -> Outcome {
    change_all(wire, rest, operation, &[setting])
}

fn change_all(wire: &mut Wire, rest: &str, operation: i8, settings: &[(&str, &str)]) -> Outcome {
    let settings = settings.iter().map(|(key, value)| {
        let setting = part::AlterableConfig::default().with_name(text(key));
        setting.with_config_operation(operation).with_value(Some(text(value)))
    });
    let resource = part::AlterConfigsResource::default()
        .with_resource_type(TOPIC_RESOURCE)
        .with_resource_name(text(&format!("snc.acme.{rest}")))
        .with_configs(settings.collect());
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
    let result = wire.call(1, &request).responses.remove(0);
    outcome(result.error_code, &result.error_message)
}

fn replace(wire: &mut Wire, rest: &str, (key, value): (&str, &str)) -> Outcome {
    let setting = whole::AlterableConfig::default().with_name(text(key));
    let resource = whole::AlterConfigsResource::default()
        .with_resource_type(TOPIC_RESOURCE)
        .with_resource_name(text(&format!("snc.acme.{rest}")))
        .with_configs(vec![setting.with_value(Some(text(value)))]);
    let request = AlterConfigsRequest::default().with_resources(vec![resource]);
    let result = wire.call(2, &request).responses.remove(0);
    outcome(result.error_code, &result.error_message)
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn new_topics_get_the_retention_unless_they_are_exempt() {
    let bridge = start("");
    let wire = &mut bridge.wire(Producer);
    let over = ["129600001 ms", "limit of 36h", "limits.retention"];
    assert_violation(create(wire, "plain", &[LONGER]), &over);
    assert_violation(create(wire, "plain", &[KEPT, FOR_EVER]), &["for ever"]);
    bridge.wait_for_log(&over);
    assert_eq!(refusals(&bridge, "retention"), 2.0);

    let hour = ("retention.ms", "3600000");
    let cases: [(_, &[_], &[_]); 5] = [
        ("plain", &[], &[SIZE, KEPT]),
        ("brief", &[hour], &[SIZE, hour]),
        ("table", &[COMPACT], &[SIZE, COMPACT]),
        ("app-words-repartition", &[FOR_EVER], &[SIZE, FOR_EVER]),
        ("app-counts-changelog", &[LONGER], &[SIZE, LONGER]),
    ];
    for (rest, asked, stored) in cases {
        assert_eq!(create(wire, rest, asked).0, 0, "{rest}");
        await_settings(&bridge.real(rest), stored);
    }
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn no_change_or_deletion_of_a_setting_lengthens_retention() {
    let bridge = start("");
    let wire = &mut bridge.wire(Producer);
    let key = ["limits.retention"];
    create(wire, "plain", &[]);
    await_settings(&bridge.real("plain"), &[SIZE, KEPT]);
    assert_violation(change(wire, "plain", SET, LONGER), &key);
    assert_violation(change(wire, "plain", SET, FOR_EVER), &key);
    assert_violation(replace(wire, "plain", LONGER), &key);
    assert_violation(change(wire, "plain", SET, ("cleanup.policy", "")), &key);
    assert_violation(change(wire, "plain", SUBTRACT, ("cleanup.policy", "delete")), &key);
    assert_eq!(change_all(wire, "plain", SET, &[KEPT, FOR_EVER]).0, 42, "INVALID_REQUEST");
    let mut tool = Release::Current.tool("configs", &bridge.bootstrap(Producer));
    tool.args(["--alter", "--topic", "snc.acme.plain", "--delete-config", "retention.ms"]);
    assert!(tool.run().failed().contains("limits.retention"));

    let other = ("segment.ms", "600000");
    assert_eq!(replace(wire, "plain", other).0, 0);
    await_settings(&bridge.real("plain"), &[SIZE, KEPT, other]);

    create(wire, "table", &[COMPACT, FOR_EVER]);
    await_settings(&bridge.real("table"), &[SIZE, COMPACT, FOR_EVER]);
    assert_violation(change(wire, "table", SET, ("cleanup.policy", "delete")), &key);
    assert_violation(change(wire, "table", DELETE, COMPACT), &key);
    assert_violation(change(wire, "table", SUBTRACT, COMPACT), &key);
    assert_violation(replace(wire, "table", other), &key);
    await_settings(&bridge.real("table"), &[SIZE, COMPACT, FOR_EVER]);
}

#[test]
fn a_topic_that_the_broker_does_not_show_yet_is_not_changed_unchecked() {
    let broker = FakeBroker::start(&[]);
    broker.on(|_: DescribeConfigsRequest, _| {
        let unknown = DescribeConfigsResult::default().with_error_code(UNKNOWN_TOPIC);
        let unknown = unknown.with_resource_type(TOPIC_RESOURCE).with_resource_name(text("table"));
        Reply::With(DescribeConfigsResponse::default().with_results(vec![unknown]))
    });
    let bridge = Bridge::on(broker.bootstrap()).start();
    let changed = change(&mut bridge.wire(Producer), "table", SET, ("cleanup.policy", "delete"));
    assert_eq!((changed.0, broker.count::<IncrementalAlterConfigsRequest>()), (UNKNOWN_TOPIC, 0));
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_topic_that_the_bridge_did_not_create_changes_only_as_a_client_asks() {
    let bridge = start("");
    Kafka::shared().create_topic(&bridge.real("old"), 1);
    let wire = &mut bridge.wire(Producer);
    eventually("it takes records", || wire.produce("snc.acme.old", 0, &["x"]) == 0);
    let other = ("segment.ms", "600000");
    assert_eq!(change(wire, "old", SET, other).0, 0);
    await_settings(&bridge.real("old"), &[other]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn unlimited_lifts_each_limit() {
    let keys = ["max_message_size", "max_partitions_per_topic", "max_partitions", "retention"];
    let bridge = start(&keys.map(|key| format!("limits.{key} = 'unlimited'\n")).concat());
    let wire = &mut bridge.wire(Producer);
    let large = ("max.message.bytes", "4000000");
    assert_eq!(create(wire, "free", &[FOR_EVER, large]).0, 0);
    await_settings(&bridge.real("free"), &[FOR_EVER, large]);
    eventually("3 MB pass", || wire.produce("snc.acme.free", 0, &[&"x".repeat(3_000_000)]) == 0);
    let wide = create_topic("snc.acme.wide", 1000).with_validate_only(true);
    assert_eq!(wire.call(7, &wide).topics[0].error_code, 0);
}
