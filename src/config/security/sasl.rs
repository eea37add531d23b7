//! The bridge's own login to a cluster.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};

use super::certificate::Certificate;
use super::tls_keys;
use crate::config::key::{Key, List, Place};
use crate::config::values::{File, Flag, Secret, Text, values};

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum Mechanism {
    Plain,
    #[serde(rename = "SCRAM-SHA-256")]
    ScramSha256,
    #[serde(rename = "SCRAM-SHA-512")]
    ScramSha512,
    OAuthBearer,
}

impl Mechanism {
    pub const ALL: [Self; 4] =
        [Self::Plain, Self::ScramSha256, Self::ScramSha512, Self::OAuthBearer];

    pub fn name(self) -> &'static str {
        ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"][self as usize]
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Sasl {
    Password { mechanism: Mechanism, username: String, password: SecretString },
    OAuth(OAuth),
}

/// OAuth's client credentials grant.
#[derive(Debug, Clone)]
pub(crate) struct OAuth {
    pub token_url: String,
    pub client_id: String,
    pub client_secret: SecretString,
    pub scope: Option<String>,
    /// Empty for the system's CAs.
    pub cas: Vec<Certificate>,
    /// Sent to the broker with the token (KIP-342).
    pub extensions: BTreeMap<String, String>,
}

#[derive(serde::Deserialize)]
pub(in crate::config) struct SaslKeys {
    mechanism: Key<Mechanism>,
    username: Key<Text>,
    password: Key<Secret>,
    token_url: Key<Text>,
    client_id: Key<Text>,
    client_secret: Key<Secret>,
    scope: Key<Text>,
    token_ca: Key<File>,
    extensions: List<Extension>,
    pub(super) passthrough: Key<Flag>,
}

values! {
    Extension((String, String)) = |text: Text| {
        let (name, value) = text.split_once('=').ok_or("must be written as \"name=value\"")?;
        (name.trim().into(), value.trim().into())
    };
}

impl SaslKeys {
    /// The keys that are set, each with whether it is OAuth's.
    fn credentials(&self) -> impl Iterator<Item = (&Place, bool)> {
        let of_password: [&Place; 2] = [&self.username, &self.password];
        let of_oauth: [&Place; 6] = [
            &self.token_url,
            &self.client_id,
            &self.client_secret,
            &self.scope,
            &self.token_ca,
            &self.extensions,
        ];
        let all =
            of_password.map(|key| (key, false)).into_iter().chain(of_oauth.map(|key| (key, true)));
        all.filter(|(key, _)| key.is_set)
    }

    pub(super) fn has_login(&self) -> bool {
        self.mechanism.is_set || self.credentials().next().is_some()
    }

    pub(super) fn read(&self, table: &Place) -> Option<Sasl> {
        let mechanism = self.mechanism.required().value?;
        let is_oauth = mechanism == Mechanism::OAuthBearer;
        for (key, _) in self.credentials().filter(|(_, is_oauths)| *is_oauths != is_oauth) {
            key.problem(format!("is not used by {}: remove it", mechanism.name()));
        }
        let login = if is_oauth {
            let (url, id) = (self.token_url.required().get(), self.client_id.required().get());
            Sasl::OAuth(OAuth {
                scope: self.scope.get(),
                cas: tls_keys::cas_in(&self.token_ca, None),
                extensions: self.extensions.elements().map(|(_, pair)| pair.0.clone()).collect(),
                client_secret: self.client_secret.required().secret()?,
                token_url: url?,
                client_id: id?,
            })
        } else {
            let (username, password) =
                (self.username.required().get(), self.password.required().secret());
            Sasl::Password { mechanism, username: username?, password: password? }
        };
        table.check(login.checked())
    }
}

impl Sasl {
    /// Refuses what would break out of its place in a SASL message, or put a secret in a log.
    pub(super) fn checked(self) -> Result<Self, String> {
        match &self {
            Self::Password { username, password, .. } => {
                if username.contains('\0') || password.expose_secret().contains('\0') {
                    return Err("the user name and password cannot hold a NUL character".into());
                }
            }
            Self::OAuth(oauth) => oauth.check()?,
        }
        Ok(self)
    }

    pub fn mechanism(&self) -> Mechanism {
        match self {
            Self::Password { mechanism, .. } => *mechanism,
            Self::OAuth(_) => Mechanism::OAuthBearer,
        }
    }
}

impl OAuth {
    fn check(&self) -> Result<(), String> {
        let url = self.token_url.parse::<ureq::http::Uri>().ok();
        let url = url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let authority = url.as_ref().and_then(|url| url.authority());
        if authority
            .ok_or("the token URL must start with https:// or http://")?
            .as_str()
            .contains('@')
        {
            return Err("the token URL cannot hold a login: set the client id and secret".into());
        }
        for (name, value) in &self.extensions {
            let is_word = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphabetic());
            if !is_word || name == "auth" || !value.bytes().all(|byte| matches!(byte, b' '..=b'~'))
            {
                return Err(format!(
                    "the extension {name:?} needs a name of letters, other than `auth`, and a value \
                     in printable ASCII"
                ));
            }
        }
        Ok(())
    }
}
