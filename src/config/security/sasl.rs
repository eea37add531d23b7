//! The bridge's own login to a cluster.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use ureq::http::Uri;

use super::certificate::Certificate;
use super::tls_keys;
use crate::config::key::{Key, List, Place};
use crate::config::values::{File, FilePath, Flag, Secret, Text, Time, ensure, values};
use crate::login::Mechanism;

#[derive(Debug, Clone)]
pub(crate) enum Sasl {
    Password { mechanism: Mechanism, username: String, password: SecretString },
    OAuth(OAuth),
    Kerberos(#[cfg_attr(not(feature = "kerberos"), expect(dead_code))] Kerberos),
}

#[derive(Debug, Clone)]
pub(crate) struct OAuth {
    pub source: TokenSource,
    /// For a token that does not say when it expires.
    pub lifetime: Option<Duration>,
    /// Sent to the broker with the token (KIP-342).
    pub extensions: BTreeMap<String, String>,
}

#[derive(Debug, Clone)]
pub(crate) enum TokenSource {
    Endpoint(ClientCredentials),
    File(PathBuf),
    /// A program with its arguments, and the folder to run it in.
    Command(Vec<String>, PathBuf),
}

/// OAuth's client credentials grant.
#[derive(Debug, Clone)]
pub(crate) struct ClientCredentials {
    pub token_url: String,
    pub client_id: String,
    pub client_secret: SecretString,
    pub sent_as: SentAs,
    pub scope: Option<String>,
    /// Empty for the system's CAs.
    pub cas: Vec<Certificate>,
}

/// How the client's id and secret reach the endpoint.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum SentAs {
    Header,
    EncodedHeader,
    Form,
}

impl PartialEq for ClientCredentials {
    fn eq(&self, other: &Self) -> bool {
        (&self.token_url, &self.client_id, &self.scope)
            == (&other.token_url, &other.client_id, &other.scope)
            && self.client_secret.expose_secret() == other.client_secret.expose_secret()
    }
}

#[derive(Debug, Clone)]
#[cfg_attr(not(feature = "kerberos"), allow(dead_code))]
pub(crate) struct Kerberos {
    pub principal: String,
    pub keytab: PathBuf,
    /// The first part of the brokers' principals.
    pub service: String,
}

#[derive(serde::Deserialize)]
pub(in crate::config) struct SaslKeys {
    mechanism: Key<Mechanism>,
    username: Key<Text>,
    password: Key<Secret>,
    token_url: Key<Url>,
    client_id: Key<Text>,
    client_secret: Key<Secret>,
    urlencode: Key<Flag>,
    scope: Key<Text>,
    token_ca: Key<File>,
    token_file: Key<FilePath>,
    token_command: List<Text>,
    token_lifetime: Key<Time>,
    extensions: List<Extension>,
    principal: Key<Text>,
    keytab: Key<File>,
    service_name: Key<Text>,
    pub(super) passthrough: Key<Flag>,
}

values! {
    Extension((String, String)) = |text: Text| {
        let (name, value) = text.split_once('=').ok_or("must be written as \"name=value\"")?;
        (name.trim().into(), value.trim().into())
    };
    Url(String) = |text: Text| check_url(&text).map(|()| text.0)?;
}

/// The kinds of login that a key belongs to.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Password,
    Endpoint,
    AnyToken,
    Kerberos,
}

impl SaslKeys {
    /// The keys that are set.
    fn credentials(&self) -> impl Iterator<Item = (&Place, Kind)> {
        let kinds: [(Kind, Vec<&Place>); 4] = [
            (Kind::Password, vec![&self.username, &self.password]),
            (
                Kind::Endpoint,
                vec![
                    &self.token_url,
                    &self.client_id,
                    &self.client_secret,
                    &self.urlencode,
                    &self.scope,
                    &self.token_ca,
                ],
            ),
            (
                Kind::AnyToken,
                vec![&self.token_file, &self.token_command, &self.token_lifetime, &self.extensions],
            ),
            (Kind::Kerberos, vec![&self.principal, &self.keytab, &self.service_name]),
        ];
        let all =
            kinds.into_iter().flat_map(|(kind, keys)| keys.into_iter().map(move |key| (key, kind)));
        all.filter(|(key, _)| key.is_set)
    }

    pub(super) fn has_login(&self) -> bool {
        self.mechanism.is_set || self.credentials().next().is_some()
    }

    pub(super) fn read(&self, table: &Place) -> Option<Sasl> {
        let mechanism = self.mechanism.required().value?;
        let has_token = self.token_file.is_set || self.token_command.is_set;
        let (used, by): (&[Kind], _) = match mechanism {
            Mechanism::OAuthBearer if has_token => (&[Kind::AnyToken], "a token's file or command"),
            Mechanism::OAuthBearer => (&[Kind::AnyToken, Kind::Endpoint], mechanism.name()),
            Mechanism::Gssapi => (&[Kind::Kerberos], mechanism.name()),
            _ => (&[Kind::Password], mechanism.name()),
        };
        for (key, _) in self.credentials().filter(|(_, kind)| !used.contains(kind)) {
            key.problem(format!("is not used by {by}: remove it"));
        }
        let login = match mechanism {
            Mechanism::OAuthBearer => Sasl::OAuth(OAuth {
                lifetime: self.token_lifetime.get(),
                extensions: self.extensions.elements().map(|(_, pair)| pair.0.clone()).collect(),
                source: self.token_source(table)?,
            }),
            Mechanism::Gssapi => {
                let (principal, keytab) =
                    (self.principal.required().get(), self.keytab.required().get());
                let service = self.service_name.or("kafka");
                Sasl::Kerberos(Kerberos { principal: principal?, keytab: keytab?.0, service })
            }
            _ => {
                let (username, password) =
                    (self.username.required().get(), self.password.required().secret());
                Sasl::Password { mechanism, username: username?, password: password? }
            }
        };
        table.check(login.checked())
    }

    fn token_source(&self, table: &Place) -> Option<TokenSource> {
        let command = &self.token_command;
        if command.is_set {
            table.check(ensure(
                !self.token_file.is_set,
                "give one of `token_file` and `token_command`",
            ));
            let words = Vec::from_iter(command.elements().map(|(_, word)| word.0.clone()));
            let fix = r#"must list the program and each argument, as in ["gcloud", "auth", "print-access-token"]"#;
            command.check(ensure(
                !matches!(&words[..], [] | [_] if words.iter().all(|word| word.contains(' '))),
                fix,
            ))?;
            return Some(TokenSource::Command(words, command.source.folder.clone()));
        } else if self.token_file.is_set {
            return self.token_file.get().map(TokenSource::File);
        }
        let (url, id) = (self.token_url.required().get(), self.client_id.required().get());
        Some(TokenSource::Endpoint(ClientCredentials {
            sent_as: if self.urlencode.or(false) { SentAs::EncodedHeader } else { SentAs::Header },
            scope: self.scope.get(),
            cas: tls_keys::cas_in(&self.token_ca, None),
            client_secret: self.client_secret.required().secret()?,
            token_url: url?,
            client_id: id?,
        }))
    }
}

impl Sasl {
    /// Refuses what would break out of its place in a SASL message.
    pub(super) fn checked(self) -> Result<Self, String> {
        match &self {
            Self::Password { username, password, .. } => ensure(
                !username.contains('\0') && !password.expose_secret().contains('\0'),
                "the user name and password cannot hold a NUL character",
            ),
            Self::OAuth(oauth) => oauth.extensions.iter().try_for_each(check_extension),
            Self::Kerberos(_) => ensure(
                cfg!(feature = "kerberos"),
                "this build has no Kerberos; install a package, or build with `--features kerberos`",
            ),
        }
        .map(|()| self)
    }

    pub fn mechanism(&self) -> Mechanism {
        match self {
            Self::Password { mechanism, .. } => *mechanism,
            Self::OAuth(_) => Mechanism::OAuthBearer,
            Self::Kerberos(_) => Mechanism::Gssapi,
        }
    }

    pub fn token_endpoint(&self) -> Option<&ClientCredentials> {
        let Self::OAuth(OAuth { source: TokenSource::Endpoint(own), .. }) = self else {
            return None;
        };
        Some(own)
    }
}

fn check_extension((name, value): (&String, &String)) -> Result<(), String> {
    let is_word = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphabetic());
    ensure(
        is_word && name != "auth" && value.bytes().all(|byte| matches!(byte, b' '..=b'~')),
        format!(
            "the extension {name:?} needs a name of letters, other than `auth`, and a value in printable ASCII"
        ),
    )
}

/// A login in a URL would reach the log.
pub(super) fn check_url(text: &str) -> Result<(), String> {
    let url =
        text.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    let authority =
        url.as_ref().and_then(Uri::authority).ok_or("must start with https:// or http://")?;
    ensure(!authority.as_str().contains('@'), "cannot hold a login: set the client id and secret")
}

/// Whether nobody on the network can read or change what passes.
pub(super) fn is_private(url: &str) -> bool {
    let url = url.parse::<Uri>().unwrap_or_default();
    url.scheme_str() == Some("https") || url.host().is_some_and(is_loopback)
}

/// For a host as it stands in a URL.
pub(crate) fn is_loopback(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
