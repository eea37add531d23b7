//! Does over the bridge's own connections what a connection's broker cannot do for it.

pub(super) mod offsets;
mod reads;

pub(super) use reads::{fetch, watch};
