//! The `ssl.*` keys.

use super::Properties;
use crate::config::security::certificate::Certificate;
use crate::config::security::key_pair::KeyPair;
use crate::config::security::store::{Opening, Store};
use crate::config::security::tls_keys::{ClusterTls, load_cas, load_key_pair};

impl Properties<'_> {
    pub(super) fn read_tls(&mut self) -> ClusterTls {
        // A store's first bytes say what it is.
        for key in ["ssl.keystore.type", "ssl.truststore.type"] {
            let kind = self.take(key).map(|kind| kind.to_uppercase());
            if kind.is_some_and(|kind| !["JKS", "PKCS12", "PEM"].contains(&&*kind)) {
                self.refuse::<()>(key, "must be JKS, PKCS12 or PEM");
            }
        }
        let key = "ssl.enabled.protocols";
        let versions = self.take(key).unwrap_or("TLSv1.2".into());
        if !versions.contains("TLSv1.2") && !versions.contains("TLSv1.3") {
            self.refuse::<()>(key, "must include TLSv1.2 or TLSv1.3");
        }
        let algorithm = self.keys.remove("ssl.endpoint.identification.algorithm");
        ClusterTls {
            cas: self.cas().unwrap_or_default(),
            own: self.key_pair(),
            verify_hostname: algorithm
                .is_none_or(|own| !matches!(&*own.to_lowercase(), "" | "none")),
            refuses_tls12: !versions.contains("TLSv1.2"),
        }
    }

    fn cas(&mut self) -> Option<Vec<Certificate>> {
        let password = self.secret("ssl.truststore.password");
        let (inline, location) = ("ssl.truststore.certificates", "ssl.truststore.location");
        match (self.take(inline), self.take(location)) {
            (None, None) => None,
            (Some(pem), None) => self.check(inline, load_cas(pem.as_bytes(), None)),
            (None, Some(path)) => {
                self.load(location, &path, |bytes| load_cas(bytes, password.as_ref()))
            }
            (Some(_), Some(_)) => self.refuse(inline, format!("and `{location}` are both set")),
        }
    }

    fn key_pair(&mut self) -> Option<KeyPair> {
        let password = self.secret("ssl.keystore.password");
        let key_password = self.secret("ssl.key.password");
        let how = Opening {
            password: password.as_ref(),
            key_password: key_password.as_ref(),
            alias: None,
            wants_key: true,
        };
        let [key, chain] = ["ssl.key.location", "ssl.certificate.location"];
        match (self.take(key), self.take(chain)) {
            (None, None) => {}
            (Some(key_path), Some(chain_path)) => {
                let store =
                    self.load(chain, &chain_path, |bytes| Store::open(bytes, Opening::default()))?;
                return self
                    .load(key, &key_path, |bytes| load_key_pair(bytes, how, store.certificates));
            }
            _ => return self.refuse(key, format!("goes with `{chain}`")),
        }
        let [key, chain, location] =
            ["ssl.keystore.key", "ssl.keystore.certificate.chain", "ssl.keystore.location"];
        match (self.take(key), self.take(chain), self.take(location)) {
            (None, None, None) => None,
            (None, None, Some(path)) => {
                self.load(location, &path, |bytes| load_key_pair(bytes, how, Vec::new()))
            }
            (Some(key_pem), Some(chain_pem), None) => {
                let store =
                    self.check(chain, Store::open(chain_pem.as_bytes(), Opening::default()))?;
                self.check(key, load_key_pair(key_pem.as_bytes(), how, store.certificates))
            }
            _ => self.refuse(key, format!("goes with `{chain}`, and without `{location}`")),
        }
    }
}
