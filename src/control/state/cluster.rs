//! What is known of one cluster.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use uuid::Uuid;

use crate::failover::Health;
use crate::policy::PartitionReservations;
use crate::routing::{Broker, BrokerAddr};
use crate::topics::{Catalog, ClusterTopic, ShortName, Topic, TopicConfig, TopicMetadata};
use crate::view::Versions;

/// For this many seconds, a broker that lags may still list a deleted topic.
const LISTED_AFTER_DELETION: u64 = 60;

#[derive(Default)]
pub(crate) struct ClusterState {
    pub code: Arc<str>,
    pub brokers: Vec<Broker>,
    /// When a client's response last added to `brokers`.
    brokers_learnt: Option<Instant>,
    /// The broker that answered the last probe, if one did.
    pub contact: Option<BrokerAddr>,
    pub versions: Arc<Versions>,
    /// The brokers' `num.partitions` and `default.replication.factor`.
    pub defaults: (i32, i16),
    pub catalog: Arc<Catalog>,
    /// When topics were deleted through this replica. Kafka never gives an id to another topic.
    deleted: HashMap<Uuid, u64>,
    pub reservations: Arc<PartitionReservations>,
    pub health: Health,
    /// Why the last probe failed.
    pub problem: Option<String>,
    pub last_sync: Option<u64>,
    pub sync_error: Option<String>,
    /// Why a record of its state topic cannot be read.
    pub unreadable_state: Option<String>,
    /// What else is wrong with its state topic, although the cluster works.
    pub state_error: Option<String>,
    /// Why these names' last cuts could not be made.
    pub cut_errors: BTreeMap<ShortName, String>,
    /// As of the last sweep.
    pub old_topics: BTreeMap<ShortName, Vec<OldTopic>>,
}

/// A topic that holds old segments of a name.
pub(crate) struct OldTopic {
    pub name: ClusterTopic,
    /// The groups that have records of it yet to read, and whether each has members. Nothing if they
    /// cannot be listed.
    pub readers: Option<BTreeMap<String, bool>>,
    /// How many were written to it after the cut.
    pub stray_records: i64,
}

impl ClusterState {
    pub(super) fn new(code: &str, catalog: Arc<Catalog>) -> Self {
        Self { code: code.into(), catalog, defaults: (1, 1), ..Self::default() }
    }

    pub fn is_answering(&self) -> bool {
        self.contact.is_some() && self.last_sync.is_some()
    }

    /// One response may lack a live broker, so only probes take brokers away.
    pub fn learn_broker(&mut self, broker: Broker, now: Instant) {
        match self.brokers.binary_search_by_key(&broker.id, |known| known.id) {
            Ok(index) => self.brokers[index] = broker,
            Err(index) => self.brokers.insert(index, broker),
        }
        self.brokers_learnt = Some(now);
    }

    /// The brokers that a probe has found, unless a client's response has been newer.
    pub fn set_brokers(&mut self, brokers: Vec<Broker>, asked: Instant) {
        if self.brokers_learnt.is_none_or(|learnt| learnt < asked) {
            self.brokers = brokers;
        }
    }

    pub fn learn(&mut self, seen: &[TopicMetadata], now: u64) {
        if !seen.is_empty() {
            let mut next = (*self.catalog).clone();
            seen.iter()
                .filter(|seen| self.exists(seen, now))
                .for_each(|seen| next.learn(seen, now));
            self.set_catalog(next);
        }
    }

    /// Takes a complete listing that was asked for when the catalog was `before`.
    pub fn sync(&mut self, before: &Catalog, mut listing: Vec<TopicMetadata>, now: u64) {
        listing.retain(|seen| self.exists(seen, now));
        self.set_catalog(self.catalog.synced(before, &listing, now));
    }

    fn exists(&self, seen: &TopicMetadata, now: u64) -> bool {
        self.deleted.get(&seen.id).is_none_or(|at| now.abs_diff(*at) >= LISTED_AFTER_DELETION)
    }

    pub fn note_deleted(&mut self, topics: &[Arc<Topic>], now: u64) {
        self.deleted.retain(|_, at| now.abs_diff(*at) < LISTED_AFTER_DELETION);
        self.deleted.extend(topics.iter().filter(|t| !t.id.is_nil()).map(|topic| (topic.id, now)));
        self.forget(topics.iter().map(|topic| &*topic.cluster), now);
        topics.iter().for_each(|topic| self.reservations.forget(&topic.cluster));
    }

    pub fn learn_configs(&mut self, configs: HashMap<ClusterTopic, TopicConfig>) {
        let mut next = (*self.catalog).clone();
        // Most topics have the same settings, and share one copy of them.
        let mut distinct: HashSet<_> =
            next.active().filter_map(|(_, e)| e.config.clone()).collect();
        for (name, config) in configs.into_iter().filter(|(_, config)| !config.is_empty()) {
            let config = distinct.get(&config).cloned().unwrap_or_else(|| Arc::new(config));
            distinct.insert(config.clone());
            next.set_config(&name, config);
        }
        self.set_catalog(next);
    }

    pub fn forget<'a>(&mut self, names: impl Iterator<Item = &'a str>, now: u64) {
        for name in names {
            if self.catalog.get(name).is_some() {
                Arc::make_mut(&mut self.catalog).mark_inactive(name, now);
            }
        }
    }

    /// An equal catalog keeps its pointer, so that no snapshot is published for it.
    fn set_catalog(&mut self, next: Catalog) {
        if next != *self.catalog {
            self.catalog = Arc::new(next);
        }
    }
}
