//! What the bridge tells operators about itself. Times are seconds since 1970.

use serde::{Deserialize, Serialize};

use crate::control::state::Reload;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Status {
    pub version: String,
    pub now: u64,
    pub started_at: u64,
    /// Why the bridge is not ready, if it is not.
    pub not_ready: Option<String>,
    /// What puts records at risk although it is ready. `warnings` has the details.
    #[serde(default)]
    pub degraded: Vec<String>,
    /// `snc.<instance>.`, or nothing.
    pub client_prefix: String,
    pub ranges: Vec<RangeStatus>,
    pub clusters: Vec<ClusterStatus>,
    /// The active cluster was chosen by hand: there is no automatic switch.
    pub pinned: bool,
    /// When producers return to the first cluster, if it stays up.
    #[serde(default)]
    pub failback_at: Option<u64>,
    /// The live replicas, this one included.
    pub replicas: usize,
    /// The last reload of each source that has had one.
    pub reloads: Vec<Reload>,
    pub pending: Vec<PendingRepoint>,
    #[serde(default)]
    pub old_topics: Vec<OldTopicStatus>,
    #[serde(default)]
    pub warnings: Vec<Warning>,
    /// The unified range's groups that had not committed the old cluster's end when this replica last
    /// switched by hand.
    #[serde(default)]
    pub behind_at_switch: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct RangeStatus {
    pub name: String,
    pub first_port: u16,
    pub last_port: u16,
    pub bootstrap: String,
    /// The same through `[listen.sni]`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sni_bootstrap: Option<String>,
    /// The code of the cluster that the range leads to now.
    pub cluster: String,
    /// What clients can do there.
    pub role: String,
    pub connections: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ClusterStatus {
    pub code: String,
    pub up: bool,
    /// Whether it takes the producer range.
    pub active: bool,
    /// Why it is not up.
    pub problem: Option<String>,
    pub brokers: Vec<BrokerStatus>,
    /// How many topics clients can see.
    pub topics: usize,
    /// The last sync that worked.
    pub last_sync: Option<u64>,
    /// Why the latest sync failed, if it did.
    pub sync_error: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct BrokerStatus {
    pub id: i32,
    pub address: String,
    /// Its port's distance from the first of each range. Nothing if the ranges are full.
    pub slot: Option<u16>,
}

/// Something that needs an operator, although the bridge runs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Warning {
    /// One of those in docs/reference/metrics.md.
    pub kind: String,
    /// How many of this kind there are.
    pub count: usize,
    /// The first few, each with what is wrong.
    pub details: Vec<String>,
    pub fix: String,
}

/// A topic that a continuous alias has left, and still shows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct OldTopicStatus {
    /// As clients see it.
    pub alias: String,
    pub cluster: String,
    pub topic: String,
    /// The groups that have records of it yet to read. Nothing if they cannot be listed.
    pub readers: Option<Vec<String>>,
    /// Those of `readers` that have no member now.
    #[serde(default)]
    pub stopped_readers: Vec<String>,
    /// Whether a client of this replica has read from it within 30 s.
    pub is_being_read: bool,
    /// How many records were written to it after the cut. Clients do not see those.
    pub stray_records: i64,
    pub is_deletable: bool,
}

/// A change of an alias that waits.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct PendingRepoint {
    /// As clients see it.
    pub name: String,
    pub from: Option<String>,
    pub to: Option<String>,
    /// The client ids that hold it on this replica.
    #[serde(default)]
    pub held_by: Vec<String>,
    /// Nothing if it waits for the alias's consumers to stop.
    #[serde(default)]
    pub reason: Option<String>,
}

/// One cluster's copy of a topic.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct TopicRow {
    /// As clients see it.
    pub name: String,
    /// The cluster's code.
    pub cluster: String,
    pub cluster_name: String,
    pub partitions: i32,
    pub alias: bool,
    pub namespace: String,
    /// False once the topic has vanished from the cluster.
    pub active: bool,
    pub first_seen: u64,
    /// A few of its effective settings, if they were asked for and the cluster gave them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<crate::topics::TopicConfig>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct AliasRow {
    /// As clients see it.
    pub name: String,
    /// The first cluster's topic that the alias asks for.
    pub topic: String,
    /// `file` or `instance`.
    pub source: String,
    /// `connected`, `disconnected` (the topic does not exist) or `pending` (a held re-point).
    pub state: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continuous: bool,
    /// Whether its clients' offsets rest on a continuous move.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_moved: bool,
    /// Whether a change to it has yet to be confirmed by every replica.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_applying: bool,
}
