//! The settings of topics and brokers.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest};
use kafka_protocol::protocol::StrBytes;

use super::cluster::{ClusterClient, check};
use crate::clock;
use crate::failover::ConfigChanges;
use crate::topics::{ClusterTopic, TopicConfig};

/// Each topic's answer holds dozens of settings.
const TOPICS_AT_ONCE: usize = 100;
const TOPIC: i8 = 2;
const BROKER: i8 = 4;
/// The source of a setting that the topic itself overrides.
const SET_ON_TOPIC: i8 = 1;
const SET: i8 = 0;
const DELETE: i8 = 1;

/// The settings that `is_wanted` picks by their key and by whether the topic overrides them. There
/// are none for a topic that does not exist. A topic whose settings are withheld is left out.
pub(crate) async fn describe(
    cluster: &ClusterClient,
    topics: &[ClusterTopic],
    is_wanted: impl Fn(&str, bool) -> bool,
) -> anyhow::Result<HashMap<ClusterTopic, TopicConfig>> {
    describe_keys(cluster, topics, None, is_wanted).await.map(or_empty)
}

/// The same for a few keys, which the brokers pick.
pub(crate) async fn values(
    cluster: &ClusterClient,
    topics: &[ClusterTopic],
    keys: &[&'static str],
) -> anyhow::Result<HashMap<ClusterTopic, TopicConfig>> {
    let keys = keys.iter().copied().map(StrBytes::from_static_str).collect();
    describe_keys(cluster, topics, Some(keys), |_, _| true).await.map(or_empty)
}

/// Nothing for a topic that the broker does not know.
pub(crate) type Described = HashMap<ClusterTopic, Option<TopicConfig>>;

fn or_empty(described: Described) -> HashMap<ClusterTopic, TopicConfig> {
    described.into_iter().map(|(topic, config)| (topic, config.unwrap_or_default())).collect()
}

async fn describe_keys(
    cluster: &ClusterClient,
    topics: &[ClusterTopic],
    keys: Option<Vec<StrBytes>>,
    is_wanted: impl Fn(&str, bool) -> bool,
) -> anyhow::Result<Described> {
    let mut all = HashMap::new();
    for some in Vec::from_iter(BTreeSet::from_iter(topics)).chunks(TOPICS_AT_ONCE) {
        let resources = some.iter().map(|topic| resource(TOPIC, topic.to_wire(), keys.clone()));
        let request = DescribeConfigsRequest::default().with_resources(resources.collect());
        let results = cluster.call(&request).await?.results.into_iter();
        for result in
            results.filter(|r| [0, E::UnknownTopicOrPartition.code()].contains(&r.error_code))
        {
            let wanted = result
                .configs
                .iter()
                .filter(|c| is_wanted(&c.name, c.config_source == SET_ON_TOPIC));
            let config =
                wanted.filter_map(|c| Some((c.name.to_string(), c.value.as_ref()?.to_string())));
            let config = (result.error_code == 0).then(|| config.collect());
            all.insert(ClusterTopic::new(result.resource_name.to_string())?, config);
        }
    }
    Ok(all)
}

/// The settings that each topic overrides.
pub(crate) async fn overrides(
    cluster: &ClusterClient,
    topics: &[ClusterTopic],
) -> anyhow::Result<HashMap<ClusterTopic, TopicConfig>> {
    describe(cluster, topics, |_, is_set_on_topic| is_set_on_topic).await
}

/// The same, with a wait for topics that the controller may have and the broker does not show yet.
pub(crate) async fn overrides_once_known(
    cluster: &ClusterClient,
    topics: &[ClusterTopic],
    longest: Duration,
) -> anyhow::Result<Described> {
    let end = clock::instant() + longest;
    loop {
        let all =
            describe_keys(cluster, topics, None, |_, is_set_on_topic| is_set_on_topic).await?;
        if all.values().all(Option::is_some) || clock::instant() >= end {
            return Ok(all);
        }
        tokio::time::sleep(longest / 10).await;
    }
}

/// A broker shows a change some time after the controller has made it. Gives the topics whose
/// overrides have not passed `is_shown` when the time is up, or the broker stops answering.
pub(crate) async fn await_overrides(
    cluster: &ClusterClient,
    topics: &[ClusterTopic],
    longest: Duration,
    is_shown: impl Fn(&ClusterTopic, &TopicConfig) -> bool,
) -> Vec<ClusterTopic> {
    let mut behind = topics.to_vec();
    let asking = async {
        while let Ok(now) = overrides(cluster, &behind).await {
            behind.retain(|topic| now.get(topic).is_some_and(|own| !is_shown(topic, own)));
            if behind.is_empty() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    };
    let _some_are_behind = tokio::time::timeout(longest, asking).await;
    behind
}

pub(crate) async fn alter(
    cluster: &ClusterClient,
    topic: &ClusterTopic,
    changes: ConfigChanges,
) -> anyhow::Result<()> {
    let configs = changes.into_iter().map(|(key, value)| {
        let config = AlterableConfig::default().with_name(key.into());
        config
            .with_config_operation(if value.is_some() { SET } else { DELETE })
            .with_value(value.map(Into::into))
    });
    let resource = AlterConfigsResource::default()
        .with_resource_type(TOPIC)
        .with_resource_name(topic.to_wire())
        .with_configs(configs.collect());
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
    let results = cluster.call(&request).await?.responses;
    results.iter().try_for_each(|result| check(result.error_code, result.error_message.as_ref()))
}

/// The brokers' `num.partitions` and `default.replication.factor`, if the bridge may read them.
pub(crate) async fn broker_defaults(cluster: &ClusterClient) -> Option<(i32, i16)> {
    const KEYS: [&str; 2] = ["num.partitions", "default.replication.factor"];
    // A broker describes only itself.
    let broker = cluster.brokers.first()?;
    let asked = resource(
        BROKER,
        broker.id.to_string().into(),
        Some(KEYS.map(StrBytes::from_static_str).into()),
    );
    let request = DescribeConfigsRequest::default().with_resources(vec![asked]);
    let response = cluster.pool.call(&broker.addr, &request, Duration::from_secs(3)).await.ok()?;
    let configs = &response.results.first()?.configs;
    let [partitions, replicas] =
        KEYS.map(|key| configs.iter().find(|entry| *entry.name == *key)?.value.as_ref());
    Some((partitions?.parse().ok()?, replicas?.parse().ok()?))
}

fn resource(kind: i8, name: StrBytes, keys: Option<Vec<StrBytes>>) -> DescribeConfigsResource {
    DescribeConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(name)
        .with_configuration_keys(keys)
}
