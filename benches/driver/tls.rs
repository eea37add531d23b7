//! Certificates for the proxies, and clients that trust them.

use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::{CipherSuite, ClientConfig, RootCertStore};

use crate::harness::unique;

/// A self-signed certificate for `localhost`.
pub struct Tls {
    /// The certificate and its key.
    pub pem: [String; 2],
    der: CertificateDer<'static>,
}

impl Tls {
    pub fn new() -> Self {
        let key = rcgen::KeyPair::generate().unwrap();
        let mut params = rcgen::CertificateParams::new(["localhost".into()]).unwrap();
        // OpenSSL finds a trusted certificate by its subject.
        params.distinguished_name.push(rcgen::DnType::CommonName, unique("proxy"));
        let cert = params.self_signed(&key).unwrap();
        Self { pem: [cert.pem(), key.serialize_pem()], der: cert.der().clone() }
    }

    /// It offers one cipher, so that every proxy uses the same.
    pub fn client_of(trusted: &[Self]) -> Arc<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().map(|tls| tls.der.clone()));
        let mut provider = rustls::crypto::aws_lc_rs::default_provider();
        provider.cipher_suites.retain(|s| s.suite() == CipherSuite::TLS13_AES_256_GCM_SHA384);
        let builder = ClientConfig::builder_with_provider(provider.into());
        let builder = builder.with_protocol_versions(&[&rustls::version::TLS13]).unwrap();
        Arc::new(builder.with_root_certificates(roots).with_no_client_auth())
    }
}
