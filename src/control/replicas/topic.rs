//! Reads and writes one cluster's state topic. A write is also the proof that the cluster works.

use std::time::{Duration, Instant};

use anyhow::ensure;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use kafka_protocol::ResponseError as E;
use tracing::{error, info, warn};

use super::log::StateLog;
use crate::client::partitions::Position;
use crate::client::{BrokerError, configs};
use crate::clock;
use crate::control::shared::Control;
use crate::kafka::batch::{Batch, batches};
use crate::kafka::unpack;
use crate::net::BrokerConnection;
use crate::replicas::{Outbox, ReplicatedState, TopicMirror, Write};
use crate::topics::{ClusterTopic, Naming};

const NOT_ALLOWED: &str = "let the bridge's login create, describe, read and write the topic, or \
    set `replicas.enabled = false`";

const WAIT_FOR_SAVE: Duration = Duration::from_millis(500);

pub(in crate::control) struct StateTopic {
    cluster: usize,
    name: ClusterTopic,
    mirror: TopicMirror,
    next_offset: Option<i64>,
    /// Nothing after a failure, until the next probe.
    log: Option<StateLog>,
    id: uuid::Uuid,
    /// Whether Kafka keeps its records for good. Nothing until that has been asked.
    is_compacted: Option<bool>,
    /// Ends when another replica may have written.
    growth: Option<BoxFuture<'static, anyhow::Result<BrokerConnection>>>,
    idle: Option<BrokerConnection>,
    /// When the last write began that held all that this replica had to say.
    written_at: Option<Instant>,
}

impl StateTopic {
    pub fn new(cluster: usize, naming: &Naming) -> Self {
        Self {
            cluster,
            name: ClusterTopic::new(naming.state_topic.clone()).expect("the config has checked it"),
            mirror: TopicMirror::new(naming),
            next_offset: None,
            log: None,
            id: uuid::Uuid::nil(),
            is_compacted: None,
            growth: None,
            idle: None,
            written_at: None,
        }
    }

    /// Reads what is new, and writes what the topic lacks and a heartbeat. A refusal is reported,
    /// and is no error: the cluster works.
    pub async fn probe(&mut self, control: &Control, deadline: Duration) -> anyhow::Result<()> {
        let mut has_all_replicas = false;
        let exchange = async {
            let (client, replicas) =
                (control.client(self.cluster), control.state().clusters[self.cluster].defaults.1);
            let log = StateLog::open(&client, &self.name, replicas, deadline).await?;
            has_all_replicas = log.has_all_replicas;
            if std::mem::replace(&mut self.id, log.id) != log.id || log.is_new {
                self.start_over();
            }
            if self.is_compacted.is_none() {
                let configs =
                    configs::describe(&client, std::slice::from_ref(&self.name), |key, _| {
                        key == "cleanup.policy"
                    })
                    .await;
                let policy = configs.ok().and_then(|mut all| all.remove(&self.name)?.pop_first());
                self.is_compacted =
                    Some(policy.is_none_or(|(_, policy)| !policy.contains("delete")));
            }
            self.read(&log, control).await?;
            self.write(&log, control).await?;
            anyhow::Ok(log)
        };
        let outcome = exchange.await;
        self.log = outcome.as_ref().ok().cloned();
        let refusal = match &outcome {
            Ok(_) => None,
            Err(error) if is_refusal(error, has_all_replicas) => Some(error),
            Err(_) => return outcome.map(drop),
        };
        self.report(control, refusal);
        Ok(())
    }

    /// Until a time, reads and writes whenever there is something to.
    pub async fn follow(&mut self, control: &Control, until: Instant) {
        while let Some((log, offset)) = self.log.clone().zip(self.next_offset) {
            let growth = self.growth.get_or_insert_with(|| {
                log.partition.clone().growth(offset, self.idle.take()).boxed()
            });
            let has_news = |state: &crate::control::state::ControlState| {
                !state.was_starting
                    && self.mirror.has_news(&state.shared, &state.peers, clock::instant())
            };
            let exchanged = tokio::select! {
                biased;
                () = tokio::time::sleep_until(until.into()) => return,
                client = growth => {
                    (self.growth, self.idle) = (None, client.ok());
                    if self.idle.is_none() {
                        break;
                    }
                    self.read(&log, control).await
                }
                () = control.until(has_news) => async {
                    self.read(&log, control).await?;
                    self.write(&log, control).await
                }.await,
            };
            // The next probe meets the same failure, and reports it.
            self.log.take_if(|_| exchanged.is_err());
        }
        tokio::time::sleep_until(until.into()).await;
    }

    fn start_over(&mut self) {
        self.mirror.reset();
        self.written_at = None;
        (self.next_offset, self.is_compacted, self.growth, self.idle) = (None, None, None, None);
    }

    async fn read(&mut self, log: &StateLog, control: &Control) -> anyhow::Result<()> {
        let known = control.state().shared.clone();
        let mut offset = match self.next_offset {
            Some(offset) => offset,
            None => log.partition.offset(Position::Start.timestamp()).await?,
        };
        loop {
            let fetched = log.partition.fetch(offset).await;
            if fetched.as_ref().err().and_then(BrokerError::code) == Some(E::OffsetOutOfRange)
                && self.next_offset.is_some()
            {
                self.start_over();
                offset = log.partition.offset(Position::Start.timestamp()).await?;
                continue;
            }
            let ((records, end), from) = (fetched?, offset);
            for batch in batches(&records).flatten().filter(|batch| batch.next_offset() > from) {
                if let Err(error) = self.take(batch, &known) {
                    let place = format!("the batch at offset {}", batch.base_offset());
                    self.mirror.note_unreadable(&place, format!("{place}: {error}"));
                }
                offset = batch.next_offset();
            }
            self.next_offset = Some(offset);
            if offset == from && !records.is_empty() {
                let why = format!("the records at offset {offset} are not in message format 2");
                self.mirror.note_unreadable("format", why);
            }
            if offset >= end || offset == from {
                break;
            }
        }
        drop(known);
        let (changes, unreadable) =
            (self.mirror.take_changes(clock::instant()), self.explain_unreadable());
        let is_whole = changes.is_some();
        control.update(|state| {
            changes.into_iter().for_each(|changes| state.hear(self.cluster, changes, clock::now()));
            let cluster = &mut state.clusters[self.cluster];
            if let Some(why) =
                unreadable.as_ref().filter(|_| cluster.unreadable_state != unreadable)
            {
                error!(cluster = %cluster.code, "{why}");
            }
            cluster.unreadable_state = unreadable;
        });
        if let Some(began) = self.written_at.filter(|_| is_whole) {
            let is_renewed = control.routing().leases.renew(self.cluster, began, clock::instant());
            let is_awaited = is_renewed
                || !control.routing().clusters[self.cluster].directory.being_cut().is_empty();
            is_awaited.then(|| control.update(|_| {}));
        }
        Ok(())
    }

    fn take(&mut self, batch: Batch, known: &ReplicatedState) -> anyhow::Result<()> {
        ensure!(batch.is_intact(), "its checksum is wrong");
        let body = unpack::inflate(batch)?;
        for record in unpack::records(batch, &body) {
            let record = record?;
            self.mirror.read(record.key.unwrap_or_default(), record.value, known, clock::instant());
        }
        Ok(())
    }

    async fn write(&mut self, log: &StateLog, control: &Control) -> anyhow::Result<()> {
        // After a crash, an edit that only the topic had would pass for another replica's, and a
        // change back in the alias file for an older file.
        let saving = control.until(|state| state.saved_revision >= state.shared.bindings.version);
        let _slow_disk = tokio::time::timeout(WAIT_FOR_SAVE, saving).await;
        let (outbox, began) = {
            let (state, now) = (control.state(), clock::instant());
            (Outbox::new(&state.shared, &state.peers, now), now)
        };
        let (mut too_large, mut halves) = (Vec::new(), Vec::<Vec<Write>>::new());
        let mut batches = self.mirror.batches(&outbox, began).peekable();
        loop {
            let mut batch = halves.pop().or_else(|| batches.next()).unwrap_or_default();
            let is_last = halves.is_empty() && batches.peek().is_none();
            batch.push(self.mirror.heartbeat(&outbox, !is_last));
            let outcome = log.write(&batch).await;
            batch.pop();
            match outcome.as_ref().err().and_then(BrokerError::code) {
                Some(E::MessageTooLarge | E::RecordListTooLarge) if batch.len() > 1 => {
                    halves.extend([batch.split_off(batch.len() / 2), batch]);
                }
                Some(E::MessageTooLarge | E::RecordListTooLarge) if batch.len() == 1 => {
                    too_large.push(batch.remove(0).0)
                }
                _ if outcome.is_err() => return outcome,
                _ if is_last => break,
                _ => {}
            }
        }
        drop(batches);
        let announced = outbox.announced();
        if self.mirror.may_write() && control.state().peers.written < announced {
            control.update(|state| state.peers.written = state.peers.written.max(announced));
        }
        self.mirror.note_written(outbox, too_large, began);
        if self.mirror.may_write() && !self.mirror.withholds_state() {
            self.written_at = Some(began);
        }
        Ok(())
    }

    fn explain_unreadable(&self) -> Option<String> {
        let (name, what) = (&self.name, self.mirror.unreadable()?);
        Some(format!(
            "the state topic {name} holds something that cannot be read ({what}), so no alias changes \
             and no bridge starts on it; write a tombstone for that key, or delete the topic while a \
             bridge runs"
        ))
    }

    fn report(&self, control: &Control, refusal: Option<&anyhow::Error>) {
        let name = &self.name;
        let problem = match (refusal, self.mirror.too_large()) {
            (Some(error), _) if BrokerError::code(error) == Some(E::NotEnoughReplicas) => Some(format!(
                "the state topic {name} has fewer replicas than its min.insync.replicas, so replicas share nothing through it; change either"
            )),
            (Some(error), _) => Some(format!("the state topic {name} cannot be used ({error:#}), so replicas share nothing through it; {NOT_ALLOWED}")),
            (None, Some(key)) => Some(format!("the state topic {name} refuses the record {key} as too large; raise its max.message.bytes")),
            (None, None) => (self.is_compacted == Some(false)).then(|| {
                format!("Kafka deletes old records of the state topic {name}; set its cleanup.policy to compact, and restart the bridge")
            }),
        };
        if control.state().clusters[self.cluster].state_error != problem {
            let cluster = &control.config().clusters[self.cluster].code;
            match &problem {
                Some(problem) => warn!(%cluster, "{problem}"),
                None => info!(%cluster, "the state topic works again"),
            }
            control.update(|state| state.clusters[self.cluster].state_error = problem);
        }
    }
}

/// Whether a cluster that works has said no to this topic or this write.
fn is_refusal(error: &anyhow::Error, has_all_replicas: bool) -> bool {
    match BrokerError::code(error) {
        Some(E::NotEnoughReplicas) => has_all_replicas,
        Some(E::UnknownServerError) | None => false,
        Some(code) => !code.is_retriable(),
    }
}
