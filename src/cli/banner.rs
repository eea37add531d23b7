//! What the bridge says at start-up: the strings to copy, where they lead, and the limits.

use super::output::{rate, size, table};
use super::target::reachable;
use crate::config::Config;
use crate::control::Status;
use crate::policy::in_hours;
use crate::throttle::QuotaScope;

pub(super) fn running(config: &Config, status: &Status) -> String {
    let ranges = status.ranges.iter().flat_map(|range| {
        let leads_to = format!("{}: {}", range.cluster, range.role);
        let by_name = range.sni_bootstrap.clone().filter(|name| *name != range.bootstrap);
        let lists = [range.bootstrap.clone()].into_iter().chain(by_name);
        lists.map(move |list| [range.name.clone(), list, leads_to.clone()])
    });
    let admin = reachable(config.admin.listen);
    format!(
        "hermes-bridge {}\n\nBootstrap servers\n{}\n\n{}\n\n\
         Status page  http://{admin}/  (also /metrics, /healthz and /readyz)",
        status.version,
        table(&[], ranges),
        settings(config),
    )
}

/// The part that the config alone decides.
pub(super) fn settings(config: &Config) -> String {
    let naming = &config.naming;
    let clusters = config.clusters.iter().map(|cluster| {
        let servers: Vec<String> = cluster.bootstrap.iter().map(ToString::to_string).collect();
        let names = format!(
            "{}<topic> is {}{}<topic>",
            naming.client_prefix, cluster.prefix, naming.topic_prefix
        );
        [cluster.code.clone(), servers.join(","), names]
    });
    format!("Clusters\n{}\n\nLimits\n{}", table(&[], clusters), table(&[], limits(config)))
}

fn limits(config: &Config) -> impl Iterator<Item = [String; 2]> {
    let limits = &config.rules.limits;
    let bridge = config.rates.iter().find(|set| set.scope == QuotaScope::Bridge);
    let [produce, consume] = bridge.map_or([None; 2], |set| set.rates);
    let rows = [
        ("max_message_size", limits.max_message_size.map(size)),
        ("produce_rate", produce.map(rate)),
        ("consume_rate", consume.map(rate)),
        ("compression", Some(limits.codec_names())),
        ("max_partitions_per_topic", limits.max_partitions_per_topic.map(|n| n.to_string())),
        ("max_partitions", limits.max_partitions.map(|n| n.to_string())),
        ("retention", limits.retention.map(in_hours)),
    ];
    let shown = |value: Option<String>| value.unwrap_or_else(|| "unlimited".into());
    let narrower = config.rates.iter().filter(|set| set.scope != QuotaScope::Bridge);
    let narrower = narrower.filter(|set| set.rates != [None; 2]).map(move |set| {
        let (kind, name) = set.scope.labels();
        let [produce, consume] = set.rates.map(|limit| shown(limit.map(rate)));
        [format!("{kind} {name}"), format!("produce {produce}, consume {consume}")]
    });
    rows.into_iter().map(move |(key, value)| [key.into(), shown(value)]).chain(narrower)
}
