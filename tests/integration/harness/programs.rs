//! Kafka's own tools and the programs of `tests/clients`, as `tests/run` leaves them in its cache.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use super::process::scratch_root;

pub fn cache_dir() -> PathBuf {
    let home = || env::home_dir().unwrap().join(".cache");
    env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("hermes-bridge-tests")
}

/// A release of Apache Kafka. `tests/setup` fetches the same two.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Release {
    Current,
    Old,
}

impl Release {
    pub fn number(self) -> &'static str {
        match self {
            Self::Current => "4.4.0",
            Self::Old => "3.9.2",
        }
    }

    pub fn jars(self) -> PathBuf {
        let jars = cache_dir().join(format!("kafka-{}", self.number()));
        assert!(jars.is_dir(), "{} is missing: use tests/run", jars.display());
        jars
    }

    /// A JVM with this release and the Java test programs on its class path, tuned to start fast.
    /// Add options, then the main class.
    pub fn jvm(self) -> Command {
        let programs = cache_dir().join("clients/clients.jar");
        let archive = self.jars().join("classes.jsa");
        let mut java = Command::new("java");
        java.args(["-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"])
            .arg("-XX:C1MaxInlineSize=10")
            .args(["-Xlog:disable", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"])
            .arg(format!("-XX:SharedArchiveFile={}", archive.display()))
            // A killed JVM leaves the native libraries that it has unpacked.
            .arg(format!("-Djava.io.tmpdir={}", scratch_root().display()))
            .arg("-cp")
            .arg(format!("{}/*:{}", self.jars().display(), programs.display()));
        java
    }

    pub fn java(self, class: &str) -> Command {
        let mut java = self.jvm();
        java.arg(class);
        java
    }

    /// What `kafka-<name>.sh --bootstrap-server <bootstrap>` runs.
    pub fn tool(self, name: &str, bootstrap: &str) -> Command {
        let class = match (name, self) {
            ("configs", Self::Old) => "kafka.admin.ConfigCommand",
            ("acls", Self::Old) => "kafka.admin.AclCommand",
            ("console-producer", Self::Old) => "kafka.tools.ConsoleProducer",
            ("configs", _) => "org.apache.kafka.tools.ConfigCommand",
            ("acls", _) => "org.apache.kafka.tools.AclCommand",
            ("topics", _) => "org.apache.kafka.tools.TopicCommand",
            ("get-offsets", _) => "org.apache.kafka.tools.GetOffsetShell",
            ("transactions", _) => "org.apache.kafka.tools.TransactionsCommand",
            ("console-producer", _) => "org.apache.kafka.tools.ConsoleProducer",
            ("console-consumer", _) => "org.apache.kafka.tools.consumer.ConsoleConsumer",
            ("console-share-consumer", _) => "org.apache.kafka.tools.consumer.ConsoleShareConsumer",
            ("consumer-groups", _) => "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
            ("share-groups", _) => "org.apache.kafka.tools.consumer.group.ShareGroupCommand",
            _ => panic!("add kafka-{name} to the harness"),
        };
        let mut tool = self.java(class);
        tool.args(["--bootstrap-server", bootstrap]);
        tool
    }
}

/// A program of `tests/clients`. Its README gives the arguments.
#[derive(Debug, Clone, Copy)]
pub enum Client {
    Java(Release),
    Franz,
    Sarama,
    KafkaPython,
    KafkaJs,
    KafkaGo,
    Quix,
    Issuer,
}

impl Client {
    pub fn command(self) -> Command {
        let built = cache_dir().join("clients");
        let script = |interpreter: PathBuf, script: &str| {
            let mut command = Command::new(interpreter);
            command.arg(built.join(script));
            command
        };
        match self {
            Self::Java(release) => release.java("clients.Client"),
            Self::Franz => Command::new(built.join("franz")),
            Self::Sarama => Command::new(built.join("sarama")),
            Self::KafkaPython => script(built.join("venv/bin/python"), "client.py"),
            Self::KafkaJs => script("node".into(), "js/client.js"),
            Self::KafkaGo => Command::new(built.join("kafkago")),
            Self::Quix => script(built.join("venv/bin/python"), "quix.py"),
            Self::Issuer => script("node".into(), "js/issuer.js"),
        }
    }
}
