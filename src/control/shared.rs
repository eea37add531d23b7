//! What the control plane's tasks share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use arc_swap::{ArcSwap, ArcSwapOption};
use tokio::sync::Notify;
use tokio::sync::mpsc::Receiver;

use super::state::{ControlState, Stored};
use super::unified::groups::Groups;
use super::worker::Worker;
use crate::client::partitions::Layout;
use crate::client::{ClusterClient, Pool};
use crate::clock;
use crate::config::Config;
use crate::metrics::Metrics;
use crate::net::ClientAcceptor;
use crate::proxy::{LookupRequest, ProxyShared, ProxySnapshot};
use crate::topics::{ClusterTopic, Topic};
use crate::view::RoutingSnapshot;

/// The parts of a config that hold sockets or keys.
#[derive(Clone)]
pub(super) struct Network {
    pub acceptor: Arc<ClientAcceptor>,
    /// One for each cluster.
    pub pools: Vec<Arc<Pool>>,
    /// The same for what is done for clients of the unified range and of moved names, which must not delay probes.
    pub side_pools: Vec<Arc<Pool>>,
}

impl Network {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let pools: Vec<_> = config.clusters.iter().map(Pool::new).collect::<Result<_, _>>()?;
        let side_pools = pools.iter().map(|pool| pool.for_side_reads()).collect();
        Ok(Self {
            acceptor: Arc::new(ClientAcceptor::new(&config.listen.security)),
            pools,
            side_pools,
        })
    }

    pub fn with_acceptor(&self, acceptor: ClientAcceptor) -> Self {
        Self { acceptor: acceptor.into(), ..self.clone() }
    }

    pub fn snapshot(&self, routing: Arc<RoutingSnapshot>) -> ProxySnapshot {
        let diallers = self.pools.iter().map(|pool| pool.dialler.clone()).collect();
        ProxySnapshot { routing, acceptor: self.acceptor.clone(), diallers }
    }
}

pub(crate) struct Control {
    pub proxy: Arc<ProxyShared>,
    pub metrics: Arc<Metrics>,
    pub lag: ArcSwap<super::lag::LagReport>,
    pub(super) started_at: u64,
    pub(super) network: ArcSwap<Network>,
    /// One for each cluster.
    pub(super) syncs: Vec<SyncTurns>,
    /// Held during a reload, so that an older reading of a file never lands after a newer one.
    pub(super) reloading: tokio::sync::Mutex<Worker>,
    /// By cluster: where the watched partitions are.
    pub(super) layouts: [ArcSwapOption<Layout>; 2],
    pub(super) unified_groups: Groups,
    state: Mutex<ControlState>,
    updated: Notify,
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
    /// `id` names this replica for as long as it runs. The receiver is for the look-up task.
    pub(crate) fn new(
        config: Arc<Config>,
        stored: Stored,
        id: String,
    ) -> anyhow::Result<(Arc<Self>, Receiver<LookupRequest>)> {
        let state = ControlState::new(config.clone(), stored, id, clock::now());
        let (network, metrics) = (Network::new(&config)?, Arc::new(Metrics::new()));
        let (proxy, lookups) = ProxyShared::new(
            &config.listen,
            metrics.clone(),
            network.snapshot(state.routing.clone()),
        );
        let control = Self {
            proxy,
            metrics,
            lag: ArcSwap::default(),
            started_at: clock::now().unix,
            network: ArcSwap::from_pointee(network),
            syncs: state.clusters.iter().map(|_| SyncTurns::default()).collect(),
            reloading: Default::default(),
            layouts: Default::default(),
            unified_groups: Default::default(),
            state: Mutex::new(state),
            updated: Default::default(),
        };
        Ok((Arc::new(control), lookups))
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

    pub(super) fn side_client(&self, index: usize) -> ClusterClient {
        ClusterClient { pool: self.network.load().side_pools[index].clone(), ..self.client(index) }
    }

    pub(super) fn topic_on(&self, cluster: usize, pair_name: &ClusterTopic) -> Option<Arc<Topic>> {
        self.routing().clusters[cluster].directory.by_pair_name(pair_name)
    }

    pub fn is_answering(&self, cluster: usize) -> bool {
        self.state().clusters[cluster].is_answering()
    }

    /// For reading. Changes go through [`Self::update`]. Most other methods take this lock too.
    pub(crate) fn state(&self) -> MutexGuard<'_, ControlState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes a change, draws its consequences, and publishes the result if connections can tell.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut ControlState) -> T) -> T {
        let mut state = self.state();
        let (outcome, was_starting) = (change(&mut state), state.was_starting);
        let routing = state.settle(self.proxy.oldest_epoch(), clock::now());
        let (before, network) = (self.proxy.snapshot(), self.network.load());
        if routing.activation.number != before.routing.activation.number && !was_starting {
            self.metrics.failover(&state.clusters[state.active()].code, 1);
        }
        // A reload always makes a new acceptor, which stands for the diallers too.
        if !Arc::ptr_eq(&routing, &before.routing)
            || !Arc::ptr_eq(&network.acceptor, &before.acceptor)
        {
            self.proxy.publish(network.snapshot(routing));
        }
        self.updated.notify_waiters();
        outcome
    }

    /// Waits until there is a newer snapshot than the `last` that was seen, or until the time is up.
    pub(super) async fn next_snapshot(&self, last: &mut Weak<ProxySnapshot>, longest: Duration) {
        let is_new = |_: &ControlState| Arc::as_ptr(&self.proxy.snapshot()) != last.as_ptr();
        let _due_either_way = tokio::time::timeout(longest, self.until(is_new)).await;
        *last = Arc::downgrade(&self.proxy.snapshot());
    }

    /// Waits until the state meets a condition.
    pub(crate) async fn until(&self, holds: impl Fn(&ControlState) -> bool) {
        loop {
            let updated = self.updated.notified();
            if holds(&self.state()) {
                return;
            }
            updated.await;
        }
    }
}
