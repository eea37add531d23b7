//! Notices when the config's files or the alias file change.
//!
//! Events only say when to look. A file may be written in place, replaced by a rename, or swapped
//! through a symlink further up, as Kubernetes does, so what counts is where its path now leads.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Context;
use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use tokio::sync::{Notify, watch};
use tokio::time::sleep;
use tracing::{info, warn};

use crate::config::{Config, Stamp, Stamps};
use crate::control::shared::Control;

/// A file counts as written once it has stayed the same for this long.
const QUIET: Duration = Duration::from_millis(150);
/// Or for this long, if its writer has not closed it.
const SLOWEST_WRITER: Duration = Duration::from_secs(60);
/// Network file systems send no events.
const LOOK_EVERY: Duration = Duration::from_secs(5);

pub(super) struct Change {
    pub config: bool,
    pub aliases: bool,
}

pub(in crate::control) struct Watcher {
    /// Nothing if there is no file to watch.
    events: Option<RecommendedWatcher>,
    signs: Arc<Signs>,
    published: Option<watch::Receiver<()>>,
    known: Look,
}

/// What the events have shown.
#[derive(Default)]
struct Signs {
    stirred: Notify,
    /// The files that were written to, and not closed since.
    open: Mutex<BTreeSet<PathBuf>>,
}

#[derive(PartialEq)]
struct Look {
    config: Stamps,
    aliases: Stamps,
    /// Where a change would show.
    places: BTreeSet<PathBuf>,
}

impl Watcher {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let mut watcher = Self {
            events: None,
            signs: Arc::default(),
            published: None,
            known: Look { config: config.files.clone(), ..Look::at(config) },
        };
        watcher.arm().context(
            "cannot watch the config for changes; raise `fs.inotify.max_user_instances`",
        )?;
        Ok(watcher)
    }

    /// Ends at least every few seconds, with no change if there is none.
    pub(super) async fn next_change(&mut self, control: &Control) -> Change {
        let published = self.published.get_or_insert_with(|| control.snapshots());
        // A reload can name other files.
        tokio::select! {
            () = self.signs.stirred.notified() => {}
            _ = published.changed() => {}
            () = sleep(LOOK_EVERY) => {}
        }
        let look = self.look_at_rest(control).await;
        if look == self.known {
            return Change { config: false, aliases: false };
        }
        let before = std::mem::replace(&mut self.known, look);
        if let Err(error) = self.arm() {
            warn!(%error, "cannot watch the config for changes; they will take a moment longer");
        }
        // A file that is new to the list was last seen by the reload that named it.
        let read = &control.config().files;
        let last_seen = |path| before.config.get(path).or(read.get(path));
        Change {
            config: self.known.config.iter().any(|(path, stamp)| last_seen(path) != Some(stamp)),
            aliases: before.aliases != self.known.aliases,
        }
    }

    /// A file that is cut off between two entries is still valid, so its writer is waited for.
    async fn look_at_rest(&self, control: &Control) -> Look {
        let (mut look, mut quiet, mut said) = (Look::at(&control.config()), Instant::now(), false);
        loop {
            sleep(QUIET).await;
            if std::mem::replace(&mut look, Look::at(&control.config())) != look {
                quiet = Instant::now();
                continue;
            }
            let open = self.signs.open().iter().find(|path| look.places.contains(*path)).cloned();
            let Some(file) = open.filter(|_| quiet.elapsed() < SLOWEST_WRITER) else { break };
            if !std::mem::replace(&mut said, true) {
                info!(file = %file.display(), "the file is still open for writing; the reload waits for it");
            }
        }
        look
    }

    fn arm(&mut self) -> notify::Result<()> {
        if self.known.places.is_empty() {
            return Ok(());
        }
        let (signs, places) = (self.signs.clone(), self.known.places.clone());
        let note =
            move |event: notify::Result<Event>| signs.note(event.unwrap_or_default(), &places);
        let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
        let mut events =
            RecommendedWatcher::new(note, notify::Config::default().with_event_kinds(kinds))?;
        for place in &self.known.places {
            // The file's own watch serves where its folder may not be read.
            let _may_be_gone = events.watch(place, RecursiveMode::NonRecursive);
        }
        self.events = Some(events);
        // What changed while the watches were being set has had no event.
        self.signs.stirred.notify_one();
        Ok(())
    }
}

impl Signs {
    fn note(&self, event: Event, places: &BTreeSet<PathBuf>) {
        for path in event.paths.into_iter().filter(|path| places.contains(path)) {
            match event.kind {
                // Only Linux tells when the writer is done.
                EventKind::Modify(ModifyKind::Data(_)) if cfg!(target_os = "linux") => {
                    self.open().insert(path);
                }
                EventKind::Access(AccessKind::Close(AccessMode::Write))
                | EventKind::Modify(ModifyKind::Name(_))
                | EventKind::Remove(_) => drop(self.open().remove(&path)),
                _ => {}
            }
        }
        if !event.kind.is_access() {
            self.stirred.notify_one();
        }
    }

    fn open(&self) -> MutexGuard<'_, BTreeSet<PathBuf>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Look {
    fn at(config: &Config) -> Self {
        let stamped = |path: &PathBuf| (path.clone(), Stamp::of(path));
        let aliases: Stamps = config.catalog.aliases_file.iter().map(stamped).collect();
        let config: Stamps = config.files.keys().map(stamped).collect();
        let places = config.keys().chain(aliases.keys()).flat_map(|path| places(path)).collect();
        Self { config, aliases, places }
    }
}

/// The real file, which a container may have mounted alone, and the nearest folder above the path,
/// above the real file and above each symlink on the way.
fn places(path: &Path) -> Vec<PathBuf> {
    let path = std::path::absolute(path).unwrap_or(path.into());
    let real = path.canonicalize().ok();
    let links = path.ancestors().filter(|step| step.is_symlink());
    let below = links.chain([&*path]).chain(real.as_deref());
    let folders = below.filter_map(|path| path.ancestors().skip(1).find(|folder| folder.is_dir()));
    folders.map(PathBuf::from).chain(real.clone()).collect()
}
