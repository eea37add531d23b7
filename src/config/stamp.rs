//! Tells whether a file is still the one that was read.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub(crate) type Stamps = BTreeMap<PathBuf, Stamp>;

/// The inode, length and time of change of what a path leads to. Nothing if it is missing.
///
/// Stamps are compared only with each other. A file's time comes from a coarse clock or another
/// machine's, and a link can be pointed at an older file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Stamp(Option<(u64, u64, i64, i64)>);

impl Stamp {
    /// Take it before reading the file, so that no change falls in between.
    pub fn of(path: &Path) -> Self {
        Self(path.metadata().ok().map(|m| (m.ino(), m.len(), m.ctime(), m.ctime_nsec())))
    }
}
