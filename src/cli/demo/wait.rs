//! Waiting for the next step of the demo.

use std::time::{Duration, Instant};

use anyhow::ensure;
use tokio::time::sleep;

/// Only a demo that has gone wrong waits this long.
pub(super) const PATIENCE: Duration = Duration::from_secs(90);

pub(super) async fn until(what: &str, holds: impl Fn() -> bool) -> anyhow::Result<()> {
    let began = Instant::now();
    while !holds() {
        ensure!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}
