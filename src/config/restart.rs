//! Which settings a running bridge cannot change.

use std::collections::BTreeMap;
use std::path::{PathBuf, absolute};

use secrecy::ExposeSecret;

use super::cluster::Cluster;
use super::top::Config;
use crate::routing::Range;

/// Each such key but the admin token, with a text that changes when its value does.
pub(crate) fn fixed_settings(config: &Config) -> BTreeMap<&'static str, String> {
    let (naming, listen, endpoints) = (&config.naming, &config.listen, &config.listen.endpoints);
    let each = |of: fn(&Cluster) -> String| Vec::from_iter(config.clusters.iter().map(of));
    let path = |path: &Option<PathBuf>| path.as_ref().and_then(|path| absolute(path).ok());
    let second = config.clusters.get(1).filter(|own| own.prefix != format!("{}.", own.code));
    macro_rules! texts {
        ($($key:literal: $value:expr,)*) => { [$(($key, format!("{:?}", $value))),*].into() };
    }
    texts! {
        "instance": naming.client_prefix,
        "topic_prefix": naming.topic_prefix,
        "group_prefix": naming.group_prefix,
        "unprefixed_topics": naming.unprefixed,
        "failover_prefix": second.map(|own| &own.prefix),
        "state_dir": path(&config.state_dir),
        "listen.bind": listen.bind,
        "listen.advertised_host": endpoints.advertised_host,
        "listen.producer": endpoints.ports(Range::Producer),
        "listen.consumer1": endpoints.ports(Range::Consumer1),
        "listen.consumer2": endpoints.ports(Range::Consumer2),
        "listen.unified": endpoints.unified(),
        "listen.advertised_ports": endpoints.advertised_ports,
        "listen.sni": endpoints.sni,
        "listen.max_request_size": listen.max_request_size,
        "listen.memory_budget": listen.memory_budget,
        "listen.frame_timeout": listen.frame_timeout,
        "listen.drain_timeout": listen.drain_timeout,
        "listen.threads": listen.threads,
        "clusters": config.clusters.len(),
        "clusters.code": each(|own| own.code.clone()),
        "clusters.broker_ports": each(|own| format!("{:?}", own.broker_ports)),
        "replicas.enabled": config.replicas.enabled,
        "replicas.topic": naming.state_topic,
        "replicas.share_quotas": config.replicas.share_quotas,
        "admin.listen": config.admin.listen,
        "log.format": config.log.json,
        "log.level": config.log.level,
        "log.audit_file": path(&config.log.audit_file),
    }
}

/// The keys in which `next` differs from the running bridge's [`fixed_settings`]. With the running
/// config itself, the admin token counts too.
pub(crate) fn needs_restart(
    fixed: impl Fn(&str) -> Option<String>,
    running: Option<&Config>,
    next: &Config,
) -> Vec<&'static str> {
    let differs = |(key, value): &(&str, String)| fixed(key).is_some_and(|own| own != *value);
    let mut keys =
        Vec::from_iter(fixed_settings(next).into_iter().filter(differs).map(|(key, _)| key));
    if keys.contains(&"clusters") {
        keys.retain(|key| !key.starts_with("clusters."));
    }
    let token =
        |config: &Config| config.admin.token.as_ref().map(|own| own.expose_secret().to_owned());
    keys.extend(running.filter(|own| token(own) != token(next)).map(|_| "admin.token"));
    keys
}
