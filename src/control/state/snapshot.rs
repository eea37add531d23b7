//! Builds the snapshot that connections read.

use std::sync::Arc;
use std::time::Instant;

use tracing::warn;

use super::cluster::ClusterState;
use crate::config::Config;
use crate::producer::ProducerTable;
use crate::replicas::{Barrier, ReplicatedState};
use crate::repoint::Leases;
use crate::topics::Directory;
use crate::view::{ClusterView, RoutingSnapshot};

#[derive(Clone, Copy)]
pub(super) struct Sources<'a> {
    pub config: &'a Config,
    pub clusters: &'a [ClusterState],
    pub shared: &'a ReplicatedState,
    pub barrier: &'a Barrier,

    /// If false, no cluster has brokers, and clients wait.
    pub is_open: bool,
    /// A random number, for the first snapshot.
    pub seed: u64,
}

/// Shares with `before` whatever is unchanged, or is `before` itself: sessions compare pointers.
pub(super) fn next(
    before: Option<&Arc<RoutingSnapshot>>,
    sources: Sources,
    now: Instant,
) -> Arc<RoutingSnapshot> {
    let Sources { config, shared, barrier, .. } = sources;
    let views = (0..sources.clusters.len())
        .map(|n| view(before.map(|routing| &routing.clusters[n]), sources, n));
    let quotas = before.map(|routing| routing.quotas.clone()).unwrap_or_default();

    let rules = before.map(|routing| &routing.rules).filter(|rules| ***rules == config.rules);
    let routing = RoutingSnapshot {
        rules: rules.cloned().unwrap_or_else(|| Arc::new(config.rules.clone())),
        endpoints: before.map_or_else(
            || config.listen.endpoints.clone().into(),
            |routing| routing.endpoints.clone(),
        ),
        quotas: quotas.changed_to(&config.rates, now).map_or(quotas, Arc::new),
        clusters: views.collect(),
        activation: shared.activation,
        switched_at: before.and_then(|before| {
            let is_same = before.activation.cluster == shared.activation.cluster;
            if is_same { before.switched_at } else { Some(now) }
        }),
        copies: shared.copies.clone(),
        starts: shared.starts.clone(),
        resets: shared.resets.clone(),
        epoch: barrier.epoch,
        unsettled: barrier.unsettled.clone(),
        holds: before.map(|routing| routing.holds.clone()).unwrap_or_default(),
        ends: before.map(|routing| routing.ends.clone()).unwrap_or_default(),
        leases: before.map_or_else(
            || Leases::new(config.replicas.enabled, now).into(),
            |routing| routing.leases.clone(),
        ),
        producers: before.map_or_else(
            || ProducerTable::new(sources.seed).into(),
            |routing| routing.producers.clone(),
        ),
    };
    before.filter(|before| is_same(before, &routing)).cloned().unwrap_or_else(|| Arc::new(routing))
}

fn is_same(was: &RoutingSnapshot, is: &RoutingSnapshot) -> bool {
    let same_view = |(was, is): (&ClusterView, &ClusterView)| {
        Arc::ptr_eq(&was.directory, &is.directory)
            && (&was.brokers, &was.ports, &was.versions) == (&is.brokers, &is.ports, &is.versions)
            && (was.default_partitions, was.passthrough) == (is.default_partitions, is.passthrough)
    };
    Arc::ptr_eq(&was.rules, &is.rules)
        && Arc::ptr_eq(&was.quotas, &is.quotas)
        && Arc::ptr_eq(&was.copies, &is.copies)
        && Arc::ptr_eq(&was.starts, &is.starts)
        && Arc::ptr_eq(&was.resets, &is.resets)
        && Arc::ptr_eq(&was.unsettled, &is.unsettled)
        && (was.activation, was.epoch) == (is.activation, is.epoch)
        && was.clusters.iter().zip(&is.clusters).all(same_view)
}

fn view(before: Option<&ClusterView>, sources: Sources, index: usize) -> ClusterView {
    let Sources { config, shared, .. } = sources;
    let (known, cluster) = (&sources.clusters[index], &config.clusters[index]);
    let is_current = |view: &&ClusterView| {
        Arc::ptr_eq(&view.catalog, &known.catalog)
            && view.directory.is_built_from(
                &config.naming,
                &shared.bindings,
                &shared.histories[index],
            )
    };
    let build = || {
        Directory::new(
            config.naming.clone().into(),
            shared.bindings.clone(),
            shared.histories[index].clone(),
            &cluster.prefix,
            &known.catalog,
        )
        .into()
    };
    let view = ClusterView {
        code: known.code.clone(),
        passthrough: cluster.security.is_passthrough(),
        brokers: if sources.is_open && known.last_sync.is_some() {
            known.brokers.clone()
        } else {
            Vec::new()
        },
        ports: shared.ports.get(&cluster.code).cloned().unwrap_or_default(),
        catalog: known.catalog.clone(),
        directory: before.filter(is_current).map_or_else(build, |view| view.directory.clone()),
        versions: known.versions.clone(),
        default_partitions: known.defaults.0,
        reservations: known.reservations.clone(),
    };
    let is_new = |id| before.is_none_or(|view| view.broker(id).is_none());
    for broker in view.brokers.iter().filter(|b| view.ports.slot(b.id).is_none() && is_new(b.id)) {
        let (cluster, len) = (&known.code, config.listen.endpoints.slots());
        warn!(%cluster, "broker {} has no port: each range holds {len}; widen them in `[listen]`", broker.id);
    }
    view
}
