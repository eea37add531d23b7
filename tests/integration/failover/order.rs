//! A broker starts a new producer id at any sequence, so the earliest batch has to come first.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ProduceRequest;

use super::producer_ids::{OPEN, new_id, send};
use super::producers::Producers;
use super::{ORDERS, on_shared_pair};
use crate::harness::*;

const AGAIN: i16 = ResponseError::NotLeaderOrFollower.code();
const CORRUPT: i16 = ResponseError::CorruptMessage.code();

fn batch(id: i64, sequence: i32) -> Vec<u8> {
    requests::idempotent_batch(&[sequence.to_string()], id, 0, sequence).to_vec()
}

/// A producer's first batch, which a broker refuses for its checksum.
fn damaged(id: i64) -> Vec<u8> {
    let mut batch = batch(id, 0);
    *batch.iter_mut().nth_back(1).unwrap() ^= 1;
    batch
}

/// The answers to batches that are all in flight at once, on a new connection.
fn pipeline(bridge: &Bridge, range: Range, batches: &[Vec<u8>]) -> Vec<i16> {
    let mut wire = bridge.wire(range);
    for batch in batches {
        wire.send(9, &requests::produce(ORDERS, 0, batch.clone().into()));
    }
    let code =
        |_| wire.receive::<ProduceRequest>(9).1.responses[0].partition_responses[0].error_code;
    batches.iter().map(code).collect()
}

fn start() -> Bridge {
    let bridge = on_shared_pair().config(OPEN).start();
    bridge.wire(Producer).create_topic(ORDERS, 1);
    for range in [Consumer1, Consumer2] {
        eventually("both copies are served", || bridge.wire(range).fetch(ORDERS, 0, 0).is_ok());
    }
    bridge
}

fn log(bridge: &Bridge, range: Range) -> Vec<String> {
    rd::read_partitions(&bridge.bootstrap(range), ORDERS, &[]).concat()
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn after_a_switch_a_batch_that_is_ahead_of_its_turn_is_sent_back() {
    let mut bridge = start();
    let id = new_id(&mut bridge.wire(Producer));
    let sent = |bridge: &Bridge, sequences: &[i32]| {
        pipeline(bridge, Producer, &sequences.iter().map(|n| batch(id, *n)).collect::<Vec<_>>())
    };
    assert_eq!(sent(&bridge, &[0, 1]), [0, 0]);

    bridge.fail_over("dcb");
    assert_eq!(sent(&bridge, &[3, 4]), [AGAIN, AGAIN], "2 was lost with its connection");
    assert_eq!(sent(&bridge, &[2, 3, 4]), [0, 0, 0]);
    assert_eq!(bridge.metric("refusals_total", &[("reason", "out_of_turn")]), 2.0);

    bridge.fail_over("dca");
    assert_eq!(sent(&bridge, &[5, 6]), [0, 0], "it follows the last acknowledgement");

    bridge.stop().ok();
    bridge.restart();
    assert_eq!(sent(&bridge, &[7]), [0], "a restart is no switch");

    bridge.stop().ok();
    bridge.restart();
    bridge.fail_over("dcb");
    assert_eq!(sent(&bridge, &[8, 9, 8, 9]), [AGAIN, AGAIN, 0, 0], "it is unknown, but a retry");

    assert_eq!(log(&bridge, Consumer1), ["0", "1", "5", "6", "7"]);
    assert_eq!(log(&bridge, Consumer2), ["2", "3", "4", "8", "9"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn nothing_passes_a_first_batch_that_the_broker_refuses() {
    let bridge = start();
    let with_a_failure = |range| {
        let id = new_id(&mut bridge.wire(range));
        (id, pipeline(&bridge, range, &[damaged(id), batch(id, 1), batch(id, 0), batch(id, 1)]))
    };
    let too_late = ResponseError::OutOfOrderSequenceNumber.code();
    assert_eq!(with_a_failure(Consumer2).1, [CORRUPT, 0, too_late, 0], "as Kafka does alone");

    let (id, answers) = with_a_failure(Producer);
    assert_eq!(answers, [CORRUPT, AGAIN, 0, 0]);
    assert_eq!(send(&bridge, Producer, id, 5, "after a real gap"), too_late);
    assert_eq!(log(&bridge, Consumer1), ["0", "1"]);
}

/// When a leader moves, librdkafka can send its next batch to the new one before it has queued the
/// refused one again.
#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn nothing_passes_a_refused_first_batch_on_another_connection() {
    let bridge = start();
    let id = new_id(&mut bridge.wire(Producer));
    let sent = |batches: &[Vec<u8>]| pipeline(&bridge, Producer, batches);
    assert_eq!(sent(&[damaged(id)]), [CORRUPT]);
    assert_eq!(sent(&[batch(id, 1)]), [AGAIN]);
    assert_eq!(sent(&[batch(id, 2)]), [AGAIN], "nor one that was sent back");
    assert_eq!(sent(&[batch(id, 0), batch(id, 1), batch(id, 2)]), [0, 0, 0]);
    assert_eq!(log(&bridge, Consumer1), ["0", "1", "2"]);

    let gap = ResponseError::OutOfOrderSequenceNumber.code();
    assert_eq!(sent(&[batch(id, 5)]), [gap], "from here on the broker keeps the order");
}

/// The first batch may have gone to another replica, or have been lost on its way.
#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_later_batch_of_a_producer_that_the_bridge_has_never_seen_is_sent_back() {
    let mut bridge = start();
    let id = new_id(&mut bridge.wire(Producer));
    assert_eq!(pipeline(&bridge, Producer, &[batch(id, 1)]), [AGAIN]);
    assert_eq!(pipeline(&bridge, Producer, &[batch(id, 0), batch(id, 1)]), [0, 0]);

    // The producer is idle through a switch and a restart, and its batch 2 is lost on the way.
    bridge.fail_over("dcb");
    bridge.restart();
    assert_eq!(pipeline(&bridge, Producer, &[batch(id, 3)]), [AGAIN]);
    assert_eq!(
        pipeline(&bridge, Producer, &[2, 3, 2, 3].map(|n| batch(id, n))),
        [AGAIN, AGAIN, 0, 0]
    );
    assert_eq!([Consumer1, Consumer2].map(|range| log(&bridge, range)), [["0", "1"], ["2", "3"]]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_batch_whose_acknowledgement_was_lost_at_a_switch_is_stored_behind_the_next() {
    let bridge = start();
    let id = new_id(&mut bridge.wire(Producer));
    assert_eq!(pipeline(&bridge, Producer, &[batch(id, 0), batch(id, 1)]), [0, 0]);
    bridge.fail_over("dcb");
    assert_eq!(pipeline(&bridge, Producer, &[2, 1].map(|n| batch(id, n))), [0, AGAIN]);
    assert_eq!(pipeline(&bridge, Producer, &[1, 3].map(|n| batch(id, n))), [0, 0]);
    assert_eq!(log(&bridge, Consumer2), ["2", "1", "3"]);
}

/// Kafka 4.5 is not released, so a scripted broker has its rule. The test above shows that real
/// Kafka stores a batch with no producer id.
#[test]
fn an_empty_partition_that_takes_only_sequence_zero_gets_one_batch_with_no_producer_id() {
    use kafka_protocol::messages::describe_producers_response::*;
    use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};

    let (broker, is_empty) = (FakeBroker::start(&["t"]), std::sync::Mutex::new(true));
    let header =
        |request: &ProduceRequest| request.topic_data[0].partition_data[0].records.clone().unwrap();
    broker.on(move |request: ProduceRequest, _| {
        let (batch, mut is_empty) = (header(&request), is_empty.lock().unwrap());
        *is_empty &= batch[43..51] != [0xff; 8] && batch[53..57] != [0; 4];
        let Reply::With(mut response) = FakeBroker::acknowledge(request) else { panic!() };
        response.responses[0].partition_responses[0].error_code = if *is_empty { 45 } else { 0 };
        Reply::With(response)
    });
    let bridge = Bridge::on(broker.bootstrap()).aliases(&[("orders", "t")]).start();
    let answers = pipeline(&bridge, Producer, &vec![batch(1, 5); 17]);
    assert_eq!(answers[16], ResponseError::OutOfOrderSequenceNumber.code(), "{answers:?}");
    bridge.wait_for_log(&["write one record to each empty partition"]);

    broker.on(|_: DescribeProducersRequest, _| {
        let topic = TopicResponse::default().with_name(requests::name("t"));
        let topics = vec![topic.with_partitions(vec![PartitionResponse::default()])];
        Reply::With(DescribeProducersResponse::default().with_topics(topics))
    });
    assert_eq!(
        pipeline(&bridge, Producer, &[5, 5, 5, 6].map(|n| batch(2, n))),
        [AGAIN, AGAIN, 0, 0]
    );
    let sent = broker.received::<ProduceRequest>();
    assert_eq!(sent.iter().filter(|(_, request)| header(request)[43..51] == [0xff; 8]).count(), 1);
}

/// A bridge with an empty disk has seen no acknowledgement, so it asks the partition's leader.
#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn real_producers_keep_their_order_through_a_bridge_that_does_not_know_them() {
    let mut bridge = on_shared_pair().start();
    bridge.wire(Producer).create_topic(ORDERS, 3);
    let mut producers = Producers::start(&bridge.bootstrap(Producer), ORDERS);
    producers.across(|| drop(bridge.fail_over("dcb")));
    producers.across(|| {
        bridge.kill();
        std::fs::remove_dir_all(bridge.path("state")).unwrap();
        bridge.restart();
    });

    for code in ["dca", "dcb", "dca"] {
        producers.across(|| drop(bridge.fail_over(code)));
    }
    producers.settle(|| {
        [Consumer1, Consumer2].map(|r| rd::read_partitions(&bridge.bootstrap(r), ORDERS, &[]))
    });
}
