//! A connection's way from its accept to its broker.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::sleep;

use super::client_log::ClientInfo;
use super::close_reason::CloseReason;
use super::login::LoginAttempt;
use super::reader::FrameReader;
use super::registration::Registration;
use super::relay::{self, Dialled, Relay};
use super::shared::ProxySnapshot;
use crate::clock;
use crate::net::{self, AcceptedClient, Stream};
use crate::policy::Identity;
use crate::routing::BrokerAddr;
use crate::view::{Route, RoutingSnapshot};

/// How long a client waits for its cluster. Some clients give up after a few refused connections,
/// which a failover would outlast.
const HOLD: Duration = Duration::from_secs(30);
const SILENCE: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(1);

pub(super) async fn run(
    registration: Registration,
    slot: u16,
    socket: std::net::TcpStream,
    peer: SocketAddr,
) {
    // Handshakes need far more state than relaying does. Boxed, it is freed when they are over.
    if let Some(relay) = Box::pin(open(registration, slot, socket, peer)).await {
        relay.run().await;
    }
}

/// The same for a client that has been admitted.
#[cfg(test)]
pub(crate) async fn serve(
    proxy: Arc<super::ProxyShared>,
    range: crate::routing::Range,
    slot: u16,
    client: AcceptedClient,
) {
    if let Some(relay) = connect(Registration::new(proxy, Some(range)), slot, client).await {
        relay.run().await;
    }
}

/// Reports the end of a connection that never reached a broker.
pub(super) fn turn_away(
    registration: &mut Registration,
    peer: SocketAddr,
    identity: &Identity,
    cause: &CloseReason,
) {
    registration.reason = cause.label();
    registration.report_close(
        ClientInfo { peer, range: registration.entrance(), identity, client_id: "" },
        cause,
    );
}

async fn open(
    mut registration: Registration,
    slot: u16,
    socket: std::net::TcpStream,
    mut peer: SocketAddr,
) -> Option<Box<Relay>> {
    let admitted = admit(&mut registration, socket, &mut peer).await;
    let client = admitted
        .map_err(|cause| turn_away(&mut registration, peer, &Identity::default(), &cause))
        .ok()?;
    if !registration.came_by_name {
        return connect(registration, slot, client).await;
    }
    let endpoints = registration.proxy.snapshot().routing.endpoints.clone();
    let Some((range, slot)) = client.server_name().and_then(|name| endpoints.find(name)) else {
        let asked = client.server_name().unwrap_or("no name").into();
        let domain = endpoints.sni.as_ref().map(|sni| sni.domain.clone()).unwrap_or_default();
        turn_away(
            &mut registration,
            peer,
            &client.identity,
            &CloseReason::UnknownName { asked, domain },
        );
        return None;
    };
    registration.enter(range);
    connect(registration, slot, client).await
}

async fn connect(
    mut registration: Registration,
    slot: u16,
    mut client: AcceptedClient,
) -> Option<Box<Relay>> {
    // Until it has had an answer: franz-go retries after a reset, and takes an early EOF for fatal.
    client.stream.set_reset_on_close(true);
    let mut reader = FrameReader::new(registration.proxy.budget.requests.clone());
    let mut software = None;
    let reached = async {
        if registration.proxy.snapshot().acceptor.demands_login(&client.credentials) {
            let AcceptedClient { stream, peer, credentials, identity } = &mut client;
            let (registration, reader, software) = (&registration, &mut reader, &mut software);
            let attempt =
                LoginAttempt { registration, peer: *peer, stream, reader, credentials, software };
            identity.0.insert(0, attempt.run().await?);
        }
        let has_spoken = client.credentials.login.is_some();
        reach_broker(&registration, slot, &mut client.stream, &mut reader, has_spoken).await
    };
    match reached.await {
        Ok(dialled) => {
            Some(Box::new(Relay::new(registration, slot, client, reader, dialled, software)))
        }
        Err(cause) => {
            turn_away(&mut registration, client.peer, &client.identity, &cause);
            client.stream.set_reset_on_close(cause.deserves_retry());
            if matches!(cause, CloseReason::LoginFailed) {
                relay::close(client.stream).await;
            }
            None
        }
    }
}

async fn admit(
    registration: &mut Registration,
    socket: std::net::TcpStream,
    peer: &mut SocketAddr,
) -> Result<AcceptedClient, CloseReason> {
    let mut socket = TcpStream::from_std(socket).map_err(CloseReason::ClientFailed)?;
    let acceptor = registration.proxy.snapshot().acceptor.clone();
    *peer = unless_stopping(registration, acceptor.locate(&mut socket, *peer)).await?;
    registration.count_address(peer.ip(), acceptor.caps().per_address)?;
    unless_stopping(registration, acceptor.admit(socket, *peer)).await
}

async fn unless_stopping<T>(
    registration: &Registration,
    work: impl Future<Output = Result<T, net::Error>>,
) -> Result<T, CloseReason> {
    tokio::select! {
        biased;
        done = work => Ok(done?),
        () = registration.until(|| registration.proxy.close_by.get().is_some()) => Err(CloseReason::Shutdown),
    }
}

pub(super) async fn reach_broker(
    registration: &Registration,
    slot: u16,
    client: &mut Stream,
    reader: &mut FrameReader,
    has_spoken: bool,
) -> Result<Dialled, CloseReason> {
    let (proxy, give_up, mut retry) = (&registration.proxy, clock::instant() + HOLD, FIRST_RETRY);
    let target = |routing: &RoutingSnapshot| {
        let route = routing.route(registration.range(), slot);
        (route, routing.addresses(route, registration.id))
    };
    // A health check costs the cluster nothing. A client that stays silent gets its broker later.
    let first_bytes = poll_fn(|cx| reader.poll_first_bytes(cx, client));
    tokio::select! {
        biased;
        read = first_bytes, if !has_spoken => read.map_err(|error| CloseReason::of_client(error, true))?,
        () = registration.until(|| proxy.close_by.get().is_some()) => {}
        () = sleep(if has_spoken { Duration::ZERO } else { SILENCE }) => {}
    }
    while proxy.close_by.get().is_none() {
        let snapshot = proxy.snapshot();
        let aim = target(&snapshot.routing);
        let moved = || {
            registration.until(|| {
                proxy.close_by.get().is_some() || target(&proxy.snapshot().routing) != aim
            })
        };
        let failure = tokio::select! {
            biased;
            dialled = dial(&snapshot, aim.0, &aim.1) => match dialled {
                Ok(dialled) => return Ok(dialled),
                Err(failure) => failure,
            },
            () = moved() => continue,
        };
        // A client that wants one broker finds another sooner if it is refused, as by that broker.
        let may_fail_over = snapshot.routing.follows_active(registration.range());
        if (aim.0.broker.is_some() && !may_fail_over) || clock::instant() >= give_up {
            return Err(failure);
        }
        tokio::select! {
            biased;
            () = sleep(retry) => retry = SLOWEST_RETRY.min(retry * 2),
            () = moved() => {}
            error = poll_fn(|cx| reader.poll_failure(cx, client, proxy.max_request_size)) => {
                return Err(CloseReason::of_client(error, true));
            }
        }
    }
    Err(CloseReason::Shutdown)
}

async fn dial(
    snapshot: &Arc<ProxySnapshot>,
    route: Route,
    addresses: &[BrokerAddr],
) -> Result<Dialled, CloseReason> {
    let mut failure = None;
    for address in addresses {
        match snapshot.diallers[route.cluster].dial(address).await {
            Ok(link) => {
                return Ok(Dialled { link, address: address.clone(), snapshot: snapshot.clone() });
            }
            Err(error) => failure = Some(error.into()),
        }
    }
    Err(failure.unwrap_or_else(|| {
        CloseReason::NoBrokers(snapshot.routing.clusters[route.cluster].code.to_string())
    }))
}
