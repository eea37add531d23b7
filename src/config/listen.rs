//! `[listen]`: the ports that clients connect to, and the memory behind them.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use super::bootstrap;
use super::key::{Key, List, Place};
use super::security::{AddressRange, Caps, ListenSecurity, ListenTlsKeys, LoginKeys};
use super::values::{Flag, Number, OrUnlimited, Scalar, Size, Text, Time, ensure, values};
use crate::routing::{Endpoints, PortRange, Range, Sni};

/// Each port takes a file descriptor from start-up on.
const MOST_PORTS: u16 = 1024;
/// A frame's length is an i32.
pub(super) const LARGEST_REQUEST: u64 = i32::MAX as u64;

#[derive(serde::Deserialize)]
pub(super) struct ListenKeys {
    pub bind: Key<IpAddress>,
    advertised_host: Key<Host>,
    producer: Key<Ports>,
    consumer1: Key<Ports>,
    consumer2: Key<Ports>,
    pub unified: Key<UnifiedPorts>,
    advertised_ports: AdvertisedKeys,
    sni: Key<SniKeys>,
    pub allow_unauthenticated: Key<Flag>,
    allow: List<AddressRange>,
    deny: List<AddressRange>,
    proxy_protocol_from: List<AddressRange>,
    max_connections: Key<OrUnlimited<Number<1, 10_000_000>>>,
    max_connections_per_address: Key<OrUnlimited<Number<1, 10_000_000>>>,
    max_request_size: Key<Size>,
    max_login_request_size: Key<LoginSize>,
    memory_budget: Key<Size>,
    handshake_timeout: Key<Time>,
    frame_timeout: Key<Time>,
    drain_timeout: Key<Time>,
    threads: Key<Number<1, 256>>,
    tls: Key<ListenTlsKeys>,
    pub sasl: Key<LoginKeys>,
}

#[derive(serde::Deserialize)]
struct AdvertisedKeys {
    producer: Key<Ports>,
    consumer1: Key<Ports>,
    consumer2: Key<Ports>,
    unified: Key<Ports>,
}

#[derive(serde::Deserialize)]
struct SniKeys {
    port: Key<Number<1, 65_535>>,
    advertised_port: Key<Number<1, 65_535>>,
    domain: Key<Domain>,
    only: Key<Flag>,
}

values! {
    IpAddress(IpAddr) = |text: Text| ip_of(&text)
        .ok_or(r#"must be an IP address without a port, such as "127.0.0.1" or "0.0.0.0""#)?;
    Host(String) = |text: Text| bootstrap::host(&text)
        .ok_or("must be a host name or an IP address, with no scheme or port")?;
    Ports(PortRange) = |text: Scalar| port_range(&text.0)?;
    UnifiedPorts(Option<PortRange>) = |text: Scalar| match Place::current() {
        place if place.is("false") => None,
        place => Some(port_range(if place.is("true") { "4400-4450" } else { &text.0 })?),
    };
    Domain(String) = |text: Text| {
        let domain = text.trim_start_matches("*.").trim_matches('.').to_ascii_lowercase();
        let is_name = rustls::pki_types::DnsName::try_from(&*domain).is_ok();
        ensure(is_name, r#"must be a DNS name, such as "kafka.example.com""#).map(|()| domain)?
    };
    LoginSize(usize) = |size: Size| {
        ensure((1 << 10..=1 << 20).contains(&size.0), "must be between 1 KiB and 1 MiB")?;
        size.0 as usize
    };
}

#[derive(Clone)]
pub(crate) struct Listen {
    pub bind: IpAddr,
    pub endpoints: Endpoints,
    pub max_request_size: usize,
    pub memory_budget: usize,
    /// How long a frame that has begun may take to arrive.
    pub frame_timeout: Duration,
    pub drain_timeout: Duration,
    /// Of the data path. Nothing leaves the choice to the bridge.
    pub threads: Option<usize>,
    pub security: ListenSecurity,
}

impl Listen {
    pub(super) fn read(keys: &ListenKeys, largest_message: Option<u64>) -> Self {
        let bind = keys.bind.or(Ipv4Addr::LOCALHOST);
        let (max_request_size, memory_budget) = memory(keys, largest_message);
        let caps = Caps {
            connections: keys.max_connections.or(20_000).unwrap_or(usize::MAX),
            // Behind NAT or a load balancer, all clients share one address.
            per_address: keys.max_connections_per_address.or(None).unwrap_or(usize::MAX),
            login_request_size: keys.max_login_request_size.or(64usize << 10),
            handshake_timeout: keys.handshake_timeout.or(Duration::from_secs(10)),
        };
        Self {
            bind,
            endpoints: endpoints(keys, bind),
            max_request_size,
            memory_budget,
            frame_timeout: keys.frame_timeout.or(Duration::from_secs(30)),
            drain_timeout: keys.drain_timeout.or(Duration::from_secs(10)),
            threads: keys.threads.get(),
            security: ListenSecurity::read(
                [&keys.allow, &keys.deny, &keys.proxy_protocol_from],
                &keys.tls,
                &keys.sasl,
                caps,
            ),
        }
    }

    /// The key under which the bridge itself listens at this address: a range, or `sni`.
    pub(super) fn range_at(&self, ip: IpAddr, port: u16) -> Option<&'static str> {
        let shared = ip == self.bind || ip.is_unspecified() || self.bind.is_unspecified();
        let sni = self.endpoints.sni.as_ref().filter(|sni| sni.port == port).map(|_| "sni");
        range_with(&self.endpoints, port).map(Range::name).or(sni).filter(|_| shared)
    }
}

pub(super) fn ip_of(host: &str) -> Option<IpAddr> {
    let host = bootstrap::host(host)?;
    if host.eq_ignore_ascii_case("localhost") {
        return Some(Ipv4Addr::LOCALHOST.into());
    }
    host.parse().ok()
}

fn range_with(endpoints: &Endpoints, port: u16) -> Option<Range> {
    let holds = |range: &Range| endpoints.ports(*range).ports().contains(&port);
    endpoints.all().find(holds).filter(|_| endpoints.binds_ranges())
}

fn endpoints(keys: &ListenKeys, bind: IpAddr) -> Endpoints {
    let sni = keys.sni.value.as_ref().and_then(|own| {
        keys.sni.check(ensure(keys.tls.is_set, "needs `[listen.tls]`: the name comes with TLS"));
        let (port, domain) = (own.port.required().get(), own.domain.required().get());
        let (advertised_port, is_only) = (own.advertised_port.or(port?) as u16, own.only.or(false));
        Some(Sni { domain: domain?, port: port? as u16, advertised_port, is_only })
    });
    let (ranges, AdvertisedKeys { producer, consumer1, consumer2, unified }) =
        (ranges(keys), &keys.advertised_ports);
    let advertised_ports = Range::ALL.map(|range| {
        let key = [producer, consumer1, consumer2, unified][range as usize];
        let shown = key.get()?;
        let bound = key.check(ranges.get(range as usize).ok_or("needs `listen.unified`"))?;
        let fits = [1, bound.slots()].contains(&shown.slots())
            && shown.first.checked_add(bound.slots() - 1).is_some();
        let fix = format!(
            "must be {} ports, as in `listen.{range}`, or the first of them",
            bound.slots()
        );
        key.check(ensure(fits, fix)).map(|()| shown.first)
    });
    let advertised_host = match sni.as_ref().filter(|sni| sni.is_only) {
        Some(sni) => keys.advertised_host.or(&sni.domain),
        None => advertised_host(&keys.advertised_host, bind),
    };
    let endpoints = Endpoints { advertised_host, ranges, advertised_ports, sni };
    if let Some(range) = endpoints.sni.as_ref().and_then(|sni| range_with(&endpoints, sni.port)) {
        keys.sni.problem(format_args!("its port lies within `listen.{range}`; choose another"));
    }
    endpoints
}

fn advertised_host(field: &Key<Host>, bind: IpAddr) -> String {
    let host = field.get().unwrap_or_else(|| match bind {
        IpAddr::V4(Ipv4Addr::LOCALHOST) => "localhost".into(),
        _ if field.is_set => "localhost".into(),
        _ => bind.to_string(),
    });
    if ip_of(&host).is_some_and(|ip| ip.is_unspecified()) {
        field.problem(format_args!(
            "clients would be told to connect to {host}; set this to the name that they use for \
             the bridge"
        ));
    }
    host
}

fn ranges(keys: &ListenKeys) -> Vec<PortRange> {
    let hermes = [&keys.producer, &keys.consumer1, &keys.consumer2];
    let fields: [&Place; 4] = [hermes[0], hermes[1], hermes[2], &keys.unified];
    let mut ranges = Vec::from(Range::HERMES.map(|range| {
        let first = 4000 + 100 * range as u16;
        hermes[range as usize].or(PortRange { first, last: first + 50 })
    }));
    // A broker has one slot in all ranges, so a smaller one would move brokers in the others.
    let slots = ranges.iter().map(|range| range.slots()).fold(u16::MAX, u16::min);
    if let Some(Some(unified @ PortRange { .. })) = keys.unified.get() {
        let fix = format!("holds fewer ports than the other ranges; give it {slots}");
        keys.unified.check(ensure(unified.slots() >= slots, &fix));
        ranges.push(unified);
    }
    for (a, b) in (0..ranges.len()).flat_map(|b| (0..b).map(move |a| (a, b))) {
        if ranges[a].first <= ranges[b].last && ranges[b].first <= ranges[a].last {
            let (own, other) = if fields[b].is_set { (b, a) } else { (a, b) };
            fields[own].problem(format_args!(
                "{} overlaps `listen.{}`, which is {}; give each range its own ports",
                ranges[own],
                Range::ALL[other],
                ranges[other]
            ));
        }
    }
    ranges
}

fn port_range(text: &str) -> Result<PortRange, String> {
    // ServiceNow's pages print the ranges with an en dash.
    let (first, last) = text.split_once(['-', '–']).unwrap_or((text, text));
    let port = |text: &str| text.trim().parse::<u16>().ok().filter(|port| *port > 0);
    match port(first).zip(port(last)) {
        None => Err(r#"must be a range of ports from 1 to 65535, such as "4000-4050""#.into()),
        Some((first, last)) if first > last => {
            Err(format!(r#"runs backwards; write "{last}-{first}""#))
        }
        Some((first, last)) if last - first >= MOST_PORTS => {
            Err(format!("holds over {MOST_PORTS} ports; one for each broker is enough"))
        }
        Some((first, last)) => Ok(PortRange { first, last }),
    }
}

fn memory(keys: &ListenKeys, largest_message: Option<u64>) -> (usize, usize) {
    // A request over the cap closes its connection, and clients retry that without end. So a
    // message somewhat over its limit must still fit, and get its error.
    let least = 2 * largest_message.unwrap_or(0);
    let field = &keys.max_request_size;
    let request = field.or(least.max(16 << 20));
    if request < least {
        let least = enough(least);
        field.problem(format_args!("must be at least twice `limits.max_message_size`: {least}"));
    } else if request > LARGEST_REQUEST {
        field.problem("must be under 2 GiB");
    }

    let field = &keys.memory_budget;
    // A frame may take a quarter of the budget, and a Fetch response over 8 MiB must fit too.
    let least = (4 * request).max(64 << 20);
    let budget = field.or(least.max(256 << 20));
    if budget < least {
        field.problem(format_args!(
            "must be at least 64 MiB and four times `listen.max_request_size`: {}",
            enough(least)
        ));
    }
    [request, budget].map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX)).into()
}

/// A size to suggest, rounded up so that it is accepted.
fn enough(bytes: u64) -> String {
    format!("{} MiB", bytes.div_ceil(1 << 20))
}
