//! `[[access]]`: who may use which topics, groups and transactional ids.

use super::key::{Key, List};
use super::naming::short;
use super::values::Text;
use crate::login::{OAUTH_PREFIX, USER_PREFIX};
use crate::policy::{Pattern, Rule};
use crate::topics::{DEFAULT_NAMESPACE, Naming};

#[derive(serde::Deserialize)]
pub(super) struct AccessKeys {
    identity: Key<Text>,
    read: List<Text>,
    write: List<Text>,
    admin: List<Text>,
    groups: List<Text>,
    transactional_ids: List<Text>,
}

/// The kinds of identity that clients can prove.
#[derive(Clone, Copy)]
pub(super) struct Provable {
    /// By a certificate, or by a login that is passed through.
    pub bare_names: bool,
    pub users: bool,
    pub tokens: bool,
}

impl Provable {
    pub fn any(self) -> bool {
        self.bare_names || self.users || self.tokens
    }
}

pub(super) fn read_all(all: &List<AccessKeys>, naming: &Naming, provable: Provable) -> Vec<Rule> {
    if all.is_empty() {
        all.problem("with no rule, every client may do everything; add a rule or remove this key");
    }
    let topics = |key| patterns(key, |text| topic_pattern(text, naming));
    let rules = all.elements().map(|(_, keys)| Rule {
        identity: identity(keys.identity.required(), provable).unwrap_or_default(),
        read: topics(&keys.read),
        write: topics(&keys.write),
        admin: topics(&keys.admin),
        groups: patterns(&keys.groups, id_pattern),
        transactional_ids: patterns(&keys.transactional_ids, id_pattern),
    });
    rules.collect()
}

pub(super) fn identity(key: &Key<Text>, provable: Provable) -> Option<String> {
    let text = key.get()?;
    let has_logins = provable.users || provable.tokens;
    let (kind, rest) = text.split_once(':').unwrap_or_default();
    let (prefix, name) = match &*format!("{}:", kind.trim().to_ascii_lowercase()) {
        // Kafka's own ACLs write a principal with this prefix.
        "user:" => ("", rest.trim()),
        USER_PREFIX if has_logins => (USER_PREFIX, rest.trim()),
        OAUTH_PREFIX if has_logins => (OAUTH_PREFIX, rest.trim()),
        _ => ("", &*text),
    };
    let fix = match prefix {
        USER_PREFIX if !provable.users => Some("set `listen.sasl.users_file`"),
        OAUTH_PREFIX if !provable.tokens => Some("add `[listen.sasl.oauth]`"),
        "" if name == "*" || provable.bare_names => None,
        "" if has_logins => Some("write login:NAME for a user, or oauth:SUBJECT for a token"),
        "" => Some(
            "set `listen.tls.client_ca`, add `[listen.sasl]` or pass SASL logins through, or write \
             \"*\" for every client",
        ),
        _ => None,
    };
    if name.is_empty() {
        key.problem("names nobody; add the user's name");
    } else if name == "*" && !prefix.is_empty() {
        key.problem("takes no pattern; name one client, or write \"*\" for every client");
    } else if let Some(fix) = fix {
        key.problem(format_args!("no client can prove this identity; {fix}"));
    }
    Some(format!("{prefix}{name}"))
}

fn patterns(key: &List<Text>, read: impl Fn(&str) -> Result<Pattern, String>) -> Vec<Pattern> {
    key.elements().filter_map(|(place, text)| place.check(read(text))).collect()
}

fn topic_pattern(text: &str, naming: &Naming) -> Result<Pattern, String> {
    if let Some((kind, name)) = text.split_once(':')
        && kind.trim().eq_ignore_ascii_case("namespace")
    {
        let known: Vec<&str> =
            naming.namespaces.iter().map(|space| &*space.name).chain([DEFAULT_NAMESPACE]).collect();
        if !known.contains(&name.trim()) {
            return Err(format!(
                "names an unknown namespace; those known are {}",
                known.join(", ")
            ));
        }
        return Ok(Pattern::Namespace(name.trim().into()));
    }
    match id_pattern(text)? {
        Pattern::Prefix(start) => Ok(Pattern::Prefix(short(&start, naming)?.into())),
        _ => match short(text, naming)? {
            "" => Err("names no topic; end it with `*` for all that start so".into()),
            name => Ok(Pattern::Exact(name.into())),
        },
    }
}

pub(super) fn id_pattern(text: &str) -> Result<Pattern, String> {
    match text.split_once('*') {
        _ if text.contains(',') => Err(r#"holds a comma; write a list, as in ["a", "b"]"#.into()),
        None => Ok(Pattern::Exact(text.into())),
        Some((".", "")) => Err(r#"is no regular expression; write "*" for everything"#.into()),
        Some((start, "")) => Ok(Pattern::Prefix(start.into())),
        Some(_) => Err("`*` may stand only at the end".into()),
    }
}
