//! A Java client's `client.properties`, as the source of a cluster's TLS settings and login.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;

use encoding_rs::{UTF_8, WINDOWS_1252};
use java_properties::PropertiesIter;
use secrecy::SecretString;

use super::certificate::Certificate;

use super::jaas::Jaas;
use super::key_pair::KeyPair;
use super::sasl::{Mechanism, OAuth, Sasl};
use super::store::{Opening, Store};
use super::tls_keys::{ClusterTls, about, load_cas, load_key_pair};
use crate::config::key::{Key, Place};
use crate::config::values::File;

/// Keys that only tune a Java client. Any other unread key of these families could change who is
/// trusted or how the bridge logs in, and is refused.
const SECURITY_FAMILIES: [&str; 4] = ["ssl.", "sasl.", "security.", "config.providers"];
const TUNING: [&str; 9] = [
    "ssl.protocol",
    "ssl.keymanager.algorithm",
    "ssl.trustmanager.algorithm",
    "ssl.secure.random.implementation",
    "ssl.client.auth",
    "sasl.login.refresh.",
    "sasl.login.retry.",
    "sasl.login.connect.timeout.ms",
    "sasl.login.read.timeout.ms",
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
    is_sound: bool,
}

/// Nothing if the file has a problem, which is then recorded at `field`.
pub(super) fn read(field: &Key<File>) -> Option<Settings> {
    let (path, bytes) = field.get()?;
    let keys = field.check(parse(&bytes).map_err(about(path.display())))?;
    let mut file = Properties { field, path, keys, is_sound: true };

    let protocol = file.take("security.protocol").map(|protocol| protocol.to_uppercase());
    let (has_tls, has_sasl) = match protocol.as_deref() {
        None if file.keys.keys().any(|key| is_security(key)) => {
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
    let tls = has_tls.then(|| file.tls());
    let sasl = if has_sasl { Some(file.sasl()?) } else { None };

    let mut unused = Vec::new();
    for key in std::mem::take(&mut file.keys).into_keys() {
        let is_off =
            (!has_tls && key.starts_with("ssl.")) || (!has_sasl && key.starts_with("sasl."));
        if is_security(&key) && !is_off {
            file.refuse::<()>(&key, "is not supported: remove it from a copy of the file");
        } else {
            unused.push(key);
        }
    }
    file.is_sound.then_some(Settings { tls, sasl, unused })
}

fn is_security(key: &str) -> bool {
    let among = |starts: &[&str]| starts.iter().any(|start| key.starts_with(start));
    among(&SECURITY_FAMILIES) && !among(&TUNING)
}

fn parse(bytes: &[u8]) -> Result<BTreeMap<String, String>, String> {
    // Java's encoding, unless a byte order mark names another. Left to decode the bytes itself,
    // the parser panics on a file that ends inside a character.
    let (text, ..) = WINDOWS_1252.decode(bytes);
    let (mut keys, mut is_stray) = (BTreeMap::new(), false);
    let parsed =
        PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8).read_into(|key, value| {
            // A value that lost its line's `\` reads as a key, and may be a secret: never name it.
            let is_key = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
            let is_named = key.chars().all(is_key)
                && (key.contains('.') || ["acks", "retries"].contains(&&*key));
            is_stray |= !is_named;
            keys.insert(key.to_lowercase(), value.trim().to_string());
        });
    parsed.map_err(|error| {
        format!("has a bad `\\u` escape on line {}", error.line_number().unwrap_or_default())
    })?;
    if is_stray {
        return Err("has a line that sets no Kafka property: where a value goes on over several \
            lines, each but the last must end in `\\`, with no space after it"
            .into());
    }
    Ok(keys)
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

    /// Loads the file at `location`, which starts at the properties file's folder.
    fn load<T>(
        &mut self,
        key: &str,
        location: &str,
        load: impl FnOnce(&[u8]) -> Result<T, String>,
    ) -> Option<T> {
        let path = self.path.parent()?.join(location);
        let bytes = self.field.check(self.field.read(&path));
        self.is_sound &= bytes.is_some();
        self.check(key, load(&bytes?).map_err(about(format!("names {}, which", path.display()))))
    }

    fn tls(&mut self) -> ClusterTls {
        // A store's first bytes say what it is.
        for key in ["ssl.keystore.type", "ssl.truststore.type"] {
            let kind = self.take(key).map(|kind| kind.to_uppercase());
            if kind.is_some_and(|kind| !["JKS", "PKCS12", "PEM"].contains(&&*kind)) {
                self.refuse::<()>(key, "must be JKS, PKCS12 or PEM");
            }
        }
        let key = "ssl.enabled.protocols";
        let versions = self.take(key).unwrap_or("TLSv1.2".into());
        if !versions.contains("TLSv1.2") && !versions.contains("TLSv1.3") {
            self.refuse::<()>(key, "must include TLSv1.2 or TLSv1.3");
        }
        let algorithm = self.keys.remove("ssl.endpoint.identification.algorithm");
        ClusterTls {
            cas: self.cas().unwrap_or_default(),
            own: self.key_pair(),
            verify_hostname: algorithm.is_none_or(|algorithm| !algorithm.is_empty()),
            refuses_tls12: !versions.contains("TLSv1.2"),
        }
    }

    fn cas(&mut self) -> Option<Vec<Certificate>> {
        let password = self.secret("ssl.truststore.password");
        let (inline, location) = ("ssl.truststore.certificates", "ssl.truststore.location");
        match (self.take(inline), self.take(location)) {
            (None, None) => None,
            (Some(pem), None) => self.check(inline, load_cas(pem.as_bytes(), None)),
            (None, Some(path)) => {
                self.load(location, &path, |bytes| load_cas(bytes, password.as_ref()))
            }
            (Some(_), Some(_)) => self.refuse(inline, format!("and `{location}` are both set")),
        }
    }

    fn key_pair(&mut self) -> Option<KeyPair> {
        let password = self.secret("ssl.keystore.password");
        let key_password = self.secret("ssl.key.password");
        let how = Opening {
            password: password.as_ref(),
            key_password: key_password.as_ref(),
            alias: None,
            wants_key: true,
        };
        let [key, chain, location] =
            ["ssl.keystore.key", "ssl.keystore.certificate.chain", "ssl.keystore.location"];
        match (self.take(key), self.take(chain), self.take(location)) {
            (None, None, None) => None,
            (None, None, Some(path)) => {
                self.load(location, &path, |bytes| load_key_pair(bytes, how, Vec::new()))
            }
            (Some(key_pem), Some(chain_pem), None) => {
                let store =
                    self.check(chain, Store::open(chain_pem.as_bytes(), Opening::default()))?;
                self.check(key, load_key_pair(key_pem.as_bytes(), how, store.certificates))
            }
            _ => self.refuse(key, format!("goes with `{chain}`, and without `{location}`")),
        }
    }

    fn sasl(&mut self) -> Option<Sasl> {
        const JAAS: &str = "sasl.jaas.config";
        let name = self.take("sasl.mechanism").unwrap_or_default().to_uppercase();
        let Some(mechanism) = Mechanism::ALL.into_iter().find(|known| known.name() == name) else {
            let expected = "must be PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER; Kerberos \
                (GSSAPI, Java's default) and AWS_MSK_IAM are not supported";
            return self.refuse("sasl.mechanism", expected);
        };
        let mut options = BTreeMap::new();
        if let Some(text) = self.take(JAAS) {
            let jaas = self.check(JAAS, Jaas::parse(&text))?;
            let modules = ["PlainLoginModule", "ScramLoginModule", "OAuthBearerLoginModule"];
            if !modules.contains(&&*jaas.module) {
                return self.refuse(JAAS, format!("must name one of {}", modules.join(", ")));
            }
            options = jaas.options;
        }
        let login = match mechanism {
            Mechanism::OAuthBearer => Sasl::OAuth(self.oauth(&mut options)?),
            _ => {
                let username = options.remove("username").or(self.take("sasl.username"));
                let password = options.remove("password").or(self.take("sasl.password"));
                let Some((username, password)) = username.zip(password) else {
                    return self.refuse(JAAS, "needs a `username` and a `password`");
                };
                Sasl::Password { mechanism, username, password: password.into() }
            }
        };
        // Kerberos's service name is often left in from a template, and means nothing here.
        options.remove("serviceName");
        for name in options.into_keys() {
            // After a misplaced quote, part of a password reads as an option's name.
            let known =
                ["tokenauth", "ssl.", "unsecured", "oauth.", "user_", "username", "password"];
            let problem = match known.iter().any(|start| name.starts_with(start)) {
                true => format!("has the option {name:?}, which is not supported"),
                false => {
                    "has an unknown option: check its names, and the quotes of its values".into()
                }
            };
            self.refuse::<()>(JAAS, problem);
        }
        self.check(JAAS, login.checked().map_err(|problem| format!("is refused: {problem}")))
    }

    fn oauth(&mut self, options: &mut BTreeMap<String, String>) -> Option<OAuth> {
        let key = "sasl.login.callback.handler.class";
        if self.take(key).is_some_and(|class| !class.ends_with(".OAuthBearerLoginCallbackHandler"))
        {
            return self.refuse(key, "is not supported: only Kafka's own handler is");
        }
        // Kafka 4.1 moved these from the JAAS options to keys of their own.
        let mut either = |key: &str, option| {
            let option = options.remove(option);
            self.take(&format!("sasl.oauthbearer.{key}")).or(option)
        };
        let id = either("client.credentials.client.id", "clientId");
        let secret = either("client.credentials.client.secret", "clientSecret");
        let scope = either("scope", "scope");
        let Some((client_id, secret)) = id.zip(secret) else {
            return self.refuse("sasl.jaas.config", "needs a `clientId` and a `clientSecret`");
        };
        let key = "sasl.oauthbearer.token.endpoint.url";
        let token_url = self.take(key).or_else(|| self.refuse(key, "is missing"))?;

        options.remove("ssl.truststore.type");
        let password = options.remove("ssl.truststore.password").map(SecretString::from);
        let cas = options.remove("ssl.truststore.location").and_then(|path| {
            self.load("sasl.jaas.config", &path, |bytes| load_cas(bytes, password.as_ref()))
        });
        let extensions = options.extract_if(.., |name, _| name.starts_with("extension_"));
        let extensions = extensions.map(|(name, value)| (name["extension_".len()..].into(), value));
        Some(OAuth {
            token_url,
            client_id,
            client_secret: secret.into(),
            scope,
            cas: cas.unwrap_or_default(),
            extensions: extensions.collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_ends_inside_a_character_is_refused() {
        for bytes in [&b"\xff"[..], b"\xef\xbb", b"\xff\xfea", b"\xef\xbb\xbf\xc3"] {
            assert!(parse(bytes).unwrap_err().contains("sets no Kafka property"), "{bytes:?}");
        }
    }

    #[test]
    fn a_byte_order_mark_decides_the_encoding() {
        for bytes in [&b"a.b=\xe9"[..], b"\xef\xbb\xbfa.b=\xc3\xa9", b"\xff\xfea\0.\0b\0=\0\xe9\0"]
        {
            assert_eq!(parse(bytes).unwrap()["a.b"], "é");
        }
    }
}
