//! Byte rates. A busy machine can only slow a transfer, so times are checked from below alone.

mod crowds;
mod scopes;
mod time_outs;

use std::time::{Duration, Instant};

use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _};

use crate::harness::{Bridge, Kafka, Producer, eventually, rd};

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

/// Fifty librdkafka producers send `each` kilobytes at once, and all are stored and charged once.
#[track_caller]
fn send_from_fifty(bridge: &Bridge, settings: rd::Settings, each: usize, least_seconds: f64) {
    let bootstrap = bridge.address(Producer, 1);
    let shares: Vec<_> = (0..50).map(|n| kilobytes(&format!("p{n:02}"), each)).collect();
    let producers: Vec<_> = shares.iter().map(|_| rd::producer(&bootstrap, settings)).collect();
    let is_done = |producer: &&BaseProducer<rd::Deliveries>| {
        (0..50).for_each(|_| producer.poll(Duration::ZERO));
        assert_eq!(*producer.context().failed.lock().unwrap(), []);
        producer.context().acked.lock().unwrap().len() == each
    };
    takes_at_least(least_seconds, || {
        for (producer, share) in producers.iter().zip(&shares) {
            for value in share {
                producer.send(BaseRecord::<(), String>::to(TOPIC).payload(value)).unwrap();
            }
        }
        eventually("all is acknowledged", || producers.iter().filter(is_done).count() == 50);
    });
    assert!(rd::read_all(&Kafka::shared().bootstrap(), &bridge.real("orders")) == shares.concat());
    assert_eq!(bridge.metric("topic_records_total", &[]), 50.0 * each as f64);
}
