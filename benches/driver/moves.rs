//! The pause of a continuous move, and what a moved topic costs afterwards. On real Kafka.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::cost::{CONNECTIONS, ROUNDS, judge};
use crate::generator::{Clients, RUN};
use crate::harness::*;
use crate::machine::{self, PROXY_CORE};
use crate::proxies::BRIDGE_SETTINGS;
use crate::report::{Samples, interleave, table, verdict};
use crate::workload::Workload;

const MOVES: usize = 6;

fn start(kafka: &Kafka, state_topic: &str) -> Bridge {
    let bridge = Bridge::on(kafka.bootstrap()).config(BRIDGE_SETTINGS);
    let shares = format!("replicas = {{ enabled = true, topic = '{state_topic}' }}");
    bridge.config(&shares).config("listen.threads = 1").start()
}

fn point(bridge: &Bridge, name: &str, topic: &str) {
    let printed = bridge
        .command(&["alias", "set", name, topic, "--continuous", "--config", "bridge.toml"])
        .run()
        .ok();
    assert!(printed.contains("has applied it"), "{printed}");
}

pub fn run() {
    machine::take_both_cores();
    let kafka = Kafka::builder().start();
    pause(&kafka);
    cost(&kafka);
}

fn pause(kafka: &Kafka) {
    const KINDS: [&str; 7] = [
        "Java producer",
        "librdkafka producer",
        "franz-go producer",
        "Java group",
        "Java group, KIP-848",
        "librdkafka group",
        "franz-go group",
    ];
    let (one, two) = (start(kafka, "__pause"), start(kafka, "__pause"));
    ["a", "b"].iter().for_each(|topic| kafka.create_topic(topic, 3));
    point(&one, "orders", "a");
    let (at, other) = (&one.bootstrap(Producer), &two.bootstrap(Producer));
    let mut loads = [
        Load::java(at, ORDERS, "java"),
        Load::rdkafka(other, ORDERS, "rd"),
        Load::franz(other, ORDERS, "go"),
    ];
    let mut readers = [
        Reader::java(other, ORDERS, "java", &[]),
        Reader::java(at, ORDERS, "kip-848", &["group.protocol=consumer"]),
        Reader::rdkafka(at, ORDERS, "rdkafka", &[]),
        Reader::program(Client::Franz, [at, ORDERS, "franz"], &[]),
    ];
    let mut counts = || {
        let written = loads.iter_mut().map(|load| load.acked().len());
        Vec::from_iter(written.chain(readers.iter_mut().map(|reader| reader.values().len())))
    };
    eventually("all are at work", || counts().iter().all(|count| *count > 100));

    let mut gaps: [Samples; 7] = Default::default();
    for topic in ["b", "a"].into_iter().cycle().take(MOVES) {
        let start = Instant::now();
        let mut seen =
            Vec::from_iter(counts().into_iter().map(|count| (count, start, Duration::ZERO)));
        std::thread::scope(|scope| {
            scope.spawn(|| point(&one, "orders", topic));
            while start.elapsed() < Duration::from_secs(8) {
                sleep(Duration::from_millis(50));
                for ((known, at, longest), count) in seen.iter_mut().zip(counts()) {
                    *longest = at.elapsed().max(*longest);
                    *at =
                        if std::mem::replace(known, count) < count { Instant::now() } else { *at };
                }
            }
        });
        gaps.iter_mut().zip(seen).for_each(|(gaps, (.., gap))| gaps.0.push(gap.as_secs_f64()));
    }
    table("Pause at a move (s)", "Client | Without a record | Target");
    for (kind, gap) in KINDS.iter().zip(gaps) {
        println!("| {kind} | {} | {} |", gap.with_range(), verdict("under 2", gap.median() < 2.0));
    }
}

fn cost(kafka: &Kafka) {
    let bridge = start(kafka, "__cost");
    machine::pin(bridge.process().pid(), PROXY_CORE);
    machine::take_one_core();
    table("CPU time after a move (s/GB)", "Load | Plain | Moved | Moved ÷ plain | Target");
    for (label, size) in [("1 MB", 1_000_000), ("16 KB", 16_000)] {
        let [plain, moved] = ["plain", "moved"].map(|kind| format!("{kind}{size}"));

        let real = [format!("prod.{plain}"), format!("prod.{moved}"), format!("{moved}.v2")];
        real.iter().for_each(|topic| kafka.create_topic(topic, 1));
        let names = [&plain, &moved].map(|short| format!("snc.acme.{short}"));
        rd::produce(&bridge.bootstrap(Producer), &names[1], &["old"]);
        point(&bridge, &moved, &real[2]);
        let value = "x".repeat(size - 70);
        names
            .iter()
            .for_each(|name| assert_eq!(bridge.wire(Producer).produce(name, 0, &[&value]), 0));

        let fetches = [0, 1].map(|n| Workload::fetch_at(&names[n], 0, n as i64));
        let produces = names.each_ref().map(|name| Workload::produce_to(name, &value));
        for (api, workloads) in [("Fetch", fetches), ("Produce", produces)] {
            let address = bridge.address(Producer, 1).parse().unwrap();
            let mut clients = workloads.map(|load| {
                Clients::connect(address, None, &load.per(label, size as f64 / 1e9), CONNECTIONS)
            });
            clients.iter_mut().for_each(|clients| _ = clients.run(CONNECTIONS, 2 * RUN));
            let [plain, moved] =
                interleave(ROUNDS, |n| clients[n].cost(CONNECTIONS, bridge.process()));
            println!("| {api}, {label} | {plain} | {moved} | {} |", judge(&moved, &plain, 1.1));
        }
    }
}
