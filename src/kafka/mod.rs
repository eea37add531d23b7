//! Kafka's wire format: frames, headers, the table of supported APIs and batch headers.

mod apis;
pub(crate) mod batch;
mod convert;
mod cursor;
mod frame;
mod layout;
pub(crate) mod membership;
mod message;
pub(crate) mod records;
mod shape;
pub(crate) mod unpack;

pub(crate) use apis::{APIS, Api};
pub(crate) use convert::id_in_name;
pub(crate) use cursor::Malformed;
pub(crate) use frame::{Frame, Patch};
pub(crate) use layout::{Carrier, RecordsLayout};
pub(crate) use message::{
    MAX_REQUEST_ELEMENTS, RequestHead, codec_version, correlation_id, decode_request,
    decode_response, encode_request, encode_response, encode_response_to,
};
