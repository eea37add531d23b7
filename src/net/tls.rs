//! rustls set-ups for both sides, and the checks of a peer's certificate.

use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    verify_tls12_signature, verify_tls13_signature, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, ServerSessionMemoryCache, WebPkiClientVerifier};
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, RootCertStore,
    ServerConfig, SignatureScheme,
};

use super::crypto::{provider, with_optional_policies};
use super::error::{Fault, Kind};
use super::legacy_x509::{Version1, common_name_is};
use crate::config::security::{Certificate, ClusterTls, KeyPair, ListenTls, Revoked};

/// The given CAs, or the system's if there are none.
pub(super) fn trusted(cas: &[Certificate]) -> Vec<CertificateDer<'static>> {
    match cas {
        [] => rustls_native_certs::load_native_certs().certs,
        _ => cas.iter().map(|ca| ca.der.clone()).collect(),
    }
}

fn unusable(error: impl std::fmt::Display) -> Fault {
    Kind::Tls.because(format!("TLS cannot be set up: {error}"))
}

/// rustls lets any root issue certificates, so one that is trusted for itself alone must not be one.
fn roots(cas: &[Certificate]) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(cas.iter().filter(|ca| ca.is_ca).map(|ca| ca.der.clone()));
    roots
}

/// The outcome for a certificate that needs no chain. Like Java, this trusts one that is itself in
/// the truststore: a self-signed one from `openssl req -x509` says that it is a CA, which a chain's
/// first link may not.
fn check_unchained(
    cas: &[Certificate],
    own: &Certificate,
    now: UnixTime,
) -> Option<Result<(), Error>> {
    let trust =
        if cas.contains(own) { Ok(()) } else { Version1::parse(&own.der)?.check_issuer(cas) };
    Some(trust.and(match now.as_secs() as i64 {
        now if now < own.not_before => Err(CertificateError::NotValidYet.into()),
        now if now > own.not_after => Err(CertificateError::Expired.into()),
        _ => Ok(()),
    }))
}

/// Each holds a client's certificates.
const MAX_SESSIONS: usize = 1024;

/// The first certificate that a peer showed, kept so that a refusal can say whose it was.
pub(super) type Shown = Arc<OnceLock<Certificate>>;

/// The listeners' side.
pub(super) struct TlsServer {
    own: KeyPair,
    /// Nothing if clients show no certificate.
    trust: Option<Arc<ClientTrust>>,
    /// They end with these settings, so with any change of a certificate or a revocation list.
    sessions: Arc<ServerSessionMemoryCache>,
}

#[derive(Debug)]
struct ClientTrust {
    /// Less the revoked ones.
    cas: Vec<Certificate>,
    revoked: Arc<Revoked>,
    /// Nothing if none of `cas` may issue certificates.
    chains: Option<Arc<dyn ClientCertVerifier>>,
    /// Java shows a certificate only if its issuer is among these.
    hints: Vec<DistinguishedName>,
    is_optional: bool,
}

impl TlsServer {
    pub fn new(tls: &ListenTls, is_optional: bool) -> Self {
        let mut cas = tls.client_cas.clone();
        cas.retain(|ca| !tls.revoked.contains(&ca.serial));
        let roots = roots(&cas);
        let mut hints = roots.subjects();
        hints.extend(cas.iter().filter(|ca| !ca.is_ca).map(|own| own.serial.0.clone().into()));
        let chains = WebPkiClientVerifier::builder_with_provider(roots.into(), provider().clone());
        let trust = ClientTrust {
            cas,
            revoked: tls.revoked.clone(),
            chains: chains.build().ok(),
            hints,
            is_optional,
        };
        Self {
            own: tls.own.clone(),
            trust: (!tls.client_cas.is_empty()).then(|| trust.into()),
            sessions: ServerSessionMemoryCache::new(MAX_SESSIONS),
        }
    }

    /// The set-up for one connection.
    pub fn config(&self, shown: Shown) -> Result<Arc<ServerConfig>, Fault> {
        let builder = ServerConfig::builder_with_provider(provider().clone());
        let builder = builder.with_safe_default_protocol_versions().map_err(unusable)?;
        let builder = match self.trust.clone() {
            Some(trust) => {
                builder.with_client_cert_verifier(Arc::new(ClientCheck { trust, shown }))
            }
            None => builder.with_no_client_auth(),
        };
        let mut config = builder.with_cert_resolver(self.own.resolver());
        config.session_storage = self.sessions.clone();
        config.send_tls13_tickets = 1;
        Ok(Arc::new(config))
    }

    /// A resumed session's handshake checks no certificate, so the one that opened it is checked again.
    pub fn check_resumed(
        &self,
        tls: &rustls::ServerConnection,
        shown: &Shown,
    ) -> Result<(), Error> {
        let is_resumed = tls.handshake_kind() == Some(rustls::HandshakeKind::Resumed);
        let chain = tls.peer_certificates().and_then(<[_]>::split_first).filter(|_| is_resumed);
        let Some((trust, (own, issuers))) = self.trust.clone().zip(chain) else { return Ok(()) };
        ClientCheck { trust, shown: shown.clone() }
            .verify_client_cert(own, issuers, UnixTime::now())
            .map(drop)
    }
}

/// The brokers' side.
pub(super) struct TlsClient {
    tls: Arc<ClusterTls>,
    roots: Arc<RootCertStore>,
}

impl TlsClient {
    pub fn new(tls: &ClusterTls) -> Result<Self, Fault> {
        let mut roots = roots(&tls.cas);
        if tls.cas.is_empty() && roots.add_parsable_certificates(trusted(&[])).0 == 0 {
            return Err(unusable("the system has no CA to trust; set `ca` in `[clusters.tls]`"));
        }
        Ok(Self { roots: Arc::new(roots), tls: Arc::new(tls.clone()) })
    }

    /// The set-up for one connection.
    pub fn config(&self, shown: Shown) -> Result<Arc<ClientConfig>, Fault> {
        let check = BrokerCheck { tls: self.tls.clone(), roots: self.roots.clone(), shown };
        let builder = ClientConfig::builder_with_provider(provider().clone());
        let versions = if self.tls.refuses_tls12 { &[&TLS13] } else { rustls::DEFAULT_VERSIONS };
        let builder = builder.with_protocol_versions(versions).map_err(unusable)?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(check));
        let mut config = match &self.tls.own {
            Some(own) => builder.with_client_cert_resolver(own.resolver()),
            None => builder.with_no_client_auth(),
        };
        config.resumption = rustls::client::Resumption::disabled();
        Ok(Arc::new(config))
    }
}

fn parse(der: &CertificateDer) -> Result<Certificate, Error> {
    Certificate::parse(der).map_err(|_| CertificateError::BadEncoding.into())
}

/// Both kinds of verifier check the handshake's signatures alike.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            cert: &CertificateDer,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = &provider().signature_verification_algorithms;
            match Version1::parse(cert) {
                Some(old) => old.check_tls12_signature(message, signed),
                None => verify_tls12_signature(
                    message,
                    &with_optional_policies(cert),
                    signed,
                    algorithms,
                ),
            }
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            cert: &CertificateDer,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = &provider().signature_verification_algorithms;
            let Some(old) = Version1::parse(cert) else {
                return verify_tls13_signature(
                    message,
                    &with_optional_policies(cert),
                    signed,
                    algorithms,
                );
            };
            verify_tls13_signature_with_raw_key(message, &old.key_info().into(), signed, algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            provider().signature_verification_algorithms.supported_schemes()
        }
    };
}

#[derive(Debug)]
struct ClientCheck {
    trust: Arc<ClientTrust>,
    shown: Shown,
}

impl ClientCertVerifier for ClientCheck {
    fn client_auth_mandatory(&self) -> bool {
        !self.trust.is_optional
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.trust.hints
    }

    fn verify_client_cert(
        &self,
        own: &CertificateDer,
        issuers: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let shown = parse(own)?;
        self.shown.get_or_init(|| shown.clone());
        for der in [own].into_iter().chain(issuers) {
            if self.trust.revoked.contains(&parse(der)?.serial) {
                return Err(CertificateError::Revoked.into());
            }
        }
        match (check_unchained(&self.trust.cas, &shown, now), &self.trust.chains) {
            (Some(checked), _) => checked.map(|()| ClientCertVerified::assertion()),
            (None, Some(chains)) => {
                let issuers = Vec::from_iter(issuers.iter().map(with_optional_policies));
                chains.verify_client_cert(&with_optional_policies(own), &issuers, now)
            }
            (None, None) => Err(CertificateError::UnknownIssuer.into()),
        }
    }

    signature_checks!();
}

#[derive(Debug)]
struct BrokerCheck {
    tls: Arc<ClusterTls>,
    roots: Arc<RootCertStore>,
    shown: Shown,
}

impl ServerCertVerifier for BrokerCheck {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        issuers: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (shown, cas) = (parse(own)?, &self.tls.cas);
        self.shown.get_or_init(|| shown.clone());
        let own = &with_optional_policies(own);
        let issuers = &Vec::from_iter(issuers.iter().map(with_optional_policies));
        let parsed = ParsedCertificate::try_from(own);
        check_unchained(cas, &shown, now).unwrap_or_else(|| {
            let (parsed, roots) = (parsed.as_ref().map_err(Error::clone)?, &self.roots);
            let algorithms = provider().signature_verification_algorithms.all;
            verify_server_cert_signed_by_trust_anchor(parsed, roots, issuers, now, algorithms)
        })?;
        if self.tls.verify_hostname && !common_name_is(name, own, issuers, cas) {
            let (expected, presented) = (name.to_owned(), Vec::new());
            let parsed =
                parsed.or(Err(CertificateError::NotValidForNameContext { expected, presented }));
            verify_server_name(&parsed?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    signature_checks!();
}
