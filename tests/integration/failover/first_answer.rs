//! A connection that has had no answer yet outlasts a switch.

use std::sync::{Mutex, mpsc};

use kafka_protocol::messages::{ApiVersionsRequest, MetadataRequest};

use super::{ORDERS, on_shared_pair};
use crate::harness::*;

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_client_that_has_only_asked_for_versions_goes_on_with_the_new_cluster() {
    let bridge = on_shared_pair().start();
    let mut answered = bridge.wire(Producer);
    answered.create_topic(ORDERS, 1);
    let mut fresh = bridge.wire(Producer);
    fresh.call(0, &ApiVersionsRequest::default());

    for code in ["dcb", "dca", "dcb"] {
        bridge.fail_over(code);
    }
    answered.expect_closed();
    let request = requests::produce(ORDERS, 0, requests::batch(&["after the switch"]));
    eventually("the batch is stored", || {
        fresh.call(9, &request).responses[0].partition_responses[0].error_code == 0
    });
    let stored = rd::read_all(&Kafka::shared_old().bootstrap(), &bridge.copy_of("orders"));
    assert_eq!(stored, ["after the switch"]);
    assert!(rd::read_all(&Kafka::shared().bootstrap(), &bridge.real("orders")).is_empty());
}

#[test]
fn what_a_frozen_cluster_has_left_unanswered_is_asked_of_the_new_one() {
    let (first, second) = (FakeBroker::start(&["orders"]), FakeBroker::start(&["dcb.orders"]));
    let ((arrives, arrived), (_thaw, frozen)) = (mpsc::channel(), mpsc::channel::<()>());
    let frozen = Mutex::new(frozen);
    first.intercept("wire", move |_, _, _| {
        arrives.send(()).unwrap();
        let _until_the_test_ends = frozen.lock().unwrap().recv();
        Vec::new()
    });
    let bridge = Bridge::on_pair(first.bootstrap(), second.bootstrap());
    let bridge = bridge.config("replicas.enabled = false").start();

    let [mut for_versions, mut for_metadata, mut for_two] = [(); 3].map(|()| bridge.wire(Producer));
    let versions_id = for_versions.send(3, &ApiVersionsRequest::default());
    let metadata_id = for_metadata.send(12, &requests::metadata(&[ORDERS]));
    let two = [(); 2].map(|()| for_two.encode(12, &requests::metadata(&[ORDERS])));
    std::io::Write::write_all(&mut for_two.stream, &two.concat()).unwrap();
    (0..3).for_each(|_| arrived.recv_timeout(PATIENCE).unwrap());
    assert_eq!(bridge.request("POST", "/api/v1/failover", r#"{"cluster": "dcb"}"#).status, 200);

    let (id, versions) = for_versions.receive::<ApiVersionsRequest>(3);
    assert_eq!((id, versions.error_code), (versions_id, 0));
    let (id, metadata) = for_metadata.receive::<MetadataRequest>(12);
    assert_eq!((id, metadata.topics[0].error_code), (metadata_id, 0));
    for_two.expect_closed();
}
