//! One bridge, which can be frozen, killed and started again.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::path::Path;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use tokio::io::{DuplexStream, duplex};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;
use tokio::time::sleep;

use super::network::SOCKET_BUFFER;
use super::world::World;
use crate::config::{self, Config};
use crate::control::state::Stored;
use crate::control::{Control, cluster_tasks};
use crate::net::{AcceptedClient, Stream};
use crate::routing::Range;
use crate::{clock, proxy};

thread_local! {
    /// The replica whose task is being polled.
    pub(super) static RUNNING: Cell<usize> = const { Cell::new(0) };
}

#[derive(Default)]
pub(super) struct Replica {
    index: usize,
    pub crashes: Cell<u32>,
    pub freezes: Cell<u32>,
    /// In seconds.
    pub clock_error: Cell<i64>,
    pub disk: RefCell<Stored>,
    control: RefCell<Option<Arc<Control>>>,
    tasks: RefCell<Vec<AbortHandle>>,
    frozen_tasks: RefCell<Vec<Waker>>,
    starts: Cell<u32>,
}

impl Replica {
    pub fn new(index: usize) -> Self {
        Self { index, ..Self::default() }
    }

    /// Nothing while the replica is down.
    pub fn control(&self) -> Option<Arc<Control>> {
        self.control.borrow().clone()
    }

    pub fn start(&self, world: &Rc<World>) {
        self.enter(world);
        self.starts.update(|count| count + 1);
        let id = format!("replica-{}-{}", self.index, self.starts.get());
        let (control, lookups) =
            Control::new(config_of(world).into(), self.disk.borrow().clone(), id).unwrap();
        control.state().saved_revision = self.disk.borrow().shared.bindings.version;
        self.control.replace(Some(control.clone()));
        self.reload(world);
        cluster_tasks(&control, lookups).into_iter().for_each(|(_, task)| self.spawn(world, task));

        let (saving, index) = (world.clone(), self.index);
        self.spawn(world, async move {
            loop {
                sleep(Duration::from_millis(300)).await;
                let stored = control.state().to_store(false);
                let revision = stored.shared.bindings.version;
                saving.replicas[index].disk.replace(stored);
                if control.state().saved_revision != revision {
                    control.update(|state| state.saved_revision = revision);
                }
            }
        });
    }

    pub fn crash(&self) {
        self.control.take();
        self.tasks.take().iter().for_each(AbortHandle::abort);
    }

    pub fn thaw(&self) {
        self.frozen_tasks.take().into_iter().for_each(Waker::wake);
    }

    /// Reads the alias file.
    pub fn reload(&self, world: &Rc<World>) {
        let entry = |(name, n): (&&str, _)| {
            let continuous = *name == super::scenario::READ && world.scenario.is_continuous;
            format!(
                "[[alias]]\nname = '{name}'\ntopic = '{name}.v{n}'\ncontinuous = {continuous}\n"
            )
        };
        let text = String::from_iter(world.targets.borrow().iter().map(entry));
        self.act(world, async move |control| {
            let aliases = config::parse_aliases(&text, Path::new(""), &control.config().naming);
            let aliases = aliases.unwrap_or_else(|problems| panic!("{problems}"));
            control.update(|state| state.repointer.sources.set_file(aliases));
        });
    }

    /// Does something inside the replica, as soon as it is not frozen. The receiver tells of its end.
    pub fn act(
        &self,
        world: &Rc<World>,
        action: impl AsyncFnOnce(&Control) + 'static,
    ) -> oneshot::Receiver<()> {
        let (running, ended) = oneshot::channel();
        if let Some(control) = self.control() {
            self.spawn(world, async move {
                action(&control).await;
                _ = running.send(());
            });
        }
        ended
    }

    /// A frozen process still has its connections accepted.
    pub fn accept(&self, world: &Rc<World>, range: Range, slot: u16) -> Option<DuplexStream> {
        let (control, (near, far)) = (self.control()?, duplex(SOCKET_BUFFER));
        let client = AcceptedClient {
            stream: Stream::Simulated(far),
            peer: ([10, 0, 0, 1], 40_000).into(),
            identity: Default::default(),
            credentials: Default::default(),
        };
        self.spawn(world, proxy::serve(control.proxy.clone(), range, slot, client));
        Some(near)
    }

    fn spawn(&self, world: &Rc<World>, task: impl Future<Output = ()> + 'static) {
        let (inner, index) = (world.clone(), self.index);
        let span = tracing::info_span!("replica", index);
        let gated = async move {
            let (replica, mut task) = (&inner.replicas[index], pin!(task));
            let poll = poll_fn(|cx| {
                if replica.freezes.get() > 0 {
                    replica.frozen_tasks.borrow_mut().push(cx.waker().clone());
                    return Poll::Pending;
                }
                replica.enter(&inner);
                span.in_scope(|| task.as_mut().poll(cx))
            });
            poll.await;
        };
        self.tasks.borrow_mut().push(world.spawn(gated));
    }

    fn enter(&self, world: &World) {
        let shown = world.wall_clock().as_millis() as i64 + 1000 * self.clock_error.get();
        clock::SIMULATED.set(Some((clock::instant(), Duration::from_millis(shown as u64))));
        RUNNING.set(self.index);
    }
}

fn config_of(world: &World) -> Config {
    let mut text = format!(
        "state_dir = false
         replicas.enabled = {}
         [[clusters]]
         code = 'dca'
         bootstrap_servers = 'dca-1:9092,dca-2:9092'\n",
        world.scenario.shares_state
    );
    if world.scenario.clusters == 2 {
        text += "[[clusters]]
                 code = 'dcb'
                 bootstrap_servers = 'dcb-2:9092,dcb-3:9092'
                 [failover]
                 after = '2s'
                 failback_after = '4s'\n";
    }
    if world.scenario.is_unified {
        text += "[listen]\nunified = '4400-4450'";
    }
    config::parse(&text, Path::new("")).unwrap_or_else(|problems| panic!("{problems}"))
}
