//! What the control plane's tasks share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Instant, SystemTime};

use arc_swap::ArcSwap;
use tokio::sync::watch;

use super::state::ControlState;
use super::worker::Worker;
use crate::client::{ClusterClient, Pool};
use crate::clock::Now;
use crate::config::Config;
use crate::metrics::Metrics;
use crate::net::ClientAcceptor;
use crate::proxy::{ProxyShared, ProxySnapshot};
use crate::view::RoutingSnapshot;

/// The parts of a config that hold sockets or keys.
#[derive(Clone)]
pub(super) struct Network {
    pub acceptor: Arc<ClientAcceptor>,
    /// One for each cluster.
    pub pools: Vec<Arc<Pool>>,
}

impl Network {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let pools = config.clusters.iter().map(Pool::new).collect::<Result<_, _>>()?;
        Ok(Self { acceptor: Arc::new(ClientAcceptor::new(&config.listen.security)), pools })
    }

    pub fn snapshot(&self, routing: Arc<RoutingSnapshot>) -> ProxySnapshot {
        let diallers = self.pools.iter().map(|pool| pool.dialler.clone()).collect();
        ProxySnapshot { routing, acceptor: self.acceptor.clone(), diallers }
    }
}

pub(crate) struct Control {
    pub proxy: Arc<ProxyShared>,
    pub metrics: Arc<Metrics>,
    pub(super) started_at: u64,
    pub(super) network: ArcSwap<Network>,
    /// One for each cluster.
    pub(super) syncs: Vec<SyncTurns>,
    /// Held during a reload, so that an older reading of a file never lands after a newer one.
    pub(super) reloading: tokio::sync::Mutex<Worker>,
    state: Mutex<ControlState>,
    updated: watch::Sender<()>,
    published: watch::Sender<()>,
}

/// Lets callers that want a cluster's catalog synced share one sync.
#[derive(Default)]
pub(super) struct SyncTurns {
    /// Held during a sync.
    pub last: tokio::sync::Mutex<Option<LastSync>>,
    pub wanted: tokio::sync::Notify,
}

pub(super) struct LastSync {
    pub began: Instant,
    pub outcome: Result<(), String>,
    pub rest_until: Instant,
}

impl Control {
    pub(super) fn new(
        state: ControlState,
        network: Network,
        proxy: Arc<ProxyShared>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            proxy,
            metrics,
            started_at: now().unix,
            network: ArcSwap::from_pointee(network),
            syncs: state.clusters.iter().map(|_| SyncTurns::default()).collect(),
            reloading: Worker::start().into(),
            state: Mutex::new(state),
            updated: Default::default(),
            published: Default::default(),
        }
    }

    pub fn config(&self) -> Arc<Config> {
        self.state().config.clone()
    }

    pub fn routing(&self) -> Arc<RoutingSnapshot> {
        self.proxy.snapshot().routing.clone()
    }

    pub(crate) fn client(&self, index: usize) -> ClusterClient {
        let cluster = &self.state().clusters[index];
        let mut brokers = cluster.brokers.clone();
        brokers.sort_by_key(|broker| Some(&broker.addr) != cluster.contact.as_ref());
        let unasked = || format!("cluster {} has not answered yet", cluster.code);
        let problem = cluster.problem.clone().unwrap_or_else(unasked);
        ClusterClient { pool: self.network.load().pools[index].clone(), brokers, problem }
    }

    /// For reading. Changes go through [`Self::update`].
    pub(super) fn state(&self) -> MutexGuard<'_, ControlState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes a change, draws its consequences, and publishes the result if connections can tell.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut ControlState) -> T) -> T {
        let mut state = self.state();
        let (outcome, was_starting) = (change(&mut state), state.was_starting);
        let routing = state.settle(self.proxy.oldest_epoch(), now());
        let (before, network) = (self.proxy.snapshot(), self.network.load());
        if routing.activation.number != before.routing.activation.number && !was_starting {
            self.metrics.failover(&state.clusters[state.active()].code, 1);
        }
        // A reload always makes a new door, which stands for the diallers too.
        if !Arc::ptr_eq(&routing, &before.routing)
            || !Arc::ptr_eq(&network.acceptor, &before.acceptor)
        {
            self.proxy.publish(network.snapshot(routing));
            self.published.send_replace(());
        }
        self.updated.send_replace(());
        outcome
    }

    /// Signals each snapshot that is published.
    pub(super) fn snapshots(&self) -> watch::Receiver<()> {
        self.published.subscribe()
    }

    /// Waits until the state meets a condition.
    pub(super) async fn until(&self, holds: impl Fn(&ControlState) -> bool) {
        let mut updated = self.updated.subscribe();
        while !holds(&self.state()) && updated.changed().await.is_ok() {}
    }
}

pub(super) fn now() -> Now {
    let unix = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    Now { instant: Instant::now(), unix }
}
