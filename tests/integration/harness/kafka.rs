//! Real Apache Kafka in KRaft mode, one JVM a broker.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::{DescribeConfigsRequest, MetadataRequest};
use tempfile::TempDir;

use super::ports::Ports;
use super::process::{Process, scratch_dir};
use super::programs::Release;
use super::requests;
use super::storage::Format;
use super::wait::eventually;
use super::wire::Wire;

/// Small, and quick to form groups and to notice a dead broker. KIP-848 groups keep their heartbeat
/// interval, since librdkafka takes it as a time-out.
const PROPERTIES: &str = "
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
num.network.threads=1
num.io.threads=2
background.threads=2
group.coordinator.threads=1
metric.reporters=
metadata.max.idle.interval.ms=0
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=6000
log.cleaner.enable=false
log.index.size.max.bytes=65536
offsets.topic.num.partitions=1
transaction.state.log.num.partitions=1
transaction.state.log.min.isr=1
share.coordinator.state.topic.num.partitions=1
share.coordinator.state.topic.min.isr=1
group.initial.rebalance.delay.ms=0
group.share.heartbeat.interval.ms=500
group.share.min.heartbeat.interval.ms=500
";

pub struct KafkaBuilder {
    format: Format,
    ids: Vec<i32>,
    properties: String,
    listeners: Vec<(String, String)>,
    relay: Option<String>,
    jvm_args: Vec<String>,
}

impl KafkaBuilder {
    /// With three or more, the first three also form the controller quorum, so any one may fail.
    /// With fewer, the first is the only controller.
    pub fn ids(self, ids: &[i32]) -> Self {
        Self { ids: ids.to_vec(), ..self }
    }

    pub fn release(mut self, release: Release) -> Self {
        self.format.release = release;
        self
    }

    /// Lines of `server.properties`, which win over the harness's own.
    pub fn properties(mut self, lines: &str) -> Self {
        self.properties += &format!("{lines}\n");
        self
    }

    /// One more listener, such as `("SECURE", "SASL_SSL")`, advertised as `localhost`.
    pub fn listener(mut self, name: &str, protocol: &str) -> Self {
        self.listeners.push((name.into(), protocol.into()));
        self
    }

    /// One more listener, `RELAYED`, which a single broker advertises at a TCP relay's address.
    pub fn relayed_by(self, address: String) -> Self {
        Self { relay: Some(address), ..self.listener("RELAYED", "PLAINTEXT") }
    }

    /// `mechanism` is `SCRAM-SHA-256` or `SCRAM-SHA-512`.
    pub fn scram_user(mut self, mechanism: &str, name: &str, password: &str) -> Self {
        let user = format!("{mechanism}=[name={name},password={password}]");
        self.format.args.extend(["--add-scram".into(), user]);
        self
    }

    pub fn jvm_arg(mut self, arg: &str) -> Self {
        self.jvm_args.push(arg.into());
        self
    }

    pub fn start(self) -> Kafka {
        let ids = self.ids.clone();
        let voters = ids.iter().take(if ids.len() >= 3 { 3 } else { 1 });
        let mut kafka = Kafka {
            cluster_id: uuid::Uuid::new_v4().simple().to_string()[..21].to_owned() + "A",
            voters: voters.map(|id| (*id, Ports::claim(1))).collect(),
            ports: ids.iter().map(|id| (*id, self.claim_ports())).collect(),
            running: BTreeMap::new(),
            settings: self,
            dir: scratch_dir(),
        };
        kafka.start_all();
        kafka
    }

    fn claim_ports(&self) -> Ports {
        Ports::claim(1 + self.listeners.len() as u16)
    }
}

/// A cluster. Its brokers advertise `127.0.0.1`, where the bridge advertises `localhost`.
pub struct Kafka {
    running: BTreeMap<i32, Process>,
    settings: KafkaBuilder,
    cluster_id: String,
    voters: BTreeMap<i32, Ports>,
    ports: BTreeMap<i32, Ports>,
    dir: TempDir,
}

impl Kafka {
    /// A cluster of the test's own: one broker with id 1, unless told otherwise.
    pub fn builder() -> KafkaBuilder {
        KafkaBuilder {
            format: Format { release: Release::Current, args: Vec::new() },
            ids: vec![1],
            properties: String::new(),
            listeners: Vec::new(),
            relay: None,
            jvm_args: Vec::new(),
        }
    }

    /// One broker with id 1, shared by all tests: keep to an `isolated` bridge's prefix.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Kafka> = LazyLock::new(|| Kafka::builder().start());
        &SHARED
    }

    /// A second shared cluster, of the old release, with one broker with id 2.
    pub fn shared_old() -> &'static Self {
        static SHARED: LazyLock<Kafka> =
            LazyLock::new(|| Kafka::builder().release(Release::Old).ids(&[2]).start());
        &SHARED
    }

    pub fn ids(&self) -> Vec<i32> {
        self.ports.keys().copied().collect()
    }

    pub fn address(&self, id: i32) -> String {
        self.ports[&id].address(0)
    }

    pub fn bootstrap(&self) -> String {
        self.ports.values().map(|ports| ports.address(0)).collect::<Vec<_>>().join(",")
    }

    /// The bootstrap list of a listener added with [`KafkaBuilder::listener`].
    pub fn listener(&self, name: &str) -> String {
        let index = self.settings.listeners.iter().position(|(known, _)| known == name).unwrap();
        let address = |ports: &Ports| format!("localhost:{}", ports.port(1 + index as u16));
        self.ports.values().map(address).collect::<Vec<_>>().join(",")
    }

    /// A connection to a running broker.
    pub fn wire(&self) -> Wire {
        Wire::connect(&self.address(*self.running.keys().next().expect("a running broker")))
    }

    /// Returns once every running broker knows the topic's leaders, and they serve it.
    pub fn create_topic(&self, name: &str, partitions: i32) {
        self.wire().create_topic(name, partitions);
        self.wait_until_served(name);
    }

    /// With settings such as `retention.ms=1000`. Returns once the leaders serve it.
    pub fn create_topic_with(&self, name: &str, partitions: i32, replicas: i16, settings: &[&str]) {
        let mut request = requests::create_topic_with(name, partitions, settings);
        request.topics[0].replication_factor = replicas;
        let created = self.wire().call(7, &request).topics.remove(0);
        assert_eq!(created.error_code, 0, "{:?}", created.error_message);
        self.wait_until_served(name);
    }

    /// A broker lists itself as a new partition's leader a moment before it has made the log.
    pub fn wait_until_served(&self, name: &str) {
        let too_early = [E::UnknownTopicOrPartition.code(), E::NotLeaderOrFollower.code()];
        for &id in self.running.keys() {
            let mut wire = Wire::connect(&self.address(id));
            wire.wait_for_topic(name);
            eventually(&format!("broker {id} serves its part of {name}"), || {
                let partitions = wire.topic(name).partitions;
                partitions.iter().filter(|own| own.leader_id.0 == id).all(|own| {
                    let fetched = wire.call(11, &requests::fetch(name, own.partition_index, 0));
                    !too_early.contains(&fetched.responses[0].partitions[0].error_code)
                })
            });
        }
    }

    /// A topic's effective setting. Empty if there is no such topic.
    pub fn setting(&self, topic: &str, key: &str) -> String {
        let resource = DescribeConfigsResource::default()
            .with_resource_type(2)
            .with_resource_name(requests::text(topic))
            .with_configuration_keys(Some(vec![requests::text(key)]));
        let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
        let config = self.wire().call(4, &request).results.remove(0).configs.pop();
        config.and_then(|config| config.value).unwrap_or_default().to_string()
    }

    pub fn topics(&self) -> BTreeSet<String> {
        self.wire().topics()
    }

    /// The file with a partition's first records.
    pub fn first_segment(&self, id: i32, partition: &str) -> PathBuf {
        self.dir.path().join(format!("{id}/{partition}/00000000000000000000.log"))
    }

    /// `kill -9`.
    pub fn kill(&mut self, id: i32) {
        self.running.remove(&id).expect("a running broker");
    }

    pub fn kill_all(&mut self) {
        self.running.clear();
    }

    /// A controlled shutdown, which first moves the broker's leaderships away.
    pub fn stop(&mut self, id: i32) {
        self.running[&id].signal("TERM");
        self.running.remove(&id).unwrap().wait();
    }

    /// Signals every broker: `STOP` freezes the cluster and `CONT` thaws it.
    pub fn signal(&self, signal: &str) {
        self.running.values().for_each(|process| process.signal(signal));
    }

    /// Starts a broker that was killed or stopped, or adds one with a new id.
    pub fn start(&mut self, id: i32) {
        self.ports.entry(id).or_insert_with(|| self.settings.claim_ports());
        self.launch(id);
        self.wait_ready();
    }

    pub fn start_at_new_address(&mut self, id: i32) {
        self.ports.insert(id, self.settings.claim_ports());
        self.start(id);
    }

    /// Starts every broker that is not running.
    pub fn start_all(&mut self) {
        self.ids().into_iter().for_each(|id| self.launch(id));
        self.wait_ready();
    }

    fn launch(&mut self, id: i32) {
        if self.running.contains_key(&id) {
            return;
        }
        let data = self.dir.path().join(id.to_string());
        if !data.exists() {
            self.settings.format.create(&data, &self.cluster_id, id);
        }
        let mut java = self.settings.format.release.jvm();
        java.args(&self.settings.jvm_args).arg("kafka.Kafka");
        java.arg(self.write_properties(id, &data));
        self.running.insert(id, Process::spawn(&mut java));
    }

    fn write_properties(&self, id: i32, data: &Path) -> PathBuf {
        let mut protocols = String::from("CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT");
        let mut advertised = format!("PLAINTEXT://{}", self.address(id));
        for (index, (name, protocol)) in (1..).zip(&self.settings.listeners) {
            protocols += &format!(",{name}:{protocol}");
            advertised += &format!(",{name}://localhost:{}", self.ports[&id].port(index));
        }
        let (roles, listeners) = match self.voters.get(&id) {
            Some(own) => {
                ("broker,controller", format!("{advertised},CONTROLLER://{}", own.address(0)))
            }
            None => ("broker", advertised.clone()),
        };
        if let Some(relay) = &self.settings.relay {
            advertised = advertised.replace(&self.listener("RELAYED"), relay);
        }
        let voters = self.voters.iter().map(|(id, ports)| format!("{id}@{}", ports.address(0)));
        let voters = voters.collect::<Vec<_>>().join(",");
        let (copies, own) = (self.voters.len(), &self.settings.properties);
        let text = format!(
            "{PROPERTIES}
            node.id={id}
            process.roles={roles}
            listeners={listeners}
            advertised.listeners={advertised}
            listener.security.protocol.map={protocols}
            controller.quorum.voters={voters}
            log.dirs={}
            default.replication.factor={copies}
            offsets.topic.replication.factor={copies}
            transaction.state.log.replication.factor={copies}
            share.coordinator.state.topic.replication.factor={copies}
            {own}",
            data.display()
        );
        let path = data.with_extension("properties");
        fs::write(&path, text).unwrap();
        path
    }

    fn wait_ready(&mut self) {
        let ids: Vec<i32> = self.running.keys().copied().collect();
        for &id in &ids {
            eventually(&format!("broker {id} serves and knows its peers"), || {
                assert!(self.running.values_mut().all(Process::is_running), "a broker has exited");
                let request = MetadataRequest::default().with_topics(Some(Vec::new()));
                let wire = Wire::try_connect(&self.address(id));
                wire.and_then(|mut wire| wire.try_call(12, &request)).is_ok_and(|metadata| {
                    ids.iter().all(|id| metadata.brokers.iter().any(|b| b.node_id.0 == *id))
                })
            });
        }
    }
}
