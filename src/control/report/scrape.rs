//! The metrics that describe the present. They are read at the scrape, so they cannot fall behind.

use std::collections::BTreeMap;

use super::{alias_states, cluster_status, warnings};
use crate::control::LagReport;
use crate::control::shared::Control;
use crate::metrics::*;

/// For each of the lag's metrics.
const MAX_LAG_SERIES: usize = 2000;
const MAX_GROUP_LABEL: usize = 255;

pub(crate) fn render(control: &Control) -> String {
    control.metrics.render(|scrape| {
        lag(scrape, &control.lag.load());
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
        if let Some(last) = state.reloads.get("aliases") {
            control.metrics.last_reload("aliases", last.error.is_none());
        }
        for warning in warnings::all(&state, &control.lag.load()) {
            scrape.set(WARNINGS, &[("kind", &warning.kind)], warning.count as f64);
        }
        for quota in state.routing.quotas.iter() {
            let (scope, name) = quota.scope.labels();
            let labels = [("scope", scope), ("name", name), ("direction", quota.direction.name())];
            scrape.set(QUOTA_RATE, &labels, quota.rate() as f64);
            scrape.add(QUOTA_USED, &labels, quota.used());
        }
        for expiry in crate::config::certificates(&state.config) {
            let labels = [("role", &*expiry.role), ("subject", &expiry.subject)];
            scrape.set(CERTIFICATE_EXPIRY, &labels, expiry.not_after as f64);
        }
    })
}

/// The report lists the worst first, so those keep their names.
fn lag(scrape: &Scrape, report: &LagReport) {
    let (now, mut group_series) = (crate::clock::now().unix, 0);
    let mut rest = BTreeMap::<_, ([u64; 3], Option<u64>)>::new();
    let set_topic =
        |labels: &[(&'static str, &str)], [unread, stranded]: [u64; 2], expires_at: Option<u64>| {
            scrape.set(UNREAD, labels, unread as f64);
            scrape.set(STRANDED, labels, stranded as f64);
            expires_at
                .into_iter()
                .for_each(|at| scrape.set(UNREAD_EXPIRY, labels, at.saturating_sub(now) as f64));
        };
    for (index, copy) in report.topics.iter().enumerate() {
        let labels = [("cluster", &*copy.cluster), ("topic", &copy.topic)];
        let stranded = if copy.is_stranded { copy.unread } else { 0 };
        if index < MAX_LAG_SERIES {
            set_topic(&labels, [copy.unread, stranded], copy.expires_at);
        } else {
            let (sums, first) = rest.entry(&copy.cluster).or_default();
            (sums[0], sums[1]) = (sums[0] + copy.unread, sums[1] + stranded);
            *first = copy.expires_at.into_iter().chain(*first).min();
        }
        for (group, lag) in &copy.groups {
            if group_series < MAX_LAG_SERIES && group.len() <= MAX_GROUP_LABEL {
                group_series += 1;
                scrape.set(CONSUMER_LAG, &[labels[0], labels[1], ("group", group)], *lag as f64);
            } else {
                rest.entry(&copy.cluster).or_default().0[2] += lag;
            }
        }
    }
    for (cluster, ([unread, stranded, lag], expires_at)) in rest {
        let labels = [("cluster", &**cluster), ("topic", OTHER), ("group", OTHER)];
        set_topic(&labels[..2], [unread, stranded], expires_at);
        scrape.set(CONSUMER_LAG, &labels, lag as f64);
    }
}
