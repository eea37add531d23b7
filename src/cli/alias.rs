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
use crate::repoint::ENDING_HISTORY;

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
  hermes-bridge alias set incidents itsm.v2.incidents --continuous --config bridge.toml
  hermes-bridge alias set incidents itsm.v2.incidents --force --config bridge.toml")]
    Set {
        /// The name for clients, with or without snc.INSTANCE. in front
        name: String,
        /// The topic's exact name on the first cluster
        topic: String,
        /// Re-point at once, though running consumers may skip records of the new topic; also ends
        /// the history of a continuous alias
        #[arg(long)]
        force: bool,
        /// Move at once, now and later: clients see the old topic and the new one as one log
        #[arg(long, conflicts_with = "force")]
        continuous: bool,
    },
    /// Remove an alias; its topic stays
    #[command(
        after_help = "Examples:\n  hermes-bridge alias remove incidents --config bridge.toml"
    )]
    Remove {
        name: String,
        /// Also if it has moved, though its readers' offsets then mean other records
        #[arg(long)]
        force: bool,
    },
}

pub(super) fn run(Args { action, format, target }: Args) -> anyhow::Result<ExitCode> {
    match action {
        Action::List => format.print(&list(&target)?, |rows| {
            let cells =
                rows.iter().map(|r| [&r.name, &r.topic, &r.source, &r.state].map(String::clone));
            table(&["ALIAS", "TOPIC", "SOURCE", "STATE"], cells)
        })?,
        Action::Set { name, topic, force, continuous } => {
            let continuous = (force || continuous).then_some(continuous);
            let (outcome, text) = change(&target, &name, Some((&topic, force)), continuous)?;
            format.print(&outcome, |_| text.clone())?;
        }
        Action::Remove { name, force } => {
            end_history(&target, &name, force)?;
            let (outcome, text) = change(&target, &name, None, None)?;
            format.print(&outcome, |_| text.clone())?;
        }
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
        name: naming.lengthen(&alias.name),
        topic: alias.topic.to_string(),
        source: "file".into(),
        state: "unknown".into(),
        continuous: alias.continuous,
        has_moved: false,
        is_applying: false,
    });
    Ok(rows.collect())
}

/// A removal cannot carry `force` in the file, so the history is ended by a change before it.
fn end_history(target: &Target, name: &str, force: bool) -> anyhow::Result<()> {
    let Some(config) = target.config()? else { return Ok(()) };
    let full = config.naming.lengthen(config.naming.shorten(name.trim()));
    let rows: Vec<AliasRow> = target.client_of(Some(&config))?.get("aliases").unwrap_or_default();
    let Some(row) = rows.iter().find(|row| row.name == full && row.has_moved) else {
        return Ok(());
    };
    ensure!(
        force,
        "{full} has moved, and removing it ends its history: {ENDING_HISTORY}; give --force to do so"
    );
    change(target, name, Some((&row.topic, true)), Some(false)).map(drop)
}

/// `aim` is the topic and whether to force it, or nothing to remove the alias. Gives the outcome as
/// JSON and in words.
fn change(
    target: &Target,
    name: &str,
    aim: Option<(&str, bool)>,
    continuous: Option<bool>,
) -> anyhow::Result<(serde_json::Value, String)> {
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
        Some((topic, force)) => file.set(&short, topic, force, continuous)?,
        None => file.remove(&short)?,
    }
    file.save()?;

    let (name, topic) = (naming.lengthen(&short), aim.map(|(topic, _)| topic));
    let (state, reason) = state_in_bridge(&client, &name, aim).unzip();
    let forced = aim.filter(|(_, force)| *force);
    // Left in the file, it would force the next edit by hand too.
    if let Some((topic, _)) = forced.filter(|_| state.is_some()) {
        let mut file = AliasFile::open(path, naming)?;
        if file.leads_to(&short, topic) {
            file.set(&short, topic, false, None)?;
            file.save()?;
        }
    }
    let reason = reason.flatten().map(|reason| format!("The change is pending: {reason}."));
    let remark = match state.as_deref() {
        Some("pending") if let Some(reason) = &reason => reason,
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
    Ok((outcome, format!("{done} {remark}")))
}

/// The alias's state once the bridge has seen the edit, and the reason if a move is pending.
fn state_in_bridge(
    client: &Client,
    name: &str,
    aim: Option<(&str, bool)>,
) -> Option<(String, Option<String>)> {
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        let rows: Vec<AliasRow> = client.get("aliases").ok()?;
        let status: Status = client.get("status").ok()?;
        let pending = status.pending.into_iter().find(|pending| pending.name == name);
        // The first step of a move, and the copy of its new topic, take a moment. A change that the
        // status no longer lists has been applied since the rows were read.
        let may_pass = pending.as_ref().is_none_or(|own| {
            own.reason.is_some() && aim.is_some() && began.elapsed() < PATIENCE / 4
        });
        let reason = pending.and_then(|pending| pending.reason);
        let lost = status.warnings.into_iter().filter(|w| w.kind == "alias_overridden");
        let own = format!(
            "{name}: this replica asked for {},",
            aim.map_or("no alias", |(topic, _)| topic)
        );
        if lost.flat_map(|warning| warning.details).any(|detail| detail.starts_with(&own)) {
            return Some(("overridden".into(), None));
        }
        match (rows.into_iter().find(|row| row.name == name && row.source == "file"), aim) {
            (Some(row), _) if row.state == "pending" && may_pass => {}
            (None, None) => return Some(("removed".into(), None)),
            (Some(row), None) if row.state == "pending" => return Some((row.state, reason)),
            // What is forced now may have been pending before.
            (Some(row), Some((topic, force)))
                if row.topic == topic
                    && !row.is_applying
                    && !(force && (row.state == "pending" || row.has_moved)) =>
            {
                return Some((row.state, reason));
            }
            _ => {}
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    None
}
