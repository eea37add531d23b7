//! What every test shares: clusters, the bridge and clients. Everything blocks, and panics with a
//! message when it fails or when [`PATIENCE`] runs out.
//!
//! ```ignore
//! let kafka = Kafka::shared();
//! let bridge = Bridge::on(kafka.bootstrap()).isolated().config("limits.retention = '1h'").start();
//! kafka.create_topic(&bridge.real("orders"), 3);
//! rd::produce(&bridge.bootstrap(Producer), "snc.acme.orders", &numbered("a", 10));
//! assert_eq!(rd::read_all(&kafka.bootstrap(), &bridge.real("orders")).len(), 10);
//! ```
// The benchmark includes this module too, and each of the two uses only a part of it.
#![allow(dead_code, unused_imports)]

mod bridge;
mod connect;
mod fake;
mod footprint;
mod http;
mod kafka;
mod load;
mod ports;
mod process;
mod programs;
pub mod rd;
mod reader;
pub mod requests;
mod stage;
mod storage;
mod turn;
mod wait;
mod wire;

pub use bridge::Range::{Consumer1, Consumer2, Producer, Unified};
pub use bridge::{Bridge, Range, hermes_bridge};
pub use fake::{FakeBroker, Reply};
pub use http::http;
pub use kafka::Kafka;
pub use load::{Load, numbered};
pub use ports::Ports;
pub use process::{Output, Process, Run, scratch_dir, unique};
pub use programs::{Client, Release, cache_dir};
pub use reader::Reader;
pub use stage::{INCIDENTS, ORDERS, Stage, assert_no_leak};
pub use turn::Turn;
pub use wait::{PATIENCE, eventually, eventually_some, within};
pub use wire::{Wire, decode};
