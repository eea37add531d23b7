//! One partition, read and written at its leader.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{DeleteRecordsRequest, FetchRequest, FetchResponse, ProduceRequest};

use super::cluster::{LEFT_OUT, check};
use super::pool::Pool;
use super::requests::offsets_request;
use crate::net::BrokerConnection;
use crate::routing::BrokerAddr;
use crate::topics::ClusterTopic;

const FETCH_BYTES: i32 = 1 << 20;
const LONG_POLL: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct PartitionLog {
    pub pool: Arc<Pool>,
    pub leader: BrokerAddr,
    pub topic: ClusterTopic,
    pub partition: i32,
    pub deadline: Duration,
}

impl PartitionLog {
    pub async fn offset(&self, time: i64) -> anyhow::Result<i64> {
        let request = offsets_request([(&self.topic, &vec![self.partition])], |_| time);
        let response = self.pool.call(&self.leader, &request, self.deadline).await?;
        let answer =
            response.topics.iter().flat_map(|topic| &topic.partitions).next().context(LEFT_OUT)?;
        check(answer.error_code, None).map(|()| answer.offset)
    }

    /// The batches from the one that holds `offset` on, and the log's end. It waits for no new ones.
    pub async fn fetch(&self, offset: i64) -> anyhow::Result<(Bytes, i64)> {
        records_in(self.pool.call(&self.leader, &self.fetch_request(offset), self.deadline).await?)
    }

    /// Ends when the log may have grown past `offset`. It keeps a connection of its own, and gives
    /// it back for the next time.
    pub async fn growth(
        self,
        offset: i64,
        idle: Option<BrokerConnection>,
    ) -> anyhow::Result<BrokerConnection> {
        let mut connection = match idle {
            Some(connection) => connection,
            None => self.pool.dialler.open(&self.leader).await?,
        };
        let request = self.fetch_request(offset).with_min_bytes(1).with_max_bytes(1);
        let request = request.with_max_wait_ms(LONG_POLL.as_millis() as i32);
        records_in(tokio::time::timeout(2 * LONG_POLL, connection.call(&request)).await??)?;
        Ok(connection)
    }

    /// With acks=all. Gives the batch's offset.
    pub async fn append(&self, batch: Bytes) -> anyhow::Result<i64> {
        let entry =
            PartitionProduceData::default().with_index(self.partition).with_records(Some(batch));
        let topic = TopicProduceData::default().with_name(self.topic.to_wire().into());
        let request = ProduceRequest::default()
            .with_acks(-1)
            .with_timeout_ms(self.deadline.as_millis() as i32 / 4 * 3)
            .with_topic_data(vec![topic.with_partition_data(vec![entry])]);
        let response = self.pool.call(&self.leader, &request, self.deadline).await?;
        let answer = response
            .responses
            .iter()
            .flat_map(|topic| &topic.partition_responses)
            .next()
            .context(LEFT_OUT)?;
        check(answer.error_code, answer.error_message.as_ref()).map(|()| answer.base_offset)
    }

    pub async fn delete_before(&self, offset: i64) -> anyhow::Result<()> {
        let entry = DeleteRecordsPartition::default()
            .with_partition_index(self.partition)
            .with_offset(offset);
        let topic = DeleteRecordsTopic::default()
            .with_name(self.topic.to_wire().into())
            .with_partitions(vec![entry]);
        let request = DeleteRecordsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(self.deadline.as_millis() as i32 / 4 * 3);
        let topics = self.pool.call(&self.leader, &request, self.deadline).await?.topics;
        check(
            topics.iter().flat_map(|topic| &topic.partitions).next().context(LEFT_OUT)?.error_code,
            None,
        )
    }

    fn fetch_request(&self, offset: i64) -> FetchRequest {
        let entry =
            FetchPartition::default().with_partition(self.partition).with_fetch_offset(offset);
        let entries = vec![entry.with_partition_max_bytes(FETCH_BYTES)];
        let topic =
            FetchTopic::default().with_topic(self.topic.to_wire().into()).with_partitions(entries);
        FetchRequest::default().with_max_bytes(FETCH_BYTES).with_topics(vec![topic])
    }
}

fn records_in(response: FetchResponse) -> anyhow::Result<(Bytes, i64)> {
    let data = response
        .responses
        .into_iter()
        .flat_map(|topic| topic.partitions)
        .next()
        .context(LEFT_OUT)?;
    check(data.error_code, None).map(|()| (data.records.unwrap_or_default(), data.high_watermark))
}
