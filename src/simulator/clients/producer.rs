//! An idempotent producer with five batches in flight to one partition.
//!
//! Like librdkafka, it takes a batch's acknowledgement for those of all earlier ones, and dies if
//! its earliest batch is out of order.

use std::collections::VecDeque;
use std::rc::Rc;

use bytes::Bytes;
use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{InitProducerIdRequest, ProduceRequest, TopicName};

use super::connection::Connection;
use crate::simulator::checks::{Record, batch_of};
use crate::simulator::world::World;

const IN_FLIGHT: usize = 5;

struct Producer {
    world: Rc<World>,
    alias: &'static str,
    partition: i32,
    id: Option<i64>,
    sequence: i32,
    /// Each batch holds one record, which is given by its index in the history.
    unacknowledged: VecDeque<(usize, Bytes)>,
    /// The port of the last leader that it heard of.
    leader: Option<i32>,
}

pub(super) async fn run(world: Rc<World>, alias: &'static str, partition: i32) {
    let unacknowledged = VecDeque::new();
    let mut producer =
        Producer { world, alias, partition, id: None, sequence: 0, unacknowledged, leader: None };
    loop {
        producer.use_connection().await;
        producer.world.pause(20..200).await;
    }
}

impl Producer {
    async fn use_connection(&mut self) -> Option<()> {
        // A client may well reconnect before it has new metadata.
        if self.leader.is_none() || self.world.random(2) == 0 {
            self.find_leader().await?;
        }
        let mut connection =
            Connection::open(&self.world, self.world.scenario.producer_range(), self.leader)?;
        loop {
            if self.world.is_producing.get() {
                let new = self.world.random(4).min(IN_FLIGHT - self.unacknowledged.len());
                (0..new).for_each(|_| self.add_record());
            }
            if !self.send_all(&mut connection).await? {
                let leader = self.leader;
                self.find_leader().await.filter(|()| self.leader == leader)?;
            }
            self.world.pause(20..600).await;
        }
    }

    async fn find_leader(&mut self) -> Option<()> {
        let mut any = Connection::open(&self.world, self.world.scenario.producer_range(), None)?;
        if self.id.is_none() {
            let request = InitProducerIdRequest::default().with_transactional_id(None);
            self.id = Some(any.call(&request).await.filter(|r| r.error_code == 0)?.producer_id.0);
        }
        self.leader = Some(any.leaders(self.alias).await?[self.partition as usize]);
        Some(())
    }

    /// True if all are acknowledged.
    async fn send_all(&mut self, connection: &mut Connection) -> Option<bool> {
        let sent = Vec::from_iter(self.unacknowledged.iter().cloned());
        for (index, batch) in &sent {
            self.world.history.borrow_mut().records[*index].unanswered += 1;
            self.note_route(*index, connection);
            connection.send(&self.request(self.alias, batch)).await?;
        }
        // The bridge refuses this one itself, and that answer has to wait its turn.
        let stray = sent.first().filter(|_| self.world.random(4) == 0);
        if let Some((_, batch)) = stray {
            connection.send(&self.request("no such name", batch)).await?;
        }
        for (place, (index, _)) in sent.iter().enumerate() {
            let response = connection.receive::<ProduceRequest>().await;
            sent[place..].iter().for_each(|(index, _)| self.note_route(*index, connection));
            let code = response?.responses[0].partition_responses[0].error_code;
            self.take_answer(*index, E::try_from_code(code));
        }
        if stray.is_some() {
            connection.receive::<ProduceRequest>().await?;
        }
        Some(self.unacknowledged.is_empty())
    }

    fn take_answer(&mut self, index: usize, error: Option<E>) {
        self.world.note(format_args!("record {index} of {}: {error:?}", self.alias));
        self.world.history.borrow_mut().records[index].unanswered -= 1;
        let is_earliest = self.unacknowledged.front().is_some_and(|(first, _)| *first == index);
        match error {
            None => {
                while let Some((done, _)) =
                    self.unacknowledged.pop_front_if(|(next, _)| *next <= index)
                {
                    self.world.history.borrow_mut().records[done].acknowledged =
                        Some(self.world.elapsed());
                }
            }
            Some(E::OutOfOrderSequenceNumber) if !is_earliest => {}
            Some(error) if error.is_retriable() && error != E::CorruptMessage => {}
            Some(error) => {
                self.world.fail(format!("the producer of {} dies of {error}", self.alias))
            }
        }
    }

    fn note_route(&self, index: usize, connection: &Connection) {
        let shared = &connection.replica.state().shared;
        let binding = shared.bindings.names.get(self.alias).cloned();
        let route = (shared.activation.number, shared.activation.cluster, binding);
        self.world.history.borrow_mut().records[index].routes.insert(route);
    }

    fn add_record(&mut self) {
        let history = &mut self.world.history.borrow_mut().records;
        let batch =
            batch_of(history.len(), (self.id.unwrap(), self.sequence), self.world.wall_clock());
        self.unacknowledged.push_back((history.len(), batch));
        history.push(Record { alias: self.alias, ..Record::default() });
        self.sequence += 1;
    }

    fn request(&self, topic: &'static str, batch: &Bytes) -> ProduceRequest {
        let data = PartitionProduceData::default()
            .with_index(self.partition)
            .with_records(Some(batch.clone()));
        let topic = TopicProduceData::default()
            .with_name(TopicName(topic.into()))
            .with_partition_data(vec![data]);
        ProduceRequest::default().with_acks(-1).with_timeout_ms(30_000).with_topic_data(vec![topic])
    }
}
