//! Creates topics within the limits, for a client that may auto-create and for the operator.

use std::sync::Arc;

use tracing::info;

use crate::client::topics::{self, NewTopic};
use crate::clock;
use crate::control::shared::Control;
use crate::control::{catalog, copies};
use crate::policy::Refusal;
use crate::topics::{Topic, TopicConfig};

#[derive(Debug, Clone, thiserror::Error)]
pub(in crate::control) enum NotCreated {
    #[error("the topic exists already")]
    Exists,
    #[error("{0}")]
    Limit(Refusal),
    #[error("{0}")]
    Failed(String),
}

impl From<anyhow::Error> for NotCreated {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(format!("{error:#}"))
    }
}

/// An outcome for each topic, in order. `identity` is for the audit log.
pub(in crate::control) async fn create(
    control: &Control,
    cluster: usize,
    topics: &[Arc<Topic>],
    partitions: Option<i32>,
    identity: &str,
) -> Vec<Result<(), NotCreated>> {
    if topics.is_empty() {
        return Vec::new();
    }
    let count = partitions.unwrap_or(control.routing().clusters[cluster].default_partitions);
    let wanted = Vec::from_iter(topics.iter().map(|topic| (topic.pair_name.clone(), count)));
    if !super::claim(control, &wanted).await {
        return vec![Err(NotCreated::Failed(Refusal::Unchecked.to_string())); topics.len()];
    }
    // Others create topics on the cluster too, and those count against the limits.
    if let Err(error) = catalog::sync(control, cluster).await {
        return vec![Err(error.into()); topics.len()];
    }
    let (mut outcomes, mut created) = (Vec::new(), Vec::new());
    for topic in topics {
        let outcome = create_one(control, cluster, topic, partitions).await;
        if outcome.is_ok() {
            info!(target: "audit", event = "topic_admin", identity, api = "CreateTopics", topic = %topic.client, "topic created");
            created.push(topic.clone());
        }
        outcomes.push(outcome);
    }
    copies::note_created(control, cluster, &created).await;
    outcomes
}

async fn create_one(
    control: &Control,
    cluster: usize,
    topic: &Topic,
    partitions: Option<i32>,
) -> Result<(), NotCreated> {
    let routing = control.routing();
    let (view, limits) = (&routing.clusters[cluster], routing.rules.limits_of(&topic.namespace));
    if view.catalog.get(&topic.cluster).is_some() {
        return Err(NotCreated::Exists);
    }
    let other = routing
        .clusters
        .get(1 - cluster)
        .and_then(|other| other.directory.by_pair_name(&topic.pair_name));
    if other.is_some_and(|other| other.exists()) {
        control.update(|state| {
            state.change_copies(&topic.pair_name, |record| record.made[cluster] = false)
        });
        let errors = copies::even_out(control, std::slice::from_ref(&topic.pair_name)).await;
        if let Some(error) = errors.into_values().next() {
            return Err(NotCreated::Failed(error));
        } else if control.routing().clusters[cluster].catalog.get(&topic.cluster).is_some() {
            return Ok(());
        }
    }
    let partitions = partitions.unwrap_or(view.default_partitions);
    let granted = view.reservations.reserve(
        None,
        limits,
        &view.directory,
        topic,
        partitions,
        clock::instant(),
    );
    granted.map_err(NotCreated::Limit)?;
    let mut config = TopicConfig::new();
    limits.complete(&topic.client, &mut config);
    let new = NewTopic { name: topic.cluster.clone(), partitions, replicas: None, config };
    // Without an answer the topic may yet appear, so its grant stays.
    let outcome = topics::create(&control.client(cluster), &[new]).await?.remove(0);
    let is_new = outcome.inspect_err(|_| view.reservations.release(None, &topic.cluster))?;
    is_new.then_some(()).ok_or(NotCreated::Exists)
}
