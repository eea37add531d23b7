//! The authority's files, with errors that name them.

use std::path::Path;

use anyhow::Context;

use crate::disk;
pub(super) use crate::disk::{PUBLIC, SECRET};

pub(super) fn read(path: &Path) -> anyhow::Result<String> {
    disk::read_text(path, disk::MAX_SMALL_FILE)
        .with_context(|| format!("cannot read {}", path.display()))
}

/// The first of these files that is there already.
pub(super) fn existing<'a>(dir: &Path, names: &[&'a str]) -> Option<&'a str> {
    names.iter().copied().find(|name| dir.join(name).symlink_metadata().is_ok())
}

/// Fails if the file exists.
pub(super) fn create(path: &Path, mode: u32, content: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let written = disk::create(path, mode, content.as_ref());
    written.with_context(|| format!("cannot create {}", path.display()))
}

/// For public files only.
pub(super) fn replace(path: &Path, content: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let written = disk::replace(path, PUBLIC, content.as_ref());
    written.with_context(|| format!("cannot write {}", path.display()))
}
