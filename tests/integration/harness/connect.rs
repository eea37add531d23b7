//! Kafka Connect behind a bridge.

use super::bridge::{Bridge, Range};
use super::ports::Ports;
use super::process::Process;
use super::programs::Release;

impl Bridge {
    /// A standalone worker on one range, whose sink `out` reads from another and prints each record.
    pub fn connect_sink(&self, worker: Range, reads: Range, topic: &str) -> (Process, Ports) {
        let rest = Ports::claim(1);
        let settings = format!(
            "bootstrap.servers={}
             listeners=http://{}
             plugin.discovery=service_load
             key.converter=org.apache.kafka.connect.storage.StringConverter
             value.converter=org.apache.kafka.connect.storage.StringConverter
             offset.storage.file.filename=offsets",
            self.bootstrap(worker),
            rest.address(0)
        );
        self.write("worker.properties", settings);
        let sink = format!(
            "name=out
             connector.class=clients.PrintSink
             topics={topic}
             consumer.override.bootstrap.servers={}",
            self.bootstrap(reads)
        );
        self.write("sink.properties", sink);
        let mut java = Release::Current.java("org.apache.kafka.connect.cli.ConnectStandalone");
        java.args(["worker.properties", "sink.properties"]).current_dir(self.dir());
        (Process::spawn(&mut java), rest)
    }
}
