//! `test-connection --bridge`: a running bridge, as its clients find it.

use std::path::Path;

use anyhow::bail;
use futures_util::future::join_all;

use super::exit::Usage;
use super::round_trip;
use crate::admin::diagnose::{Check, Step, Visit};
use crate::config::{self, Cluster, ClusterSecurity, Config};
use crate::net::Dialler;
use crate::routing::Range;

pub(super) struct Plan {
    /// To a client, each range is a cluster.
    ranges: Vec<Cluster>,
    /// As clients see it.
    topic: String,
}

impl Plan {
    pub fn new(
        config: Option<&Config>,
        host: Option<String>,
        properties: Option<&Path>,
        topic: &str,
    ) -> anyhow::Result<Self> {
        // Only its ports and names are used.
        let defaults = config::from_flags("kafka:9092", None, None)?;
        let Config { listen, naming, clusters, .. } = config.unwrap_or(&defaults);
        let mut endpoints = listen.endpoints.clone();
        if let Some(host) = host {
            let fix =
                "--bridge takes a host with no port; --config gives other ports than Hermes's";
            endpoints.advertised_host = config::host(host.trim()).ok_or(Usage::new(fix))?;
        }
        let is_secured = listen.security.tls.is_some()
            || listen.security.logins.is_some()
            || clusters[0].security.is_passthrough();
        let security = match properties {
            Some(path) => config::client_security(path)?,
            None if is_secured => bail!(Usage::new(
                "the bridge demands TLS or a login; give a client's --client-properties FILE, \
                 such as `hermes-bridge certs client` makes"
            )),
            None => ClusterSecurity::default(),
        };
        let topic = naming.client_name(naming.shorten(topic.trim()));
        let by_name = |range| {
            let beside = endpoints.sni.as_ref().filter(|sni| !sni.is_only);
            Vec::from_iter(beside.map(|sni| sni.address(range, None)))
        };
        let as_cluster = |range: Range| Cluster {
            code: range.name().into(),
            prefix: String::new(),
            bootstrap: [endpoints.bootstrap_addresses(range), by_name(range)].concat(),
            proxy: None,
            broker_ports: Default::default(),
            security: security.clone(),
        };
        Ok(Self {
            ranges: endpoints.all().map(as_cluster).collect(),
            topic: topic.map_err(|error| Usage::new(format!("--topic: {error}")))?.to_string(),
        })
    }

    pub async fn run(&self) -> anyhow::Result<Vec<Check>> {
        let (mut checks, mut open) = (Vec::new(), Vec::new());
        for ports in join_all(self.ranges.iter().map(check_ports)).await {
            let ports = ports?;
            open.push(ports.iter().all(Check::is_ok));
            checks.extend(ports);
        }
        let readers = self.ranges.iter().zip(&open).skip(1).take(2);
        let readers: Vec<_> = readers.filter_map(|(range, open)| open.then_some(range)).collect();
        if open[0] && !readers.is_empty() {
            checks.push(round_trip::check(&self.ranges[0], &readers, &self.topic).await?);
        }
        if let (Some(unified), Some(true)) = (self.ranges.get(Range::Unified as usize), open.last())
        {
            checks.push(round_trip::check(unified, &[unified], &self.topic).await?);
        }
        Ok(checks)
    }
}

async fn check_ports(range: &Cluster) -> anyhow::Result<Vec<Check>> {
    let dialler = Dialler::new(range)?;
    // In turn, since each costs the bridge a handshake and a login of its own.
    let mut visits = Vec::new();
    for port in &range.bootstrap {
        visits.push(Visit::to(&dialler, port).await);
    }
    visits.iter_mut().flat_map(|visit| &mut visit.steps).for_each(readdress);

    // A client goes on at the addresses that the bridge advertises, which may not lead to it.
    let advertised =
        visits.iter().flat_map(|visit| &visit.brokers).map(|broker| broker.addr.clone());
    let mut others: Vec<_> = advertised.filter(|addr| !range.bootstrap.contains(addr)).collect();
    others.sort();
    others.dedup();
    let onward = join_all(others.iter().map(|port| Visit::to(&dialler, port))).await;
    let onward = onward.into_iter().map(|mut visit| {
        for step in visit.steps.iter_mut().filter(|step| !step.ok) {
            let fix = "the bridge sends clients on to this address, so `listen.advertised_host` \
                must name it as they do, and the whole range must be open to them";
            step.detail = format!("{}; {fix}", cause(step));
        }
        visit.into_check(&range.code, "advertised")
    });
    Ok(visits
        .into_iter()
        .map(|visit| visit.into_check(&range.code, "port"))
        .chain(onward)
        .collect())
}

/// The dialler's fixes are for the bridge's side of a broker, and this is a client's of the bridge.
fn readdress(step: &mut Step) {
    let fix = match step.name {
        _ if step.ok => return,
        "DNS" => "check the bridge's host name",
        "TCP" => "check that the bridge runs, its `listen.bind`, and firewalls on the way",
        "TLS" => "check the stores in --client-properties, and the certificate in `[listen.tls]`",
        "login" => "check the login in --client-properties",
        _ => {
            "check that --client-properties fits `[listen]` and that the range's cluster is up; \
            the bridge's log names the cause"
        }
    };
    step.detail = format!("{}; {fix}", cause(step));
}

fn cause(step: &Step) -> String {
    step.detail.split("; ").next().unwrap_or_default().replace("the broker", "the bridge")
}
