//! Where a connection leads: port ranges, and the brokers' ports within them.

mod address;

mod ports;
mod range;

pub(crate) use address::{Broker, BrokerAddr, ConnectionId};

pub(crate) use ports::PortMap;
pub(crate) use range::{Endpoints, PortRange, Range};
