//! Who may connect to the bridge, and what they must show.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;

use super::certificate::Certificate;
use super::key_pair::KeyPair;
use super::logins::{LoginKeys, Logins};
use super::revocation::Revoked;
use super::tls_keys::{self, ListenTlsKeys};
use crate::config::key::{Key, List, Place};
use crate::config::values::{File, Text, ensure, values};
use crate::disk;

#[derive(Debug, Clone)]
pub(crate) struct ListenSecurity {
    pub tls: Option<ListenTls>,
    pub logins: Option<Logins>,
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

values! {
    AddressRange(IpNet) = |text: Text| {
        let range = text.parse::<IpNet>().or(text.parse::<IpAddr>().map(IpNet::from));
        let range = range.or(Err("must be an IP address or a range such as 10.0.0.0/8"))?;
        // Peers are compared in their IPv4 form, so such a range would silently match nobody.
        let fix = "is an IPv4 range in IPv6 form: write it as IPv4, such as 10.0.0.0/8";
        ensure(range.addr().to_canonical() == range.addr(), fix).map(|()| range)?
    };
}

impl ListenSecurity {
    pub(in crate::config) fn read(
        [allow, deny, proxies]: [&List<AddressRange>; 3],
        tls: &Key<ListenTlsKeys>,
        sasl: &Key<LoginKeys>,
        caps: Caps,
    ) -> Self {
        let ranges =
            |list: &List<AddressRange>| list.elements().map(|(_, range)| range.0).collect();
        allow.check(ensure(!allow.is_empty(), "allows nobody: list a range, or remove the key"));
        let mut security = Self {
            allow: allow.is_set.then(|| ranges(allow)),
            deny: ranges(deny),
            proxy_protocol_from: ranges(proxies),
            caps,
            tls: None,
            logins: None,
            demands_certificate: false,
        };
        tls.value.iter().for_each(|keys| security.read_tls(tls, keys));
        let has_client_ca = security.demands_certificate;
        security.logins = sasl.value.as_ref().map(|keys| Logins::read(sasl, keys, has_client_ca));
        security
    }

    fn read_tls(&mut self, tls: &Place, keys: &ListenTlsKeys) {
        let (is_named, own) = keys.key_pair(tls);
        if !is_named {
            tls.problem(
                "needs `cert` and `key`, or a `keystore`; `hermes-bridge certs` makes them",
            );
        }
        let client_cas = keys.cas();
        self.demands_certificate = client_cas.is_some();

        let (crl, mut revoked) = (&keys.crl, Revoked::default());
        if crl.is_set && !self.demands_certificate {
            crl.problem("has no effect while clients show no certificate: set `client_ca`");
        }
        let mut crl_files = Vec::new();
        for (list, File((path, bytes))) in crl.elements() {
            list.check(revoked.add(bytes).map_err(tls_keys::about(path.display())));
            crl_files.push(path.clone());
        }
        let (client_cas, revoked) = (client_cas.unwrap_or_default(), Arc::new(revoked));
        self.tls = own.map(|own| ListenTls { own, client_cas, revoked, crl_files });
    }

    /// The same with the revocation lists and the users that are on disk now. Nothing if those
    /// bring no change.
    pub fn with_new_lists(&self) -> Option<Self> {
        let tls = self.with_new_revocations();
        let logins = self.logins.as_ref().and_then(Logins::with_new_users);
        (tls.is_some() || logins.is_some()).then(|| Self {
            tls: tls.or(self.tls.clone()),
            logins: logins.or(self.logins.clone()),
            ..self.clone()
        })
    }

    fn with_new_revocations(&self) -> Option<ListenTls> {
        let tls = self.tls.as_ref()?;
        let mut revoked = Revoked::clone(&tls.revoked);
        for bytes in tls.crl_files.iter().flat_map(|path| disk::read(path, disk::MAX_SMALL_FILE)) {
            let _reported_by_the_reload = revoked.add(&bytes);
        }
        (revoked != *tls.revoked).then(|| ListenTls { revoked: revoked.into(), ..tls.clone() })
    }

    pub fn checks_certificates(&self) -> bool {
        self.demands_certificate
    }

    /// Whether a client needs no certificate if it logs in, and no login if it has a certificate.
    pub fn accepts_either(&self) -> bool {
        self.logins.as_ref().is_some_and(|logins| logins.accepts_certificates)
    }
}
