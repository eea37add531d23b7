//! Certificates that Java and OpenSSL accept and rustls does not: those of X.509 version 1, and
//! those that name their host in the common name alone. Many set-up guides lead to both.

use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm};
use rustls::{CertificateError, DigitallySignedStruct, Error};
use x509_parser::oid_registry::{OID_X509_EXT_NAME_CONSTRAINTS, OID_X509_EXT_SUBJECT_ALT_NAME};
use x509_parser::prelude::{X509Certificate, X509Version, parse_x509_certificate};

use super::crypto::provider;
use crate::config::security::Certificate;

pub(super) struct Version1<'a>(X509Certificate<'a>);

impl<'a> Version1<'a> {
    pub fn parse(der: &'a [u8]) -> Option<Self> {
        let is_old =
            |own: &X509Certificate| own.version == X509Version::V1 && own.extensions().is_empty();
        parse(der).filter(is_old).map(Self)
    }

    /// No chain is built: the issuer must itself be among the trusted CAs.
    pub fn check_issuer(&self, cas: &[Certificate]) -> Result<(), Error> {
        let Self(own) = self;
        let algorithms = provider().signature_verification_algorithms.all;
        let has_signed = |ca: X509Certificate| {
            ca.subject().as_raw() == own.issuer().as_raw()
                && !limits_names(&ca)
                && verifies(
                    algorithms,
                    &ca,
                    own.tbs_certificate.as_ref(),
                    &own.signature_value.data,
                )
        };
        let is_trusted =
            cas.iter().filter(|ca| ca.is_ca).filter_map(|ca| parse(&ca.der)).any(has_signed);
        is_trusted.then_some(()).ok_or(CertificateError::UnknownIssuer.into())
    }

    pub fn key_info(&self) -> &[u8] {
        self.0.public_key().raw
    }

    /// rustls checks a signature against a bare key for TLS 1.3 only.
    pub fn check_tls12_signature(
        &self,
        message: &[u8],
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let mut schemes = provider().signature_verification_algorithms.mapping.iter();
        let is_valid = schemes.any(|(scheme, algorithms)| {
            *scheme == signed.scheme && verifies(algorithms, &self.0, message, signed.signature())
        });
        is_valid
            .then(HandshakeSignatureValid::assertion)
            .ok_or(CertificateError::BadSignature.into())
    }
}

/// Whether the common name stands for the host. It does so only under the operator's own CAs, and
/// not if one of them or of `issuers` limits names: rustls holds no common name to such a limit.
pub(super) fn common_name_is(
    host: &ServerName,
    own: &CertificateDer,
    issuers: &[CertificateDer],
    cas: &[Certificate],
) -> bool {
    let (ServerName::DnsName(host), Some(own)) = (host, parse(own)) else { return false };
    let mut above = issuers.iter().chain(cas.iter().map(|ca| &ca.der));
    let common = own.subject().iter_common_name().last().and_then(|name| name.as_str().ok());
    !cas.is_empty()
        && own.extensions().iter().all(|extension| extension.oid != OID_X509_EXT_SUBJECT_ALT_NAME)
        && above.all(|ca| parse(ca).is_some_and(|ca| !limits_names(&ca)))
        && common.is_some_and(|common| covers(common, host.as_ref()))
}

fn covers(pattern: &str, host: &str) -> bool {
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, own))) => domain.contains('.') && domain.eq_ignore_ascii_case(own),
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

fn parse(der: &[u8]) -> Option<X509Certificate<'_>> {
    Some(parse_x509_certificate(der).ok()?.1)
}

fn limits_names(ca: &X509Certificate) -> bool {
    ca.extensions().iter().any(|extension| extension.oid == OID_X509_EXT_NAME_CONSTRAINTS)
}

fn verifies(
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    signer: &X509Certificate,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = &signer.public_key().subject_public_key.data;
    algorithms.iter().any(|algorithm| algorithm.verify_signature(key, message, signature).is_ok())
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, DnType, GeneralSubtree, KeyPair, NameConstraints};

    use super::*;

    fn certificate(common: &str, adjust: impl FnOnce(&mut CertificateParams)) -> Certificate {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, common);
        adjust(&mut params);
        Certificate::parse(params.self_signed(&KeyPair::generate().unwrap()).unwrap().der())
            .unwrap()
    }

    #[test]
    fn a_wildcard_covers_one_label() {
        assert!(covers("*.Acme.example", "kafka.acme.example"));
        for (pattern, host) in [("*.acme.example", "a.b.acme.example"), ("*.example", "a.example")]
        {
            assert!(!covers(pattern, host));
        }
    }

    #[test]
    fn a_common_name_does_not_count_under_public_or_limited_cas() {
        let (host, own) = ("kafka".try_into().unwrap(), certificate("kafka", |_| {}).der);
        let free = [certificate("CA", |_| {})];
        let limited = [certificate("CA", |params| {
            let permitted_subtrees = vec![GeneralSubtree::DnsName("acme.example".into())];
            params.name_constraints =
                Some(NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
        })];
        assert!(common_name_is(&host, &own, &[], &free));
        assert!(!common_name_is(&host, &own, &[], &[]));
        assert!(!common_name_is(&host, &own, &[], &limited));
        assert!(!common_name_is(&host, &own, &[limited[0].der.clone()], &free));
    }
}
