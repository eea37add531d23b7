//! Why producer ids are rewritten: each test also shows the damage on a range that leaves them be.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::InitProducerIdRequest;

use super::{ORDERS, create_orders_on_both, on_shared_pair};
use crate::harness::*;

/// The consumer ranges then take writes, and pass producer ids as they are.
pub(super) const OPEN: &str = "consumer_access = 'read-write'";

pub(super) fn new_id(wire: &mut Wire) -> i64 {
    let request = InitProducerIdRequest::default().with_transactional_id(None);
    eventually_some("the cluster issues a producer id", || {
        let response = wire.call(4, &request);
        (response.error_code == 0).then_some(response.producer_id.0)
    })
}

pub(super) fn send(bridge: &Bridge, range: Range, id: i64, sequence: i32, value: &str) -> i16 {
    let request =
        requests::produce(ORDERS, 0, requests::idempotent_batch(&[value], id, 0, sequence));
    eventually_some("the leader takes writes", || {
        let code =
            bridge.wire(range).call(9, &request).responses[0].partition_responses[0].error_code;
        (code != ResponseError::NotLeaderOrFollower.code()).then_some(code)
    })
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn an_id_that_both_clusters_have_issued_loses_no_record() {
    let (first, second) = (Kafka::shared(), Kafka::shared_old());
    let bridge = on_shared_pair().config(OPEN).start();
    create_orders_on_both(&bridge);
    let (mut wires, mut ids) = ([first.wire(), second.wire()], [-1, -2]);
    while ids[0] != ids[1] {
        let behind = usize::from(ids[1] < ids[0]);
        ids[behind] = new_id(&mut wires[behind]);
    }
    let stored = || rd::read_all(&second.bootstrap(), &bridge.copy_of("orders"));
    assert_eq!(send(&bridge, Consumer2, ids[1], 0, "of the second cluster's producer"), 0);

    assert_eq!(send(&bridge, Consumer2, ids[0], 0, "not rewritten"), 0, "it is acknowledged");
    assert_eq!(stored(), ["of the second cluster's producer"], "and dropped");

    bridge.fail_over("dcb");
    for _retry in 0..2 {
        assert_eq!(send(&bridge, Producer, ids[0], 0, "rewritten"), 0);
    }
    assert_eq!(stored(), ["of the second cluster's producer", "rewritten"]);
    assert!(new_id(&mut bridge.wire(Producer)) >= 1 << 62, "no cluster issues such an id");
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn the_gap_in_a_sequence_after_the_switch_back_is_no_error() {
    let bridge = on_shared_pair().config(OPEN).start();
    create_orders_on_both(&bridge);

    let id = new_id(&mut bridge.wire(Consumer1));
    let by_hand =
        [(Consumer1, 0), (Consumer1, 2)].map(|(range, n)| send(&bridge, range, id, n, "x"));
    assert_eq!(by_hand, [0, ResponseError::OutOfOrderSequenceNumber.code()]);

    let id = new_id(&mut bridge.wire(Producer));
    for (sequence, code) in (0..).zip(["dca", "dcb", "dca"]) {
        bridge.fail_over(code);
        assert_eq!(send(&bridge, Producer, id, sequence, &sequence.to_string()), 0);
    }
    assert_eq!(rd::read_all(&bridge.bootstrap(Consumer1), ORDERS), ["0", "2", "x"]);
    assert_eq!(rd::read_all(&bridge.bootstrap(Consumer2), ORDERS), ["1"]);
}
