//! One request and its response, on a connection with nothing else in flight.

use std::io;

use bytes::Bytes;
use kafka_protocol::protocol::Request;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::buffers::OwnResponse;
use super::error::{Fault, Kind};
use super::stream::Stream;
use super::tls_failure;
use crate::kafka::{self, Malformed, RequestHead};

const CLIENT_ID: &str = "hermes-bridge";
/// Kafka's own default limit on a frame.
const MAX_RESPONSE: u32 = 100 << 20;
const POOLED_FROM: usize = 64 << 10;

/// Sends the request and returns the response's frame, without its length.
pub(super) async fn exchange<R: Request>(
    stream: &mut Stream,
    request: &R,
    version: i16,
    correlation_id: i32,
) -> Result<Bytes, Fault> {
    let head = RequestHead { key: R::KEY, version, correlation_id, client_id: CLIENT_ID };
    let frame = kafka::encode_request(request, head, &Bytes::new(), &[]).map_err(|error| {
        Kind::Protocol.because(format!("the broker is too old for this request ({error})"))
    })?;
    // A broker that refuses a certificate under TLS 1.3 has sent its alert and left. The write
    // then fails, but only the read says why.
    let written = write(stream, &frame.to_vec()).await;
    let len = stream.read_u32().await.map_err(broken)?;
    written.map_err(broken)?;
    if !(4..=MAX_RESPONSE).contains(&len) {
        return Err(bad_length(len.to_be_bytes()));
    }
    let response = read_frame(stream, len as usize).await.map_err(broken)?;
    if kafka::correlation_id(&response).map_err(malformed)? != correlation_id {
        let text = "the reply belongs to another request; check that this is a Kafka broker";
        return Err(Kind::Protocol.because(text));
    }
    Ok(response)
}

/// A new mapping takes memory as the bytes arrive, not for the length that is claimed.
async fn read_frame(stream: &mut Stream, len: usize) -> io::Result<Bytes> {
    if len < POOLED_FROM {
        let mut frame = vec![0; len];
        return stream.read_exact(&mut frame).await.map(|_| frame.into());
    }
    let mut frame = OwnResponse::new(len)?;
    stream.read_exact(frame.room()).await.map(|_| Bytes::from_owner(frame))
}

pub(super) async fn call<R: Request>(
    stream: &mut Stream,
    request: &R,
    version: i16,
    correlation_id: i32,
) -> Result<R::Response, Fault> {
    let frame = exchange(stream, request, version, correlation_id).await?;
    Ok(kafka::decode_response::<R>(&frame, version).map_err(malformed)?.0)
}

async fn write(stream: &mut Stream, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes).await?;
    stream.flush().await
}

fn malformed(error: Malformed) -> Fault {
    let text = format!("the reply cannot be read ({error}); check that this is a Kafka broker");
    Kind::Protocol.because(text)
}

pub(super) fn broken(error: io::Error) -> Fault {
    tls_failure::BROKER.explain(&error, None).unwrap_or_else(|| {
        Kind::HungUp.because(match error.kind() {
            io::ErrorKind::UnexpectedEof => "the broker closed the connection".into(),
            _ => format!("the connection to the broker broke ({error})"),
        })
    })
}

/// What it means that a broker's reply starts with these bytes instead of a length.
pub(super) fn bad_length(first: [u8; 4]) -> Fault {
    match &first {
        [0x15 | 0x16, 0x03, ..] => Kind::Tls.because(
            "the broker's port demands TLS, but the bridge speaks plaintext; add `[clusters.tls]`, \
             or use the broker's plaintext port",
        ),
        b"HTTP" => Kind::Protocol
            .because("this port speaks HTTP, not Kafka; check the port in `bootstrap_servers`"),
        _ => Kind::Protocol.because(format!(
            "the reply claims a length of {} bytes; check that this is a Kafka broker's port",
            u32::from_be_bytes(first)
        )),
    }
}
