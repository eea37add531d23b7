//! Reloads the config and the alias file, each whole or not at all.

mod watch;

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use tokio::time::timeout;
use tracing::{error, info, warn};
use watch::Change;
pub(super) use watch::Watcher;

use super::catalog;
use super::shared::{Control, Network};
use super::state::{ControlState, Reload};
use super::worker::Worker;
use crate::clock;
use crate::config::{self, Config};
use crate::topics::Alias;

const RETRY_AFTER: Duration = Duration::from_secs(1);
/// The longest that a slow cluster delays a move, or the removal of an alias that has consumers.
const LOOK_BEHIND: Duration = Duration::from_secs(3);

/// A config that has passed every step that can fail.
struct Prepared {
    config: Arc<Config>,
    network: Network,
    /// Read only if the config names another alias file.
    aliases: Option<Vec<Alias>>,
}

/// A broken alias file stops only a bridge that has no last good aliases to go on with.
pub(super) fn load_first_aliases(control: &Control) -> anyhow::Result<()> {
    let loaded = read_aliases(&control.config());
    if let Some(why) = why_blank(&control.config(), &loaded) {
        control.update(|state| state.blank_alias_file = Some(why));
    } else if control.state().shared.bindings.version == 0 || loaded.is_ok() {
        let aliases = loaded?;
        control.update(|state| state.repointer.sources.set_file(aliases));
    } else {
        let _logged = reloaded(control, "aliases", loaded, |_, _| {});
    }
    Ok(())
}

pub(super) async fn run(control: Arc<Control>, mut watcher: Watcher) {
    let mut tried = clock::instant();
    loop {
        let Change { config, aliases } = watcher.next_change(&control).await;
        let failure = control.state().reloads.get("config").and_then(|last| last.error.clone());
        // The failure may lie in a file that only the new config names, and nobody watches.
        if config || (failure.is_some() && (clock::instant() - tried) >= RETRY_AFTER) {
            tried = clock::instant();
            let _logged = reload_config(&control, failure.filter(|_| !config)).await;
        }
        if aliases {
            let _logged = reload_aliases(&control).await;
        }
    }
}

/// Reads both files again. The outcome is logged, and shown in the status.
pub(crate) async fn reload(control: &Control) {
    let _logged = (reload_config(control, None).await, reload_aliases(control).await);
}

/// A failure that is `known` is not reported again.
async fn reload_config(control: &Control, known: Option<String>) -> Result<(), String> {
    let worker = control.reloading.lock().await;
    let running = control.config();
    let Some(path) = running.path.clone() else { return Ok(()) };
    let prepared = worker.run(move || prepare(&running, config::load(&path)?)).await;
    match &prepared {
        Err(_) => revoke_anyway(control, &worker).await,
        Ok(Prepared { aliases: Some(next), .. }) => look_behind(control, next).await,
        Ok(_) => {}
    }
    if let Some(known) = known
        && prepared.as_ref().is_err_and(|error| format!("{error:#}") == known)
    {
        return Err(known);
    }
    reloaded(control, "config", prepared, |state, prepared| apply(control, state, prepared))?;
    // The interval or the cluster may be another now.
    control.syncs.iter().for_each(|syncs| syncs.wanted.notify_one());
    Ok(())
}

fn apply(
    control: &Control,
    state: &mut ControlState,
    Prepared { config, network, aliases }: Prepared,
) {
    for (known, (old, new)) in
        state.clusters.iter_mut().zip(state.config.clusters.iter().zip(&config.clusters))
    {
        // The next probe starts from the new addresses.
        known.contact.take_if(|_| old.bootstrap != new.bootstrap);
    }
    let mut replaced = Vec::new();
    if let Some(aliases) = aliases {
        state.repointer.sources.set_file(aliases);
        replaced.push("aliases");
    }
    if config.catalog.instance.is_none() && state.config.catalog.instance.is_some() {
        state.repointer.sources.set_instance(Default::default(), &state.shared.bindings);
        replaced.push("instance");
    }
    // What failed was a source that the config no longer names.
    for source in replaced.into_iter().filter(|source| state.reloads.remove(source).is_some()) {
        control.metrics.reload(source, true);
    }
    let changes = config::describe_changes(&state.config, &config);
    state.config = config;
    control.network.store(Arc::new(network));
    info!(target: "audit", event = "config_reload", identity = "bridge", changes, "the config was reloaded");
}

/// A mistake elsewhere in the config must not keep a revoked client or a removed user in.
async fn revoke_anyway(control: &Control, worker: &Worker) {
    let network = control.network.load_full();
    let acceptor = network.acceptor.clone();
    if let Some(acceptor) = worker.run(move || acceptor.with_new_lists()).await {
        control.update(|_| control.network.store(network.with_acceptor(acceptor).into()));
        info!(target: "audit", event = "config_reload", identity = "bridge", "only the revocation lists and the users were reloaded");
    }
}

async fn reload_aliases(control: &Control) -> Result<(), String> {
    let worker = control.reloading.lock().await;
    let config = control.config();
    if config.catalog.aliases_file.is_none() {
        return Ok(());
    }
    let read = move || {
        let loaded = read_aliases(&config);
        (why_blank(&config, &loaded).is_some(), loaded)
    };
    let (is_blank, mut loaded) = worker.run(read).await;
    let has_none = control.update(|state| {
        state.blank_alias_file = None;
        state.repointer.sources.has_empty_file()
    });
    if is_blank && has_none {
        loaded = Ok(Vec::new());
    }
    if let Ok(next) = &loaded {
        look_behind(control, next).await;
    }
    reloaded(control, "aliases", loaded, |state, all| state.repointer.sources.set_file(all))
}

/// A name falls back to its plain topic when its alias goes, and that is a re-point too. The topic
/// may be newer than the catalog, so this looks for it before `next` is applied.
pub(super) async fn look_behind(control: &Control, next: &[Alias]) {
    let plain: Vec<_> = {
        let (state, kept) =
            (control.state(), HashSet::<_>::from_iter(next.iter().map(|alias| &alias.name)));
        let is_held = |name: &str| {
            !state.routing.holds.clients(name).is_empty()
                || state.peers.is_held(name, clock::instant())
        };
        let gone =
            state.shared.bindings.names.keys().filter(|name| !kept.contains(name) && is_held(name));
        // A continuous move is judged by both topics' partitions.
        let moving = next
            .iter()
            .filter(|a| a.continuous && state.shared.bindings.target(&a.name) != Some(&a.topic));
        let ends = moving.flat_map(|alias| {
            let from = state.shared.bindings.target(&alias.name).cloned();
            from.or(state.config.naming.plain_topic(&alias.name).ok())
                .into_iter()
                .chain([alias.topic.clone()])
        });
        gone.filter_map(|name| state.config.naming.plain_topic(name).ok()).chain(ends).collect()
    };
    if !plain.is_empty() {
        let _else_the_catalog_decides =
            timeout(LOOK_BEHIND, catalog::refresh(control, 0, &plain)).await;
    }
}

/// Applies what was read from a source, or says why nothing changed.
pub(super) fn reloaded<T>(
    control: &Control,
    source: &'static str,
    outcome: Result<T, impl Display>,
    apply: impl FnOnce(&mut ControlState, T),
) -> Result<(), String> {
    control.metrics.reload(source, outcome.is_ok());
    control.update(|state| {
        let outcome = outcome.map(|read| apply(state, read)).map_err(|e| format!("{e:#}"));
        let reload = Reload { source: source.into(), at: clock::now().unix, error: outcome.clone().err() };
        let last_error = state.reloads.insert(source, reload).and_then(|last| last.error);
        match &outcome {
            // Polls would repeat it for as long as the instance is down.
            Err(error) if source == "instance" && last_error.as_ref() == Some(error) => {}
            Err(error) => error!(target: "audit", event = "reload_failed", identity = "bridge", source, error = error.as_str(), "the reload failed; the last good settings stay"),
            Ok(()) if last_error.is_some() => info!(source, "the reload works again"),
            Ok(()) => {}
        }
        outcome
    })
}

fn prepare(running: &Config, next: Config) -> anyhow::Result<Prepared> {
    let fixed = config::fixed_settings(running);
    let keys = config::needs_restart(|key| fixed.get(key).cloned(), Some(running), &next);
    ensure!(
        keys.is_empty(),
        "a change of `{}` needs a restart; nothing was applied",
        keys.join("`, `")
    );
    let known = crate::config::warnings(running);
    crate::config::warnings(&next)
        .iter()
        .filter(|note| !known.contains(note))
        .for_each(|note| warn!("{note}"));
    let has_other_file = running.catalog.aliases_file != next.catalog.aliases_file;
    Ok(Prepared {
        network: Network::new(&next)?,
        aliases: has_other_file.then(|| read_aliases(&next)).transpose().or_else(|error| {
            let is_first = running.catalog.aliases_file.is_none();
            let is_blank = next.catalog.aliases_file.as_deref().is_some_and(config::is_blank);
            if is_first && is_blank { Ok(Some(Vec::new())) } else { Err(error) }
        })?,
        config: Arc::new(next),
    })
}

/// The error of a file that is missing or empty.
fn why_blank(config: &Config, loaded: &anyhow::Result<Vec<Alias>>) -> Option<String> {
    let error = loaded.as_ref().err()?;
    config::is_blank(config.catalog.aliases_file.as_ref()?).then(|| format!("{error:#}"))
}

fn read_aliases(config: &Config) -> anyhow::Result<Vec<Alias>> {
    match &config.catalog.aliases_file {
        Some(path) => Ok(config::load_aliases(path, &config.naming)?),
        None => Ok(Vec::new()),
    }
}
