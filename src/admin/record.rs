//! A record as the inspector shows it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::kafka::unpack::Stored;

/// The most that is shown of one key, value or header.
const MAX_SHOWN: usize = 64 << 10;
const MAX_HEADERS_SHOWN: usize = 100;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub cluster: String,
    pub partition: i32,
    pub offset: i64,
    pub timestamp_ms: Option<i64>,
    pub key: Option<Payload>,
    pub headers: Vec<Header>,
    /// How many more it has.
    #[serde(default)]
    pub more_headers: usize,
    /// Nothing for a tombstone.
    pub value: Option<Payload>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    pub name: String,
    pub value: Option<Payload>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Payload {
    pub encoding: Encoding,
    pub data: String,
    /// Beside base64, for what is text but for a few bytes: those as `\xNN`, and `\` as `\\`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub escaped: Option<String>,
    /// The whole payload's, in bytes.
    pub size: usize,
    pub truncated: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Encoding {
    Text,
    Base64,
}

impl Record {
    pub(super) fn new(cluster: &str, partition: i32, stored: &Stored, whole: bool) -> Self {
        let (most, most_headers) =
            if whole { (usize::MAX, usize::MAX) } else { (MAX_SHOWN, MAX_HEADERS_SHOWN) };
        let payload = |bytes| Payload::new(bytes, most);
        let headers = stored.headers.iter().take(most_headers).map(|(name, value)| Header {
            name: String::from_utf8_lossy(&name[..name.len().min(most)]).into(),
            value: value.map(payload),
        });
        Self {
            more_headers: stored.header_count - headers.len(),
            cluster: cluster.into(),
            partition,
            offset: stored.offset,
            timestamp_ms: Some(stored.timestamp_ms).filter(|ms| *ms >= 0),
            key: stored.key.map(payload),
            headers: headers.collect(),
            value: stored.value.map(payload),
        }
    }

    /// About how many bytes it holds.
    pub(super) fn weight(&self) -> usize {
        let of = |payload: &Option<Payload>| {
            payload.as_ref().map_or(0, |p| p.data.len() + p.escaped.as_ref().map_or(0, String::len))
        };
        let headers: usize = self.headers.iter().map(|h| h.name.len() + of(&h.value)).sum();
        of(&self.key) + of(&self.value) + headers
    }
}

impl Payload {
    fn new(bytes: &[u8], most: usize) -> Self {
        let (size, shown) = (bytes.len(), &bytes[..bytes.len().min(most)]);
        // A small integer, or a short Avro value, is valid UTF-8 too.
        let (encoding, data, escaped) =
            match str::from_utf8(bytes).ok().filter(|text| !text.contains(is_odd)) {
                Some(text) => (Encoding::Text, text[..text.floor_char_boundary(most)].into(), None),
                None => (Encoding::Base64, BASE64_STANDARD.encode(shown), escaped(shown)),
            };
        Self { encoding, data, escaped, size, truncated: size > most }
    }
}

fn is_odd(c: char) -> bool {
    c.is_control() && !"\t\r\n".contains(c)
}

/// Nothing if more than a quarter of the bytes are odd.
fn escaped(bytes: &[u8]) -> Option<String> {
    let (mut text, mut odd) = (String::new(), 0);
    let mut mark = |text: &mut String, bytes: &[u8]| {
        odd += bytes.len();
        text.extend(bytes.iter().map(|byte| format!("\\x{byte:02x}")));
    };
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '\\' => text.push_str(r"\\"),
                _ if is_odd(c) => mark(&mut text, c.encode_utf8(&mut [0; 4]).as_bytes()),
                _ => text.push(c),
            }
        }
        mark(&mut text, chunk.invalid());
    }
    (4 * odd <= bytes.len()).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_text_is_cut_between_characters_and_stays_text() {
        let payload = Payload::new("€".repeat(30_000).as_bytes(), MAX_SHOWN);
        assert_eq!(
            (payload.encoding, payload.size, payload.truncated),
            (Encoding::Text, 90_000, true)
        );
        assert_eq!(payload.data, "€".repeat(MAX_SHOWN / 3));
    }

    #[test]
    fn text_with_a_few_odd_bytes_stays_readable() {
        assert_eq!(escaped(b"caf\xe9 \x1b[0m \\x41").unwrap(), r"caf\xe9 \x1b[0m \\x41");
        assert_eq!(escaped(&5_i32.to_be_bytes()), None);
    }
}
