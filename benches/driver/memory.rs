//! Resident memory, idle and after work.

use std::thread::sleep;
use std::time::Duration;

use crate::machine;
use crate::proxies::{LARGE_BUFFERS, Proxy};
use crate::report::{at_most, table};
use crate::sink::Sink;
use crate::tls::Tls;
use crate::workload::Workload;

const SETTLE: Duration = Duration::from_secs(3);

pub fn run() {
    machine::take_one_core();
    let (sink, tls) = (Sink::start(1, 1), Tls::new());
    let [default, tuned, bridge, with_tls] = [
        Proxy::haproxy(&sink, None, ""),
        Proxy::haproxy(&sink, None, LARGE_BUFFERS),
        Proxy::bridge(&sink, None),
        Proxy::bridge(&sink, Some(&tls)),
    ]
    .map(|proxy| measure(&proxy));
    table(
        "Resident memory (MiB)",
        "State | HAProxy, default | HAProxy, large buffers | Bridge | Target | Bridge with TLS | Target",
    );
    let states = [
        ("Idle", Some(20.0)),
        ("1,000 connections that each moved 1 MB", Some(40.0)),
        ("Peak, while they all sent at once", None),
    ];
    for (n, (state, target)) in states.into_iter().enumerate() {
        let target = target.map_or(String::new(), |target| at_most(bridge[n], target));
        let [default, tuned, bridge, with_tls] = [default, tuned, bridge, with_tls].map(|p| p[n]);
        let tls_target = if n == 2 { at_most(with_tls, 70.0) } else { String::new() };
        println!(
            "| {state} | {default:.1} | {tuned:.1} | {bridge:.1} | {target} | {with_tls:.1} | {tls_target} |"
        );
    }
}

fn measure(proxy: &Proxy) -> [f64; 3] {
    let process = proxy.process();
    let idle = process.resident();
    let mut clients = proxy.connect(&Workload::produce(1, 1_000_000).one_at_a_time(), 1000);
    clients.run(1000, Duration::ZERO);
    sleep(SETTLE);
    [idle, process.resident(), process.peak_resident()]
}
