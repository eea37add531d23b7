//! Keeps each cluster's catalog up to date.

mod sync;

pub(super) use sync::{await_partitions, refresh, refresh_configs, run, sync};
