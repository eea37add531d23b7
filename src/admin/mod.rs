//! The admin port: metrics, health, the API and the status page.

mod api;
mod assets;
pub(crate) mod diagnose;
mod error;

mod guard;
pub(crate) mod inspect;
mod record;
mod scan;
mod search;
mod server;
pub(crate) mod token;
pub(crate) mod traffic;

pub(crate) use record::{Encoding, Payload, Record};
pub(crate) use server::Port;
