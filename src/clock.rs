//! The time, as it is handed to the modules that read no clock.

use std::time::Instant;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Now {
    /// For every timer.
    pub instant: Instant,
    /// Seconds since 1970, for what is stored or shown. It may jump.
    pub unix: u64,
}
