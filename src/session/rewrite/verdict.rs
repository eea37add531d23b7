//! What each API's rewrite has to do.

use kafka_protocol::protocol::Request;

use super::context::Context;
use crate::kafka::Patch;

pub(super) trait Rewrite:
    Request<Response: Default + PartialEq + Send + Sync + 'static>
{
    /// Maps the request in place, and puts the answers to refused parts in `local`.
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict;

    /// Takes out of a mapped request what has to go as a second one, with its patches.
    fn split(&mut self, _cx: &mut Context) -> Option<(Self, Vec<Patch>)> {
        None
    }

    /// Undoes [`Self::split`] on the broker's responses, before they are mapped.
    fn join(_first: &mut Self::Response, _second: Option<Self::Response>, _cx: &Context) {}

    /// Maps the broker's response in place, and adds what is in `local`.
    fn response(_response: &mut Self::Response, _local: &Self::Response, _cx: &mut Context) {}
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Forward,
    /// Send the client the local response, and the broker nothing.
    Answer,
    /// With acks=0 the broker stays silent; a slot would block every later reply.
    ForwardSilently,
    ForwardAndClose,
    Close,
}

impl Verdict {
    /// An empty list means "all" in some APIs, so a request with nothing left is never forwarded.
    pub fn for_rest<T>(rest: &[T]) -> Self {
        if rest.is_empty() { Self::Answer } else { Self::Forward }
    }
}
