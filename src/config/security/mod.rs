//! TLS, SASL and address rules for both sides. Stores are opened at load, so `check` finds bad ones.

mod certificate;
mod cluster;
mod jaas;
mod key_pair;
mod listen;
mod logins;
mod names;
mod pkcs12;
mod properties;
mod proxy;
mod revocation;
mod sasl;
mod store;
mod tls_keys;

pub(crate) use certificate::{Certificate, Expiry, Serial, date};
pub(crate) use cluster::ClusterSecurity;
pub(crate) use key_pair::KeyPair;
pub(super) use listen::AddressRange;
pub(crate) use listen::{Caps, ListenSecurity, ListenTls};
pub(super) use logins::LoginKeys;
pub(crate) use logins::{Issuer, Logins, USERS_FORMAT, load_users, parse_users};
pub(crate) use proxy::Proxy;
pub(crate) use revocation::Revoked;
#[cfg(feature = "kerberos")]
pub(crate) use sasl::Kerberos;
pub(crate) use sasl::{ClientCredentials, OAuth, Sasl, SentAs, TokenSource, is_loopback};
pub(super) use sasl::{SaslKeys, Url};
pub(crate) use tls_keys::ClusterTls;
pub(super) use tls_keys::{ClusterTlsKeys, ListenTlsKeys, cas_in};
