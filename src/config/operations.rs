//! `[failover]`, `[replicas]`, `[admin]` and `[log]`.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};

use super::field::Field;
use super::listen::{Listen, ip_of};
use super::reader::Table;
use crate::failover::{CopyTopics, Failover};

pub(super) fn copy_topics(table: &Table) -> CopyTopics {
    let choices = [("used", CopyTopics::Used), ("all", CopyTopics::All)];
    table.field("copy_topics").choice(&choices).unwrap_or_default()
}

pub(super) fn failover(table: &Table) -> Failover {
    let back = table.field("failback_after");
    let automatic = || back.duration().unwrap_or(Duration::from_mins(5));
    Failover {
        after: table.field("after").duration().unwrap_or(Duration::from_secs(10)),
        failback_after: (!back.is("manual")).then(automatic),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Replicas {
    /// Whether state is shared through a topic.
    pub enabled: bool,
    pub share_quotas: bool,
}

impl Replicas {
    pub(super) fn read(table: &Table, clusters: usize) -> Self {
        let enabled = table.field("enabled").bool().unwrap_or(clusters > 1);
        let field = table.field("share_quotas");
        let share_quotas = field.bool().unwrap_or(enabled);
        if share_quotas && !enabled {
            field.problem("needs `replicas.enabled = true`");
        }
        Self { enabled, share_quotas }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Admin {
    pub listen: SocketAddr,
    pub token: Option<SecretString>,
}

impl Admin {
    pub(super) fn read(table: &Table, kafka: &Listen) -> Self {
        let field = table.field("listen");
        let listen = socket_address(&field).unwrap_or((Ipv4Addr::LOCALHOST, 4300).into());
        if let Some(range) = kafka.range_at(listen.ip(), listen.port()) {
            let port = listen.port();
            field.problem(format_args!("port {port} lies within `listen.{range}`; choose another"));
        }
        let field = table.field("token");
        let token = field.secret();
        if token.iter().any(|token| !token.expose_secret().bytes().all(|b| b.is_ascii_graphic())) {
            field.problem("goes into an HTTP header, so it must be ASCII with no space");
        }
        Self { listen, token }
    }
}

fn socket_address(field: &Field) -> Option<SocketAddr> {
    let text = field.is_set().then(|| field.scalar().unwrap_or_default())?;
    let parts = text.rsplit_once(':').and_then(|(host, port)| ip_of(host).zip(port.parse().ok()));
    let fix = r#"must be an IP address and a port, such as "127.0.0.1:4300""#;
    field.check(parts.map(SocketAddr::from).ok_or(fix))
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Log {
    pub json: bool,
    pub level: String,
    pub audit_file: Option<PathBuf>,
}

impl Log {
    pub(super) fn read(table: &Table) -> Self {
        let levels = ["error", "warn", "info", "debug", "trace"].map(|level| (level, level));
        let field = table.field("audit_file");
        let audit_file = field.path();
        let folder = audit_file.as_ref().map(|file| file.with_file_name("."));
        if let Some(folder) = folder.filter(|folder| !folder.is_dir()) {
            field.problem(format_args!("there is no folder {}; create it", folder.display()));
        }
        Self {
            json: table.field("format").choice(&[("text", false), ("json", true)]).unwrap_or(false),
            level: table.field("level").choice(&levels).unwrap_or("info").into(),
            audit_file,
        }
    }
}
