//! What the control plane knows, and the snapshot that follows from it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use tracing::warn;

use super::agreed::Agreed;
use super::aliases::Sources;
use super::handover::Handover;
use super::peers::Peers;
use super::remote::Pool;
use super::status::Reload;
use super::store::Stored;
use crate::config::Config;
use crate::net::Door;
use crate::policy::Ledger;
use crate::proxy::{Hub, Snapshot};
use crate::routing::{Broker, BrokerAddr, Health};
use crate::session::{Versions, View, World};
use crate::topics::{Bindings, Catalog, Directory, Naming};

pub(super) struct State {
    pub config: Arc<Config>,
    pub door: Arc<Door>,
    /// In the config's order.
    pub sites: Vec<Site>,
    pub agreed: Agreed,
    pub aliases: Sources,
    pub peers: Peers,
    pub handover: Handover,
    /// The last of each source.
    pub reloads: BTreeMap<&'static str, Reload>,
    /// As of the last update.
    pub was_starting: bool,
    pub is_stopping: bool,
    /// Whether state is shared, and no cluster has been asked for it yet.
    pub awaits_replicas: bool,
    /// What the published directories were built from, besides their catalogs.
    names: (Arc<Naming>, Arc<Bindings>),
}

/// One cluster.
pub(super) struct Site {
    pub code: Arc<str>,
    pub pool: Arc<Pool>,
    pub brokers: Vec<Broker>,
    /// When a client's response last added to `brokers`.
    pub brokers_learnt: Option<Instant>,
    /// The broker that answered the last probe, if one did.
    pub contact: Option<BrokerAddr>,
    pub versions: Arc<Versions>,
    pub default_partitions: i32,
    pub default_replicas: i16,
    pub catalog: Arc<Catalog>,
    pub ledger: Arc<Ledger>,
    pub health: Health,
    /// Why the last probe failed.
    pub problem: Option<String>,
    pub last_sync: Option<u64>,
    pub sync_error: Option<String>,
}

impl State {
    pub fn new(config: Arc<Config>, mut stored: Stored) -> anyhow::Result<Self> {
        let sites = config.clusters.iter().map(|cluster| {
            Ok(Site {
                code: cluster.code.as_str().into(),
                pool: Pool::new(cluster)?,
                brokers: Vec::new(),
                brokers_learnt: None,
                contact: None,
                versions: Arc::default(),
                default_partitions: 1,
                default_replicas: 1,
                catalog: stored.catalogs.remove(&cluster.code).unwrap_or_default(),
                ledger: Arc::default(),
                health: Health::Unknown,
                problem: None,
                last_sync: None,
                sync_error: None,
            })
        });
        Ok(Self {
            door: Arc::new(Door::new(&config.listen.security)),
            sites: sites.collect::<anyhow::Result<_>>()?,
            aliases: Sources::new(stored.is_running),
            peers: Peers::after(stored.readers),
            handover: Handover::after(stored.agreed.generation()),
            reloads: BTreeMap::new(),
            was_starting: true,
            is_stopping: false,
            awaits_replicas: config.replicas.enabled,
            names: (Arc::new(config.naming.clone()), stored.agreed.bindings.clone()),
            agreed: stored.agreed,
            config,
        })
    }

    /// Until each cluster has had its first probe, the active one and the aliases may be others
    /// than this replica remembers. A bridge that remembers no aliases waits for the instance too.
    pub fn is_starting(&self) -> bool {
        let awaits_instance = self.config.catalog.instance.is_some()
            && self.agreed.bindings.version == 0
            && !self.reloads.contains_key("instance");
        awaits_instance || self.sites.iter().any(|site| site.health == Health::Unknown)
    }

    /// The cluster that takes the producer range.
    pub fn active(&self) -> usize {
        self.agreed.activation.cluster.min(self.sites.len() - 1)
    }

    /// Draws the consequences of a change.
    pub fn settle(&mut self, hub: &Hub, now: Instant) {
        if self.is_starting() {
            return;
        }
        self.bind_aliases(hub, now);
        self.hand_over(hub, now);
        let slots = self.config.listen.endpoints.slots();
        for (site, cluster) in self.sites.iter().zip(&self.config.clusters) {
            let live: Vec<i32> = site.brokers.iter().map(|broker| broker.id).collect();
            let ports = self.agreed.ports.entry(cluster.code.clone()).or_default();
            *ports = ports.assign(&live, &cluster.broker_ports, slots);
        }
    }

    pub fn first_snapshot(&mut self) -> Snapshot {
        self.snapshot(None, Instant::now())
    }

    /// Nothing if it would be the same as `before`.
    pub fn next_snapshot(&mut self, before: &Snapshot, now: Instant) -> Option<Snapshot> {
        let next = self.snapshot(Some(&before.world), now);
        let (was, is) = (&before.world, &next.world);
        let same_view = |(was, is): (&View, &View)| {
            Arc::ptr_eq(&was.directory, &is.directory)
                && (&was.brokers, &was.ports, &was.versions)
                    == (&is.brokers, &is.ports, &is.versions)
                && was.default_partitions == is.default_partitions
        };
        // A reload always makes a new door, which stands for the rules and diallers too.
        let same = Arc::ptr_eq(&before.door, &next.door)
            && Arc::ptr_eq(&was.quotas, &is.quotas)
            && Arc::ptr_eq(&was.copies, &is.copies)
            && (was.activation, was.handed_over, was.settled)
                == (is.activation, is.handed_over, is.settled)
            && was.clusters.iter().zip(&is.clusters).all(same_view);
        (!same).then_some(next)
    }

    /// Shares with `before` whatever is unchanged: sessions notice a change by the pointers.
    fn snapshot(&mut self, before: Option<&World>, now: Instant) -> Snapshot {
        let config = self.config.clone();
        let renamed =
            *self.names.0 != config.naming || !Arc::ptr_eq(&self.names.1, &self.agreed.bindings);
        if renamed {
            self.names = (Arc::new(config.naming.clone()), self.agreed.bindings.clone());
        }
        let views = (0..self.sites.len()).map(|cluster| {
            self.view(cluster, before.map(|world| &world.clusters[cluster]), renamed)
        });
        let quotas = before.map(|world| world.quotas.clone()).unwrap_or_default();
        let sharers = if config.replicas.share_quotas { 1 + self.peers.live(now) } else { 1 };
        let rules = before.map(|world| &world.rules).filter(|rules| ***rules == config.rules);
        let world = World {
            rules: rules.cloned().unwrap_or_else(|| Arc::new(config.rules.clone())),
            endpoints: before.map_or_else(
                || Arc::new(config.listen.endpoints.clone()),
                |world| world.endpoints.clone(),
            ),
            quotas: quotas.changed_to(&config.rates, sharers as u64, now).map_or(quotas, Arc::new),
            clusters: views.collect(),
            activation: self.agreed.activation,
            copies: self.agreed.copies.clone(),
            generation: self.agreed.generation(),
            handed_over: self.handover.done,
            settled: self.handover.settled,
            progress: before.map(|world| world.progress.clone()).unwrap_or_default(),
        };
        let diallers = self.sites.iter().map(|site| site.pool.dialler.clone()).collect();
        Snapshot { world: Arc::new(world), door: self.door.clone(), diallers }
    }

    fn view(&self, index: usize, before: Option<&View>, renamed: bool) -> View {
        let (site, cluster) = (&self.sites[index], &self.config.clusters[index]);
        let directory = match before {
            Some(view) if !renamed && Arc::ptr_eq(&view.catalog, &site.catalog) => {
                view.directory.clone()
            }
            _ => {
                let (naming, bindings) = self.names.clone();
                Arc::new(Directory::new(naming, bindings, &cluster.prefix, &site.catalog))
            }
        };
        let is_open = site.last_sync.is_some() && !self.is_starting() && !self.awaits_replicas;
        let view = View {
            code: site.code.clone(),
            passthrough: cluster.security.is_passthrough(),
            brokers: if is_open { site.brokers.clone() } else { Vec::new() },
            ports: self.agreed.ports.get(&cluster.code).cloned().unwrap_or_default(),
            catalog: site.catalog.clone(),
            directory,
            versions: site.versions.clone(),
            default_partitions: site.default_partitions,
            ledger: site.ledger.clone(),
        };
        let is_new = |id| before.is_none_or(|view| view.broker(id).is_none());
        for broker in
            view.brokers.iter().filter(|b| view.ports.slot(b.id).is_none() && is_new(b.id))
        {
            let (cluster, len) = (&site.code, self.config.listen.endpoints.slots());
            warn!(%cluster, "broker {} has no port: each range holds {len}; widen them in `[listen]`", broker.id);
        }
        view
    }
}
