//! Hands the PKCS12 library, which reads only DER stores, what else Java reads.

use p12_keystore::Pkcs12Archive;
use p12_keystore::error::Error;
use x509_parser::asn1_rs::{Any, Class, FromBer, Header, Length, Tag, ToDer};

const MAX_DEPTH: usize = 24;
const SEQUENCE: u8 = 0x30;
const OCTETS: u8 = 0x04;
const EXPLICIT: u8 = 0xa0;
/// The id of PKCS7 data, encoded.
const DATA: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01";
/// The id of a bag that holds an encrypted key, encoded.
const KEY_BAG: &[u8] = b"\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x02";

/// BouncyCastle writes BER, also within the part that the checksum covers.
pub(super) fn open(bytes: &[u8], password: &str) -> Result<Pkcs12Archive, Error> {
    let Some(outer) = to_der(bytes, false, 0) else {
        return Pkcs12Archive::from_pkcs12(bytes, password);
    };
    match Pkcs12Archive::from_pkcs12(&outer, password) {
        // The library has checked the checksum by then.
        Err(error @ Error::DerError(_)) => {
            let whole = to_der(bytes, true, 0).and_then(|whole| without_checksum(&whole));
            Pkcs12Archive::from_pkcs12(&whole.ok_or(error)?, password)
        }
        outcome => outcome,
    }
}

/// Decrypts a PKCS8 key under one of PKCS12's ciphers, as a store of that one key.
pub(super) fn decrypt_key(sealed: &[u8], password: &str) -> Result<Vec<u8>, Error> {
    let data = |content: Vec<u8>| {
        let content = element(OCTETS, &[&element(SEQUENCE, &[&content])]);
        element(SEQUENCE, &[DATA, &element(EXPLICIT, &[&content])])
    };
    let bag = element(SEQUENCE, &[KEY_BAG, &element(EXPLICIT, &[sealed])]);
    let store = element(SEQUENCE, &[b"\x02\x01\x03", &data(data(bag))]);
    let key = Pkcs12Archive::from_pkcs12(&store, password)?.keys.pop();
    key.map(|bag| bag.key.as_der().to_vec()).ok_or(Error::InvalidData)
}

fn without_checksum(store: &[u8]) -> Option<Vec<u8>> {
    let fields = Any::from_ber(store).ok()?.1.data;
    let checksum = Any::from_ber(Any::from_ber(fields).ok()?.0).ok()?.0;
    Some(element(SEQUENCE, &[&fields[..fields.len() - checksum.len()]]))
}

/// Writes elements with definite lengths, and strings in one piece. With `is_deep`, also those
/// inside PKCS7 data.
fn to_der(mut ber: &[u8], is_deep: bool, depth: usize) -> Option<Vec<u8>> {
    let (mut der, mut follows_data_id, mut is_of_data) = (Vec::new(), false, false);
    while !ber.is_empty() && depth < MAX_DEPTH {
        let (rest, own) = Any::from_ber(ber).ok()?;
        // Encrypted data is the one string with an implicit tag: it follows its cipher.
        let is_implicit = is_of_data && !follows_data_id && own.class() == Class::ContextSpecific;
        der.extend(match ber[0] {
            tag if !own.header.is_constructed() => element(tag, &[own.data]),
            tag if is_implicit || tag & !0x20 == OCTETS => {
                element(tag & !0x20, &[&pieces(own.data)?])
            }
            EXPLICIT if follows_data_id && is_deep => element(
                EXPLICIT,
                &[&element(OCTETS, &[&to_der(&pieces(own.data)?, true, depth + 1)?])],
            ),
            tag => element(tag, &[&to_der(own.data, is_deep, depth + 1)?]),
        });
        follows_data_id = ber.starts_with(DATA);
        (ber, is_of_data) = (rest, is_of_data || follows_data_id);
    }
    ber.is_empty().then_some(der)
}

/// The content of strings, each of which may be in pieces again.
fn pieces(ber: &[u8]) -> Option<Vec<u8>> {
    let (mut open, mut whole) = (vec![ber], Vec::new());
    while let Some(next) = open.pop() {
        if !next.is_empty() {
            let (rest, piece) = Any::from_ber(next).ok()?;
            open.push(rest);
            if piece.header.is_constructed() {
                open.push(piece.data)
            } else {
                whole.extend(piece.data)
            }
        }
    }
    Some(whole)
}

fn element(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let header = Header::new(Class::Universal, false, Tag::Null, Length::Definite(content.len()));
    [&[tag], &header.to_der_vec().unwrap_or_default()[1..], &content].concat()
}
