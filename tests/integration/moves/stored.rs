//! Moves, and the formats of the state.

use kafka_protocol::ResponseError as E;
use rdkafka::producer::{BaseRecord, Producer as _};

use super::*;

fn format_of(bridge: &Bridge) -> Value {
    serde_json::from_slice::<Value>(&std::fs::read(bridge.path("state/state.json")).unwrap())
        .unwrap()["format"]
        .clone()
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_move_waits_for_a_replica_of_format_1_and_then_raises_the_format() {
    let topic = unique("__state");
    let mut bridge = bridge_on(Kafka::shared(), &[1, 1])
        .config(&format!("replicas.topic = '{topic}'"))
        .start_serving();
    let producer = rd::producer(&Kafka::shared().bootstrap(), &[]);
    let key = format!("1/snc.acme./{}/beat/old", bridge.real(""));
    let beat = |count: u32, has_left: bool| {
        let beat = serde_json::json!({ "beat": { "replica": "old", "count": count, "doubts_first": false,
            "generation": { "switch": 0, "revision": 1 }, "has_left": has_left } });
        producer.send(BaseRecord::to(&topic).key(&key).payload(&beat.to_string())).unwrap();
        producer.flush(PATIENCE).unwrap();
    };
    let mut count = 0;
    eventually("the old replica is live", || {
        count += 1;
        beat(count, false);
        bridge.get("/api/v1/status").json()["replicas"] == 2
    });
    bridge.point_at(1);
    bridge.wait_for_reason("a replica of an earlier release");
    assert_eq!(format_of(&bridge), 1);
    beat(count + 1, true);
    bridge.wait_until_at(1);
    bridge.stop().ok();
    assert_eq!(format_of(&bridge), 2);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_bridge_with_no_state_topic_does_not_serve_a_name_that_has_moved() {
    let mut bridge = bridge_on(Kafka::shared(), &[1, 1, 1]).start_serving();
    bridge.move_to(1);
    bridge.stop().ok();
    let mut bridge = bridge.config("replicas.enabled = false").start();
    assert_eq!(bridge.wire(Producer).produce(ORDERS, 0, &["a"]), E::NotLeaderOrFollower.code());
    assert!(bridge.get("/api/v1/refusals").body.contains("cannot read the state topic"));
    assert_eq!(bridge.wire(Producer).produce("snc.acme.v2", 0, &["a"]), 0);
    bridge.stop().ok();
    let bridge = bridge.config("replicas.enabled = true").start_serving();
    assert_eq!(bridge.wire(Producer).produce(ORDERS, 0, &["a"]), 0);
}
