//! The two cores, and the one thread on which the generator and the sink run.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

use crate::harness::Run;

pub const LOAD_CORE: &str = "0";
pub const PROXY_CORE: &str = "1";
const BOTH_CORES: &str = "0,1";

pub static LOAD: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

pub fn pin(pid: u32, cores: &str) {
    let mut taskset = Command::new("taskset");
    taskset.args(["--all-tasks", "--pid", "--cpu-list", cores, &pid.to_string()]).run().ok();
}

/// Keeps this program, and what it starts from now on, to the load's core.
pub fn take_one_core() {
    pin(std::process::id(), LOAD_CORE);
}

pub fn take_both_cores() {
    pin(std::process::id(), BOTH_CORES);
}

/// A connection takes two descriptors in a proxy, and two here.
pub fn most_connections() -> usize {
    let open_files = rlimit::increase_nofile_limit(u64::MAX).unwrap() as usize;
    (open_files.saturating_sub(400) / 2).min(10_000)
}

pub fn describe() -> String {
    let cpus = fs::read_to_string("/proc/cpuinfo").unwrap();
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split(": ").nth(1));
    let haproxy = Command::new("haproxy").arg("-v").run().ok();
    format!(
        "{} cores of {}, Linux {} with {}, HAProxy {}, load average {}",
        std::thread::available_parallelism().unwrap(),
        model.unwrap_or("an unnamed CPU"),
        fs::read_to_string("/proc/sys/kernel/osrelease").unwrap().trim(),
        fs::read_to_string("/proc/sys/net/ipv4/tcp_congestion_control").unwrap().trim(),
        haproxy.split(' ').nth(2).unwrap(),
        fs::read_to_string("/proc/loadavg").unwrap().split(' ').next().unwrap(),
    )
}
