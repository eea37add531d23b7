//! What a session asks of the bridge's own connections, and the answers.

use std::collections::{BTreeMap, HashMap};

use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::protocol::StrBytes;

use crate::repoint::commits::Commit;
use crate::topics::ClusterTopic;
use crate::unified::{Placeholder, Twin};

/// A twin of a topic, which goes by its name on the first cluster.
pub(crate) type TwinKey = (ClusterTopic, Twin);

#[derive(Debug, Default)]
pub(crate) struct SideLookup {
    /// Tells one client's pending resets from another's.
    pub client: u64,
    pub connection: u64,
    pub fetch: Option<SideFetch>,
    /// Twins, each with the time that ListOffsets asks for.
    pub offsets: Vec<(TwinKey, i64)>,
    pub isolation_level: i8,
    /// Twins that the client fetches from at a placeholder.
    pub placeholders: Vec<(TwinKey, Placeholder)>,
    /// Groups whose offsets are needed, each with the twins that are to get its start if they have none.
    pub committed: Vec<(StrBytes, Vec<TwinKey>)>,
    /// A group, and offsets that its coordinator has accepted or would.
    pub commit: Option<(StrBytes, Vec<(TwinKey, Commit)>)>,
    pub to_delete: Vec<Deletion>,
}

/// One partition of a name that has moved: its topics, each with the real offset before which records go.
#[derive(Debug)]
pub(crate) struct Deletion {
    pub partition: i32,
    /// It goes first. If the offset lies past its end, nothing is deleted.
    pub current: Option<(ClusterTopic, i64)>,
    pub old: Vec<(ClusterTopic, i64)>,
}

#[derive(Debug)]
pub(crate) struct SideFetch {
    pub max_bytes: i32,
    pub partitions: Vec<SidePartition>,
}

/// With the cluster's name, index and offset.
#[derive(Debug, Clone)]
pub(crate) struct SidePartition {
    pub cluster: usize,
    pub topic: ClusterTopic,
    /// For an old segment.
    pub topic_id: Option<uuid::Uuid>,
    pub asked: FetchPartition,
}

/// A cluster, a topic, a partition and an offset.
pub(crate) type SideKey = (usize, ClusterTopic, i32, i64);

impl SidePartition {
    pub fn key(&self) -> SideKey {
        (self.cluster, self.topic.clone(), self.asked.partition, self.asked.fetch_offset)
    }

    pub fn is_other_topic(&self, id: uuid::Uuid) -> bool {
        self.topic_id.is_some_and(|own| own != id)
    }
}

impl SideFetch {
    /// The most that it reads, unless one batch is larger.
    pub fn bytes(&self) -> usize {
        let each = self.partitions.iter().map(|one| one.asked.partition_max_bytes.max(1) as usize);
        each.sum::<usize>().min(self.max_bytes as usize)
    }
}

#[derive(Debug, Default)]
pub(crate) struct SideResult {
    /// Seconds since 1970.
    pub now: u64,
    /// A partition that is out of range has its log's start offset.
    pub fetched: HashMap<SideKey, PartitionData>,
    /// Each offset and its time. A twin whose leader does not answer is left out.
    pub offsets: HashMap<TwinKey, (i64, i64)>,
    /// The placeholders for which a reset will find the real offset.
    pub resolved: Vec<TwinKey>,
    /// A group whose coordinator does not answer is left out.
    pub committed: HashMap<StrBytes, BTreeMap<TwinKey, Commit>>,
    /// Whether the far twins' offsets are stored on one cluster at least.
    pub is_committed: bool,
    pub is_deleted: bool,
}
