//! Lets a client in: the PROXY header, the address lists and the TLS handshake.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use ipnet::IpNet;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tracing::info;

use super::error::{Error, Fault, Kind};
use super::stream::{Stream, tune};
use super::tls::{Shown, TlsServer};
use super::wrong_protocol::detect_wrong_protocol;
use super::{proxy_header, tls_failure};
use crate::config::security::{Caps, Certificate, ListenSecurity, Logins, Serial};
use crate::login::{Mechanism, OAUTH_PREFIX, USER_PREFIX};
use crate::policy::Identity;

/// How long a refused client has to read the alert that says why.
const LINGER: Duration = Duration::from_millis(500);

pub(crate) struct ClientAcceptor {
    security: ListenSecurity,
    tls_server: Option<TlsServer>,
}

/// A client that is in.
pub(crate) struct AcceptedClient {
    pub stream: Stream,
    /// The client's own address, also behind a load balancer.
    pub peer: SocketAddr,
    pub identity: Identity,
    pub credentials: Credentials,
}

/// What a client showed, kept to check it again after a reload.
#[derive(Debug, Clone, Default)]
pub(crate) struct Credentials {
    pub is_encrypted: bool,
    pub login: Option<ClientLogin>,
    /// The certificate's holder, as the audit log names it.
    holder: Option<String>,
    /// It came in before `[listen.sasl]` was set, with a name that is a login's now.
    answers_to_login: bool,
    subject: String,
    chain: Vec<Serial>,
    /// Of the chain's last link: a client need not send a CA that the bridge has.
    issuer: String,
}

/// A login at the bridge.
#[derive(Debug, Clone)]
pub(crate) struct ClientLogin {
    /// As access rules write it.
    pub identity: String,
    pub mechanism: Mechanism,
    /// Of the password or the issuer that it was checked against.
    pub fingerprint: Option<u64>,
    pub expires: Option<std::time::Instant>,
}

impl Credentials {
    pub fn has_certificate(&self) -> bool {
        !self.chain.is_empty()
    }
}

impl AcceptedClient {
    /// The name that the client gave in its TLS handshake.
    pub fn server_name(&self) -> Option<&str> {
        let Stream::Server(tls) = &self.stream else { return None };
        tls.get_ref().1.server_name()
    }
}

impl ClientAcceptor {
    pub fn new(security: &ListenSecurity) -> Self {
        let tls_server =
            security.tls.as_ref().map(|tls| TlsServer::new(tls, security.accepts_either()));
        Self { security: security.clone(), tls_server }
    }

    /// Reads the revocation lists and the users again. Nothing if they have not changed.
    pub fn with_new_lists(&self) -> Option<Self> {
        self.security.with_new_lists().as_ref().map(Self::new)
    }

    pub fn logins(&self) -> Option<&Logins> {
        self.security.logins.as_ref()
    }

    pub fn demands_login(&self, credentials: &Credentials) -> bool {
        self.logins().is_some_and(|own| !own.accepts_certificates || credentials.chain.is_empty())
    }

    fn check_login(&self, credentials: &Credentials) -> Result<(), Fault> {
        let Some(login) = &credentials.login else {
            let text =
                "it connected before `[listen.sasl]` asked for a login; it must connect again";
            let is_out = self.demands_login(credentials)
                || (credentials.answers_to_login && self.logins().is_some());
            return if is_out { Err(Kind::Login.because(text)) } else { Ok(()) };
        };
        let now = self.logins().and_then(|logins| match login.identity.strip_prefix(USER_PREFIX) {
            Some(name) => logins.users.fingerprint(name),
            None => logins.oauth.as_ref().map(|issuer| issuer.fingerprint()),
        });
        let text = "its user was removed, or its password or its token's issuer has changed";
        (now == login.fingerprint).then_some(()).ok_or_else(|| Kind::Revoked.because(text))
    }

    pub fn caps(&self) -> Caps {
        self.security.caps
    }

    /// Whether connections from this address carry another client's.
    pub fn is_load_balancer(&self, address: IpAddr) -> bool {
        within(&self.security.proxy_protocol_from, address)
    }

    /// The client's own address, which a load balancer gives in its header.
    pub async fn locate(
        &self,
        tcp: &mut TcpStream,
        mut peer: SocketAddr,
    ) -> Result<SocketAddr, Error> {
        if self.is_load_balancer(peer.ip()) {
            let header = self.in_time(async {
                let named = proxy_header::read(tcp).await?;
                if named.is_none_or(|client| self.is_load_balancer(client.ip())) {
                    // A health check leaves now, and need not be on the allow list to do so.
                    first_bytes(tcp).await?;
                }
                Ok(named)
            });
            peer = header.await.map_err(|fault| refuse(fault, peer, None))?.unwrap_or(peer);
        }
        peer.set_ip(peer.ip().to_canonical());
        Ok(peer)
    }

    /// Writes the outcome to the audit log. Without TLS it reads nothing.
    pub async fn admit(&self, tcp: TcpStream, peer: SocketAddr) -> Result<AcceptedClient, Error> {
        let shown = Shown::default();
        let entered = self.in_time(self.enter(tcp, peer, &shown)).await;
        let stream = entered.map_err(|fault| {
            // Any other refused certificate proves nothing, so its name stays out of the identity.
            let revoked = shown.get().filter(|_| fault.kind == Kind::Revoked);
            refuse(fault, peer, revoked.and_then(|own| own.names.first()).map(String::as_str))
        })?;

        let mut identity = Identity(shown.get().map(|own| own.names.clone()).unwrap_or_default());
        if self.logins().is_some() {
            identity.0.retain(|name| !is_login(name));
        }
        let mut credentials = Credentials::default();
        if let Stream::Server(tls) = &stream {
            let chain = tls.get_ref().1.peer_certificates().unwrap_or_default().iter();
            for link in chain.filter_map(|der| Certificate::parse(der).ok()) {
                credentials.chain.push(link.serial);
                credentials.issuer = link.issuer;
            }
            credentials.is_encrypted = true;
        }
        if let Some(own) = shown.get() {
            let (subject, serial) = (&own.subject, own.serial_hex());
            info!(target: "audit", event = "login", %identity, %peer, method = "certificate", subject, serial);
            credentials.holder = Some(identity.to_string());
            credentials.answers_to_login = identity.0.iter().any(|name| is_login(name));
            credentials.subject = subject.clone();
        }
        Ok(AcceptedClient { stream, peer, identity, credentials })
    }

    /// Whether a client that was admitted under earlier settings may stay. A change of CA or the expiry of
    /// its certificate does not end a connection; a revocation does.
    pub fn still_admits(&self, peer: SocketAddr, credentials: &Credentials) -> Result<(), Error> {
        let checked = self.check_address(peer.ip()).and_then(|()| {
            self.check_login(credentials)?;
            let Some(tls) = &self.security.tls else { return Ok(()) };
            let issuers = tls.client_cas.iter().filter(|ca| ca.subject == credentials.issuer);
            let mut serials = credentials.chain.iter().chain(issuers.map(|ca| &ca.serial));
            if serials.any(|serial| tls.revoked.contains(serial)) {
                return Err(tls_failure::revoked(&credentials.subject));
            }
            let lacks_certificate = self.security.checks_certificates()
                && !self.security.accepts_either()
                && credentials.chain.is_empty();
            if lacks_certificate || !credentials.is_encrypted {
                let text =
                    "it connected before `[listen.tls]` asked for more; it must connect again";
                return Err(Kind::Tls.because(text));
            }
            Ok(())
        });
        let holder =
            credentials.login.as_ref().map(|login| &login.identity).or(credentials.holder.as_ref());
        checked.map_err(|fault| refuse(fault, peer, holder.map(String::as_str)))
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        let limit = self.caps().handshake_timeout;
        // Boxed, so that a connection's task does not keep room for a handshake all its life.
        timeout(limit, Box::pin(work)).await.unwrap_or_else(|_| {
            Err(Kind::Timeout.because(format!(
                "it did not finish its handshake in {}; check the client, or raise \
                 `listen.handshake_timeout`",
                humantime::format_duration(limit)
            )))
        })
    }

    async fn enter(
        &self,
        tcp: TcpStream,
        peer: SocketAddr,
        shown: &Shown,
    ) -> Result<Stream, Fault> {
        tune(&tcp).map_err(|_| hung_up())?;
        self.check_address(peer.ip())?;
        let Some(tls_server) = &self.tls_server else { return Ok(Stream::Plain(tcp)) };

        let first = first_bytes(&tcp).await?;
        let accept = TlsAcceptor::from(tls_server.config(shown.clone())?).accept(tcp);
        let (error, tcp) = match accept.into_fallible().await {
            Ok(tls) => match tls_server.check_resumed(tls.get_ref().1, shown) {
                Ok(()) => return Ok(Stream::Server(Box::new(tls))),
                Err(error) => (
                    std::io::Error::new(std::io::ErrorKind::InvalidData, error),
                    tls.into_inner().0,
                ),
            },
            Err(failed) => failed,
        };
        let _ = timeout(LINGER, linger(tcp)).await;
        if first[0] != 0x16 {
            return Err(Kind::Tls.because(detect_wrong_protocol(first).unwrap_or(
                "the client speaks plaintext, but this port demands TLS; set \
                 `security.protocol=SSL` (or `SASL_SSL`) on the client",
            )));
        }
        Err(tls_failure::CLIENT.explain(&error, shown.get()).unwrap_or_else(|| {
            Kind::Tls.because(
                "the client left during the TLS handshake, as one does that stops or starts over; if it \
                 keeps on, check that its truststore holds the CA \
                 of the bridge's certificate, and that the certificate names the host it dials",
            )
        }))
    }

    fn check_address(&self, address: IpAddr) -> Result<(), Fault> {
        let refused = |text| Err(Kind::Address.because(text));
        if within(&self.security.deny, address) {
            return refused("its address is in `listen.deny`; remove the range to let it in");
        }
        if self.security.allow.as_ref().is_some_and(|allow| !within(allow, address)) {
            return refused("its address is not in `listen.allow`; add it to let it in");
        }
        Ok(())
    }
}

/// A certificate with such a name must not take that login's rights.
fn is_login(name: &str) -> bool {
    [USER_PREFIX, OAUTH_PREFIX].iter().any(|prefix| name.starts_with(prefix))
}

fn within(ranges: &[IpNet], address: IpAddr) -> bool {
    ranges.iter().any(|range| range.contains(&address.to_canonical()))
}

/// Waits for the client to speak, and leaves the bytes unread.
async fn first_bytes(tcp: &TcpStream) -> Result<[u8; 4], Fault> {
    let mut first = [0; 4];
    match tcp.peek(&mut first).await {
        Ok(1..) => Ok(first),
        _ => Err(hung_up()),
    }
}

/// Closing over unread bytes sends a reset, which can overtake the alert.
async fn linger(mut tcp: TcpStream) -> std::io::Result<u64> {
    tcp.shutdown().await?;
    tokio::io::copy(&mut tcp.take(64 << 10), &mut tokio::io::sink()).await
}

fn hung_up() -> Fault {
    Kind::HungUp.because("it left without sending anything")
}

fn refuse(fault: Fault, peer: SocketAddr, holder: Option<&str>) -> Error {
    let detail = fault.text.clone();
    let error = fault.on_client(peer, holder);
    if !error.is_hang_up() {
        let (identity, reason) = (holder.unwrap_or("anonymous"), error.reason());
        info!(target: "audit", event = "refusal", identity, %peer, reason, detail);
    }
    error
}
