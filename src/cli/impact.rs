//! What a new config would do to a running bridge and its clients.

use std::collections::BTreeMap;

use serde::Serialize;

use super::client::{CallError, Client};
use super::output::{inert, table};
use crate::config::{Config, needs_restart};
use crate::policy::{Identity, Right};
use crate::proxy::ClientRow;
use crate::routing::Range;
use crate::topics::Directory;
use crate::view::foresee;

#[derive(Serialize)]
pub(super) struct Impact {
    pub address: String,
    /// The keys that differ, and that a reload cannot change.
    pub needs_restart: Vec<&'static str>,
    pub broken_clients: Vec<Broken>,
    #[serde(skip)]
    pub clients: Vec<ClientRow>,
}

#[derive(Serialize)]
pub(super) struct Broken {
    #[serde(flatten)]
    client: ClientRow,
    reason: String,
}

impl Impact {
    pub fn of(next: &Config, bridge: &Client) -> Result<Self, CallError> {
        let fixed: BTreeMap<String, String> = bridge.get("settings")?;
        let clients: Vec<ClientRow> = bridge.get("connections")?;

        let needs_restart = needs_restart(|key| fixed.get(key).cloned(), None, next);
        let names = Directory::new(
            next.naming.clone().into(),
            Default::default(),
            Default::default(),
            "",
            &Default::default(),
        );
        let broken = clients.iter().filter_map(|client| {
            let range = Range::ALL.into_iter().find(|range| range.name() == client.range)?;
            let reason = moved(range, &needs_restart, next)
                .or_else(|| turned_away(client, next).map(Into::into))
                .or_else(|| refused(client, range, &names, next))?;
            Some(Broken { client: client.clone(), reason })
        });
        let (address, broken_clients) = (bridge.address.clone(), broken.collect());
        Ok(Self { address, needs_restart, broken_clients, clients })
    }

    pub fn text(&self) -> String {
        let restart = match &self.needs_restart[..] {
            [] => "A reload applies all of it.".into(),
            keys => format!("These need a restart: {}.", keys.join(", ")),
        };
        let rows = self.broken_clients.iter().map(|Broken { client, reason }| {
            let (address, range) = (client.address.to_string(), client.range.clone());
            [client.identity.clone(), client.client_id.clone(), address, range, reason.clone()]
        });
        let clients = match self.broken_clients.len() {
            0 => format!("None of its {} clients would break.", self.clients.len()),
            _ => format!(
                "These clients WOULD BREAK:\n{}",
                table(&["IDENTITY", "CLIENT ID", "ADDRESS", "RANGE", "WHY"], rows)
            ),
        };
        format!("Against the bridge on {}\n  {restart}\n  {clients}", inert(&self.address))
    }
}

fn moved(range: Range, changed: &[&str], next: &Config) -> Option<String> {
    let key = format!("listen.{}", range.name());
    if next.listen.endpoints.all().all(|own| own != range) {
        return Some("its range is turned off".into());
    }
    changed.contains(&&*key).then(|| format!("`{key}` changes, so check its bootstrap list"))
}

fn turned_away(client: &ClientRow, next: &Config) -> Option<&'static str> {
    let security = &next.listen.security;
    let holds = |list: &Vec<ipnet::IpNet>| list.iter().any(|net| net.contains(&client.address));
    let named = |prefix| client.names.iter().find_map(|name| name.strip_prefix(prefix));
    let (user, logins) = (named("login:"), security.logins.as_ref());
    let has_login = user.or(named("oauth:")).is_some();
    let (either, certificate) = (security.accepts_either(), client.has_certificate);
    let faults = [
        (holds(&security.deny), "its address is in `listen.deny`"),
        (!security.allow.as_ref().is_none_or(holds), "its address is not in `listen.allow`"),
        (security.tls.is_some() && !client.encrypted, "it does not use TLS"),
        (security.tls.is_none() && client.encrypted, "it uses TLS"),
        (
            security.checks_certificates() && !certificate && !(either && has_login),
            "it shows no certificate",
        ),
        (logins.is_some() && !has_login && !(either && certificate), "it does not log in"),
        (
            user.is_some_and(|name| logins.is_none_or(|own| own.users.fingerprint(name).is_none())),
            "its user is gone",
        ),
        (
            named("oauth:").is_some() && logins.is_none_or(|own| own.oauth.is_none()),
            "tokens are no longer accepted",
        ),
    ];
    faults.into_iter().find_map(|(applies, why)| applies.then_some(why))
}

fn refused(client: &ClientRow, range: Range, names: &Directory, next: &Config) -> Option<String> {
    let (identity, place) =
        (Identity(client.names.clone()), (range, next.clusters.len() > 1, &next.rules));
    let reads = client.reads.iter().map(|name| (name, Right::Read));
    reads.chain(client.writes.iter().map(|name| (name, Right::Write))).find_map(|(name, right)| {
        let why = match names.by_client_name(name) {
            Ok(Some(topic)) => foresee(place, &identity, &topic, right).err()?.to_string(),
            _ if next.naming.short_of(name).is_some() => return None,
            _ => "no topic can have that name any more".into(),
        };
        Some(format!("it {}s {name}: {why}", right.verb()))
    })
}
