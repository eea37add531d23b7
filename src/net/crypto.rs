//! The cryptography that every TLS connection uses.
//!
//! Java accepts any certificate policy, and rustls refuses a certificate that marks its policies as
//! critical. So rustls is shown the certificate without that mark, and its signature is checked
//! with the mark put back.

use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, SignatureVerificationAlgorithm,
};

/// The id of certificatePolicies, and the tag and length of the boolean `critical`.
const POLICIES: &[u8] = b"\x06\x03\x55\x1d\x20\x01\x01";

pub(super) fn provider() -> &'static Arc<CryptoProvider> {
    static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
        let mut provider = rustls::crypto::aws_lc_rs::default_provider();
        let all = &mut provider.signature_verification_algorithms.all;
        let wrapped = Vec::from_iter(all.iter().map(|own| AlsoCritical(*own))).leak();
        *all = Vec::from_iter(wrapped.iter().map(|own| own as _)).leak();
        provider.into()
    });
    &PROVIDER
}

pub(super) fn with_optional_policies<'a>(der: &CertificateDer<'a>) -> CertificateDer<'a> {
    marked(der, 0x00).map_or_else(|| der.clone(), Into::into)
}

/// Nothing if the policies carry no mark.
fn marked(der: &[u8], critical: u8) -> Option<Vec<u8>> {
    let at = der.windows(POLICIES.len()).position(|bytes| bytes == POLICIES)? + POLICIES.len();
    let mut changed = der.to_vec();
    *changed.get_mut(at)? = critical;
    Some(changed)
}

#[derive(Debug)]
struct AlsoCritical(&'static dyn SignatureVerificationAlgorithm);

impl SignatureVerificationAlgorithm for AlsoCritical {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        self.0.verify_signature(key, message, signature).or_else(|error| {
            self.0.verify_signature(key, &marked(message, 0xff).ok_or(error)?, signature)
        })
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.0.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.0.signature_alg_id()
    }
}
