//! Reloads the config and the alias file, each whole or not at all.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use tokio::task::spawn_blocking;
use tracing::{error, info, warn};

use super::remote::Pool;
use super::state::State;
use super::status::Reload;
use super::watch::{Change, Watcher};
use super::{Control, unix_now};
use crate::config::{self, Config};
use crate::net::Door;
use crate::topics::{Alias, AliasSource};

const RETRY_AFTER: Duration = Duration::from_secs(1);

/// A config that has passed every step that can fail.
struct Prepared {
    config: Arc<Config>,
    door: Door,
    pools: Vec<Arc<Pool>>,
    /// Read only if the config names another alias file.
    aliases: Option<Vec<Alias>>,
}

impl Control {
    /// A broken alias file stops only a bridge that has no last good aliases to go on with.
    pub(super) fn load_first_aliases(&self) -> anyhow::Result<()> {
        let loaded = read_aliases(&self.config());
        if self.state().agreed.bindings.version == 0 || loaded.is_ok() {
            let aliases = loaded?;
            self.update(|state| state.aliases.set(AliasSource::File, aliases));
        } else {
            let _logged = self.reloaded("aliases", loaded, |_, _| {});
        }
        Ok(())
    }

    pub(super) async fn keep_reloading(self: Arc<Self>, mut watcher: Watcher) {
        let mut tried = Instant::now();
        loop {
            let Change { config, aliases } = watcher.next_change(&self).await;
            let failure = self.state().reloads.get("config").and_then(|last| last.error.clone());
            // The failure may lie in a file that only the new config names, and nobody watches.
            if config || (failure.is_some() && tried.elapsed() >= RETRY_AFTER) {
                tried = Instant::now();
                let _logged = self.reload_config(failure.filter(|_| !config)).await;
            }
            if aliases {
                let _logged = self.reload_aliases().await;
            }
        }
    }

    /// Reads both files again. The outcome is logged, and shown in the status.
    pub async fn reload(&self) -> Result<(), String> {
        self.reload_config(None).await.and(self.reload_aliases().await)
    }

    /// A failure that is `known` is not reported again.
    async fn reload_config(&self, known: Option<String>) -> Result<(), String> {
        let _alone = self.reloading.lock().await;
        let running = self.config();
        let Some(path) = running.path.clone() else { return Ok(()) };
        let prepared = blocking(move || prepare(&running, config::load(&path)?)).await;
        match &prepared {
            Err(_) => self.revoke_anyway().await,
            Ok(Prepared { aliases: Some(next), .. }) => self.look_behind(next).await,
            Ok(_) => {}
        }
        if let Some(known) = known
            && prepared.as_ref().is_err_and(|error| format!("{error:#}") == known)
        {
            return Err(known);
        }
        self.reloaded("config", prepared, |state, prepared| {
            for source in state.apply(prepared) {
                // What failed was a source that the config no longer names.
                if state.reloads.remove(source).is_some() {
                    self.metrics.reload(source, true);
                }
            }
            info!(target: "audit", event = "config_reload", identity = "bridge", "the config was reloaded");
        })?;
        // The interval or the cluster may be another now.
        self.syncs.iter().for_each(|syncs| syncs.wanted.notify_one());
        Ok(())
    }

    /// A mistake elsewhere in the config must not keep a revoked client in.
    async fn revoke_anyway(&self) {
        let door = self.state().door.clone();
        if let Ok(Some(door)) = spawn_blocking(move || door.with_new_revocations()).await {
            self.update(|state| state.door = Arc::new(door));
            info!(target: "audit", event = "config_reload", identity = "bridge", "only the revocation lists were reloaded");
        }
    }

    async fn reload_aliases(&self) -> Result<(), String> {
        let _alone = self.reloading.lock().await;
        let config = self.config();
        if config.catalog.aliases_file.is_none() {
            return Ok(());
        }
        let loaded = blocking(move || read_aliases(&config)).await;
        if let Ok(next) = &loaded {
            self.look_behind(next).await;
        }
        self.reloaded("aliases", loaded, |state, all| state.aliases.set(AliasSource::File, all))
    }

    /// Applies what was read from a source, or says why nothing changed.
    pub(super) fn reloaded<T>(
        &self,
        source: &'static str,
        outcome: Result<T, impl Display>,
        apply: impl FnOnce(&mut State, T),
    ) -> Result<(), String> {
        self.metrics.reload(source, outcome.is_ok());
        self.update(|state| {
            let outcome = outcome.map(|read| apply(state, read)).map_err(|e| format!("{e:#}"));
            let reload = Reload { source: source.into(), at: unix_now(), error: outcome.clone().err() };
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
}

impl State {
    /// Gives the sources of aliases that were replaced or removed.
    fn apply(&mut self, Prepared { config, door, pools, aliases }: Prepared) -> Vec<&'static str> {
        let mut replaced = Vec::new();
        for (index, (site, pool)) in self.sites.iter_mut().zip(pools).enumerate() {
            site.pool = pool;
            // The next probe starts from the new addresses.
            if self.config.clusters[index].bootstrap != config.clusters[index].bootstrap {
                site.contact = None;
            }
        }
        if let Some(aliases) = aliases {
            self.aliases.set(AliasSource::File, aliases);
            replaced.push("aliases");
        }
        if config.catalog.instance.is_none() && self.config.catalog.instance.is_some() {
            self.aliases.set(AliasSource::Instance, Vec::new());
            replaced.push("instance");
        }
        (self.config, self.door) = (config, Arc::new(door));
        replaced
    }
}

fn prepare(running: &Config, next: Config) -> anyhow::Result<Prepared> {
    let keys = running.needs_restart(&next);
    ensure!(
        keys.is_empty(),
        "a change of `{}` needs a restart; nothing was applied",
        keys.join("`, `")
    );
    let known = running.notes();
    next.notes().iter().filter(|note| !known.contains(note)).for_each(|note| warn!("{note}"));
    let has_other_file = running.catalog.aliases_file != next.catalog.aliases_file;
    Ok(Prepared {
        door: Door::new(&next.listen.security),
        pools: next.clusters.iter().map(Pool::new).collect::<Result<_, _>>()?,
        aliases: has_other_file.then(|| read_aliases(&next)).transpose()?,
        config: Arc::new(next),
    })
}

fn read_aliases(config: &Config) -> anyhow::Result<Vec<Alias>> {
    match &config.catalog.aliases_file {
        Some(path) => Ok(config::load_aliases(path, &config.naming)?),
        None => Ok(Vec::new()),
    }
}

/// A large file or a keystore takes long enough to hold up probes and look-ups.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    spawn_blocking(work).await.unwrap_or_else(|error| Err(anyhow!(error)))
}
