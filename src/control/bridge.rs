//! Start-up, supervision and shutdown.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::mpsc::Receiver;
use tokio::task::{Id, JoinSet};

use super::reload::Watcher;
use super::shared::Control;
use super::store::Store;
use super::{
    aliases, catalog, copies, health, lag, lookups, moves, reload, replicas, side, starts, store,
    unified,
};
use crate::config::Config;
use crate::proxy::{Listeners, LookupRequest, Server};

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

/// The tasks that talk to the clusters and to nothing else, by name.
pub(crate) fn cluster_tasks(
    control: &Arc<Control>,
    requests: Receiver<LookupRequest>,
) -> Vec<(&'static str, BoxFuture<'static, ()>)> {
    let mut tasks = vec![
        ("replicas", replicas::run(control.clone()).boxed()),
        ("look-ups", lookups::run(control.clone(), requests).boxed()),
    ];
    for cluster in 0..control.syncs.len() {
        tasks.push(("health", health::run(control.clone(), cluster).boxed()));
        tasks.push(("catalog", catalog::run(control.clone(), cluster).boxed()));
        if control.config().replicas.enabled {
            tasks.push(("log ends", side::watch(control.clone(), cluster).boxed()));
            tasks.push(("cuts", moves::run_cuts(control.clone(), cluster).boxed()));
            tasks.push(("old segments", moves::run_sweeps(control.clone(), cluster).boxed()));
        }
    }
    if control.routing().is_pair() {
        tasks.push(("copies", copies::run(control.clone()).boxed()));
        tasks.push(("starts", starts::run(control.clone()).boxed()));
    }
    if control.routing().has_unified() {
        tasks.push(("unified groups", unified::run_groups(control.clone()).boxed()));
    }
    tasks
}

impl Bridge {
    /// Opens every port. It waits for no cluster: clients are held until theirs has answered.
    pub fn start(config: Config) -> anyhow::Result<Self> {
        let listeners = Listeners::bind(&config.listen)?;
        let (store, stored) = Store::open(&config)?;
        let (config, store) = (Arc::new(config), store.map(Arc::new));
        // Before the alias file is read, so that no change falls in between.
        let watcher = Watcher::new(&config)?;
        let (control, lookups) = Control::new(config, stored, uuid::Uuid::new_v4().to_string())?;
        reload::load_first_aliases(&control)?;
        let server = Server::start(listeners, control.proxy.clone())
            .context("cannot start the data path's threads")?;

        let mut tasks = Tasks::default();
        for (name, task) in cluster_tasks(&control, lookups) {
            tasks.spawn(name, task);
        }
        tasks.spawn("reload", reload::run(control.clone(), watcher));
        tasks.spawn("lag", lag::run(control.clone()));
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
        self.control.update(|state| state.peers.leave());
        // Also with no other replica: the next process would wait for this one before a move.
        if self.control.config().replicas.enabled {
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
