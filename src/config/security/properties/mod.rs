//! A Java or librdkafka client's properties, as the source of a cluster's TLS settings and login.

mod sasl;
mod tls;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;

use encoding_rs::{UTF_8, WINDOWS_1252};
use java_properties::PropertiesIter;
use secrecy::SecretString;

use super::sasl::Sasl;
use super::tls_keys::{ClusterTls, about};
use crate::config::key::{Key, Place};
use crate::config::values::File;

/// To ignore one of these would change who is trusted, or how the bridge logs in.
const UNSUPPORTED: [&str; 5] = [
    "ssl.engine.factory.class",
    "ssl.crl.location",
    "sasl.login.class",
    "sasl.login.callback.handler.class",
    "sasl.client.callback.handler.class",
];
/// A file with such a key is not meant for plaintext.
const CREDENTIALS: [&str; 6] = [
    "ssl.keystore.",
    "ssl.truststore.",
    "ssl.certificate.",
    "sasl.jaas.",
    "sasl.mechanism",
    "sasl.username",
];
/// librdkafka's name for a key, and Java's.
const SYNONYMS: [(&str, &str); 7] = [
    ("sasl.mechanisms", "sasl.mechanism"),
    ("sasl.oauthbearer.client.id", "sasl.oauthbearer.client.credentials.client.id"),
    ("sasl.oauthbearer.client.secret", "sasl.oauthbearer.client.credentials.client.secret"),
    ("ssl.ca.location", "ssl.truststore.location"),
    ("ssl.ca.pem", "ssl.truststore.certificates"),
    ("ssl.certificate.pem", "ssl.keystore.certificate.chain"),
    ("ssl.key.pem", "ssl.keystore.key"),
];

pub(super) struct Settings {
    pub tls: Option<ClusterTls>,
    pub sasl: Option<Sasl>,
    pub unused: Vec<String>,
}

/// The file's keys. Reading one removes it, so that what is left can be named.
struct Properties<'a> {
    field: &'a Place,
    path: PathBuf,
    keys: BTreeMap<String, String>,
    /// What else has no effect, in words.
    unused: Vec<String>,
    is_sound: bool,
}

/// Nothing if the file has a problem, which is then recorded at `field`.
pub(super) fn read(field: &Key<File>) -> Option<Settings> {
    let (path, bytes) = field.get()?;
    let (keys, has_stray_lines) = field.check(parse(&bytes).map_err(about(path.display())))?;
    let may_lack_backslash = has_stray_lines || keys.keys().any(|key| !key.contains('.'));
    let unused = Vec::from_iter(has_stray_lines.then(|| "lines that set no property".into()));
    let mut file = Properties { field, path: path.clone(), keys, unused, is_sound: true };
    let settings = settings(&mut file).filter(|_| file.is_sound);
    if settings.is_none() && may_lack_backslash {
        field.problem(format!(
            "in {}, where a value goes on over several lines, each but the last must end in `\\`, \
             with no space after it",
            path.display()
        ));
    }
    settings
}

fn settings(file: &mut Properties) -> Option<Settings> {
    let is_credential = |key: &String| CREDENTIALS.iter().any(|start| key.starts_with(start));

    let protocol = file.take("security.protocol").map(|protocol| protocol.to_uppercase());
    let (has_tls, has_sasl) = match protocol.as_deref() {
        None if file.keys.keys().any(is_credential) => {
            return file
                .refuse("security.protocol", "is missing: set SSL, SASL_SSL or SASL_PLAINTEXT");
        }
        None | Some("PLAINTEXT") => (false, false),
        Some("SSL") => (true, false),
        Some("SASL_PLAINTEXT") => (false, true),
        Some("SASL_SSL") => (true, true),
        Some(_) => {
            let expected = "must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL";
            return file.refuse("security.protocol", expected);
        }
    };
    let tls = has_tls.then(|| file.read_tls());
    let sasl = if has_sasl { Some(file.read_sasl()?) } else { None };

    let mut unused = Vec::new();
    for key in std::mem::take(&mut file.keys).into_keys() {
        let is_off =
            (!has_tls && key.starts_with("ssl.")) || (!has_sasl && key.starts_with("sasl."));
        if UNSUPPORTED.contains(&&*key) && !is_off {
            file.refuse::<()>(&key, "is not supported: remove it from a copy of the file");
        } else {
            unused.push(key);
        }
    }
    unused.append(&mut file.unused);
    Some(Settings { tls, sasl, unused })
}

/// Also tells whether a line was left out.
fn parse(bytes: &[u8]) -> Result<(BTreeMap<String, String>, bool), String> {
    // Java's encoding, unless a byte order mark names another. Left to decode the bytes itself,
    // the parser panics on a file that ends inside a character.
    let (text, ..) = WINDOWS_1252.decode(bytes);
    let (mut keys, mut is_stray) = (BTreeMap::new(), false);
    let parsed =
        PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8).read_into(|key, value| {
            // A value that lost its line's `\` reads as a key, and may be a secret: never name it.
            let is_key = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
            let is_word =
                key.chars().all(|c| c.is_ascii_lowercase() || c == '_') && !value.is_empty();
            if key.chars().all(is_key) && (key.contains('.') || is_word) {
                let key = key.to_lowercase();
                let java = SYNONYMS.iter().find(|(other, _)| *other == key).map(|(_, own)| *own);
                keys.insert(java.map_or(key, Into::into), value.trim().to_string());
            } else {
                is_stray = true;
            }
        });
    parsed.map_err(|error| {
        format!("has a bad `\\u` escape on line {}", error.line_number().unwrap_or_default())
    })?;
    Ok((keys, is_stray))
}

impl Properties<'_> {
    fn take(&mut self, key: &str) -> Option<String> {
        let value = self.keys.remove(key).filter(|value| !value.is_empty())?;
        if value.contains("${") && self.keys.contains_key("config.providers") {
            return self.refuse(key, "refers to a config provider: write the value itself");
        }
        Some(value)
    }

    fn secret(&mut self, key: &str) -> Option<SecretString> {
        self.take(key).map(SecretString::from)
    }

    fn refuse<T>(&mut self, key: &str, problem: impl Display) -> Option<T> {
        self.field.problem(format!("in {}, `{key}` {problem}", self.path.display()));
        self.is_sound = false;
        None
    }

    fn check<T>(&mut self, key: &str, result: Result<T, impl Display>) -> Option<T> {
        result.map_or_else(|problem| self.refuse(key, problem), Some)
    }

    /// A relative one starts at the properties file's folder.
    fn path(&self, location: &str) -> PathBuf {
        self.path.with_file_name("").join(location)
    }
    fn load<T>(
        &mut self,
        key: &str,
        location: &str,
        load: impl FnOnce(&[u8]) -> Result<T, String>,
    ) -> Option<T> {
        let path = self.path(location);
        let bytes = self.field.check(self.field.read(&path));
        self.is_sound &= bytes.is_some();
        self.check(key, load(&bytes?).map_err(about(format!("names {}, which", path.display()))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_ends_inside_a_character_sets_nothing() {
        for bytes in [&b"\xff"[..], b"\xef\xbb", b"\xff\xfea", b"\xef\xbb\xbf\xc3"] {
            assert_eq!(parse(bytes).unwrap(), (BTreeMap::new(), true), "{bytes:?}");
        }
    }

    #[test]
    fn a_byte_order_mark_decides_the_encoding() {
        for bytes in [&b"a.b=\xe9"[..], b"\xef\xbb\xbfa.b=\xc3\xa9", b"\xff\xfea\0.\0b\0=\0\xe9\0"]
        {
            assert_eq!(parse(bytes).unwrap().0["a.b"], "é");
        }
    }
}
