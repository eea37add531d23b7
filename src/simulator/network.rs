//! The connections between the replicas and the modelled brokers.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio::time::timeout_at;

use super::checks::{OLD, batch_of};
use super::kafka::{Call, Cluster};
use super::replica::RUNNING;
use super::scenario::{PARTITIONS, READ, TARGETS, WRITTEN};
use super::world::World;
use crate::routing::BrokerAddr;

pub(super) const CODES: [&str; 2] = ["dca", "dcb"];
/// What the names of a cluster's copies begin with.
pub(super) const PREFIXES: [&str; 2] = ["", "dcb."];
pub(super) const SOCKET_BUFFER: usize = 1 << 20;

pub(super) struct ModelledCluster {
    pub model: RefCell<Cluster>,
    pub crashes: Cell<u32>,
    pub freezes: Cell<u32>,
    /// By replica.
    pub blocked_requests: [Cell<u32>; 2],
    pub blocked_responses: [Cell<u32>; 2],
    connections: RefCell<Vec<AbortHandle>>,
    answered: Notify,
}

impl ModelledCluster {
    pub fn new(index: usize) -> Self {
        // One id is on both clusters, as different brokers.
        let mut model = Cluster::new(CODES[index], [[1, 2], [2, 3]][index]);
        for (alias, target) in
            [READ, WRITTEN].into_iter().flat_map(|a| (0..TARGETS).map(move |t| (a, t)))
        {
            let topic =
                model.add_topic(&format!("{}{alias}.v{target}", PREFIXES[index]), PARTITIONS);
            // On a log that is not empty, `earliest` and `latest` differ.
            topic.partitions[0].append(&batch_of(OLD, (-1, 0), Default::default())).unwrap();
        }
        Self {
            model: model.into(),
            crashes: 0.into(),
            freezes: 0.into(),
            blocked_requests: Default::default(),
            blocked_responses: Default::default(),
            connections: RefCell::default(),
            answered: Notify::new(),
        }
    }

    pub fn close_connections(&self) {
        self.connections.take().iter().for_each(AbortHandle::abort);
    }
}

impl World {
    pub fn take_over_dialling(self: &Rc<Self>) {
        let world = self.clone();
        crate::net::SIMULATED_DIAL.set(Some(Box::new(move |address: &BrokerAddr| {
            let (code, broker) = address.host.split_once('-')?;
            let index = CODES.iter().position(|known| *known == code)?;
            let (cluster, broker) = (&world.clusters[index], broker.parse().ok()?);
            (cluster.crashes.get() == 0).then(|| {
                let (near, far) = duplex(SOCKET_BUFFER);
                let (serving, replica) = (world.clone(), RUNNING.get());
                let serve = async move { _ = serving.serve(index, broker, replica, far).await };
                cluster.connections.borrow_mut().push(world.spawn(serve));
                near
            })
        })));
    }

    /// As with TCP, what is blocked is not lost. It arrives late, even after its sender has closed.
    async fn serve(
        &self,
        index: usize,
        broker: i32,
        replica: usize,
        mut stream: DuplexStream,
    ) -> Option<()> {
        let cluster = &self.clusters[index];
        let is_open = |blocks: &[Cell<u32>; 2]| cluster.freezes.get() + blocks[replica].get() == 0;
        loop {
            let request = read_frame(&mut stream).await?;
            self.pause(0..8).await;
            self.until(|| is_open(&cluster.blocked_requests)).await;
            let received = self.elapsed();
            let response = loop {
                let call = Call { broker, received, now: self.elapsed() };
                let delay = match cluster.model.borrow_mut().answer(request.clone(), call) {
                    Ok(response) => break response,
                    Err(delay) => delay,
                };
                let ready = async {
                    while !(delay.is_ready)(&cluster.model.borrow()) {
                        cluster.answered.notified().await;
                    }
                };
                let _due_either_way = timeout_at(self.began + delay.until, ready).await;
            };
            cluster.answered.notify_waiters();
            if self.random(4) == 0 {
                self.pause(0..30).await;
            }
            self.until(|| is_open(&cluster.blocked_responses)).await;
            stream.write_all(&response).await.ok()?;
        }
    }
}

/// Nothing if the peer has closed.
pub(super) async fn read_frame(stream: &mut DuplexStream) -> Option<Bytes> {
    let mut frame = vec![0; stream.read_u32().await.ok()? as usize];
    stream.read_exact(&mut frame).await.ok()?;
    Some(frame.into())
}
