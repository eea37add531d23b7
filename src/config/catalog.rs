//! `[catalog]`: how often topics are synced, and where aliases come from.

use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};
use ureq::http::Uri;

use super::key::{Key, Place};
use super::security::{Certificate, ClientCredentials, SentAs, Url, cas_in};
use super::values::{File, FilePath, Flag, Number, Scalar, Secret, Text, Time, ensure, values};

#[derive(serde::Deserialize)]
pub(super) struct CatalogKeys {
    aliases_file: Key<FilePath>,
    sync_interval: Key<Interval>,
    lag_interval: Key<IntervalOrOff>,
    instance: Key<InstanceKeys>,
}

#[derive(serde::Deserialize)]
struct InstanceKeys {
    url: Key<InstanceUrl>,
    username: Key<Text>,
    password: Key<Secret>,
    token: Key<Secret>,
    client_id: Key<Text>,
    client_secret: Key<Secret>,
    token_url: Key<Url>,
    scope: Key<Text>,
    table: Key<Identifier>,
    alias_column: Key<Identifier>,
    topic_column: Key<Identifier>,
    query: Key<Text>,
    ca: Key<File>,
    interval: Key<Interval>,
    timeout: Key<Time>,
    page_size: Key<Number<2, 10_000>>,
    allow_empty: Key<Flag>,
    continuous: Key<Flag>,
}

values! {
    Interval(Duration) = |time: Time| {
        ensure(time.as_millis() >= 100, "must be at least 100ms").map(|()| time.0)?
    };
    IntervalOrOff(Option<Duration>) = |text: Scalar| {
        let is_off = Place::current().is("off") || Place::current().is("false");
        let time = (!is_off).then(|| super::units::duration(&text.0)).transpose()?;
        ensure(time.is_none_or(|own| own.as_millis() >= 100), "must be at least 100ms").map(|()| time)?
    };
    InstanceUrl(String) = |text: Text| instance_url(&text).ok_or(
        r#"must be an https address with no login or path, such as "https://acme.service-now.com""#,
    )?;
    Identifier(String) = |text: Text| {
        let fits = text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.'));
        ensure(fits, "must be the name, not the label: letters, digits, '_' and '.'")?;
        text.to_ascii_lowercase()
    };
}

#[derive(Clone, PartialEq)]
pub(crate) struct CatalogSettings {
    pub aliases_file: Option<PathBuf>,
    pub sync_interval: Duration,
    /// Nothing if the lag is not tracked.
    pub lag_interval: Option<Duration>,
    pub instance: Option<TableApi>,
}

impl CatalogSettings {
    pub(super) fn read(keys: &CatalogKeys) -> Self {
        Self {
            aliases_file: keys.aliases_file.get(),
            sync_interval: keys.sync_interval.or(Duration::from_mins(5)),
            lag_interval: keys.lag_interval.or(Duration::from_secs(15)),
            instance: keys.instance.value.as_ref().map(|own| TableApi::read(&keys.instance, own)),
        }
    }
}

/// A table of the instance that has a row for each topic, with its alias.
#[derive(Clone, PartialEq)]
pub(crate) struct TableApi {
    /// With no slash at the end.
    pub url: String,
    pub table: String,
    pub alias_column: String,
    pub topic_column: String,
    /// An encoded query that picks the rows.
    pub query: Option<String>,
    pub authorization: Authorization,
    /// Trusted in place of the system's authorities, unless empty.
    pub ca: Vec<Certificate>,
    pub interval: Duration,
    /// For each page.
    pub timeout: Duration,
    pub page_size: usize,
    /// Whether a reply with no alias is believed after one that had some.
    pub allow_empty: bool,
    /// Whether its aliases are continuous.
    pub continuous: bool,
}

#[derive(Clone)]
pub(crate) enum Authorization {
    /// The value of the `Authorization` header.
    Header(SecretString),
    OAuth(ClientCredentials),
}

impl PartialEq for Authorization {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Header(own), Self::Header(other)) => {
                own.expose_secret() == other.expose_secret()
            }
            (Self::OAuth(own), Self::OAuth(other)) => own == other,
            _ => false,
        }
    }
}

impl TableApi {
    fn read(table: &Place, keys: &InstanceKeys) -> Self {
        let (url, ca) = (keys.url.required().or(""), cas_in(&keys.ca, None));
        let authorization = authorization(table, keys, &url, &ca);
        Self {
            url,
            table: keys.table.or("sys_kafka_direct_topic"),
            alias_column: keys.alias_column.or("sc_topic_alias.name"),
            topic_column: keys.topic_column.or("name"),
            query: keys.query.get(),
            authorization: authorization.unwrap_or(Authorization::Header("".into())),
            ca,
            interval: keys.interval.or(Duration::from_mins(1)),
            timeout: keys.timeout.or(Duration::from_secs(30)),
            page_size: keys.page_size.or(1000usize),
            allow_empty: keys.allow_empty.or(false),
            continuous: keys.continuous.or(false),
        }
    }
}

fn instance_url(text: &str) -> Option<String> {
    let uri = text.parse::<Uri>().ok()?;
    let is_bare = uri.scheme_str() == Some("https") && uri.path() == "/" && uri.query().is_none();
    uri.authority()
        .filter(|host| is_bare && !host.as_str().contains('@'))
        .map(|host| format!("https://{host}"))
}

fn authorization(
    table: &Place,
    keys: &InstanceKeys,
    url: &str,
    cas: &[Certificate],
) -> Option<Authorization> {
    let InstanceKeys { username, password, token, client_id, client_secret, .. } = keys;
    let has_client =
        client_id.is_set || client_secret.is_set || keys.token_url.is_set || keys.scope.is_set;
    let header = match (username.is_set, password.is_set, token.is_set, has_client) {
        (false, false, false, true) => {
            let token_url = keys.token_url.or(format!("{url}/oauth_token.do"));
            keys.token_url
                .check(ensure(url.is_empty() || token_url.starts_with("https:"), "must be https"));
            let (id, secret) = (client_id.required().get(), client_secret.required().secret());
            return Some(Authorization::OAuth(ClientCredentials {
                token_url,
                client_id: id?,
                client_secret: secret?,
                sent_as: SentAs::Form,
                scope: keys.scope.get(),
                cas: cas.into(),
            }));
        }
        (true, true, false, false) => {
            let (user, password) = username.get().zip(password.secret())?;
            if user.contains(':') {
                username.problem("basic authentication allows no colon in a user's name");
            }
            let pair = format!("{user}:{}", password.expose_secret());
            format!("Basic {}", BASE64_STANDARD.encode(pair))
        }
        (false, false, true, false) => {
            let secret = token.secret()?;
            let text = secret.expose_secret().trim();
            if !text.bytes().all(|byte| byte.is_ascii_graphic()) {
                token.problem("must be the bare token, without \"Bearer\" or any space");
            }
            format!("Bearer {text}")
        }
        _ => {
            table.problem("give either `username` and `password`, or `token`, or `client_id` and `client_secret`");
            return None;
        }
    };
    Some(Authorization::Header(header.into()))
}
