//! Walks a TOML file, and gathers every problem with its line.
//!
//! Reading never stops at a problem: a faulty value reads as absent, and the caller goes on with
//! the default. A key that no caller asked for is a problem too.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};

use toml::de::DeTable;
use toml_edit::{Document, Item, TableLike};

use super::field::Field;
use super::problem::{Problem, Problems};
use super::stamp::Stamps;
use crate::disk;

/// The most text that is parsed at once. The parser takes about 50 times as much memory.
pub(super) const MAX_TOML: u64 = 4 << 20;

pub(super) fn read_text(path: &Path, limit: u64) -> Result<String, Problems> {
    disk::read_text(path, limit).map_err(|error| match error.kind() {
        ErrorKind::InvalidData => Problems::one(path.display(), "not UTF-8 text; save it as UTF-8"),
        _ => Problems::one(path.display(), format_args!("cannot be read: {error}")),
    })
}

/// Hands `resolve` the top of the file. Also gives the other files that it read.
pub(super) fn read<T>(
    text: &str,
    path: &Path,
    resolve: impl FnOnce(&Table) -> T,
) -> Result<(T, Stamps), Problems> {
    read_minding(text, path, |_| true, resolve)
}

/// The same, but a faulty value is a problem only if its key `counts`.
pub(super) fn read_minding<T>(
    text: &str,
    path: &Path,
    counts: impl Fn(&str) -> bool,
    resolve: impl FnOnce(&Table) -> T,
) -> Result<(T, Stamps), Problems> {
    let source = Source {
        folder: path.parent().unwrap_or(path).into(),
        line_ends: text.match_indices('\n').map(|(at, _)| at).collect(),
        ..Source::default()
    };
    let document = Document::parse(text).map_err(|error| {
        let others = DeTable::parse_recoverable(text).1;
        let others = others.iter().map(|error| (error.span(), error.message()));
        let problem = |(span, message): (Option<Range<usize>>, _)| Problem {
            line: source.line(span.clone()),
            message: syntax(text, span, message),
        };
        let all = [(error.span(), error.message())].into_iter().chain(others);
        let mut problems: Vec<_> = all.take(Problems::MOST).map(problem).collect();
        // One slip makes the parser stumble several times on its line.
        problems.sort_by_key(|problem| problem.line);
        problems.dedup_by_key(|problem| problem.line);
        Problems::new(path.display(), problems)
    })?;
    let value = resolve(&Table::new(&source, String::new(), None, Some(document.as_table())));

    let known = source.known.take();
    let faults = source.problems.take().into_iter().filter(|(key, _)| counts(key));
    let mut problems: Vec<_> = faults.map(|(_, problem)| problem).collect();
    let strays = source.strays.take();
    problems.extend(strays.iter().take(Problems::MOST + 1).map(|stray| stray.problem(&known)));
    if problems.is_empty() {
        Ok((value, source.files.take()))
    } else {
        Err(Problems::new(path.display(), problems))
    }
}

/// The parser's own message, without its excerpt of the file.
fn syntax(text: &str, span: Option<Range<usize>>, message: &str) -> String {
    let before = span.and_then(|span| text.get(..span.start)).unwrap_or_default();
    let line = text[before.rfind('\n').map_or(0, |at| at + 1)..].lines().next().unwrap_or_default();
    let fix = if line.contains(['“', '”', '‘', '’']) {
        "; replace the curly quotes with straight ones"
    } else if line.contains('\u{a0}') {
        "; replace the no-break space with a plain one"
    } else if line.contains('\\') {
        "; put a value with backslashes in 'single quotes'"
    } else if line.trim_start().starts_with('[') && message.contains("duplicate") {
        "; a [table] stands once, and each entry of a list starts with [[double brackets]]"
    } else {
        ""
    };
    format!("not valid TOML: {}{fix}", message.trim().replace('\n', "; "))
}

/// One file while it is being read.
#[derive(Default)]
pub(super) struct Source {
    pub folder: PathBuf,
    pub files: RefCell<Stamps>,
    line_ends: Vec<usize>,
    /// Each with its key.
    problems: RefCell<Vec<(String, Problem)>>,
    /// Each table's name with each key that was asked of it.
    known: RefCell<BTreeSet<(String, &'static str)>>,
    strays: RefCell<Vec<Stray>>,
}

impl Source {
    pub fn line(&self, span: Option<Range<usize>>) -> Option<usize> {
        span.map(|span| self.line_ends.partition_point(|end| *end < span.start) + 1)
    }

    pub fn report(&self, line: Option<usize>, key: &str, message: impl Display) {
        let message =
            if key.is_empty() { message.to_string() } else { format!("`{key}`: {message}") };
        self.problems.borrow_mut().push((key.into(), Problem { line, message }));
    }
}

/// A key that nobody asked for.
struct Stray {
    table: String,
    key: String,
    line: Option<usize>,
}

impl Stray {
    fn problem(&self, known: &BTreeSet<(String, &'static str)>) -> Problem {
        let key = fold(&self.key);
        let siblings = known.iter().filter(|(table, _)| *table == self.table).map(|(_, key)| *key);
        let nearest = siblings
            .clone()
            .map(|sibling| (strsim::jaro_winkler(&key, sibling), sibling))
            .filter(|(likeness, _)| *likeness > 0.8)
            .max_by(|a, b| a.0.total_cmp(&b.0));
        let home = known.iter().find(|(table, other)| *other == key && *table != self.table);
        let fix = match (home, nearest) {
            (_, Some((0.95.., sibling))) | (None, Some((_, sibling))) => {
                format!("did you mean `{sibling}`?")
            }
            (Some((table, _)), _) if table.is_empty() => "move it above the first [table]".into(),
            (Some((table, _)), _) => format!("it belongs in the `{table}` table"),
            (None, None) => {
                format!("the keys here are {}", siblings.collect::<Vec<_>>().join(", "))
            }
        };
        let name = join(&self.table, self.key.escape_debug());
        Problem { line: self.line, message: format!("`{name}`: unknown key; {fix}") }
    }
}

/// Keys and keywords are the same in any letter case, and with `-` or `.` for `_`.
pub(super) fn fold(word: &str) -> String {
    word.trim().to_ascii_lowercase().replace(['-', '.'], "_")
}

fn join(table: &str, key: impl Display) -> String {
    if table.is_empty() { key.to_string() } else { format!("{table}.{key}") }
}

struct Entry<'a> {
    key: &'a str,
    folded: String,
    line: Option<usize>,
    item: &'a Item,
}

pub(crate) struct Table<'a> {
    source: &'a Source,
    name: String,
    line: Option<usize>,
    entries: Vec<Entry<'a>>,
    asked: RefCell<Vec<&'static str>>,
}

impl<'a> Table<'a> {
    pub(super) fn new(
        source: &'a Source,
        name: String,
        line: Option<usize>,
        table: Option<&'a dyn TableLike>,
    ) -> Self {
        let entries = table.into_iter().flat_map(|table| {
            table.iter().map(move |(key, item)| {
                let line = source.line(table.key(key).and_then(|key| key.span())).or(line);
                Entry { key, folded: fold(key), line, item }
            })
        });
        Self { source, name, line, entries: entries.collect(), asked: RefCell::default() }
    }

    pub fn field(&self, key: &'static str) -> Field<'a> {
        self.asked.borrow_mut().push(key);
        let mut matching = self.entries.iter().filter(|entry| entry.folded == key);
        let field = self.field_of(key, matching.next());
        for again in matching {
            self.field_of(key, Some(again)).problem("stands twice, in two spellings; keep one");
        }
        field
    }

    pub fn table(&self, key: &'static str) -> Option<Self> {
        self.field(key).table()
    }

    /// A table that reads as empty when it is absent.
    pub fn section(&self, key: &'static str) -> Self {
        let empty = || Self::new(self.source, join(&self.name, key), self.line, None);
        self.table(key).unwrap_or_else(empty)
    }

    pub fn tables(&self, key: &'static str) -> Vec<Self> {
        self.field(key).tables()
    }

    /// Every entry of a table whose keys are the user's own.
    pub fn into_entries(mut self) -> Vec<(&'a str, Field<'a>)> {
        let entries = std::mem::take(&mut self.entries);
        entries.iter().map(|e| (e.key, self.field_of(e.key.escape_debug(), Some(e)))).collect()
    }

    pub fn problem(&self, message: impl Display) {
        self.source.report(self.line, &self.name, message);
    }

    fn field_of(&self, key: impl Display, entry: Option<&Entry<'a>>) -> Field<'a> {
        let line = entry.map_or(self.line, |entry| entry.line);
        Field::new(self.source, join(&self.name, key), line, entry.map(|entry| entry.item))
    }
}

impl Drop for Table<'_> {
    fn drop(&mut self) {
        let asked = self.asked.take();
        let strays = self.entries.iter().filter(|entry| !asked.contains(&&*entry.folded));
        self.source.strays.borrow_mut().extend(strays.map(|entry| Stray {
            table: self.name.clone(),
            key: entry.key.into(),
            line: entry.line,
        }));
        self.source.known.borrow_mut().extend(asked.iter().map(|key| (self.name.clone(), *key)));
    }
}
