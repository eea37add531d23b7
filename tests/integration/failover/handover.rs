//! Nobody is shown the new way while a batch can still be in flight on the old one.

use std::io::ErrorKind;
use std::sync::{Mutex, mpsc};

use kafka_protocol::messages::ProduceRequest;

use super::ORDERS;
use crate::harness::*;

#[test]
fn the_new_leader_is_named_only_once_the_connection_to_the_old_one_has_closed() {
    let (first, second) = (FakeBroker::start(&["orders"]), FakeBroker::start(&["dcb.orders"]));
    let (_release, stalled) = mpsc::channel::<()>();
    let stalled = Mutex::new(stalled);
    first.on(move |_: ProduceRequest, _| {
        stalled.lock().unwrap().recv().map_or(Reply::Close, |()| Reply::Nothing)
    });
    let bridge = Bridge::on_pair(first.bootstrap(), second.bootstrap());
    let bridge = bridge.config("replicas.enabled = false").start();

    let mut old = bridge.wire(Producer);
    old.send(9, &requests::produce(ORDERS, 0, requests::batch(&["in flight"])));
    eventually("the batch is at the broker", || first.count::<ProduceRequest>() == 1);
    assert_eq!(bridge.request("POST", "/api/v1/failover", r#"{"cluster": "dcb"}"#).status, 200);

    assert_eq!(bridge.wire(Producer).topic(ORDERS).error_code, 0);
    old.stream.set_nonblocking(true).unwrap();
    let next = old.stream.peek(&mut [0]).map_err(|error| error.kind());
    assert_ne!(next, Err(ErrorKind::WouldBlock), "the old connection is still open");
    assert_eq!(second.count::<ProduceRequest>(), 0, "only the client may send a batch again");
}
