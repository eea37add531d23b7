//! What each range of a pair offers.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, FindCoordinatorRequest};
use rdkafka::producer::Producer as _;

use super::{ORDERS, create_orders_on_both, on_shared_pair};
use crate::harness::*;

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn each_record_reaches_one_of_two_consumers_in_the_same_group() {
    let bridge = on_shared_pair().start();
    bridge.wire(Producer).create_topic(ORDERS, 3);
    let producer = rd::producer(&bridge.bootstrap(Producer), &[]);
    rd::send(&producer, ORDERS, &numbered("before", 30)).unwrap();
    bridge.fail_over("dcb");
    rd::send(&producer, ORDERS, &numbered("after", 30)).unwrap();

    for (range, label) in [(Consumer1, "before"), (Consumer2, "after")] {
        let consumer = rd::consumer(&bridge.bootstrap(range), "snc.acme.app", &[ORDERS], &[]);
        assert_eq!(rd::take(&consumer, 30), numbered(label, 30));
        assert_eq!(rd::read_all(&bridge.bootstrap(range), ORDERS).len(), 30);
    }
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn reads_groups_and_transactions_are_sent_to_the_consumer_ranges() {
    let bridge = on_shared_pair().config("consumer_access = 'read-write'").start();
    bridge.wire(Producer).create_topic(ORDERS, 1);
    assert_eq!(bridge.wire(Producer).fetch(ORDERS, 0, 0), Err(E::TopicAuthorizationFailed.code()));
    let find = FindCoordinatorRequest::default().with_key(requests::text("group"));
    assert_eq!(bridge.wire(Producer).call(3, &find).error_code, E::GroupAuthorizationFailed.code());

    let settings = [("transactional.id", "payments")];
    let refused = rd::producer(&bridge.bootstrap(Producer), &settings).init_transactions(PATIENCE);
    let error = refused.unwrap_err().to_string();
    assert!(error.contains("consumer_access"), "{error}");
    bridge.wait_for_log(&["payments", "consumer_access"]);

    let producer = rd::producer(&bridge.bootstrap(Consumer2), &settings);
    producer.init_transactions(PATIENCE).unwrap();
    producer.begin_transaction().unwrap();
    rd::send(&producer, ORDERS, &["paid"]).unwrap();
    producer.commit_transaction(PATIENCE).unwrap();
    let stored = || rd::read_all(&Kafka::shared_old().bootstrap(), &bridge.copy_of("orders"));
    eventually("the transaction is on the second cluster", || stored() == ["paid"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn the_producer_range_offers_what_both_releases_support_and_looks_the_same_on_both() {
    let bridge = on_shared_pair().start();
    create_orders_on_both(&bridge);
    let newest = |mut wire: Wire| -> BTreeMap<i16, i16> {
        let offered = wire.call(0, &ApiVersionsRequest::default()).api_keys;
        offered.iter().map(|api| (api.api_key, api.max_version)).collect()
    };
    let face = || {
        let metadata = bridge.wire(Producer).call(12, &requests::metadata(&[ORDERS]));
        let topic = &metadata.topics[0];
        let shown = (topic.topic_id, topic.partitions[0].leader_epoch);
        (newest(bridge.wire(Producer)), metadata.cluster_id, shown)
    };
    let on_first = face();
    let clusters = [Kafka::shared(), Kafka::shared_old()].map(|kafka| newest(kafka.wire()));
    for (key, version) in &on_first.0 {
        assert!(clusters.iter().all(|offered| offered[key] >= *version), "API {key}");
    }
    let produce = ApiKey::Produce as i16;
    assert!(newest(bridge.wire(Consumer1))[&produce] > on_first.0[&produce]);

    bridge.fail_over("dcb");
    assert_eq!(face(), on_first);
}
