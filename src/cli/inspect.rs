//! `topics inspect`: records and lag.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::client::Client;
use super::output::{Format, inert, size, table};
use crate::admin::inspect::{DEFAULT_LIMIT, Findings, MAX_LIMIT, Query};
use crate::admin::{Encoding, Payload, Record};

/// Show a topic's records and each group's lag; commits no offset, and is audited
///
/// With --offset or --since it shows the first matches from there, otherwise the newest.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hermes-bridge topics inspect orders
  hermes-bridge topics inspect orders --cluster dcb --partition 2 --offset 1500 --limit 5
  hermes-bridge topics inspect incidents --since 2h --until 1h --regex INC0010042 --json")]
pub(super) struct Args {
    topic: String,
    /// Only this cluster's copy
    #[arg(long, value_name = "CODE")]
    cluster: Option<String>,
    /// Only this partition
    #[arg(long, short, value_parser = clap::value_parser!(i32).range(0..))]
    partition: Option<i32>,
    /// Start at this offset
    #[arg(long, short)]
    offset: Option<u64>,
    /// Start at this time: an age such as 15m, or UTC such as 2026-03-01T08:00:00Z
    #[arg(long, value_name = "TIME", value_parser = milliseconds)]
    since: Option<u64>,
    /// End at this time
    #[arg(long, value_name = "TIME", value_parser = milliseconds)]
    until: Option<u64>,
    /// Only records whose key, value or a header (as NAME=VALUE) matches
    #[arg(long, short)]
    regex: Option<String>,
    /// The most records to show
    #[arg(long, short = 'n', default_value_t = DEFAULT_LIMIT)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_LIMIT)))]
    limit: u16,
    /// Show one record, with nothing of it cut
    #[arg(long, requires = "offset")]
    whole: bool,
}

fn milliseconds(text: &str) -> Result<u64, &'static str> {
    let time = match humantime::parse_duration(text) {
        Ok(age) => SystemTime::now().checked_sub(age).unwrap_or(UNIX_EPOCH),
        Err(_) => humantime::parse_rfc3339_weak(text).map_err(
            |_| "write an age such as 15m, or a time in UTC such as 2026-03-01T08:00:00Z",
        )?,
    };
    Ok(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64)
}

pub(super) fn run(args: Args, client: &Client, format: Format) -> anyhow::Result<()> {
    let Args { topic, cluster, partition, offset, since, until, regex, limit, whole } = args;
    let (since_ms, until_ms, limit) = (since, until, Some(limit));
    let query =
        Query { topic, cluster, partition, offset, since_ms, until_ms, regex, limit, whole };
    let findings: Findings = client.post("inspect", &query)?;
    format.print(&findings, text)?;
    findings.warnings.iter().for_each(|warning| eprintln!("warning: {}", inert(warning)));
    Ok(())
}

fn text(findings: &Findings) -> String {
    let mut parts: Vec<String> = findings.records.iter().map(record).collect();
    parts.push(format!("{}: {} shown of {} read", findings.topic, parts.len(), findings.scanned));
    if !findings.groups.is_empty() {
        let groups = findings.groups.iter().map(|group| {
            let lag = group.lag.map_or("no commit".into(), |lag| lag.to_string());
            [group.name.clone(), group.cluster.clone(), group.state.clone(), lag]
        });
        parts.push(table(&["GROUP", "CLUSTER", "STATE", "LAG"], groups));
    }
    parts.join("\n\n")
}

fn record(record: &Record) -> String {
    let Record { cluster, partition, offset, .. } = record;
    let time = record.timestamp_ms.map_or("no time".into(), utc);
    let mut lines = vec![format!("{cluster}  partition {partition}  offset {offset}  {time}")];
    if record.key.is_some() {
        lines.push(format!("  key     {}", payload(&record.key)));
    }
    let headers = record.headers.iter();
    lines.extend(headers.map(|h| format!("  header  {}={}", inert(&h.name), payload(&h.value))));
    lines.extend(
        (record.more_headers > 0).then(|| format!("  and {} more headers", record.more_headers)),
    );
    lines.push(match record.value {
        None => "  value   null (a tombstone)".into(),
        _ => format!("  value   {}", payload(&record.value)),
    });
    lines.join("\n")
}

fn utc(milliseconds: i64) -> String {
    // A producer can write any number, and the calendar format ends with the year 9999.
    match u64::try_from(milliseconds) {
        Ok(ms @ ..253_402_300_800_000) => {
            humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(ms)).to_string()
        }
        _ => format!("time {milliseconds}"),
    }
}

fn payload(payload: &Option<Payload>) -> String {
    let Some(payload) = payload else { return "null".into() };
    let (mark, text) = match &payload.escaped {
        Some(text) => ("escaped:", text),
        None if payload.encoding == Encoding::Base64 => ("base64:", &payload.data),
        None => ("", &payload.data),
    };
    let rest = payload.truncated.then(|| format!("… ({} in all)", size(payload.size as u64)));
    format!("{mark}{}{}", inert(text), rest.unwrap_or_default())
}
