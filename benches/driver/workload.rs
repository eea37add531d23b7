//! The requests that the generator repeats.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use bytes::Bytes;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{FetchRequest, MetadataRequest, ProduceRequest, TopicName};
use kafka_protocol::protocol::{Decodable, Request};

use crate::harness::{Wire, requests};

/// With a number, it tells the sink which workload a request belongs to.
pub const CLIENT_ID: &str = "bench-";
/// Produce, Fetch and Metadata all have this version, and it names topics in full.
const VERSION: i16 = 11;
/// The Java producer's default for requests in flight. Consumers have one.
const PRODUCER_DEPTH: usize = 5;
const PARTITIONS_PER_TOPIC: i32 = 32;

#[derive(Clone)]
pub struct Workload {
    pub label: String,
    pub frame: Bytes,
    /// Requests in flight on each connection.
    pub depth: usize,
    /// What one request counts as: gigabytes, partitions, or millions of requests.
    pub units: f64,
    /// Whether what follows the correlation id is a full answer without an error.
    pub is_success: Arc<dyn Fn(Bytes) -> bool + Send + Sync>,
}

/// One record, from an idempotent producer. The batch has about `size` bytes.
pub fn batch(size: usize) -> Bytes {
    requests::idempotent_batch(&[vec![b'x'; size - 70]], 7, 0, 0)
}

impl Workload {
    /// The mix on which every proxy's cost is compared, in seconds per GB or per million requests.
    pub fn mix() -> [Self; 5] {
        [
            Self::produce(1, 1_000_000).per("Produce, 1 MB batches (s/GB)", 1e-3),
            Self::fetch(1, 1_000_000).per("Fetch, 1 MB batches (s/GB)", 1e-3),
            Self::produce(1, 16_000).per("Produce, 16 KB batches (s/GB)", 16e-6),
            Self::fetch(1, 16_000).per("Fetch, 16 KB batches (s/GB)", 16e-6),
            Self::small(),
        ]
    }

    /// Requests of about 1 MB that name many topics or partitions.
    pub fn wide() -> [Self; 4] {
        [
            Self::produce(16, 64_000).per("Produce, 16 partitions of 64 KB (s/GB)", 1.024e-3),
            Self::fetch(16, 64_000).per("Fetch, 16 partitions of 64 KB (s/GB)", 1.024e-3),
            Self::produce(256, 4000)
                .per("Produce, 8 topics, 256 partitions of 4 KB (s/GB)", 1.024e-3),
            Self::fetch(256, 4000).per("Fetch, 8 topics, 256 partitions of 4 KB (s/GB)", 1.024e-3),
        ]
    }

    pub fn small() -> Self {
        let workload = Self::produce(1, 147).per("Produce, 200-byte requests (µs each)", 1e-6);
        assert_eq!(workload.frame.len(), 200);
        workload
    }

    pub fn per(self, label: &str, units: f64) -> Self {
        Self { label: label.into(), units, ..self }
    }

    pub fn one_at_a_time(self) -> Self {
        Self { depth: 1, ..self }
    }

    pub fn produce(partitions: i32, size: usize) -> Self {
        let data = PartitionProduceData::default().with_records(Some(batch(size)));
        let topics = spread(partitions, |index| data.clone().with_index(index));
        let topics = topics.map(|(name, partitions)| {
            TopicProduceData::default().with_name(name).with_partition_data(partitions)
        });
        let request = ProduceRequest::default().with_acks(-1).with_topic_data(topics.collect());
        Self::new(&request, PRODUCER_DEPTH, move |response| {
            let all = response.responses.iter().flat_map(|topic| &topic.partition_responses);
            all.filter(|partition| partition.error_code == 0).count() == partitions as usize
        })
    }

    pub fn fetch(partitions: i32, size: usize) -> Self {
        let wanted = FetchPartition::default().with_partition_max_bytes(size as i32);
        let topics = spread(partitions, |index| wanted.clone().with_partition(index));
        let topics = topics.map(|(name, partitions)| {
            FetchTopic::default().with_topic(name).with_partitions(partitions)
        });
        let len = batch(size).len();
        Self::new(&FetchRequest::default().with_topics(topics.collect()), 1, move |response| {
            let all = response.responses.iter().flat_map(|topic| &topic.partitions);
            let records = all.filter_map(|partition| partition.records.as_ref());
            records.filter(|records| records.len() == len).count() == partitions as usize
        })
    }

    /// To a real topic.
    pub fn produce_to(topic: &str, value: &str) -> Self {
        Self::new(
            &requests::produce(topic, 0, requests::batch(&[value])),
            PRODUCER_DEPTH,
            |response| response.responses[0].partition_responses[0].error_code == 0,
        )
    }

    /// From one partition of a real topic.
    pub fn fetch_at(topic: &str, partition: i32, offset: i64) -> Self {
        Self::new(&requests::fetch(topic, partition, offset), 1, |response| {
            response.responses[0].partitions[0].records.as_ref().is_some_and(|all| !all.is_empty())
        })
    }

    /// An all-topics Metadata, which must list so many.
    pub fn metadata(topics: usize) -> Self {
        let request = MetadataRequest::default().with_topics(None);
        Self::new(&request, 1, move |response| response.topics.len() == topics)
    }

    fn new<R: Request>(
        request: &R,
        depth: usize,
        is_success: impl Fn(R::Response) -> bool + Send + Sync + 'static,
    ) -> Self {
        static NEXT: AtomicU8 = AtomicU8::new(0);
        let mut wire = Wire::over(std::io::empty());
        wire.client_id = format!("{CLIENT_ID}{:02x}", NEXT.fetch_add(1, Ordering::Relaxed));
        let tags =
            <R::Response as kafka_protocol::protocol::HeaderVersion>::header_version(VERSION);
        let is_success = Arc::new(move |answer: Bytes| {
            is_success(R::Response::decode(&mut answer.slice(tags as usize..), VERSION).unwrap())
        });
        let frame = wire.encode(VERSION, request).into();
        Self { label: String::new(), frame, depth, units: 1.0, is_success }
    }
}

/// Shares the partitions out among as few topics as the default limit allows.
fn spread<P>(
    partitions: i32,
    partition: impl Fn(i32) -> P,
) -> impl Iterator<Item = (TopicName, Vec<P>)> {
    (0..partitions).step_by(PARTITIONS_PER_TOPIC as usize).enumerate().map(move |(topic, first)| {
        let count = (partitions - first).min(PARTITIONS_PER_TOPIC);
        (requests::name(&format!("snc.acme.t{topic}")), (0..count).map(&partition).collect())
    })
}
