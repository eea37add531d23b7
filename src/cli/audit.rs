//! The audit log: every event with the target `audit`, as one JSON object a line.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context as _;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

/// Anyone who reaches a port can cause refusals, and should not be able to fill the disk at will.
const MAX_REFUSALS_A_SECOND: u32 = 100;

/// With this many events unwritten, whoever raises the next one waits: none is dropped.
const QUEUE: usize = 10_000;

/// Has a filter of its own, so the log's level never thins the audit log.
pub(crate) fn layer<S>(path: &Path) -> anyhow::Result<(impl Layer<S> + use<S>, Flush)>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let file = open(path).with_context(|| {
        format!("cannot write to {}; create its folder or change `log.audit_file`", path.display())
    })?;
    let mut sink = Sink {
        path: path.into(),
        file,
        second: Instant::now(),
        refusals: 0,
        skipped: 0,
        is_failing: false,
    };
    // A thread of its own, so that a slow disk holds up no connection.
    let (queue, queued) = mpsc::sync_channel(QUEUE);
    std::thread::spawn(move || {
        for job in queued {
            match job {
                Job::Write(fields) => sink.record(fields, Instant::now()),
                Job::Confirm(done) => drop(done),
            }
        }
    });
    let filter = Targets::new().with_target("audit", LevelFilter::TRACE);
    Ok((Audit(queue.clone()).with_filter(filter), Flush(queue)))
}

enum Job {
    Write(Map<String, Value>),
    Confirm(SyncSender<()>),
}

struct Audit(SyncSender<Job>);

impl<S: Subscriber> Layer<S> for Audit {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        fields.0.insert(
            "time".into(),
            humantime::format_rfc3339_millis(SystemTime::now()).to_string().into(),
        );
        let _the_thread_never_ends = self.0.send(Job::Write(fields.0));
    }
}

/// Dropping it waits until the events so far are written.
#[derive(Clone)]
pub(crate) struct Flush(SyncSender<Job>);

impl Drop for Flush {
    fn drop(&mut self) {
        let (done, confirmed) = mpsc::sync_channel(0);
        let _ends_with_the_sender = (self.0.send(Job::Confirm(done)), confirmed.recv());
    }
}

struct Sink {
    path: PathBuf,
    file: File,
    /// The start of the second in which `refusals` were written.
    second: Instant,
    refusals: u32,
    skipped: u64,
    is_failing: bool,
}

impl Sink {
    fn record(&mut self, mut fields: Map<String, Value>, now: Instant) {
        if now.saturating_duration_since(self.second) >= Duration::from_secs(1) {
            (self.second, self.refusals) = (now, 0);
        }
        if fields.get("event").is_some_and(|event| event == "refusal") {
            if self.refusals == MAX_REFUSALS_A_SECOND {
                self.skipped += 1;
                return;
            }
            self.refusals += 1;
        }
        if self.skipped > 0 {
            fields.insert("refusals_skipped".into(), std::mem::take(&mut self.skipped).into());
        }

        // Opening it anew follows a rotation. The old handle serves if descriptors have run out.
        if let Ok(file) = open(&self.path) {
            self.file = file;
        }
        let written = self.file.write_all(format!("{}\n", Value::Object(fields)).as_bytes());
        if let Err(error) = &written
            && !self.is_failing
        {
            // An event raised from within a layer would be dropped.
            let path = self.path.display();
            let _ = writeln!(io::stderr(), "audit events are being lost: {path}: {error}");
        }
        self.is_failing = written.is_err();
    }
}

fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).mode(0o600).open(path)
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.0.insert(field.name().into(), value.into());
    }
}

#[cfg(test)]
mod tests {
    use tracing::info;
    use tracing_subscriber::layer::SubscriberExt;

    use super::*;

    fn lines(path: &Path) -> Vec<Value> {
        let text = std::fs::read_to_string(path).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[test]
    fn audit_events_stay_one_line_each_and_follow_a_rotation() {
        let dir = tempfile::tempdir().unwrap();
        let [path, rotated] = ["audit", "audit.1"].map(|name| dir.path().join(name));
        let forged = "a\"}\n{\"event\":\"login\"}";
        let (layer, flush) = layer(&path).unwrap();
        let subscriber = tracing_subscriber::registry().with(layer);
        tracing::subscriber::with_default(subscriber, || {
            info!(target: "audit", event = "refusal", identity = forged);
            info!(event = "not for the audit log");
            drop(flush.clone());
            std::fs::rename(&path, &rotated).unwrap();
            info!(target: "audit", event = "login", count = 2);
        });
        drop(flush);
        let ([old], [new]) = (&lines(&rotated)[..], &lines(&path)[..]) else { panic!() };
        assert_eq!(old["identity"], forged);
        assert_eq!((&new["event"], &new["count"]), (&"login".into(), &2.into()));
    }

    #[test]
    fn a_flood_of_refusals_is_counted_and_hides_no_other_event() {
        let dir = tempfile::tempdir().unwrap();
        let (path, second) = (dir.path().join("audit"), Instant::now());
        let file = open(&path).unwrap();
        let mut sink =
            Sink { path: path.clone(), file, second, refusals: 0, skipped: 0, is_failing: false };
        let event = |name: &str| Map::from_iter([("event".into(), name.into())]);
        (0..250).for_each(|_| sink.record(event("refusal"), second));
        sink.record(event("login"), second);
        sink.record(event("refusal"), second + Duration::from_secs(1));

        let lines = lines(&path);
        assert_eq!(lines.len(), 102);
        assert_eq!(lines[100]["refusals_skipped"], 150);
    }
}
