//! Reads a TOML file into a derived type, and gathers every problem with its line.

use std::cell::RefCell;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use serde::de::DeserializeOwned;
use toml::de::DeTable;
use toml_edit::Document;

use super::deserializer::{KeyNames, Node};
use super::key::{Place, Source};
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

/// Hands `resolve` the file's keys. Also gives the other files that were read.
pub(super) fn read<K: DeserializeOwned, T>(
    text: &str,
    path: &Path,
    resolve: impl FnOnce(&Place, K) -> T,
) -> Result<(T, Stamps), Problems> {
    read_minding(text, path, |_| true, resolve)
}

/// The same, but a faulty value is a problem only if its key `counts`.
pub(super) fn read_minding<K: DeserializeOwned, T>(
    text: &str,
    path: &Path,
    counts: impl Fn(&str) -> bool,
    resolve: impl FnOnce(&Place, K) -> T,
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
    let (top, names) =
        (Place { source: Rc::new(source), ..Place::default() }, RefCell::<KeyNames>::default());
    let keys = K::deserialize(Node::top(document.as_table(), top.clone(), &names));
    // The last value may have been a secret.
    Place::default().enter();
    let (value, source) =
        (resolve(&top, keys.map_err(|error| Problems::one(path.display(), error))?), &top.source);
    source.problems.borrow_mut().retain(|(key, _)| counts(key));
    names
        .borrow()
        .report_unknown(Problems::MOST + 1)
        .for_each(|(place, message)| place.problem(message));
    let problems = Vec::from_iter(source.problems.take().into_iter().map(|(_, problem)| problem));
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
