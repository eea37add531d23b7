//! The proxies under test, each with one thread on a core of its own.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use tokio_rustls::TlsConnector;

use crate::generator::Clients;
use crate::harness::{Bridge, Ports, Process, Producer, cache_dir, eventually, scratch_dir};
use crate::machine::{self, PROXY_CORE};
use crate::sink::Sink;
use crate::tls::Tls;
use crate::workload::Workload;

/// Renaming and metrics are always on. The quotas are charged, but never run out.
pub const BRIDGE_SETTINGS: &str = "
    topic_prefix = 'prod.'
    limits = { produce_rate = '1000 GB/s', consume_rate = '1000 GB/s' }";
pub const LARGE_BUFFERS: &str = "tune.bufsize 262144";

/// HAProxy then copies nothing, which no proxy that reads the requests can equal.
pub const SPLICE: &str = "tune.pipesize 1048576\n maxpipes 16";

pub struct Proxy {
    address: SocketAddr,
    tls: Option<TlsConnector>,
    running: Running,
}

enum Running {
    Bridge(Box<Bridge>),
    Other { process: Process, _ports: Ports },
}

impl Proxy {
    pub fn bridge(sink: &Sink, tls: Option<&Tls>) -> Self {
        let mut bridge = Bridge::on(sink.address.to_string());
        if let Some(Tls { pem: [cert, key], .. }) = tls {
            bridge.write("bridge.pem", cert);
            bridge.write("bridge.key", key);
            bridge.reconfigure("listen.tls = { cert = 'bridge.pem', key = 'bridge.key' }");
        }
        Self::start_bridge(bridge, tls)
    }

    /// The sinks cannot hold the topic that replicas share.
    pub fn bridge_on_pair([first, second]: &[Sink; 2]) -> Self {
        let bridge = Bridge::on_pair(first.address.to_string(), second.address.to_string());
        Self::start_bridge(bridge.config("replicas.enabled = false"), None)
    }

    fn start_bridge(bridge: Bridge, tls: Option<&Tls>) -> Self {
        let bridge = bridge.config(BRIDGE_SETTINGS).config("listen.threads = 1").start();
        Self::ready(bridge.address(Producer, 1), tls, Running::Bridge(bridge.into()))
    }

    pub fn haproxy(sink: &Sink, tls: Option<&Tls>, tuning: &str) -> Self {
        let ports = Ports::claim(1);
        let process = start_haproxy(&ports.address(0), &sink.address.to_string(), tls, tuning);
        Self::ready(ports.address(0), tls, Running::Other { process, _ports: ports })
    }

    /// With no filter, so that it renames nothing and passes Produce and Fetch on undecoded.
    pub fn kroxylicious(sink: &Sink) -> Self {
        let ports = Ports::claim(4);
        let config = format!(
            "virtualClusters: [{{name: bench, targetCluster: {{bootstrapServers: '{}'}}, \
             gateways: [{{name: plain, portIdentifiesNode: {{bootstrapAddress: '{}'}}}}]}}]",
            sink.address,
            ports.address(0),
        );
        let mut java = Command::new("java");
        java.args(["-Xmx512m", "-cp"]).arg(cache_dir().join("kroxylicious/*"));
        java.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/kroxylicious/Launcher.java"));
        let process = Process::spawn(java.arg(config));
        Self::ready(ports.address(0), None, Running::Other { process, _ports: ports })
    }

    fn ready(address: String, tls: Option<&Tls>, running: Running) -> Self {
        eventually("the proxy listens", || TcpStream::connect(&address).is_ok());
        let tls = tls.map(|tls| Tls::client_of(std::slice::from_ref(tls)).into());
        let proxy = Self { address: address.parse().unwrap(), tls, running };
        machine::pin(proxy.process().pid(), PROXY_CORE);
        proxy
    }

    pub fn process(&self) -> &Process {
        match &self.running {
            Running::Bridge(bridge) => bridge.process(),
            Running::Other { process, .. } => process,
        }
    }

    pub fn connect(&self, workload: &Workload, count: usize) -> Clients {
        Clients::connect(self.address, self.tls.clone(), workload, count)
    }
}

pub fn start_haproxy(address: &str, target: &str, tls: Option<&Tls>, tuning: &str) -> Process {
    let dir = scratch_dir();
    let config = format!(
        "global\n nbthread 1\n maxconn {}\n {tuning}
        defaults\n mode tcp\n timeout connect 1m\n timeout client 1h\n timeout server 1h\n {}
        listen relay\n bind {address} {}\n server target {target}\n",
        machine::most_connections() + 10,
        if tuning == SPLICE { "option splice-request\n option splice-response" } else { "" },
        tls.map_or("", |_| "ssl crt both.pem"),
    );
    fs::write(dir.path().join("haproxy.cfg"), config).unwrap();
    fs::write(dir.path().join("both.pem"), tls.map_or(String::new(), |t| t.pem.concat())).unwrap();
    let mut haproxy = Command::new("haproxy");
    let process = Process::spawn(haproxy.args(["-f", "haproxy.cfg"]).current_dir(dir.path()));
    eventually("HAProxy listens", || TcpStream::connect(address).is_ok());
    process
}
