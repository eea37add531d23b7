//! Fifty producers on one quota, each of which offers minutes of its share at once.

use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use crate::harness::{
    Bridge, Client, Kafka, Output, Process, Producer, Release, rd, scratch_dir, within,
};
use crate::machine;
use crate::report::table;

const TOPIC: &str = "snc.acme.orders";
const PRODUCERS: usize = 50;
const LONGEST: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
enum Program {
    /// With a setting of librdkafka's.
    Kcat(&'static str),
    Crowd(Client),
}

/// A label, the program, the rate in KiB/s, the partitions, and each producer's records and their
/// size. Lower rates make the pauses long enough to matter to that client.
type Case = (&'static str, Program, u32, i32, [usize; 2]);

const CASES: [Case; 9] = [
    ("kcat", Program::Kcat("acks=all"), 2048, 1, [600, 10_000]),
    ("kcat, 32 partitions", Program::Kcat("acks=all"), 2048, 32, [600, 10_000]),
    ("kcat, idempotent", Program::Kcat("enable.idempotence=true"), 2048, 1, [7, 900_000]),
    ("kcat, max.in.flight=1", Program::Kcat("max.in.flight=1"), 1200, 1, [4, 900_000]),
    ("franz-go", Program::Crowd(Client::Franz), 2048, 1, [6, 990_000]),
    ("sarama", Program::Crowd(Client::Sarama), 200, 4, [40, 20_000]),
    ("KafkaJS, sends in parallel", Program::Crowd(Client::KafkaJs), 1200, 1, [4, 900_000]),
    // These two offer less, since their records expire after two minutes.
    ("kafka-python", Program::Crowd(Client::KafkaPython), 200, 8, [4, 99_000]),
    ("Java", Program::Crowd(Client::Java(Release::Current)), 2048, 1, [4, 990_000]),
];

/// The cases run side by side, each on a bridge of its own.
pub fn run() {
    machine::take_both_cores();
    let kafka = &Kafka::builder().start();
    let ended = thread::scope(|scope| {
        let bridges = CASES.map(|case @ (_, _, rate, partitions, _)| {
            let rate = format!("limits.produce_rate = '{rate} KiB/s'");
            let bridge = Bridge::on(kafka.bootstrap()).isolated().config(&rate).start();
            kafka.create_topic(&bridge.real("orders"), partitions);
            (case, bridge)
        });
        let running = bridges.map(|((_, program, .., load), bridge)| {
            scope.spawn(move || (produce(program, load, &bridge), bridge))
        });
        running.map(|thread| thread.join().unwrap())
    });
    table(
        "Fifty producers on one quota",
        "Client | KiB/s | Programs that timed out or failed | Records | Stored | Batches sent back \
         | Out of order",
    );
    for ((label, program, rate, _, [records, _]), (outputs, bridge)) in CASES.iter().zip(ended) {
        let failed: Vec<_> = outputs.iter().filter_map(failure).collect();
        failed.iter().take(3).for_each(|line| eprintln!("{label}: {line}"));
        let mut logs = rd::read_partitions(&kafka.bootstrap(), &bridge.real("orders"), &[]);
        logs.iter_mut().for_each(|log| log.retain(|value| !value.is_empty()));
        let out_of_order = match program {
            Program::Kcat(_) => logs.iter().map(|log| steps_back(log)).sum::<usize>().to_string(),
            Program::Crowd(_) => "not checked".into(),
        };
        println!(
            "| {label} | {rate} | {} | {} | {} | {} | {out_of_order} |",
            failed.len(),
            PRODUCERS * records,
            logs.iter().map(Vec::len).sum::<usize>(),
            bridge.metric("refusals_total", &[]) as u64,
        );
    }
}

fn produce(program: Program, [records, size]: [usize; 2], bridge: &Bridge) -> Vec<Output> {
    let (bootstrap, dir) = (bridge.bootstrap(Producer), scratch_dir());
    let numbers = [PRODUCERS, records, size].map(|number| number.to_string());
    let kcat = |producer: usize, setting| {
        let line = |n| format!("{producer:02}-{n:04}{}\n", ".".repeat(size - 7));
        let file = dir.path().join(producer.to_string());
        fs::write(&file, (0..records).map(line).collect::<String>()).unwrap();
        // kcat polls without rest while it waits, and so many would starve the broker.
        let mut kcat = Command::new("nice");
        kcat.args(["-n", "19", "kcat", "-P", "-b", &bootstrap, "-t", TOPIC, "-X"]);
        kcat.args([setting, "-l"]).arg(file);
        kcat
    };
    let mut commands = match program {
        Program::Kcat(setting) => (0..PRODUCERS).map(|n| kcat(n, setting)).collect(),
        Program::Crowd(client) => {
            let mut crowd = client.command();
            crowd.args(["crowd", &bootstrap, TOPIC]).args(numbers);
            vec![crowd]
        }
    };
    let mut running: Vec<_> = commands.iter_mut().map(Process::spawn).collect();
    within(LONGEST, "the producers end", || {
        (!running.iter_mut().any(Process::is_running)).then_some(())
    });
    running.iter_mut().map(Process::wait).collect()
}

fn failure(output: &Output) -> Option<&str> {
    let is_time_out = |line: &&str| {
        ["timed out", "i/o timeout"].iter().any(|words| line.to_lowercase().contains(words))
    };
    let last = (!output.status.success()).then(|| output.stderr.lines().last().unwrap_or_default());
    output.stderr.lines().find(is_time_out).or(last)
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
