//! `failover`: moves the producer range by hand.

use std::process::ExitCode;

use serde_json::json;

use super::output::Format;
use super::target::Target;
use crate::control::Status;

/// Move the producer range to a cluster by hand, or return to automatic failover
///
/// The range stays on that cluster, whatever its health, until `failover auto`. With the unified
/// range, producers first wait for up to 10 s, until its groups have read the old cluster to its end.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hermes-bridge failover dcb     Before maintenance on dca, or for a drill
  hermes-bridge failover auto    Afterwards")]
pub(super) struct Args {
    /// A cluster's code, or `auto`
    code: String,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    target: Target,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let cluster = Some(&args.code).filter(|code| !code.eq_ignore_ascii_case("auto"));
    let status: Status = args.target.client()?.post("failover", &json!({ "cluster": cluster }))?;
    args.format.print(&status, |status| {
        let active = status.clusters.iter().find(|cluster| cluster.active);
        let code = active.map_or("no cluster", |cluster| &cluster.code);
        let behind = match &status.behind_at_switch[..] {
    [] => String::new(),
    all => format!("\nThese groups had not committed the old cluster's end in 10 s. They miss nothing, but may get a key's records out of order: {}", Vec::from_iter(all.iter().map(|id| format!("{id:?}"))).join(", ")),
};
match status.pinned {
            true => format!(
                "The producer range is on {code} and stays there, even if {code} fails.\n\
                 To go back to automatic failover: hermes-bridge failover auto{behind}"
),
            false => format!("Failover is automatic. The producer range is on {code}."),
        }
    })?;
    Ok(ExitCode::SUCCESS)
}
