//! `check`: reads a config as `run` would, and compares it with the running bridge.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use super::banner;
use super::impact::Impact;
use super::output::{self, Format, inert, table};
use super::target::{Target, admin_address};
use crate::config::{self, Config, Problems};
use crate::policy::Pattern;
use crate::throttle::QuotaScope;

/// Check a config, its certificates and its alias file; reports every problem at once
///
/// If a bridge answers on the admin address, it also lists the keys that need a restart and the
/// live clients that would break. It asks no broker.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hermes-bridge check --config bridge.toml
  hermes-bridge check --config new.toml --admin 127.0.0.1:4300 --json
  hermes-bridge check --config bridge.toml --offline")]
pub(super) struct Args {
    /// The config file
    #[arg(long, short, env = "HERMES_BRIDGE_CONFIG", value_name = "FILE")]
    config: PathBuf,
    /// The running bridge's admin address [default: the config's]
    #[arg(long, value_name = "HOST:PORT", value_parser = admin_address)]
    admin: Option<String>,
    /// A file that holds its admin token; HERMES_BRIDGE_TOKEN may hold it instead
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Do not ask a running bridge
    #[arg(long, conflicts_with = "admin")]
    offline: bool,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let outcome = config::load_with_aliases(&args.config);
    let is_demanded = args.admin.is_some();
    let target = Target::new(args.config.clone(), args.admin, args.token_file);
    let compare = |(config, _): &(Config, _)| anyhow::Ok(Impact::of(config, &target.client()?)?);
    let impact = match outcome.as_ref().ok().filter(|_| !args.offline).map(compare) {
        Some(Err(error)) if is_demanded => return Err(error),
        impact => impact,
    };
    let running = impact.as_ref().and_then(|own| own.as_ref().ok());
    let notes = outcome.as_ref().map(|(config, _)| warnings(config, running)).unwrap_or_default();
    if args.format.json {
        let problems = outcome.as_ref().err().map(Problems::to_string).unwrap_or_default();
        let problems: Vec<&str> = problems.lines().collect();
        let mut report = json!({ "ok": outcome.is_ok(), "problems": problems, "warnings": notes });
        if running.is_some() {
            report["running"] = json!(running);
        }
        output::print(&format!("{report:#}"))?;
    } else {
        notes.iter().for_each(|note| eprintln!("warning: {}", inert(note)));
    }
    let (config, aliases) = outcome?;
    if !args.format.json {
        let mut parts =
            vec![banner::settings(&config), access(&config), format!("Aliases: {}", aliases.len())];
        parts.extend(impact.map(|own| match own {
            Ok(own) => own.text(),
            Err(error) => inert(&format!("Not compared with a running bridge: {error:#}")),
        }));
        parts.push(format!("{} is valid.", args.config.display()));
        output::print(&parts.join("\n\n"))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn warnings(config: &Config, running: Option<&Impact>) -> Vec<String> {
    let mut notes = config::warnings(config);
    let users = config.listen.security.logins.as_ref().map(|own| &own.users);
    for rates in &config.rates {
        let QuotaScope::Identity(name) = &rates.scope else { continue };
        let is_user = name
            .strip_prefix("login:")
            .zip(users)
            .is_some_and(|(user, all)| all.fingerprint(user).is_some());
        let is_live =
            running.iter().flat_map(|own| &own.clients).any(|client| client.names.contains(name));
        if !(name == "*"
            || is_user
            || is_live
            || config.rules.access.iter().any(|rule| rule.identity == *name))
        {
            notes.push(format!("the quota of identity {name:?} matches no access rule, user or connected client; check its spelling"));
        }
    }
    let blank = config.catalog.aliases_file.iter().filter(|file| config::is_blank(file));
    notes.extend(blank.map(|file| {
        format!("{} is missing or empty: a bridge keeps the aliases that it has; `alias = []` removes them", file.display())
    }));
    notes
}

fn access(config: &Config) -> String {
    let shown = |patterns: &Vec<Pattern>| {
        let each = patterns.iter().map(|pattern| match pattern {
            Pattern::Exact(name) => name.clone(),
            Pattern::Prefix(prefix) => format!("{prefix}*"),
            Pattern::Namespace(name) => format!("namespace:{name}"),
        });
        if patterns.is_empty() { "-".into() } else { Vec::from_iter(each).join(", ") }
    };
    let rows = config.rules.access.iter().map(|rule| {
        let [read, write, admin, groups, ids] =
            [&rule.read, &rule.write, &rule.admin, &rule.groups, &rule.transactional_ids]
                .map(shown);
        [rule.identity.clone(), read, write, admin, groups, ids]
    });
    match config.rules.access.is_empty() {
        true => "Access rules: none, so every client may do everything".into(),
        false => format!(
            "Access rules (write includes read)\n{}",
            table(&["IDENTITY", "READ", "WRITE", "ADMIN", "GROUPS", "TRANSACTIONAL IDS"], rows)
        ),
    }
}
