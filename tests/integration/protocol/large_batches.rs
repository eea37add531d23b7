//! Batches that are large enough to stay in the kernel, on real Kafka.

use std::io::Write;

use crate::harness::{Bridge, Consumer1, Kafka, ORDERS, Producer, eventually, rd, requests};

fn noise(len: usize) -> String {
    let mut random = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| random.alphanumeric()).collect()
}

fn pipe_ends(bridge: &Bridge) -> usize {
    let all = std::fs::read_dir(format!("/proc/{}/fd", bridge.process().pid())).unwrap().flatten();

    all.flat_map(|fd| fd.path().read_link())
        .filter(|target| target.to_string_lossy().starts_with("pipe:"))
        .count()
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn large_batches_pass_whole_on_a_pair_and_one_over_a_limit_stores_nothing() {
    let kafka = Kafka::shared();
    let bridge = Bridge::on_pair(kafka.bootstrap(), Kafka::shared_old().bootstrap())
        .isolated()
        .unthrottled();
    let bridge = bridge.config("limits.max_message_size = '500 kB'").start();
    bridge.wire(Producer).create_topic(ORDERS, 1);
    // A batch that is sent again would be counted again.
    kafka.wait_until_served(&bridge.real("orders"));
    let values = [70_000, 100, 300_000, 490_000].map(noise);
    let producer = rd::producer(&bridge.bootstrap(Producer), &[("enable.idempotence", "true")]);
    values.iter().for_each(|value| rd::send(&producer, ORDERS, &[value]).unwrap());

    let mut wire = bridge.wire(Producer).leader(ORDERS, 0);
    let mut request = requests::produce("snc.acme.other", 0, requests::batch(&[noise(600_000)]));
    request
        .topic_data
        .extend(requests::produce(ORDERS, 0, requests::batch(&[&values[2]])).topic_data);
    let answers = wire.call(9, &request).responses;
    assert_eq!(
        Vec::from_iter(answers.iter().map(|own| own.partition_responses[0].error_code)),
        [0, 10]
    );

    let expected = [&values[..], &values[2..3]].concat();
    let checked = [("check.crcs", "true")];
    assert!(
        rd::read_partitions(&kafka.bootstrap(), &bridge.real("orders"), &checked).concat()
            == expected
    );
    assert!(
        rd::read_partitions(&bridge.bootstrap(Consumer1), ORDERS, &checked).concat() == expected
    );
    assert_eq!(bridge.metric("topic_records_total", &[("direction", "produce")]), 5.0);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn clients_that_stall_in_a_large_batch_store_nothing_and_hold_up_nobody() {
    let kafka = Kafka::shared();
    let mut bridge = Bridge::on(kafka.bootstrap()).isolated().unthrottled().start();
    bridge.wire(Producer).create_topic(ORDERS, 1);
    let before = pipe_ends(&bridge);
    let stall = |_| {
        let mut wire = bridge.wire(Producer).leader(ORDERS, 0);
        let frame =
            wire.encode(9, &requests::produce(ORDERS, 0, requests::batch(&[noise(200_000)])));
        wire.stream.write_all(&frame[..150_000]).unwrap();
        wire
    };
    // More than there are pipes.
    let stalled = Vec::from_iter((0..40).map(stall));
    eventually("the records are in pipes", || pipe_ends(&bridge) >= before + 16);
    let value = [noise(400_000)];
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &value);
    drop(stalled);
    eventually("the pipes are closed", || pipe_ends(&bridge) == before);
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &value);
    assert!(
        rd::read_all(&kafka.bootstrap(), &bridge.real("orders")) == [value.clone(), value].concat()
    );
    let _stalled = stall(0);
    bridge.stop().ok();
}
