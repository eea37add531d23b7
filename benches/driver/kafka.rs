//! Throughput on real Kafka, by Kafka's own performance tools. All share the two cores.

use std::fs;
use std::path::Path;
use std::process::Command;

use kafka_protocol::messages::DeleteTopicsRequest;

use crate::harness::{Bridge, Kafka, Ports, Producer, Release, Run, requests, scratch_dir, unique};
use crate::machine;
use crate::proxies::{BRIDGE_SETTINGS, SPLICE, start_haproxy};
use crate::report::{Samples, interleave, table, verdict};

const ROUNDS: usize = 5;
const RECORDS: &str = "1000000";
const RECORD_SIZE: usize = 1000;
/// The harness tunes JVMs to start fast, which would make a proxy's share look smaller.
const FULL_SPEED: [&str; 2] = ["-XX:TieredStopAtLevel=4", "-Xmx1g"];

pub fn run() {
    machine::take_both_cores();
    let relay = Ports::claim(1);
    let kafka = Kafka::builder().jvm_arg(FULL_SPEED[0]).jvm_arg(FULL_SPEED[1]);
    let kafka = kafka.relayed_by(relay.address(0)).start();
    let _haproxy = start_haproxy(&relay.address(0), &kafka.listener("RELAYED"), None, SPLICE);
    let bridge = Bridge::on(kafka.bootstrap()).config(BRIDGE_SETTINGS).start();
    let dir = scratch_dir();
    let payload = dir.path().join("payload");
    fs::write(&payload, "x".repeat(RECORD_SIZE)).unwrap();

    let ways = [
        (kafka.bootstrap(), "prod."),
        (relay.address(0), "prod."),
        (bridge.bootstrap(Producer), "snc.acme."),
    ];
    let round = |(bootstrap, prefix): &(String, &str)| {
        let short = unique("t");
        kafka.create_topic(&bridge.real(&short), 4);
        let topic = format!("{prefix}{short}");
        let rates = (produce(bootstrap, &topic, &payload), consume(bootstrap, &topic));
        let names = vec![requests::name(&bridge.real(&short))];
        kafka.wire().call(5, &DeleteTopicsRequest::default().with_topic_names(names));
        rates
    };
    let _warm_up = round(&ways[0]);
    let mut consumed: [Samples; 3] = Default::default();
    let produced = interleave(ROUNDS, |way| {
        let rates = round(&ways[way]);
        consumed[way].0.push(rates.1);
        rates.0
    });

    table(
        "Throughput on real Kafka (MiB/s)",
        "Tool | Direct | HAProxy, splice | Bridge | HAProxy ÷ direct | Bridge ÷ direct | Target",
    );
    for (tool, [direct, haproxy, bridge]) in [("producer", produced), ("consumer", consumed)] {
        let (limit, ratio) = (haproxy.over(&direct).with_range(), bridge.over(&direct));
        let (ratio, verdict) =
            (ratio.with_range(), verdict("at least 0.95", ratio.median() >= 0.95));
        println!(
            "| `kafka-{tool}-perf-test` | {direct} | {haproxy} | {bridge} | {limit} | {ratio} | {verdict} |"
        );
    }
}

fn tool(class: &str, bootstrap: &str, topic: &str) -> Command {
    let mut java = Release::Current.jvm();
    java.args(FULL_SPEED).arg(format!("org.apache.kafka.tools.{class}"));
    java.args(["--bootstrap-server", bootstrap, "--topic", topic, "--num-records", RECORDS]);
    java
}

fn produce(bootstrap: &str, topic: &str, payload: &Path) -> f64 {
    let mut tool = tool("ProducerPerformance", bootstrap, topic);
    let printed = tool.args(["--throughput", "-1", "--payload-file"]).arg(payload).run().ok();
    let total = printed.lines().find(|line| line.starts_with(&format!("{RECORDS} records sent")));
    total.expect(&printed).split(['(', ' ']).nth(6).unwrap().parse().expect(&printed)
}

/// The rate once the group has formed.
fn consume(bootstrap: &str, topic: &str) -> f64 {
    let printed = tool("ConsumerPerformance", bootstrap, topic).run().ok();
    let [names, values] = [0, 1].map(|n| printed.lines().nth(n).expect(&printed).split(", "));
    let value = |name| names.clone().zip(values.clone()).find(|(n, _)| *n == name).unwrap().1;
    assert_eq!(value("data.consumed.in.nMsg"), RECORDS);
    value("fetch.MB.sec").parse().unwrap()
}
