//! Everything in one run, and the course of that run.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use tokio::sync::Notify;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep};

use super::checks::{self, History};
use super::network::ModelledCluster;
use super::replica::Replica;
use super::scenario::{READ, Scenario, WRITTEN};
use super::{clients, faults};

/// For the system to settle once the faults are over. A first move waits two minutes for a replica
/// that has died unaware of it.
const SETTLE: Duration = Duration::from_secs(150);

pub(super) struct World {
    pub scenario: Scenario,
    pub rng: RefCell<Rng>,
    pub began: Instant,
    pub clusters: Vec<ModelledCluster>,
    pub replicas: Vec<Replica>,
    pub history: RefCell<History>,
    /// What the alias files say, by alias.
    pub targets: RefCell<BTreeMap<&'static str, usize>>,
    pub is_producing: Cell<bool>,
    pub consumers: clients::ConsumerControls,
    /// How many faults are present, and when the last one ended.
    trouble: Cell<(u32, Option<Instant>)>,
    /// Rings when a fault begins or ends.
    pub changed: Notify,
}

/// Fails with the promise that was broken. Two runs of a scenario give the same history.
pub(super) fn run(scenario: &Scenario) -> Result<History, String> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let outcome = LocalSet::new().block_on(&runtime, async {
        let world = World::new(scenario.clone());
        let outcome = world.play().await;
        world.replicas.iter().for_each(Replica::crash);
        outcome.map(|()| world.history.take())
    });
    crate::net::SIMULATED_DIAL.set(None);
    crate::clock::SIMULATED.set(None);
    outcome
}

impl World {
    fn new(scenario: Scenario) -> Rc<Self> {
        Rc::new(Self {
            rng: Rng::with_seed(!scenario.seed).into(),
            began: Instant::now(),
            clusters: (0..scenario.clusters).map(ModelledCluster::new).collect(),
            replicas: (0..scenario.replicas).map(Replica::new).collect(),
            history: RefCell::default(),
            targets: BTreeMap::from([(READ, 0), (WRITTEN, 0)]).into(),
            is_producing: true.into(),
            consumers: Default::default(),
            trouble: Cell::default(),
            changed: Notify::new(),
            scenario,
        })
    }

    async fn play(self: &Rc<Self>) -> Result<(), String> {
        self.take_over_dialling();
        self.replicas.iter().for_each(|replica| replica.start(self));
        // A group on `latest` is owed only what is written after it has joined.
        let consumers = clients::start_consumers(self);
        self.settle(|| checks::have_started(self, consumers)).await?;
        clients::start_producers(self);

        let mut faults = Vec::new();
        for (delay, fault) in &self.scenario.faults {
            sleep(*delay).await;
            self.note(format_args!("{fault:?}"));
            faults.push(spawn_local(faults::inject(self.clone(), *fault)));
        }
        futures_util::future::try_join_all(faults).await.map_err(|error| error.to_string())?;

        sleep(Duration::from_secs(1)).await;
        self.is_producing.set(false);
        self.settle(|| checks::has_settled(self)).await?;
        checks::logs(self)
    }

    async fn settle(&self, check: impl Fn() -> Result<(), String>) -> Result<(), String> {
        let deadline = Instant::now() + SETTLE;
        loop {
            sleep(Duration::from_millis(250)).await;
            self.history.borrow().violation.clone().map_or(Ok(()), Err)?;
            match check() {
                Err(_) if Instant::now() < deadline => {}
                outcome => return outcome,
            }
        }
    }

    /// Runs a task whose panic fails the run.
    pub fn spawn(
        self: &Rc<Self>,
        task: impl Future<Output = ()> + 'static,
    ) -> tokio::task::AbortHandle {
        let (world, task) = (self.clone(), std::panic::AssertUnwindSafe(task));
        let watched = async move {
            if futures_util::FutureExt::catch_unwind(task).await.is_err() {
                world.fail("a task has panicked".into());
            }
        };
        spawn_local(watched).abort_handle()
    }

    pub async fn until(&self, holds: impl Fn() -> bool) {
        while !holds() {
            self.changed.notified().await;
        }
    }

    /// Counts a fault as present for a while. Faults of one kind can overlap.
    pub async fn during(&self, faults: &Cell<u32>, lasts: Duration) {
        self.trouble.update(|(count, ended)| (count + 1, ended));
        faults.update(|count| count + 1);
        self.changed.notify_waiters();
        sleep(lasts).await;
        self.trouble.update(|(count, _)| (count - 1, Some(Instant::now())));
        faults.update(|count| count - 1);
        self.changed.notify_waiters();
    }

    /// Whether the bridge has had the time to get over every fault so far.
    pub fn is_calm(&self) -> bool {
        let (count, ended) = self.trouble.get();
        count == 0 && ended.is_none_or(|at| at.elapsed() > Duration::from_secs(4))
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// The true time since 1970.
    pub fn wall_clock(&self) -> Duration {
        Duration::from_secs(1_800_000_000) + self.elapsed()
    }

    pub fn random(&self, below: usize) -> usize {
        self.rng.borrow_mut().usize(..below)
    }

    pub fn pause(&self, millis: std::ops::Range<u64>) -> tokio::time::Sleep {
        sleep(Duration::from_millis(self.rng.borrow_mut().u64(millis)))
    }

    pub fn fail(&self, violation: String) {
        self.note(format_args!("{violation}"));
        self.history.borrow_mut().violation.get_or_insert(violation);
    }

    pub fn note(&self, what: std::fmt::Arguments) {
        tracing::info!(at = ?self.elapsed(), "{what}");
    }
}
