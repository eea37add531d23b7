//! The rate that greedy clients really get under the default quota, on real Kafka.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord};

use crate::harness::{
    Bridge, Consumer1, Kafka, PATIENCE, Process, Producer, Release, eventually, rd,
};
use crate::machine;
use crate::report::{table, verdict};

const SETTING: f64 = 2.0 * 1024.0 * 1024.0;
const TOPIC: &str = "snc.acme.orders";
/// Large enough for the headers, which the quota counts too, to stay under 1%.
const RECORD_SIZE: usize = 15_000;
/// Time, from the first record, for the clients to use up what the quota has saved.
const START: Duration = Duration::from_secs(8);
const WINDOW: Duration = Duration::from_secs(30);

type Case = fn(&Kafka, &Bridge) -> f64;

const CASES: [(&str, Case); 5] = [
    ("One Java producer", java),
    ("One librdkafka producer", |kafka, bridge| librdkafka(kafka, bridge, 1, "all")),
    ("One librdkafka producer, acks=0", |kafka, bridge| librdkafka(kafka, bridge, 1, "0")),
    ("50 librdkafka producers", |kafka, bridge| librdkafka(kafka, bridge, 50, "all")),
    ("One librdkafka consumer", consumer),
];

/// The cases run side by side, each on a bridge of its own.
pub fn run() {
    machine::take_both_cores();
    let kafka = &Kafka::builder().start();
    table("Real rate under a quota of 2 MiB/s", "Clients | Rate ÷ setting | Target");
    thread::scope(|scope| {
        let running = CASES.map(|(label, case)| {
            let bridge = Bridge::on(kafka.bootstrap()).isolated().start();
            kafka.create_topic(&bridge.real("orders"), 1);
            (label, scope.spawn(move || case(kafka, &bridge) / SETTING))
        });
        for (label, thread) in running {
            let ratio = thread.join().unwrap();
            println!(
                "| {label} | {ratio:.3} | {} |",
                verdict("within 5%", (ratio - 1.0).abs() <= 0.05)
            );
        }
    });
}

/// The slope of a running total, by least squares: clients move in steps of whole batches.
fn rate(mut total: impl FnMut() -> f64) -> f64 {
    eventually("the first record has passed", || total() > 0.0);
    let (start, mut points) = (Instant::now(), Vec::new());
    while start.elapsed() < START + WINDOW {
        sleep(Duration::from_millis(100));
        points.push((total(), start.elapsed().as_secs_f64()));
    }
    points.retain(|(_, time)| *time >= START.as_secs_f64());
    let mean = points.iter().map(|(_, time)| time).sum::<f64>() / points.len() as f64;
    let covariance: f64 = points.iter().map(|(bytes, time)| bytes * (time - mean)).sum();
    covariance / points.iter().map(|(_, time)| (time - mean).powi(2)).sum::<f64>()
}

/// As the cluster itself sees it.
fn write_rate(kafka: &Kafka, bridge: &Bridge) -> f64 {
    let asker: BaseConsumer = rd::config(&kafka.bootstrap(), &[]).create().unwrap();
    let end = || asker.fetch_watermarks(&bridge.real("orders"), 0, PATIENCE).unwrap().1;
    rate(|| end() as f64 * RECORD_SIZE as f64)
}

fn java(kafka: &Kafka, bridge: &Bridge) -> f64 {
    let mut tool = Release::Current.java("org.apache.kafka.tools.ProducerPerformance");
    tool.args(["--bootstrap-server", &bridge.bootstrap(Producer), "--topic", TOPIC]);
    tool.args(["--num-records", "20000", "--throughput", "-1"]);
    let _running = Process::spawn(tool.args(["--record-size", &RECORD_SIZE.to_string()]));
    write_rate(kafka, bridge)
}

fn librdkafka(kafka: &Kafka, bridge: &Bridge, count: usize, acks: &str) -> f64 {
    let queue = (400 / count).to_string();
    let settings = [("acks", acks), ("queue.buffering.max.messages", &queue)];
    let config = rd::config(&bridge.bootstrap(Producer), &settings);
    let producers: Vec<BaseProducer> = (0..count).map(|_| config.create().unwrap()).collect();
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                for producer in &producers {
                    producer.poll(Duration::ZERO);
                    let record = || BaseRecord::<str, _>::to(TOPIC).payload(&[b'x'; RECORD_SIZE]);
                    while producer.send(record()).is_ok() {}
                }
                sleep(Duration::from_millis(10));
            }
        });
        let rate = write_rate(kafka, bridge);
        done.store(true, Relaxed);
        rate
    })
}

fn consumer(kafka: &Kafka, bridge: &Bridge) -> f64 {
    let backlog = (START + WINDOW).as_secs_f64() * SETTING * 1.25 / RECORD_SIZE as f64;
    let value = "x".repeat(RECORD_SIZE);
    rd::produce(&kafka.bootstrap(), &bridge.real("orders"), &vec![&value; backlog as usize]);
    let (consumer, mut total) = (rd::consumer(&bridge.bootstrap(Consumer1), "g", &[TOPIC], &[]), 0);
    rate(|| {
        while let Some(message) = consumer.poll(Duration::from_millis(5)) {
            total += message.unwrap().payload().unwrap().len();
        }
        total as f64
    })
}

/// Three replicas share 2 MB/s. One, then two, then all three have a producer that wants more.
pub fn across_replicas() {
    const RATE: f64 = 2e6;
    crate::machine::take_both_cores();
    let kafka = Kafka::builder().start();
    kafka.create_topic("orders", 1);
    let config = "replicas.enabled = true\nlimits.produce_rate = '2 MB/s'";
    let bridges = [(); 3].map(|()| Bridge::on(kafka.bootstrap()).config(config).start());
    let load = crate::workload::Workload::produce_to("snc.acme.orders", &"x".repeat(16_000));
    let passed = || bridges.iter().map(|own| own.metric("topic_bytes_total", &[])).sum::<f64>();
    table("A quota across three replicas", "Busy replicas | Passed ÷ quota | Target");
    for busy in 1..=3 {
        let share = std::thread::scope(|scope| {
            for bridge in &bridges[..busy] {
                let address = bridge.address(Producer, 1).parse().unwrap();
                let mut clients = crate::generator::Clients::connect(address, None, &load, 1);
                scope.spawn(move || clients.run(1, Duration::from_secs(26)));
            }
            std::thread::sleep(Duration::from_secs(5));
            let (before, began) = (passed(), Instant::now());
            std::thread::sleep(Duration::from_secs(20));
            (passed() - before) / began.elapsed().as_secs_f64() / RATE
        });
        println!(
            "| {busy} | {share:.2} | {} |",
            verdict("0.9 to 1.1", (0.9..=1.1).contains(&share))
        );
    }
}
