//! Where a connection leads: port ranges, and the brokers' ports within them.

mod address;

mod endpoints;
mod ports;
mod range;

pub(crate) use address::{Broker, BrokerAddr, ConnectionId};
pub(crate) use endpoints::{Endpoints, Sni};
pub(crate) use ports::PortMap;
pub(crate) use range::{PortRange, Range};
