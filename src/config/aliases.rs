//! The alias file.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::key::{self, Key};
use super::naming::short;
use super::problem::Problems;
use super::reader;
use super::values::{Flag, Text};
use crate::topics::{Alias, AliasSource, ClusterTopic, Naming};

pub(crate) const MAX_ALIAS_FILE: u64 = 32 << 20;
const MAX_ALIASES: usize = 200_000;
/// The file is parsed in parts of about this size, which bounds the parser's memory.
const PART: usize = 64 << 10;

#[derive(serde::Deserialize)]
struct FileKeys {
    alias: key::List<AliasKeys>,
}

#[derive(serde::Deserialize)]
struct AliasKeys {
    name: Key<Text>,
    topic: Key<Text>,
    force: Key<Flag>,
    continuous: Key<Flag>,
}

pub(crate) fn load_aliases(path: &Path, naming: &Naming) -> Result<Vec<Alias>, Problems> {
    parse_aliases(&reader::read_text(path, MAX_ALIAS_FILE)?, path, naming)
}

/// Whether the file is missing, or holds nothing at all.
pub(crate) fn is_blank(path: &Path) -> bool {
    match crate::disk::read_text(path, 1 << 20) {
        Ok(text) => text.trim_start_matches('\u{feff}').trim().is_empty(),
        Err(error) => error.kind() == std::io::ErrorKind::NotFound,
    }
}

pub(crate) fn parse_aliases(
    text: &str,
    path: &Path,
    naming: &Naming,
) -> Result<Vec<Alias>, Problems> {
    // An editor that saves in place empties the file first.
    if text.trim_start_matches('\u{feff}').trim().is_empty() {
        let fix = "the file is empty; to have no aliases, leave a comment in it";
        return Err(Problems::one(path.display(), fix));
    }
    let (mut list, mut problems) = (List::with_room_for(text), None::<Problems>);
    let mut rest = text;
    while !rest.is_empty() && !problems.as_ref().is_some_and(Problems::is_cut_short) {
        let part;
        (part, rest) = rest.split_at(end_of_part(rest));
        if part.len() as u64 > reader::MAX_TOML {
            let (line, limit) = (list.lines_before + 1, reader::MAX_TOML >> 20);
            let fix = format!(
                "from line {line}, over {limit} MiB hold no [[alias]] line; start each alias with one"
            );
            return Err(Problems::one(path.display(), fix));
        }
        let read = reader::read(part, path, |_, keys| list.read(keys, naming));
        if let Err(more) = read.map_err(|more| more.below(list.lines_before)) {
            problems = problems.into_iter().chain([more]).reduce(|all, more| all.and(Some(more)));
        }
        if list.aliases.len() > MAX_ALIASES {
            let fix = format!("it has over {MAX_ALIASES} aliases, which is the limit");
            return Err(Problems::one(path.display(), fix));
        }
        list.lines_before += part.matches('\n').count();
    }
    problems.map_or(Ok(list.aliases), Err)
}

/// Where the first `[[table]]` after [`PART`] bytes starts. No valid name or topic holds such a line.
fn end_of_part(text: &str) -> usize {
    let mut end = 0;
    for line in text.split_inclusive('\n') {
        if end >= PART && line.trim_start().starts_with("[[") {
            break;
        }
        end += line.len();
    }
    end
}

/// The short name of an alias that was written with or without `snc.<instance>.`.
pub(crate) fn alias_name(text: &str, naming: &Naming) -> Result<Arc<str>, String> {
    let name = short(text, naming)?;
    let full = naming.client_name(name).map_err(|error| error.to_string())?;
    if naming.is_reserved(&full) {
        return Err(format!("{full} is the name of an internal topic; choose another"));
    }
    Ok(name.into())
}

pub(crate) fn alias_topic(text: &str, naming: &Naming) -> Result<ClusterTopic, String> {
    let topic = ClusterTopic::new(text.into()).map_err(|error| error.to_string())?;
    if naming.is_reserved(&topic) {
        return Err(format!("{topic} is an internal topic, and no alias may lead to it"));
    }
    Ok(topic)
}

/// The aliases of the parts that have been read.
struct List {
    aliases: Vec<Alias>,
    lines_before: usize,
    /// The line of each name and of each topic.
    names: HashMap<Arc<str>, usize>,
    topics: HashMap<ClusterTopic, usize>,
}

impl List {
    fn with_room_for(text: &str) -> Self {
        let count = text.matches("[[").count().min(MAX_ALIASES);
        let (names, topics) = (HashMap::with_capacity(count), HashMap::with_capacity(count));
        Self { aliases: Vec::with_capacity(count), lines_before: 0, names, topics }
    }
    fn read(&mut self, file: FileKeys, naming: &Naming) {
        for (_, keys) in file.alias.elements() {
            let alias = self.read_one(keys, naming);
            self.aliases.extend(alias);
        }
    }

    fn read_one(&mut self, keys: &AliasKeys, naming: &Naming) -> Option<Alias> {
        let (name_field, topic_field, force) =
            (keys.name.required(), keys.topic.required(), keys.force.or(false));
        let continuous = keys.continuous.or(false);
        let name = name_field.get().and_then(|text| name_field.check(alias_name(&text, naming)));
        let topic =
            topic_field.get().and_then(|text| topic_field.check(alias_topic(&text, naming)));
        let (name, topic) = name.zip(topic)?;
        let [name_line, topic_line] =
            [name_field, topic_field].map(|field| self.lines_before + field.line.unwrap_or(1));
        if let Some(line) = self.names.insert(name.clone(), name_line) {
            name_field
                .problem(format_args!("the alias {name} stands on line {line} too; keep one"));
        } else if let Some(line) = self.topics.insert(topic.clone(), topic_line) {
            topic_field.problem(format_args!(
                "{topic} has another alias on line {line}, and a topic has one name; keep one"
            ));
        }
        Some(Alias { name, topic, force, continuous, source: AliasSource::File })
    }
}
