//! What all connections share, and where they meet the control plane.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use tokio::sync::{mpsc, oneshot};

use super::hints::Hints;
use super::journal::{Journal, RecentRefusal};
use super::memory::Budget;
use super::seats::Seats;
use crate::config::Listen;
use crate::metrics::Metrics;
use crate::net::{Dialler, Door};
use crate::replicas::Unsettled;
use crate::session::{Found, Lookup, World};

const ASKS: usize = 1024;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);

/// Everything that a reload or a probe can change.
#[derive(Clone)]
pub(crate) struct Snapshot {
    pub world: Arc<World>,
    pub door: Arc<Door>,
    /// One for each of the world's clusters.
    pub diallers: Vec<Arc<Dialler>>,
}

/// A look-up that a frame waits for.
pub(crate) struct Ask {
    pub cluster: usize,
    pub lookup: Lookup,
    /// As the connection last saw it.
    pub unsettled: Arc<Unsettled>,
    /// Whatever the look-up changes must be published before this is answered.
    pub done: oneshot::Sender<Found>,
}

pub(crate) struct Hub {
    pub(super) max_request_size: usize,
    pub(super) frame_timeout: Duration,
    pub(super) metrics: Arc<Metrics>,
    pub(super) budget: Budget,
    pub(super) seats: Seats,
    pub(super) journal: Journal,
    pub hints: Hints,
    /// Set when the drain begins: until when clients are known to be at work.
    pub(super) busy_until: OnceLock<Mutex<Instant>>,
    /// Set when the drain's grace period is over: by when connections must have closed.
    pub(super) close_by: OnceLock<Instant>,
    snapshot: ArcSwap<Snapshot>,
    asks: mpsc::Sender<Ask>,
}

impl Hub {
    pub fn new(
        listen: &Listen,
        metrics: Arc<Metrics>,
        snapshot: Snapshot,
    ) -> (Arc<Self>, mpsc::Receiver<Ask>) {
        let (asks, asked) = mpsc::channel(ASKS);
        let hub = Self {
            max_request_size: listen.max_request_size,
            frame_timeout: listen.frame_timeout,
            metrics,
            budget: Budget::new(listen.memory_budget),
            seats: Seats::default(),
            journal: Journal::default(),
            hints: Hints::default(),
            busy_until: OnceLock::new(),
            close_by: OnceLock::new(),
            snapshot: ArcSwap::from_pointee(snapshot),
            asks,
        };
        hub.upkeep();
        (Arc::new(hub), asked)
    }

    /// Each connection takes the snapshot before its next frame, and an idle one at once.
    pub fn publish(&self, snapshot: Snapshot) {
        self.snapshot.store(Arc::new(snapshot));
        self.seats.nudge_all();
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    /// The newest published epoch that every connection has reached.
    pub fn oldest_epoch(&self) -> u64 {
        self.seats.oldest_epoch(self.snapshot().world.epoch)
    }

    /// Open connections by range.
    pub fn connections(&self) -> [usize; 3] {
        self.seats.by_range()
    }

    /// The latest first.
    pub fn recent_refusals(&self) -> Vec<RecentRefusal> {
        self.journal.recent_refusals()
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
    ) -> impl Future<Output = Found> + use<> {
        let asks = self.asks.clone();
        let asking = async move {
            let (done, answer) = oneshot::channel();
            asks.send(Ask { cluster, lookup, unsettled, done }).await.ok()?;
            answer.await.ok()
        };
        async {
            tokio::time::timeout(LOOKUP_TIMEOUT, asking).await.ok().flatten().unwrap_or_default()
        }
    }

    /// To be called once a second.
    pub(super) fn upkeep(&self) {
        self.budget.trim();
        self.metrics.memory(self.budget.held(), self.budget.total);
        self.journal.upkeep(Instant::now());
    }
}
