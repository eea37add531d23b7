//! The admin token of a bridge whose config sets none.
//!
//! It is made at start-up and left in a file that only the bridge's user can read, where that
//! user's commands find it.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};
use uuid::Uuid;

use crate::disk;

pub(crate) fn generate() -> SecretString {
    Uuid::new_v4().simple().to_string().into()
}

/// In `state_dir` and in the user's state folder, as far as there are such.
pub(crate) fn places(state_dir: Option<&Path>, admin_port: u16) -> Vec<PathBuf> {
    let users = || {
        let chosen = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
        let usual = || Some(std::env::home_dir()?.join(".local/state"));
        Some(chosen.filter(|dir| dir.is_absolute()).or_else(usual)?.join("hermes-bridge"))
    };
    let dirs = state_dir.map(Path::to_path_buf).into_iter().chain(users());
    dirs.map(|dir| dir.join(format!("admin-{admin_port}.token"))).collect()
}

pub(crate) fn read(path: &Path) -> io::Result<SecretString> {
    Ok(disk::read_text(path, disk::MAX_SMALL_FILE)?.trim_start_matches('\u{feff}').trim().into())
}

/// Removed when dropped.
pub(super) struct TokenFile(PathBuf);

impl TokenFile {
    pub fn write(path: &Path, token: &SecretString) -> io::Result<Self> {
        let dir = path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(dir)?;
        // A temporary file has mode 0600 from its first moment.
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        writeln!(file, "{}", token.expose_secret())?;
        file.persist(path)?;
        Ok(Self(path.into()))
    }
}

impl Drop for TokenFile {
    fn drop(&mut self) {
        // A file that stays behind opens nothing: the next start makes another token.
        let _ = fs::remove_file(&self.0);
    }
}
