//! Syncs of a whole catalog, and of some topics in it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use tokio::time::{sleep, sleep_until, timeout};
use tracing::{debug, warn};

use crate::client::configs;
use crate::client::requests::metadata_request;
use crate::control::shared::{Control, LastSync};
use crate::topics::{Catalog, ClusterTopic, TopicMetadata};
use crate::{clock, failover};

/// Clients can ask for syncs, so those that nothing waits for take at most a twentieth of the time.
const REST_FACTOR: u32 = 20;
const LEAST_REST: Duration = Duration::from_secs(1);
/// How long a change may take to reach the broker that the bridge asks.
const PROPAGATION: Duration = Duration::from_secs(2);

pub(in crate::control) async fn run(control: Arc<Control>, cluster: usize) {
    loop {
        let interval = control.config().catalog.sync_interval;
        let _due_either_way = timeout(interval, control.syncs[cluster].wanted.notified()).await;
        let began = clock::instant();
        let rest = match sync(&control, cluster).await {
            Ok(()) => (clock::instant() - began) * REST_FACTOR,
            Err(_) => Duration::ZERO,
        };
        sleep(rest.max(LEAST_REST).min(interval)).await;
    }
}

/// Ends with a sync that began after the call. Callers that wait together share one.
pub(in crate::control) async fn sync(control: &Control, cluster: usize) -> anyhow::Result<()> {
    let asked = clock::instant();
    let mut last = control.syncs[cluster].last.lock().await;
    let outcome = match &*last {
        Some(last) if last.began > asked => last.outcome.clone(),
        _ => {
            sleep_until(last.as_ref().map_or(asked, |last| last.rest_until).into()).await;
            let (began, outcome) = (clock::instant(), sync_now(control, cluster).await);
            // A client that retries an unknown topic id asks for one sync after another.
            let rest_until = clock::instant() + ((clock::instant() - began) * 3).min(LEAST_REST);
            last.insert(LastSync { began, outcome, rest_until }).outcome.clone()
        }
    };
    outcome.map_err(|error| anyhow!(error))
}

async fn sync_now(control: &Control, index: usize) -> Result<(), String> {
    let client = control.client(index);
    let before = control.state().clusters[index].catalog.clone();
    let listing = client.call(&metadata_request(None)).await.map_err(|e| format!("{e:#}"));
    let defaults = if listing.is_ok() { configs::broker_defaults(&client).await } else { None };
    control.update(|state| {
        let (cluster, now) = (&mut state.clusters[index], clock::now().unix);
        control.metrics.catalog_sync(&cluster.code, listing.is_ok(), now);
        let was_failing = cluster.sync_error.is_some();
        cluster.sync_error = listing.as_ref().err().cloned();
        if let Some(error) = cluster.sync_error.as_ref().filter(|_| !was_failing) {
            warn!(cluster = %cluster.code, %error, "the sync failed; the catalog stays as it was");
        }
        let seen: Vec<_> =
            listing?.topics.iter().filter_map(|t| topic_metadata(t, &before)).collect();
        cluster.sync(&before, seen, now);
        (cluster.last_sync, cluster.defaults) = (Some(now), defaults.unwrap_or(cluster.defaults));
        Ok(())
    })
}

/// Syncs these topics alone.
pub(in crate::control) async fn refresh(
    control: &Control,
    cluster: usize,
    names: &[ClusterTopic],
) -> anyhow::Result<()> {
    let request = metadata_request(Some(names.iter().map(ClusterTopic::to_wire).collect()));
    let topics = control.client(cluster).call(&request).await?.topics;
    control.update(|state| {
        let (cluster, now) = (&mut state.clusters[cluster], clock::now().unix);
        let seen: Vec<_> =
            topics.iter().filter_map(|t| topic_metadata(t, &cluster.catalog)).collect();
        cluster.learn(&seen, now);
        let unknown = topics.iter().filter(|topic| is_unknown(topic));
        cluster.forget(unknown.filter_map(|topic| Some(&***topic.name.as_ref()?)), now);
    });
    Ok(())
}

/// Reads the settings that these topics share with their failover copies. A topic whose settings
/// cannot be read keeps those that are known. False if the cluster did not answer.
pub(in crate::control) async fn refresh_configs(
    control: &Control,
    cluster: usize,
    names: &[ClusterTopic],
) -> bool {
    for some in names.chunks(2000) {
        match configs::describe(&control.client(cluster), some, failover::is_copied).await {
            Ok(configs) => control.update(|state| state.clusters[cluster].learn_configs(configs)),
            Err(error) => {
                debug!(error = format!("{error:#}"), "cannot read topics' settings");
                return false;
            }
        }
    }
    true
}

/// Waits a moment for each topic to show at least so many partitions.
pub(in crate::control) async fn await_partitions(
    control: &Control,
    cluster: usize,
    wanted: &[(ClusterTopic, i32)],
) {
    let names: Vec<_> = wanted.iter().map(|(name, _)| name.clone()).collect();
    let are_there = || {
        let catalog = control.state().clusters[cluster].catalog.clone();
        wanted
            .iter()
            .all(|(name, least)| catalog.get(name).is_some_and(|entry| entry.partitions >= *least))
    };
    let waiting = async {
        while !names.is_empty()
            && (refresh(control, cluster, &names).await.is_err() || !are_there())
        {
            sleep(Duration::from_millis(25)).await;
        }
    };
    if timeout(PROPAGATION, waiting).await.is_err() {
        control.syncs[cluster].wanted.notify_one();
    }
}

fn is_unknown(topic: &MetadataResponseTopic) -> bool {
    topic.error_code == ResponseError::UnknownTopicOrPartition.code()
}

/// A topic that is listed with a passing error stays as it is `known`.
fn topic_metadata(topic: &MetadataResponseTopic, known: &Catalog) -> Option<TopicMetadata> {
    let name = ClusterTopic::new(topic.name.as_ref()?.to_string()).ok()?;
    TopicMetadata::of(name.clone(), topic).or_else(|| {
        let entry = known.get(&name).filter(|_| !is_unknown(topic))?;
        Some(TopicMetadata {
            id: entry.id,
            partitions: entry.partitions,
            replicas: entry.replicas,
            name,
        })
    })
}
