//! Connections on both sides: who gets in, TLS, dialling and the bridge's own login.

mod client;
mod dialler;
mod door;
mod error;
mod http;

mod login;
mod mistake;
mod oauth;
mod old_style;
mod proxy_header;

mod scram;
mod stream;
mod tls;
mod tls_failure;
mod wire;

pub(crate) use client::Client;
pub(crate) use dialler::{Dialler, Link};
pub(crate) use door::{Credentials, Door, Guest};
pub(crate) use error::Error;
pub(crate) use http::{http_agent, is_loopback};

pub(crate) use mistake::mistake;

pub(crate) use stream::Stream;
