//! `status`: the running bridge at a glance.

use std::process::ExitCode;

use serde::Serialize;

use super::exit;
use super::output::{Format, inert, rate, span, table};
use super::target::Target;
use crate::admin::traffic::{Series, Traffic};
use crate::control::{ClusterStatus, LagReport, Status, Warning};

const MOST_LAG_ROWS: usize = 10;

/// Show the running bridge's ranges, brokers, lag, quota use and reloads; exits with 1 if not ready
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hermes-bridge status
  hermes-bridge status --config bridge.toml --json | jq '.clusters[] | select(.active).code'")]
pub(super) struct Args {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    target: Target,
}

#[derive(Serialize)]
struct Overview {
    #[serde(flatten)]
    status: Status,
    quotas: Vec<QuotaUse>,
    lag: LagReport,
}

#[derive(Serialize)]
struct QuotaUse {
    scope: String,
    name: String,
    direction: String,
    bytes_per_second: u64,
    limit: Option<u64>,
    total_bytes: u64,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = args.target.client()?;
    let (status, traffic): (Status, Traffic) = (client.get("status")?, client.get("traffic")?);
    let quotas = traffic.series.into_iter().map(|series| {
        let Series { scope, name, direction, limit, rate: bytes_per_second, total_bytes, .. } =
            series;
        QuotaUse { scope, name, direction, bytes_per_second, limit, total_bytes }
    });
    let overview = Overview { status, quotas: quotas.collect(), lag: client.get("lag")? };
    args.format.print(&overview, text)?;
    Ok(exit::verdict(overview.status.not_ready.is_none()))
}

fn text(Overview { status, quotas, lag }: &Overview) -> String {
    let state = match &status.not_ready {
        Some(why) => format!("NOT READY: {why}"),
        None if status.degraded.is_empty() => "ready".into(),
        None => format!("ready, but degraded ({})", status.degraded.join("; ")),
    };
    let uptime = span(status.now.saturating_sub(status.started_at));
    let mut parts = vec![inert(&format!("hermes-bridge {}, up {uptime}, {state}", status.version))];

    parts.extend((!status.warnings.is_empty()).then(|| warnings(&status.warnings)));
    let ranges = status.ranges.iter().map(|range| {
        let ports = format!("{}-{}", range.first_port, range.last_port);
        let (cluster, connections) = (range.cluster.clone(), range.connections.to_string());
        [range.name.clone(), ports, cluster, connections, range.role.clone()]
    });
    parts.push(table(&["RANGE", "PORTS", "CLUSTER", "CONNECTIONS", "FOR"], ranges));
    parts.extend(status.clusters.iter().map(|one| cluster(one, status)));

    parts.extend(lag_table(lag, status));
    let quotas = quotas.iter().map(|quota| {
        let share =
            quota.limit.map(|limit| format!("{}%", 100 * quota.bytes_per_second / limit.max(1)));
        [
            format!("{} {}", quota.scope, quota.name),
            quota.direction.clone(),
            rate(quota.bytes_per_second),
            quota.limit.map_or("unlimited".into(), rate),
            share.unwrap_or_default(),
        ]
    });
    parts.push(table(&["QUOTA", "DIRECTION", "NOW", "LIMIT", "USED"], quotas));

    if !status.reloads.is_empty() {
        let reloads = status.reloads.iter().map(|reload| {
            let failed = |error: &String| format!("FAILED: {}", error.replace('\n', "; "));
            let result = reload.error.as_ref().map_or("ok".into(), failed);
            [reload.source.clone(), ago(reload.at, status), result]
        });
        parts.push(table(&["RELOAD", "WHEN", "RESULT"], reloads));
    }
    if !status.pending.is_empty() {
        let shown = |topic: &Option<String>| topic.clone().unwrap_or("-".into());
        let held = status.pending.iter().map(|p| {
            [
                p.name.clone(),
                shown(&p.from),
                shown(&p.to),
                p.held_by.join(", "),
                p.reason.clone().unwrap_or("its consumers to stop".into()),
            ]
        });
        let held = table(&["ALIAS", "FROM", "TO", "CLIENTS HERE", "WAITS FOR"], held);
        parts.push(format!("Re-points pending\n{held}"));
    }
    if !status.old_topics.is_empty() {
        let rows = status.old_topics.iter().map(|old| {
            let state = match &old.readers {
                _ if old.is_deletable => "can be deleted".into(),
                None => "its readers are not known".into(),
                Some(groups) if !groups.is_empty() => {
                    let named = groups.iter().map(|id| match old.stopped_readers.contains(id) {
                        true => format!("{id} (no members now)"),
                        false => id.clone(),
                    });
                    format!("still read by {}", Vec::from_iter(named).join(", "))
                }
                Some(_) if old.is_being_read => "a client has read it within 30 s".into(),
                Some(_) => "has been written to since the move".into(),
            };
            [old.alias.clone(), old.cluster.clone(), old.topic.clone(), state]
        });
        parts.push(table(&["ALIAS", "CLUSTER", "OLD TOPIC", "STATE"], rows));
    }
    parts.join("\n\n")
}

/// The copies that are furthest behind.
fn lag_table(lag: &LagReport, status: &Status) -> Option<String> {
    let behind =
        Vec::from_iter(lag.topics.iter().filter(|copy| copy.groups.values().any(|lag| *lag > 0)));
    let rows = behind.iter().take(MOST_LAG_ROWS).map(|copy| {
        let slowest = copy.groups.iter().max_by_key(|(_, lag)| **lag);
        [
            copy.topic.clone(),
            copy.cluster.clone(),
            format!("{}{}", copy.unread, if copy.is_stranded { " STRANDED" } else { "" }),
            copy.expires_at.map_or("-".into(), |at| span(at.saturating_sub(status.now))),
            slowest.map(|(group, lag)| format!("{group}: {lag}")).unwrap_or_default(),
        ]
    });
    let mut text = table(&["TOPIC", "CLUSTER", "UNREAD", "EXPIRES IN", "MOST LAG"], rows);
    if behind.len() > MOST_LAG_ROWS {
        text += &format!("\n  and {} more, which --json lists", behind.len() - MOST_LAG_ROWS);
    }
    (!behind.is_empty()).then_some(text)
}

pub(super) fn warnings(all: &[Warning]) -> String {
    let lines = all.iter().map(|Warning { count, details, fix, .. }| {
        let more = (*count > details.len()).then(|| format!("and {} more", count - details.len()));
        let lines =
            details.iter().chain(&more).map(|detail| format!("WARNING: {}\n", inert(detail)));
        format!("{}  To fix: {}", String::from_iter(lines), inert(fix))
    });
    Vec::from_iter(lines).join("\n")
}

fn cluster(cluster: &ClusterStatus, status: &Status) -> String {
    let health = if cluster.up { "up" } else { "DOWN" };
    let role = match (cluster.active, status.pinned) {
        (true, true) => "active (pinned until `failover auto`)".into(),
        (true, false) => status.failback_at.map_or("active".into(), |at| {
            format!("active (failback in {})", span(at.saturating_sub(status.now)))
        }),
        (false, _) => "standby".into(),
    };
    let synced = cluster.last_sync.map_or("never".into(), |at| ago(at, status));
    let (code, topics) = (&cluster.code, cluster.topics);
    let plural = if topics == 1 { "" } else { "s" };
    let mut lines =
        vec![format!("Cluster {code}: {health}, {role}, {topics} topic{plural}, synced {synced}")];
    lines.extend(cluster.problem.iter().map(|problem| format!("  {}", inert(problem))));
    lines
        .extend(cluster.sync_error.iter().map(|e| format!("  the last sync failed: {}", inert(e))));

    let brokers = cluster.brokers.iter().map(|broker| {
        let leading = status.ranges.iter().filter(|range| range.cluster == *code);
        let ports = broker.slot.map_or("none: the ranges are full".into(), |slot| {
            leading
                .map(|range| (range.first_port + slot).to_string())
                .collect::<Vec<_>>()
                .join(", ")
        });
        [broker.id.to_string(), broker.address.clone(), ports]
    });
    if !cluster.brokers.is_empty() {
        lines.push(table(&["BROKER", "ADDRESS", "PORTS"], brokers));
    }
    lines.join("\n")
}

fn ago(at: u64, status: &Status) -> String {
    format!("{} ago", span(status.now.saturating_sub(at)))
}
