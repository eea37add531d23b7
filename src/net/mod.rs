//! Connections on both sides: who gets in, TLS, dialling and the bridge's own login.

mod acceptor;
mod broker_connection;
pub(crate) mod buffers;
mod crypto;
mod dialler;
mod error;
mod http;
mod jwks;
#[cfg(feature = "kerberos")]
mod kerberos;
mod legacy_x509;
mod login;
mod loopback;
mod oauth;
mod proxy_header;
mod scram;
mod stream;
mod tls;
mod tls_failure;
mod tls_read;
mod tokens;
mod tunnel;
mod wire;
mod wrong_protocol;

pub(crate) use acceptor::{AcceptedClient, ClientAcceptor, ClientLogin, Credentials};
pub(crate) use broker_connection::BrokerConnection;
pub(crate) use dialler::{Dialler, Link};
pub(crate) use error::Error;
pub(crate) use http::http_agent;
pub(crate) use jwks::KeyCache;
pub(crate) use loopback::avoid_pacing;
pub(crate) use oauth::{Token, request_token};
#[cfg(test)]
pub(crate) use stream::SIMULATED_DIAL;
pub(crate) use stream::Stream;
pub(crate) use wrong_protocol::detect_wrong_protocol;
