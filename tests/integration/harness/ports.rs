//! Free loopback ports that no other test, in this process or another, will take.

use std::fs::{self, File};
use std::net::TcpListener;
use std::sync::atomic::{AtomicU32, Ordering};

use super::process::between_spawns;

/// Below the ports that the kernel hands to outgoing connections.
const POOL: std::ops::Range<u16> = 12_000..32_000;
const BLOCK: u16 = 16;

/// Consecutive ports, reserved until this is dropped.
pub struct Ports {
    first: u16,
    count: u16,
    _locks: Vec<File>,
}

impl Ports {
    pub fn claim(count: u16) -> Self {
        // Moving on through the pool keeps a finished test's clients away from the next test.
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let blocks = count.div_ceil(BLOCK);
        let starts = u32::from((POOL.end - POOL.start) / BLOCK - blocks);
        let attempt = |_| {
            let turn = NEXT.fetch_add(blocks.into(), Ordering::Relaxed);
            let block = (std::process::id() % starts * 101 + turn) % starts;
            let first = POOL.start + block as u16 * BLOCK;
            let locks = (0..blocks).map(|n| lock(first + n * BLOCK)).collect::<Option<_>>()?;
            // A child that starts meanwhile would hold the port with its copy of the listener.
            let free = between_spawns(|| {
                (first..first + count).all(|p| TcpListener::bind(("127.0.0.1", p)).is_ok())
            });
            free.then_some(Self { first, count, _locks: locks })
        };
        (0..starts).find_map(attempt).expect("no free ports")
    }

    /// Waits for its turn on the product's default ports, and keeps it until the file is dropped.
    pub fn lock_defaults() -> File {
        super::eventually_some("the default ports are free", || lock(4000))
    }

    pub fn port(&self, index: u16) -> u16 {
        assert!(index < self.count, "only {} ports were claimed", self.count);
        self.first + index
    }

    pub fn address(&self, index: u16) -> String {
        format!("127.0.0.1:{}", self.port(index))
    }
}

fn lock(block: u16) -> Option<File> {
    let dir = std::env::temp_dir().join("hermes-bridge-test-ports");
    fs::create_dir_all(&dir).unwrap();
    let file = File::create(dir.join(block.to_string())).ok()?;
    file.try_lock().is_ok().then_some(file)
}
