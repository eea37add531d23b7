//! Which bridge a command is for, and with which token.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::Context;
use secrecy::{ExposeSecret, SecretString};

use super::client::{Client, TOKEN_VARIABLE};
use super::exit::Usage;
use crate::admin::token;
use crate::config::Directions;

const DEFAULT_ADMIN: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 4300);

/// Which bridge a command is for.
#[derive(clap::Args)]
#[command(next_help_heading = "Which bridge")]
pub(super) struct Target {
    /// The bridge's config, for its admin address and token
    #[arg(long, short, global = true, env = "HERMES_BRIDGE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The admin address [default: the config's, or 127.0.0.1:4300]
    #[arg(long, global = true, value_name = "HOST:PORT", value_parser = admin_address)]
    admin: Option<String>,
    /// A file that holds the admin token; HERMES_BRIDGE_TOKEN may hold it instead
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

pub(super) fn admin_address(text: &str) -> Result<String, &'static str> {
    let text = text.trim().trim_start_matches("http://").trim_end_matches('/');
    match text.parse::<ureq::http::uri::Authority>() {
        Ok(address) if address.port().is_some() && !text.contains('@') => Ok(text.into()),
        _ => Err("write HOST:PORT, such as 127.0.0.1:4300"),
    }
}

/// Where a program on this machine reaches a listener.
pub(super) fn reachable(mut listen: SocketAddr) -> SocketAddr {
    if listen.ip().is_unspecified() {
        let v4 = listen.is_ipv4();
        listen.set_ip(if v4 { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    listen
}

impl Target {
    pub fn new(config: PathBuf, admin: Option<String>, token_file: Option<PathBuf>) -> Self {
        Self { config: Some(config), admin, token_file }
    }
    pub fn config(&self) -> anyhow::Result<Option<Directions>> {
        Ok(self.config.as_deref().map(Directions::load).transpose()?)
    }

    pub fn client(&self) -> anyhow::Result<Client> {
        let config = match self.config() {
            // The bridge runs on with its last good config, and this is when people ask it.
            Err(_) if self.admin.is_some() => None,
            loaded => {
                loaded.context("cannot read the admin address; --admin HOST:PORT gives it")?
            }
        };
        self.client_of(config.as_ref())
    }

    pub fn client_of(&self, config: Option<&Directions>) -> anyhow::Result<Client> {
        let listen = reachable(config.map_or(DEFAULT_ADMIN, |config| config.admin.listen));
        let address = self.admin.clone().unwrap_or_else(|| listen.to_string());
        let token = match (&self.token_file, std::env::var(TOKEN_VARIABLE)) {
            (Some(path), _) => {
                Some(token::read(path).with_context(|| format!("cannot read {}", path.display()))?)
            }
            (None, Ok(token)) if !token.trim().is_empty() => Some(token.trim().into()),
            _ => config.and_then(|config| config.admin.token.clone()),
        };
        if token.iter().any(|token| !token.expose_secret().bytes().all(|b| b.is_ascii_graphic())) {
            let fix = "the token holds a space, a line break or other than ASCII; give it alone";
            return Err(Usage::new(fix).into());
        }
        let token = token.or_else(|| generated_token(config, &address));
        Ok(Client::new(address, token))
    }
}

/// The token that a bridge on this machine made for itself. It is never sent to another machine.
pub(super) fn generated_token(config: Option<&Directions>, address: &str) -> Option<SecretString> {
    let address: SocketAddr = address.replace("localhost:", "127.0.0.1:").parse().ok()?;
    let is_local = address.ip().is_loopback() || config.is_some_and(|c| c.admin.listen == address);
    let places = token::places(config.and_then(|c| c.state_dir.as_deref()), address.port());
    places.iter().find_map(|path| token::read(path).ok()).filter(|_| is_local)
}
