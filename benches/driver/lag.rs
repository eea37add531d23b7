//! What it costs to track the lag of 1,000 groups in 10,000 topics. On real Kafka.

use std::time::{Duration, Instant};

use kafka_protocol::messages::OffsetCommitRequest;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};

use crate::generator::Clients;
use crate::harness::*;
use crate::machine;
use crate::proxies::BRIDGE_SETTINGS;
use crate::report::{Samples, at_most, table};
use crate::workload::Workload;

const TOPICS: usize = 10_000;
const GROUPS: usize = 1000;
/// Four times the default interval.
const TIME: Duration = Duration::from_mins(1);

pub fn run() {
    machine::take_both_cores();
    let kafka = Kafka::builder().jvm_arg("-XX:TieredStopAtLevel=4").jvm_arg("-Xmx2g");
    let kafka = kafka.properties("log.index.size.max.bytes=1024").start();
    fill(&kafka);
    let bridges = ["off", "15s"].map(|interval| {
        let bridge = Bridge::on(kafka.bootstrap()).config(BRIDGE_SETTINGS);
        bridge.config(&format!("listen.threads = 1\ncatalog.lag_interval = '{interval}'")).start()
    });
    eventually("every topic's lag is known", || {
        bridges[1].metric("consumer_lag_records", &[]) == TOPICS as f64
    });

    let (before, began) = (bridges.each_ref().map(|own| own.process().cpu_time()), Instant::now());
    std::thread::sleep(TIME);
    let spent = |n: usize| {
        100.0 * (bridges[n].process().cpu_time() - before[n]).as_secs_f64()
            / began.elapsed().as_secs_f64()
    };
    let (off, on) = (spent(0), spent(1));
    table("Tracking lag", "Measure | Off | On | Target");
    println!("| Idle, % of a core | {off:.2} | {on:.2} | {} |", at_most(on - off, 5.0));

    let load = Workload::fetch_at("snc.acme.t0", 0, 0);
    let mut clients = bridges
        .each_ref()
        .map(|own| Clients::connect(own.address(Producer, 1).parse().unwrap(), None, &load, 1));
    let (mut times, began) = (<[Samples; 2]>::default(), Instant::now());
    while began.elapsed() < TIME {
        times.iter_mut().zip(&mut clients).for_each(|(times, own)| times.0.push(own.round_trip()));
    }
    println!(
        "| Round trip of a Fetch, µs | {} | {} | |",
        times[0].with_range(),
        times[1].with_range()
    );
}

/// Each topic has one record, which one group has yet to read.
fn fill(kafka: &Kafka) {
    let (mut wire, names) =
        (kafka.wire(), Vec::from_iter((0..TOPICS).map(|n| format!("prod.t{n}"))));
    for names in names.chunks(250) {
        let mut request = requests::create_topic(&names[0], 1);
        request.topics =
            names.iter().flat_map(|name| requests::create_topic(name, 1).topics).collect();
        wire.call(7, &request);
        for name in names {
            eventually("the topic takes a record", || wire.produce(name, 0, &["a"]) == 0);
        }
    }
    let mut wire = wire.coordinator(0, "g0");
    for (group, names) in names.chunks(TOPICS / GROUPS).enumerate() {
        let topic = |name: &String| {
            OffsetCommitRequestTopic::default()
                .with_name(requests::name(name))
                .with_partitions(vec![OffsetCommitRequestPartition::default()])
        };
        let commit =
            OffsetCommitRequest::default().with_group_id(requests::name(&format!("g{group}")));
        let commit = commit.with_topics(names.iter().map(topic).collect());
        eventually("the group has committed", || {
            wire.call(8, &commit).topics[0].partitions[0].error_code == 0
        });
    }
}
