//! What a session on the unified range asks of the bridge's own connections, and the answers.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::protocol::StrBytes;

use crate::topics::{ClusterTopic, Topic};
use crate::unified::{Commit, Placeholder, Twin};

/// A twin of a topic, which goes by its name on the first cluster.
pub(crate) type TwinKey = (ClusterTopic, Twin);

#[derive(Debug, Default)]
pub(crate) struct SideLookup {
    /// Tells one client's pending resets from another's.
    pub client: u64,
    pub fetch: Option<SideFetch>,
    /// Far twins, each with the time that ListOffsets asks for.
    pub offsets: Vec<(TwinKey, i64)>,
    pub isolation_level: i8,
    /// Twins that the client fetches from at a placeholder.
    pub placeholders: Vec<(TwinKey, Placeholder)>,
    /// Groups whose offsets are needed, each with the twins that are to get its start if they have none.
    pub committed: Vec<(StrBytes, Vec<TwinKey>)>,
    /// A group, and offsets that its coordinator has accepted or would.
    pub commit: Option<(StrBytes, Vec<(TwinKey, Commit)>)>,
}

#[derive(Debug)]
pub(crate) struct SideFetch {
    pub max_bytes: i32,
    /// As on the far cluster.
    pub partitions: Vec<(Arc<Topic>, FetchPartition)>,
}

impl SideFetch {
    /// The most that it reads, unless one batch is larger.
    pub fn bytes(&self) -> usize {
        let each =
            self.partitions.iter().map(|(_, asked)| asked.partition_max_bytes.max(1) as usize);
        each.sum::<usize>().min(self.max_bytes as usize)
    }
}

#[derive(Debug, Default)]
pub(crate) struct SideResult {
    /// Seconds since 1970.
    pub now: u64,
    /// By the far cluster's names. A partition that is out of range has its log's start offset.
    pub fetched: HashMap<(ClusterTopic, i32), PartitionData>,
    /// Each offset and its time. A twin whose leader does not answer is left out.
    pub offsets: HashMap<TwinKey, (i64, i64)>,
    /// The placeholders for which a reset will find the real offset.
    pub resolved: Vec<TwinKey>,
    /// A group whose coordinator does not answer is left out.
    pub committed: HashMap<StrBytes, BTreeMap<TwinKey, Commit>>,
    /// Whether the far twins' offsets are stored on one cluster at least.
    pub is_committed: bool,
}
