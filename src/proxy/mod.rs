//! The data path: listeners, a task for each connection, and the drain.
//!
//! A client goes from [`server`] through [`connection`], which admits it and finds its broker, to
//! a [`relay`], which moves frames between the two and its session.

mod connection;
mod ending;
mod hints;
mod hub;
mod journal;
mod listeners;
mod memory;
mod outbox;
mod reader;
mod relay;
mod seats;
mod server;

pub(crate) use hub::{Ask, Hub, Snapshot};
pub(crate) use listeners::Listeners;
pub(crate) use server::Server;
