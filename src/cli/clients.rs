//! `clients`: who is connected, and what each moves.

use std::collections::BTreeSet;
use std::process::ExitCode;

use super::output::{Format, rate, table};
use super::target::Target;
use crate::proxy::ClientRow;

const MOST_TOPICS: usize = 3;

/// List the running bridge's clients, the heaviest first
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hermes-bridge clients
  hermes-bridge clients --json | jq '.[] | select(.throttled_seconds > 0).client_id'")]
pub(super) struct Args {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    target: Target,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let rows: Vec<ClientRow> = args.target.client()?.get("connections")?;
    args.format.print(&rows, |rows| text(rows))?;
    Ok(ExitCode::SUCCESS)
}

fn text(rows: &[ClientRow]) -> String {
    let header = [
        "IDENTITY",
        "CLIENT ID",
        "SOFTWARE",
        "ADDRESS",
        "RANGE",
        "CONNECTIONS",
        "IN",
        "OUT",
        "THROTTLED",
        "TOPICS",
    ];
    let cells = rows.iter().map(|row| {
        let topics = Vec::from_iter(BTreeSet::union(&row.reads, &row.writes).map(String::as_str));
        let (shown, more) = topics.split_at(topics.len().min(MOST_TOPICS));
        let more = (!more.is_empty()).then(|| format!(" and {} more", more.len()));
        let cells = [
            row.identity.clone(),
            row.client_id.clone(),
            row.software.clone(),
            row.address.to_string(),
            row.range.clone(),
            row.connections.to_string(),
            rate(row.produce_rate),
            rate(row.consume_rate),
            format!("{:.1} s", row.throttled_seconds),
            shown.join(", ") + &more.unwrap_or_default(),
        ];
        cells.map(|cell| if cell.is_empty() { "-".into() } else { cell })
    });
    table(&header, cells)
}
