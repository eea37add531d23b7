//! `[failover]`, `[replicas]`, `[admin]` and `[log]`.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::key::{Key, Place};
use super::listen::{Listen, ip_of};
use super::naming::OwnTopic;
use super::units;
use super::values::{FilePath, Flag, Scalar, Secret, Time, ensure, values};
use crate::failover::{CopyTopics, Failover};

#[derive(Deserialize)]
pub(super) struct FailoverKeys {
    after: Key<Time>,
    failback_after: Key<TimeOrManual>,
    pub copy_topics: Key<CopyTopics>,
}

#[derive(Deserialize)]
pub(super) struct ReplicasKeys {
    enabled: Key<Flag>,
    pub topic: Key<OwnTopic>,
    share_quotas: Key<Flag>,
}

#[derive(Deserialize)]
pub(super) struct AdminKeys {
    listen: Key<SocketAddress>,
    token: Key<Secret>,
}

#[derive(Deserialize)]
pub(super) struct LogKeys {
    format: Key<LogFormat>,
    level: Key<LogLevel>,
    audit_file: Key<FileInFolder>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

values! {
    TimeOrManual(Option<Duration>) = |text: Scalar| {
        (!Place::current().is("manual")).then(|| units::duration(&text.0)).transpose()?
    };
    SocketAddress(SocketAddr) = |text: Scalar| {
        let parts = text.0.rsplit_once(':').and_then(|(ip, port)| ip_of(ip).zip(port.parse().ok()));
        parts.ok_or(r#"must be an IP address and a port, such as "127.0.0.1:4300""#)?.into()
    };
    FileInFolder(PathBuf) = |path: FilePath| {
        let folder = path.with_file_name(".");
        ensure(folder.is_dir(), format!("there is no folder {}; create it", folder.display()))?;
        path.0
    };
}

impl FailoverKeys {
    pub fn read(&self) -> Failover {
        Failover {
            after: self.after.or(Duration::from_secs(10)),
            failback_after: self.failback_after.or(Duration::from_mins(5)),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Replicas {
    /// Whether state is shared through a topic.
    pub enabled: bool,
    pub share_quotas: bool,
}

impl Replicas {
    pub(super) fn read(keys: &ReplicasKeys, clusters: usize) -> Self {
        let enabled = keys.enabled.or(clusters > 1);
        let share_quotas = keys.share_quotas.or(enabled);
        keys.share_quotas
            .check(ensure(enabled || !share_quotas, "needs `replicas.enabled = true`"));
        Self { enabled, share_quotas }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Admin {
    pub listen: SocketAddr,
    pub token: Option<SecretString>,
}

impl Admin {
    pub(super) fn read(keys: &AdminKeys, kafka: &Listen) -> Self {
        let (listen, token) = (keys.listen.or((Ipv4Addr::LOCALHOST, 4300)), keys.token.secret());
        if let Some(range) = kafka.range_at(listen.ip(), listen.port()) {
            keys.listen.problem(format_args!(
                "port {} lies within `listen.{range}`; choose another",
                listen.port()
            ));
        }
        if token.iter().any(|token| !token.expose_secret().bytes().all(|b| b.is_ascii_graphic())) {
            keys.token.problem("goes into an HTTP header, so it must be ASCII with no space");
        }
        Self { listen, token }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Log {
    pub json: bool,
    pub level: LogLevel,
    pub audit_file: Option<PathBuf>,
}

impl Log {
    pub(super) fn read(keys: &LogKeys) -> Self {
        let json = keys.format.value == Some(LogFormat::Json);
        Self {
            json,
            level: keys.level.value.unwrap_or(LogLevel::Info),
            audit_file: keys.audit_file.get(),
        }
    }
}
