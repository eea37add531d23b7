//! Start-up, supervision and shutdown.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use tokio::task::{Id, JoinSet};

use super::reload::Watcher;
use super::shared::{Control, Network, now};
use super::state::ControlState;
use super::store::Store;
use super::{aliases, catalog, copies, health, lookups, reload, replicas, starts, store};
use crate::config::Config;
use crate::metrics::Metrics;
use crate::proxy::{Listeners, ProxyShared, Server};

/// Time for a last heartbeat. If it does not get through, the other replicas notice a little later.
const LAST_HEARTBEAT: Duration = Duration::from_millis(300);

/// A running bridge. Dropping it cuts every connection.
pub(crate) struct Bridge {
    pub control: Arc<Control>,
    server: Server,
    store: Option<Arc<Store>>,
    tasks: Tasks,
}

/// Tasks that are to run for as long as the bridge does.
#[derive(Default)]
struct Tasks {
    running: JoinSet<()>,
    names: HashMap<Id, &'static str>,
}

impl Tasks {
    fn spawn(&mut self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        self.names.insert(self.running.spawn(task).id(), name);
    }

    /// The name of the first that ends.
    async fn failure(&mut self) -> &'static str {
        let ended = self.running.join_next_with_id().await;
        ended.map_or("", |ended| self.names[&ended.map_or_else(|error| error.id(), |(id, ())| id)])
    }
}

impl Bridge {
    /// Opens every port. It waits for no cluster: clients are held until theirs has answered.
    pub fn start(config: Config) -> anyhow::Result<Self> {
        let listeners = Listeners::bind(&config.listen)?;
        let (store, stored) = Store::open(&config)?;
        let (config, store) = (Arc::new(config), store.map(Arc::new));
        // Before the alias file is read, so that no change falls in between.
        let watcher = Watcher::new(&config)?;
        let state =
            ControlState::new(config.clone(), stored, uuid::Uuid::new_v4().to_string(), now());
        let (network, metrics) = (Network::new(&config)?, Arc::new(Metrics::new()));
        let (proxy, lookups) = ProxyShared::new(
            &config.listen,
            metrics.clone(),
            network.snapshot(state.routing.clone()),
        );
        let control = Arc::new(Control::new(state, network, proxy.clone(), metrics));
        reload::load_first_aliases(&control)?;
        let server =
            Server::start(listeners, proxy).context("cannot start the data path's threads")?;

        let mut tasks = Tasks::default();
        for cluster in 0..config.clusters.len() {
            tasks.spawn("health", health::run(control.clone(), cluster));
            tasks.spawn("catalog", catalog::run(control.clone(), cluster));
        }
        if config.clusters.len() == 2 {
            tasks.spawn("copies", copies::run(control.clone()));
            tasks.spawn("starts", starts::run(control.clone()));
        }
        tasks.spawn("replicas", replicas::run(control.clone()));
        tasks.spawn("look-ups", lookups::run(control.clone(), lookups));
        tasks.spawn("reload", reload::run(control.clone(), watcher));
        tasks.spawn("aliases", aliases::run(control.clone()));
        if let Some(store) = &store {
            tasks.spawn("store", store::run(control.clone(), store.clone()));
        }
        Ok(Self { control, server, store, tasks })
    }

    /// Ends only if a task has died. The bridge must then stop: it would look ready while it no
    /// longer fails over, reloads or accepts.
    pub async fn failure(&mut self) -> anyhow::Error {
        let name = tokio::select! {
            name = self.tasks.failure() => name,
            () = self.server.failure() => "accept",
        };
        anyhow!("the bridge's {name} task has died, so the bridge has stopped; start it again")
    }

    /// Turns not ready, drains, and saves the state.
    pub async fn stop(mut self) {
        self.control.update(|state| state.is_stopping = true);
        self.server.drain().await;
        if self.control.update(|state| state.peers.leave(Instant::now())) {
            tokio::time::sleep(LAST_HEARTBEAT).await;
        }
        self.tasks.running.shutdown().await;
        if let Some(store) = self.store {
            store::save(&self.control, store, true).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_panics_or_returns_is_noticed() {
        let mut tasks = Tasks::default();
        tasks.spawn("healthy", std::future::pending());
        tasks.spawn("panics", async { panic!("on purpose") });
        assert_eq!(tasks.failure().await, "panics");
        tasks.spawn("returns", async {});
        assert_eq!(tasks.failure().await, "returns");
    }
}
