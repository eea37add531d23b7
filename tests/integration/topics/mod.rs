//! The catalog, and aliases from the file and from the instance.

mod aliases;
mod catalog;
mod hold;
mod instance;
mod large_files;
mod table_api;

use serde_json::Value;

use crate::harness::{Bridge, eventually};

fn rows(bridge: &Bridge, list: &str) -> Vec<Value> {
    serde_json::from_value(bridge.get(&format!("/api/v1/{list}")).json()).unwrap()
}

/// Each alias as `<rest> <topic> <state>`.
fn aliases(bridge: &Bridge) -> Vec<String> {
    let line =
        |row: &Value| ["name", "topic", "state"].map(|key| row[key].as_str().unwrap()).join(" ");
    rows(bridge, "aliases").iter().map(|row| line(row).replace("snc.acme.", "")).collect()
}

#[track_caller]
fn await_aliases(bridge: &Bridge, wanted: &[&str]) {
    eventually(&format!("the aliases are {wanted:?}"), || aliases(bridge) == wanted);
}
