//! A connection's broker half.

use super::Dialled;
use super::socket::Socket;
use crate::kafka::Frame;
use crate::net::{self, Dialler};
use crate::proxy::close_reason::{CloseReason, Peer, is_hang_up};
use crate::proxy::reader::{FrameReader, ReadError};
use crate::proxy::registration::Registration;
use crate::routing::BrokerAddr;

pub(super) struct UpstreamHalf {
    pub socket: Socket,
    pub address: BrokerAddr,
    /// A request that a quota keeps from the broker.
    pub delayed: Option<Frame>,
}

impl UpstreamHalf {
    pub fn new(Dialled { link, address, .. }: Dialled, registration: &Registration) -> Self {
        let reader = FrameReader::new(registration.proxy.budget.responses.clone());
        Self { socket: Socket::new(link.stream, reader), address, delayed: None }
    }

    pub fn has_unsent_requests(&self) -> bool {
        self.socket.reading && (!self.socket.outbox.is_empty() || self.delayed.is_some())
    }

    pub fn explain(&self, error: ReadError, dialler: &Dialler) -> CloseReason {
        match error {
            ReadError::Ended => CloseReason::HungUp(Peer::Broker),
            ReadError::Io(error) if is_hang_up(&error) => CloseReason::HungUp(Peer::Broker),
            ReadError::Io(error) => dialler.explain(&self.address, error).into(),
            ReadError::TooLarge { prefix, .. }
                if net::detect_wrong_protocol(prefix).is_some() || prefix[0] >= 0x80 =>
            {
                dialler.explain_length(&self.address, prefix).into()
            }
            ReadError::TooLarge { prefix, .. } => {
                CloseReason::ResponseTooLarge { size: u32::from_be_bytes(prefix) }
            }
        }
    }
}
