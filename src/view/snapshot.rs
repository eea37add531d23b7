//! Everything outside a connection that its session depends on, as one immutable snapshot.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Instant;

use crate::failover::{Activation, Copies, GroupKey, GroupStarts, Resets};
use crate::policy::{Limits, PartitionReservations, Rule};
use crate::producer::ProducerTable;
use crate::replicas::Unsettled;
use crate::repoint::{Holds, Leases, commits};
use crate::routing::{Broker, BrokerAddr, Endpoints, PortMap, Range};
use crate::throttle::Quotas;
use crate::topics::{Catalog, Directory, Topic};
use crate::unified::{LogEnds, Twin};

/// A broker's versions, by API key.
pub(crate) type Versions = BTreeMap<i16, RangeInclusive<i16>>;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Rules {
    pub limits: Limits,
    /// By namespace, for those that have their own.
    pub namespace_limits: Vec<(String, Limits)>,
    pub access: Vec<Rule>,
    /// Whether clients log in at the bridge.
    pub has_logins: bool,
    /// With one cluster, `consumer2` reads the same partitions as `consumer1`, and is not idle.
    pub consumer2_shared: bool,
    pub consumers_write: bool,
    pub auto_create_topics: bool,
}

impl Rules {
    pub fn limits_of(&self, namespace: &str) -> &Limits {
        let own = self.namespace_limits.iter().find(|(name, _)| name == namespace);
        own.map_or(&self.limits, |(_, own)| own)
    }

    /// Whether any total of partitions is limited.
    pub fn limits_partitions(&self) -> bool {
        let mut namespaces = self.namespace_limits.iter();
        self.limits.max_partitions.is_some()
            || namespaces.any(|(_, own)| own.max_namespace_partitions.is_some())
    }
}

/// What is known of one cluster.
#[derive(Clone)]
pub(crate) struct ClusterView {
    pub code: Arc<str>,
    /// Clients log in to the brokers themselves.
    pub passthrough: bool,
    /// Those that were live when the cluster last answered. Empty until it has answered once.
    pub brokers: Vec<Broker>,
    pub ports: PortMap,
    pub catalog: Arc<Catalog>,
    pub directory: Arc<Directory>,
    pub versions: Arc<Versions>,
    /// The brokers' `num.partitions`.
    pub default_partitions: i32,
    pub reservations: Arc<PartitionReservations>,
}

impl ClusterView {
    pub fn broker(&self, id: i32) -> Option<&Broker> {
        self.brokers.iter().find(|broker| broker.id == id)
    }
}

#[derive(Clone)]
pub(crate) struct RoutingSnapshot {
    pub rules: Arc<Rules>,
    pub endpoints: Arc<Endpoints>,
    pub quotas: Arc<Quotas>,
    /// One or two, in the config's order.
    pub clusters: Vec<ClusterView>,
    pub activation: Activation,
    /// When this replica last saw the activation lead to another cluster.
    pub switched_at: Option<Instant>,
    pub copies: Arc<Copies>,
    pub starts: Arc<GroupStarts>,
    pub resets: Arc<Resets>,
    /// Rises with each change that the control plane waits for connections to act on.
    pub epoch: u64,
    pub unsettled: Arc<Unsettled>,
    pub holds: Arc<Holds>,
    pub ends: Arc<LogEnds>,
    pub leases: Arc<Leases>,
    pub producers: Arc<ProducerTable>,
}

/// Where a port leads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Route {
    pub cluster: usize,
    /// Nothing if the port has no live broker of its own, and leads to any.
    pub broker: Option<i32>,
}

impl RoutingSnapshot {
    pub fn is_pair(&self) -> bool {
        self.clusters.len() == 2
    }

    /// Whether a range leads to whichever cluster is active.
    pub fn follows_active(&self, range: Range) -> bool {
        self.is_pair() && matches!(range, Range::Producer | Range::Unified)
    }

    /// False while a name's offsets on a cluster are unknown, or may have changed unseen.
    pub fn serves(&self, cluster: usize, topic: &Topic, now: Instant) -> bool {
        !topic.is_being_cut() && self.leases.has_held(cluster, topic.is_continuous(), now, now)
    }

    /// The visible offset that `latest` means for a group with no commit, if not the log's end.
    /// `topic` is on the twin's cluster.
    pub fn start_of(
        &self,
        group: GroupKey,
        topic: &Topic,
        Twin { partition, cluster }: Twin,
    ) -> Option<i64> {
        let directory = &self.clusters[cluster].directory;
        let (prefix, before_cut) =
            (directory.cluster_prefix(), directory.history_before_cut(topic));
        match topic.history().or(before_cut.as_deref()) {
            Some(history) => {
                commits::start_of(history, partition, group, (&self.starts, cluster, prefix))
            }
            None => {
                Some(self.starts.get(group, &topic.pair_name)?.offset(cluster, topic.id, partition))
            }
        }
    }

    pub fn has_unified(&self) -> bool {
        self.endpoints.unified().is_some()
    }

    /// The cluster that a range leads to.
    pub fn cluster_of(&self, range: Range) -> usize {
        match range {
            _ if self.follows_active(range) => self.activation.cluster,
            Range::Consumer2 if self.is_pair() => 1,
            _ => 0,
        }
    }

    pub fn route(&self, range: Range, slot: u16) -> Route {
        let cluster = self.cluster_of(range);
        let view = &self.clusters[cluster];
        Route { cluster, broker: view.ports.broker(slot).filter(|id| view.broker(*id).is_some()) }
    }

    /// The addresses to try, in order. `spread` shares connections out among brokers. There are
    /// none until the cluster has answered once: only then is it known whose port this is.
    pub fn addresses(&self, route: Route, spread: u64) -> Vec<BrokerAddr> {
        let brokers = self.clusters[route.cluster].brokers.iter();
        let fitting = brokers.filter(|broker| route.broker.is_none_or(|id| id == broker.id));
        let mut addresses: Vec<_> = fitting.map(|broker| broker.addr.clone()).collect();
        let first = spread.checked_rem(addresses.len() as u64).unwrap_or(0);
        addresses.rotate_left(first as usize);
        addresses
    }
}
