//! TLS, SASL and address rules for both sides. Stores are opened at load, so `check` finds bad ones.

mod certificate;
mod cluster;
mod jaas;
mod key_pair;
mod listen;
mod properties;
mod revocation;
mod sasl;
mod store;
mod tls_keys;

pub(crate) use certificate::{Certificate, Expiry, Serial, date};
pub(crate) use cluster::ClusterSecurity;
pub(crate) use key_pair::KeyPair;
pub(super) use listen::AddressRange;
pub(crate) use listen::{Caps, ListenSecurity, ListenTls};
pub(crate) use revocation::Revoked;
pub(super) use sasl::SaslKeys;
pub(crate) use sasl::{Mechanism, OAuth, Sasl};
pub(crate) use tls_keys::ClusterTls;
pub(super) use tls_keys::{ClusterTlsKeys, ListenTlsKeys, cas_in};
