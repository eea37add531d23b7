//! `certs`: a small certificate authority, for sites that have none.

mod authority;
mod client;
mod files;

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use authority::Authority;

use super::output;
use crate::config::security::date;

/// Make a small CA, and certificates for the bridge and its clients
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hermes-bridge certs init --host bridge.example.com
  hermes-bridge certs client billing")]
pub(crate) struct Args {
    /// The folder that holds the CA
    #[arg(long, global = true, default_value = "certs")]
    dir: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make a CA, an empty revocation list and the bridge's certificate
    #[command(after_help = "\
Examples:
  hermes-bridge certs init --host bridge.example.com
  hermes-bridge certs init --domain kafka.example.com")]
    Init(Server),
    /// Issue the bridge's certificate again, for the same key and, by default, the same hosts
    #[command(after_help = "Examples:\n  hermes-bridge certs server --host bridge.example.com")]
    Server(Server),
    /// Make a client's keystore, truststore, PEM files and client.properties
    #[command(after_help = "Examples:\n  hermes-bridge certs client billing --days 365")]
    Client {
        /// The identity that access rules and the audit log will use
        #[arg(value_parser = client_name)]
        name: String,
        /// Where to put the files [default: DIR/clients/NAME]
        #[arg(long)]
        out: Option<PathBuf>,
        #[command(flatten)]
        validity: Validity,
    },
    /// Revoke a client's certificates; a running bridge then closes its connections
    #[command(after_help = "Examples:\n  hermes-bridge certs revoke billing")]
    Revoke {
        /// The client's name, or the serial number of one certificate as `list` shows it
        name: String,
    },
    /// Show the client certificates that the CA has issued
    #[command(after_help = "Examples:\n  hermes-bridge certs list")]
    List,
}

#[derive(clap::Args)]
struct Server {
    /// The names and IP addresses that clients dial, `listen.advertised_host` among them
    /// [default: those of the present certificate, or localhost,127.0.0.1,::1]
    #[arg(long = "host", value_name = "HOST", value_delimiter = ',', value_parser = host)]
    hosts: Vec<String>,
    /// `listen.sni.domain`: adds the wildcard that covers every range and broker under it
    #[arg(long, value_parser = host)]
    domain: Option<String>,
    #[command(flatten)]
    validity: Validity,
}

#[derive(clap::Args)]
struct Validity {
    /// How long the certificate is valid
    #[arg(long, default_value_t = 730, value_parser = clap::value_parser!(u16).range(1..=3650))]
    days: u16,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let dir = &args.dir;
    let report = match args.command {
        Command::Init(Server { hosts, domain, validity }) => format!(
            "Made a CA and a certificate for {}.\nAdd this to the bridge's config:\n\n{}\n\
             Then give each client its own: hermes-bridge certs client NAME",
            Authority::create(dir)?.issue_server(hosts, domain, validity.days)?.join(", "),
            config_lines(dir)?
        ),
        Command::Server(Server { hosts, domain, validity }) => {
            let hosts = Authority::open(dir)?.issue_server(hosts, domain, validity.days)?;
            format!("Issued a certificate for {}. A running bridge loads it.", hosts.join(", "))
        }
        Command::Client { name, out, validity } => {
            let out = out.unwrap_or_else(|| dir.join("clients").join(&name));
            client::write(&Authority::open(dir)?, &name, validity.days, &out)?;
            format!(
                "Made the files of {name} in {}.\n\
                 Give Kafka's tools its client.properties, which holds the stores' password, and \
                 kcat its kcat.conf.",
                out.display()
            )
        }
        Command::Revoke { name } => revoke(&Authority::open(dir)?, name.trim())?,
        Command::List => list(&Authority::open(dir)?)?,
    };
    Ok(output::print(&report)?)
}

fn config_lines(dir: &Path) -> anyhow::Result<String> {
    let dir = std::path::absolute(dir)?;
    let line = |(key, file): (&str, &str)| {
        format!("{key} = {}\n", toml::Value::from(dir.join(file).display().to_string()))
    };
    let keys = [
        ("cert", authority::SERVER_CERT),
        ("key", authority::SERVER_KEY),
        ("client_ca", authority::CA_CERT),
        ("crl", authority::CRL),
    ];
    Ok(format!("[listen.tls]\n{}", keys.map(line).concat()))
}

fn revoke(authority: &Authority, name: &str) -> anyhow::Result<String> {
    let mut chosen = authority.issued()?;
    chosen.retain(|own| own.names[0] == name || own.serial_hex().eq_ignore_ascii_case(name));
    if chosen.is_empty() {
        bail!("this CA has issued no certificate to {name:?}; see `hermes-bridge certs list`");
    }
    authority.revoke(&chosen)?;
    let lines =
        chosen.iter().map(|own| format!("Revoked {} of {}.\n", own.serial_hex(), own.names[0]));
    Ok(format!(
        "{}It takes effect on each bridge whose `listen.tls.crl` is the new {}.",
        lines.collect::<String>(),
        authority::CRL
    ))
}

fn list(authority: &Authority) -> anyhow::Result<String> {
    let (revoked, now) = (authority.revoked()?, time::OffsetDateTime::now_utc().unix_timestamp());
    let rows = authority.issued()?.into_iter().map(|own| {
        let is_revoked = revoked.iter().any(|entry| entry.serial_number.as_ref() == own.serial.1);
        let state = match is_revoked {
            true => "revoked",
            false if own.not_after < now => "expired",
            false => "valid",
        };
        [own.names[0].clone(), own.serial_hex(), date(own.not_after).to_string(), state.into()]
    });
    Ok(output::table(&["CLIENT", "SERIAL", "VALID UNTIL", "STATE"], rows))
}

/// The name becomes a folder's too.
fn client_name(text: &str) -> anyhow::Result<String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-@".contains(c);
    let starts_well = text.starts_with(|c: char| c.is_ascii_alphanumeric());
    ensure!(
        starts_well && text.len() <= 64 && text.chars().all(is_allowed),
        "use up to 64 letters, digits and `._-@`, starting with a letter or digit"
    );
    Ok(text.into())
}

fn host(text: &str) -> anyhow::Result<String> {
    let host = text.trim().trim_matches(['[', ']']).to_ascii_lowercase();
    let name = rustls::pki_types::ServerName::try_from(host.strip_prefix("*.").unwrap_or(&host));
    ensure!(name.is_ok(), "give a DNS name or an IP address, with no port or scheme");
    Ok(host)
}
