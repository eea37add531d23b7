//! Takes a client that has had no answer yet to its new broker, instead of closing its connection.
//!
//! That holds while it has had no answer but the versions, and at most one request is open, which is
//! ApiVersions or Metadata. The new broker is asked again.
//!
//! franz-go fails its records if a connection ends in order before the first answer, and some load
//! balancers turn a reset into such an end. Replicas switch a moment apart, so a client that one has
//! let go often arrives at another just before that one switches.

use bytes::Bytes;
use kafka_protocol::messages::ApiKey;

use super::Relay;
use super::client::ClientHalf;
use super::timers::Timers;
use super::upstream::UpstreamHalf;
use crate::clock;
use crate::proxy::close_reason::{CloseReason, Peer};
use crate::proxy::connection::reach_broker;
use crate::session::Close;

const LARGEST_KEPT: usize = 16 << 10;

/// Exists while the client has asked only what another broker can be asked again.
#[derive(Default)]
pub(super) struct Redial {
    unanswered: Option<Bytes>,
}

impl ClientHalf {
    pub fn note_request(&mut self, frame: &[u8]) {
        self.redial = self.redial.take().and_then(|Redial { unanswered }| {
            let key = ApiKey::try_from(i16::from_be_bytes(*frame.first_chunk()?)).ok()?;
            let is_repeatable = matches!(key, ApiKey::ApiVersions | ApiKey::Metadata)
                && unanswered.is_none()
                && frame.len() <= LARGEST_KEPT;
            // A slice would keep the whole read buffer.
            is_repeatable.then(|| Redial { unanswered: Some(Bytes::copy_from_slice(frame)) })
        });
    }

    pub fn note_reply(&mut self) {
        self.redial.iter_mut().for_each(|redial| redial.unanswered = None);
    }

    /// To be called before the reader's bytes are discarded.
    pub fn note_close(&mut self, reason: &CloseReason) {
        let has_moved =
            matches!(reason, CloseReason::Session(Close::FailedOver | Close::BrokerChanged));
        self.redial.take_if(|_| !(has_moved && self.socket.reader.is_empty()));
    }
}

impl Relay {
    pub(super) async fn redial(&mut self) {
        self.registration.set_epoch(None);
        let (registration, socket) = (&self.registration, &mut self.client.socket);
        let slot = self.session.slot();
        let reached =
            reach_broker(registration, slot, &mut socket.stream, &mut socket.reader, true);
        let Ok(dialled) = reached.await else {
            // The close goes on, with its first reason.
            self.client.redial = None;
            return;
        };
        let now = clock::instant();
        self.session = self.session.anew(dialled.snapshot.routing.clone());
        self.timers = Timers::after_dial(now, &self.caps, &dialled.link);
        self.upstream = UpstreamHalf::new(dialled, &self.registration);
        (self.client.socket.reading, self.client.described_as) = (true, 0);
        self.refresh(now);
        let unanswered = self.client.redial.as_ref().and_then(|own| own.unanswered.clone());
        if let Some(frame) = unanswered.filter(|_| !self.is_closing()) {
            let step = self.session.request(&frame, None, now);
            self.carry_out(step, frame, Peer::Client, now);
        }
    }
}
