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

use super::close_reason::CloseReason;
use super::connection;
use super::listeners::{Listeners, Port};
use super::registration::Registration;
use super::shared::ProxyShared;
use crate::routing::Range;

const ACCEPT_RETRY: Duration = Duration::from_millis(250);
/// The grace period ends when no client has been at work for this long.
const QUIET: Duration = Duration::from_secs(2);
const DRAIN_POLL: Duration = Duration::from_millis(20);

/// Dropping it cuts every connection.
pub(crate) struct Server {
    proxy: Arc<ProxyShared>,
    drain_timeout: Duration,
    accepting: CancellationToken,
    /// The accept loops and the upkeep.
    tasks: JoinSet<()>,
    _running: DropGuard,
}

impl Server {
    pub fn start(listeners: Listeners, proxy: Arc<ProxyShared>) -> io::Result<Server> {
        let running = CancellationToken::new();
        let mut server = Server {
            proxy: proxy.clone(),
            drain_timeout: listeners.drain_timeout,
            accepting: running.child_token(),
            tasks: JoinSet::new(),
            _running: running.clone().drop_guard(),
        };
        let workers = (0..listeners.threads).map(|index| start_worker(index, running.clone()));
        let workers = workers.collect::<io::Result<Vec<_>>>()?;
        let first = workers[0].clone();
        let _registering_with_first = first.enter();
        let accept_loop =
            Arc::new(AcceptLoop { proxy: proxy.clone(), workers, room: listeners.room });
        for Port { socket, range, slot, is_ipv6_loopback } in listeners.ports {
            let listener = TcpListener::from_std(socket)?;
            let accepting = accept_loop.clone().run(listener, range, slot, is_ipv6_loopback);
            let accepting = server.accepting.clone().run_until_cancelled_owned(accepting);
            server.tasks.spawn(async { _ = accepting.await });
        }
        server.tasks.spawn(async move {
            loop {
                sleep(Duration::from_secs(1)).await;
                proxy.maintain();
            }
        });
        Ok(server)
    }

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
        let (proxy, start) = (&self.proxy, Instant::now());
        let busy_until = proxy.busy_until.get_or_init(|| Mutex::new(start));
        // Wake throttled connections, so that they extend the drain.
        proxy.connections.wake_all();
        info!(connections = proxy.connections.count(), "draining");
        let is_quiet =
            || busy_until.lock().unwrap_or_else(PoisonError::into_inner).elapsed() >= QUIET;
        self.wait_for_clients(start + self.drain_timeout * 4 / 5, is_quiet).await;

        self.accepting.cancel();
        let deadline = *proxy.close_by.get_or_init(|| start + self.drain_timeout);
        proxy.connections.wake_all();
        self.wait_for_clients(deadline, || false).await;
        if let connections @ 1.. = proxy.connections.count() {
            warn!(connections, "cut connections that were still open after `listen.drain_timeout`");
        }
    }

    async fn wait_for_clients(&self, deadline: Instant, enough: impl Fn() -> bool) {
        while self.proxy.connections.count() > 0 && Instant::now() < deadline && !enough() {
            sleep(DRAIN_POLL).await;
        }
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

struct AcceptLoop {
    proxy: Arc<ProxyShared>,
    workers: Vec<Handle>,
    room: usize,
}

impl AcceptLoop {
    async fn run(
        self: Arc<Self>,
        listener: TcpListener,
        range: Option<Range>,
        slot: u16,
        is_ipv6_loopback: bool,
    ) {
        loop {
            let mut accepted = listener.accept().await;
            // Address lists and caps must not depend on which address of localhost a client tries.
            if is_ipv6_loopback && let Ok((_, peer)) = &mut accepted {
                peer.set_ip(Ipv4Addr::LOCALHOST.into());
            }
            match accepted.and_then(|(socket, peer)| self.hand_over(socket, peer, range, slot)) {
                Ok(()) => {}
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                // The client stays in the backlog, and would bring the same error at once.
                Err(error) => {
                    if self.proxy.log.has_room("accept", Instant::now()) {
                        warn!(range = %range.map_or("sni", Range::name), %error, "cannot accept a connection; check the limit on open files (`ulimit -n`, LimitNOFILE)");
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
        range: Option<Range>,
        slot: u16,
    ) -> io::Result<()> {
        let socket = socket.into_std()?;
        let mut registration = Registration::new(self.proxy.clone(), range);
        match self.check_caps(&mut registration, peer) {
            Ok(()) => {
                let worker = &self.workers[registration.id as usize % self.workers.len()];
                worker.spawn(connection::run(registration, slot, socket, peer));
            }
            Err(cause) => {
                connection::turn_away(&mut registration, peer, &Default::default(), &cause)
            }
        }
        Ok(())
    }

    fn check_caps(
        &self,
        registration: &mut Registration,
        peer: SocketAddr,
    ) -> Result<(), CloseReason> {
        let acceptor = &self.proxy.snapshot().acceptor;
        let (caps, taken) = (acceptor.caps(), self.proxy.connections.count());
        if taken > caps.connections {
            Err(CloseReason::TooMany(caps.connections))
        } else if taken > self.room {
            Err(CloseReason::OutOfDescriptors(self.room))
        } else if acceptor.is_load_balancer(peer.ip()) {
            Ok(())
        } else {
            registration.count_address(peer.ip(), caps.per_address)
        }
    }
}
