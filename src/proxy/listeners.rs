//! Binds every port of every range, before anything else starts.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::num::NonZero;
use std::time::Duration;

use socket2::{Domain, Socket, Type};
use tracing::warn;

use crate::config::Listen;
use crate::net;
use crate::routing::Range;

/// All clients reconnect at once after a failover. The kernel lowers this to `somaxconn`.
const BACKLOG: i32 = 4096;
/// Descriptors that clients cannot take, so that probes, reloads and the admin port go on working.
const RESERVED_DESCRIPTORS: u64 = 96;
/// One thread moves gigabytes a second, so more than a few seldom pay.
const DEFAULT_MAX_THREADS: usize = 4;

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address} for {}: {cause}; {}", purpose(*.range), fix(*.range, .cause))]
pub(crate) struct BindError {
    address: SocketAddr,
    range: Option<Range>,
    cause: io::Error,
}

fn purpose(range: Option<Range>) -> String {
    range.map_or("`[listen.sni]`".into(), |range| format!("the {range} range"))
}

fn key(range: Option<Range>) -> &'static str {
    range.map_or("sni.port", Range::name)
}

fn fix(range: Option<Range>, cause: &io::Error) -> String {
    let range = key(range);
    match cause.kind() {
        io::ErrorKind::AddrInUse => {
            format!("stop the program that has the port, or move `listen.{range}`")
        }
        io::ErrorKind::AddrNotAvailable => "set `listen.bind` to an address of this machine".into(),
        io::ErrorKind::PermissionDenied => format!("move `listen.{range}` to ports from 1024 up"),
        _ => "check `listen.bind`, and that `ulimit -n` is well above the number of ports".into(),
    }
}

pub(super) struct Port {
    pub socket: TcpListener,
    /// Nothing for the port on which a client's server name decides.
    pub range: Option<Range>,
    pub slot: u16,
    /// On `::1`, beside the same port on `127.0.0.1`.
    pub is_ipv6_loopback: bool,
}

pub(crate) struct Listeners {
    pub(super) ports: Vec<Port>,
    pub(super) threads: usize,
    /// How many connections the limit on open files has room for.
    pub(super) room: usize,
    pub(super) drain_timeout: Duration,
}

impl Listeners {
    /// Also raises the soft limit on open files, which is often 1,024, to the hard limit.
    pub fn bind(listen: &Listen) -> Result<Self, BindError> {
        let open_files = rlimit::increase_nofile_limit(u64::MAX).unwrap_or(u64::MAX);
        let mut ports = Vec::new();
        for (range, slot, port) in every_port(listen) {
            let address = SocketAddr::new(listen.bind, port);
            let socket = bind(address).map_err(|cause| BindError { address, range, cause })?;
            ports.push(Port { socket, range, slot, is_ipv6_loopback: false });
        }
        ports.extend(ipv6_loopback_ports(listen));
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let threads = listen.threads.unwrap_or(cores.min(DEFAULT_MAX_THREADS));
        // A thread's runtime takes up to four descriptors, and a connection two.
        let fixed = (ports.len() + 4 * threads) as u64
            + RESERVED_DESCRIPTORS
            + super::splice::allow_pipes(open_files);
        let room = usize::try_from(open_files.saturating_sub(fixed) / 2).unwrap_or(usize::MAX);
        Ok(Self { ports, threads, room, drain_timeout: listen.drain_timeout })
    }
}

/// The range, the slot and the number of each.
fn every_port(listen: &Listen) -> impl Iterator<Item = (Option<Range>, u16, u16)> {
    let endpoints = &listen.endpoints;
    let ranges = endpoints.all().filter(|_| endpoints.binds_ranges()).flat_map(|range| {
        (0..).zip(endpoints.ports(range).ports()).map(move |(slot, port)| (Some(range), slot, port))
    });
    ranges.chain(endpoints.sni.iter().map(|sni| (None, 0, sni.port)))
}

/// Most machines resolve `localhost` to `::1` as well, and kcat gives up if that is refused.
/// A machine without IPv6 gets none.
fn ipv6_loopback_ports(listen: &Listen) -> Vec<Port> {
    let host = &listen.endpoints.advertised_host;
    if listen.bind != Ipv4Addr::LOCALHOST || !host.eq_ignore_ascii_case("localhost") {
        return Vec::new();
    }
    let port_on_ipv6 = |(range, slot, port)| {
        let address = SocketAddr::from((Ipv6Addr::LOCALHOST, port));
        let socket = bind(address).inspect_err(|error| {
            if error.kind() == io::ErrorKind::AddrInUse {
                warn!(%address, "another program has this port, and may get clients that dial localhost; stop it, or move `listen.{}`", key(range));
            }
        });
        Some(Port { socket: socket.ok()?, range, slot, is_ipv6_loopback: true })
    };
    every_port(listen).filter_map(port_on_ipv6).collect()
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // After a restart, the old process's connections linger on these ports.
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    net::avoid_pacing((&socket).into(), address);
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}
