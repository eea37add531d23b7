//! Kafka Streams and Connect run across a move.

use super::*;

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_streams_job_counts_every_word_across_a_move() {
    let (bridge, state) = (bridge_on(Kafka::shared(), &[2, 2, 1]).start(), scratch_dir());
    let bootstrap = bridge.bootstrap(Producer);
    let mut java = Release::Current.java("clients.WordCount");
    java.args([&bootstrap, "snc.acme.words", ORDERS, "snc.acme.v2"])
        .arg(state.path())
        .arg("at_least_once");
    let mut job = Process::spawn(java.arg("statestore.cache.max.bytes=0"));
    for (count, number) in [(1, 1), (2, 0), (3, 0)] {
        rd::produce(&bootstrap, ORDERS, &["to be", "or not"]);
        bridge.move_to(number);
        eventually("the words are counted", || {
            let counts = rd::read_all(&Kafka::shared().bootstrap(), &bridge.version(2));
            assert!(
                job.is_running() && !counts.iter().any(|one| one.ends_with("=4")),
                "{counts:?}"
            );
            ["be", "not"].iter().all(|word| counts.contains(&format!("{word}={count}")))
        });
    }
    job.wait().ok();
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_connect_sink_gets_every_record_once_across_a_move() {
    let bridge = bridge_on(Kafka::shared(), &[2, 2]).start();
    let (mut worker, _rest) = bridge.connect_sink(Consumer1, Consumer1, ORDERS);
    let mut load = Load::rdkafka(&bridge.bootstrap(Producer), ORDERS, "n");
    worker.wait_for(&format!("{ORDERS} n-0\n"));
    bridge.move_to(1);
    load.wait_for_more(100);
    let count = load.finish().len();
    eventually("the sink has all", || worker.stdout().lines().count() >= count);
    worker.signal("TERM");
    let mut values = Vec::from_iter(
        worker.wait().stdout.lines().map(|line| line.split_once(' ').unwrap().1.to_owned()),
    );
    values.sort();
    assert_eq!(values, numbered("n", count));
    assert_eq!(bridge.wire(Consumer1).committed("connect-out", ORDERS), count as i64);
}
