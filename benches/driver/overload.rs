//! Fifty producers that each offer minutes of their share of the default quota at once.

use std::fs;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use crate::harness::{
    Bridge, Client, Kafka, Output, Process, Producer, Release, rd, scratch_dir, within,
};
use crate::machine;
use crate::report::table;

const TOPIC: &str = "snc.acme.orders";
const PRODUCERS: usize = 50;
const KCAT_RECORDS: usize = 600;
const KCAT_RECORD_SIZE: usize = 10_000;
/// librdkafka's `message.timeout.ms`.
const LONGEST: Duration = Duration::from_secs(300);

type Case = fn(&Bridge) -> Vec<Output>;

/// Each with its partitions, and the records that it sends in all.
const CASES: [(&str, i32, usize, Case); 5] = [
    ("kcat", 1, PRODUCERS * KCAT_RECORDS, |bridge| kcat(bridge, false)),
    ("kcat, 32 partitions", 32, PRODUCERS * KCAT_RECORDS, |bridge| kcat(bridge, false)),
    ("kcat, idempotent", 1, PRODUCERS * KCAT_RECORDS, |bridge| kcat(bridge, true)),
    ("franz-go", 1, PRODUCERS * 9, franz),
    ("Java", 1, PRODUCERS * 4, java),
];

/// The cases run side by side, each on a bridge of its own.
pub fn run() {
    machine::take_both_cores();
    let kafka = &Kafka::builder().start();
    let ended = thread::scope(|scope| {
        let running = CASES.map(|(_, partitions, _, case)| {
            let bridge = Bridge::on(kafka.bootstrap()).isolated().start();
            kafka.create_topic(&bridge.real("orders"), partitions);
            scope.spawn(move || {
                let start = Instant::now();
                (case(&bridge), start.elapsed(), bridge)
            })
        });
        running.map(|thread| thread.join().unwrap())
    });
    table(
        "Fifty producers on one quota of 2 MiB/s",
        "Client | Seconds | Programs that failed or timed out | Sent | Stored | Sent back | Overtaken",
    );
    for ((label, _, sent, _), (outputs, took, bridge)) in CASES.iter().zip(ended) {
        let is_bad = |output: &&Output| {
            !output.status.success() || output.stderr.to_lowercase().contains("timed out")
        };
        let logs = rd::read_partitions(&kafka.bootstrap(), &bridge.real("orders"), &[]);
        println!(
            "| {label} | {} | {} | {sent} | {} | {} | {} |",
            took.as_secs(),
            outputs.iter().filter(is_bad).count(),
            logs.iter().map(Vec::len).sum::<usize>(),
            bridge.metric("refusals_total", &[]),
            logs.iter().map(|log| steps_back(log)).sum::<usize>(),
        );
    }
}

/// How often one of kcat's records follows a later one of its producer.
fn steps_back(log: &[String]) -> usize {
    let of_producer = |producer| {
        let prefix = format!("{producer:02}-");
        let own: Vec<_> = log.iter().filter(|value| value.starts_with(&prefix)).collect();
        own.windows(2).filter(|pair| pair[0] >= pair[1]).count()
    };
    (0..PRODUCERS).map(of_producer).sum()
}

fn kcat(bridge: &Bridge, is_idempotent: bool) -> Vec<Output> {
    let dir = scratch_dir();
    let file = |producer: usize| {
        let line = |n| format!("{:.<KCAT_RECORD_SIZE$}\n", format!("{producer:02}-{n:04}"));
        let path = dir.path().join(producer.to_string());
        fs::write(&path, (0..KCAT_RECORDS).map(line).collect::<String>()).unwrap();
        path
    };
    let files: Vec<_> = (0..PRODUCERS).map(file).collect();
    let start = |file| {
        let mut kcat = Command::new("kcat");
        kcat.args(["-P", "-b", &bridge.bootstrap(Producer), "-t", TOPIC, "-X"]);
        Process::spawn(kcat.arg(format!("enable.idempotence={is_idempotent}")).arg("-l").arg(file))
    };
    files.iter().map(start).collect::<Vec<_>>().into_iter().map(finish).collect()
}

fn franz(bridge: &Bridge) -> Vec<Output> {
    let mut crowd = Client::Franz.command();
    crowd.args(["crowd", &bridge.bootstrap(Producer), TOPIC, "50", "8", "990000"]);
    vec![finish(Process::spawn(&mut crowd))]
}

/// It offers less, since its records expire after two minutes.
fn java(bridge: &Bridge) -> Vec<Output> {
    let mut crowd = Release::Current.java("clients.Crowd");
    crowd.args([&bridge.bootstrap(Producer), TOPIC, "50", "4", "990000"]);
    vec![finish(Process::spawn(&mut crowd))]
}

fn finish(mut process: Process) -> Output {
    within(2 * LONGEST, "the producer ends", || (!process.is_running()).then_some(()));
    process.wait()
}
