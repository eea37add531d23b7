//! Finds out whether each cluster is usable, and moves the producer range when that is due.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use kafka_protocol::messages::MetadataResponse;
use tokio::time::{sleep, sleep_until};
use tracing::warn;

use super::catalog;
use super::replicas::{OnLostBroker, StateTopic};
use super::shared::Control;
use crate::client::requests::{brokers_in, metadata_request};
use crate::client::{ClusterClient, Pool};
use crate::clock;
use crate::failover::{FailedWrite, WriteProbe};
use crate::routing::BrokerAddr;

const LONE_INTERVAL: Duration = Duration::from_secs(1);
const PAIR_INTERVAL: Duration = Duration::from_millis(500);
/// A little over the dialler's own, whose message names the step that hung.
const LONGEST_DEADLINE: Duration = Duration::from_millis(5500);
/// How long the broker that answered last has before the others are asked too.
const HEAD_START: Duration = Duration::from_millis(250);

/// Causes can alternate from probe to probe.
const RETELL_AFTER: Duration = Duration::from_secs(10);

/// A bridge that cannot read the shared state of a cluster that answers then starts with its own.
const TRIES_FOR_STATE: u64 = 5;

struct Prober {
    control: Arc<Control>,
    cluster: usize,

    writes: WriteProbe,
    /// With the state topic, in a row.
    failed_exchanges: u64,
}

pub(super) async fn run(control: Arc<Control>, cluster: usize) {
    let config = control.config();
    let mut topic = config.replicas.enabled.then(|| StateTopic::new(cluster, &config.naming));
    let is_lone = topic.is_none() && config.clusters.len() == 1;
    let interval = if is_lone { LONE_INTERVAL } else { PAIR_INTERVAL };
    let mut prober = Prober {
        control: control.clone(),
        cluster,
        writes: WriteProbe::default(),
        failed_exchanges: 0,
    };
    let mut told = None;
    loop {
        let began = clock::instant();
        let outcome = prober.probe(topic.as_mut()).await.map_err(|error| format!("{error:#}"));
        tell_new_cause(&config.clusters[cluster].code, &outcome, &mut told);
        control.update(|state| state.probed(cluster, outcome, began, clock::instant()));
        control.routing().leases.note_probe(began, clock::instant());
        let next = (began + interval).max(clock::instant() + interval / 10);
        match &mut topic {
            Some(topic) => topic.follow(&control, next).await,
            None => sleep_until(next.into()).await,
        }
    }
}

/// The first cause of an outage, such as a timeout, can hide a later one, such as a wrong password.
fn tell_new_cause(
    cluster: &str,
    outcome: &Result<(), String>,
    told: &mut Option<(String, Instant)>,
) {
    match (outcome, &*told) {
        (Ok(()), _) => *told = None,
        (Err(error), Some((known, at)))
            if error == known || clock::instant() - *at < RETELL_AFTER => {}
        (Err(error), _) => {
            if told.replace((error.clone(), clock::instant())).is_some() {
                warn!(%cluster, %error, "the cluster is still down, for another reason");
            }
        }
    }
}

impl Prober {
    /// There is no `topic` unless state is shared.
    async fn probe(&mut self, topic: Option<&mut StateTopic>) -> anyhow::Result<()> {
        let (control, cluster, config) =
            (self.control.clone(), self.cluster, self.control.config());
        let deadline = match config.clusters.len() {
            1 => LONGEST_DEADLINE,
            _ => config.failover.after.clamp(Duration::from_secs(1), LONGEST_DEADLINE),
        };
        let contact = self.find_brokers(deadline).await;
        let (came_back, last_sync, sync_failed) = control.update(|state| {
            let known = &mut state.clusters[cluster];
            let before = std::mem::replace(&mut known.contact, contact.as_ref().ok().cloned());
            (before.is_none(), known.last_sync, known.sync_error.is_some())
        });
        contact?;
        if last_sync.is_none() {
            catalog::sync(&control, cluster).await?;
        } else if came_back || sync_failed {
            control.syncs[cluster].wanted.notify_one();
        }

        let Some(topic) = topic else { return Ok(()) };
        let exchanged = topic.probe(&control, deadline).await;
        self.failed_exchanges = if exchanged.is_ok() { 0 } else { self.failed_exchanges + 1 };
        let has_tried = exchanged.is_ok() || self.failed_exchanges >= TRIES_FOR_STATE;
        if has_tried && control.state().awaits_replicas {
            control.update(|state| state.awaits_replicas = false);
        }
        let Err(error) = exchanged else {
            self.writes.passed();
            return Ok(());
        };
        let is_on_lost_broker = error.is::<OnLostBroker>();
        if !self.writes.is_failing() && is_on_lost_broker {
            warn!(cluster = %config.clusters[cluster].code, "{error}");
        }
        let was_up = control.state().clusters[cluster].health.is_up();
        let client = control.client(cluster);
        let silent_brokers = if was_up && client.brokers.len() > 1 {
            count_silent(&client, deadline / 2).await
        } else {
            0
        };
        let failure =
            FailedWrite { is_on_lost_broker, brokers: client.brokers.len(), silent_brokers };
        if self.writes.is_tolerated(failure, was_up, clock::instant()) {
            return Ok(());
        }
        let (code, topic) = (&config.clusters[cluster].code, &config.naming.state_topic);
        Err(error.context(format!("cluster {code} answers, but takes no write to {topic}")))
    }

    /// Learns the live brokers, and gives one that answers at the address that it advertises.
    async fn find_brokers(&self, deadline: Duration) -> anyhow::Result<BrokerAddr> {
        let (began, config) = (clock::instant(), self.control.config());
        let (client, cluster) = (self.control.client(self.cluster), &config.clusters[self.cluster]);
        let mut addresses =
            Vec::from_iter(self.control.state().clusters[self.cluster].contact.clone());
        // A broker that is cut off from its cluster goes on naming itself as the leader.
        if self.writes.is_failing() {
            let others = client.brokers.iter().map(|b| &b.addr).filter(|a| !addresses.contains(a));
            let others: Vec<_> = others.cloned().collect();
            addresses.splice(..0, others.into_iter().take(1));
        }
        for address in cluster.bootstrap.iter().chain(client.brokers.iter().map(|b| &b.addr)) {
            if !addresses.contains(address) {
                addresses.push(address.clone());
            }
        }
        let (mut contact, answer) = first_answer(&client.pool, &addresses, deadline).await?;
        let brokers = brokers_in(&answer);
        let advertised: Vec<_> = brokers.iter().map(|broker| broker.addr.clone()).collect();
        if !advertised.contains(&contact) {
            let answer = first_answer(&client.pool, &advertised, deadline).await;
            let fix = "answers, but no broker does at the address in its `advertised.listeners`";
            contact = answer.with_context(|| format!("{contact} {fix}"))?.0;
        }
        client.pool.keep_only(&brokers);
        self.control.update(|state| {
            answer.cluster_id.iter().for_each(|id| state.identify(self.cluster, id));
            let known = &mut state.clusters[self.cluster];
            known.set_brokers(brokers, began);
            if let Some(versions) = client.pool.versions(&contact) {
                known.versions = versions;
            }
        });
        Ok(contact)
    }
}

async fn count_silent(client: &ClusterClient, deadline: Duration) -> usize {
    let request = metadata_request(Some(Vec::new()));
    let calls =
        client.brokers.iter().map(|broker| client.pool.call(&broker.addr, &request, deadline));
    join_all(calls).await.iter().filter(|answer| answer.is_err()).count()
}

/// One silent broker must not use up the probe's time, so the calls overlap.
async fn first_answer(
    pool: &Pool,
    addresses: &[BrokerAddr],
    deadline: Duration,
) -> anyhow::Result<(BrokerAddr, MetadataResponse)> {
    let request = &metadata_request(Some(Vec::new()));
    let mut calls = FuturesUnordered::new();
    for (index, address) in addresses.iter().enumerate() {
        calls.push(async move {
            if index > 0 {
                sleep(HEAD_START).await;
            }
            let answer = pool.call(address, request, deadline).await?;
            ensure!(!answer.brokers.is_empty(), "{address} knows of no live broker");
            Ok((address.clone(), answer))
        });
    }
    let mut first_error = None;
    while let Some(outcome) = calls.next().await {
        match outcome {
            Ok(answer) => return Ok(answer),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(first_error.context("the cluster advertises no address")?)
}
