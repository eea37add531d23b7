//! Byte rates. A busy machine can only slow a transfer, so times are checked from below alone.

mod crowds;
mod scopes;
mod time_outs;

use std::time::{Duration, Instant};

use crate::harness::{Bridge, Kafka, Producer};

const TOPIC: &str = "snc.acme.orders";

fn start(config: &str) -> Bridge {
    let bridge = Bridge::on(Kafka::shared().bootstrap()).isolated().unthrottled();
    let bridge = bridge.config(config).start();
    bridge.wire(Producer).create_served_topic(TOPIC, 1);
    bridge
}

/// Distinct values of a kilobyte, sorted.
fn kilobytes(label: &str, count: usize) -> Vec<String> {
    (0..count).map(|n| format!("{:.<1000}", format!("{label}-{n:05}"))).collect()
}

#[track_caller]
fn takes_at_least<T>(seconds: f64, work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let outcome = work();
    assert!(began.elapsed() >= Duration::from_secs_f64(seconds), "took {:?}", began.elapsed());
    outcome
}
