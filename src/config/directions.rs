//! The part of a config that commands need to reach a bridge and its alias file.
//!
//! An operator's shell seldom has the bridge's passwords and keys, so faults elsewhere do not count.

use std::path::{Path, PathBuf};

use super::operations::Admin;
use super::problem::Problems;
use super::reader;
use super::top::Config;
use crate::topics::Naming;

const KEYS: [&str; 6] =
    ["admin", "catalog.aliases_file", "instance", "replicas.topic", "state_dir", "topic_prefix"];

pub(crate) struct Directions {
    pub admin: Admin,
    pub state_dir: Option<PathBuf>,
    pub naming: Naming,
    pub aliases_file: Option<PathBuf>,
}

impl Directions {
    pub fn load(path: &Path) -> Result<Self, Problems> {
        let counts = |key: &str| KEYS.iter().any(|start| key.starts_with(start));
        let text = reader::read_text(path, reader::MAX_TOML)?;
        let (config, _) =
            reader::read_minding(&text, path, counts, |top, keys| Config::read(top, keys, path))?;
        let Config { admin, state_dir, naming, catalog, .. } = config;
        Ok(Self { admin, state_dir, naming, aliases_file: catalog.aliases_file })
    }
}
