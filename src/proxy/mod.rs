//! The data path: listeners, a task for each connection, and the drain.
//!
//! A client goes from [`server`] through [`connection`], which admits it and finds its broker, to
//! a [`relay`], which moves frames between the two and its session.

mod client_log;
mod close_reason;
mod connection;
mod hints;
mod listeners;
mod login;
mod memory;
mod outbox;
mod reader;
mod registration;
mod registry;
mod relay;
mod server;
mod shared;
mod splice;
mod usage;

#[cfg(test)]
pub(crate) use connection::serve;
pub(crate) use listeners::Listeners;
pub(crate) use server::Server;
pub(crate) use shared::{LookupRequest, ProxyShared, ProxySnapshot};
pub(crate) use usage::{ClientRow, RATE_SAMPLES};
