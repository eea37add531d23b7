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
use tokio::sync::Notify;
use tokio::time::sleep;
use tracing::{info, warn};

use crate::config::{Config, Stamp, Stamps};
use crate::control::shared::Control;
use crate::control::worker::Worker;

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
    seen: Arc<FileEvents>,
    snapshot: std::sync::Weak<crate::proxy::ProxySnapshot>,
    known: FileStates,
    /// A network file system can take long to answer.
    worker: Worker,
}

/// What the events have shown.
#[derive(Default)]
struct FileEvents {
    changed: Notify,
    /// The files that were written to, and not closed since.
    open: Mutex<BTreeSet<PathBuf>>,
}

#[derive(PartialEq)]
struct FileStates {
    config: Stamps,
    aliases: Stamps,
    /// Where a change would show.
    places: BTreeSet<PathBuf>,
}

impl Watcher {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let (known, seen) =
            (FileStates { config: config.files.clone(), ..FileStates::at(config) }, Arc::default());
        let events = watch_places(Arc::clone(&seen), known.places.clone()).context(
            "cannot watch the config for changes; raise `fs.inotify.max_user_instances`",
        )?;
        Ok(Self { events, seen, snapshot: Default::default(), known, worker: Worker::default() })
    }

    /// Ends at least every few seconds, with no change if there is none.
    pub(super) async fn next_change(&mut self, control: &Control) -> Change {
        // A reload can name other files.
        tokio::select! {
            () = self.seen.changed.notified() => {}
            () = control.next_snapshot(&mut self.snapshot, LOOK_EVERY) => {}
        }
        let look = self.states_when_quiet(control).await;
        if look == self.known {
            return Change { config: false, aliases: false };
        }
        let before = std::mem::replace(&mut self.known, look);
        let (seen, places) = (self.seen.clone(), self.known.places.clone());
        match self.worker.run(|| watch_places(seen, places)).await {
            Ok(events) => self.events = events,
            Err(error) => {
                warn!(%error, "cannot watch the config for changes; they will take a moment longer")
            }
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
    async fn states_when_quiet(&self, control: &Control) -> FileStates {
        let read = async || {
            let config = control.config();
            self.worker.run(move || FileStates::at(&config)).await
        };
        let (mut look, mut quiet, mut said) = (read().await, Instant::now(), false);
        loop {
            sleep(QUIET).await;
            if std::mem::replace(&mut look, read().await) != look {
                quiet = Instant::now();
                continue;
            }
            let open = self.seen.open().iter().find(|path| look.places.contains(*path)).cloned();
            let Some(file) = open.filter(|_| quiet.elapsed() < SLOWEST_WRITER) else { break };
            if !std::mem::replace(&mut said, true) {
                info!(file = %file.display(), "the file is still open for writing; the reload waits for it");
            }
        }
        look
    }
}

fn watch_places(
    seen: Arc<FileEvents>,
    places: BTreeSet<PathBuf>,
) -> notify::Result<Option<RecommendedWatcher>> {
    if places.is_empty() {
        return Ok(None);
    }
    let (noting, watched) = (seen.clone(), places.clone());
    let note = move |event: notify::Result<Event>| noting.note(event.unwrap_or_default(), &watched);
    let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
    let mut events =
        RecommendedWatcher::new(note, notify::Config::default().with_event_kinds(kinds))?;
    for place in &places {
        // The file's own watch serves where its folder may not be read.
        let _may_be_gone = events.watch(place, RecursiveMode::NonRecursive);
    }
    // What changed while the watches were being set has had no event.
    seen.changed.notify_one();
    Ok(Some(events))
}

impl FileEvents {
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
            self.changed.notify_one();
        }
    }

    fn open(&self) -> MutexGuard<'_, BTreeSet<PathBuf>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl FileStates {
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
