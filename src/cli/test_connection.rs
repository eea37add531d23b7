//! `test-connection`: from this machine to each broker, and through a running bridge.

use std::path::PathBuf;
use std::process::ExitCode;

use super::output::{Format, inert, table};
use super::round_trip::TEST_TOPIC;
use super::source::Source;
use super::{exit, test_bridge};
use crate::admin::diagnose::{self, Check, Report};

/// Check DNS, TCP, TLS, login, versions and metadata for every broker; needs no running bridge
///
/// With --bridge it also checks a running bridge as a client: the first four ports of each range,
/// then one record sent to the producer range and read back from a consumer range.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hermes-bridge test-connection --bootstrap kafka1:9092
  hermes-bridge test-connection --config bridge.toml --json
  hermes-bridge test-connection --config bridge.toml --bridge --client-properties client.properties
  hermes-bridge test-connection --bridge bridge.example.com --topic snc.acme.smoke")]
pub(super) struct Args {
    #[command(flatten)]
    source: Source,
    /// Check the running bridge too [default host: the config's `listen.advertised_host`]
    #[arg(long, value_name = "HOST")]
    bridge: Option<Option<String>>,
    /// With --bridge: a Java client's properties, for TLS and the login
    #[arg(long, value_name = "FILE", requires = "bridge")]
    client_properties: Option<PathBuf>,
    /// With --bridge: the topic to try. Only one with hermes-bridge-test in its name is created and
    /// written to; any other is only read
    #[arg(long, value_name = "NAME", requires = "bridge", default_value = TEST_TOPIC)]
    topic: String,
    #[command(flatten)]
    format: Format,
}

#[tokio::main(flavor = "current_thread")]
pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    // On a client's machine there is no config, and the brokers are out of reach.
    let config = (args.bridge.is_none() || args.source.is_given()).then(|| args.source.load(None));
    let config = config.transpose()?;
    let properties = args.client_properties.as_deref();
    let plan = |host| test_bridge::Plan::new(config.as_ref(), host, properties, &args.topic);
    let plan = args.bridge.map(plan).transpose()?;

    let mut checks = Vec::new();
    if let Some(config) = &config {
        crate::config::warnings(config)
            .iter()
            .for_each(|note| eprintln!("warning: {}", inert(note)));
        checks.extend(diagnose::clusters(config, &[]).await?);
    }
    if let Some(plan) = plan {
        checks.extend(plan.run().await?);
    }
    let report = Report::new(checks);
    args.format.print(&report, text)?;
    Ok(exit::verdict(report.ok))
}

fn text(Report { checks, .. }: &Report) -> String {
    let rows = checks.iter().map(|check| {
        let steps = check.steps.iter().map(|step| match step.ok {
            true => format!("{} {:.1}", step.name, step.milliseconds),
            false => format!("{} FAILED", step.name),
        });
        let result = if check.is_ok() { "ok" } else { "FAILED" };
        [result.into(), name(check), check.address.clone(), steps.collect::<Vec<_>>().join(", ")]
    });
    let mut parts = vec![table(&["RESULT", "WHAT", "ADDRESS", "STEPS, IN MS"], rows)];

    // The ports of one cluster or range mostly fail alike.
    let mut failures: Vec<(String, Vec<&str>)> = Vec::new();
    for check in checks {
        let Some(step) = check.steps.iter().find(|step| !step.ok) else { continue };
        let detail = format!("{}: {}", step.name, step.detail);
        match failures.iter_mut().find(|(known, _)| *known == detail) {
            Some((_, addresses)) => addresses.push(&check.address),
            None => failures.push((detail, vec![&check.address])),
        }
    }
    parts.extend(failures.iter().map(|(detail, addresses)| {
        format!("{}\n  {}", inert(&addresses.join(", ")), inert(detail))
    }));
    parts.push(match checks.iter().filter(|check| !check.is_ok()).count() {
        0 => "Every check passed.".into(),
        failed => format!("{failed} of {} checks failed.", checks.len()),
    });
    parts.join("\n\n")
}

fn name(check: &Check) -> String {
    format!("{} {}", check.target, check.role)
}
