//! Users, and their passwords as salted hashes.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;

use aws_lc_rs::{constant_time, digest, hmac, pbkdf2};
use base64::prelude::{BASE64_STANDARD, Engine};

/// Every client hashes this often for each connection, and Kafka's own range is 4,096 to 16,384.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(8192).unwrap();
const ITERATION_RANGE: std::ops::RangeInclusive<u32> = 4096..=100_000;
const SALT_LEN: usize = 16;
pub(super) const MAX_NAME_LEN: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Hash {
    Sha256,
    Sha512,
}

impl Hash {
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];

    fn name(self) -> &'static str {
        ["SCRAM-SHA-256", "SCRAM-SHA-512"][self as usize]
    }

    fn hmac_algorithm(self) -> hmac::Algorithm {
        [hmac::HMAC_SHA256, hmac::HMAC_SHA512][self as usize]
    }

    fn len(self) -> usize {
        self.hmac_algorithm().digest_algorithm().output_len()
    }

    pub(super) fn hmac(self, key: &[u8], text: &[u8]) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.hmac_algorithm(), key), text).as_ref().into()
    }

    fn digest(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.hmac_algorithm().digest_algorithm(), bytes).as_ref().into()
    }
}

/// What SCRAM stores of a password. Its text form is that of RFC 5803.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Verifier {
    pub(super) hash: Hash,
    pub(super) iterations: NonZeroU32,
    pub(super) salt: Vec<u8>,
    pub(super) stored_key: Vec<u8>,
    pub(super) server_key: Vec<u8>,
}

impl Verifier {
    /// With a new salt. It takes milliseconds.
    pub fn new(hash: Hash, password: &str) -> Self {
        Self::derive(hash, password, uuid::Uuid::new_v4().as_bytes().into(), ITERATIONS)
    }

    /// Kafka's clients hash a password's bytes as they are, with no SASLprep.
    pub(super) fn derive(
        hash: Hash,
        password: &str,
        salt: Vec<u8>,
        iterations: NonZeroU32,
    ) -> Self {
        let algorithm = [pbkdf2::PBKDF2_HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA512][hash as usize];
        let mut salted = vec![0; hash.len()];
        pbkdf2::derive(algorithm, iterations, &salt, password.as_bytes(), &mut salted);
        let stored_key = hash.digest(&hash.hmac(&salted, b"Client Key"));
        Self { hash, iterations, salt, stored_key, server_key: hash.hmac(&salted, b"Server Key") }
    }

    pub fn parse(hash: Hash, text: &str) -> Option<Self> {
        let rest = text.strip_prefix(hash.name())?.strip_prefix('$')?;
        let [iterations, salt, stored, server] = *Vec::from_iter(rest.split([':', '$'])) else {
            return None;
        };
        let iterations = iterations.parse().ok().filter(|count| ITERATION_RANGE.contains(count))?;
        let key = |text| BASE64_STANDARD.decode(text).ok().filter(|key| key.len() == hash.len());
        Some(Self {
            hash,
            iterations: NonZeroU32::new(iterations)?,
            salt: BASE64_STANDARD.decode(salt).ok().filter(|salt| !salt.is_empty())?,
            stored_key: key(stored)?,
            server_key: key(server)?,
        })
    }

    pub fn to_text(&self) -> String {
        let [salt, stored, server] =
            [&self.salt, &self.stored_key, &self.server_key].map(|b| BASE64_STANDARD.encode(b));
        format!("{}${}:{salt}${stored}:{server}", self.hash.name(), self.iterations)
    }

    /// It takes milliseconds.
    pub fn accepts_password(&self, password: &str) -> bool {
        let other = Self::derive(self.hash, password, self.salt.clone(), self.iterations);
        constant_time::verify_slices_are_equal(&other.stored_key, &self.stored_key).is_ok()
    }

    pub(super) fn accepts_key(&self, client_key: &[u8]) -> bool {
        constant_time::verify_slices_are_equal(&self.hash.digest(client_key), &self.stored_key)
            .is_ok()
    }
}

/// A verifier for each of [`Hash::ALL`].
type User = [Verifier; 2];

#[derive(Default, PartialEq, Eq)]
pub(crate) struct Users {
    pub by_name: BTreeMap<String, User>,
    /// Unknown names get their salts from it. It is stored, so that those salts change no more than
    /// real ones do, on any replica.
    pub salt_key: String,
}

impl Users {
    /// An unknown name gets one that looks real, costs as much, and accepts nothing.
    pub(super) fn verifier(&self, name: &str, hash: Hash) -> Verifier {
        if let Some(user) = self.by_name.get(name) {
            return user[hash as usize].clone();
        }
        let mut salt = hash.hmac(self.salt_key.as_bytes(), name.as_bytes());
        salt.truncate(SALT_LEN);
        // Real salts are version 4 UUIDs.
        (salt[6], salt[8]) = (salt[6] & 0x0f | 0x40, salt[8] & 0x3f | 0x80);
        let like = self.by_name.values().next().map(|user| user[hash as usize].iterations);
        let (stored_key, server_key) = (vec![0; hash.len()], vec![0; hash.len()]);
        Verifier { hash, iterations: like.unwrap_or(ITERATIONS), salt, stored_key, server_key }
    }

    /// Changes with the user's password.
    pub fn fingerprint(&self, name: &str) -> Option<u64> {
        let keys = self.by_name.get(name)?.iter().flat_map(|verifier| verifier.stored_key.clone());
        Some(xxhash_rust::xxh3::xxh3_64(&Vec::from_iter(keys)))
    }
}

impl fmt::Debug for Users {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} users", self.by_name.len())
    }
}

pub(crate) fn check_name(name: &str) -> Result<(), &'static str> {
    let fits = (1..=MAX_NAME_LEN).contains(&name.len()) && name.trim() == name;
    (fits && !name.contains(char::is_control))
        .then_some(())
        .ok_or("a user's name has 1 to 256 bytes, no control character and no space at its ends")
}

pub(crate) fn random_text() -> String {
    [(); 2].map(|()| uuid::Uuid::new_v4().simple().to_string()).concat()
}
