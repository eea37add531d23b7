//! Who may connect to the bridge, and what they must show.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;

use super::certificate::Certificate;
use super::key_pair::KeyPair;
use super::revocation::Revoked;
use super::tls_keys;
use crate::config::field::Field;
use crate::config::reader::Table;
use crate::disk;

#[derive(Debug, Clone, Default)]
pub(crate) struct ListenSecurity {
    pub tls: Option<ListenTls>,
    /// Nothing allows every address.
    pub allow: Option<Vec<IpNet>>,
    pub deny: Vec<IpNet>,
    /// Load balancers, whose connections must start with a PROXY header.
    pub proxy_protocol_from: Vec<IpNet>,
    pub caps: Caps,
    /// Holds even if the CAs failed to load, so that one mistake is reported as one problem.
    demands_certificate: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct ListenTls {
    pub own: KeyPair,
    /// Clients must show a certificate unless this is empty.
    pub client_cas: Vec<Certificate>,
    pub revoked: Arc<Revoked>,
    crl_files: Vec<PathBuf>,
}

/// What clients can take before anything is known of them. `usize::MAX` is unlimited.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Caps {
    pub connections: usize,
    pub per_address: usize,
    /// The largest frame before a SASL login has succeeded.
    pub login_request_size: usize,
    /// For the PROXY header and the TLS handshake, and again for a SASL login.
    pub handshake_timeout: Duration,
}

impl Default for Caps {
    fn default() -> Self {
        Self {
            connections: 20_000,
            // Behind NAT or a load balancer, all clients share one address.
            per_address: usize::MAX,
            login_request_size: 64 << 10,
            handshake_timeout: Duration::from_secs(10),
        }
    }
}

impl ListenSecurity {
    pub fn read(listen: &Table) -> Self {
        let mut security = Self {
            allow: ranges(&listen.field("allow")),
            deny: ranges(&listen.field("deny")).unwrap_or_default(),
            proxy_protocol_from: ranges(&listen.field("proxy_protocol_from")).unwrap_or_default(),
            caps: Caps::read(listen),
            ..Self::default()
        };
        if security.allow.as_ref().is_some_and(Vec::is_empty) {
            listen.field("allow").problem("allows nobody: list a range, or remove the key");
        }
        if let Some(tls) = listen.table("tls") {
            security.read_tls(&tls);
        }
        security
    }

    fn read_tls(&mut self, tls: &Table) {
        let (is_named, own) = tls_keys::key_pair(tls);
        if !is_named {
            tls.problem(
                "needs `cert` and `key`, or a `keystore`; `hermes-bridge certs` makes them",
            );
        }
        let client_cas = tls_keys::cas(tls, "client_ca");
        self.demands_certificate = client_cas.is_some();

        let (crl, mut revoked) = (tls.field("crl"), Revoked::default());
        if crl.is_set() && !self.demands_certificate {
            crl.problem("has no effect while clients show no certificate: set `client_ca`");
        }
        let mut crl_files = Vec::new();
        for list in crl.list().unwrap_or_default() {
            let Some((path, bytes)) = list.file() else { continue };
            list.check(revoked.add(&bytes).map_err(tls_keys::about(path.display())));
            crl_files.push(path);
        }
        let (client_cas, revoked) = (client_cas.unwrap_or_default(), Arc::new(revoked));
        self.tls = own.map(|own| ListenTls { own, client_cas, revoked, crl_files });
    }

    /// The same with what the lists on disk have revoked since. Nothing if that is nothing.
    pub fn with_new_revocations(&self) -> Option<Self> {
        let tls = self.tls.as_ref()?;
        let mut revoked = Revoked::clone(&tls.revoked);
        for bytes in tls.crl_files.iter().flat_map(|path| disk::read(path, disk::MAX_SMALL_FILE)) {
            let _reported_by_the_reload = revoked.add(&bytes);
        }
        let tls = (revoked != *tls.revoked)
            .then(|| ListenTls { revoked: revoked.into(), ..tls.clone() })?;
        Some(Self { tls: Some(tls), ..self.clone() })
    }

    /// Whether clients must show a certificate.
    pub fn authenticates(&self) -> bool {
        self.demands_certificate
    }
}

impl Caps {
    fn read(listen: &Table) -> Self {
        let default = Self::default();
        let count = |key| {
            let count = listen.field(key).or_unlimited(|count| count.integer(1..=10_000_000));
            count.map(|count| count.unwrap_or(usize::MAX))
        };
        let size = listen.field("max_login_request_size");
        let login_request_size = size.size().and_then(|bytes| {
            let fits = (1 << 10..=1 << 20).contains(&bytes).then_some(bytes as usize);
            size.check(fits.ok_or("must be between 1 KiB and 1 MiB"))
        });
        let handshake_timeout = listen.field("handshake_timeout").duration();
        Self {
            connections: count("max_connections").unwrap_or(default.connections),
            per_address: count("max_connections_per_address").unwrap_or(default.per_address),
            login_request_size: login_request_size.unwrap_or(default.login_request_size),
            handshake_timeout: handshake_timeout.unwrap_or(default.handshake_timeout),
        }
    }
}

fn ranges(field: &Field) -> Option<Vec<IpNet>> {
    let items = field.list()?;
    let ranges: Vec<_> = items.iter().map(|item| item.check(range(item.text()?))).collect();
    ranges.into_iter().collect()
}

fn range(text: &str) -> Result<IpNet, &'static str> {
    let range = text.parse::<IpNet>().or(text.parse::<IpAddr>().map(IpNet::from));
    let range = range.map_err(|_| "must be an IP address or a range such as 10.0.0.0/8")?;
    // Peers are compared in their IPv4 form, so such a range would silently match nobody.
    if range.addr().to_canonical() != range.addr() {
        return Err("is an IPv4 range in IPv6 form: write it as IPv4, such as 10.0.0.0/8");
    }
    Ok(range)
}
