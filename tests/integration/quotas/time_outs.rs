//! Clients whose requests would time out if each waited for the whole of a pause.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiVersionsRequest, ProduceRequest};
use rdkafka::producer::Producer as _;

use super::*;
use crate::harness::requests::{fetch, idempotent_batch, produce, text};
use crate::harness::{Client, Consumer1, FakeBroker, PATIENCE, Run, eventually, rd, unique};

/// Each has 18 s of its share in flight. With no retries, a time-out would fail a record.
#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn fifty_librdkafka_producers_outlast_their_request_time_out() {
    let bridge = start("limits = { produce_rate = '100 kB/s', max_throttle_wait = '2s' }");
    let settings = [("batch.size", "3500"), ("retries", "0"), ("socket.timeout.ms", "12000")];
    // 1.8 MB, less a second's credit and each producer's last request.
    send_from_fifty(&bridge, &settings, 36, 15.0);
    assert!(bridge.metric("refusals_total", &[("reason", "max_throttle_wait")]) > 0.0);
}

/// Each request costs a pause of up to 25 s, and franz-go waits 20 s for an answer.
#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn fifty_franz_go_producers_outlast_their_request_time_out() {
    let bridge = start("limits.produce_rate = '100 kB/s'");
    let crowd = ["crowd", &bridge.bootstrap(Producer), TOPIC, "50", "2", "50000"];
    Client::Franz.command().args(crowd).run().ok();
    assert_eq!(rd::read_all(&Kafka::shared().bootstrap(), &bridge.real("orders")).len(), 150);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_fetch_within_a_long_pause_gets_an_empty_answer() {
    let bridge = start(
        "quota = [{ client_id = 'wire', consume_rate = '1 kB/s' }, { client_id = 'rdkafka', consume_rate = '10 kB/s' }]",
    );
    let values = ["a", "b"].map(|letter| letter.repeat(100_000));
    for value in &values {
        assert_eq!(bridge.wire(Producer).produce(TOPIC, 0, &[value]), 0);
    }
    let consumer = rd::consumer(&bridge.bootstrap(Consumer1), "slow", &[TOPIC], &[]);
    takes_at_least(8.0, || {
        let mut wire = bridge.wire(Consumer1);
        assert_eq!(wire.fetch(TOPIC, 0, 0).unwrap().len(), 1);
        let empty = wire.call(11, &fetch(TOPIC, 0, 1));
        assert!(empty.responses.is_empty() && empty.error_code == 0 && empty.throttle_time_ms > 0);
        assert!(rd::take(&consumer, 2) == values);
    });
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_transaction_whose_batches_are_sent_back_commits_whole_and_in_order() {
    let bridge = start("limits = { produce_rate = '20 kB/s', max_throttle_wait = '1s' }");
    let settings = [("transactional.id", &*unique("slow")), ("batch.size", "12000")];
    let (producer, values) =
        (rd::producer(&bridge.bootstrap(Producer), &settings), kilobytes("a", 150));
    producer.init_transactions(PATIENCE).unwrap();
    producer.begin_transaction().unwrap();
    rd::send(&producer, TOPIC, &values).unwrap();
    producer.commit_transaction(PATIENCE).unwrap();
    let read = || rd::read_partitions(&Kafka::shared().bootstrap(), &bridge.real("orders"), &[]);
    eventually("the transaction is committed", || read().concat() == values);
    assert!(bridge.metric("refusals_total", &[("reason", "max_throttle_wait")]) > 0.0);
}

#[test]
fn a_batch_that_was_slow_to_arrive_does_not_pass_one_that_was_sent_back() {
    const ATTRIBUTES: usize = 22;
    const TRANSACTIONAL: u8 = 0x10;
    for attributes in [0, TRANSACTIONAL] {
        let broker = FakeBroker::start(&["orders"]);
        let limits = "limits = { produce_rate = '1 kB/s', max_throttle_wait = '100ms' }";
        let mut bridge = Bridge::on(broker.bootstrap()).config(limits).start();
        let mut wire = bridge.wire(Producer);
        wire.call(3, &ApiVersionsRequest::default().with_client_software_name(text("librdkafka")));
        let mut is_taken = |sequence| {
            let mut batch = idempotent_batch(&[[b'x'; 500_000]], 7, 0, sequence).to_vec();
            batch[ATTRIBUTES] |= attributes;
            let response = wire.call(9, &produce(TOPIC, 0, batch.into()));
            match response.responses[0].partition_responses[0].error_code {
                0 => true,
                code if code == ResponseError::NotLeaderOrFollower.code() => false,
                code => panic!("error {code}"),
            }
        };
        assert_eq!([0, 1].map(&mut is_taken), [true, false]);
        bridge.reload("limits.produce_rate = 'unlimited'");
        eventually("the return is over", || {
            // Each probe is a later batch, and the wait between two is a silence.
            std::thread::sleep(Duration::from_millis(100));
            let later = 2 + bridge.metric("refusals_total", &[]) as i32;
            assert!(!is_taken(later));
            bridge.metric("refusals_total", &[("reason", "out_of_turn")]) > 0.0
        });
        assert_eq!([1, 2].map(&mut is_taken), [true, true]);
        assert_eq!(broker.count::<ProduceRequest>(), 3);
    }
}
