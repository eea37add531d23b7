//! The demo's clients: one idempotent producer, and either Hermes's two consumers or one on the
//! unified range.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::json;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::stage::{ALIAS, PARTITIONS};
use crate::routing::{Endpoints, Range};
use crate::unified::Twin;

pub(super) const TICK: Duration = Duration::from_millis(250);
/// The producer waits while this many records are unread, so that memory stays bounded.
const MAX_UNREAD: usize = 50_000;
const FAULTS: [&str; 4] =
    ["The VPN drops every hour", "A printer is offline", "Mail is slow", "A disk is nearly full"];

pub(super) struct Traffic(Arc<Mutex<Tally>>);

#[derive(Default)]
pub(super) struct Tally {
    pub sent: u64,
    /// The numbers of the records that were sent and that no consumer has read yet.
    pub unread: BTreeSet<u64>,
    /// By cluster, repeats left out.
    pub read: [u64; 2],
    pub repeats: u64,
}

impl Traffic {
    pub fn start(endpoints: &Endpoints, stop: &CancellationToken) -> anyhow::Result<Self> {
        let (producer, consumers) = match endpoints.unified() {
            Some(_) => (Range::Unified, &[Range::Unified][..]),
            None => (Range::Producer, &[Range::Consumer1, Range::Consumer2][..]),
        };
        let traffic = Self(Arc::default());
        for &range in consumers {
            let partitions = if range == Range::Unified { 2 * PARTITIONS } else { PARTITIONS };
            let consumer = reader(&endpoints.bootstrap(range), ALIAS, partitions)?;
            let (tally, stop) = (traffic.0.clone(), stop.clone());
            spawn_blocking(move || consume(&consumer, range, &tally, &stop));
        }
        let producer =
            settings(&endpoints.bootstrap(producer)).set("enable.idempotence", "true").create()?;
        let (tally, stop) = (traffic.0.clone(), stop.clone());
        spawn_blocking(move || produce(&producer, &tally, &stop));
        Ok(traffic)
    }

    /// Waits until every record that has been sent so far is read, and gives their number.
    pub async fn await_reading(&self) -> anyhow::Result<u64> {
        let sent = self.tally().sent;
        super::wait::until("every record is read", || {
            self.tally().unread.range(..sent).next().is_none()
        })
        .await?;
        Ok(sent)
    }

    pub fn tally(&self) -> MutexGuard<'_, Tally> {
        lock(&self.0)
    }
}

pub(super) fn settings(bootstrap: &str) -> ClientConfig {
    let mut settings = ClientConfig::new();
    settings.set("bootstrap.servers", bootstrap).set("client.id", "demo");
    settings.set("reconnect.backoff.max.ms", "500").set("fetch.wait.max.ms", "250");
    settings
}

/// Reads the whole topic. It joins no group, whose first rebalance takes the mock three seconds.
pub(super) fn reader(
    bootstrap: &str,
    topic: &str,
    partitions: i32,
) -> anyhow::Result<BaseConsumer> {
    let consumer: BaseConsumer = settings(bootstrap)
        .set("group.id", "demo")
        .set("enable.auto.commit", "false")
        .set("auto.offset.reset", "earliest")
        .create()?;
    let mut all = TopicPartitionList::new();
    for partition in 0..partitions {
        all.add_partition_offset(topic, partition, Offset::Offset(0))?;
    }
    consumer.assign(&all)?;
    Ok(consumer)
}

fn lock(tally: &Mutex<Tally>) -> MutexGuard<'_, Tally> {
    tally.lock().unwrap_or_else(PoisonError::into_inner)
}

fn produce(producer: &BaseProducer, tally: &Mutex<Tally>, stop: &CancellationToken) {
    for tick in (0_u64..).take_while(|_| !stop.is_cancelled()) {
        // The rate swells and ebbs, so that the status page has a curve to draw.
        let wave = |period: f64| (tick as f64 / period).sin();
        for n in 0..(60.0 + 30.0 * wave(26.0) + 15.0 * wave(9.0)) as u32 {
            let (mut tally, fault) = (lock(tally), FAULTS[n as usize % FAULTS.len()]);
            let key = format!("INC{:07}", tally.sent);
            let value = json!({ "number": key, "priority": 1 + tick % 4, "summary": fault });
            let value = value.to_string();
            let record = BaseRecord::to(ALIAS).key(&key).payload(&value);
            if tally.unread.len() < MAX_UNREAD && producer.send(record).is_ok() {
                let number = tally.sent;
                tally.unread.insert(number);
                tally.sent += 1;
            }
        }
        producer.poll(TICK);
    }
}

fn consume(consumer: &BaseConsumer, range: Range, tally: &Mutex<Tally>, stop: &CancellationToken) {
    while !stop.is_cancelled() {
        // librdkafka gets over its errors by itself.
        let Some(Ok(message)) = consumer.poll(TICK) else { continue };
        let key = message.key_view::<str>().and_then(Result::ok);
        let Some(number) = key.and_then(|key| key.strip_prefix("INC")?.parse().ok()) else {
            continue;
        };
        let cluster = match range {
            Range::Unified => Twin::of(message.partition()).cluster,
            _ => usize::from(range == Range::Consumer2),
        };
        let mut tally = lock(tally);
        match tally.unread.remove(&number) {
            true => tally.read[cluster] += 1,
            false => tally.repeats += 1,
        }
    }
}
