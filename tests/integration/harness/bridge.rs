//! The real binary, started from a real config file.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;
use toml::{Table, Value};

use super::http::{Metrics, Response, http};
use super::ports::Ports;
use super::process::{Output, Process, scratch_dir, unique};
use super::wait::eventually;
use super::wire::Wire;

/// Ports in each range. A broker's first choice is its id modulo this.
const SLOTS: u16 = 8;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Range {
    Producer,
    Consumer1,
    Consumer2,
    Unified,
}

pub fn hermes_bridge() -> Command {
    Command::new(env!("CARGO_BIN_EXE_hermes-bridge"))
}

/// A bridge for instance `acme` with the product's defaults, in a folder of its own that holds
/// `bridge.toml`, `aliases.toml` and `state`. Set it up by chaining, then [`Self::start`] it.
pub struct Bridge {
    process: Option<Process>,
    config: Table,
    env: Vec<(String, String)>,
    ports: Arc<Ports>,
    admin: Ports,
    dir: TempDir,
}

impl Bridge {
    pub fn on(bootstrap: impl AsRef<str>) -> Self {
        let bridge = Self {
            process: None,
            config: Table::new(),
            env: Vec::new(),
            ports: Arc::new(Ports::claim(4 * SLOTS)),
            admin: Ports::claim(1),
            dir: scratch_dir(),
        };
        let base = format!(
            "instance = 'acme'
            state_dir = 'state'
            listen = {{ bind = '127.0.0.1', advertised_host = 'localhost' }}
            clusters = [{{ bootstrap_servers = '{}' }}]
            catalog = {{ aliases_file = 'aliases.toml', lag_interval = 'off' }}
            admin = {{ listen = '{}', token = 'the-admin-token-of-the-tests' }}",
            bootstrap.as_ref(),
            bridge.admin.address(0)
        );
        bridge.config(&base).with_ranges().aliases(&[])
    }

    /// In front of the clusters `dca` and `dcb`.
    pub fn on_pair(first: impl AsRef<str>, second: impl AsRef<str>) -> Self {
        let second = format!("clusters = [{{}}, {{ bootstrap_servers = '{}' }}]", second.as_ref());
        Self::on(first).config(&second)
    }

    /// Merges TOML into the config: tables key by key, and `[[clusters]]` by position.
    pub fn config(mut self, toml: &str) -> Self {
        self.reconfigure(toml);
        self
    }

    /// Takes a `topic_prefix` and `group_prefix` that no other test has.
    pub fn isolated(self) -> Self {
        let prefix = unique("real") + ".";
        self.config(&format!("topic_prefix = '{prefix}'\ngroup_prefix = '{prefix}'"))
    }

    /// Takes one of the harness's own settings out, such as `state_dir` or `admin.token`.
    pub fn without(mut self, key: &str) -> Self {
        match key.split_once('.') {
            Some((table, key)) => self.config[table].as_table_mut().unwrap().remove(key),
            None => self.config.remove(key),
        };
        self.config("")
    }

    /// Turns the unified range on. Call it after [`Self::ports_of`].
    pub fn unified(self) -> Self {
        let ports = self.ports(Range::Unified);
        self.config(&format!("listen.unified = '{}-{}'", ports.start(), ports.end()))
    }

    pub fn unthrottled(self) -> Self {
        self.config("limits = { produce_rate = 'unlimited', consume_rate = 'unlimited' }")
    }

    /// Pairs of a name for clients and a topic on the cluster.
    pub fn aliases(self, aliases: &[(&str, &str)]) -> Self {
        self.set_aliases(aliases);
        self
    }

    pub fn env(mut self, key: &str, value: &str) -> Self {
        self.env.push((key.into(), value.into()));
        self
    }

    /// Takes the ranges of `other`, as a replica does. Give each its own `listen.bind`.
    pub fn ports_of(self, other: &Self) -> Self {
        Self { ports: other.ports.clone(), ..self }.with_ranges()
    }

    /// Takes the whole config of `other` but for its ports, as a second replica.
    pub fn like(mut self, other: &Self) -> Self {
        let own = ["listen", "admin"].map(|key| (key.to_owned(), self.config[key].clone()));
        self.config = other.config.clone();
        self.config.extend(own);
        self.config("")
    }

    fn with_ranges(self) -> Self {
        let [producer, consumer1, consumer2] =
            [Range::Producer, Range::Consumer1, Range::Consumer2]
                .map(|range| format!("{}-{}", self.port(range, 0), self.port(range, SLOTS - 1)));
        self.config(&format!(
            "[listen]\nproducer = '{producer}'\nconsumer1 = '{consumer1}'\nconsumer2 = '{consumer2}'"
        ))
    }

    /// Launches, and waits until ready.
    #[track_caller]
    pub fn start(mut self) -> Self {
        self.launch();
        self.wait_ready();
        self
    }

    /// Runs the binary on the files as they are, and waits until `/healthz` answers.
    #[track_caller]
    pub fn launch(&mut self) {
        self.launch_with(&mut self.command(&["run", "--config", "bridge.toml"]));
    }

    /// The same for a command of the test's own, such as one under `ulimit`.
    #[track_caller]
    pub fn launch_with(&mut self, command: &mut Command) {
        self.process = None;
        self.process = Some(Process::spawn(command));
        self.wait_for_ok("/healthz");
    }

    #[track_caller]
    pub fn wait_ready(&mut self) {
        self.wait_for_ok("/readyz");
    }

    #[track_caller]
    fn wait_for_ok(&mut self, path: &str) {
        eventually(&format!("{path} answers 200"), || {
            assert!(self.is_running(), "the bridge has exited");
            http("GET", &self.url(path), &[], "").is_ok_and(|response| response.status == 200)
        });
    }

    /// SIGTERM, then waits for the end.
    #[track_caller]
    pub fn stop(&mut self) -> Output {
        self.signal("TERM");
        self.wait()
    }

    #[track_caller]
    pub fn wait(&mut self) -> Output {
        self.process.as_mut().unwrap().wait()
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process.as_mut().unwrap().kill();
    }

    /// Stops it if it runs, launches it again and waits until ready.
    #[track_caller]
    pub fn restart(&mut self) {
        if self.is_running() {
            self.stop().ok();
        }
        self.launch();
        self.wait_ready();
    }

    pub fn is_running(&mut self) -> bool {
        self.process.as_mut().is_some_and(Process::is_running)
    }

    pub fn process(&self) -> &Process {
        self.process.as_ref().expect("a launched bridge")
    }

    pub fn signal(&self, signal: &str) {
        self.process().signal(signal);
    }

    /// The log of the latest launch.
    pub fn log(&self) -> String {
        self.process().stderr()
    }

    /// Waits for a log line that holds all of `parts`, and returns it.
    #[track_caller]
    pub fn wait_for_log(&self, parts: &[&str]) -> String {
        super::eventually_some(&format!("the log has {parts:?}"), || {
            let has_all = |line: &&str| parts.iter().all(|part| line.contains(part));
            self.log().lines().find(has_all).map(String::from)
        })
    }

    /// The binary with `args`, in the bridge's folder.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = hermes_bridge();
        command.args(args).current_dir(self.dir()).env("XDG_STATE_HOME", self.dir());
        command.envs(self.env.iter().cloned());
        command
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir().join(file)
    }

    /// Replaces a file in the bridge's folder by a rename.
    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path("next.tmp"), contents).unwrap();
        fs::rename(self.path("next.tmp"), self.path(file)).unwrap();
    }

    /// As [`Self::config`], for a running bridge. Does not wait for the reload.
    pub fn reconfigure(&mut self, toml: &str) {
        merge(&mut self.config, toml.parse().unwrap_or_else(|error| panic!("{error}")));
        self.write("bridge.toml", self.config.to_string());
    }

    /// [`Self::reconfigure`], then waits until the change is in force.
    #[track_caller]
    pub fn reload(&mut self, toml: &str) {
        let reloads = |bridge: &Self| bridge.log().matches("the config was reloaded").count();
        let before = reloads(self);
        self.reconfigure(toml);
        eventually("the config is reloaded", || reloads(self) > before);
        // The line comes before the change is published, and the status waits for that.
        self.get("/api/v1/status");
    }

    /// Does not wait for the reload.
    pub fn set_aliases(&self, aliases: &[(&str, &str)]) {
        let entry =
            |(name, topic): &(_, _)| format!("[[alias]]\nname = '{name}'\ntopic = '{topic}'\n");
        let text: String = aliases.iter().map(entry).collect();
        self.write("aliases.toml", if text.is_empty() { "alias = []\n" } else { &text });
    }

    /// What `snc.acme.<rest>` is called on the first cluster.
    pub fn real(&self, rest: &str) -> String {
        self.setting("topic_prefix").to_owned() + rest
    }

    /// What a group or transactional id is called on the cluster.
    pub fn real_group(&self, id: &str) -> String {
        self.setting("group_prefix").to_owned() + id
    }

    fn setting(&self, key: &str) -> &str {
        self.config.get(key).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn port(&self, range: Range, slot: u16) -> u16 {
        self.ports.port(range as u16 * SLOTS + slot)
    }

    pub fn ports(&self, range: Range) -> std::ops::RangeInclusive<u16> {
        self.port(range, 0)..=self.port(range, SLOTS - 1)
    }

    /// The first four ports of the range, on `localhost`.
    pub fn bootstrap(&self, range: Range) -> String {
        [0, 1, 2, 3].map(|slot| format!("localhost:{}", self.port(range, slot))).join(",")
    }

    /// Where a port is bound.
    pub fn address(&self, range: Range, slot: u16) -> String {
        format!("{}:{}", self.config["listen"]["bind"].as_str().unwrap(), self.port(range, slot))
    }

    /// A connection to the port of broker 1, which leads to any broker if there is no such id.
    pub fn wire(&self, range: Range) -> Wire {
        Wire::connect(&self.address(range, 1))
    }

    pub fn admin_address(&self) -> String {
        self.admin.address(0)
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.admin_address())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.request("GET", path, "")
    }

    /// Sends JSON, with `admin.token` if the config holds it inline.
    #[track_caller]
    pub fn request(&self, method: &str, path: &str, json: &str) -> Response {
        let token = self.config["admin"].get("token").and_then(Value::as_str);
        let bearer = token.map(|token| format!("Bearer {token}"));
        let mut headers = vec![("Content-Type", "application/json")];
        headers.extend(bearer.as_deref().map(|bearer| ("Authorization", bearer)));
        http(method, &self.url(path), &headers, json).unwrap()
    }

    /// The details of the status's warnings of one kind.
    pub fn warnings(&self, kind: &str) -> Vec<String> {
        let status = self.get("/api/v1/status").json();
        let mut all = status["warnings"].as_array().into_iter().flatten();
        let own = all.find(|warning| warning["kind"] == kind);
        own.map_or(Vec::new(), |own| serde_json::from_value(own["details"].clone()).unwrap())
    }

    /// Waits for a warning that holds `text`, in the status and in the metric.
    #[track_caller]
    pub fn wait_for_warning(&self, kind: &str, text: &str) {
        eventually(&format!("the status warns of {text:?}"), || {
            self.warnings(kind).iter().any(|detail| detail.contains(text))
        });
        assert!(self.metric("warnings", &[("kind", kind)]) > 0.0);
    }

    pub fn metrics(&self) -> Metrics {
        Metrics(self.get("/metrics").body)
    }

    /// [`Metrics::sum`] of a fresh scrape.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.metrics().sum(name, labels)
    }
}

fn merge(base: &mut Table, changes: Table) {
    for (key, change) in changes {
        match (base.get_mut(&key), change) {
            (Some(Value::Table(old)), Value::Table(new)) => merge(old, new),
            (Some(Value::Array(old)), Value::Array(new)) if key == "clusters" => {
                old.resize(old.len().max(new.len()), Table::new().into());
                for (old, new) in old.iter_mut().zip(new) {
                    merge(old.as_table_mut().unwrap(), new.as_table().unwrap().clone());
                }
            }
            (_, change) => drop(base.insert(key, change)),
        }
    }
}
