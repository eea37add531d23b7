//! One record, sent to a running bridge's producer range and read back from a consumer range. A topic
//! that is not the test's own is only read.

use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, anyhow};
use kafka_protocol::ResponseError;
use tokio::time::sleep;
use uuid::Uuid;

use crate::admin::diagnose::{Check, Step};
use crate::client::partitions::{Layout, Position};
use crate::client::requests::metadata_request;
use crate::client::topics::{self, NewTopic};
use crate::client::{BrokerError, ClusterClient, PartitionLog};
use crate::config::Cluster;
use crate::kafka::{batch, records, unpack};
use crate::routing::Range;
use crate::topics::ClusterTopic;

/// Only a topic with this in its name is created, or written to.
pub(super) const TEST_TOPIC: &str = "hermes-bridge-test";
const PATIENCE: Duration = Duration::from_secs(15);
const PARTITION: i32 = 0;
const KEY: &[u8] = b"hermes-bridge test-connection";
const OTHER_TOPIC: &str = "give --topic one that this client may read, by its full name";

pub(super) async fn check(
    producer: &Cluster,
    readers: &[&Cluster],
    topic: &str,
) -> anyhow::Result<Check> {
    let (role, address) = ("to a consumer".into(), topic.into());
    let mut check = Check { target: "record".into(), role, address, steps: Vec::new() };
    let topic = &ClusterTopic::new(topic.into())?;
    let (producer, began) = (ClusterClient::bootstrap(producer)?, Instant::now());
    if !topic.contains(TEST_TOPIC) {
        return read_only(readers, topic).await;
    }
    let found = provide(&producer, topic).await;
    if let Some(ResponseError::TopicAuthorizationFailed | ResponseError::ClusterAuthorizationFailed) =
        found.as_ref().err().and_then(BrokerError::code)
        && let Some(own) = any_topic(&producer).await
    {
        return read_only(readers, &own).await;
    }
    let found = found.map_err(|e| anyhow!("{e:#}; {OTHER_TOPIC}"));
    check.steps.push(Step::new("topic", began.elapsed(), found.map(Into::into)));
    if !check.is_ok() {
        return Ok(check);
    }

    let value = Uuid::new_v4().to_string();
    let batch =
        records::encode(&[(KEY, Some(value.as_bytes()))], UNIX_EPOCH.elapsed()?.as_millis() as i64);
    let send = async |log: PartitionLog| log.append(batch.clone()).await;
    let (took, sent) = at_leader(&producer, topic, PARTITION, send).await;
    let offset = sent.as_ref().ok().copied();
    check.steps.push(Step::new("send", took, sent.map(|at| format!("at offset {at}"))));
    let Some(offset) = offset else { return Ok(check) };

    let missing = anyhow!("no range that reads has the record; see `hermes-bridge status`");
    let mut received = Step::new("receive", Duration::ZERO, Err(missing));
    // On the unified range, the record is in the twin of the active cluster.
    let twins = |reader: &Cluster| 0..=i32::from(reader.code == Range::Unified.name());
    for (reader, twin) in
        readers.iter().flat_map(|reader| twins(reader).map(move |twin| (reader, twin)))
    {
        let fetch = async |log: PartitionLog| log.fetch(offset).await;
        match at_leader(&ClusterClient::bootstrap(reader)?, topic, PARTITION + twin, fetch).await {
            (took, Ok((batches, _))) if holds(&batches, &value) => {
                check.role = format!("to {}", reader.code);
                received = Step::new("receive", took, Ok(format!("on {}", reader.code)));
                break;
            }
            (took, Err(error))
                if BrokerError::code(&error) != Some(ResponseError::OffsetOutOfRange) =>
            {
                let fix = "the bridge's log names the cause";
                received =
                    Step::new("receive", took, Err(anyhow!("{}: {error:#}; {fix}", reader.code)));
            }
            _ => {}
        }
    }
    check.steps.push(received);
    Ok(check)
}

/// One that access rules let this client see.
async fn any_topic(range: &ClusterClient) -> Option<ClusterTopic> {
    let all = range.call(&metadata_request(None)).await.ok()?.topics.into_iter();
    all.filter(|own| !own.is_internal)
        .filter_map(|own| ClusterTopic::new(own.name?.to_string()).ok())
        .min()
}

/// Fetches at the topic's end, so no record is read either.
async fn read_only(readers: &[&Cluster], topic: &ClusterTopic) -> anyhow::Result<Check> {
    let (client, began) = (ClusterClient::bootstrap(readers[0])?, Instant::now());
    let read = async {
        let layout = Layout::of(&client, [topic], |_, index| index == PARTITION).await?;
        anyhow::ensure!(layout.partitions(topic)? > 0, "it does not exist");
        let ends = layout.offsets_or_errors(Position::HighWatermark).await;
        let (_, end) = ends.into_iter().next().context("it has no leader")?;
        layout.log(topic, PARTITION)?.fetch(end?).await?;
        Ok("nothing was written".to_owned())
    };
    let read = read.await.map_err(|e| anyhow!("{e:#}; {OTHER_TOPIC}"));
    let (role, steps) =
        (format!("on {}", readers[0].code), vec![Step::new("read", began.elapsed(), read)]);
    Ok(Check { target: "topic".into(), role, address: topic.to_string(), steps })
}

/// Creates the topic if it is missing.
async fn provide(range: &ClusterClient, topic: &ClusterTopic) -> anyhow::Result<&'static str> {
    if let Ok(1..) = Layout::of(range, [topic], |_, _| true).await?.partitions(topic) {
        return Ok("it exists");
    }
    let new =
        NewTopic { name: topic.clone(), partitions: 1, replicas: None, config: Default::default() };
    topics::create_one(range, new).await.context("it cannot be created")?;
    Ok("it was created")
}

/// Tries again where a client would, as a new topic has no leader yet. The time is the request's.
async fn at_leader<T>(
    range: &ClusterClient,
    topic: &ClusterTopic,
    partition: i32,
    request: impl AsyncFn(PartitionLog) -> anyhow::Result<T>,
) -> (Duration, anyhow::Result<T>) {
    let first = Instant::now();
    loop {
        let mut began = Instant::now();
        let attempt = async {
            let log = Layout::of(range, [topic], |_, _| true).await?.log(topic, partition)?;
            // The time is to leave out the handshake and the login.
            log.pool.call(&log.leader, &metadata_request(Some(Vec::new())), PATIENCE).await?;
            began = Instant::now();
            request(log).await
        };
        let outcome = attempt.await;
        let code = outcome.as_ref().err().and_then(BrokerError::code);
        if !code.is_some_and(|code| code.is_retriable()) || first.elapsed() > PATIENCE {
            return (began.elapsed(), outcome);
        }
        sleep(Duration::from_millis(100)).await;
    }
}

/// A topic can be set to compress what it is sent.
fn holds(batches: &[u8], value: &str) -> bool {
    batch::batches(batches).flatten().take(1).any(|batch| {
        let body = unpack::inflate(batch).unwrap_or_default();
        let first = unpack::records(batch, &body).next().and_then(Result::ok);
        first.is_some_and(|record| record.value == Some(value.as_bytes()))
    })
}
