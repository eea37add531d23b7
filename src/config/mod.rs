//! The config file and the alias file, resolved into checked types.

mod access;
mod aliases;
mod bootstrap;
mod catalog;
mod cluster;
mod directions;
mod field;
mod limits;
mod listen;
mod naming;
mod operations;
mod problem;
mod reader;
mod restart;
pub(crate) mod security;
mod stamp;
mod units;

use std::path::{Path, PathBuf};

pub(crate) use aliases::{MAX_ALIAS_FILE, alias_name, alias_topic, load_aliases, parse_aliases};
pub(crate) use bootstrap::host;
pub(crate) use catalog::{CatalogSettings, TableApi};
pub(crate) use cluster::Cluster;
pub(crate) use directions::Directions;
pub(crate) use listen::Listen;
pub(crate) use operations::{Admin, Log, Replicas};
pub(crate) use problem::Problems;
use reader::Table;
pub(crate) use security::ClusterSecurity;
pub(crate) use stamp::{Stamp, Stamps};

use self::reader::MAX_TOML;
use crate::failover::{CopyTopics, Failover};
use crate::throttle::Rates;
use crate::topics::{Alias, Naming};
use crate::view::Rules;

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
}

pub(crate) fn load(path: &Path) -> Result<Config, Problems> {
    let stamp = Stamp::of(path);
    let mut config = parse(&reader::read_text(path, MAX_TOML)?, path)?;
    config.files.insert(path.into(), stamp);
    Ok(config)
}

/// The config and the aliases of its file, or the problems of both.
pub(crate) fn load_with_aliases(path: &Path) -> Result<(Config, Vec<Alias>), Problems> {
    let mut aliases = Ok(Vec::new());
    let read = reader::read(&reader::read_text(path, MAX_TOML)?, path, |top| {
        let config = Config::read(top, path);
        if let Some(file) = &config.catalog.aliases_file {
            aliases = load_aliases(file, &config.naming);
        }
        config
    });
    match read {
        Ok((config, files)) => Ok((Config { files, ..config }, aliases?)),
        Err(problems) => Err(problems.and(aliases.err())),
    }
}

/// `path` names the file in messages, and relative paths start at its folder.
pub(crate) fn parse(text: &str, path: &Path) -> Result<Config, Problems> {
    let (config, files) = reader::read(text, path, |top| Config::read(top, path))?;
    Ok(Config { files, ..config })
}

/// The defaults, in front of one cluster.
pub(crate) fn from_flags(
    bootstrap: &str,
    instance: Option<&str>,
    state_dir: Option<PathBuf>,
) -> Result<Config, Problems> {
    let instance = instance.unwrap_or_default().trim();
    naming::client_prefix(instance).map_err(|fix| Problems::one("--instance", fix))?;
    let text = toml::toml! {
        instance = instance
        [[clusters]]
        bootstrap_servers = bootstrap
    };
    let config =
        parse(&text.to_string(), Path::new("")).map_err(|all| all.of_flag("--bootstrap"))?;
    Ok(Config { path: None, state_dir, state_dir_is_default: false, ..config })
}

/// The TLS settings and the login in a Java client's properties file.
pub(crate) fn client_security(path: &Path) -> Result<ClusterSecurity, Problems> {
    let text = format!("client_properties = {}", toml::Value::from(path.display().to_string()));
    let read = reader::read(&text, Path::new(""), ClusterSecurity::read);
    Ok(read.map_err(|all| all.of_flag("--client-properties"))?.0)
}

impl Config {
    fn read(top: &Table, path: &Path) -> Self {
        let (listen_table, replicas) = (top.section("listen"), top.section("replicas"));
        let (naming, namespace_rates) = naming::read(top, &replicas.field("topic"));
        let (limits, bridge_rates) = limits::read(&top.section("limits"));
        let listen = Listen::read(&listen_table, &limits);
        let clusters = cluster::read_all(top, &listen);

        let authenticated = listen.security.authenticates()
            || clusters.iter().all(|cluster| cluster.security.is_passthrough());
        let open = listen_table.field("allow_unauthenticated").bool().unwrap_or(false);
        if !listen.bind.is_loopback() && !authenticated && !open {
            listen_table.field("bind").problem(
                "anyone who reaches this address could use Kafka; set `listen.tls.client_ca`, pass \
                 SASL logins through, or set `listen.allow_unauthenticated = true`",
            );
        }

        let choice =
            |key, no, yes| top.field(key).choice(&[(no, false), (yes, true)]).unwrap_or(false);
        let rules = Rules {
            limits,
            access: access::read_all(top, &naming, authenticated),
            consumer2_shared: choice("consumer2_mode", "idle", "shared"),
            consumers_write: choice("consumer_access", "read-only", "read-write"),
            auto_create_topics: top.field("auto_create_topics").bool().unwrap_or(false),
        };
        if rules.auto_create_topics && clusters.iter().any(|c| c.security.is_passthrough()) {
            top.field("auto_create_topics").problem(
                "the bridge would create topics under its own login, past the ACLs that SASL \
                 passthrough keeps; turn one of the two off",
            );
        }
        let quotas = limits::read_quotas(top, authenticated);
        let (state_dir, failover) = (top.field("state_dir"), top.section("failover"));
        let keeps_state = state_dir.scalar().is_none_or(|text| !text.eq_ignore_ascii_case("false"));
        Self {
            path: Some(path.into()),
            state_dir: keeps_state
                .then(|| state_dir.path().unwrap_or(path.with_file_name("state"))),
            state_dir_is_default: !state_dir.is_set(),
            rules,
            rates: [bridge_rates].into_iter().chain(namespace_rates).chain(quotas).collect(),
            catalog: CatalogSettings::read(&top.section("catalog")),
            failover: operations::failover(&failover),
            copy_topics: operations::copy_topics(&failover),
            replicas: Replicas::read(&replicas, clusters.len()),
            admin: Admin::read(&top.section("admin"), &listen),
            log: Log::read(&top.section("log")),
            naming,
            listen,
            clusters,
            files: Stamps::new(),
        }
    }
}
