//! Config and alias files as people write them, seen through `check`.

mod examples;
mod mistakes;
mod spellings;

use std::fs;

use crate::harness::{Output, Run, hermes_bridge, scratch_dir};

const CLUSTER: &str = "[[clusters]]\nbootstrap_servers = 'k1:9092'\n";
const WITH_ALIASES: &str = "instance = 'acme'\ncatalog.aliases_file = 'aliases.toml'\n";

fn check(config: impl AsRef<[u8]>, aliases: impl AsRef<[u8]>) -> Output {
    let dir = scratch_dir();
    fs::write(dir.path().join("bridge.toml"), config).unwrap();
    fs::write(dir.path().join("aliases.toml"), aliases).unwrap();
    hermes_bridge().args(["check", "--offline", "--config", "bridge.toml"]).current_dir(&dir).run()
}
