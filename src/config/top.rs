//! The top of the config file, and the whole config.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::access::{self, AccessKeys, Provable};
use super::catalog::{CatalogKeys, CatalogSettings};
use super::cluster::{self, Cluster, ClusterKeys};
use super::key::{Key, List, Place};
use super::limits::{self, LimitsKeys, QuotaKeys};
use super::listen::{Listen, ListenKeys};
use super::naming::{self, ClientPrefix, NamePart, NamespaceKeys, Unprefixed};
use super::operations::*;
use super::stamp::Stamps;
use super::values::{FilePath, Flag};
use crate::failover::{CopyTopics, Failover};
use crate::throttle::Rates;
use crate::topics::Naming;
use crate::view::Rules;

#[derive(Deserialize)]
pub(super) struct TopKeys {
    instance: Key<ClientPrefix>,
    topic_prefix: Key<NamePart>,
    group_prefix: Key<NamePart>,
    unprefixed_topics: List<Unprefixed>,
    failover_prefix: Key<NamePart>,
    consumer2_mode: Key<Consumer2Mode>,
    consumer_access: Key<ConsumerAccess>,
    auto_create_topics: Key<Flag>,
    state_dir: Key<StateDir>,
    clusters: List<ClusterKeys>,
    listen: ListenKeys,
    limits: LimitsKeys,
    namespace: List<NamespaceKeys>,
    quota: List<QuotaKeys>,
    access: List<AccessKeys>,
    catalog: CatalogKeys,
    failover: FailoverKeys,
    replicas: ReplicasKeys,
    admin: AdminKeys,
    log: LogKeys,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum Consumer2Mode {
    Idle,
    Shared,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum ConsumerAccess {
    ReadOnly,
    ReadWrite,
}

/// Nothing for `false`.
struct StateDir(Option<FilePath>);

impl<'de> Deserialize<'de> for StateDir {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        (!Place::current().is("false")).then(|| FilePath::deserialize(input)).transpose().map(Self)
    }
}

pub(crate) struct Config {
    /// Nothing for a bridge that was started with flags alone.
    pub path: Option<PathBuf>,
    pub naming: Naming,
    /// Nothing if no state is kept.
    pub state_dir: Option<PathBuf>,
    pub state_dir_is_default: bool,
    pub rules: Rules,
    pub rates: Vec<Rates>,
    pub listen: Listen,
    /// One or two.
    pub clusters: Vec<Cluster>,
    pub catalog: CatalogSettings,
    pub failover: Failover,
    pub copy_topics: CopyTopics,
    pub replicas: Replicas,
    pub admin: Admin,
    pub log: Log,
    /// The config file, certificates, stores and secrets, as they were when they were read. The
    /// alias file is not among them.
    pub files: Stamps,
    pub(super) written: super::changes::Written,
}

impl Config {
    pub(super) fn read(top: &Place, keys: TopKeys, path: &Path) -> Self {
        let mut naming = Naming {
            client_prefix: keys.instance.or(""),
            topic_prefix: keys.topic_prefix.or(""),
            group_prefix: keys.group_prefix.or(""),
            state_topic: keys.replicas.topic.or("__hermes_bridge_state"),
            unprefixed: keys.unprefixed_topics.elements().map(|(_, own)| own.0.clone()).collect(),
            namespaces: Vec::new(),
        };
        let namespace_rates = naming::read_namespaces(&keys.namespace, &mut naming);
        let (limits, bridge_rates) = limits::read(&keys.limits);
        let namespace_limits = naming::read_limits(&keys.namespace, &limits);
        let sizes = namespace_limits.iter().map(|(_, own)| own).chain([&limits]);
        let listen = Listen::read(&keys.listen, sizes.filter_map(|own| own.max_message_size).max());
        let clusters = cluster::read_all(top, &keys.clusters, keys.failover_prefix.get(), &listen);
        let passes_through = || clusters.iter().map(|cluster| cluster.security.is_passthrough());

        let logins = listen.security.logins.as_ref();
        let provable = Provable {
            bare_names: listen.security.checks_certificates() || passes_through().all(|is| is),
            users: logins.is_some_and(|logins| logins.users_file.is_some()),
            tokens: logins.is_some_and(|logins| logins.oauth.is_some()),
        };
        if logins.is_some() && passes_through().any(|is| is) {
            keys.listen.sasl.problem(
                "clients log in either at the bridge or at the brokers; remove this, or `passthrough`",
            );
        }
        if !listen.bind.is_loopback()
            && !provable.any()
            && !keys.listen.allow_unauthenticated.or(false)
        {
            keys.listen.bind.problem(
                "anyone who reaches this address could use Kafka; set `listen.tls.client_ca`, add \
                 `[listen.sasl]`, pass \
                 SASL logins through, or set `listen.allow_unauthenticated = true`",
            );
        }
        let rules = Rules {
            limits,
            namespace_limits,
            access: access::read_all(&keys.access, &naming, provable),
            has_logins: logins.is_some(),
            consumer2_shared: keys.consumer2_mode.value == Some(Consumer2Mode::Shared),
            consumers_write: keys.consumer_access.value == Some(ConsumerAccess::ReadWrite),
            auto_create_topics: keys.auto_create_topics.or(false),
        };
        if rules.auto_create_topics && passes_through().any(|is| is) {
            keys.auto_create_topics.problem(
                "the bridge would create topics under its own login, past the ACLs that SASL \
                 passthrough keeps; turn one of the two off",
            );
        }
        let replicas = Replicas::read(&keys.replicas, clusters.len());
        if listen.endpoints.unified().is_some() {
            let (unified, has_passthrough) = (&keys.listen.unified, passes_through().any(|is| is));
            if clusters.len() == 1 {
                unified.problem("needs two clusters; add a second `[[clusters]]`, or use the producer range, which serves everything on one");
            } else if has_passthrough {
                unified.problem("reads the other cluster under the bridge's own login, past the ACLs that SASL passthrough keeps; turn one of the two off");
            } else if !replicas.enabled {
                unified.problem(
                    "keeps groups' starts in the state topic; set `replicas.enabled = true`",
                );
            }
        }
        let quotas = limits::read_quotas(&keys.quota, provable);
        Self {
            path: Some(path.into()),
            state_dir_is_default: !keys.state_dir.is_set,
            state_dir: keys
                .state_dir
                .value
                .map_or(Some(path.with_file_name("state")), |dir| Some(dir.0?.0)),
            rules,
            rates: [bridge_rates].into_iter().chain(namespace_rates).chain(quotas).collect(),
            catalog: CatalogSettings::read(&keys.catalog),
            failover: keys.failover.read(),
            copy_topics: keys.failover.copy_topics.value.unwrap_or_default(),
            replicas,
            admin: Admin::read(&keys.admin, &listen),
            log: Log::read(&keys.log),
            naming,
            listen,
            clusters,
            files: Stamps::new(),
            written: Default::default(),
        }
    }
}
