//! Requests about many partitions, each sent to its leader.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, anyhow};
use futures_util::future::join_all;
use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{DescribeProducersRequest, FetchRequest};
use kafka_protocol::protocol::Request;
use uuid::Uuid;

use super::cluster::{ClusterClient, DEADLINE, check};
use super::log::PartitionLog;
use super::pool::Pool;
use super::requests::{brokers_in, metadata_request, offsets_request};
use crate::producer::ProducerState;
use crate::routing::BrokerAddr;
use crate::topics::ClusterTopic;

pub(crate) type Partition = (ClusterTopic, i32);
type ByTopic = BTreeMap<ClusterTopic, Vec<i32>>;

/// Which offset of a log is asked for.
#[derive(Clone, Copy)]
pub(crate) enum Position {
    Start,
    /// The first at or after a time in milliseconds, or -1 if no record is as late.
    Time(i64),
    /// Before any open transaction.
    LastStable,
    HighWatermark,
    /// The leader's, with what is not replicated yet.
    LogEnd,
}

impl Position {
    /// As ListOffsets takes it.
    pub fn timestamp(self) -> i64 {
        match self {
            Self::Start => -2,
            Self::Time(time) => time,
            Self::LastStable | Self::HighWatermark | Self::LogEnd => -1,
        }
    }
}

/// Where some topics' partitions are.
pub(crate) struct Layout {
    /// Each topic's id and partition count. The count is zero for a topic that does not exist, and
    /// one that has another error is in `errors`.
    pub topics: HashMap<ClusterTopic, (Uuid, i32)>,
    errors: HashMap<ClusterTopic, i16>,
    by_leader: BTreeMap<BrokerAddr, ByTopic>,
    pool: std::sync::Arc<Pool>,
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
        let (brokers, (topics, errors, by_leader)) = (brokers_in(&response), Default::default());
        let mut layout = Self { topics, errors, by_leader, pool: cluster.pool.clone() };
        for topic in response.topics {
            let name = ClusterTopic::new(topic.name.unwrap_or_default().to_string())?;
            for partition in topic.partitions.iter().filter(|p| is_wanted(&name, p.partition_index))
            {
                let Some(leader) = brokers.iter().find(|b| b.id == partition.leader_id.0) else {
                    continue;
                };
                let topics = layout.by_leader.entry(leader.addr.clone()).or_default();
                topics.entry(name.clone()).or_default().push(partition.partition_index);
            }
            if [0, E::UnknownTopicOrPartition.code()].contains(&topic.error_code) {
                layout.topics.insert(name, (topic.topic_id, topic.partitions.len() as i32));
            } else {
                layout.errors.insert(name, topic.error_code);
            }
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

    /// Zero for a topic that does not exist.
    pub fn partitions(&self, topic: &ClusterTopic) -> anyhow::Result<i32> {
        check(self.errors.get(topic).copied().unwrap_or(0), None)?;
        Ok(self.topics.get(topic).context("the answer leaves the topic out")?.1)
    }

    pub fn log(&self, topic: &ClusterTopic, partition: i32) -> anyhow::Result<PartitionLog> {
        let leads =
            |(_, led): &(_, &ByTopic)| led.get(topic).is_some_and(|all| all.contains(&partition));
        let leader = self.by_leader.iter().find(leads).map(|(leader, _)| leader.clone());
        self.partitions(topic)?;
        let leader =
            leader.ok_or_else(|| check(E::LeaderNotAvailable.code(), None).unwrap_err())?;
        Ok(PartitionLog {
            pool: self.pool.clone(),
            leader,
            topic: topic.clone(),
            partition,
            deadline: DEADLINE,
        })
    }

    /// A partition that fails is left out.
    pub async fn offsets(&self, position: Position) -> HashMap<Partition, i64> {
        let all = self.offsets_or_errors(position).await.into_iter();
        all.filter_map(|(partition, offset)| Some((partition, offset.ok()?))).collect()
    }

    /// A partition with no leader is left out.
    pub async fn offsets_or_errors(
        &self,
        position: Position,
    ) -> HashMap<Partition, anyhow::Result<i64>> {
        let isolation = i8::from(matches!(position, Position::LastStable));
        // A broker gives the log's end to any replica id but a consumer's, and this one is for tools.
        let replica = if matches!(position, Position::LogEnd) { -2 } else { -1 };
        let request = |topics: &ByTopic| {
            offsets_request(topics, |_| position.timestamp())
                .with_isolation_level(isolation)
                .with_replica_id(replica.into())
        };
        let all = self.list_offsets(request).await.into_iter();
        all.map(|(partition, found)| (partition, found.map(|(offset, _)| offset))).collect()
    }

    /// With a time for each partition, as ListOffsets takes it. Also gives each record's time.
    pub async fn offsets_at(
        &self,
        time: impl Fn(&Partition) -> i64,
        isolation: i8,
    ) -> HashMap<Partition, anyhow::Result<(i64, i64)>> {
        self.list_offsets(|topics| offsets_request(topics, &time).with_isolation_level(isolation))
            .await
    }

    async fn list_offsets(
        &self,
        request: impl Fn(&ByTopic) -> kafka_protocol::messages::ListOffsetsRequest,
    ) -> HashMap<Partition, anyhow::Result<(i64, i64)>> {
        let mut offsets = HashMap::new();
        for (asked, answer) in self.by_leader.values().zip(self.ask(request).await) {
            match answer {
                Ok(answer) => {
                    for topic in answer.topics {
                        let Some((name, _)) = asked.get_key_value(&**topic.name) else { continue };
                        offsets.extend(topic.partitions.iter().map(|p| {
                            (
                                (name.clone(), p.partition_index),
                                check(p.error_code, None).map(|()| (p.offset, p.timestamp)),
                            )
                        }));
                    }
                }
                Err(error) => {
                    for (name, all) in asked {
                        offsets.extend(
                            all.iter()
                                .map(|index| ((name.clone(), *index), Err(anyhow!("{error:#}")))),
                        );
                    }
                }
            }
        }
        offsets
    }

    /// A partition that fails is left out.
    pub async fn producers(&self) -> HashMap<Partition, Vec<ProducerState>> {
        let request = |topics: &ByTopic| {
            let topics = topics.iter().map(|(name, partitions)| {
                TopicRequest::default()
                    .with_name(name.to_wire().into())
                    .with_partition_indexes(partitions.clone())
            });
            DescribeProducersRequest::default().with_topics(topics.collect())
        };
        let mut producers = HashMap::new();
        for topic in self.ask(request).await.into_iter().flatten().flat_map(|answer| answer.topics)
        {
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

    /// Whether its requests go over this client's connections, which a reload replaces.
    pub fn uses(&self, cluster: &ClusterClient) -> bool {
        std::sync::Arc::ptr_eq(&self.pool, &cluster.pool)
    }

    /// Reads what is there, and waits for nothing. A partition whose leader fails is left out.
    pub async fn fetch(
        &self,
        asked: &[(ClusterTopic, FetchPartition)],
        max_bytes: i32,
        isolation: i8,
    ) -> HashMap<Partition, PartitionData> {
        let mut requests = BTreeMap::<_, Vec<FetchTopic>>::new();
        for (name, partition) in asked {
            let leads = |(_, led): &(_, &ByTopic)| {
                led.get(name).is_some_and(|all| all.contains(&partition.partition))
            };
            let Some((leader, _)) = self.by_leader.iter().find(leads) else { continue };
            // A broker fills its response in the request's order, which clients rotate.
            let topics = requests.entry(leader).or_default();
            match topics.last_mut().filter(|topic| **topic.topic == **name) {
                Some(topic) => topic.partitions.push(partition.clone()),
                None => topics.push(
                    FetchTopic::default()
                        .with_topic(name.to_wire().into())
                        .with_partitions(vec![partition.clone()]),
                ),
            }
        }
        let request = FetchRequest::default()
            .with_max_bytes(max_bytes / requests.len().max(1) as i32)
            .with_isolation_level(isolation);
        let requests = Vec::from_iter(
            requests
                .into_iter()
                .map(|(leader, topics)| (leader, request.clone().with_topics(topics))),
        );
        let calls =
            requests.iter().map(|(leader, request)| self.pool.call(leader, request, DEADLINE));
        let mut read = HashMap::new();
        for topic in join_all(Vec::from_iter(calls))
            .await
            .into_iter()
            .flatten()
            .flat_map(|all| all.responses)
        {
            let Ok(name) = ClusterTopic::new(topic.topic.to_string()) else { continue };
            read.extend(
                topic
                    .partitions
                    .into_iter()
                    .map(|data| ((name.clone(), data.partition_index), data)),
            );
        }
        read
    }

    /// Each leader's response, in the order of `by_leader`.
    async fn ask<R: Request>(
        &self,
        request: impl Fn(&ByTopic) -> R,
    ) -> Vec<anyhow::Result<R::Response>> {
        let requests =
            Vec::from_iter(self.by_leader.iter().map(|(leader, topics)| (leader, request(topics))));
        join_all(Vec::from_iter(
            requests.iter().map(|(leader, request)| self.pool.call(leader, request, DEADLINE)),
        ))
        .await
    }
}
