//! TLS, SASL and access rules, on both sides of the bridge.

mod access;
mod addresses;
mod bridge_logins;
mod bridge_tokens;
mod certs;
mod client_tls;
mod cluster;
#[cfg(feature = "kerberos")]
mod kerberos;
mod logins;
mod one_port;
mod other_tools;
mod passthrough;
pub mod pki;
mod properties;
mod proxies;
mod recipe;
mod resumption;
mod stores;
mod sweep;
mod token_sources;
mod tokens;
mod upstream_tls;

use std::fs;

use serde_json::Value;

use crate::harness::{Bridge, Run, eventually_some};

/// Part of every password and secret in these tests, so that one search finds any that leaks.
const SECRET: &str = "s3cr3t";

const TOPIC_DENIED: i16 = 29;
const GROUP_DENIED: i16 = 30;
const TRANSACTION_DENIED: i16 = 53;

/// The environment in which a program finds these names at `ip`. The file goes into `bridge`'s folder.
fn resolving(bridge: &Bridge, ip: &str, names: &[String]) -> [(&'static str, String); 2] {
    bridge.write("hosts", String::from_iter(names.iter().map(|name| format!("{ip} {name}\n"))));
    let hosts = bridge.path("hosts").display().to_string();
    [("LD_PRELOAD", "libnss_wrapper.so".into()), ("NSS_WRAPPER_HOSTS", hosts)]
}

/// Logs all that the bridge can, and keeps an audit file.
fn watched(bridge: Bridge) -> Bridge {
    bridge.config("log = { level = 'trace', audit_file = 'audit.jsonl' }")
}

/// Waits for an audit event with all of these fields.
#[track_caller]
fn audited(bridge: &Bridge, fields: &[(&str, &str)]) -> Value {
    eventually_some(&format!("the audit log has {fields:?}"), || {
        let text = fs::read_to_string(bridge.path("audit.jsonl")).unwrap();
        let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let mut events = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
        events.find(|event| fields.iter().all(|(key, value)| event[key] == *value))
    })
}

/// Makes a change to the bridge's files, and waits until it has been loaded.
#[track_caller]
fn reloaded(bridge: &mut Bridge, change: impl FnOnce(&mut Bridge)) {
    let reloads = |bridge: &Bridge| bridge.log().matches("the config was reloaded").count();
    let before = reloads(bridge);
    change(bridge);
    crate::harness::eventually("the config is reloaded", || reloads(bridge) > before);
    // The line comes before the change is published, and the status waits for that.
    bridge.get("/api/v1/status");
}

/// Searches all that a [`watched`] bridge shows, and `more`.
#[track_caller]
fn assert_keeps_secrets(bridge: &Bridge, more: &str) {
    let pages = ["status", "traffic", "refusals", "certificates", "aliases", "topics"];
    let mut shown = pages.map(|page| bridge.get(&format!("/api/v1/{page}")).body).to_vec();
    let check = bridge.command(&["check", "--config", "bridge.toml"]).run();
    shown.extend([
        bridge.request("POST", "/api/v1/test-connection", "{}").body,
        bridge.get("/readyz").body,
        bridge.metrics().0,
        bridge.log(),
        bridge.process().stdout(),
        fs::read_to_string(bridge.path("audit.jsonl")).unwrap(),
        check.stdout + &check.stderr,
        more.into(),
    ]);
    // After the passwords: a token, a Basic header, and an EC key in PKCS8.
    for secret in [SECRET, tokens::HEADER, &tokens::basic()[..16], "MIGHAgEAMBMGByqGSM49"] {
        let leak = shown.iter().flat_map(|text| text.lines()).find(|line| line.contains(secret));
        assert_eq!(leak, None);
    }
}

/// The bridge cannot use its cluster, and both its log and `test-connection` say `parts` of it.
#[track_caller]
fn assert_cannot_connect(bridge: Bridge, parts: &[&str]) {
    let mut bridge = watched(bridge);
    bridge.launch();
    bridge.wait_for_log(&[&["cluster dca, broker "], parts].concat());
    assert_eq!(bridge.get("/readyz").status, 503);
    let report = eventually_some("the broker answers in time", || {
        let report = bridge.command(&["test-connection", "--config", "bridge.toml"]).run().failed();
        (!report.contains("no answer in")).then_some(report)
    });
    assert_says(&report, parts);
    assert_keeps_secrets(&bridge, &report);
}

/// Ignores where the text is wrapped.
#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    let flat = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in parts {
        assert!(flat.contains(part), "{part:?} is not in:\n{text}");
    }
}
