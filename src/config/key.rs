//! A key of a TOML file: its value if that is sound, and its place for reporting what is not.

use std::cell::RefCell;
use std::fmt::Display;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::{Deserialize, Deserializer};

use super::problem::Problem;
use super::stamp::{Stamp, Stamps};
use crate::disk;

thread_local! {
    /// Serde has no way to hand a value its context.
    static CURRENT: RefCell<Place> = RefCell::default();
}

/// One file while it is being read.
#[derive(Default)]
pub(super) struct Source {
    pub folder: PathBuf,
    pub files: RefCell<Stamps>,
    pub line_ends: Vec<usize>,
    /// Each with its key.
    pub problems: RefCell<Vec<(String, Problem)>>,
}

impl Source {
    pub fn line(&self, span: Option<Range<usize>>) -> Option<usize> {
        span.map(|span| self.line_ends.partition_point(|end| *end < span.start) + 1)
    }
}

/// Where a key stands, or would stand.
#[derive(Clone, Default)]
pub(super) struct Place {
    pub source: Rc<Source>,
    pub name: String,
    pub line: Option<usize>,
    pub is_set: bool,
    /// The value as text, if it is a text, a number or a boolean.
    pub scalar: Option<String>,
}

impl Place {
    /// Of the value that is being deserialized.
    pub fn current() -> Self {
        CURRENT.with_borrow(Self::clone)
    }

    pub fn enter(&self) {
        CURRENT.set(self.clone());
    }

    pub fn problem(&self, message: impl Display) {
        let message = match &*self.name {
            "" => message.to_string(),
            key => format!("`{key}`: {message}"),
        };
        self.source
            .problems
            .borrow_mut()
            .push((self.name.clone(), Problem { line: self.line, message }));
    }

    pub fn check<T>(&self, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|error| self.problem(error)).ok()
    }

    /// Whether the value is this keyword.
    pub fn is(&self, keyword: &str) -> bool {
        self.scalar.as_deref().is_some_and(|text| fold(text) == fold(keyword))
    }

    /// Reads a file that the config depends on, so that a change to it reloads the config.
    pub fn read(&self, path: &Path) -> Result<Vec<u8>, String> {
        self.source.files.borrow_mut().entry(path.into()).or_insert_with(|| Stamp::of(path));
        disk::read(path, disk::MAX_SMALL_FILE)
            .map_err(|error| format!("cannot read {}: {error}", path.display()))
    }
}

/// Keys and keywords are the same in any letter case, and with `-` or `.` for `_`.
pub(super) fn fold(word: &str) -> String {
    word.trim().to_ascii_lowercase().replace(['-', '.'], "_")
}

/// Deserializing it never fails: a faulty value is reported, and reads as absent.
pub(super) struct Key<T> {
    pub value: Option<T>,
    place: Place,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Key<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let place = Place::current();
        Ok(Self { value: place.check(Option::deserialize(deserializer)).flatten(), place })
    }
}

impl<T> Deref for Key<T> {
    type Target = Place;

    fn deref(&self) -> &Place {
        &self.place
    }
}

impl<T> Key<T> {
    pub fn required(&self) -> &Self {
        if !self.is_set {
            self.problem("missing; add this key");
        }
        self
    }
}

impl<T: Deref<Target: Clone>> Key<T> {
    pub fn get(&self) -> Option<T::Target> {
        self.value.as_deref().cloned()
    }

    pub fn or(&self, default: impl Into<T::Target>) -> T::Target {
        self.get().unwrap_or_else(|| default.into())
    }
}

/// An array. A lone value or table counts as an array of one.
pub(super) type List<T> = Key<Vec<Key<T>>>;

impl<T> List<T> {
    /// The sound elements, each with its place.
    pub fn elements(&self) -> impl Iterator<Item = (&Place, &T)> {
        self.value
            .iter()
            .flatten()
            .filter_map(|element| Some((&element.place, element.value.as_ref()?)))
    }

    pub fn is_empty(&self) -> bool {
        self.value.as_ref().is_some_and(Vec::is_empty)
    }
}
