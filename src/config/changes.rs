//! What differs between two configs, for the log.

use std::collections::{BTreeMap, BTreeSet};

use toml::Value;

use super::key::fold;
use super::top::Config;

const MOST_NAMED: usize = 40;
/// A value under a key with one of these in its name may be a secret.
const HIDDEN: [&str; 6] = ["password", "secret", "token", "proxy", "url", "extensions"];

/// Each key of the file with its value, or with a hash in place of a secret.
#[derive(Default)]
pub(crate) struct Written(BTreeMap<String, Result<String, u64>>);

impl Written {
    pub(super) fn of(text: &str) -> Self {
        let mut all = Self::default();
        all.add("", &Value::Table(text.trim_start_matches('\u{feff}').parse().unwrap_or_default()));
        all
    }

    fn add(&mut self, path: &str, value: &Value) {
        match value {
            Value::Table(table) => {
                table.iter().for_each(|(key, own)| self.add(&format!("{path}.{}", fold(key)), own))
            }
            Value::Array(all) if all.iter().any(Value::is_table) => {
                for (index, own) in all.iter().enumerate() {
                    let name = ["name", "identity", "client_id"]
                        .into_iter()
                        .find_map(|key| own.get(key)?.as_str());
                    let place = name.map(|name| format!("{path}[{name}]"));
                    let is_taken =
                        |place: &String| self.0.keys().any(|key| key.starts_with(&place[1..]));
                    let place = place.filter(|place| !is_taken(place));
                    self.add(&place.unwrap_or(format!("{path}[{}]", index + 1)), own);
                }
            }
            value => {
                let (text, is_hidden) =
                    (value.to_string(), HIDDEN.iter().any(|word| path.contains(word)));
                let shown = if is_hidden {
                    Err(xxhash_rust::xxh3::xxh3_64(text.as_bytes()))
                } else {
                    Ok(text)
                };
                self.0.insert(path[1..].into(), shown);
            }
        }
    }
}

pub(crate) fn describe_changes(old: &Config, new: &Config) -> String {
    let keys = BTreeSet::from_iter(old.written.0.keys().chain(new.written.0.keys()));
    let values = keys.into_iter().map(|key| (key, [old, new].map(|own| own.written.0.get(key))));
    let mut changes =
        Vec::from_iter(values.filter(|(_, [from, to])| from != to).map(|(key, both)| {
            let [from, to] =
                both.map(|own| own.map_or("unset", |own| own.as_deref().unwrap_or("(hidden)")));
            format!("{key}: {from} -> {to}")
        }));
    let rewritten = new.files.iter().filter(|(path, stamp)| {
        Some(*path) != new.path.as_ref()
            && old.files.get(*path).is_some_and(|before| before != *stamp)
    });
    changes.extend(rewritten.map(|(path, _)| format!("{} was rewritten", path.display())));
    let users = [old, new].map(|own| {
        own.listen.security.logins.as_ref().map(|own| own.users.clone()).unwrap_or_default()
    });
    for name in BTreeSet::from_iter(users.iter().flat_map(|own| own.by_name.keys())) {
        changes.extend(match users.each_ref().map(|own| own.fingerprint(name)) {
            [None, _] => Some(format!("user {name} was added")),
            [_, None] => Some(format!("user {name} was removed")),
            [from, to] => (from != to).then(|| format!("user {name} has a new password")),
        });
    }
    let more = changes.split_off(changes.len().min(MOST_NAMED)).len();
    changes.extend((more > 0).then(|| format!("and {more} more")));
    if changes.is_empty() { "nothing".into() } else { changes.join("; ") }
}
