//! Connects to one cluster's brokers: DNS, TCP, TLS and the bridge's login.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rustls::pki_types::ServerName;
use tokio::net::{TcpSocket, TcpStream, lookup_host};
use tokio::time::{sleep, timeout_at};
use tokio_rustls::TlsConnector;

use super::broker_connection::{BrokerConnection, Versions, versions};
use super::error::{Error, Fault, Kind};
use super::login::{Account, Login};
use super::stream::{Stream, tune};
use super::tls::{Shown, TlsClient};
use super::{tls_failure, tunnel, wire};
use crate::clock;
use crate::config::Cluster;
use crate::config::security::{Proxy, date};
use crate::routing::BrokerAddr;

/// For all the steps of one connection together.
const DEADLINE: Duration = Duration::from_secs(5);
/// The head start of each of a name's addresses over the next (RFC 8305).
const STAGGER: Duration = Duration::from_millis(250);

const CRASHED: &str =
    "the broker closed the connection, so it has crashed or is stopping; see its log";

pub(crate) struct Dialler {
    code: String,
    proxy: Option<Proxy>,
    tls_client: Option<TlsClient>,
    account: Option<Arc<Account>>,
    is_passthrough: bool,
    /// Whether a broker has answered a request under these settings.
    has_worked: AtomicBool,
}

/// A connection that is ready for a client's requests.
pub(crate) struct Link {
    pub stream: Stream,
    pub login: Option<Login>,
}

/// One stage of connecting, as `test-connection` shows it.
pub(crate) struct Step {
    pub name: &'static str,
    pub took: Duration,
    pub outcome: Result<String, Error>,
}

/// Holds the steps of one connection to their deadline, and keeps their record.
struct Attempt {
    side: String,
    host: String,
    are_settings_right: bool,
    deadline: Instant,
    steps: Vec<Step>,
}

impl Attempt {
    /// `work` gives its result and a few words on it. `hint` is the fix if it hangs.
    async fn step<T>(
        &mut self,
        name: &'static str,
        hint: &str,
        work: impl Future<Output = Result<(T, String), Fault>>,
    ) -> Result<T, Error> {
        let started = clock::instant();
        // Boxed, so that a connection's task does not keep room for a handshake all its life.
        let done = timeout_at(self.deadline.into(), Box::pin(work)).await.unwrap_or_else(|_| {
            let limit = DEADLINE.as_secs();
            Err(Kind::Timeout
                .because(format!("no answer in {limit} s, at the {name} step; {hint}")))
        });
        let done = done.map_err(|fault| match fault.may_be_crash && self.are_settings_right {
            true => Kind::Unreachable.because(CRASHED).on(&self.side),
            false => fault.on(&self.side),
        });
        let outcome = done.as_ref().map(|(_, words)| words.clone()).map_err(Error::clone);
        self.steps.push(Step { name, took: started.elapsed(), outcome });
        done.map(|(value, _)| value)
    }
}

impl Dialler {
    pub fn new(cluster: &Cluster) -> Result<Self, Error> {
        let Cluster { code, security, .. } = cluster;
        let tls_client = security.tls.as_ref().map(TlsClient::new).transpose();
        Ok(Self {
            code: code.clone(),
            proxy: cluster.proxy.clone(),
            tls_client: tls_client.map_err(|fault| fault.on(format_args!("cluster {code}")))?,
            account: security.sasl.as_ref().map(|sasl| Arc::new(Account::new(sasl))),
            is_passthrough: security.is_passthrough(),
            has_worked: false.into(),
        })
    }

    /// A connection for a client. With passthrough, the login is left to that client.
    pub async fn dial(&self, broker: &BrokerAddr) -> Result<Link, Error> {
        let mut attempt = self.attempt(broker);
        let mut stream = self.connect(broker, &mut attempt).await?;
        let account = self.account.as_ref().filter(|_| !self.is_passthrough);
        let login = log_in(account, &mut stream, &mut attempt).await?;
        Ok(Link { stream, login })
    }

    /// No reply may be outstanding on the stream.
    pub async fn log_in_again(
        &self,
        broker: &BrokerAddr,
        stream: &mut Stream,
    ) -> Result<Option<Login>, Error> {
        log_in(self.account.as_ref(), stream, &mut self.attempt(broker)).await
    }

    pub fn note_answer(&self) {
        self.has_worked.store(true, Relaxed);
    }

    /// A connection of the bridge's own.
    pub async fn open(&self, broker: &BrokerAddr) -> Result<BrokerConnection, Error> {
        self.open_timed(broker, &mut self.attempt(broker)).await
    }

    /// The same, with the record of each step up to the first that fails.
    pub async fn examine(&self, broker: &BrokerAddr) -> (Vec<Step>, Option<BrokerConnection>) {
        let mut attempt = self.attempt(broker);
        let client = self.open_timed(broker, &mut attempt).await;
        (attempt.steps, client.ok())
    }

    /// Puts into words a failure on a connection that `dial` made.
    pub fn explain(&self, broker: &BrokerAddr, error: io::Error) -> Error {
        wire::broken(error).on(self.attempt(broker).side)
    }

    /// The same for a reply that starts with these bytes instead of a possible length.
    pub fn explain_length(&self, broker: &BrokerAddr, first: [u8; 4]) -> Error {
        wire::bad_length(first).on(self.attempt(broker).side)
    }

    fn attempt(&self, broker: &BrokerAddr) -> Attempt {
        let side = format!("cluster {}, broker {broker}", self.code);
        Attempt {
            side,
            host: broker.host.clone(),
            are_settings_right: self.has_worked.load(Relaxed),
            deadline: clock::instant() + DEADLINE,
            steps: Vec::new(),
        }
    }

    async fn open_timed(
        &self,
        broker: &BrokerAddr,
        attempt: &mut Attempt,
    ) -> Result<BrokerConnection, Error> {
        let mut stream = self.connect(broker, attempt).await?;
        let login = log_in(self.account.as_ref(), &mut stream, attempt).await?;
        let ask = async {
            let versions: Versions = versions(&mut stream).await.map_err(closed_at_once)?;
            let words = format!("{} APIs", versions.len());
            Ok((versions, words))
        };
        let versions = attempt.step("versions", "check that this is a Kafka broker", ask).await?;
        Ok(BrokerConnection::new(
            attempt.side.clone(),
            broker.host.clone(),
            stream,
            versions,
            self.account.clone().zip(login),
            attempt.are_settings_right,
        ))
    }

    async fn connect(&self, broker: &BrokerAddr, attempt: &mut Attempt) -> Result<Stream, Error> {
        #[cfg(test)]
        if let Some(stream) =
            super::stream::SIMULATED_DIAL.with_borrow(|dial| Some(dial.as_ref()?(broker)))
        {
            return stream
                .map(Stream::Simulated)
                .ok_or(Kind::Unreachable.because("refused").on(&attempt.side));
        }
        let (first, fix) = match &self.proxy {
            Some(proxy) => {
                (&proxy.address, "check that the proxy is up, and its address in `proxy`")
            }
            None => (
                broker,
                "check that the broker is up, and its address in `bootstrap_servers` and `advertised.listeners`",
            ),
        };
        let addresses =
            attempt.step("DNS", "check this host's resolver", resolve(first, fix)).await?;
        let hint = "check that the broker is up and that no firewall drops the port";
        let mut tcp = attempt.step("TCP", hint, connect_any(addresses, fix)).await?;
        if let Some(proxy) = &self.proxy {
            let hint = "check that the proxy can reach the broker";
            tcp = attempt.step("proxy", hint, tunnel::open(proxy, tcp, broker)).await?;
        }
        let Some(tls_client) = &self.tls_client else { return Ok(Stream::Plain(tcp)) };
        let hint = "check that the broker is running and that this is its TLS port";
        attempt.step("TLS", hint, secure(tls_client, &broker.host, tcp)).await
    }
}

async fn resolve(broker: &BrokerAddr, fix: &str) -> Result<(Vec<SocketAddr>, String), Fault> {
    let found = lookup_host((broker.host.as_str(), broker.port)).await.map_err(|error| {
        Kind::Unreachable.because(format!("the name does not resolve ({error}); {fix}"))
    })?;
    let addresses: Vec<SocketAddr> = found.collect();
    let words: Vec<String> = addresses.iter().map(|address| address.ip().to_string()).collect();
    Ok((addresses, words.join(", ")))
}

/// Takes the first address that answers, so that a silent one cannot use up the deadline.
async fn connect_any(addresses: Vec<SocketAddr>, fix: &str) -> Result<(TcpStream, String), Fault> {
    let (mut waiting, mut racing) = (addresses.into_iter(), FuturesUnordered::new());
    let mut last = io::Error::from(io::ErrorKind::AddrNotAvailable);
    loop {
        racing.extend(waiting.next().map(|address| async move {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            super::avoid_pacing((&socket).into(), address);
            let tcp = socket.connect(address).await?;
            tune(&tcp).map(|()| (tcp, address.to_string()))
        }));
        tokio::select! {
            finished = racing.next() => match finished {
                Some(Ok(connected)) => return Ok(connected),
                Some(Err(error)) => last = error,
                None => break,
            },
            () = sleep(STAGGER), if waiting.len() > 0 => {}
        }
    }
    Err(Kind::Unreachable.because(format!("cannot connect ({last}); {fix}")))
}

async fn secure(
    tls_client: &TlsClient,
    host: &str,
    tcp: TcpStream,
) -> Result<(Stream, String), Fault> {
    let name = ServerName::try_from(host.to_owned()).map_err(|_| {
        Kind::Tls.because("TLS cannot check this host name; use a DNS name or an IP address")
    })?;
    let shown = Shown::default();
    let connect = TlsConnector::from(tls_client.config(shown.clone())?).connect(name, tcp);
    let tls = connect.await.map_err(|error| {
        tls_failure::BROKER.explain(&error, shown.get()).unwrap_or_else(|| {
            Kind::Tls
                .because(match shown.get() {
                    None => {
                        "the broker hung up on the TLS handshake, as a plaintext port does; use \
                    the broker's TLS port, or remove `[clusters.tls]`"
                    }
                    Some(_) => {
                        "the broker hung up late in the TLS handshake, as it does when it \
                    refuses a client certificate; check the one in `[clusters.tls]`"
                    }
                })
                .or_crash()
        })
    })?;
    let version = tls.get_ref().1.protocol_version().and_then(|version| version.as_str());
    let mut words = version.unwrap_or("TLS").replace('_', ".");
    if let Some(own) = shown.get() {
        words += &format!(", {}, valid until {}", own.subject, date(own.not_after));
    }
    Ok((Stream::Client(Box::new(tls)), words))
}

async fn log_in(
    account: Option<&Arc<Account>>,
    stream: &mut Stream,
    attempt: &mut Attempt,
) -> Result<Option<Login>, Error> {
    let Some(account) = account else { return Ok(None) };
    let host = attempt.host.clone();
    let work = async {
        Ok((Some(account.log_in(stream, &host).await.map_err(closed_at_once)?), account.describe()))
    };
    attempt.step("login", "check the broker's log, and the token endpoint if any", work).await
}

/// A broker has no reason to hang up on the first request but a mismatch of settings.
fn closed_at_once(fault: Fault) -> Fault {
    match fault.kind {
        Kind::HungUp => Kind::Protocol.because(format!(
            "{}; check that `[clusters.tls]` and `[clusters.sasl]` match the security protocol of \
             its port, and whether it demands a client certificate",
            fault.text
        ))
        .or_crash(),
        _ => fault,
    }
}
