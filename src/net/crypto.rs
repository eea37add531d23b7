//! The cryptography that every TLS connection uses.

use std::sync::{Arc, OnceLock};

use rustls::crypto::CryptoProvider;

// rustls deprecates ring for its lack of post-quantum key exchange, which docs/security.md states.
#[allow(deprecated)]
pub(super) fn provider() -> &'static Arc<CryptoProvider> {
    static PROVIDER: OnceLock<Arc<CryptoProvider>> = OnceLock::new();
    PROVIDER.get_or_init(|| Arc::new(rustls::crypto::ring::default_provider()))
}
