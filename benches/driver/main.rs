//! The benchmark and the soak. `benches/run` starts it, and it prints Markdown tables.

#[path = "../../tests/integration/harness/mod.rs"]
mod harness;

mod cost;
mod failover;
mod generator;
mod idle;
mod input;
mod kafka;
mod lag;
mod machine;
mod memory;
mod moves;
mod overload;
mod proxies;
mod quota;
mod report;
mod scale;
mod sink;
mod soak;
mod tls;
mod unified;
mod workload;

use std::process::ExitCode;
use std::time::Instant;

const PARTS: [(&str, fn()); 17] = [
    ("cpu", cost::plaintext),
    ("tls", cost::tls),
    ("pair", cost::failover_range),
    ("latency", cost::round_trip),
    ("scale", scale::run),
    ("memory", memory::run),
    ("kafka", kafka::run),
    ("idle", idle::run),
    ("quota", quota::run),
    ("shared-quota", quota::across_replicas),
    ("lag", lag::run),
    ("overload", overload::run),
    ("failover", failover::run),
    ("side-reads", unified::side_reads),
    ("read-gap", unified::read_gap),
    ("move", moves::run),
    ("soak", soak::run),
];

fn main() -> ExitCode {
    let asked: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let names = PARTS.map(|(name, _)| name);
    if let Some(unknown) = asked.iter().find(|arg| !names.contains(&arg.as_str())) {
        eprintln!("there is no part {unknown:?}; choose from {}", names.join(", "));
        return ExitCode::FAILURE;
    }
    println!("{}", machine::describe());
    for (name, part) in PARTS {
        if asked.iter().any(|arg| arg == name) || (asked.is_empty() && name != "soak") {
            let start = Instant::now();
            part();
            eprintln!("({name} took {} s)", start.elapsed().as_secs());
        }
    }
    ExitCode::SUCCESS
}
