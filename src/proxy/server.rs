//! The data path's threads, the accept loops and the drain.
//!
//! Each thread has a runtime of its own, and a connection stays on its thread: handing tasks
//! between threads costs more than a small request does.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::{info, warn};

use super::connection;
use super::ending::Ending;
use super::hub::Hub;
use super::listeners::{Listeners, Port};
use super::seats::Seat;
use crate::routing::Range;

const ACCEPT_RETRY: Duration = Duration::from_millis(250);
/// The grace period ends when no client has been at work for this long.
const QUIET: Duration = Duration::from_secs(2);
const DRAIN_POLL: Duration = Duration::from_millis(20);

/// Dropping it cuts every connection.
pub(crate) struct Server {
    hub: Arc<Hub>,
    drain_timeout: Duration,
    accepting: CancellationToken,
    /// The accept loops and the upkeep.
    tasks: JoinSet<()>,
    _running: DropGuard,
}

impl Listeners {
    pub fn serve(self, hub: Arc<Hub>) -> io::Result<Server> {
        let running = CancellationToken::new();
        let mut server = Server {
            hub: hub.clone(),
            drain_timeout: self.drain_timeout,
            accepting: running.child_token(),
            tasks: JoinSet::new(),
            _running: running.clone().drop_guard(),
        };
        let workers = (0..self.threads).map(|index| start_worker(index, running.clone()));
        let workers = workers.collect::<io::Result<Vec<_>>>()?;
        let first = workers[0].clone();
        let _registering_with_first = first.enter();
        let acceptor = Arc::new(Acceptor { hub: hub.clone(), workers, room: self.room });
        for Port { socket, range, slot, is_twin } in self.ports {
            let listener = TcpListener::from_std(socket)?;
            let accepting = acceptor.clone().run(listener, range, slot, is_twin);
            let accepting = server.accepting.clone().run_until_cancelled_owned(accepting);
            server.tasks.spawn(async { _ = accepting.await });
        }
        server.tasks.spawn(async move {
            loop {
                sleep(Duration::from_secs(1)).await;
                hub.upkeep();
            }
        });
        Ok(server)
    }
}

fn start_worker(index: usize, running: CancellationToken) -> io::Result<Handle> {
    let (started, handle) = std::sync::mpsc::channel();
    std::thread::Builder::new().name(format!("data-{index}")).spawn(move || {
        match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let _ = started.send(Ok(runtime.handle().clone()));
                runtime.block_on(running.cancelled());
                runtime.shutdown_background();
            }
            Err(error) => drop(started.send(Err(error))),
        }
    })?;
    handle.recv().map_err(io::Error::other)?
}

struct Acceptor {
    hub: Arc<Hub>,
    workers: Vec<Handle>,
    room: usize,
}

impl Acceptor {
    async fn run(self: Arc<Self>, listener: TcpListener, range: Range, slot: u16, is_twin: bool) {
        loop {
            let mut accepted = listener.accept().await;
            // Address lists and caps must not depend on which address of localhost a client tries.
            if is_twin && let Ok((_, peer)) = &mut accepted {
                peer.set_ip(Ipv4Addr::LOCALHOST.into());
            }
            match accepted.and_then(|(socket, peer)| self.hand_over(socket, peer, range, slot)) {
                Ok(()) => {}
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                // The client stays in the backlog, and would bring the same error at once.
                Err(error) => {
                    if self.hub.journal.has_room("accept", Instant::now()) {
                        warn!(%range, %error, "cannot accept a connection; check the limit on open files (`ulimit -n`, LimitNOFILE)");
                    }
                    sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }

    fn hand_over(
        &self,
        socket: TcpStream,
        peer: SocketAddr,
        range: Range,
        slot: u16,
    ) -> io::Result<()> {
        let socket = socket.into_std()?;
        let mut seat = Seat::take(self.hub.clone(), range);
        match self.check_caps(&mut seat, peer) {
            Ok(()) => {
                let worker = &self.workers[seat.id as usize % self.workers.len()];
                worker.spawn(connection::run(seat, slot, socket, peer));
            }
            Err(ending) => connection::turn_away(&mut seat, peer, &Default::default(), &ending),
        }
        Ok(())
    }

    fn check_caps(&self, seat: &mut Seat, peer: SocketAddr) -> Result<(), Ending> {
        let door = &self.hub.snapshot().door;
        let (caps, taken) = (door.caps(), self.hub.seats.taken());
        if taken > caps.connections {
            Err(Ending::TooMany(caps.connections))
        } else if taken > self.room {
            Err(Ending::OutOfDescriptors(self.room))
        } else if door.is_load_balancer(peer.ip()) {
            Ok(())
        } else {
            seat.count_address(peer.ip(), caps.per_address)
        }
    }
}

impl Server {
    /// Ends only if a task that accepts connections has died.
    pub async fn failure(&mut self) {
        self.tasks.join_next().await;
    }
    /// Ends all connections within `listen.drain_timeout`.
    ///
    /// A sidecar gets its SIGTERM together with its application, which may still have to flush, to
    /// commit, and to connect for that. So the bridge first goes on as usual while clients are at
    /// work. Then it takes no more requests, and delivers the replies that it owes.
    pub async fn drain(self) {
        let (hub, start) = (&self.hub, Instant::now());
        let busy_until = hub.busy_until.get_or_init(|| Mutex::new(start));
        // Connections that a quota has paused speak up.
        hub.seats.nudge_all();
        info!(connections = hub.seats.taken(), "draining");
        let is_quiet =
            || busy_until.lock().unwrap_or_else(PoisonError::into_inner).elapsed() >= QUIET;
        self.wait_for_clients(start + self.drain_timeout * 4 / 5, is_quiet).await;

        self.accepting.cancel();
        let deadline = *hub.close_by.get_or_init(|| start + self.drain_timeout);
        hub.seats.nudge_all();
        self.wait_for_clients(deadline, || false).await;
        if let connections @ 1.. = hub.seats.taken() {
            warn!(connections, "cut connections that were still open after `listen.drain_timeout`");
        }
    }

    async fn wait_for_clients(&self, deadline: Instant, enough: impl Fn() -> bool) {
        while self.hub.seats.taken() > 0 && Instant::now() < deadline && !enough() {
            sleep(DRAIN_POLL).await;
        }
    }
}
