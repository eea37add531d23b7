//! The ways to a config: a file, a text or the command line's flags.

use std::path::{Path, PathBuf};

use super::aliases::{is_blank, load_aliases};
use super::changes::Written;
use super::key::Key;
use super::naming;
use super::problem::Problems;
use super::reader::{self, MAX_TOML};
use super::security::ClusterSecurity;
use super::stamp::Stamp;
use super::top::Config;
use super::values::File;
use crate::topics::Alias;

pub(crate) fn load(path: &Path) -> Result<Config, Problems> {
    let stamp = Stamp::of(path);
    let mut config = parse(&reader::read_text(path, MAX_TOML)?, path)?;
    config.files.insert(path.into(), stamp);
    Ok(config)
}

/// The config and the aliases of its file, or the problems of both.
pub(crate) fn load_with_aliases(path: &Path) -> Result<(Config, Vec<Alias>), Problems> {
    let mut aliases = Ok(Vec::new());
    let read = reader::read(&reader::read_text(path, MAX_TOML)?, path, |top, keys| {
        let config = Config::read(top, keys, path);
        if let Some(file) = config.catalog.aliases_file.as_ref().filter(|file| !is_blank(file)) {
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
    let (config, files) = reader::read(text, path, |top, keys| Config::read(top, keys, path))?;
    Ok(Config { files, written: Written::of(text), ..config })
}

/// The users file that a config names, which need not exist yet.
pub(crate) fn users_file(path: &Path) -> Result<PathBuf, Problems> {
    let text = reader::read_text(path, MAX_TOML)?;
    let (config, _) =
        reader::read_minding(&text, path, |_| false, |top, keys| Config::read(top, keys, path))?;
    let fix = "it names no users file; add [listen.sasl] with users_file = \"users.toml\"";
    config
        .listen
        .security
        .logins
        .and_then(|own| own.users_file)
        .ok_or(Problems::one(path.display(), fix))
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
    #[derive(serde::Deserialize)]
    struct Keys {
        client_properties: Key<File>,
    }
    let text = format!("client_properties = {}", toml::Value::from(path.display().to_string()));
    let read = reader::read(&text, Path::new(""), |_, keys: Keys| {
        ClusterSecurity::of_file(&keys.client_properties)
    });
    Ok(read.map_err(|all| all.of_flag("--client-properties"))?.0.unwrap_or_default())
}
