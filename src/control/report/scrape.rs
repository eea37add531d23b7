//! The metrics that describe the present. They are read at the scrape, so they cannot fall behind.

use super::{alias_states, cluster_status, warnings};
use crate::control::shared::Control;
use crate::metrics::*;

pub(crate) fn render(control: &Control) -> String {
    control.metrics.render(|scrape| {
        let state = control.state();
        for cluster in (0..state.clusters.len()).map(|index| cluster_status(&state, index)) {
            let labels = [("cluster", &*cluster.code)];
            scrape.set(CLUSTER_UP, &labels, cluster.up);
            scrape.set(CLUSTER_ACTIVE, &labels, cluster.active);
            scrape.set(CLUSTER_BROKERS, &labels, cluster.brokers.len() as f64);
            scrape.set(CATALOG_TOPICS, &labels, cluster.topics as f64);
            control.metrics.failover(&cluster.code, 0);
        }
        for (cluster, pool) in state.clusters.iter().zip(&control.network.load().side_pools) {
            if state.config.replicas.enabled {
                scrape.add(SIDE_REQUESTS, &[("cluster", &cluster.code)], pool.calls());
            }
        }
        for wanted in ["connected", "disconnected", "pending"] {
            let count = alias_states(&state).filter(|(.., own)| *own == wanted).count();
            scrape.set(ALIASES, &[("state", wanted)], count as f64);
        }
        for warning in warnings::all(&state) {
            scrape.set(WARNINGS, &[("kind", &warning.kind)], warning.count as f64);
        }
        for quota in state.routing.quotas.iter() {
            let (scope, name) = quota.scope.labels();
            let labels = [("scope", scope), ("name", name), ("direction", quota.direction.name())];
            scrape.set(QUOTA_RATE, &labels, quota.rate as f64);
            scrape.add(QUOTA_USED, &labels, quota.used());
        }
        for expiry in crate::config::certificates(&state.config) {
            let labels = [("role", &*expiry.role), ("subject", &expiry.subject)];
            scrape.set(CERTIFICATE_EXPIRY, &labels, expiry.not_after as f64);
        }
    })
}
