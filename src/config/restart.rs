//! Which settings a running bridge cannot change.

use secrecy::ExposeSecret;

use super::cluster::Cluster;
use super::top::Config;
use crate::routing::Range;

/// The keys whose change from this config to `next` needs a restart.
pub(crate) fn needs_restart(config: &Config, next: &Config) -> Vec<&'static str> {
    macro_rules! differs {
            ($($part:ident).+) => { config.$($part).+ != next.$($part).+ };
        }
    let ports = |range| config.listen.endpoints.ports(range) != next.listen.endpoints.ports(range);
    let cluster = |differ: fn(&Cluster, &Cluster) -> bool| {
        config.clusters.iter().zip(&next.clusters).any(|(now, next)| differ(now, next))
    };
    let [token, next_token] =
        [config, next].map(|config| config.admin.token.as_ref().map(ExposeSecret::expose_secret));
    let keys = [
        ("instance", differs!(naming.client_prefix)),
        ("topic_prefix", differs!(naming.topic_prefix)),
        ("group_prefix", differs!(naming.group_prefix)),
        ("unprefixed_topics", differs!(naming.unprefixed)),
        ("failover_prefix", cluster(|a, b| a.code == b.code && a.prefix != b.prefix)),
        ("state_dir", differs!(state_dir)),
        ("listen.bind", differs!(listen.bind)),
        ("listen.advertised_host", differs!(listen.endpoints.advertised_host)),
        ("listen.producer", ports(Range::Producer)),
        ("listen.consumer1", ports(Range::Consumer1)),
        ("listen.consumer2", ports(Range::Consumer2)),
        ("listen.unified", config.listen.endpoints.unified() != next.listen.endpoints.unified()),
        ("listen.advertised_ports", differs!(listen.endpoints.advertised_ports)),
        ("listen.sni", differs!(listen.endpoints.sni)),
        ("listen.max_request_size", differs!(listen.max_request_size)),
        ("listen.memory_budget", differs!(listen.memory_budget)),
        ("listen.frame_timeout", differs!(listen.frame_timeout)),
        ("listen.drain_timeout", differs!(listen.drain_timeout)),
        ("listen.threads", differs!(listen.threads)),
        ("clusters", config.clusters.len() != next.clusters.len()),
        ("clusters.code", cluster(|a, b| a.code != b.code)),
        ("clusters.broker_ports", cluster(|a, b| a.broker_ports != b.broker_ports)),
        ("replicas.enabled", differs!(replicas.enabled)),
        ("replicas.topic", differs!(naming.state_topic)),
        ("replicas.share_quotas", differs!(replicas.share_quotas)),
        ("admin.listen", differs!(admin.listen)),
        ("admin.token", token != next_token),
        ("log.format", differs!(log.json)),
        ("log.level", differs!(log.level)),
        ("log.audit_file", differs!(log.audit_file)),
    ];
    keys.into_iter().filter_map(|(key, changed)| changed.then_some(key)).collect()
}
