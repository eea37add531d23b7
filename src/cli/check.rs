//! `check`: reads a config as `run` would, and touches no network.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use super::banner;
use super::output::{self, Format, inert};
use crate::config::{self, Problems};

/// Check a config, its certificates and its alias file, offline; reports every problem at once
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hermes-bridge check --config bridge.toml
  hermes-bridge check --config bridge.toml --json")]
pub(super) struct Args {
    /// The config file
    #[arg(long, short, env = "HERMES_BRIDGE_CONFIG", value_name = "FILE")]
    config: PathBuf,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let outcome = config::load_with_aliases(&args.config);
    let notes =
        outcome.as_ref().map(|(config, _)| crate::config::warnings(config)).unwrap_or_default();
    if args.format.json {
        let problems = outcome.as_ref().err().map(Problems::to_string).unwrap_or_default();
        let problems: Vec<&str> = problems.lines().collect();
        let report = json!({ "ok": outcome.is_ok(), "problems": problems, "warnings": notes });
        output::print(&format!("{report:#}"))?;
    } else {
        notes.iter().for_each(|note| eprintln!("warning: {}", inert(note)));
    }
    let (config, aliases) = outcome?;
    if !args.format.json {
        let (settings, path) = (banner::settings(&config), args.config.display());
        let aliases = aliases.len();
        output::print(&format!("{settings}\n\nAliases: {aliases}\n\n{path} is valid."))?;
    }
    Ok(ExitCode::SUCCESS)
}
