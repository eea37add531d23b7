//! Operating the bridge: its commands, the status page, monitoring and the deployment examples.

mod admin_port;
mod aliases;
mod browser;
mod changes;
mod clients;
mod commands;
mod connection;
mod demo;
mod deployment;
mod guides;
mod inspector;
mod manual;
mod monitoring;
mod packages;
mod page;
mod page_faults;
mod topics;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::harness::{Bridge, Kafka, Output, Run};

/// A command for the bridge, as an operator beside it would type it.
fn command(bridge: &Bridge, line: &str) -> Command {
    let mut command = bridge.command(&line.split(' ').collect::<Vec<_>>());
    command.env("HERMES_BRIDGE_CONFIG", "bridge.toml");
    command
}

#[track_caller]
fn run(bridge: &Bridge, line: &str) -> Output {
    command(bridge, line).run()
}

/// What a command that succeeds prints with `--json`.
#[track_caller]
fn json(bridge: &Bridge, line: &str) -> Value {
    serde_json::from_str(&run(bridge, &format!("{line} --json")).ok()).unwrap()
}

/// Asserts the exit code, and that the output holds each of `parts`.
#[track_caller]
fn assert_exit(output: Output, code: i32, parts: &[&str]) {
    let text = output.stdout + &output.stderr;
    assert_eq!(output.status.code(), Some(code), "{text}");
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

/// Asserts that a table has a row which starts with these cells.
#[track_caller]
fn assert_row(text: &str, cells: &[&str]) {
    let fits = |line: &str| {
        let found: Vec<_> = line.split("  ").map(str::trim).filter(|c| !c.is_empty()).collect();
        found.starts_with(cells)
    };
    assert!(text.lines().any(fits), "no row {cells:?} in:\n{text}");
}

/// One field of each object in a list.
fn column(list: &Value, pointer: &str) -> Vec<Value> {
    let field = |row: &Value| row.pointer(pointer).cloned().unwrap_or_default();
    list.as_array().unwrap().iter().map(field).collect()
}

/// Not yet started, in front of the two shared clusters.
fn pair() -> Bridge {
    Bridge::on_pair(Kafka::shared().bootstrap(), Kafka::shared_old().bootstrap()).isolated()
}

/// Has clients show a certificate, and makes one in `certs/clients/app`.
fn with_tls(bridge: Bridge) -> Bridge {
    run(&bridge, "certs init").ok();
    run(&bridge, "certs client app").ok();
    bridge.config(
        "[listen.tls]\ncert = 'certs/bridge.pem'\nkey = 'certs/bridge.key'\nclient_ca = 'certs/ca.pem'",
    )
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}
