//! One topic's partitions, read and written at their leaders for an operator.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use futures_util::future::select_ok;
use kafka_protocol::ResponseError;
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::Request;
use tokio::time::timeout;

use super::requests::{
    brokers_in, fetch_request, metadata_request, offsets_request, produce_request,
};
use crate::net::{Client, Dialler};
use crate::routing::BrokerAddr;

const DEADLINE: Duration = Duration::from_secs(8);
const LEFT_OUT: &str = "the answer leaves the partition out";

/// A broker's error code is among the causes of a failure, as a [`ResponseError`].
pub(crate) struct Leaders<'a> {
    dialler: &'a Dialler,
    topic: TopicName,
    /// By partition. Nothing for one that has no leader.
    leaders: BTreeMap<i32, Option<BrokerAddr>>,
    /// A broker that has failed once is not waited for again.
    clients: HashMap<BrokerAddr, Result<Client, String>>,
}

impl<'a> Leaders<'a> {
    /// The times that stand for a log's two ends in [`Self::offsets`].
    pub const START: i64 = -2;
    pub const END: i64 = -1;

    /// Asks whichever of `seeds` answers first. It never creates the topic.
    pub async fn of(
        dialler: &'a Dialler,
        seeds: &[BrokerAddr],
        topic: &str,
    ) -> anyhow::Result<Self> {
        ensure!(!seeds.is_empty(), "the cluster has not answered yet");
        let topic = TopicName(topic.to_owned().into());
        let request = &metadata_request(Some(vec![topic.0.clone()]));
        let asks = seeds.iter().take(3).map(|seed| {
            Box::pin(async move { call(&mut dialler.client(seed).await?, request).await })
        });
        let answer = select_ok(asks).await?.0;
        let entry = answer.topics.first().context("the answer leaves the topic out")?;
        check(entry.error_code)?;
        let brokers = brokers_in(&answer);
        let leaders = entry.partitions.iter().map(|partition| {
            let leader = brokers.iter().find(|broker| broker.id == partition.leader_id.0);
            (partition.partition_index, leader.map(|broker| broker.addr.clone()))
        });
        Ok(Self { dialler, leaders: leaders.collect(), topic, clients: HashMap::new() })
    }

    pub fn partitions(&self) -> Vec<i32> {
        self.leaders.keys().copied().collect()
    }

    /// Each partition's first offset at or after a time, or nothing if it has no record as late.
    pub async fn offsets(&mut self, time: i64) -> BTreeMap<i32, anyhow::Result<Option<i64>>> {
        let mut by_leader: BTreeMap<_, Vec<i32>> = BTreeMap::new();
        for (partition, leader) in &self.leaders {
            by_leader.entry(leader.clone()).or_default().push(*partition);
        }
        let mut offsets = BTreeMap::new();
        for partitions in by_leader.into_values() {
            let request = offsets_request(&self.topic, &partitions, time);
            let answer = self.call(partitions[0], &request).await;
            let offset = |partition: i32| {
                let answer = answer.as_ref().map_err(|error| anyhow::anyhow!("{error:#}"))?;
                let mut entries = answer.topics.iter().flat_map(|topic| &topic.partitions);
                let entry = entries.find(|e| e.partition_index == partition).context(LEFT_OUT)?;
                check(entry.error_code).map(|()| Some(entry.offset).filter(|offset| *offset >= 0))
            };
            offsets.extend(partitions.iter().map(|partition| (*partition, offset(*partition))));
        }
        offsets
    }

    /// The batches from the one that holds `offset` on. It does not wait for new ones.
    pub async fn fetch(&mut self, partition: i32, offset: i64) -> anyhow::Result<Bytes> {
        let request = fetch_request(&self.topic, partition, offset);
        let answer = self.call(partition, &request).await?;
        let entry = answer.responses.into_iter().flat_map(|topic| topic.partitions).next();
        let entry = entry.context(LEFT_OUT)?;
        check(entry.error_code).map(|()| entry.records.unwrap_or_default())
    }

    /// With acks=all. Gives the batch's offset.
    pub async fn append(&mut self, partition: i32, batch: Bytes) -> anyhow::Result<i64> {
        let request = produce_request(&self.topic, partition, batch, DEADLINE);
        let answer = self.call(partition, &request).await?;
        let entry = answer.responses.iter().flat_map(|topic| &topic.partition_responses).next();
        let entry = entry.context(LEFT_OUT)?;
        check(entry.error_code).map(|()| entry.base_offset).map_err(|error| {
            entry.error_message.iter().fold(error, |error, why| error.context(why.to_string()))
        })
    }

    /// Connects to the partition's leader, unless that is done.
    pub async fn connect(&mut self, partition: i32) -> anyhow::Result<BrokerAddr> {
        let leader = self.leaders.get(&partition).cloned().flatten();
        let leader = leader.ok_or(ResponseError::LeaderNotAvailable)?;
        if !self.clients.contains_key(&leader) {
            let client = self.dialler.client(&leader).await.map_err(|error| error.to_string());
            self.clients.insert(leader.clone(), client);
        }
        Ok(leader)
    }

    async fn call<R: Request>(
        &mut self,
        partition: i32,
        request: &R,
    ) -> anyhow::Result<R::Response> {
        let leader = self.connect(partition).await?;
        let state = self.clients.get_mut(&leader).context("the leader is not connected")?;
        let client = state.as_mut().map_err(|error| anyhow::anyhow!("{error}"))?;
        call(client, request).await.inspect_err(|error| *state = Err(format!("{error:#}")))
    }
}

async fn call<R: Request>(client: &mut Client, request: &R) -> anyhow::Result<R::Response> {
    let answer = timeout(DEADLINE, client.call(request)).await.ok();
    Ok(answer.context("the broker gave no answer in time")??)
}

fn check(code: i16) -> anyhow::Result<()> {
    code.err().map_or(Ok(()), |error| Err(error.into()))
}
