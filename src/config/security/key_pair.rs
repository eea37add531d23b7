//! A private key with the chain of certificates that belongs to it.

use std::fmt;
use std::sync::Arc;

use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use super::certificate::Certificate;

#[derive(Clone)]
pub(crate) struct KeyPair {
    /// The key's own certificate, then its issuers.
    pub chain: Vec<Certificate>,
    certified: Arc<CertifiedKey>,
}

impl KeyPair {
    /// Picks the key's chain from `certificates`, which may be in any order.
    pub(super) fn new(key: PrivateKeyDer, certificates: &[Certificate]) -> Result<Self, String> {
        let first = certificates.first().ok_or("comes with no certificate")?;

        let signer = any_supported_type(&key).map_err(|_| {
            "holds a key of an unsupported kind: use RSA of 2048 to 8192 bits, EC on P-256, \
             P-384 or P-521, or Ed25519"
        })?;
        let public = signer.public_key();
        let is_own = |own: &&Certificate| public.as_deref() == Some(&own.key_info[..]);
        let own = certificates.iter().find(is_own).ok_or_else(|| {
            format!("holds a key that does not belong to the certificate {}", first.subject)
        })?;

        let mut chain = vec![own.clone()];
        while let Some(last) = chain.last().filter(|last| last.issuer != last.subject)
            && let Some(issuer) = certificates
                .iter()
                .find(|next| next.subject == last.issuer && !chain.contains(next))
        {
            chain.push(issuer.clone());
        }
        let ders = chain.iter().map(|link| link.der.clone()).collect();
        Ok(Self { chain, certified: Arc::new(CertifiedKey::new(ders, signer)) })
    }

    pub fn resolver(&self) -> Arc<SingleCertAndKey> {
        Arc::new(self.certified.clone().into())
    }
}

impl fmt::Debug for KeyPair {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "KeyPair({})", self.chain[0].subject)
    }
}
