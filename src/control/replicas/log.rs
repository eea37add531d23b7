//! The one partition of a cluster's state topic: creating it, reading it and writing to it.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use kafka_protocol::ResponseError as E;

use crate::client::partitions::{Layout, Position};
use crate::client::requests::{brokers_in, metadata_request};
use crate::client::topics::{self, NewTopic};
use crate::client::{BrokerError, ClusterClient, PartitionLog, check};
use crate::clock;
use crate::kafka::records;
use crate::replicas::Write;
use crate::topics::ClusterTopic;

/// How long a new topic may take to get a leader.
const PROPAGATION: Duration = Duration::from_secs(2);
/// Only the first is needed. The others have it compacted sooner, and a managed service may refuse them.
const SETTINGS: [(&str, &str); 3] =
    [("cleanup.policy", "compact"), ("segment.ms", "600000"), ("delete.retention.ms", "3600000")];

/// The cluster is doing without one broker, which is no sign that it is down.
#[derive(Debug, thiserror::Error)]
#[error("the state topic's only replica is offline; give it three")]
pub(in crate::control) struct OnLostBroker;

#[derive(Clone)]
pub(super) struct StateLog {
    pub partition: PartitionLog,
    /// Nil if the brokers give none.
    pub id: uuid::Uuid,
    /// Whether the topic was missing, and has just been created.
    pub is_new: bool,
    pub has_all_replicas: bool,
}

impl StateLog {
    pub async fn open(
        cluster: &ClusterClient,
        name: &ClusterTopic,
        default_replicas: i16,
        deadline: Duration,
    ) -> anyhow::Result<Self> {
        let mut created = None::<Instant>;
        let is_recent =
            |at: Option<Instant>| at.is_some_and(|at| clock::instant() < at + PROPAGATION);
        loop {
            let response = cluster.call(&metadata_request(Some(vec![name.to_wire()]))).await?;
            let topic = response.topics.first().context("the broker's answer leaves it out")?;
            let partition = topic.partitions.iter().find(|p| p.partition_index == 0);
            let id = partition.map(|partition| partition.leader_id.0);
            if let Some(leader) = brokers_in(&response).into_iter().find(|b| Some(b.id) == id) {
                let (pool, topic_name) = (cluster.pool.clone(), name.clone());
                let log = PartitionLog {
                    pool,
                    leader: leader.addr,
                    topic: topic_name,
                    partition: 0,
                    deadline,
                };
                // A broker lists itself as a new partition's leader before it serves it.
                if is_recent(created) && log.offset(Position::Start.timestamp()).await.is_err() {
                    tokio::time::sleep(PROPAGATION / 40).await;
                    continue;
                }
                return Ok(Self {
                    partition: log,
                    id: topic.topic_id,
                    is_new: created.is_some(),
                    has_all_replicas: partition
                        .is_some_and(|p| p.isr_nodes.len() == p.replica_nodes.len()),
                });
            }
            match created {
                None if topic.error_code == E::UnknownTopicOrPartition.code() => {
                    let send = |topic| async { topics::create_one(cluster, topic).await.map(drop) };
                    create(cluster, name, default_replicas, send).await?;
                    created = Some(clock::instant());
                }
                _ if is_recent(created) => tokio::time::sleep(PROPAGATION / 40).await,
                _ if partition.is_some_and(|p| p.replica_nodes.len() == 1) => {
                    return Err(OnLostBroker.into());
                }
                _ => return check(topic.error_code, None).and(Err(anyhow!("it has no leader"))),
            }
        }
    }

    pub async fn write(&self, writes: &[Write]) -> anyhow::Result<()> {
        let all: Vec<_> =
            writes.iter().map(|(key, value)| (key.as_bytes(), value.as_deref())).collect();
        let batch = records::encode(&all, clock::unix_millis());
        self.partition.append(batch).await.map(drop)
    }
}

/// Fails where [`StateLog::open`] would. It creates nothing.
pub(crate) async fn check_state_topic(
    cluster: &ClusterClient,
    name: &ClusterTopic,
) -> anyhow::Result<&'static str> {
    let layout = Layout::of(cluster, [name], |_, _| true).await?;
    if layout.partitions(name)? > 0 {
        return layout
            .log(name, 0)?
            .fetch(0)
            .await
            .map(drop)
            .or_else(|error| match BrokerError::code(&error) {
                Some(E::OffsetOutOfRange) => Ok(()),
                _ => Err(error),
            })
            .map(|()| "it can be read");
    }
    create(cluster, name, 1, |topic| topics::try_creation(cluster, topic)).await?;
    Ok("it can be created")
}

async fn create<F: Future<Output = anyhow::Result<()>>>(
    cluster: &ClusterClient,
    name: &ClusterTopic,
    default_replicas: i16,
    send: impl Fn(NewTopic) -> F,
) -> anyhow::Result<()> {
    let topic = |replicas, settings: &[(&str, &str)]| NewTopic {
        name: name.clone(),
        partitions: 1,
        replicas,
        config: settings.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect(),
    };
    // It should outlast the loss of a broker, whatever the cluster's default.
    let replicas = Some(default_replicas.max(cluster.brokers.len().min(3) as i16));
    let mut outcome = Ok(());
    for attempt in
        [topic(replicas, &SETTINGS), topic(replicas, &SETTINGS[..1]), topic(None, &SETTINGS[..1])]
    {
        outcome = send(attempt).await;
        if outcome
            .as_ref()
            .err()
            .and_then(BrokerError::code)
            .is_none_or(|error| error.is_retriable())
        {
            break;
        }
    }
    outcome
}
