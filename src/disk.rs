//! Files: each is read up to a stated size, and written whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

pub(crate) const SECRET: u32 = 0o600;
pub(crate) const PUBLIC: u32 = 0o644;

/// The limit for certificates, key stores, secrets and revocation lists.
pub(crate) const MAX_SMALL_FILE: u64 = 16 << 20;

/// Refuses a file of over `limit` bytes, which is a whole number of MiB.
pub(crate) fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let stated = file.metadata()?.len();
    let mut content = Vec::new();
    // A pipe or a device states no length.
    if stated <= limit {
        content.reserve_exact(stated as usize);
        file.take(limit + 1).read_to_end(&mut content)?;
    }
    if stated.max(content.len() as u64) > limit {
        let message = format!("it is over the limit of {} MiB for such a file", limit >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    Ok(content)
}

pub(crate) fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    let not_text = |_| io::Error::new(io::ErrorKind::InvalidData, "it is not UTF-8 text");
    String::from_utf8(read(path, limit)?).map_err(not_text)
}

/// Where a path leads, through any link.
pub(crate) fn resolve(path: &Path) -> io::Result<PathBuf> {
    fs::canonicalize(path).or_else(|_| std::path::absolute(path))
}

/// Fails if the file exists.
pub(crate) fn create(path: &Path, mode: u32, content: &[u8]) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    fs::create_dir_all(folder(&path))?;
    draft(&path, mode, |file| file.write_all(content))?.persist_noclobber(&path)?;
    File::open(folder(&path))?.sync_all()
}

pub(crate) fn replace(path: &Path, mode: u32, content: &[u8]) -> io::Result<()> {
    replace_with(path, mode, |file| file.write_all(content))
}

/// A link stays a link, and a file keeps its owner and mode. `mode` is for a new file.
pub(crate) fn replace_with(
    path: &Path,
    mode: u32,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let path = resolve(path)?;
    let old = fs::metadata(&path).ok();
    let next = draft(&path, old.as_ref().map_or(mode, MetadataExt::mode), write)?;
    // Under sudo the bridge's user must keep its access. Others may not give files away, and a
    // service's system call filter may forbid the attempt.
    let new = next.as_file().metadata()?;
    if let Some(old) = old.filter(|old| (old.uid(), old.gid()) != (new.uid(), new.gid())) {
        let _ = fchown(&next, None, Some(old.gid()));
        let _ = fchown(&next, Some(old.uid()), None);
    }
    next.persist(&path)?;
    File::open(folder(&path))?.sync_all()
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn draft(
    path: &Path,
    mode: u32,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<NamedTempFile> {
    let draft = NamedTempFile::new_in(folder(path))?;
    draft.as_file().set_permissions(Permissions::from_mode(mode))?;
    let mut buffered = BufWriter::new(draft.as_file());
    write(&mut buffered)?;
    buffered.into_inner()?;
    draft.as_file().sync_all()?;
    Ok(draft)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_stays_a_link_and_its_target_keeps_its_mode() {
        let dir = tempfile::tempdir().unwrap();
        let (link, target) = (dir.path().join("link"), dir.path().join("elsewhere/target"));
        create(&target, 0o640, b"old").unwrap();
        assert!(create(&target, 0o640, b"again").is_err());
        std::os::unix::fs::symlink(&target, &link).unwrap();

        replace(&link, PUBLIC, b"new").unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(&target).unwrap(), b"new");
        assert_eq!(target.metadata().unwrap().mode() & 0o777, 0o640);
    }
}
