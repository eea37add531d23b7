//! The state folder: `state.json` holds what replicas agree on, and `catalog.json` the topics.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use tracing::{error, info, warn};

use super::shared::Control;
use super::state::Stored;
use crate::config::Config;
use crate::replicas::ReplicatedState;
use crate::repoint::{HOLD, Overridden};
use crate::topics::{Catalog, NameSet};
use crate::{clock, disk};

/// `state.json` has format 2 only once an alias has moved, so that an earlier release runs until then.
const FORMAT: u64 = 2;
const STATE: &str = "state.json";
const CATALOG: &str = "catalog.json";
/// Room for the most aliases that the bridge takes, with the longest names.
const MAX_FILE: u64 = 256 << 20;
/// Changes that come in a burst are saved together.
const REST: Duration = Duration::from_millis(200);

const RETRY: Duration = Duration::from_secs(2);

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct StateFile {
    format: u64,
    agreed: ReplicatedState,
    #[serde(default)]
    overridden: Overridden,
    readers: NameSet,
    /// Seconds since 1970, or zero if there are no readers.
    read_at: u64,
    #[serde(default)]
    is_running: bool,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct CatalogFile {
    format: u64,
    clusters: BTreeMap<String, Arc<Catalog>>,
}

pub(super) struct Store {
    folder: PathBuf,
    saved: Mutex<Saved>,
}

#[derive(Default)]
struct Saved {
    state: StateFile,
    catalog: CatalogFile,
}

impl Store {
    pub fn open(config: &Config) -> anyhow::Result<(Option<Self>, Stored)> {
        let Some(folder) = &config.state_dir else { return Ok(Default::default()) };
        if let Err(error) =
            std::fs::create_dir_all(folder).and_then(|()| NamedTempFile::new_in(folder))
        {
            let problem =
                format!("cannot write to the state folder {} ({})", folder.display(), error.kind());
            // A config is often mounted read-only, and the default folder lies beside it.
            if !config.state_dir_is_default {
                bail!("{problem}; change `state_dir`, or set it to false to keep no state");
            }
            warn!("{problem}, so no state is kept; set `state_dir` to a folder that is writable");
            return Ok(Default::default());
        }
        let (state, catalog): (StateFile, CatalogFile) =
            (read(&folder.join(STATE))?, read(&folder.join(CATALOG))?);
        let is_recent = clock::now().unix.saturating_sub(state.read_at) < HOLD.as_secs();
        let stored = Stored {
            shared: state.agreed,
            overridden: state.overridden,
            catalogs: catalog.clusters,
            holds: if is_recent { state.readers } else { NameSet::default() },
            is_running: state.is_running,
        };
        Ok((Some(Self { folder: folder.clone(), saved: Mutex::default() }), stored))
    }

    /// Writes the files that have changed. `take` is called in turn, so that the newest wins.
    /// Gives the aliases' revision.
    fn save(&self, take: impl FnOnce() -> Stored) -> std::io::Result<u64> {
        let mut saved = self.saved.lock().unwrap_or_else(PoisonError::into_inner);
        let Stored { shared: agreed, overridden, catalogs, holds: readers, is_running } = take();
        let read_at = if readers.0.is_empty() { 0 } else { clock::now().unix };
        let has_moves =
            agreed.bindings.names.values().any(|binding| binding.first_move().is_some());
        let revision = agreed.bindings.version;
        let state = StateFile {
            format: if has_moves { FORMAT } else { 1 },
            agreed,
            overridden,
            readers,
            read_at,
            is_running,
        };
        let catalog = CatalogFile { format: 1, clusters: catalogs };
        let of_state = self.write(STATE, state, &mut saved.state);
        of_state.and(self.write(CATALOG, catalog, &mut saved.catalog)).map(|()| revision)
    }

    fn write<T: Serialize + PartialEq>(
        &self,
        name: &str,
        next: T,
        saved: &mut T,
    ) -> std::io::Result<()> {
        if next != *saved {
            disk::replace_with(&self.folder.join(name), disk::SECRET, |file| {
                Ok(serde_json::to_writer(file, &next)?)
            })?;
            *saved = next;
        }
        Ok(())
    }
}

/// A file that cannot be understood is set aside. One of a later release is left as it is.
fn read<T: DeserializeOwned + Default>(path: &Path) -> anyhow::Result<T> {
    #[derive(Deserialize)]
    struct Head {
        format: u64,
    }
    let bytes = match disk::read(path, MAX_FILE) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(T::default()),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let parsed = match serde_json::from_slice(&bytes) {
        Ok(Head { format }) if format > FORMAT => bail!(
            "{} has format {format}, and this release reads format {FORMAT}; run the newer release, \
             or move the file away",
            path.display()
        ),
        head => head.and_then(|_| serde_json::from_slice(&bytes)),
    };
    parsed.or_else(|error| {
        let aside = path.with_added_extension(format!("corrupt-{}", clock::now().unix));
        std::fs::rename(path, &aside).with_context(|| format!("cannot set the corrupt {} aside", path.display()))?;
        error!(file = %path.display(), %error, kept_as = %aside.display(), "a state file is corrupt, and was set aside");
        Ok(T::default())
    })
}

pub(super) async fn run(control: Arc<Control>, store: Arc<Store>) {
    let mut snapshots = std::sync::Weak::new();
    loop {
        // Not all that is stored is in a snapshot, and a save that has failed is tried again.
        control.next_snapshot(&mut snapshots, RETRY).await;
        save(&control, store.clone(), false).await;
        tokio::time::sleep(REST).await;
    }
}

pub(super) async fn save(control: &Arc<Control>, store: Arc<Store>, is_stopping: bool) {
    let (folder, shared) = (store.folder.display().to_string(), control.clone());
    let saving =
        tokio::task::spawn_blocking(move || store.save(|| shared.state().to_store(is_stopping)));
    let outcome = saving.await.unwrap_or_else(|error| Err(error.into()));
    let revision = *outcome.as_ref().unwrap_or(&u64::MAX);
    if control.state().saved_revision != revision {
        control.update(|state| state.saved_revision = revision);
    }
    let problem = outcome.err().map(|error| format!("cannot save the state in {folder}: {error}"));
    if control.state().save_error != problem {
        match &problem {
            Some(problem) => error!("{problem}; trying again"),
            None => info!("the state is saved again"),
        }
        control.update(|state| state.save_error = problem);
    }
}
