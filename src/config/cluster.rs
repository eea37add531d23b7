//! `[[clusters]]`: the one or two Kafka clusters behind the bridge.

use std::collections::BTreeMap;

use super::bootstrap::{self, Server};
use super::key::{Key, List, Place};
use super::listen::{Listen, ip_of};
use super::security::{ClusterSecurity, ClusterTlsKeys, Proxy, SaslKeys};
use super::values::{File, Number, Scalar, Secret, Text, ensure, values};
use crate::routing::BrokerAddr;

#[derive(serde::Deserialize)]
pub(super) struct ClusterKeys {
    code: Key<Code>,
    bootstrap_servers: List<Addresses>,
    broker_ports: Key<BTreeMap<String, Key<Number<0, 65_535>>>>,
    client_properties: Key<File>,
    proxy: Key<Secret>,
    proxy_password: Key<Secret>,
    tls: Key<ClusterTlsKeys>,
    sasl: Key<SaslKeys>,
}

values! {
    Code(String) = |code: Text| {
        let fits = code.len() == 3 && code.bytes().all(|byte| byte.is_ascii_alphanumeric());
        ensure(fits, r#"must be three letters or digits, such as "dca""#).map(|()| code.0)?
    };
    Addresses(String) = |_: Scalar| {
        Place::current().scalar.ok_or(r#"must be a text such as "kafka1:9092""#)?
    };
}

const DEFAULT_CODES: [&str; 2] = ["dca", "dcb"];

#[derive(Clone)]
pub(crate) struct Cluster {
    pub code: String,
    /// What stands before the first cluster's topic names on this one.
    pub prefix: String,
    pub bootstrap: Vec<BrokerAddr>,
    /// Slots by broker id.
    pub broker_ports: BTreeMap<i32, u16>,
    pub proxy: Option<Proxy>,
    pub security: ClusterSecurity,
}

pub(super) fn read_all(
    top: &Place,
    all: &List<ClusterKeys>,
    failover_prefix: Option<String>,
    listen: &Listen,
) -> Vec<Cluster> {
    if all.elements().next().is_none() {
        top.problem(r#"no cluster; add [[clusters]] with bootstrap_servers = "HOST:PORT""#);
    }
    let mut clusters = Vec::new();
    for (n, (table, keys)) in all.elements().enumerate() {
        let mut cluster = read(keys, DEFAULT_CODES[n.min(1)], listen);
        match &clusters[..] {
            [] => {}
            [first] => {
                check_apart(table, keys, first, &cluster);
                cluster.prefix = failover_prefix.clone().unwrap_or(format!("{}.", cluster.code));
            }
            _ => table.problem(
                "the bridge takes one cluster or two; list a cluster's brokers together in its \
                 `bootstrap_servers`",
            ),
        }
        clusters.push(cluster);
    }
    clusters
}

fn read(keys: &ClusterKeys, default_code: &str, listen: &Listen) -> Cluster {
    let security = ClusterSecurity::read(&keys.client_properties, &keys.tls, &keys.sasl);
    let field = keys.bootstrap_servers.required();
    let servers = servers(field);
    if security.tls.is_none() && servers.iter().any(|server| server.asks_for_tls) {
        field.problem("the scheme asks for TLS, and none is set up; add [clusters.tls]");
    }
    for Server { addr, .. } in &servers {
        let local = ip_of(&addr.host).filter(|ip| ip.is_loopback() || *ip == listen.bind);
        if let Some(range) = local.and_then(|ip| listen.range_at(ip, addr.port)) {
            field.problem(format_args!(
                "{addr} is the bridge's own {range} range; name Kafka's brokers"
            ));
        }
    }
    Cluster {
        code: keys.code.or(default_code),
        prefix: String::new(),
        bootstrap: servers.into_iter().map(|server| server.addr).collect(),
        broker_ports: broker_ports(keys, listen),
        proxy: Proxy::read(&keys.proxy, &keys.proxy_password),
        security,
    }
}

fn check_apart(table: &Place, keys: &ClusterKeys, first: &Cluster, second: &Cluster) {
    if first.code.eq_ignore_ascii_case(&second.code) {
        let code = &first.code;
        keys.code.problem(format_args!("both clusters have the code {code}; change one"));
    }
    if first.security.is_passthrough() != second.security.is_passthrough() {
        table.problem("only one cluster passes SASL logins through; set it on both or on neither");
    }
    let same =
        |a: &BrokerAddr, b: &BrokerAddr| a.port == b.port && a.host.eq_ignore_ascii_case(&b.host);
    if let Some(addr) = second.bootstrap.iter().find(|b| first.bootstrap.iter().any(|a| same(a, b)))
    {
        keys.bootstrap_servers
            .problem(format_args!("{addr} is in both clusters; a pair is two separate clusters"));
    }
}

fn servers(field: &List<Addresses>) -> Vec<Server> {
    let texts =
        field.value.as_ref().and_then(|all| all.iter().map(Key::get).collect::<Option<Vec<_>>>());
    let servers = texts.and_then(|texts| field.check(bootstrap::parse(&texts.join(","))));
    if servers.as_ref().is_some_and(Vec::is_empty) {
        field.problem(r#"empty; list at least one broker, such as "kafka1:9092""#);
    }
    servers.unwrap_or_default()
}

fn broker_ports(keys: &ClusterKeys, listen: &Listen) -> BTreeMap<i32, u16> {
    let slots = listen.endpoints.slots();
    let mut pins = BTreeMap::new();
    for (key, field) in keys.broker_ports.value.iter().flatten() {
        let id = key.trim().parse::<i32>().ok().filter(|id| *id >= 0);
        let id = field.check(id.ok_or(r#"the key must be a broker's id, as in { "1001" = 3 }"#));
        let Some((id, slot)) = id.zip(field.get().map(|slot| slot as u16)) else { continue };
        if slot >= slots {
            field.problem(format_args!(
                "must be from 0 to {}: it counts from the first port of each range",
                slots - 1
            ));
        } else if let Some((other, _)) = pins.iter().find(|(_, taken)| **taken == slot) {
            field.problem(format_args!(
                "broker {other} has that port too; one port serves one broker"
            ));
        } else if pins.insert(id, slot).is_some() {
            field.problem(format_args!("broker {id} stands twice; keep one"));
        }
    }
    pins
}
