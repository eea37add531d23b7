//! Formatted log directories. Kafka's storage tool costs a JVM, so clusters share its result.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use tempfile::TempDir;

use super::process::{Run, scratch_dir};
use super::programs::Release;

/// The least that the tool accepts. It opens no port, and keeps none of this but the ids.
const PROPERTIES: &str = "
node.id=1
process.roles=broker,controller
listeners=PLAINTEXT://127.0.0.1:1,CONTROLLER://127.0.0.1:2
advertised.listeners=PLAINTEXT://127.0.0.1:1
controller.listener.names=CONTROLLER
controller.quorum.voters=1@127.0.0.1:2
log.dirs=data
";

/// What `kafka-storage.sh format` is run with, apart from the ids.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Format {
    pub release: Release,
    pub args: Vec<String>,
}

impl Format {
    /// Makes `data` the empty log directory of one broker.
    pub fn create(&self, data: &Path, cluster_id: &str, id: i32) {
        static TEMPLATES: LazyLock<Mutex<HashMap<Format, Arc<OnceLock<TempDir>>>>> =
            LazyLock::new(Mutex::default);
        let template = TEMPLATES.lock().unwrap().entry(self.clone()).or_default().clone();
        let template = template.get_or_init(|| self.run_tool(cluster_id)).path().join("data");
        Command::new("cp").arg("-R").arg(template).arg(data).run().ok();
        let meta = format!("version=1\ncluster.id={cluster_id}\nnode.id={id}\n");
        fs::write(data.join("meta.properties"), meta).unwrap();
    }

    fn run_tool(&self, cluster_id: &str) -> TempDir {
        let dir = scratch_dir();
        fs::write(dir.path().join("server.properties"), PROPERTIES).unwrap();
        let mut tool = self.release.java("kafka.tools.StorageTool");
        tool.args(["format", "-t", cluster_id, "-c", "server.properties"]);
        tool.args(&self.args).current_dir(&dir).run().ok();
        dir
    }
}
