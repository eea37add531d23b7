//! Tests that drive the real binary: one test program, with a file per feature.
//!
//! `cargo test` runs those that need nothing installed. `tests/run` also runs the ignored ones,
//! which need real Kafka and real clients.

mod basics;
mod clients;
mod config_files;
mod failover;
mod harness;
mod limits;
mod memory;
mod model;
mod moves;
mod operate;
mod pipelines;
mod protocol;
mod quotas;
mod reload;
mod security;
mod shutdown;
mod stored;
mod topics;
