//! The demo's two clusters, which are librdkafka's mocks, and its config files.

use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use nix::sys::signal::{SigSet, SigmaskHow};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use tempfile::TempDir;

use crate::config::{self, Config};

pub(super) const ORDERS: &str = "snc.acme.orders";
pub(super) const ALIAS: &str = "snc.acme.incidents";
pub(super) const PARTITIONS: i32 = 3;
pub(super) const NEW_TOPIC: &str = "itsm.v2.incidents";
const BROKERS: i32 = 3;
/// As on the first cluster.
const TOPICS: [&str; 3] = ["orders", "hr.onboarding", "itsm.prod.incidents"];

const ALIASES: &str = "\
[[alias]]
name = \"incidents\"
topic = \"itsm.prod.incidents\"
";

type Mock = MockCluster<'static, DefaultProducerContext>;

pub(super) struct Stage {
    clusters: [Mock; 2],
    dir: TempDir,
}

impl Stage {
    pub fn set_up(first_port: u16, has_unified: bool) -> anyhow::Result<(Self, Config)> {
        let stage = Self {
            clusters: [start_mock()?, start_mock()?],
            dir: TempDir::with_prefix("hermes-bridge-demo-").context("cannot make a folder")?,
        };
        fs::write(stage.dir.path().join("aliases.toml"), ALIASES)?;
        fs::write(stage.config_path(), stage.config_text(first_port.into(), has_unified))?;
        let config = config::load(&stage.config_path())?;

        // A mock has no CreateTopics, so what the bridge would create is made here.
        for (mock, cluster) in stage.clusters.iter().zip(&config.clusters) {
            mock.create_topic(&config.naming.state_topic, 1, BROKERS)?;
            for topic in TOPICS {
                mock.create_topic(&format!("{}{topic}", cluster.prefix), PARTITIONS, BROKERS)?;
            }
        }
        Ok((stage, config))
    }

    pub fn config_path(&self) -> PathBuf {
        self.dir.path().join("bridge.toml")
    }

    /// Creates the new topic, and edits the alias file.
    pub fn move_alias(&self) -> anyhow::Result<()> {
        for (mock, prefix) in self.clusters.iter().zip(["", "dcb."]) {
            mock.create_topic(&format!("{prefix}{NEW_TOPIC}"), PARTITIONS, BROKERS)?;
        }
        let text = ALIASES.replace("itsm.prod.incidents", NEW_TOPIC) + "continuous = true\n";
        Ok(crate::disk::replace(
            &self.dir.path().join("aliases.toml"),
            crate::disk::PUBLIC,
            text.as_bytes(),
        )?)
    }

    /// Stops or starts every broker of the first cluster, which keeps its records.
    pub fn power_first(&self, on: bool) -> anyhow::Result<()> {
        let first = &self.clusters[0];
        let switch = |id| if on { first.broker_up(id) } else { first.broker_down(id) };
        Ok((1..=BROKERS).try_for_each(switch)?)
    }

    fn config_text(&self, first_port: u32, has_unified: bool) -> String {
        let [first, second] = self.clusters.each_ref().map(MockCluster::bootstrap_servers);
        let [producer, consumer1, consumer2, unified] = [0, 100, 200, 400]
            .map(|step| format!("{}-{}", first_port + step, first_port + step + 50));
        let admin = first_port + 300;
        let unified =
            if has_unified { format!("unified = \"{unified}\"\n") } else { String::new() };
        format!(
            r#"instance = "acme"
state_dir = false

[listen]
producer = "{producer}"
consumer1 = "{consumer1}"
consumer2 = "{consumer2}"
{unified}
[[clusters]]
code = "dca"
bootstrap_servers = "{first}"

[[clusters]]
code = "dcb"
bootstrap_servers = "{second}"

[[namespace]]
name = "hr"

[catalog]
aliases_file = "aliases.toml"
lag_interval = "off"   # the embedded clusters cannot list groups

[limits]
produce_rate = "2 MiB/s"
consume_rate = "2 MiB/s"

[failover]
after = "2s"
failback_after = "5s"

[admin]
listen = "127.0.0.1:{admin}"

[log]
level = "error"
"#
        )
    }
}

/// A mock's thread frees its cluster when a signal interrupts it, so it inherits a mask that blocks
/// them all.
fn start_mock() -> anyhow::Result<Mock> {
    let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let mock = MockCluster::new(BROKERS);
    before.thread_set_mask()?;
    Ok(mock?)
}
