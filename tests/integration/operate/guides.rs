//! The two guides in the manual, followed step by step.

use std::fs;

use super::{in_repository, run};
use crate::harness::{Bridge, Kafka, rd, unique};

/// Runs the page's commands on its config, with this machine's addresses. Gives the topic prefix.
fn follow(page: &str, prefix: &str) -> String {
    let (kafka, own_prefix) = (Kafka::shared(), unique("real") + ".");
    let text = fs::read_to_string(in_repository(page)).unwrap();
    let text = text.replace("bridge.example.com", "localhost").replace("0.0.0.0", "127.0.0.1");
    let text = text.replace("kafka1:9092,kafka2:9092", &kafka.bootstrap());
    let bridge = Bridge::on(kafka.bootstrap()).without("instance");
    let unified = bridge.ports(crate::harness::Unified);
    let text = text.replace("4400-4450", &format!("{}-{}", unified.start(), unified.end()));
    let text = text.replace("kafka9:9092", &Kafka::shared_old().bootstrap());
    let text = text.replace(&format!("\"{prefix}\""), &format!("\"{own_prefix}\""));
    let blocks =
        |fence| text.split(fence).skip(1).map(|rest: &str| rest.split("```").next().unwrap());
    let commands = blocks("```sh\n").flat_map(str::lines);
    let commands = commands.map(|line| line.strip_prefix("hermes-bridge ").unwrap());
    let (before, after): (Vec<_>, Vec<_>) = commands.partition(|line| line.starts_with("certs "));

    before.iter().for_each(|line| drop(run(&bridge, line).ok()));
    let bridge = blocks("```toml\n").fold(bridge, Bridge::config).start();
    for line in after.iter().filter(|line| !line.starts_with("run ")) {
        run(&bridge, line).ok();
    }
    let test_topic = format!("{own_prefix}hermes-bridge-test");
    // The unified range gets a record of its own.
    let records = 1 + usize::from(text.contains("unified = "));
    assert_eq!(rd::read_all(&kafka.bootstrap(), &test_topic).len(), records);
    own_prefix
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn moving_from_hermes() {
    let prefix = follow("docs/how-to/hermes.md", "hermes.");
    assert!(Kafka::shared().topics().contains(&format!("{prefix}sn_streamconnect.orders")));
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn the_bridges_side_of_direct_kafka() {
    follow("docs/how-to/direct-kafka.md", "servicenow.");
}
