//! The keys that `[listen.tls]` and `[clusters.tls]` share: one's own certificate, and whom to trust.

use std::fmt::Display;

use secrecy::SecretString;

use super::certificate::Certificate;
use super::key_pair::KeyPair;
use super::store::{Opening, Store};
use crate::config::key::{Key, List, Place};
use crate::config::values::{File, Flag, Secret, Text};

macro_rules! tls_keys {
    ($name:ident { $ca:ident, $($own:ident: $kind:ty),* }) => {
        #[derive(serde::Deserialize)]
        pub(in crate::config) struct $name {
            cert: Key<File>,
            key: Key<File>,
            key_password: Key<Secret>,
            keystore: Key<File>,
            keystore_password: Key<Secret>,
            key_alias: Key<Text>,
            $ca: Key<File>,
            truststore: Key<File>,
            truststore_password: Key<Secret>,
            $(pub(super) $own: $kind,)*
        }

        impl $name {
            /// Whether the table names a certificate at all, and the result if it could be loaded.
            pub(super) fn key_pair(&self, table: &Place) -> (bool, Option<KeyPair>) {
                let (password, alias) = (self.keystore_password.secret(), self.key_alias.get());
                let key_password = self.key_password.secret();
                let how = Opening {
                    password: password.as_ref(),
                    key_password: key_password.as_ref(),
                    alias: alias.as_deref(),
                    wants_key: true,
                };
                let files = [&self.cert, &self.key, &self.keystore];
                (files.iter().any(|file| file.is_set), key_pair(table, files, how))
            }

            /// Nothing if the table names none.
            pub(super) fn cas(&self) -> Option<Vec<Certificate>> {
                let password = self.truststore_password.secret();
                let found = [cas_in(&self.$ca, None), cas_in(&self.truststore, password.as_ref())];
                (self.$ca.is_set || self.truststore.is_set).then(|| found.concat())
            }
        }
    };
}

tls_keys!(ListenTlsKeys { client_ca, crl: List<File> });
tls_keys!(ClusterTlsKeys { ca, verify_hostname: Key<Flag> });

#[derive(Debug, Clone)]
pub(crate) struct ClusterTls {
    /// Empty for the system's CAs.
    pub cas: Vec<Certificate>,
    pub own: Option<KeyPair>,
    pub verify_hostname: bool,
    pub refuses_tls12: bool,
}

impl ClusterTlsKeys {
    pub(super) fn read(&self, table: &Place) -> ClusterTls {
        let (cas, own) = (self.cas().unwrap_or_default(), self.key_pair(table).1);
        ClusterTls {
            cas,
            own,
            verify_hostname: self.verify_hostname.or(true),
            refuses_tls12: false,
        }
    }
}

fn key_pair(
    table: &Place,
    [cert, key, keystore]: [&Key<File>; 3],
    how: Opening,
) -> Option<KeyPair> {
    match (cert.is_set, key.is_set, keystore.is_set) {
        (false, false, _) => return open(keystore, |bytes| load_key_pair(bytes, how, Vec::new())),
        (true, true, false) => {
            let chain = open(cert, |bytes| Store::open(bytes, Opening::default()))?.certificates;
            return open(key, |bytes| load_key_pair(bytes, how, chain));
        }
        (_, _, true) => keystore.problem("give either a keystore or `cert` and `key`, not both"),
        (_, _, false) => {
            table.problem("`cert` and `key` go together; name one file twice if it holds both")
        }
    }
    None
}

pub(in crate::config) fn cas_in(
    file: &Key<File>,
    password: Option<&SecretString>,
) -> Vec<Certificate> {
    open(file, |bytes| load_cas(bytes, password)).unwrap_or_default()
}

fn open<T>(file: &Key<File>, load: impl FnOnce(&[u8]) -> Result<T, String>) -> Option<T> {
    let (path, bytes) = file.value.as_deref()?;
    file.check(load(bytes).map_err(about(path.display())))
}

/// `chain` holds the certificates that were kept apart from the key.
pub(super) fn load_key_pair(
    bytes: &[u8],
    how: Opening,
    chain: Vec<Certificate>,
) -> Result<KeyPair, String> {
    let store = Store::open(bytes, how)?;
    let key = store.key.ok_or("holds no private key: is it a truststore or a certificate?")?;
    KeyPair::new(key, &[chain, store.certificates].concat())
}

pub(super) fn load_cas(
    bytes: &[u8],
    password: Option<&SecretString>,
) -> Result<Vec<Certificate>, String> {
    Store::open(bytes, Opening { password, ..Opening::default() })?.into_cas()
}

/// Starts a store's error with the store's name.
pub(super) fn about(name: impl Display) -> impl Fn(String) -> String {
    move |error| format!("{name} {error}")
}
