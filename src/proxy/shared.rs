//! What all connections share, and where they meet the control plane.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use kafka_protocol::messages::ApiKey;
use tokio::sync::{mpsc, oneshot};

use super::client_log::{RateLimitedLog, RecentRefusal};
use super::hints::Hints;
use super::login::LoginServices;
use super::memory::{Budget, Claim};
use super::registry::ConnectionRegistry;
use crate::clock;
use crate::config::Listen;
use crate::metrics::Metrics;
use crate::net::{ClientAcceptor, Dialler};
use crate::replicas::Unsettled;
use crate::session::{Lookup, LookupResult};
use crate::view::RoutingSnapshot;

const QUEUED_LOOKUPS: usize = 1024;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);

/// What clients send for as long as they run. Any other request is work that a drain waits for.
const BACKGROUND: [ApiKey; 9] = [
    ApiKey::Fetch,
    ApiKey::ShareFetch,
    ApiKey::Heartbeat,
    ApiKey::ConsumerGroupHeartbeat,
    ApiKey::ShareGroupHeartbeat,
    ApiKey::Metadata,
    ApiKey::ApiVersions,
    ApiKey::ListOffsets,
    ApiKey::FindCoordinator,
];

/// Everything that a reload or a probe can change.
#[derive(Clone)]
pub(crate) struct ProxySnapshot {
    pub routing: Arc<RoutingSnapshot>,
    pub acceptor: Arc<ClientAcceptor>,
    /// One for each cluster.
    pub diallers: Vec<Arc<Dialler>>,
}

/// A look-up that a frame waits for.
pub(crate) struct LookupRequest {
    pub cluster: usize,
    pub lookup: Lookup,
    /// As the connection last saw it.
    pub unsettled: Arc<Unsettled>,
    /// Whatever the look-up changes must be published before this is answered.
    pub done: oneshot::Sender<LookupResult>,
}

pub(crate) struct ProxyShared {
    pub(super) max_request_size: usize,
    pub(super) frame_timeout: Duration,
    pub(super) metrics: Arc<Metrics>,
    pub(super) budget: Budget,
    pub(super) connections: ConnectionRegistry,
    pub(super) log: RateLimitedLog,
    pub(super) logins: LoginServices,
    pub hints: Hints,
    /// Set when the drain begins: until when clients are known to be at work.
    pub(super) busy_until: OnceLock<Mutex<Instant>>,
    /// Set when the drain's grace period is over: by when connections must have closed.
    pub(super) close_by: OnceLock<Instant>,
    snapshot: ArcSwap<ProxySnapshot>,
    lookups: mpsc::Sender<LookupRequest>,
}

impl ProxyShared {
    pub fn new(
        listen: &Listen,
        metrics: Arc<Metrics>,
        snapshot: ProxySnapshot,
    ) -> (Arc<Self>, mpsc::Receiver<LookupRequest>) {
        let (lookups, asked) = mpsc::channel(QUEUED_LOOKUPS);
        let proxy = Self {
            max_request_size: listen.max_request_size,
            frame_timeout: listen.frame_timeout,
            metrics,
            budget: Budget::new(listen.memory_budget),
            connections: ConnectionRegistry::default(),
            log: RateLimitedLog::default(),
            logins: LoginServices::default(),
            hints: Hints::default(),
            busy_until: OnceLock::new(),
            close_by: OnceLock::new(),
            snapshot: ArcSwap::from_pointee(snapshot),
            lookups,
        };
        proxy.maintain();
        (Arc::new(proxy), asked)
    }

    /// Each connection takes the snapshot before its next frame, and an idle one at once.
    pub fn publish(&self, snapshot: ProxySnapshot) {
        self.snapshot.store(Arc::new(snapshot));
        self.connections.wake_all();
    }

    pub fn snapshot(&self) -> Arc<ProxySnapshot> {
        self.snapshot.load_full()
    }

    /// The newest published epoch that every connection has reached.
    pub fn oldest_epoch(&self) -> u64 {
        self.connections.oldest_epoch(self.snapshot().routing.epoch)
    }

    /// Open connections by range.
    pub fn connections(&self) -> [usize; crate::routing::Range::ALL.len()] {
        self.connections.by_range()
    }

    /// To be called at a steady interval, for the rates of [`Self::clients`].
    pub fn sample_clients(&self) {
        self.connections.all().iter().for_each(|open| open.usage.sample());
    }

    pub fn clients(&self, interval: Duration) -> Vec<super::ClientRow> {
        super::usage::clients(self.connections.all().iter().map(|open| &open.usage), interval)
    }

    /// The latest first.
    pub fn recent_refusals(&self) -> Vec<RecentRefusal> {
        self.log.recent_refusals()
    }

    /// A request for this API is next, and will be taken at `at`.
    pub(super) fn note_request(&self, key: i16, at: Instant) {
        if self.busy_until.get().is_some() && !BACKGROUND.iter().any(|api| *api as i16 == key) {
            self.note_work(at);
        }
    }

    /// Prolongs the grace period, if the bridge is draining.
    pub(super) fn note_work(&self, until: Instant) {
        if let Some(busy_until) = self.busy_until.get() {
            let mut busy_until = busy_until.lock().unwrap_or_else(PoisonError::into_inner);
            *busy_until = until.max(*busy_until);
        }
    }

    pub(super) fn look_up(
        &self,
        cluster: usize,
        lookup: Lookup,
        unsettled: Arc<Unsettled>,
    ) -> impl Future<Output = LookupResult> + use<> {
        let lookups = self.lookups.clone();
        let side_read = lookup.side.as_ref().and_then(|side| Some(side.fetch.as_ref()?.bytes()));
        let mut claim = side_read.map(|bytes| (Claim::new(self.budget.responses.clone()), bytes));
        let asking = async move {
            // The records are charged to their connection from the moment that this ends.
            let _lease = match &mut claim {
                Some((claim, bytes)) => {
                    Some(std::future::poll_fn(|cx| claim.poll_lease(cx, *bytes)).await)
                }
                None => None,
            };
            let (done, answer) = oneshot::channel();
            lookups.send(LookupRequest { cluster, lookup, unsettled, done }).await.ok()?;
            answer.await.ok()
        };
        async {
            tokio::time::timeout(LOOKUP_TIMEOUT, asking).await.ok().flatten().unwrap_or_default()
        }
    }

    /// To be called once a second.
    pub(super) fn maintain(&self) {
        self.budget.trim();
        super::splice::close_spare_pipes();
        self.metrics.maintain();
        self.metrics.memory(self.budget.held(), self.budget.total);
        self.log.maintain(clock::instant());
    }
}
