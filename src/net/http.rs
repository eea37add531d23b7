//! The bridge as an HTTP client.

use std::time::Duration;

use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::tls;
use crate::config::security::{self, is_loopback};

/// Trusts `cas`, or the system's if there are none. `timeout` is for each request.
pub(crate) fn http_agent(
    url: &str,
    cas: &[security::Certificate],
    timeout: Duration,
) -> ureq::Agent {
    let url = url.parse::<ureq::http::Uri>().unwrap_or_default();
    let mut config = ureq::Agent::config_builder()
        .timeout_global(Some(timeout))
        .http_status_as_error(false)
        // A redirect would carry the request to a place that the config does not name.
        .max_redirects(0);
    if url.scheme_str() == Some("https") {
        let cas = tls::trusted(cas);
        let cas = cas.iter().map(|der| Certificate::from_der(der).to_owned());
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(super::crypto::provider().clone())
            .root_certs(RootCerts::from(cas));
        config = config.tls_config(tls.build());
    }
    if url.host().is_some_and(is_loopback) {
        config = config.proxy(None);
    }
    config.build().into()
}
