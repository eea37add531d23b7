//! `topics`: list, create, update, delete and rescan, over both clusters.

use std::io;
use std::process::ExitCode;

use anyhow::{bail, ensure};
use serde_json::json;

use super::client::Client;
use super::output::{Format, inert, size, span, table};
use super::target::Target;
use super::{exit, inspect, status};
use crate::control::{Status, TopicRow, Warning};

/// List, create, update, copy, delete, rescan and inspect topics through the running bridge
///
/// A topic's name is the one that clients see, with or without snc.INSTANCE. in front.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hermes-bridge topics list
  hermes-bridge topics create orders --partitions 6 --config bridge.toml")]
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
    /// Show the catalog: each cluster's copy of each topic
    #[command(after_help = "\
Examples:
  hermes-bridge topics list
  hermes-bridge topics list incident --json")]
    List {
        /// Only topics with this text in either name or in the namespace, in any letter case
        search: Option<String>,
    },
    /// Create a topic on every cluster, within the limits
    #[command(after_help = "Examples:\n  hermes-bridge topics create orders --partitions 6")]
    Create {
        name: String,
        /// [default: the cluster's]
        #[arg(long, short, value_parser = clap::value_parser!(i32).range(1..))]
        partitions: Option<i32>,
    },
    /// Add partitions to a topic or change its retention, on every cluster and within the limits
    #[command(
        after_help = "Examples:\n  hermes-bridge topics update orders --partitions 12 --retention 12h"
    )]
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
    Update {
        name: String,
        /// The new number, which cannot be lower
        #[arg(long, short, group = "change", value_parser = clap::value_parser!(i32).range(1..))]
        partitions: Option<i32>,
        /// Such as 12h or 7d, or unlimited
        #[arg(long, short, group = "change", value_name = "TIME", value_parser = retention_ms)]
        retention: Option<i64>,
    },
    /// Make the failover copies that are missing, and give the second cluster's the first's settings
    ///
    /// It exits with 1 if a copy is still missing or different.
    #[command(
        after_help = "Examples:\n  hermes-bridge topics copy\n  hermes-bridge topics copy orders"
    )]
    Copy {
        /// [default: every topic]
        name: Option<String>,
    },
    /// Delete a topic and its records from every cluster
    #[command(after_help = "\
Examples:
  hermes-bridge topics delete snc.acme.orders
  hermes-bridge topics delete orders --yes --force")]
    Delete {
        name: String,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
        /// Delete even while a group is consuming the topic
        #[arg(long)]
        force: bool,
    },
    /// Sync the catalog from every cluster now
    #[command(after_help = "Examples:\n  hermes-bridge topics rescan")]
    Rescan,
    Inspect(inspect::Args),
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Copied {
    topics: usize,
    #[serde(default)]
    names: Vec<String>,
    warnings: Vec<Warning>,
}

pub(super) fn run(Args { action, format, target }: Args) -> anyhow::Result<ExitCode> {
    let client = target.client()?;
    match action {
        Action::List { search } => {
            let mut rows: Vec<TopicRow> = client.get("topics?settings=true")?;
            let search = search.unwrap_or_default().to_lowercase();
            rows.retain(|row| {
                let texts = [&row.name, &row.cluster_name, &row.namespace];
                texts.iter().any(|text| text.to_lowercase().contains(&search))
            });
            format.print(&rows, |rows| list(rows))?;
        }
        Action::Create { name, partitions } => {
            let wanted = json!({ "name": name, "partitions": partitions });
            let rows: Vec<TopicRow> = client.post("topics", &wanted)?;
            format.print(&rows, |rows| format!("Created:\n{}", list(rows)))?;
        }
        Action::Update { name, partitions, retention } => {
            let wanted =
                json!({ "name": name, "partitions": partitions, "retention_ms": retention });
            let rows: Vec<TopicRow> = client.patch("topics", &wanted)?;
            format.print(&rows, |rows| format!("Updated:\n{}", list(rows)))?;
        }
        Action::Copy { name } => {
            let copied: Copied = client.post("copies", &json!({ "name": name }))?;
            format.print(&copied, |Copied { topics, names, warnings }| {
                let names =
                    String::from_iter(names.iter().map(|name| format!("  {}\n", inert(name))));
                format!(
                    "Topics whose copy was missing or different: {topics}\n{names}\n{}",
                    status::warnings(warnings)
                )
            })?;
            let is_own = |detail: &String| {
                name.as_ref().is_none_or(|name| detail.contains(&format!("{name} has ")))
            };
            return Ok(exit::verdict(!copied.warnings.iter().flat_map(|w| &w.details).any(is_own)));
        }
        Action::Delete { name, yes, force } => {
            if !yes {
                confirm(&client, &name)?;
            }
            let query = [("name", &*name), ("force", if force { "true" } else { "false" })];
            let rows: Vec<TopicRow> = client.delete("topics", &query)?;
            format.print(&rows, |rows| format!("Deleted:\n{}", list(rows)))?;
        }
        Action::Rescan => {
            let Status { clusters, .. } = client.post("rescan", &())?;
            format.print(&clusters, |clusters| {
                table(
                    &["CLUSTER", "TOPICS"],
                    clusters.iter().map(|c| [c.code.clone(), c.topics.to_string()]),
                )
            })?;
        }
        Action::Inspect(args) => inspect::run(args, &client, format)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn retention_ms(text: &str) -> Result<i64, &'static str> {
    match text.trim().eq_ignore_ascii_case("unlimited") {
        true => Ok(-1),
        false => Ok(crate::config::duration(text)?.as_millis() as i64),
    }
}

fn list(rows: &[TopicRow]) -> String {
    let mut header =
        ["TOPIC", "CLUSTER", "NAME THERE", "PARTITIONS", "ALIAS", "NAMESPACE", "STATE"].to_vec();
    if rows.iter().any(|row| row.settings.is_some()) {
        header.extend(["RETENTION", "CLEANUP", "MAX MESSAGE"]);
    }
    let cells = rows.iter().map(|row| {
        let setting = |key: &str| row.settings.as_ref()?.get(key);
        let number = |key| setting(key)?.parse::<i64>().ok();
        let retention = number("retention.ms")
            .map(|ms| u64::try_from(ms).map_or("unlimited".into(), |ms| span(ms / 1000)));
        [
            row.name.clone(),
            row.cluster.clone(),
            row.cluster_name.clone(),
            row.partitions.to_string(),
            if row.alias { "yes" } else { "-" }.into(),
            row.namespace.clone(),
            if row.active { "active" } else { "inactive" }.into(),
            retention.unwrap_or_default(),
            setting("cleanup.policy").cloned().unwrap_or_default(),
            number("max.message.bytes").map(|bytes| size(bytes.unsigned_abs())).unwrap_or_default(),
        ]
    });
    table(&header, cells)
}

/// Shows the real names too: behind an alias is a topic that others may know by its own name.
fn confirm(client: &Client, name: &str) -> anyhow::Result<()> {
    let Status { client_prefix, .. } = client.get("status")?;

    let mut rows: Vec<TopicRow> = client.get("topics")?;
    let full = format!("{client_prefix}{name}");
    rows.retain(|row| (row.name == name || row.name == full) && row.active);
    ensure!(!rows.is_empty(), "the catalog has no topic {name}; `topics rescan` finds a new one");

    eprint!("{}\nDelete {} and all its records? [y/N] ", list(&rows), inert(&rows[0].name));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    match &*answer.trim().to_lowercase() {
        "y" | "yes" => Ok(()),
        _ => bail!("nothing was deleted; a script can answer with --yes"),
    }
}
