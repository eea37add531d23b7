//! How the bridge secures its connections to one cluster.

use super::properties;
use super::sasl::{Sasl, SaslKeys};
use super::tls_keys::{ClusterTls, ClusterTlsKeys};
use crate::config::key::Key;
use crate::config::values::File;
use crate::login::Mechanism;

#[derive(Debug, Clone, Default)]
pub(crate) struct ClusterSecurity {
    pub tls: Option<ClusterTls>,
    /// The bridge's own login.
    pub sasl: Option<Sasl>,
    passthrough: bool,
    /// Keys of `client_properties` that have no effect here.
    unused: Vec<String>,
}

impl ClusterSecurity {
    pub(in crate::config) fn of_file(file: &Key<File>) -> Option<Self> {
        let properties::Settings { tls, sasl, unused } = properties::read(file)?;
        Some(Self { tls, sasl, passthrough: false, unused })
    }

    pub(in crate::config) fn read(
        file: &Key<File>,
        tls: &Key<ClusterTlsKeys>,
        sasl: &Key<SaslKeys>,
    ) -> Self {
        let passthrough = sasl.value.as_ref().is_some_and(|keys| keys.passthrough.or(false));
        let login = sasl.value.as_ref().filter(|keys| keys.has_login());
        let mut security = Self {
            tls: tls.value.as_ref().map(|keys| keys.read(tls)),
            sasl: login.and_then(|keys| keys.read(sasl)),
            passthrough,
            unused: Vec::new(),
        };
        let mut has_login = login.is_some();
        if file.is_set {
            if tls.is_set || has_login {
                file.problem(
                    "replaces `[clusters.tls]` and the login in `[clusters.sasl]`: keep one",
                );
            }
            let Some(read) = Self::of_file(file) else { return security };
            has_login = read.sasl.is_some();
            security = Self { passthrough, ..read };
        }
        match sasl.value.as_ref().map(|_| sasl) {
            Some(sasl) if !has_login && passthrough => sasl.problem(
                "with passthrough the bridge still needs a login of its own, to list topics and \
                 probe brokers: set `mechanism`, `username` and `password`",
            ),
            Some(sasl) if !has_login => sasl.problem("needs a `mechanism`, and the login for it"),
            _ => {}
        }
        security
    }

    /// Whether clients log in to the brokers themselves.
    pub fn is_passthrough(&self) -> bool {
        self.passthrough
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.unused.is_empty() {
            let keys = self.unused.join(", ");
            notes.push(format!("these keys of `client_properties` have no effect here: {keys}"));
        }
        if self.tls.as_ref().is_some_and(|tls| !tls.verify_hostname) {
            notes.push("host names are not checked: any certificate of its CAs will do".into());
        }
        let mechanism = self.sasl.as_ref().map(Sasl::mechanism);
        if self.tls.is_none()
            && matches!(mechanism, Some(Mechanism::Plain | Mechanism::OAuthBearer))
        {
            notes.push("without TLS, the bridge's password or token travels in the clear".into());
        }
        if let Some(oauth) = self.sasl.as_ref().and_then(Sasl::token_endpoint)
            && oauth.token_url.to_ascii_lowercase().starts_with("http:")
        {
            notes.push("the token URL is not https: the client secret travels in the clear".into());
        }
        notes
    }
}
