//! librdkafka: its clients, and its mock cluster for tests that need no Java.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{
    BaseProducer, BaseRecord, DefaultProducerContext, DeliveryResult, Producer, ProducerContext,
};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, Statistics, TopicPartitionList};

use super::process::between_spawns;
use super::wait::{PATIENCE, eventually_some};

pub type Mock = MockCluster<'static, DefaultProducerContext>;
pub type Settings<'a> = &'a [(&'a str, &'a str)];

/// Brokers have ids from 1. Each topic comes with its number of partitions.
pub fn mock(brokers: i32, topics: &[(&str, i32)]) -> Mock {
    let mock = MockCluster::new(brokers).unwrap();
    for (topic, partitions) in topics {
        mock.create_topic(topic, *partitions, brokers).unwrap();
    }
    mock
}

/// The mock binds the broker's port anew, and aborts this program if a child has a copy of it.
pub fn stop_broker(mock: &Mock, id: i32) {
    between_spawns(|| mock.broker_down(id)).unwrap();
}

/// With `RDKAFKA_DEBUG=cgrp,broker` or the like in the environment, the client logs to stderr.
pub fn config(bootstrap: &str, settings: Settings) -> ClientConfig {
    let mut config = ClientConfig::new();
    if let Ok(contexts) = std::env::var("RDKAFKA_DEBUG") {
        let logger = tracing_subscriber::fmt().with_ansi(false).with_env_filter("librdkafka=debug");
        let _set_by_the_first_client = logger.with_writer(std::io::stderr).try_init();
        config.set("debug", contexts).set_log_level(RDKafkaLogLevel::Debug);
    }
    config.set("bootstrap.servers", bootstrap);
    config.extend(settings.iter().map(|(key, value)| (key.to_string(), value.to_string())));
    config
}

/// What became of each record that a producer sent.
#[derive(Default)]
pub struct Deliveries {
    pub acked: Mutex<Vec<String>>,
    pub failed: Mutex<Vec<KafkaError>>,
    /// The address of every broker that it has heard of, if `statistics.interval.ms` is set.
    pub brokers: Mutex<BTreeSet<String>>,
}

impl ClientContext for Deliveries {
    fn stats(&self, statistics: Statistics) {
        self.brokers.lock().unwrap().extend(statistics.brokers.into_values().map(|b| b.nodename));
    }
}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult, (): ()) {
        match result {
            Ok(message) => self.acked.lock().unwrap().push(value(message)),
            Err((error, _)) => self.failed.lock().unwrap().push(error.clone()),
        }
    }
}

pub fn producer(bootstrap: &str, settings: Settings) -> BaseProducer<Deliveries> {
    config(bootstrap, settings).create_with_context(Deliveries::default()).unwrap()
}

/// Sends each value under itself as the key, waits for all, and returns the first failure.
pub fn send(
    producer: &BaseProducer<Deliveries>,
    topic: &str,
    values: &[impl AsRef<str>],
) -> Result<(), KafkaError> {
    for value in values.iter().map(AsRef::as_ref) {
        let key = &value.as_bytes()[..value.len().min(32)];
        producer.send(BaseRecord::to(topic).key(key).payload(value)).map_err(|(error, _)| error)?;
    }
    producer.flush(PATIENCE)?;
    producer.context().failed.lock().unwrap().drain(..).next().map_or(Ok(()), Err)
}

/// [`send`] on a new producer with default settings.
#[track_caller]
pub fn produce(bootstrap: &str, topic: &str, values: &[impl AsRef<str>]) {
    send(&producer(bootstrap, &[]), topic, values).unwrap();
}

/// A member of `group` that starts from the earliest offset.
pub fn consumer(bootstrap: &str, group: &str, topics: &[&str], settings: Settings) -> BaseConsumer {
    let own = [("group.id", group), ("auto.offset.reset", "earliest")];
    let consumer: BaseConsumer = config(bootstrap, &[&own, settings].concat()).create().unwrap();
    consumer.subscribe(topics).unwrap();
    consumer
}

/// Polls for `count` records, and returns each one's topic and value.
#[track_caller]
pub fn take_records(consumer: &BaseConsumer, count: usize) -> Vec<(String, String)> {
    let (start, mut records, mut last_error) = (Instant::now(), Vec::new(), None);
    while records.len() < count {
        assert!(start.elapsed() < PATIENCE, "got {} of {count}: {last_error:?}", records.len());
        match consumer.poll(Duration::from_millis(100)) {
            Some(Ok(message)) => records.push((message.topic().to_owned(), value(&message))),
            Some(Err(error)) => last_error = Some(error),
            None => {}
        }
    }
    records
}

/// Polls for `count` records, and returns their values, sorted.
#[track_caller]
pub fn take(consumer: &BaseConsumer, count: usize) -> Vec<String> {
    let mut values: Vec<_> = take_records(consumer, count).into_iter().map(|(_, v)| v).collect();
    values.sort();
    values
}

/// Every committed value in the topic, sorted. Joins no group.
#[track_caller]
pub fn read_all(bootstrap: &str, topic: &str) -> Vec<String> {
    read_all_with(bootstrap, topic, &[])
}

#[track_caller]
pub fn read_all_with(bootstrap: &str, topic: &str, settings: Settings) -> Vec<String> {
    let mut values = read_partitions(bootstrap, topic, settings).concat();
    values.sort();
    values
}

/// Each partition's committed values, in the order of its log.
#[track_caller]
pub fn read_partitions(bootstrap: &str, topic: &str, settings: Settings) -> Vec<Vec<String>> {
    let own = [
        ("group.id", "reader"),
        ("enable.auto.commit", "false"),
        ("enable.partition.eof", "true"),
        ("fetch.wait.max.ms", "10"),
        ("fetch.queue.backoff.ms", "10"),
    ];
    let consumer: BaseConsumer = config(bootstrap, &[&own, settings].concat()).create().unwrap();
    let mut unread: Vec<i32> = eventually_some(&format!("{topic} exists"), || {
        let metadata = consumer.fetch_metadata(Some(topic), Duration::from_secs(10)).ok()?;
        let partitions = metadata.topics().first()?.partitions();
        (!partitions.is_empty()).then(|| partitions.iter().map(|p| p.id()).collect())
    });
    let mut assignment = TopicPartitionList::new();
    for partition in &unread {
        assignment.add_partition_offset(topic, *partition, Offset::Beginning).unwrap();
    }
    consumer.assign(&assignment).unwrap();

    let (start, mut logs, mut last_error) = (Instant::now(), vec![Vec::new(); unread.len()], None);
    while !unread.is_empty() {
        assert!(start.elapsed() < PATIENCE, "{topic} {unread:?} never ended: {last_error:?}");
        match consumer.poll(Duration::from_millis(100)) {
            Some(Ok(message)) => logs[message.partition() as usize].push(value(&message)),
            Some(Err(KafkaError::PartitionEOF(ended))) => unread.retain(|p| *p != ended),
            Some(Err(error)) => last_error = Some(error),
            None => {}
        }
    }
    logs
}

fn value(message: &impl Message) -> String {
    String::from_utf8_lossy(message.payload().unwrap_or_default()).into_owned()
}
