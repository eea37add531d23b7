//! Replies keep the order of their requests, whoever makes them.

use std::io::Write;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::*;

use crate::harness::*;

fn produce(topic: &str, acks: i16, value: &str) -> ProduceRequest {
    requests::produce(topic, 0, requests::batch(&[value])).with_acks(acks)
}

#[test]
fn a_hundred_thousand_requests_with_and_without_acks_get_matching_replies() {
    let broker = FakeBroker::start(&["orders"]);
    let bridge = Bridge::on(broker.bootstrap()).unthrottled().start();
    let mut client = bridge.wire(Producer);
    let mut sender = Wire::over(client.stream.try_clone().unwrap());
    let is_acked = |n: &i32| n.count_ones() % 2 == 1;
    let batch = requests::batch(&["x"]);
    // The partition comes back in the reply, which ties its body to the request.
    let request = |n| requests::produce(ORDERS, n, batch.clone()).with_acks(is_acked(&n).into());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            sender.next_id = 0;
            for first in (0..100_000).step_by(1000) {
                let frames = (first..first + 1000).flat_map(|n| sender.encode(9, &request(n)));
                let bytes: Vec<u8> = frames.collect();
                sender.stream.write_all(&bytes).unwrap();
            }
        });
        for n in (0..100_000).filter(is_acked) {
            let (id, reply) = client.receive::<ProduceRequest>(9);
            assert_eq!((id, reply.responses[0].partition_responses[0].index), (n, n));
        }
    });
    // A slot left in the queue would block this reply.
    assert_eq!(client.produce(ORDERS, 0, &["last"]), 0);
    assert_eq!(broker.count::<ProduceRequest>(), 100_001);
}

#[test]
fn a_refused_produce_without_acks_closes_the_connection_in_silence() {
    let broker = FakeBroker::start(&["orders"]);
    let bridge = Bridge::on(broker.bootstrap()).start();
    let mut client = bridge.wire(Producer);
    client.send(9, &produce("foreign", 0, "lost"));
    client.expect_closed();
    assert_eq!(broker.count::<ProduceRequest>(), 0);

    let mut mixed = produce("foreign", 0, "lost");
    mixed.topic_data.extend(produce(ORDERS, 0, "kept").topic_data);
    let mut client = bridge.wire(Producer);
    client.send(9, &mixed);
    client.expect_closed();
    eventually("the rest arrives", || broker.count::<ProduceRequest>() == 1);
    let topics = &broker.received::<ProduceRequest>()[0].1.topic_data;
    assert_eq!(Vec::from_iter(topics.iter().map(|topic| topic.name.as_str())), ["orders"]);
}

/// Has the broker hold each Fetch until it is given a go.
fn hold_fetches(broker: &FakeBroker) -> mpsc::Sender<()> {
    let (go, held) = mpsc::channel();
    let held = Mutex::new(held);
    broker.on(move |request, _| match held.lock().unwrap().recv() {
        Ok(()) => Reply::With(FakeBroker::fetched(request, requests::batch(&["slow"]))),
        Err(_) => Reply::Close,
    });
    go
}

#[test]
fn the_bridges_own_answer_waits_for_a_slow_fetch_before_it() {
    let broker = FakeBroker::start(&["orders"]);
    let go = hold_fetches(&broker);
    let bridge = Bridge::on(broker.bootstrap()).start();
    let mut client = bridge.wire(Producer);
    let slow = client.send(11, &requests::fetch(ORDERS, 0, 0));
    let refused = client.send(9, &produce("foreign", 1, "no"));
    eventually("the bridge has its answer", || bridge.metric("refusals_total", &[]) == 1.0);
    go.send(()).unwrap();

    assert_eq!(client.receive::<FetchRequest>(11).0, slow);
    let (id, reply) = client.receive::<ProduceRequest>(9);
    let code = reply.responses[0].partition_responses[0].error_code;
    assert_eq!((id, code), (refused, E::TopicAuthorizationFailed.code()));
}

#[test]
fn pending_replies_arrive_before_a_close() {
    let broker = FakeBroker::start(&["orders"]);
    let go = hold_fetches(&broker);
    let bridge = Bridge::on(broker.bootstrap()).start();
    let mut client = bridge.wire(Producer);
    let pending = [(); 5].map(|()| client.send(11, &requests::fetch(ORDERS, 0, 0)));
    client.send(9, &produce("foreign", 0, "closes"));
    // Closing a socket with unread bytes resets it, which would take the replies along.
    client.send(9, &produce(ORDERS, 1, &"never read".repeat(10_000)));
    eventually("the bridge has decided to close", || bridge.metric("refusals_total", &[]) == 1.0);
    pending.iter().for_each(|_| go.send(()).unwrap());

    assert_eq!(pending.map(|_| client.receive::<FetchRequest>(11).0), pending);
    client.expect_closed();
    assert_eq!(broker.count::<ProduceRequest>(), 0);
}

#[test]
fn look_ups_put_no_frame_on_the_clients_connection() {
    let broker = FakeBroker::start(&[]);
    let bridge = Bridge::on(broker.bootstrap()).start();
    let mut client = bridge.wire(Producer);
    let ids = [i32::MIN, -1, 0, 1, i32::MAX - 7, i32::MAX - 1, i32::MAX];
    // Each id is one that the bridge must look up.
    let topics = ids.map(|id| format!("new{id}"));
    broker.set_topics(&topics.each_ref().map(String::as_str));
    for (id, topic) in ids.iter().zip(&topics) {
        client.next_id = *id;
        client.send(16, &requests::fetch_by_id(FakeBroker::topic_id("absent"), 0, 0));
        client.next_id = *id;
        client.send(16, &requests::fetch_by_id(FakeBroker::topic_id(topic), 0, 0));
    }
    for expected in ids.iter().flat_map(|id| [(*id, E::UnknownTopicId.code()), (*id, 0)]) {
        let (id, reply) = client.receive::<FetchRequest>(16);
        assert_eq!((id, reply.responses[0].partitions[0].error_code), expected);
    }
    assert_eq!(client.topics().len(), ids.len());
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_produce_succeeds_after_the_broker_has_closed_an_idle_connection() {
    // A connection that waits for an answer is idle too, and a new broker's first ones are slow.
    let kafka = Kafka::builder().properties("connections.max.idle.ms=10000").start();
    let stage = Stage::on(&kafka);
    let producer = rd::producer(&stage.bootstrap(), &[("enable.idempotence", "true")]);
    rd::send(&producer, INCIDENTS, &["before"]).unwrap();

    // The close is passed on, so that the client knows before it sends.
    let mut later = stage.bridge.wire(Producer);
    later.metadata();
    later.expect_closed();
    within(Duration::from_secs(60), "the producer's connection is closed too", || {
        let closed = [("reason", "broker_closed")];
        (stage.bridge.metric("connections_closed_total", &closed) >= 2.0).then_some(())
    });
    rd::send(&producer, INCIDENTS, &["after"]).unwrap();
    assert_eq!(stage.stored(INCIDENTS), ["after", "before"]);
}
