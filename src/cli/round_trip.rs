//! One record, sent to a running bridge's producer range and read back from a consumer range.

use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, anyhow, bail};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::{CreateTopicsRequest, TopicName};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use crate::admin::diagnose::{Check, Step};
use crate::client::Leaders;
use crate::config::Cluster;
use crate::kafka::{batch, records, unpack};
use crate::net::Dialler;

const PATIENCE: Duration = Duration::from_secs(15);
const PARTITION: i32 = 0;
const KEY: &[u8] = b"hermes-bridge test-connection";
const OTHER_TOPIC: &str = "give --topic one that this client may write and read, by its full name";

pub(super) async fn check(
    producer: &Cluster,
    readers: &[&Cluster],
    topic: &str,
) -> anyhow::Result<Check> {
    let (role, address) = ("to a consumer".into(), topic.into());
    let mut check = Check { target: "record".into(), role, address, steps: Vec::new() };
    let (dialler, began) = (Dialler::new(producer)?, Instant::now());
    let found =
        provide(&dialler, producer, topic).await.map_err(|e| anyhow!("{e:#}; {OTHER_TOPIC}"));
    check.steps.push(Step::new("topic", began.elapsed(), found.map(Into::into)));
    if !check.is_ok() {
        return Ok(check);
    }

    let value = Uuid::new_v4().to_string();
    let batch =
        records::encode(&[(KEY, Some(value.as_bytes()))], UNIX_EPOCH.elapsed()?.as_millis() as i64);
    let send = async |leaders: &mut Leaders| leaders.append(PARTITION, batch.clone()).await;
    let (took, sent) = at_leader(&dialler, producer, topic, send).await;
    let offset = sent.as_ref().ok().copied();
    check.steps.push(Step::new("send", took, sent.map(|at| format!("at offset {at}"))));
    let Some(offset) = offset else { return Ok(check) };

    let missing = anyhow!("neither consumer range has the record; see `hermes-bridge status`");
    let mut received = Step::new("receive", Duration::ZERO, Err(missing));
    for reader in readers {
        let fetch = async |leaders: &mut Leaders| leaders.fetch(PARTITION, offset).await;
        match at_leader(&Dialler::new(reader)?, reader, topic, fetch).await {
            (took, Ok(batches)) if holds(&batches, &value) => {
                check.role = format!("to {}", reader.code);
                received = Step::new("receive", took, Ok(format!("on {}", reader.code)));
                break;
            }
            (took, Err(error))
                if error.downcast_ref() != Some(&ResponseError::OffsetOutOfRange) =>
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

/// Creates the topic if it is missing.
async fn provide(dialler: &Dialler, range: &Cluster, topic: &str) -> anyhow::Result<&'static str> {
    if Leaders::of(dialler, &range.bootstrap, topic).await.is_ok() {
        return Ok("it exists");
    }
    let new = CreatableTopic::default().with_name(TopicName(topic.to_owned().into()));
    let new = new.with_num_partitions(1).with_replication_factor(-1);
    let request = CreateTopicsRequest::default().with_timeout_ms(10_000).with_topics(vec![new]);
    let mut client = dialler.client(&range.bootstrap[0]).await?;
    client.version::<CreateTopicsRequest>().ok().context("the cluster cannot create topics")?;
    let answer =
        timeout(PATIENCE, client.call(&request)).await.context("creating it timed out")??;
    let result = answer.topics.first().context("the answer leaves the topic out")?;
    match (ResponseError::try_from_code(result.error_code), &result.error_message) {
        (None | Some(ResponseError::TopicAlreadyExists), _) => Ok("it was created"),
        (Some(_), Some(why)) => bail!("it cannot be created ({why})"),
        (Some(error), None) => bail!("it cannot be created ({error})"),
    }
}

/// Tries again where a client would, as a new topic has no leader yet. The time is the request's.
async fn at_leader<T>(
    dialler: &Dialler,
    range: &Cluster,
    topic: &str,
    request: impl AsyncFn(&mut Leaders) -> anyhow::Result<T>,
) -> (Duration, anyhow::Result<T>) {
    let first = Instant::now();
    loop {
        let mut began = Instant::now();
        let attempt = async {
            let mut leaders = Leaders::of(dialler, &range.bootstrap, topic).await?;
            leaders.connect(PARTITION).await?;
            began = Instant::now();
            request(&mut leaders).await
        };
        let outcome = attempt.await;
        let code = outcome.as_ref().err().and_then(|error| error.downcast_ref::<ResponseError>());
        if !code.is_some_and(ResponseError::is_retriable) || first.elapsed() > PATIENCE {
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
