//! Headers, and the checked way between frames and typed messages.

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use uuid::Uuid;

use super::apis::Api;
use super::convert;
use super::cursor::{Cursor, Malformed};
use super::frame::{Builder, Frame, Patch};
use super::shape::Shape;

/// The most topics, partitions, groups and the like that one request may name in all.
pub(crate) const MAX_REQUEST_ELEMENTS: usize = 100_000;
/// The same for a response, which may list a whole cluster.
const MAX_RESPONSE_ELEMENTS: usize = 2_000_000;

/// The part of a request's header that is the same for every API.
#[derive(Clone, Copy)]
pub(crate) struct RequestHead<'a> {
    pub key: i16,
    pub version: i16,
    pub correlation_id: i32,
    pub client_id: &'a str,
}

impl<'a> RequestHead<'a> {
    pub fn parse(frame: &'a [u8]) -> Result<Self, Malformed> {
        let mut input = Cursor(frame);
        Ok(Self {
            key: input.i16()?,
            version: input.i16()?,
            correlation_id: input.i32()?,
            client_id: str::from_utf8(input.string()?).map_err(Malformed::codec)?,
        })
    }
}

pub(crate) fn correlation_id(response: &[u8]) -> Result<i32, Malformed> {
    Cursor(response).i32()
}

/// Decodes the request in `frame`. Also returns the bytes that its fields are slices of.
pub(crate) fn decode_request<R: Request>(
    frame: &Bytes,
    head: RequestHead,
) -> Result<(R, Bytes), Malformed> {
    let body = body(frame, 10 + head.client_id.len(), R::header_version(head.version) >= 2)?;
    decode::<R, _>(head.version, Api::request_shape, body, MAX_REQUEST_ELEMENTS)
}

/// Decodes the response in `frame`. Also returns the bytes that its fields are slices of.
pub(crate) fn decode_response<R: Request>(
    frame: &Bytes,
    version: i16,
) -> Result<(R::Response, Bytes), Malformed> {
    let body = body(frame, 4, R::Response::header_version(version) >= 1)?;
    decode::<R, _>(version, Api::response_shape, body, MAX_RESPONSE_ELEMENTS)
}

/// The nearest version that the codec has. It has some responses without their requests.
pub(crate) fn codec_version<M: Request>(version: i16) -> i16 {
    version.clamp(M::VERSIONS.min, M::VERSIONS.max)
}

fn decode<R: Request, M: Decodable>(
    version: i16,
    shape: impl FnOnce(&Api, i16) -> Option<&Shape>,
    body: Bytes,
    max_elements: usize,
) -> Result<(M, Bytes), Malformed> {
    let key = R::KEY;
    let known = Api::find(key).and_then(|api| Some((api.name, shape(api, version)?)));
    let (api, shape) = known.ok_or(Malformed::Unsupported { key, version })?;
    let decoded = shape.check(body, max_elements).and_then(|body| {
        let body = if shape.differs { convert::to_codec(shape, &body)?.into() } else { body };
        let decoded = M::decode(&mut body.clone(), codec_version::<R>(version));
        Ok((decoded.map_err(Malformed::codec)?, body))
    });
    decoded.map_err(|cause| Malformed::Within { api, version, cause: cause.into() })
}

fn body(frame: &Bytes, header_len: usize, header_tags: bool) -> Result<Bytes, Malformed> {
    let mut body = frame.clone();
    body.advance(body_start(frame, header_len, header_tags)?);
    Ok(body)
}

pub(super) fn body_start(
    frame: &[u8],
    header_len: usize,
    header_tags: bool,
) -> Result<usize, Malformed> {
    let mut input = Cursor(frame);
    input.take(header_len)?;
    for _ in 0..if header_tags { input.size()? } else { 0 } {
        let (_tag, len) = (input.size()?, input.size()?);
        input.take(len)?;
    }
    Ok(frame.len() - input.0.len())
}

/// Encodes a request, sharing the records that it holds as slices of `source`.
pub(crate) fn encode_request<R: Request>(
    request: &R,
    head: RequestHead,
    source: &Bytes,
    patches: &[Patch],
) -> Result<Frame, Malformed> {
    let mut out = Builder::new(std::slice::from_ref(source), patches);
    out.put_i16(R::KEY);
    out.put_i16(head.version);
    out.put_i32(head.correlation_id);
    out.put_i16(head.client_id.len() as i16);
    out.put_slice(head.client_id.as_bytes());
    if R::header_version(head.version) >= 2 {
        out.put_u8(0);
    }
    put_body::<R>(&mut out, request, head.version, Api::request_shape, &|_| Uuid::nil())?;
    Ok(out.finish())
}

/// Encodes a response in any version that is offered. `id_of` gives the id for a topic's name.
pub(crate) fn encode_response_to<R: Request>(
    response: &R::Response,
    version: i16,
    correlation_id: i32,
    sources: &[Bytes],
    patches: &[Patch],
    id_of: &dyn Fn(&str) -> Uuid,
) -> Result<Frame, Malformed> {
    let mut out = response_head::<R::Response>(version, correlation_id, sources, patches);
    put_body::<R>(&mut out, response, version, Api::response_shape, id_of)?;
    Ok(out.finish())
}

fn put_body<R: Request>(
    out: &mut Builder,
    message: &impl Encodable,
    version: i16,
    shape: impl FnOnce(&Api, i16) -> Option<&Shape>,
    id_of: &dyn Fn(&str) -> Uuid,
) -> Result<(), Malformed> {
    let known = codec_version::<R>(version);
    let shape = (known != version).then(|| shape(Api::find(R::KEY)?, version)).flatten();
    let Some(shape) = shape.filter(|shape| shape.differs) else {
        return message.encode(out, known).map_err(Malformed::codec);
    };
    let mut body = Vec::new();
    message.encode(&mut body, known).map_err(Malformed::codec)?;
    out.put_slice(&convert::to_wire(shape, &body, id_of)?);
    Ok(())
}

fn response_head<'a, M: HeaderVersion>(
    version: i16,
    correlation_id: i32,
    sources: &'a [Bytes],
    patches: &'a [Patch],
) -> Builder<'a> {
    let mut out = Builder::new(sources, patches);
    out.put_i32(correlation_id);
    if M::header_version(version) >= 1 {
        out.put_u8(0);
    }
    out
}

/// Encodes a response in a version that the codec has, sharing the records that it holds as slices
/// of `sources`.
pub(crate) fn encode_response<M: Encodable + HeaderVersion>(
    response: &M,
    version: i16,
    correlation_id: i32,
    sources: &[Bytes],
    patches: &[Patch],
) -> Result<Frame, Malformed> {
    let mut out = response_head::<M>(version, correlation_id, sources, patches);
    response.encode(&mut out, version).map_err(Malformed::codec)?;
    Ok(out.finish())
}
