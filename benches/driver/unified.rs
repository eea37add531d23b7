//! What the unified range costs, and how soon a group reads again after a switch. On real Kafka.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::cost::{CONNECTIONS, ROUNDS, judge};
use crate::generator::{Clients, RUN};
use crate::harness::*;
use crate::machine::{self, PROXY_CORE};
use crate::proxies::BRIDGE_SETTINGS;
use crate::report::{Samples, interleave, table, verdict};
use crate::workload::Workload;

const TOPIC: &str = "snc.acme.orders";
/// Kafka's own, in place of the tests' quick one.
const DEFAULT_TIMERS: &str = "group.initial.rebalance.delay.ms=3000";
/// The default of `failover.after`.
const AFTER: f64 = 10.0;

fn start(config: &str) -> ([Kafka; 2], Bridge) {
    let clusters = [1, 2].map(|id| Kafka::builder().ids(&[id]).properties(DEFAULT_TIMERS).start());
    let bridge = Bridge::on_pair(clusters[0].bootstrap(), clusters[1].bootstrap()).unified();
    let bridge = bridge.config(BRIDGE_SETTINGS).config(config).start();
    bridge.wire(Unified).create_topic(TOPIC, 3);
    clusters[1].wire().wait_for_topic("dcb.prod.orders");
    (clusters, bridge)
}

pub fn side_reads() {
    machine::take_one_core();
    let (clusters, bridge) = start("listen.threads = 1");
    machine::pin(bridge.process().pid(), PROXY_CORE);
    table(
        "CPU time on the unified range (s/GB)",
        "Fetch | consumer1 | Near twin | ÷ consumer1 | Target | Far twin | ÷ consumer1 | Target",
    );
    for (label, size) in [("1 MB", 1_000_000), ("16 KB", 16_000)] {
        let (short, value) = (format!("t{size}"), "x".repeat(size - 70));
        let topic = format!("snc.acme.{short}");
        for (kafka, prefix) in clusters.iter().zip(["", "dcb."]) {
            let real = format!("{prefix}prod.{short}");
            kafka.wire().create_served_topic(&real, 1);
            assert_eq!(kafka.wire().produce(&real, 0, &[&value]), 0);
        }
        bridge.wire(Unified).wait_for_topic(&topic);
        eventually("the far twin is watched", || {
            bridge.wire(Unified).fetch(&topic, 1, 0).is_ok_and(|all| !all.is_empty())
        });
        let mut clients = [(Consumer1, 0), (Unified, 0), (Unified, 1)].map(|(range, partition)| {
            let workload = Workload::fetch_at(&topic, partition, 0).per(label, size as f64 / 1e9);
            Clients::connect(
                bridge.address(range, 1).parse().unwrap(),
                None,
                &workload,
                CONNECTIONS,
            )
        });
        clients.iter_mut().for_each(|clients| _ = clients.run(CONNECTIONS, 5 * RUN));
        let [plain, near, far] =
            interleave(ROUNDS, |n| clients[n].cost(CONNECTIONS, bridge.process()));
        println!(
            "| {label} | {plain} | {near} | {} | {far} | {} |",
            judge(&near, &plain, 1.15),
            judge(&far, &plain, 2.0)
        );
    }
    machine::take_both_cores();
    idle_consumers(&bridge);
}

fn idle_consumers(bridge: &Bridge) {
    const WINDOW: Duration = Duration::from_secs(20);
    let mut readers = Vec::new();
    let [one, many] = [1, 200].map(|count| {
        let new = (readers.len()..count)
            .map(|n| Reader::rdkafka(&bridge.bootstrap(Unified), TOPIC, &format!("g{n}"), &[]));
        readers.extend(Vec::from_iter(new));
        // Until all have joined, and the logs of earlier measurements are no longer watched.
        sleep(2 * WINDOW);
        let requests = || bridge.metric("side_requests_total", &[("cluster", "dcb")]);
        let before = requests();
        sleep(WINDOW);
        (requests() - before) / WINDOW.as_secs_f64()
    });
    assert_eq!(bridge.wire(Unified).produce(TOPIC, 0, &["a"]), 0);
    eventually("every consumer was reading", || {
        readers.iter_mut().all(|reader| reader.values() == ["a"])
    });
    table("Requests to the standby (per second)", "1 idle consumer | 200 | Target");
    // One request more or less falls into a window.
    println!(
        "| {one:.2} | {many:.2} | {} |",
        verdict("no more", many <= one + 1.0 / WINDOW.as_secs_f64())
    );
}

pub fn read_gap() {
    const KINDS: [&str; 5] = ["Java", "Java, KIP-848", "librdkafka", "franz-go", "sarama"];
    machine::take_both_cores();
    let (mut clusters, bridge) = start("failover.failback_after = 'manual'");
    let at = &bridge.bootstrap(Unified);
    let mut readers = [
        Reader::java(at, TOPIC, "java", &[]),
        Reader::java(at, TOPIC, "kip-848", &["group.protocol=consumer"]),
        Reader::rdkafka(at, TOPIC, "rdkafka", &[]),
        Reader::program(Client::Franz, [at, TOPIC, "franz"], &[]),
        Reader::program(Client::Sarama, [at, TOPIC, "sarama"], &[]),
    ];
    let mut load = Load::java(at, TOPIC, "n");
    eventually("all read", || readers.iter_mut().all(|reader| !reader.values().is_empty()));
    let switch = |to: &str| bridge.command(&["failover", to, "--config", "bridge.toml"]).run().ok();

    let [mut manual, mut crash]: [[Samples; 6]; 2] = Default::default();
    for _ in 0..3 {
        switch("auto");
        add_gaps(&mut crash, &mut readers, &bridge, "dcb", || clusters[0].kill_all());
        clusters[0].start_all();
        eventually("dca is up", || bridge.metric("cluster_up", &[("cluster", "dca")]) == 1.0);
        sleep(Duration::from_secs(5));
        add_gaps(&mut manual, &mut readers, &bridge, "dca", || drop(switch("dca")));
    }
    load.wait_for_more(1);

    table("Read gap (s)", "Switch | Client | Without a new record | Target");
    for (cause, gaps, target) in [("Crash", crash, AFTER + 15.0), ("By hand", manual, 15.0)] {
        for (client, gap) in KINDS.iter().zip(&gaps) {
            println!(
                "| {cause} | {client} | {} | {} |",
                gap.with_range(),
                verdict(format!("under {target}"), gap.median() < target)
            );
        }
        println!("| {cause} | The bridge, until it has switched | {} | |", gaps[5].with_range());
    }
}

/// Adds each group's longest time without a record that is new to it, and last the bridge's time.
fn add_gaps(
    gaps: &mut [Samples; 6],
    readers: &mut [Reader; 5],
    bridge: &Bridge,
    to: &str,
    cause: impl FnOnce() + Send,
) {
    /// Long enough for a group that first reads on to find out that it has to join again.
    const WATCH: Duration = Duration::from_secs(40);
    let newest = |reader: &mut Reader| {
        reader.values().iter().map(|value| value[2..].parse::<u64>().unwrap()).max()
    };
    let (start, mut longest) = (Instant::now(), [Duration::ZERO; 6]);
    let mut seen = readers.each_mut().map(|reader| (newest(reader), start));
    std::thread::scope(|scope| {
        let switching = scope.spawn(|| {
            cause();
            eventually("the range has moved", || {
                bridge.metric("cluster_active", &[("cluster", to)]) == 1.0
            });
            start.elapsed()
        });
        while start.elapsed() < WATCH {
            sleep(Duration::from_millis(100));
            for (n, reader) in readers.iter_mut().enumerate() {
                longest[n] = longest[n].max(seen[n].1.elapsed());
                seen[n] = Some((newest(reader), Instant::now()))
                    .filter(|now| now.0 > seen[n].0)
                    .unwrap_or(seen[n]);
            }
        }
        longest[5] = switching.join().unwrap();
    });
    gaps.iter_mut().zip(longest).for_each(|(gaps, gap)| gaps.0.push(gap.as_secs_f64()));
}
