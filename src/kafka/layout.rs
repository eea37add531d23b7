//! Finds the records in a frame of which only the start has come.

use kafka_protocol::messages::ApiKey;

use super::apis::Api;
use super::batch::announced_len;
use super::message::{RequestHead, body_start};
use super::shape::Shape;

/// The frames that carry many records.
#[derive(Clone, Copy)]
pub(crate) enum Carrier {
    /// If it is a Produce.
    Request,
    FetchResponse {
        version: i16,
    },
}

pub(crate) struct RecordsLayout {
    shape: &'static Shape,
    body: usize,
    /// Each search begins at the frame's start. This bounds the elements that they pass in all.
    elements: usize,
}

impl RecordsLayout {
    /// `start` begins after the frame's length, here and below.
    pub fn of(carrier: Carrier, start: &[u8], frame_len: usize) -> Option<Self> {
        let (shape, header_len) = match carrier {
            Carrier::Request => {
                let head = RequestHead::parse(start)
                    .ok()
                    .filter(|head| head.key == ApiKey::Produce as i16)?;
                (Api::find(head.key)?.request_shape(head.version)?, 10 + head.client_id.len())
            }
            Carrier::FetchResponse { version } => {
                (Api::find(ApiKey::Fetch as i16)?.response_shape(version)?, 4)
            }
        };
        let body = body_start(start, header_len, shape.flexible).ok()?;
        Some(Self { shape, body, elements: frame_len / 256 })
    }

    /// If `start` ends among a batch's records, past its header: where those end.
    pub fn end_of_open_batch(&mut self, start: &[u8]) -> Option<usize> {
        let body = &start[self.body..];
        let field = self.shape.open_field(body, &mut self.elements)?;
        let mut end = field.start;
        while end < body.len() {
            self.elements = self.elements.checked_sub(1)?;
            end += announced_len(&body[end..])?;
        }
        Some(self.body + end.min(field.end)).filter(|end| *end > start.len())
    }

    /// Whether the records of the whole frame will be passed on as slices of it, and never copied.
    pub fn is_decoded_in_place(&self, frame: &[u8]) -> bool {
        self.shape.is_decoded_in_place(&frame[self.body..])
    }
}
