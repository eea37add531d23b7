//! Sends a record to each topic, and looks for it through the bridge and behind it.

use std::time::Instant;

use anyhow::{Context, bail};
use rdkafka::Message;
use rdkafka::consumer::BaseConsumer;
use rdkafka::producer::{BaseProducer, BaseRecord};
use tokio_util::sync::CancellationToken;

use super::stage::PARTITIONS;
use super::traffic::{TICK, reader, settings};
use super::wait::PATIENCE;
use crate::cli::output::table;
use crate::control::{Control, report};
use crate::routing::Range;

pub(super) fn show(control: &Control, stop: &CancellationToken) -> anyhow::Result<String> {
    let config = control.config();
    let (first, endpoints) = (&config.clusters[0], &config.listen.endpoints);
    let producer: BaseProducer = settings(&endpoints.bootstrap(Range::Producer)).create()?;
    let mut rows = Vec::new();
    for topic in report::topics(control).into_iter().filter(|topic| topic.cluster == first.code) {
        let (name, real) = (topic.name, topic.cluster_name);
        let value = format!("hello, {name}");
        producer
            .send(BaseRecord::<(), _>::to(&name).payload(&value))
            .map_err(|(error, _)| error)?;
        let through = reader(&endpoints.bootstrap(Range::Consumer1), &name, PARTITIONS)?;
        let behind = reader(&first.bootstrap[0].to_string(), &real, PARTITIONS)?;
        let found =
            |consumer| find(consumer, &value, stop).with_context(|| format!("reading {name}"));
        rows.push([
            found(&through)?,
            found(&behind)?,
            if topic.alias { "an alias" } else { "" }.into(),
        ]);
    }
    Ok(format!(
        "librdkafka sent a record to each topic through the bridge, and read it back twice:\n{}",
        table(&["THROUGH THE BRIDGE, FROM", "ON THE CLUSTER, FROM", ""], rows)
    ))
}

/// The topic that the record came from, as this consumer was told.
fn find(consumer: &BaseConsumer, value: &str, stop: &CancellationToken) -> anyhow::Result<String> {
    let began = Instant::now();
    while began.elapsed() < PATIENCE && !stop.is_cancelled() {
        if let Some(Ok(message)) = consumer.poll(TICK)
            && message.payload() == Some(value.as_bytes())
        {
            return Ok(message.topic().into());
        }
    }
    bail!("the record never arrived")
}
