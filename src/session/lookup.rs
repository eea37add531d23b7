//! What a session needs from the rest of the bridge. It never asks on the client's connection.

use std::collections::HashMap;
use std::sync::Arc;

use kafka_protocol::protocol::StrBytes;

use super::side::{SideLookup, SideResult};
use crate::failover::{ConfigChanges, GroupKey, ResetKey, ResetSign};
use crate::policy::Refusal;
use crate::producer::ProducerState;
use crate::routing::Broker;
use crate::topics::{ClusterTopic, Topic, TopicConfig, TopicMetadata};

/// Work on the session's cluster that a frame has to wait for. Any mix of fields may be set.
#[derive(Debug, Default)]
pub(crate) struct Lookup {
    /// Sync the catalog.
    pub sync: bool,
    /// Wait until the snapshot's `unsettled` changes.
    pub barrier: bool,
    /// Wait a while for these names to be cut, or for the lease.
    pub unserved: Vec<crate::topics::ClientTopic>,
    /// Brokers that need a port before the client hears of them.
    pub brokers: Vec<Broker>,
    /// Topics whose ids must be known before the client hears of them.
    pub seen: Vec<TopicMetadata>,
    /// Topics that the client has created.
    pub created: Vec<Arc<Topic>>,
    /// Topics that the client has added partitions to.
    pub grown: Vec<Arc<Topic>>,
    /// Topics that the client has deleted.
    pub deleted: Vec<Arc<Topic>>,
    /// Topics to create for the client, within the limits.
    pub to_create: Vec<Arc<Topic>>,
    /// The totals of partitions that the client asks for, by the topics' names on the first cluster.
    /// Other replicas must know of them before the sync.
    pub claims: Vec<(ClusterTopic, i32)>,
    /// Topics whose settings are needed.
    pub configs: Vec<ClusterTopic>,
    /// Topics whose settings the client has changed.
    pub altered: Vec<Altered>,
    /// Partitions whose producers are needed.
    pub producers: Vec<(ClusterTopic, i32)>,
    /// A classic group and a member of it, whose topics are needed.
    pub member: Option<(StrBytes, String)>,
    /// A group and its topics, for which its start on both clusters has to be recorded.
    pub subscribed: Option<(StrBytes, Vec<Arc<Topic>>)>,
    pub uncommitted: Vec<Uncommitted>,
    /// Groups that the client has deleted, as the cluster named them.
    pub deleted_groups: Vec<String>,
    /// Whether it deleted the topics or groups on the unified range, and so on both clusters.
    pub is_unified: bool,
    /// A group, and the partitions whose offsets the client has deleted, by their names on the first cluster.
    pub deleted_offsets: Option<(StrBytes, Vec<(ClusterTopic, i32)>)>,
    /// Partitions whose log start offsets are needed.
    pub log_starts: Vec<(ClusterTopic, i32)>,
    pub side: Option<SideLookup>,
}

#[derive(Debug, Clone)]
pub(crate) struct Altered {
    pub topic: Arc<Topic>,
    /// The topic's own settings before the request.
    pub before: TopicConfig,
    /// As far as the request tells them.
    pub changes: ConfigChanges,
}

impl Altered {
    /// For the audit log.
    pub fn describe(&self) -> String {
        let shown = |value: Option<&String>| value.map_or("default".into(), String::clone);
        let changed =
            self.changes.iter().filter(|(key, value)| self.before.get(*key) != value.as_ref());
        let each = changed.map(|(key, value)| {
            format!("{key}: {} -> {}", shown(self.before.get(key)), shown(value.as_ref()))
        });
        Vec::from_iter(each).join(", ")
    }
}

/// Partitions for which a consumer is about to hear that its group has no offsets.
#[derive(Debug)]
pub(crate) struct Uncommitted {
    pub client: u64,
    pub group: GroupKey,
    pub topic: Arc<Topic>,
    pub partitions: Vec<i32>,
}

/// The part of a look-up's result that is not in the next `RoutingSnapshot`. The default stands for failure.
#[derive(Debug, Default)]
pub(crate) struct LookupResult {
    /// False if the look-up took too long.
    pub is_complete: bool,
    pub synced: bool,
    /// Those of `to_create` that a limit forbids, and those of `deleted` whose copy stays.
    pub refused: HashMap<ClusterTopic, Refusal>,
    /// Nothing for a topic that the broker does not know.
    pub configs: HashMap<ClusterTopic, Option<TopicConfig>>,
    pub producers: HashMap<(ClusterTopic, i32), Vec<ProducerState>>,
    /// Nothing if the coordinator did not say.
    pub member_topics: Option<Vec<String>>,
    /// The offsets to give as committed, for those of `uncommitted` where every policy agrees.
    pub starts: HashMap<(GroupKey, ClusterTopic, i32), i64>,
    pub log_starts: HashMap<(ClusterTopic, i32), i64>,
    pub side: SideResult,
}

/// News that nothing waits for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Hint {
    /// The catalog may be out of date.
    Stale,
    /// A topic, by its name on the first cluster, is in use and belongs on both clusters.
    Used(ClusterTopic),
    /// A group, as the cluster names it, uses the unified range.
    UnifiedGroup(String),
    /// What a connection has seen of a pending reset.
    Reset { sign: ResetSign, reset: ResetKey, partition: i32 },
}
