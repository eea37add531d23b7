//! `hermes-bridge` gives your own Kafka the face of ServiceNow's Hermes service.
//!
//! The library exists for the binary and its tests, and has no stable API. A module imports only
//! those listed above it.

// No sockets, files or clock.

mod clock;

mod kafka;

mod login;
mod topics;

mod routing;

mod policy;

mod throttle;

mod producer;

mod failover;

mod repoint;

mod unified;

mod lag;
mod replicas;

mod view;

mod session;

// I/O.

mod disk;

mod config;

mod metrics;

mod net;

mod client;

mod proxy;

mod control;

mod admin;

mod cli;

#[cfg(test)]
mod simulator;

pub use cli::main;
