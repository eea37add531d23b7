//! Requests about many partitions, each sent to its leader.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures_util::future::join_all;
use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{DescribeProducersRequest, ListOffsetsRequest};
use kafka_protocol::protocol::Request;
use uuid::Uuid;

use super::cluster::{ClusterClient, DEADLINE};
use super::requests::{brokers_in, metadata_request};
use crate::producer::ProducerState;
use crate::routing::BrokerAddr;
use crate::topics::ClusterTopic;

/// The times that stand for a log's two ends.
pub(crate) const EARLIEST: i64 = -2;
pub(crate) const LATEST: i64 = -1;
const READ_COMMITTED: i8 = 1;

pub(crate) type Partition = (ClusterTopic, i32);

/// Where some topics' partitions are.
#[derive(Default)]
pub(crate) struct Layout {
    /// Each topic's id and partition count. The count is zero for a topic that does not exist, and
    /// one that has another error is left out.
    pub topics: HashMap<ClusterTopic, (Uuid, i32)>,
    by_leader: BTreeMap<BrokerAddr, BTreeMap<ClusterTopic, Vec<i32>>>,
}

impl Layout {
    /// Keeps the partitions that `is_wanted`.
    pub async fn of(
        cluster: &ClusterClient,
        topics: impl IntoIterator<Item = &ClusterTopic>,
        is_wanted: impl Fn(&ClusterTopic, i32) -> bool,
    ) -> anyhow::Result<Self> {
        let names = BTreeSet::from_iter(topics).into_iter().map(ClusterTopic::to_wire).collect();
        let response = cluster.call(&metadata_request(Some(names))).await?;
        let (brokers, mut layout) = (brokers_in(&response), Self::default());
        for topic in response
            .topics
            .iter()
            .filter(|t| [0, E::UnknownTopicOrPartition.code()].contains(&t.error_code))
        {
            let name = ClusterTopic::new(topic.name.clone().unwrap_or_default().to_string())?;
            for partition in topic.partitions.iter().filter(|p| is_wanted(&name, p.partition_index))
            {
                let Some(leader) = brokers.iter().find(|b| b.id == partition.leader_id.0) else {
                    continue;
                };
                let topics = layout.by_leader.entry(leader.addr.clone()).or_default();
                topics.entry(name.clone()).or_default().push(partition.partition_index);
            }
            layout.topics.insert(name, (topic.topic_id, topic.partitions.len() as i32));
        }
        Ok(layout)
    }

    pub async fn of_partitions(
        cluster: &ClusterClient,
        partitions: &[Partition],
    ) -> anyhow::Result<Self> {
        let wanted: BTreeSet<_> =
            partitions.iter().map(|(topic, index)| (&**topic, *index)).collect();
        let topics = Vec::from_iter(partitions.iter().map(|(topic, _)| topic));
        Self::of(cluster, topics, |topic, index| wanted.contains(&(&**topic, index))).await
    }

    /// Each partition's first offset at or after a time, or -1 if it has no record as late. The
    /// latest offset lies before any open transaction. A partition that fails is left out.
    pub async fn offsets(&self, cluster: &ClusterClient, time: i64) -> HashMap<Partition, i64> {
        let request = |topics: &BTreeMap<ClusterTopic, Vec<i32>>| {
            let topics = topics.iter().map(|(name, partitions)| {
                let entry = ListOffsetsPartition::default().with_timestamp(time);
                let entries =
                    partitions.iter().map(|index| entry.clone().with_partition_index(*index));
                ListOffsetsTopic::default()
                    .with_name(name.to_wire().into())
                    .with_partitions(entries.collect())
            });
            let request = ListOffsetsRequest::default().with_replica_id((-1).into());
            request.with_isolation_level(READ_COMMITTED).with_topics(topics.collect())
        };
        let mut offsets = HashMap::new();
        for topic in self.ask(cluster, request).await.into_iter().flat_map(|answer| answer.topics) {
            let Ok(name) = ClusterTopic::new(topic.name.to_string()) else { continue };
            let answered = topic.partitions.iter().filter(|p| p.error_code == 0);
            offsets.extend(answered.map(|p| ((name.clone(), p.partition_index), p.offset)));
        }
        offsets
    }

    /// A partition that fails is left out.
    pub async fn producers(
        &self,
        cluster: &ClusterClient,
    ) -> HashMap<Partition, Vec<ProducerState>> {
        let request = |topics: &BTreeMap<ClusterTopic, Vec<i32>>| {
            let topics = topics.iter().map(|(name, partitions)| {
                TopicRequest::default()
                    .with_name(name.to_wire().into())
                    .with_partition_indexes(partitions.clone())
            });
            DescribeProducersRequest::default().with_topics(topics.collect())
        };
        let mut producers = HashMap::new();
        for topic in self.ask(cluster, request).await.into_iter().flat_map(|answer| answer.topics) {
            let Ok(name) = ClusterTopic::new(topic.name.to_string()) else { continue };
            for partition in topic.partitions.iter().filter(|p| p.error_code == 0) {
                let all = partition.active_producers.iter().map(|p| ProducerState {
                    id: p.producer_id.0,
                    epoch: p.producer_epoch,
                    last_sequence: p.last_sequence,
                });
                producers.insert((name.clone(), partition.partition_index), all.collect());
            }
        }
        producers
    }

    /// The responses of the leaders that answer.
    async fn ask<R: Request>(
        &self,
        cluster: &ClusterClient,
        request: impl Fn(&BTreeMap<ClusterTopic, Vec<i32>>) -> R,
    ) -> Vec<R::Response> {
        let requests =
            Vec::from_iter(self.by_leader.iter().map(|(leader, topics)| (leader, request(topics))));
        let calls = Vec::from_iter(
            requests.iter().map(|(leader, request)| cluster.pool.call(leader, request, DEADLINE)),
        );
        join_all(calls).await.into_iter().flatten().collect()
    }
}
