//! What a proxy costs in CPU time and in delay.

use std::time::Duration;

use crate::generator::{Clients, RUN};
use crate::machine::{self, LOAD_CORE};
use crate::proxies::{LARGE_BUFFERS, Proxy, SPLICE};
use crate::report::{Samples, at_most, interleave, table};
use crate::sink::Sink;
use crate::tls::Tls;
use crate::workload::Workload;

pub const ROUNDS: usize = 9;
pub const CONNECTIONS: usize = 4;
/// Until then a JVM is mostly compiling.
const JVM_WARM_UP: Duration = Duration::from_secs(10);

/// Each proxy's CPU seconds for one unit of its workload.
pub fn compare<const N: usize>(entrants: [(&Proxy, &Workload); N]) -> [Samples; N] {
    let mut clients = entrants.map(|(proxy, workload)| proxy.connect(workload, CONNECTIONS));
    for clients in &mut clients {
        clients.run(CONNECTIONS, RUN);
    }
    interleave(ROUNDS, |n| clients[n].cost(CONNECTIONS, entrants[n].0.process()))
}

fn warm_kroxylicious(sink: &Sink, workloads: &[Workload]) -> Proxy {
    let proxy = Proxy::kroxylicious(sink);
    for workload in workloads {
        proxy.connect(workload, CONNECTIONS).run(CONNECTIONS, JVM_WARM_UP / workloads.len() as u32);
    }
    proxy
}

pub fn plaintext() {
    machine::take_one_core();
    let (sink, mix) = (Sink::start(8, 32), [&Workload::mix()[..], &Workload::wide()].concat());
    let kroxylicious = warm_kroxylicious(&sink, &mix);
    let proxies = [
        Proxy::haproxy(&sink, None, LARGE_BUFFERS),
        Proxy::haproxy(&sink, None, SPLICE),
        Proxy::bridge(&sink, None),
        kroxylicious,
    ];
    table(
        "CPU time",
        "Load | HAProxy | HAProxy, splice | Bridge | Kroxylicious | Bridge ÷ HAProxy | Target",
    );
    for (workload, target) in mix.iter().zip([0.7, 0.7].into_iter().chain(std::iter::repeat(1.0))) {
        let [haproxy, spliced, bridge, kroxylicious] =
            compare(proxies.each_ref().map(|p| (p, workload)));
        let (label, judged) = (&workload.label, judge(&bridge, &haproxy, target));
        println!("| {label} | {haproxy} | {spliced} | {bridge} | {kroxylicious} | {judged} |");
    }
}

pub fn tls() {
    machine::take_one_core();
    let (sink, tls) = (Sink::start(1, 1), Tls::new());
    let proxies =
        [Proxy::haproxy(&sink, Some(&tls), LARGE_BUFFERS), Proxy::bridge(&sink, Some(&tls))];
    table("CPU time with TLS", "Load | HAProxy | Bridge | Bridge ÷ HAProxy | Target");
    for (workload, target) in Workload::mix().into_iter().zip([0.9, 0.9, 1.0, 1.0, 1.0]) {
        let [haproxy, bridge] = compare(proxies.each_ref().map(|proxy| (proxy, &workload)));
        println!(
            "| {} | {haproxy} | {bridge} | {} |",
            workload.label,
            judge(&bridge, &haproxy, target)
        );
    }
}

pub fn failover_range() {
    machine::take_one_core();
    let sinks = [Sink::start(1, 1), Sink::start(1, 1)];
    let proxies = [Proxy::bridge(&sinks[0], None), Proxy::bridge_on_pair(&sinks)];
    table("CPU time on the failover range", "Load | One cluster | Two | Two ÷ one | Target");
    for workload in Workload::mix().iter().filter(|w| w.label.starts_with("Produce")) {
        let [one, two] = compare(proxies.each_ref().map(|proxy| (proxy, workload)));
        println!("| {} | {one} | {two} | {} |", workload.label, judge(&two, &one, 1.1));
    }
}

/// All on one core, since waking another takes longer than any proxy does.
pub fn round_trip() {
    machine::take_one_core();
    let [large_produce, large_fetch, .., small] = Workload::mix().map(Workload::one_at_a_time);
    let (sink, workloads) = (Sink::start(1, 1), [small, large_produce, large_fetch]);
    let kroxylicious = warm_kroxylicious(&sink, &workloads);
    let proxies =
        [Proxy::haproxy(&sink, None, LARGE_BUFFERS), Proxy::bridge(&sink, None), kroxylicious];
    proxies.iter().for_each(|proxy| machine::pin(proxy.process().pid(), LOAD_CORE));
    table(
        "Added round trip (µs)",
        "Load | Direct | HAProxy adds | Bridge adds | Kroxylicious adds | Bridge ÷ HAProxy | Target",
    );
    for (workload, target) in workloads.iter().zip([1.2, 1.1, 1.1]) {
        let mut clients = vec![Clients::connect(sink.address, None, workload, 1)];
        clients.extend(proxies.iter().map(|proxy| proxy.connect(workload, 1)));
        let [direct, through @ ..]: [_; 4] = interleave(ROUNDS, |n| clients[n].round_trip());
        let [haproxy, bridge, kroxylicious] = through.map(|time| time.zip(&direct, |a, b| a - b));
        let (label, judged) =
            (workload.label.split(" (").next().unwrap(), judge(&bridge, &haproxy, target));
        println!("| {label} | {direct} | {haproxy} | {bridge} | {kroxylicious} | {judged} |");
    }
}

pub fn judge(own: &Samples, base: &Samples, target: f64) -> String {
    let ratio = own.over(base);
    format!("{} | {}", ratio.with_range(), at_most(ratio.median(), target))
}
