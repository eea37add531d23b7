//! Reads aliases from a table of the instance, through ServiceNow's Table API.
//!
//! The result is the whole table or an error: a row that was missed would drop a working alias.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::{Map, Value};
use ureq::http::StatusCode;

use super::query;
use crate::config::{Authorization, TableApi, alias_name, alias_topic};
use crate::net::{Token, http_agent, request_token};
use crate::repoint::InstanceAliases;
use crate::topics::{Alias, AliasSource, Naming};

const MOST_ROWS: usize = 200_000;
const LARGEST_PAGE: u64 = 16 << 20;
/// Rate limits count by the hour, so no honest wait is longer.
const LONGEST_WAIT: Duration = Duration::from_hours(1);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the request to the instance failed ({0}); check `catalog.instance.url` and `ca`")]
    Transport(#[from] ureq::Error),
    #[error(
        "{0}; the instance also needs `glide.oauth.inbound.client.credential.grant_type.enabled`"
    )]
    Token(String),
    #[error("the instance answered {status}; {}", advice(*.status))]
    Refused { status: StatusCode, retry_after: Option<Duration> },
    #[error(
        "the reply is not the Table API's JSON; the instance may be asleep, or a login page may \
         stand in front of it"
    )]
    NotJson,
    #[error("the instance cut the reply short; lower `catalog.instance.page_size`")]
    CutShort,
    #[error(
        "the rows have no text in the column {column}; check `catalog.instance.{key}` and that the \
         user may read the column, and write a reference as <column>.name"
    )]
    Column { column: String, key: &'static str },
    #[error(
        "the pages do not add up to the table: it changed meanwhile, or ACLs hide rows from the \
         user; if this lasts, narrow `catalog.instance.query` to the rows that the user may read"
    )]
    Partial,
    #[error("the table has over {MOST_ROWS} rows; narrow `catalog.instance.query`")]
    TooLarge,
    #[error(
        "`catalog.instance.query` holds {0:?}, which is not a field's name in lower case and an \
     operator; the instance would ignore it, and return more rows"
    )]
    BadCondition(String),
    #[error(
        "`catalog.instance.query` names the field {0}, which the table lacks or the user may not \
     read; the instance would ignore that condition, and return more rows"
    )]
    UnknownField(String),
    #[error(
        "the instance suddenly has no aliases; if that is meant, set `catalog.instance.allow_empty`"
    )]
    SuddenlyEmpty,
}

impl Error {
    /// How long the instance asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused { retry_after, .. } => *retry_after,
            _ => None,
        }
    }
}

fn advice(status: StatusCode) -> &'static str {
    match status.as_u16() {
        300..400 => "check `catalog.instance.url`, since redirects are not followed",
        400 | 404 => "check `catalog.instance.table`",
        401 => {
            "check the username and password, or the token, in `catalog.instance`; for basic \
                authentication the user needs the role snc_basic_auth_api_access, and for OAuth \
                the application needs an OAuth Application User"
        }
        403 => "give the user a role that may read the table",
        429 => "raise its rate limit or `catalog.instance.interval`",
        _ => "the next poll tries again",
    }
}

struct Row {
    id: String,
    alias: String,
    topic: String,
}

struct Page {
    rows: Vec<Row>,
    /// The rows of the whole query, those hidden by ACLs included.
    total: Option<usize>,
}

/// Blocks. `had_some` says whether the last good reply held any alias. `token` is kept for the next poll.
pub(crate) fn fetch(
    api: &TableApi,
    naming: &Naming,
    had_some: bool,
    token: &mut Option<Token>,
) -> Result<InstanceAliases, Error> {
    let agent = http_agent(&api.url, &api.ca, api.timeout);
    let queried =
        query::fields(api.query.as_deref().unwrap_or_default()).map_err(Error::BadCondition)?;
    let rows = all_rows(|offset| {
        authorized(api, token, |header| page(&agent, api, header, &queried, offset))
    });
    let aliases = aliases(&rows?, naming);
    if aliases.usable.is_empty() && aliases.set_aside.is_empty() && had_some && !api.allow_empty {
        return Err(Error::SuddenlyEmpty);
    }
    Ok(aliases)
}

/// Hands `call` the value of the `Authorization` header.
fn authorized(
    api: &TableApi,
    token: &mut Option<Token>,
    call: impl Fn(&str) -> Result<Page, Error>,
) -> Result<Page, Error> {
    let client = match &api.authorization {
        Authorization::Header(header) => return call(header.expose_secret()),
        Authorization::OAuth(client) => client,
    };
    let call = |token: &Token| call(&format!("Bearer {}", token.value.expose_secret()));
    match token.as_ref().filter(|token| token.is_fresh()).map(call) {
        // The instance can revoke a token before its time.
        None | Some(Err(Error::Refused { status: StatusCode::UNAUTHORIZED, .. })) => {
            call(token.insert(request_token(client, None, api.timeout).map_err(Error::Token)?))
        }
        Some(outcome) => outcome,
    }
}

/// Offsets shift when a row is added or deleted. So each page starts at the last row of the one
/// before, which shows that none fell between them.
fn all_rows(mut page: impl FnMut(usize) -> Result<Page, Error>) -> Result<Vec<Row>, Error> {
    let Page { mut rows, total } = page(0)?;
    while let Some(last) = rows.last().filter(|_| Some(rows.len()) != total) {
        if total.unwrap_or(0).max(rows.len()) > MOST_ROWS {
            return Err(Error::TooLarge);
        }
        let next = page(rows.len() - 1)?;
        if next.total != total || next.rows.first().is_none_or(|first| first.id != last.id) {
            return Err(Error::Partial);
        }
        if next.rows.len() == 1 {
            break;
        }
        rows.extend(next.rows.into_iter().skip(1));
    }
    let distinct = rows.iter().map(|row| &row.id).collect::<HashSet<_>>().len();
    if distinct != rows.len() || total.is_some_and(|total| total != distinct) {
        return Err(Error::Partial);
    }
    Ok(rows)
}

fn page(
    agent: &ureq::Agent,
    api: &TableApi,
    authorization: &str,
    queried: &[String],
    offset: usize,
) -> Result<Page, Error> {
    #[derive(Deserialize)]
    struct Body {
        result: Vec<Map<String, Value>>,
        error: Option<Value>,
    }

    let filter = api.query.as_ref().map_or(String::new(), |query| format!("{query}^"));
    let fields = ["sys_id", &api.alias_column, &api.topic_column].map(String::from);
    // Version 1 answers a query that has no rows with 404.
    let mut response = agent
        .get(format!("{}/api/now/v2/table/{}", api.url, api.table))
        .query("sysparm_query", format!("{filter}ORDERBYsys_id"))
        .query("sysparm_fields", [&fields, queried].concat().join(","))
        .query("sysparm_limit", api.page_size.to_string())
        .query("sysparm_offset", offset.to_string())
        .query("sysparm_suppress_pagination_header", "true")
        .header("Accept", "application/json")
        .header("Authorization", authorization)
        .call()?;
    let number = |name| response.headers().get(name)?.to_str().ok()?.trim().parse::<usize>().ok();
    let (status, total) = (response.status(), number("X-Total-Count"));
    if status != StatusCode::OK {
        let wait = |seconds| Duration::from_secs(seconds as u64).min(LONGEST_WAIT);
        return Err(Error::Refused { status, retry_after: number("Retry-After").map(wait) });
    }
    let body = response.body_mut().with_config().limit(LARGEST_PAGE).read_to_vec()?;
    let body: Body = serde_json::from_slice(&body)
        .map_err(|error| if error.is_eof() { Error::CutShort } else { Error::NotJson })?;
    // A transaction that is cancelled after the status went out ends its rows with an error.
    if body.error.is_some() {
        return Err(Error::CutShort);
    }
    let rows = body.result.iter().map(|columns| row(columns, api));
    let rows = rows.collect::<Result<_, _>>()?;
    // An ACL may hide a field in some rows, and a reference may be empty in some.
    let is_missing = |field: &&String| body.result.iter().all(|row| !row.contains_key(*field));
    match queried.iter().find(is_missing).filter(|_| !body.result.is_empty() && offset == 0) {
        Some(field) => Err(Error::UnknownField(field.clone())),
        None => Ok(Page { rows, total }),
    }
}

/// The API leaves out a column that is unknown or forbidden, and says nothing.
fn row(columns: &Map<String, Value>, api: &TableApi) -> Result<Row, Error> {
    let text = |column: &str, key| match columns.get(column) {
        // No valid name is as long, and 200,000 rows are kept at once.
        Some(Value::String(text)) => Ok(text.trim().chars().take(256).collect()),
        Some(Value::Null) => Ok(String::new()),
        _ => Err(Error::Column { column: column.into(), key }),
    };
    Ok(Row {
        id: text("sys_id", "table")?,
        alias: text(&api.alias_column, "alias_column")?,
        topic: text(&api.topic_column, "topic_column")?,
    })
}

/// The instance allows names that Kafka does not, and the same name in each application scope. One
/// such must not block the rest.
fn aliases(rows: &[Row], naming: &Naming) -> InstanceAliases {
    let (mut pairs, mut set_aside) = (BTreeSet::new(), BTreeMap::new());
    for row in rows.iter().filter(|row| !row.alias.is_empty() && !row.topic.is_empty()) {
        match (alias_name(&row.alias, naming), alias_topic(&row.topic, naming)) {
            (Ok(name), Ok(topic)) => drop(pairs.insert((name, topic))),
            (Ok(name), Err(why)) => drop(set_aside.insert(name, why)),
            (Err(why), _) => drop(set_aside.insert(row.alias.as_str().into(), why)),
        }
    }
    let (mut topics, mut names) = (BTreeMap::new(), BTreeMap::new());
    for (name, topic) in &pairs {
        if let Some(other) = topics.insert(name, topic) {
            set_aside.insert(name.clone(), format!("it leads to both {other} and {topic}"));
        }
        if let Some(other) = names.insert(topic, name) {
            let why = format!("{topic} has two aliases, {other} and {name}");
            set_aside.extend([other, name].map(|name| (name.clone(), why.clone())));
        }
    }
    let usable = pairs.into_iter().filter(|(name, _)| !set_aside.contains_key(name));
    let usable = usable.map(|(name, topic)| Alias {
        name,
        topic,
        force: false,
        continuous: false,
        source: AliasSource::Instance,
    });
    InstanceAliases { usable: usable.collect(), set_aside }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn page_of(table: &[u8], offset: usize, limit: usize, counted: bool) -> Page {
        let row = |id: &u8| Row { id: id.to_string(), alias: String::new(), topic: String::new() };
        let rows = table.iter().skip(offset).take(limit).map(row).collect();
        Page { rows, total: counted.then_some(table.len()) }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_change_between_pages_never_hides_a_row_that_stayed(
            before in prop::collection::btree_set(0u8..24, 0..16),
            toggled in prop::collection::btree_set(0u8..24, 0..3),
            (changes_after, limit, counted) in (1..4, 2usize..6, any::<bool>()),
        ) {
            let after = &before ^ &toggled;
            let mut pages = 0;
            let read = all_rows(|offset| {
                pages += 1;
                let table = if pages > changes_after { &after } else { &before };
                Ok(page_of(&Vec::from_iter(table.clone()), offset, limit, counted))
            });
            match read {
                Ok(rows) => for id in &before & &after {
                    prop_assert!(rows.iter().any(|row| row.id == id.to_string()));
                },
                Err(error) => prop_assert!(!toggled.is_empty(), "{error}"),
            }
        }
    }
}
