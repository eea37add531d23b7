//! Certificates of any shape, and TLS connections that show them.

use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;

use kafka_protocol::messages::ApiVersionsRequest;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use tempfile::TempDir;

use crate::harness::{Bridge, Producer, Wire, scratch_dir, unique};

pub type TlsWire = Wire<StreamOwned<ClientConnection, TcpStream>>;

/// What it issues is the path of one PEM file that holds the key and the certificate.
pub struct Ca {
    /// The path of its own certificate.
    pub pem: String,
    issuer: CertifiedIssuer<'static, KeyPair>,
    dir: TempDir,
}

impl Ca {
    pub fn new(name: &str) -> Self {
        let mut params = params(name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let dir = scratch_dir();
        Self { pem: write(dir.path(), &issuer.pem()), issuer, dir }
    }

    /// For a client, or for a server on `localhost`.
    pub fn issue(&self, name: &str) -> String {
        self.issue_with(name, |_| {})
    }

    pub fn issue_with(&self, name: &str, adjust: impl FnOnce(&mut CertificateParams)) -> String {
        let (mut params, key) = (params(name), KeyPair::generate().unwrap());
        adjust(&mut params);
        let certificate = params.signed_by(&key, &self.issuer).unwrap();
        write(self.dir.path(), &(key.serialize_pem() + &certificate.pem()))
    }

    /// Has the bridge demand a certificate from this CA, and show one.
    pub fn guard(&self, bridge: Bridge) -> Bridge {
        let (own, ca) = (self.issue("bridge"), &self.pem);
        bridge.config(&format!(
            "listen.tls = {{ cert = '{own}', key = '{own}', client_ca = '{ca}' }}"
        ))
    }

    /// A connection to the producer range by a new client of this name.
    pub fn wire(&self, bridge: &Bridge, name: &str) -> TlsWire {
        connect(bridge, &self.pem, Some(&self.issue(name)))
    }
}

fn params(name: &str) -> CertificateParams {
    let mut params = CertificateParams::new(["localhost".into()]).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, "Acme");
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

fn write(dir: &Path, text: &str) -> String {
    let path = dir.join(unique("file") + ".pem");
    fs::write(&path, text).unwrap();
    path.display().to_string()
}

pub fn expired(params: &mut CertificateParams) {
    params.not_after = rcgen::date_time_ymd(2020, 1, 2);
}

pub fn for_host(host: &str) -> impl FnOnce(&mut CertificateParams) {
    let names = CertificateParams::new([host.into()]).unwrap().subject_alt_names;
    |params| params.subject_alt_names = names
}

pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

pub fn certificates(file: impl AsRef<Path>) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_file_iter(file).unwrap().map(Result::unwrap).collect()
}

pub fn key(file: impl AsRef<Path>) -> PrivateKeyDer<'static> {
    PrivateKeyDer::from_pem_file(file).unwrap()
}

/// To the producer range. The handshake comes with the first request.
pub fn connect(bridge: &Bridge, ca: &str, own: Option<&str>) -> TlsWire {
    over(Wire::connect(&bridge.address(Producer, 1)).stream, ca, own)
}

pub fn over(tcp: TcpStream, ca: &str, own: Option<&str>) -> TlsWire {
    with_config(tcp, client_config(ca, own))
}

/// Connections that share a config resume each other's sessions.
pub fn with_config(tcp: TcpStream, config: Arc<ClientConfig>) -> TlsWire {
    let tls = ClientConnection::new(config, "localhost".try_into().unwrap()).unwrap();
    Wire::over(StreamOwned::new(tls, tcp))
}

pub fn client_config(ca: &str, own: Option<&str>) -> Arc<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(ca));
    let config = ClientConfig::builder_with_provider(provider());
    let config =
        config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let config = match own {
        // Unlike `with_client_auth_cert`, this takes a key that is not the certificate's.
        Some(own) => {
            let key = provider().key_provider.load_private_key(key(own)).unwrap();
            let own = SingleCertAndKey::from(CertifiedKey::new(certificates(own), key));
            config.with_client_cert_resolver(Arc::new(own))
        }
        None => config.with_no_client_auth(),
    };
    config.into()
}

pub fn is_served(wire: &mut Wire<impl std::io::Read + std::io::Write>) -> bool {
    wire.try_call(0, &ApiVersionsRequest::default()).is_ok()
}

/// librdkafka's settings for a client with this certificate.
pub fn rd_settings<'a>(ca: &'a str, own: &'a str) -> [(&'static str, &'a str); 4] {
    [
        ("security.protocol", "SSL"),
        ("ssl.ca.location", ca),
        ("ssl.certificate.location", own),
        ("ssl.key.location", own),
    ]
}
