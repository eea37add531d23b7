//! `alias`: lists aliases, and edits the alias file.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use serde_json::json;

use super::alias_file::AliasFile;
use super::client::{CallError, Client};
use super::exit::Usage;
use super::output::{Format, table};
use super::target::Target;
use crate::config::{self, Directions};
use crate::control::{AliasRow, Status};

/// How long the running bridge is given to show a change.
/// Longer than a change waits for connections and replicas to confirm it.
const PATIENCE: Duration = Duration::from_secs(12);

/// List aliases, or change the alias file; the running bridge follows within a second
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hermes-bridge alias list
  hermes-bridge alias set incidents itsm.prod.incidents --config bridge.toml")]
pub(super) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the running bridge's aliases, or the file's if no bridge runs
    #[command(after_help = "Examples:\n  hermes-bridge alias list --json")]
    List,
    /// Add an alias, or point it at another topic
    #[command(after_help = "\
Examples:
  hermes-bridge alias set incidents itsm.prod.incidents --config bridge.toml
  hermes-bridge alias set incidents itsm.v2.incidents --force --config bridge.toml")]
    Set {
        /// The name for clients, with or without snc.INSTANCE. in front
        name: String,
        /// The topic's exact name on the first cluster
        topic: String,
        /// Re-point at once, though running consumers may skip records of the new topic
        #[arg(long)]
        force: bool,
    },
    /// Remove an alias; its topic stays
    #[command(
        after_help = "Examples:\n  hermes-bridge alias remove incidents --config bridge.toml"
    )]
    Remove { name: String },
}

pub(super) fn run(Args { action, format, target }: Args) -> anyhow::Result<ExitCode> {
    match action {
        Action::List => format.print(&list(&target)?, |rows| {
            let cells =
                rows.iter().map(|r| [&r.name, &r.topic, &r.source, &r.state].map(String::clone));
            table(&["ALIAS", "TOPIC", "SOURCE", "STATE"], cells)
        })?,
        Action::Set { name, topic, force } => {
            change(&target, format, &name, Some((&topic, force)))?
        }
        Action::Remove { name } => change(&target, format, &name, None)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn list(target: &Target) -> anyhow::Result<Vec<AliasRow>> {
    let absent = match target.client()?.get("aliases") {
        Err(error @ CallError::Unreachable { .. }) => error,
        answer => return Ok(answer?),
    };
    let Some(Directions { aliases_file: Some(path), naming, .. }) = target.config()? else {
        return Err(absent.into());
    };
    eprintln!("warning: no bridge answers, so this is only what {} holds", path.display());
    let rows = config::load_aliases(&path, &naming)?.into_iter().map(|alias| AliasRow {
        name: format!("{}{}", naming.client_prefix, alias.name),
        topic: alias.topic.to_string(),
        source: "file".into(),
        state: "unknown".into(),
        is_applying: false,
    });
    Ok(rows.collect())
}

/// `aim` is the topic and whether to force it, or nothing to remove the alias.
fn change(
    target: &Target,
    format: Format,
    name: &str,
    aim: Option<(&str, bool)>,
) -> anyhow::Result<()> {
    let config =
        target.config()?.ok_or(Usage::new("give --config FILE, which names the alias file"))?;
    let (naming, path) = (&config.naming, config.aliases_file.as_deref());
    let path =
        path.ok_or(Usage::new("the config names no alias file; set `catalog.aliases_file`"))?;
    let short = config::alias_name(name, naming).map_err(Usage::new).context("the alias's name")?;

    let checked = |(topic, force)| config::alias_topic(topic, naming).map(|topic| (topic, force));
    let aim = aim.map(checked).transpose().map_err(Usage::new).context("the topic")?;
    let aim = aim.as_ref().map(|(topic, force)| (&**topic, *force));
    let client = target.client_of(Some(&config))?;

    let mut file = AliasFile::open(path, naming)?;
    let from_file = |rows: Vec<AliasRow>| rows.iter().any(|row| row.source == "file");
    ensure!(
        !(file.was_blank && client.get("aliases").is_ok_and(from_file)),
        "{} is missing or empty, and a new one would drop the aliases that the bridge still has; \
         restore it first (`hermes-bridge alias list` shows them)",
        path.display()
    );
    match aim {
        Some((topic, force)) => file.set(&short, topic, force)?,
        None => file.remove(&short)?,
    }
    file.save()?;

    let (name, topic) = (format!("{}{short}", naming.client_prefix), aim.map(|(topic, _)| topic));
    let state = state_in_bridge(&client, &name, aim);
    let forced = aim.filter(|(_, force)| *force);
    // Left in the file, it would force the next edit by hand too.
    if let Some((topic, _)) = forced.filter(|_| state.is_some()) {
        let mut file = AliasFile::open(path, naming)?;
        if file.leads_to(&short, topic) {
            file.set(&short, topic, false)?;
            file.save()?;
        }
    }
    let remark = match state.as_deref() {
        Some("overridden") => bail!(
            "another replica changed {name} at the same time, and its change has won; see `hermes-bridge alias list`"
        ),
        Some("connected" | "removed") => "The bridge has applied it.",
        Some("disconnected") => "The topic does not exist; the alias connects when it appears.",
        Some(_) => {
            "Consumers or transactions use the alias, so the change is pending until they stop."
        }
        None if forced.is_some() => {
            "No running bridge has confirmed it; once one has, take `force = true` out of the file."
        }
        None => "No running bridge has confirmed it; one applies it when it reads the file.",
    };
    let done =
        topic.map_or(format!("Removed {name}."), |topic| format!("{name} leads to {topic}."));
    let outcome = json!({ "name": name, "topic": topic, "state": state });
    Ok(format.print(&outcome, |_| format!("{done} {remark}"))?)
}

fn state_in_bridge(client: &Client, name: &str, aim: Option<(&str, bool)>) -> Option<String> {
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        let rows: Vec<AliasRow> = client.get("aliases").ok()?;
        let lost = client
            .get::<Status>("status")
            .ok()?
            .warnings
            .into_iter()
            .filter(|w| w.kind == "alias_overridden");
        let own = format!(
            "{name}: this replica asked for {},",
            aim.map_or("no alias", |(topic, _)| topic)
        );
        if lost.flat_map(|warning| warning.details).any(|detail| detail.starts_with(&own)) {
            return Some("overridden".into());
        }
        match (rows.into_iter().find(|row| row.name == name && row.source == "file"), aim) {
            (None, None) => return Some("removed".into()),
            (Some(row), None) if row.state == "pending" => return Some(row.state),
            // What is forced now may have been pending before.
            (Some(row), Some((topic, force)))
                if row.topic == topic && !row.is_applying && !(force && row.state == "pending") =>
            {
                return Some(row.state);
            }
            _ => std::thread::sleep(Duration::from_millis(100)),
        }
    }
    None
}
