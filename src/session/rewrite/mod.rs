//! What happens to each API's requests and responses, in a file per family.
//!
//! A request is decoded, has its names mapped and its refused parts moved into a *local* response,
//! and is encoded again. The broker's response is mapped back and merged with the local one.

mod classic;
mod cluster;
mod configs;
mod context;
mod creation;

mod fetch;
mod fetch_session;
mod groups;
mod handshake;
mod heartbeat;
mod ids;
mod members;
mod messages;
mod metadata;
mod nodes;
mod offsets;
mod partitions;
mod produce;
mod segments;
mod share;
mod share_offsets;
mod side;
mod starts;
mod subscriptions;
mod topics;
mod transactions;
mod twins;
mod verdict;

use std::any::Any;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use context::RequestState;
pub(crate) use context::Software;
pub(super) use context::{Context, SessionState};
pub(crate) use handshake::answer_versions;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Encodable, Request};

use self::verdict::{Rewrite, Verdict};
use super::close::Close;
use super::lookup::Lookup;
use crate::kafka::{self, Api, Frame, Malformed, RequestHead};
use crate::view::RangeView;

/// About how many times its size on the wire a message takes once decoded, at worst.
const DECODED_GROWTH: usize = 32;

#[allow(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub(super) enum Outcome {
    Forward(Frame, Option<Instant>, Option<Sent>),
    Answer(Frame, Option<Instant>),
    Wait(Box<Lookup>),
    Close(Option<Frame>, Option<Instant>, Close),
}

/// A reply and its earliest time, unless a look-up has to come first.
type Finished = Result<(Frame, Option<Instant>), Box<Lookup>>;

/// A request that the broker has yet to answer.
pub(super) struct Sent {
    pub api: &'static Api,
    pub version: i16,
    pub correlation_id: i32,
    pub at: Instant,
    /// A response is mapped with the names that its request used.
    pub view: Arc<RangeView>,
    pub held: usize,
    /// For a request that went as two: the first response, or no bytes until it has come.
    pub first_half: Option<Bytes>,
    request: RequestState,
    local: Option<Box<dyn Any + Send + Sync>>,
    finish: fn(&Sent, &Bytes, Context) -> Result<Finished, Malformed>,
}

impl Sent {
    pub fn upstream_version(&self) -> i16 {
        self.request.upstream_version
    }
    /// If not, a name may have been cut before the broker handled the request.
    pub fn is_under_lease(&self, now: Instant) -> bool {
        let has_held = |is_continuous| {
            self.view.routing.leases.has_held(self.view.cluster, is_continuous, self.at, now)
        };
        self.request.lease.is_none_or(has_held)
    }
    pub fn finish(&self, frame: &Bytes, cx: Context) -> Result<Finished, Malformed> {
        (self.finish)(self, frame, cx)
    }
}

macro_rules! dispatch {
    ($($request:ident)*) => {
        pub(super) fn request(frame: &Bytes, head: RequestHead, cx: Context) -> Result<Outcome, Close> {
            let RequestHead { key, version, .. } = head;
            if !cx.view.versions(cx.api).contains(&version) {
                let answer = handshake::downgrade(cx.api, head.correlation_id, version);
                let answer = answer.ok_or_else(|| not_offered(cx.api, version))?;
                return answer.map(|frame| Outcome::Answer(frame, None)).map_err(Close::BadRequest);
            }
            match key {
                $($request::KEY => start::<$request>(frame, head, cx).map_err(Close::BadRequest),)*
                _ => Err(Close::NotOffered { key, version }),
            }
        }
    };
}

dispatch! {
    ProduceRequest FetchRequest MetadataRequest
    ApiVersionsRequest SaslHandshakeRequest SaslAuthenticateRequest
    DescribeClusterRequest FindCoordinatorRequest
    ListOffsetsRequest OffsetForLeaderEpochRequest DeleteRecordsRequest DescribeProducersRequest
    ListPartitionReassignmentsRequest
    OffsetCommitRequest OffsetFetchRequest OffsetDeleteRequest
    JoinGroupRequest SyncGroupRequest HeartbeatRequest LeaveGroupRequest DescribeGroupsRequest
    ListGroupsRequest DeleteGroupsRequest ConsumerGroupDescribeRequest ShareGroupDescribeRequest
    ConsumerGroupHeartbeatRequest ShareGroupHeartbeatRequest
    ShareFetchRequest ShareAcknowledgeRequest DescribeShareGroupOffsetsRequest
    AlterShareGroupOffsetsRequest DeleteShareGroupOffsetsRequest
    CreateTopicsRequest CreatePartitionsRequest DeleteTopicsRequest
    DescribeConfigsRequest AlterConfigsRequest IncrementalAlterConfigsRequest
    ListConfigResourcesRequest
    InitProducerIdRequest AddPartitionsToTxnRequest AddOffsetsToTxnRequest EndTxnRequest
    TxnOffsetCommitRequest DescribeTransactionsRequest ListTransactionsRequest
}

fn not_offered(api: &'static Api, version: i16) -> Close {
    let has_records = matches!(api.key, ApiKey::Produce | ApiKey::Fetch | ApiKey::ListOffsets);
    match has_records && (0..*api.versions.start()).contains(&version) {
        true => Close::OldRecordFormat { api: api.name, version },
        false => Close::NotOffered { key: api.key as i16, version },
    }
}

fn encode_reply<R: Request>(
    response: &R::Response,
    correlation_id: i32,
    sources: &[Bytes],
    cx: &Context,
) -> Result<Frame, Malformed> {
    let id_of = |name: &str| topics::shown_id(cx, name);
    kafka::encode_response_to::<R>(
        response,
        cx.version,
        correlation_id,
        sources,
        &cx.patches,
        &id_of,
    )
}

fn start<R: Rewrite>(
    frame: &Bytes,
    head: RequestHead,
    mut cx: Context,
) -> Result<Outcome, Malformed> {
    let (mut request, source) = kafka::decode_request::<R>(frame, head)?;
    let mut local = R::Response::default();
    cx.request.correlation_id = head.correlation_id;
    let known_version = kafka::codec_version::<R>(head.version);
    if head.version < known_version || cx.api.has_ids_for_names(head.version) {
        cx.request.upstream_version = known_version;
    }
    let verdict = request.request(&mut cx, &mut local);
    if let Some(lookup) = cx.take_lookup() {
        return Ok(Outcome::Wait(lookup));
    }
    let RequestHead { version, correlation_id, .. } = head;
    let upstream = RequestHead { version: cx.request.upstream_version, ..head };
    let second = request.split(&mut cx);
    let encode = || {
        let mut frame = kafka::encode_request(&request, upstream, &source, &cx.patches)?;
        if let Some((request, patches)) = &second {
            frame.append(kafka::encode_request(request, upstream, &source, patches)?);
        }
        Ok(frame)
    };
    Ok(match verdict {
        Verdict::Answer => {
            let frame = encode_reply::<R>(&local, correlation_id, &cx.side_records, &cx)?;
            Outcome::Answer(frame, cx.not_before)
        }
        Verdict::Close => Outcome::Close(None, None, Close::RefusedUnacknowledged),
        Verdict::ForwardAndClose => {
            Outcome::Close(Some(encode()?), cx.not_before, Close::RefusedUnacknowledged)
        }
        Verdict::ForwardSilently => Outcome::Forward(encode()?, cx.not_before, None),
        Verdict::Forward => {
            let frame = encode()?;
            let local = (local != R::Response::default()).then_some(local);
            let held = local.as_ref().and_then(|local| local.compute_size(known_version).ok());
            let sent = Sent {
                api: cx.api,
                version,
                correlation_id,
                at: cx.now,
                view: cx.view.clone(),
                held: held.unwrap_or(0) * DECODED_GROWTH + cx.request.held(),
                first_half: second.is_some().then(Bytes::new),
                request: cx.request,
                local: local.map(|local| Box::new(local) as _),
                finish: finish::<R>,
            };
            Outcome::Forward(frame, cx.not_before, Some(sent))
        }
    })
}

fn finish<R: Rewrite>(sent: &Sent, frame: &Bytes, mut cx: Context) -> Result<Finished, Malformed> {
    if let Some(answer) =
        handshake::broker_downgrade(sent.api, sent.correlation_id, sent.version, frame)
    {
        return Ok(Ok((answer?, None)));
    }
    let decode = |frame| kafka::decode_response::<R>(frame, sent.request.upstream_version);
    let (mut response, source) = decode(sent.first_half.as_ref().unwrap_or(frame))?;
    let second = sent.first_half.as_ref().map(|_| decode(frame)).transpose()?;
    let nothing = R::Response::default();
    let local = sent.local.as_ref().and_then(|local| local.downcast_ref());
    cx.request = sent.request.clone();
    R::join(&mut response, second.map(|(second, _)| second), &cx);
    R::response(&mut response, local.unwrap_or(&nothing), &mut cx);
    if let Some(lookup) = cx.take_lookup() {
        return Ok(Err(lookup));
    }
    let frame = encode_reply::<R>(&response, sent.correlation_id, &[source], &cx)?;
    Ok(Ok((frame, cx.not_before)))
}
