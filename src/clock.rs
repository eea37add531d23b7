//! The time. The I/O modules read it here, and hand it to the others.

use std::time::{Duration, Instant, SystemTime};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Now {
    pub instant: Instant,
    /// Seconds since 1970. It can jump, and replicas' differ.
    pub unix: u64,
}

pub(crate) fn now() -> Now {
    Now { instant: instant(), unix: since_1970().as_secs() }
}

/// Tests can run in tokio's virtual time.
pub(crate) fn instant() -> Instant {
    if cfg!(test) { tokio::time::Instant::now().into_std() } else { Instant::now() }
}

pub(crate) fn unix_millis() -> i64 {
    since_1970().as_millis() as i64
}

#[cfg(test)]
thread_local! {
    /// An instant, and what the simulated wall clock shows then.
    pub(crate) static SIMULATED: std::cell::Cell<Option<(Instant, Duration)>> = Default::default();
}

fn since_1970() -> Duration {
    #[cfg(test)]
    if let Some((start, shown)) = SIMULATED.get() {
        return shown + (instant() - start);
    }
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
