//! Creating, growing and deleting topics.

use anyhow::Context;
use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::*;

use super::cluster::{ClusterClient, check};
use crate::topics::{ClusterTopic, TopicConfig};

const TIMEOUT_MS: i32 = 6000;
/// The last version that takes a list of names.
const DELETE_BY_NAME: i16 = 5;

#[derive(Clone)]
pub(crate) struct NewTopic {
    pub name: ClusterTopic,
    pub partitions: i32,
    /// Nothing for the broker's default.
    pub replicas: Option<i16>,
    pub config: TopicConfig,
}

/// With ZooKeeper, only the controller takes changes.
fn is_taken(mut codes: impl Iterator<Item = i16>) -> bool {
    codes.all(|code| code != E::NotController.code())
}

/// An outcome for each topic, in order: whether it is new, or was there already.
pub(crate) async fn create(
    cluster: &ClusterClient,
    topics: &[NewTopic],
) -> anyhow::Result<Vec<anyhow::Result<bool>>> {
    let response = send_creation(cluster, topics, false).await?;
    let outcome = |topic: &NewTopic| {
        let result = response.topics.iter().find(|result| **result.name == *topic.name);
        match result.context("the broker's answer leaves the topic out")? {
            result if result.error_code == E::TopicAlreadyExists.code() => Ok(false),
            result => check(result.error_code, result.error_message.as_ref()).map(|()| true),
        }
    };
    Ok(topics.iter().map(outcome).collect())
}

pub(crate) async fn create_one(cluster: &ClusterClient, topic: NewTopic) -> anyhow::Result<bool> {
    create(cluster, &[topic]).await?.remove(0)
}

/// Fails if the topic could not be created. It creates nothing.
pub(crate) async fn try_creation(cluster: &ClusterClient, topic: NewTopic) -> anyhow::Result<()> {
    let results = send_creation(cluster, &[topic], true).await?.topics;
    let mut results = results.iter().filter(|own| own.error_code != E::TopicAlreadyExists.code());
    results.try_for_each(|result| check(result.error_code, result.error_message.as_ref()))
}

/// Every setting that a topic of this name would inherit. Nothing if the broker does not say.
pub(crate) async fn inherited_config(
    cluster: &ClusterClient,
    name: ClusterTopic,
) -> Option<TopicConfig> {
    let trial = NewTopic { name, partitions: 1, replicas: None, config: TopicConfig::new() };
    let configs = send_creation(cluster, &[trial], true).await.ok()?.topics.pop()?.configs?;
    let configs =
        configs.into_iter().map(|c| (c.name.to_string(), c.value.unwrap_or_default().to_string()));
    Some(configs.collect()).filter(|all: &TopicConfig| !all.is_empty())
}

async fn send_creation(
    cluster: &ClusterClient,
    topics: &[NewTopic],
    validate_only: bool,
) -> anyhow::Result<CreateTopicsResponse> {
    let entry = |topic: &NewTopic| {
        let configs = topic.config.clone().into_iter().map(|(name, value)| {
            CreatableTopicConfig::default().with_name(name.into()).with_value(Some(value.into()))
        });
        CreatableTopic::default()
            .with_name(TopicName(topic.name.to_wire()))
            .with_num_partitions(topic.partitions)
            .with_replication_factor(topic.replicas.unwrap_or(-1))
            .with_configs(configs.collect())
    };
    let request = CreateTopicsRequest::default()
        .with_topics(topics.iter().map(entry).collect())
        .with_validate_only(validate_only)
        .with_timeout_ms(TIMEOUT_MS);
    cluster
        .call_until(&request, i16::MAX, |r| is_taken(r.topics.iter().map(|t| t.error_code)))
        .await
}

pub(crate) async fn grow(
    cluster: &ClusterClient,
    topic: &ClusterTopic,
    partitions: i32,
) -> anyhow::Result<()> {
    let entry = CreatePartitionsTopic::default()
        .with_name(TopicName(topic.to_wire()))
        .with_count(partitions)
        .with_assignments(None);
    let request =
        CreatePartitionsRequest::default().with_topics(vec![entry]).with_timeout_ms(TIMEOUT_MS);
    let response = cluster
        .call_until(&request, i16::MAX, |r| is_taken(r.results.iter().map(|t| t.error_code)))
        .await?;
    // Another replica may have been quicker.
    let mut results =
        response.results.iter().filter(|r| r.error_code != E::InvalidPartitions.code());
    results.try_for_each(|result| check(result.error_code, result.error_message.as_ref()))
}

pub(crate) async fn delete(cluster: &ClusterClient, topic: &ClusterTopic) -> anyhow::Result<()> {
    let request = DeleteTopicsRequest::default()
        .with_timeout_ms(TIMEOUT_MS)
        .with_topic_names(vec![TopicName(topic.to_wire())]);
    let is_final = |r: &DeleteTopicsResponse| is_taken(r.responses.iter().map(|t| t.error_code));
    let results = cluster.call_until(&request, DELETE_BY_NAME, is_final).await?.responses;
    results.iter().try_for_each(|result| check(result.error_code, result.error_message.as_ref()))
}
