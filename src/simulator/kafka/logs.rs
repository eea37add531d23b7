//! Partitions' logs, and what a broker remembers of idempotent producers.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::{Buf, Bytes};
use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::describe_producers_response::*;
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use kafka_protocol::messages::list_offsets_response::*;
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::*;

use super::{Call, Cluster, Delay};

/// How many of a producer's batches a broker knows again.
const REMEMBERED: usize = 5;

#[derive(Default)]
pub struct Log {
    pub leader: i32,
    /// How many further requests get NOT_LEADER_OR_FOLLOWER, as while a leader takes over.
    pub refusals: u32,
    pub batches: Vec<Stored>,
    end: i64,
    /// By producer id: the first and last sequence and the offset of its latest batches.
    producers: BTreeMap<i64, VecDeque<(i32, i32, i64)>>,
}

pub struct Stored {
    pub bytes: Bytes,
    base: i64,
    next: i64,
    timestamp: i64,
}

impl Log {
    pub(super) fn new(leader: i32) -> Self {
        Self { leader, ..Self::default() }
    }

    pub fn append(&mut self, batch: &[u8]) -> Result<i64, E> {
        let at = |index: usize| &batch[index..];
        if at(17).get_u32() != crc32c::crc32c(at(21)) {
            return Err(E::CorruptMessage);
        }
        let (id, first, count) = (at(43).get_i64(), at(53).get_i32(), at(57).get_i32());
        let (base, last) = (self.end, first + count - 1);
        if id >= 0 {
            let known = self.producers.entry(id).or_default();
            if let Some((.., offset)) =
                known.iter().find(|batch| (batch.0, batch.1) == (first, last))
            {
                return Ok(*offset);
            }
            // An unknown id starts at any sequence.
            if known.back().is_some_and(|batch| batch.1 + 1 != first) {
                return Err(E::OutOfOrderSequenceNumber);
            }
            known.push_back((first, last, base));
            known.drain(..known.len().saturating_sub(REMEMBERED));
        }
        self.end += i64::from(count);
        let bytes = [&base.to_be_bytes(), at(8)].concat().into();
        self.batches.push(Stored { bytes, base, next: self.end, timestamp: at(35).get_i64() });
        Ok(base)
    }

    fn read(&self, offset: i64) -> Result<Bytes, E> {
        let from = self.batches.partition_point(|batch| batch.next <= offset);
        let batches = self.batches[from..].iter().map(|batch| &*batch.bytes);
        let is_in_range = (0..=self.end).contains(&offset);
        is_in_range.then(|| Vec::from_iter(batches).concat().into()).ok_or(E::OffsetOutOfRange)
    }

    fn offset_at(&self, time: i64) -> i64 {
        match time {
            -1 => self.end,
            -2 => 0,
            _ => self.batches.iter().find(|batch| batch.timestamp >= time).map_or(-1, |b| b.base),
        }
    }
}

fn code<T>(outcome: &Result<T, E>) -> i16 {
    outcome.as_ref().err().map_or(0, E::code)
}

impl Cluster {
    fn led(&mut self, topic: &str, partition: i32, call: Call) -> Result<&mut Log, E> {
        let log = self.topics.get_mut(topic).and_then(|t| t.partitions.get_mut(partition as usize));
        let log = log.ok_or(E::UnknownTopicOrPartition)?;
        let is_taking_over = log.refusals > 0;
        log.refusals -= u32::from(is_taking_over);
        (log.leader == call.broker && !is_taking_over).then_some(log).ok_or(E::NotLeaderOrFollower)
    }

    pub(super) fn init_producer_id(
        &mut self,
        _: InitProducerIdRequest,
        _: Call,
    ) -> Result<InitProducerIdResponse, Delay> {
        Ok(InitProducerIdResponse::default().with_producer_id(self.next_id().into()))
    }

    pub(super) fn produce(
        &mut self,
        request: ProduceRequest,
        call: Call,
    ) -> Result<ProduceResponse, Delay> {
        let topics = request.topic_data.into_iter().map(|topic| {
            let partitions = topic.partition_data.into_iter().map(|data| {
                let log = self.led(&topic.name, data.index, call);
                let offset = log.and_then(|log| log.append(&data.records.unwrap()));
                PartitionProduceResponse::default()
                    .with_index(data.index)
                    .with_error_code(code(&offset))
                    .with_base_offset(offset.unwrap_or(-1))
            });
            let answer =
                TopicProduceResponse::default().with_partition_responses(partitions.collect());
            answer.with_name(topic.name)
        });
        Ok(ProduceResponse::default().with_responses(topics.collect()))
    }

    pub(super) fn fetch(
        &mut self,
        request: FetchRequest,
        call: Call,
    ) -> Result<FetchResponse, Delay> {
        let mut is_empty = true;
        let topics = Vec::from_iter(request.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|asked| {
                let log = self.led(&topic.topic, asked.partition, call);
                let read = log.and_then(|log| Ok((log.read(asked.fetch_offset)?, log.end)));
                let answer = PartitionData::default().with_error_code(code(&read));
                let (records, end) = read.unwrap_or((Bytes::new(), -1));
                is_empty &= records.is_empty() && answer.error_code == 0;
                answer
                    .with_partition_index(asked.partition)
                    .with_high_watermark(end)
                    .with_last_stable_offset(end)
                    .with_log_start_offset(end.min(0))
                    .with_records(Some(records))
            });
            FetchableTopicResponse::default()
                .with_topic(topic.topic.clone())
                .with_partitions(partitions.collect())
        }));
        let until = call.received + Duration::from_millis(request.max_wait_ms as u64);
        if !is_empty || request.min_bytes == 0 || call.now >= until {
            return Ok(FetchResponse::default().with_responses(topics));
        }
        let is_ready = move |cluster: &Self| {
            request.topics.iter().any(|topic| {
                let logs = &cluster.topics[topic.topic.as_str()].partitions;
                topic.partitions.iter().any(|p| logs[p.partition as usize].end > p.fetch_offset)
            })
        };
        Err(Delay { until, is_ready: Box::new(is_ready) })
    }

    pub(super) fn list_offsets(
        &mut self,
        request: ListOffsetsRequest,
        call: Call,
    ) -> Result<ListOffsetsResponse, Delay> {
        let topics = request.topics.into_iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|asked| {
                let log = self.led(&topic.name, asked.partition_index, call);
                let offset = log.map(|log| log.offset_at(asked.timestamp));
                ListOffsetsPartitionResponse::default()
                    .with_partition_index(asked.partition_index)
                    .with_error_code(code(&offset))
                    .with_offset(offset.unwrap_or(-1))
            });
            ListOffsetsTopicResponse::default()
                .with_partitions(partitions.collect())
                .with_name(topic.name)
        });
        Ok(ListOffsetsResponse::default().with_topics(topics.collect()))
    }

    pub(super) fn describe_producers(
        &mut self,
        request: DescribeProducersRequest,
        call: Call,
    ) -> Result<DescribeProducersResponse, Delay> {
        let topics = request.topics.into_iter().map(|topic| {
            let partitions = topic.partition_indexes.iter().map(|index| {
                let log = self.led(&topic.name, *index, call);
                let answer = PartitionResponse::default().with_error_code(code(&log));
                let producers = log.iter().flat_map(|log| &log.producers).map(|(id, batches)| {
                    let last = batches.back().map_or(-1, |batch| batch.1);
                    ProducerState::default().with_producer_id((*id).into()).with_last_sequence(last)
                });
                answer.with_partition_index(*index).with_active_producers(producers.collect())
            });
            TopicResponse::default().with_partitions(partitions.collect()).with_name(topic.name)
        });
        Ok(DescribeProducersResponse::default().with_topics(topics.collect()))
    }
}
