//! Producers and groups of every kind run through five moves.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use rdkafka::consumer::BaseConsumer;

use super::*;
use crate::failover::drill::{balance, step};
use crate::failover::on_shared_pair;

/// The last has more partitions.
const PARTITIONS: [i32; 4] = [2, 2, 2, 3];
const MOVES: [usize; 5] = [1, 2, 0, 1, 3];

struct Drill {
    bootstrap: String,
    loads: Vec<Load>,
    readers: Vec<(&'static str, Reader)>,
    /// It reads a little at each step, and so stays in old segments.
    lagging: (BaseConsumer, Vec<String>),
}

impl Drill {
    fn start(at: &str, has_kip_848: bool) -> Self {
        // A member that has read something has its position.
        let mut readers = vec![
            ("Java", Reader::java(at, ORDERS, "java", &["auto.offset.reset=earliest"])),
            (
                "librdkafka",
                Reader::rdkafka(at, ORDERS, "rdkafka", &[("auto.offset.reset", "earliest")]),
            ),
            ("franz-go", Reader::program(Client::Franz, [at, ORDERS, "franz"], &[])),
        ];
        let newer = ["auto.offset.reset=earliest", "group.protocol=consumer"];
        readers
            .extend(has_kip_848.then(|| ("KIP-848", Reader::java(at, ORDERS, "kip-848", &newer))));
        let short_queue = [
            ("queued.min.messages", "1"),
            ("max.partition.fetch.bytes", "1000"),
            ("fetch.queue.backoff.ms", "10"),
        ];
        let lagging = (rd::consumer(at, "lagging", &[ORDERS], &short_queue), Vec::new());
        let loads = vec![
            Load::java(at, ORDERS, "java"),
            Load::rdkafka(at, ORDERS, "rd"),
            Load::franz(at, ORDERS, "go"),
        ];
        let mut drill = Self { bootstrap: at.into(), loads, readers, lagging };
        drill.go_on();
        drill
    }

    fn go_on(&mut self) {
        self.loads.iter_mut().for_each(|load| load.wait_for_more(100));
        let latest = Vec::from_iter(self.loads.iter_mut().filter_map(|load| load.acked().pop()));
        self.await_reading(&latest);
        self.lag_less(100);
    }

    fn lag_less(&mut self, count: usize) {
        let records = rd::take_records(&self.lagging.0, count);
        self.lagging.1.extend(records.into_iter().map(|(_, value)| value));
    }

    fn await_reading(&mut self, values: &[String]) {
        for (kind, reader) in &mut self.readers {
            eventually(&format!("{kind} has read on"), || {
                let read = HashSet::<_>::from_iter(reader.values());
                values.iter().all(|value| read.contains(value))
            });
        }
    }

    /// `stored` is what the clusters' own topics hold. `repeats` is how many may be there twice.
    fn settle(mut self, repeats: usize, stored: impl FnOnce() -> Vec<String>) {
        let mut acked =
            Vec::from_iter(std::mem::take(&mut self.loads).into_iter().flat_map(Load::finish));
        acked.sort();
        let mut stored = stored();
        stored.sort();
        stored.dedup();
        assert!(stored == acked, "{} are stored, of {}", stored.len(), acked.len());

        // A consumer that starts now sees each producer's records in order, in each partition.
        let logs = rd::read_partitions(&self.bootstrap, ORDERS, &[]);
        let mut places = HashMap::new();
        for (partition, log) in logs.iter().enumerate() {
            let mut last = HashMap::new();
            for (position, value) in log
                .iter()
                .enumerate()
                .filter(|(_, value)| !places.contains_key(value))
                .collect::<Vec<_>>()
            {
                let (producer, number) = value.split_once('-').unwrap();
                if places.insert(value, (partition, position)).is_none() {
                    let number: u64 = number.parse().unwrap();
                    // Two twins' sequences share a log of the unified range.
                    assert!(
                        last.insert(producer, number) < Some(number) || logs.len() > 3,
                        "{value} is out of order"
                    );
                }
            }
        }
        assert!(
            acked.iter().all(|value| places.contains_key(value)),
            "the name does not show every record"
        );
        assert!(
            logs.concat().len() <= acked.len() + repeats,
            "{} for {}",
            logs.concat().len(),
            acked.len()
        );

        self.await_reading(&acked);
        eventually("the lagging group has read all", || {
            let message = std::iter::from_fn(|| self.lagging.0.poll(Duration::from_millis(200)));
            self.lagging.1.extend(
                message.flatten().map(|m| {
                    rdkafka::Message::payload_view::<str>(&m).unwrap().unwrap().to_owned()
                }),
            );
            HashSet::<_>::from_iter(&self.lagging.1).len() == acked.len()
        });
        let readers = self.readers.iter_mut().map(|(kind, reader)| (*kind, reader.values()));
        for (kind, values) in readers.chain([("the lagging group", self.lagging.1.clone())]) {
            let (mut seen, mut last) = (HashSet::new(), HashMap::new());
            let producer_first_reads = values.iter().filter(|value| seen.insert(*value));
            let is_in_order = producer_first_reads.map(|value| (value, places[value])).all(
                |(value, (partition, position))| {
                    last.insert((partition, value.split('-').next()), position) < Some(position)
                },
            );
            assert!(is_in_order || repeats > 0, "{kind} has read out of order");
            println!("{kind}: {} records, {} repeats", acked.len(), values.len() - acked.len());
        }
    }
}

fn stored_on(kafka: &Kafka, bridge: &Bridge, prefix: &str) -> Vec<String> {
    let topics = (0..PARTITIONS.len()).map(|number| format!("{prefix}{}", bridge.version(number)));
    topics.flat_map(|topic| rd::read_all(&kafka.bootstrap(), &topic)).collect()
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn five_moves_skip_nothing_repeat_nothing_and_keep_the_order() {
    let _turn = Turn::take();
    let bridge = bridge_on(Kafka::shared(), &PARTITIONS).start();
    let mut drill = Drill::start(&bridge.bootstrap(Producer), true);
    for number in MOVES {
        step(&format!("a move to v{number}"));
        bridge.move_to(number);
        drill.go_on();
    }
    drill.settle(0, || stored_on(Kafka::shared(), &bridge, ""));
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_bridge_that_is_killed_at_any_step_and_loses_its_disk_completes_the_move() {
    let _turn = Turn::take();
    let mut bridge = bridge_on(Kafka::shared(), &PARTITIONS).start();
    let mut drill = Drill::start(&bridge.bootstrap(Producer), true);
    let changes = |bridge: &Bridge| bridge.log().matches("aliases changed").count();
    for (number, when) in
        MOVES.into_iter().zip(["edited", "bound", "bound, and again in the cut", "cut", "edited"])
    {
        step(&format!("a move to v{number}, killed once it is {when}"));
        let before = changes(&bridge);
        bridge.point_at(number);
        match when {
            "edited" => {}
            "cut" => bridge.wait_until_at(number),
            _ => eventually("the binding has changed", || changes(&bridge) > before),
        }
        // A new process waits out the lease of the one before it, and is killed meanwhile.
        for _ in 0..1 + usize::from(when.contains("again")) {
            bridge.kill();
            std::fs::remove_dir_all(bridge.path("state")).unwrap();
            bridge.restart();
        }
        bridge.wait_until_at(number);
        drill.go_on();
    }
    drill.settle(500, || stored_on(Kafka::shared(), &bridge, ""));
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_frozen_replica_acknowledges_nothing_behind_the_cut() {
    let _turn = Turn::take();
    let one = bridge_on(Kafka::shared(), &PARTITIONS).config("listen.bind = '127.0.0.2'").start();
    let two = Bridge::on("a:1").like(&one).ports_of(&one).config("listen.bind = '127.0.0.3'");
    two.point_at(0);
    let two = two.start();
    let _balancer = balance(&[&one, &two]);
    eventually("both know each other", || one.get("/api/v1/status").json()["replicas"] == 2);
    let mut drill = Drill::start(&one.bootstrap(Producer), true);
    for (index, number) in MOVES.into_iter().enumerate() {
        let (mover, other) = if index % 2 == 0 { (&one, &two) } else { (&two, &one) };
        step(&format!("a move to v{number}"));
        let is_frozen = [1, 2].contains(&index);
        is_frozen.then(|| other.signal("STOP"));
        mover.move_to(number);
        other.signal("CONT");
        other.wait_until_at(number);
        other.point_at(number);
        drill.go_on();
    }
    drill.settle(500, || stored_on(Kafka::shared(), &one, ""));
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn both_clusters_of_a_pair_move_under_the_unified_range() {
    let _turn = Turn::take();
    let bridge = with_topics(on_shared_pair().unified(), Kafka::shared(), &PARTITIONS).start();
    Kafka::shared_old().wire().wait_for_topic(&format!("dcb.{}", bridge.version(0)));
    let mut drill = Drill::start(&bridge.bootstrap(Unified), false);
    for (index, number) in MOVES.into_iter().enumerate() {
        step(&format!("a move to v{number}"));
        bridge.move_to(number);
        drill.go_on();
        if let Some((_, code)) = [(0, "dcb"), (2, "dca")].iter().find(|(after, _)| *after == index)
        {
            bridge.fail_over(code);
            drill.go_on();
        }
    }
    drill.settle(100, || {
        let stored = [
            stored_on(Kafka::shared(), &bridge, ""),
            stored_on(Kafka::shared_old(), &bridge, "dcb."),
        ];
        for (range, own) in [Consumer1, Consumer2].into_iter().zip(&stored) {
            assert_eq!(rd::read_all(&bridge.bootstrap(range), ORDERS).len(), own.len());
        }
        stored.concat()
    });
}
