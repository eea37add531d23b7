//! The bytes that an idle Java consumer of 960 partitions puts on the wire. On real Kafka.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use crate::harness::{Bridge, Consumer1, Kafka, Reader, Run, eventually, rd};
use crate::machine;
use crate::proxies::BRIDGE_SETTINGS;
use crate::report::{at_most, table};

const SECONDS: u64 = 20;

pub fn run() {
    machine::take_both_cores();
    let kafka = Kafka::builder().start();
    kafka.create_topic("prod.wide", 960);
    rd::produce(&kafka.bootstrap(), "prod.wide", &["a"]);
    let bridge = Bridge::on(kafka.bootstrap())
        .config(BRIDGE_SETTINGS)
        .config("catalog.lag_interval = 'off'")
        .start();
    let ways = [(kafka.bootstrap(), "prod.wide"), (bridge.bootstrap(Consumer1), "snc.acme.wide")];
    let [direct, through] = ways.map(|(bootstrap, topic)| {
        let mut reader = Reader::java(&bootstrap, topic, topic, &["auto.offset.reset=earliest"]);
        eventually("the consumer reads", || reader.values() == ["a"]);
        sleep(Duration::from_secs(3));
        let moved = || [kafka.address(1), bridge.address(Consumer1, 1)].map(|to| moved_to(&to));
        let before = moved();
        sleep(Duration::from_secs(SECONDS));
        let after = moved();
        [0, 1].map(|n| (after[n] - before[n]) / SECONDS as f64)
    });
    table(
        "An idle consumer (bytes a second)",
        "Connection | Direct | Bridge | Bridge ÷ direct | Target",
    );
    for (leg, bytes) in
        [("The bridge's to the broker", through[0]), ("The client's to the bridge", through[1])]
    {
        let ratio = bytes / direct[0];
        println!(
            "| {leg} | {:.0} | {bytes:.0} | {ratio:.2} | {} |",
            direct[0],
            at_most(ratio, 1.1)
        );
    }
}

/// In both directions, on the open connections to this address's port.
fn moved_to(address: &str) -> f64 {
    let port = &address[address.rfind(':').unwrap()..];
    let listed = Command::new("ss").args(["-tinH", "dport", "=", port]).run().ok();
    let counts = listed.split_whitespace().filter_map(|word| {
        word.strip_prefix("bytes_sent:").or(word.strip_prefix("bytes_received:"))
    });
    counts.map(|count| count.parse::<f64>().unwrap()).sum()
}
