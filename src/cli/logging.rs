//! The log on standard error, as text or JSON, and the audit file beside it.

use std::io::{self, IsTerminal};

use tracing_subscriber::filter::{FilterExt, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer, fmt};

use super::audit;
use crate::config::Log;

pub(super) fn start(log: &Log) -> anyhow::Result<Option<audit::Flush>> {
    // Libraries are left out: their finer levels dump what goes over the wire, secrets included.
    // What rdkafka has to say comes back as the errors of its calls.
    let filter = EnvFilter::try_new(format!("hermes_bridge={0:?},audit={0:?}", log.level))?;
    // Audit events with no message tell of logins, or repeat a line that the log has anyway.
    let has_words = filter_fn(|event| event.fields().field("message").is_some());
    let filter = filter.and(has_words);
    let lines = fmt::layer().with_writer(io::stderr).log_internal_errors(false);
    let lines = match log.json {
        true => lines.json().flatten_event(true).boxed(),
        false => {
            let colours = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
            lines.with_target(false).with_ansi(colours).boxed()
        }
    };
    let (audit, flush) = log.audit_file.as_deref().map(audit::layer).transpose()?.unzip();
    tracing_subscriber::registry().with(lines.with_filter(filter)).with(audit).try_init()?;
    Ok(flush)
}
