//! Topics and their leaders.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::create_topics_response::CreatableTopicResult;
use kafka_protocol::messages::describe_configs_response::*;
use kafka_protocol::messages::metadata_response::*;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::logs::Log;
use super::{Call, Cluster, Delay};

pub struct Topic {
    id: Uuid,
    config: BTreeMap<StrBytes, Option<StrBytes>>,
    pub partitions: Vec<Log>,
}

impl Cluster {
    pub fn add_topic(&mut self, name: &str, partitions: usize) -> &mut Topic {
        let id = Uuid::from_u64_pair(self.brokers[0] as u64, self.next_id() as u64);
        let partitions = (0..partitions).map(|index| Log::new(self.brokers[index % 2])).collect();
        self.topics.entry(name.into()).or_insert(Topic { id, config: BTreeMap::new(), partitions })
    }

    pub(super) fn metadata(
        &mut self,
        request: MetadataRequest,
        _: Call,
    ) -> Result<MetadataResponse, Delay> {
        let names: Vec<TopicName> = match request.topics {
            Some(asked) => asked.into_iter().filter_map(|topic| topic.name).collect(),
            None => self.topics.keys().map(|name| TopicName(name.clone().into())).collect(),
        };
        let all = Vec::from(self.brokers.map(BrokerId));
        let topics = names.into_iter().map(|name| {
            let known = self.topics.get(name.as_str());
            let entry = MetadataResponseTopic::default().with_name(Some(name));
            let Some(topic) = known else {
                return entry.with_error_code(E::UnknownTopicOrPartition.code());
            };
            let partitions = topic.partitions.iter().zip(0..).map(|(log, index)| {
                MetadataResponsePartition::default()
                    .with_partition_index(index)
                    .with_leader_id(log.leader.into())
                    .with_replica_nodes(all.clone())
                    .with_isr_nodes(all.clone())
            });
            entry.with_topic_id(topic.id).with_partitions(partitions.collect())
        });
        let broker = |id: i32| {
            let broker = MetadataResponseBroker::default().with_node_id(id.into());
            broker.with_host(self.host(id).into()).with_port(9092)
        };
        Ok(MetadataResponse::default()
            .with_cluster_id(Some(self.name.into()))
            .with_controller_id(all[0])
            .with_brokers(self.brokers.map(broker).into())
            .with_topics(topics.collect()))
    }

    pub(super) fn create_topics(
        &mut self,
        request: CreateTopicsRequest,
        _: Call,
    ) -> Result<CreateTopicsResponse, Delay> {
        let results = request.topics.into_iter().map(|new| {
            let exists = self.topics.contains_key(new.name.as_str());
            if !exists && !request.validate_only {
                let config = new.configs.into_iter().map(|setting| (setting.name, setting.value));
                self.add_topic(&new.name, new.num_partitions as usize).config = config.collect();
            }
            let error = if exists { E::TopicAlreadyExists.code() } else { 0 };
            CreatableTopicResult::default().with_name(new.name).with_error_code(error)
        });
        Ok(CreateTopicsResponse::default().with_topics(results.collect()))
    }

    /// Gives only what a topic overrides.
    pub(super) fn describe_configs(
        &mut self,
        request: DescribeConfigsRequest,
        _: Call,
    ) -> Result<DescribeConfigsResponse, Delay> {
        let results = request.resources.into_iter().map(|asked| {
            let topic = self.topics.get(asked.resource_name.as_str());
            let configs =
                topic.into_iter().flat_map(|topic| topic.config.clone()).map(|(name, value)| {
                    DescribeConfigsResourceResult::default()
                        .with_name(name)
                        .with_value(value)
                        .with_config_source(1)
                });
            DescribeConfigsResult::default()
                .with_error_code(topic.map_or(E::UnknownTopicOrPartition.code(), |_| 0))
                .with_resource_type(asked.resource_type)
                .with_resource_name(asked.resource_name)
                .with_configs(configs.collect())
        });
        Ok(DescribeConfigsResponse::default().with_results(results.collect()))
    }
}
