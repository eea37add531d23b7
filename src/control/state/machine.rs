//! The control plane's state, and what follows from each change to it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use super::cluster::ClusterState;
use super::snapshot::{self, Sources};
use super::stored::Stored;
use crate::clock::Now;
use crate::config::Config;
use crate::failover::{CopyRecord, Health, PairFacts, ResetTracker};
use crate::replicas::{Barrier, Change, Peers, ReplicatedState, Ticket};
use crate::repoint::{ClusterFacts, MoveFacts, Repointer, Surroundings};
use crate::topics::{ClusterTopic, NameSet};
use crate::view::RoutingSnapshot;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Reload {
    /// `config`, `aliases` or `instance`.
    pub source: String,
    pub at: u64,
    pub error: Option<String>,
}

pub(crate) struct ControlState {
    pub config: Arc<Config>,
    /// In the config's order.
    pub clusters: Vec<ClusterState>,
    pub shared: ReplicatedState,
    pub repointer: Repointer,
    pub peers: Peers,
    pub barrier: Barrier,
    /// The names that this replica has sealed, and the ticket for that.
    seal: Option<(NameSet, Ticket)>,
    pub reset_tracker: ResetTracker,
    /// The latest snapshot.
    pub routing: Arc<RoutingSnapshot>,
    /// The last of each source.
    pub reloads: BTreeMap<&'static str, Reload>,
    /// Why the alias file gave nothing, until it is known whether any alias is in force.
    pub blank_alias_file: Option<String>,
    pub save_error: Option<String>,
    /// Of the aliases in the state folder. The highest number while nothing is being saved.
    pub saved_revision: u64,
    pub behind_at_switch: Vec<String>,
    /// Why the bridge could not make or change these topics' copies.
    pub copy_errors: BTreeMap<ClusterTopic, String>,
    /// As of the last [`Self::settle`].
    pub was_starting: bool,
    pub is_stopping: bool,
    /// Whether state is shared, and no cluster has given it or failed to. Clients and edits wait.
    pub awaits_replicas: bool,
    /// Whether a state topic has been read to its end, or there is none.
    has_shared_state: bool,
}

impl ControlState {
    pub fn new(config: Arc<Config>, mut stored: Stored, own_id: String, now: Now) -> Self {
        let cluster = |code: &String| {
            ClusterState::new(code, stored.catalogs.remove(code).unwrap_or_default())
        };
        let clusters: Vec<_> = config.clusters.iter().map(|own| &own.code).map(cluster).collect();
        let (shared, barrier) = (stored.shared.clone(), Barrier::new(&stored.shared));
        let sources = Sources {
            config: &config,
            clusters: &clusters,
            shared: &shared,
            barrier: &barrier,

            is_open: false,
            seed: xxhash_rust::xxh3::xxh3_64(own_id.as_bytes()),
        };
        Self {
            routing: snapshot::next(None, sources, now.instant),
            repointer: Repointer::new(&shared.bindings, stored.overridden, stored.is_running),
            peers: Peers::new(own_id, stored.holds, now.instant),
            seal: None,
            reset_tracker: ResetTracker::default(),
            reloads: BTreeMap::new(),
            blank_alias_file: None,
            save_error: None,
            saved_revision: u64::MAX,
            behind_at_switch: Vec::new(),
            copy_errors: BTreeMap::new(),
            was_starting: true,
            is_stopping: false,
            awaits_replicas: config.replicas.enabled,
            has_shared_state: !config.replicas.enabled,
            clusters,
            shared,
            barrier,
            config,
        }
    }

    pub fn to_store(&self, is_stopping: bool) -> Stored {
        let catalogs = self.clusters.iter().map(|c| (c.code.to_string(), c.catalog.clone()));
        Stored {
            shared: self.shared.clone(),
            overridden: self.repointer.overridden(&self.shared.bindings),
            catalogs: catalogs.collect(),
            holds: if is_stopping { self.peers.own_holds() } else { NameSet::default() },
            is_running: !is_stopping || self.repointer.has_lost_holds(),
        }
    }

    /// Until each cluster has had its first probe, the active one and the aliases may be others
    /// than this replica remembers. A bridge that remembers no aliases waits for the instance too.
    pub fn is_starting(&self) -> bool {
        let awaits_instance = self.config.catalog.instance.is_some()
            && self.shared.bindings.version == 0
            && !self.reloads.contains_key("instance");
        awaits_instance
            || self.clusters.iter().any(|cluster| cluster.health == Health::Unknown)
            || (self.was_starting && self.unreadable_state().is_some())
    }

    pub fn unreadable_state(&self) -> Option<&String> {
        self.clusters.iter().find_map(|cluster| cluster.unreadable_state.as_ref())
    }

    /// The cluster that takes the producer range.
    pub fn active(&self) -> usize {
        self.shared.activation.cluster.min(self.clusters.len() - 1)
    }

    /// Draws the consequences of a change. `reached` is the epoch that all connections have reached.
    pub fn settle(&mut self, reached: u64, now: Now) -> Arc<RoutingSnapshot> {
        let is_starting = self.is_starting();
        if !is_starting {
            // In this order: a connection that has reached a seal can take no further hold.
            self.barrier.note_reached(reached);
            self.routing
                .holds
                .sweep(now.instant)
                .into_iter()
                .for_each(|names| self.peers.set_own_holds(names));
            self.shared.expire(now.unix);
            let is_answering =
                |on: usize| self.clusters.get(on).is_none_or(ClusterState::is_answering);
            self.reset_tracker.expire(&mut self.shared.resets, is_answering, now.instant);
            self.step_aliases(now);
            self.assign_ports();
        } else {
            // It has no connection yet, so its heartbeats can confirm whatever it has read.
            self.barrier = Barrier::new(&self.shared);
            self.barrier.step(&self.shared, &mut self.peers, now.instant);
        }
        let sources = Sources {
            config: &self.config,
            clusters: &self.clusters,
            shared: &self.shared,
            barrier: &self.barrier,

            is_open: !is_starting && !self.awaits_replicas,
            seed: 0,
        };
        self.routing = snapshot::next(Some(&self.routing), sources, now.instant);
        self.share_limits(now.instant);
        let is_cut_off = self.clusters.iter().any(|cluster| !cluster.is_answering());
        self.routing.producers.set_may_be_behind(is_cut_off || self.peers.knows_others());
        self.was_starting = is_starting;
        self.routing.clone()
    }

    fn share_limits(&mut self, now: Instant) {
        if self.config.replicas.share_quotas {
            let own =
                self.routing.quotas.share_with(|key| self.peers.demand_of_others(key, now), now);
            self.peers.set_demand(own);
        }
        let claims = self.peers.claims_of_others(now);
        for view in &self.routing.clusters {
            let topics = claims
                .iter()
                .filter_map(|(name, count)| Some((view.directory.by_pair_name(name)?, *count)));
            view.reservations.set_claims_of_others(topics.collect());
        }
    }

    /// A missing or empty alias file means no aliases only while none is in force: it may be a bad mount.
    fn take_blank_alias_file(&mut self, now: Now) {
        let is_known = self.has_shared_state && self.unreadable_state().is_none();
        let Some(why) = self.blank_alias_file.take_if(|_| is_known) else { return };
        let is_harmless = self.repointer.sources.has_empty_file()
            || self.shared.bindings.targets().next().is_none();
        if is_harmless {
            self.repointer.sources.set_file(Vec::new());
        } else {
            warn!(target: "audit", event = "reload_failed", identity = "bridge", source = "aliases", error = why, "the reload failed; the last good settings stay");
        }
        let error = (!is_harmless).then_some(why);
        self.reloads.insert("aliases", Reload { source: "aliases".into(), at: now.unix, error });
    }

    fn step_aliases(&mut self, now: Now) {
        self.take_blank_alias_file(now);
        let is_confirmed = |(_, ticket): &(_, Ticket)| {
            self.barrier.is_confirmed(*ticket, &self.peers, now.instant)
        };

        let clusters =
            (0..self.clusters.len()).filter(|_| self.config.replicas.enabled).map(|index| {
                ClusterFacts {
                    code: &self.clusters[index].code,
                    prefix: &self.config.clusters[index].prefix,
                    catalog: &self.clusters[index].catalog,
                    has_lease: self.clusters[index].health.is_up()
                        && self.routing.leases.has_held(index, true, now.instant, now.instant),
                    histories: &self.shared.histories[index],
                }
            });
        let around = Surroundings {
            moves: MoveFacts {
                clusters: clusters.collect(),
                has_format_1: self.peers.has_format_1(now.instant),
                known_to_all: self.peers.revision_of_all(now.instant),
            },
            bindings: &self.shared.bindings,
            naming: &self.config.naming,
            catalog: &self.clusters[0].catalog,
            polls_instance: self.config.catalog.instance.is_some(),
            is_any_cluster_up: self.clusters.iter().any(|cluster| cluster.health.is_up()),
            has_shared_state: self.has_shared_state,
            is_state_partial: self.awaits_replicas || self.unreadable_state().is_some(),
            is_held: &|name| self.peers.is_held(name, now.instant),
            is_seal_confirmed: self.seal.as_ref().is_some_and(is_confirmed),
            needs_seal: !self.was_starting,
        };
        if let Some(next) = self.repointer.step(&around, now) {
            self.shared.bindings = Arc::new(next);
        }
        // A bridge that starts has no connection, and knows of no replica yet.
        if self.was_starting {
            self.barrier = Barrier::new(&self.shared);
        }
        let sealed = self.repointer.sealed();
        self.peers.describe_self(matches!(self.clusters[0].health, Health::Down(_)), sealed);
        self.barrier.step(&self.shared, &mut self.peers, now.instant);
        self.seal.take_if(|(names, _)| names != sealed);
        if self.seal.is_none() && !sealed.0.is_empty() {
            self.seal = Some((sealed.clone(), self.barrier.announce(&mut self.peers, now.instant)));
        }
    }

    fn assign_ports(&mut self) {
        let slots = self.config.listen.endpoints.slots();
        for (known, cluster) in self.clusters.iter().zip(&self.config.clusters) {
            let live: Vec<i32> = known.brokers.iter().map(|broker| broker.id).collect();
            let ports = self.shared.ports.entry(cluster.code.clone()).or_default();
            *ports = ports.assign(&live, &cluster.broker_ports, slots);
        }
    }

    /// Takes what was read from a cluster's state topic, up to its end.
    pub fn hear(&mut self, cluster: usize, changes: Vec<Change>, now: Now) {
        let (before, mut records) = (self.shared.clone(), Vec::new());
        for change in changes {
            match change {
                Change::Set(record) => {
                    records.extend(self.peers.hear(record, cluster, now.instant))
                }
                Change::Deleted(key, fingerprint) => self.shared.forget(&key, fingerprint),
            }
        }
        self.shared.merge(records, now.unix);
        self.peers.keep_proposals(|cluster, name, history| {
            self.shared.is_next_cut(cluster, name, history)
        });
        self.has_shared_state = true;
        if self.shared.activation != before.activation {
            let (active, pinned) =
                (&self.clusters[self.active()].code, self.shared.activation.pinned);
            info!(%active, pinned, "the state topic names the active cluster");
        }
        if !Arc::ptr_eq(&self.shared.bindings, &before.bindings)
            && self.shared.bindings.names != before.bindings.names
        {
            info!(
                revision = self.shared.bindings.version,
                "took newer aliases from the state topic"
            );
            self.repointer.note_merge(&before.bindings, &self.shared.bindings);
        }
    }

    /// Takes a probe's outcome, and moves the producer range if that is due.
    pub fn probed(
        &mut self,
        index: usize,
        outcome: Result<(), String>,
        began: Instant,
        now: Instant,
    ) {
        let cluster = &mut self.clusters[index];
        match (&outcome, cluster.health) {
            (Ok(()), Health::Up(_)) | (Err(_), Health::Down(_)) => {}
            (Ok(()), _) => {
                info!(cluster = %cluster.code, brokers = cluster.brokers.len(), "the cluster is up")
            }
            (Err(error), _) => {
                warn!(cluster = %cluster.code, %error, "the cluster is down; trying again")
            }
        }
        (cluster.health, cluster.problem) =
            (cluster.health.probed(outcome.is_ok(), began), outcome.err());

        // Only a cluster that has just passed a probe is switched to.
        let [first, second] = &self.clusters[..] else { return };
        let (health, active) = ([first.health, second.health], self.shared.activation);
        let due = self.config.failover.decide(active, health, self.peers.first_doubted, now);
        if let Some(next) = due.filter(|next| next.cluster == index) {
            let (from, to) = (&self.clusters[1 - index], &self.clusters[index].code);
            let reason = from.problem.as_deref().unwrap_or("`failover.failback_after` has passed");
            warn!(target: "audit", event = "failover", identity = "bridge", from = %from.code, %to, reason, "the producer range has moved");
            self.shared.activation = next;
        }
    }

    /// A cluster with a new id was built anew: what it lacks was lost, not deleted by a user.
    pub fn identify(&mut self, cluster: usize, id: &str) {
        let code = self.clusters[cluster].code.to_string();
        let known = self.shared.ids.get(&code).cloned();
        // A bridge that is starting has yet to read the id that the others know.
        if known.as_ref().is_some_and(|(_, known)| known == id)
            || self.clusters.len() == 1
            || self.is_starting()
        {
            return;
        }
        if known.is_some() {
            warn!(cluster = %code, "the cluster has a new id; its failover copies will be made again");
            for pair_name in self.shared.copies.clone().keys() {
                self.change_copies(pair_name, |record| record.made[cluster] = false);
            }
        }
        self.shared.ids.insert(code, (known.map_or(0, |(version, _)| version + 1), id.into()));
    }

    /// Makes the topic one that belongs on both clusters, if there are two.
    pub fn change_copies(
        &mut self,
        pair_name: &ClusterTopic,
        change: impl FnOnce(&mut CopyRecord),
    ) {
        let before = self.shared.copies.get(pair_name);
        let mut record = before.cloned().unwrap_or_default();
        change(&mut record);
        if self.clusters.len() == 2 && Some(&record) != before {
            record.version += u64::from(record != before.cloned().unwrap_or_default());
            Arc::make_mut(&mut self.shared.copies).insert(pair_name.clone(), record);
        }
    }

    /// Only for a pair.
    pub fn pair_facts(&self, pair_name: &str) -> PairFacts<'_> {
        let prefix = &self.config.clusters[1].prefix;
        let [first, second] = [&self.clusters[0], &self.clusters[1]];
        PairFacts {
            copies: [
                first.catalog.get(pair_name),
                second.catalog.get(&format!("{prefix}{pair_name}")),
            ],
            answering: [first, second].map(|cluster| cluster.is_answering() && !self.was_starting),
            brokers: [first, second].map(|cluster| cluster.brokers.len()),
            is_prefixed: !prefix.is_empty(),
            copy_topics: self.config.copy_topics,
        }
    }
}
