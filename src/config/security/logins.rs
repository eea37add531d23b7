//! `[listen.sasl]`: how clients log in at the bridge, and the users file.

use std::hash::{DefaultHasher, Hash as _, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::certificate::Certificate;
use super::sasl::Url;
use super::tls_keys::cas_in;
use crate::config::key::{Key, List, Place};
use crate::config::problem::Problems;
use crate::config::reader::{self, MAX_TOML};
use crate::config::values::{File, FilePath, Flag, Number, Text, Time, ensure};
use crate::login::{Hash, Mechanism, TokenRules, Users, Verifier, check_name};

pub(crate) const USERS_FORMAT: i64 = 1;

#[derive(Deserialize)]
pub(in crate::config) struct LoginKeys {
    pub users_file: Key<FilePath>,
    accept_certificates: Key<Flag>,
    oauth: Key<OAuthKeys>,
}

#[derive(Deserialize)]
struct OAuthKeys {
    jwks_url: Key<Url>,
    jwks_ca: Key<File>,
    jwks_refresh: Key<Time>,
    issuer: Key<Text>,
    audience: List<Text>,
    subject_claim: Key<Text>,
}

#[derive(Debug, Clone)]
pub(crate) struct Logins {
    pub users_file: Option<PathBuf>,
    pub users: Arc<Users>,
    pub oauth: Option<Issuer>,
    /// Whether a certificate or a login will do. Otherwise `client_ca` asks for both.
    pub accepts_certificates: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Issuer {
    pub jwks_url: String,
    /// Empty for the system's CAs.
    pub cas: Vec<Certificate>,
    pub refresh: Duration,
    pub rules: TokenRules,
}

impl Issuer {
    /// Changes with whose tokens are accepted.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.jwks_url, &self.rules.issuer, &self.rules.subject_claim).hash(&mut hasher);
        hasher.finish()
    }
}

impl Logins {
    pub(super) fn read(table: &Place, keys: &LoginKeys, has_client_ca: bool) -> Self {
        let has_source = keys.users_file.is_set || keys.oauth.is_set;
        table.check(ensure(has_source, "needs `users_file`, `[listen.sasl.oauth]` or both"));
        let accepts_certificates = keys.accept_certificates.or(false);
        keys.accept_certificates
            .check(ensure(has_client_ca || !accepts_certificates, "needs `listen.tls.client_ca`"));
        let users = keys.users_file.get().and_then(|path| {
            let fix = |error| format!("{error}; `hermes-bridge user add` makes the file");
            keys.users_file.check(keys.users_file.read(&path).map_err(fix))?;
            keys.users_file.check(load_users(&path))
        });
        Self {
            users_file: keys.users_file.get(),
            users: users.unwrap_or_default().into(),
            oauth: keys.oauth.value.as_ref().map(issuer),
            accepts_certificates,
        }
    }

    pub fn mechanisms(&self, is_encrypted: bool) -> Vec<Mechanism> {
        let is_offered = |mechanism: &Mechanism| match mechanism {
            Mechanism::Plain => self.users_file.is_some() && is_encrypted,
            Mechanism::ScramSha256 | Mechanism::ScramSha512 => self.users_file.is_some(),
            Mechanism::OAuthBearer => self.oauth.is_some(),
            Mechanism::Gssapi => false,
        };
        Mechanism::ALL.into_iter().filter(is_offered).collect()
    }

    /// The same with the users that the file has now. Nothing if they are the same, or unreadable.
    pub(super) fn with_new_users(&self) -> Option<Self> {
        let users = load_users(self.users_file.as_ref()?).ok()?;
        (users != *self.users).then(|| Self { users: users.into(), ..self.clone() })
    }
}

fn issuer(keys: &OAuthKeys) -> Issuer {
    let url = keys.jwks_url.required().get();
    keys.jwks_url.check(ensure(
        url.as_ref().is_none_or(|url| super::sasl::is_private(url)),
        "must be https: whoever could change the keys on their way could log in as anyone",
    ));
    keys.audience.required().check(ensure(!keys.audience.is_empty(), "empty; give a value"));
    Issuer {
        jwks_url: url.unwrap_or_default(),
        cas: cas_in(&keys.jwks_ca, None),
        refresh: keys.jwks_refresh.or(Duration::from_mins(5)),
        rules: TokenRules {
            issuer: keys.issuer.required().or(""),
            audiences: keys.audience.elements().map(|(_, text)| text.0.clone()).collect(),
            subject_claim: keys.subject_claim.or("sub"),
        },
    }
}

pub(crate) fn load_users(path: &Path) -> Result<Users, Problems> {
    parse_users(&reader::read_text(path, MAX_TOML)?, path)
}

pub(crate) fn parse_users(text: &str, path: &Path) -> Result<Users, Problems> {
    #[derive(Deserialize)]
    struct FileKeys {
        format: Key<Number<1, 1000>>,
        salt_key: Key<Text>,
        user: List<UserKeys>,
    }
    #[derive(Deserialize)]
    struct UserKeys {
        name: Key<Text>,
        scram_sha_256: Key<Text>,
        scram_sha_512: Key<Text>,
    }

    let read = reader::read(text, path, |_, keys: FileKeys| {
        let is_known = keys.format.or(1usize) as i64 <= USERS_FORMAT;
        keys.format.check(ensure(is_known, "a later release wrote this file; upgrade the bridge"));
        let mut users = Users { salt_key: keys.salt_key.required().or(""), ..Users::default() };
        for (_, user) in keys.user.elements() {
            let [sha256, sha512] = Hash::ALL.map(|hash| {
                let key = [&user.scram_sha_256, &user.scram_sha_512][hash as usize].required();
                let fix = "is damaged; set the password with `hermes-bridge user add --replace`";
                key.check(Verifier::parse(hash, &key.get()?).ok_or(fix))
            });
            let Some(name) = user.name.required().get() else { continue };
            user.name.check(check_name(&name));
            if sha256.zip(sha512).and_then(|both| users.by_name.insert(name, both.into())).is_some()
            {
                user.name.problem("the user stands twice; keep one");
            }
        }
        users
    });
    read.map(|(users, _)| users)
}
