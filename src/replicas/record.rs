//! The records of the state topic. Field names are the stored format.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::failover::{Activation, CopyRecord, GroupKey, GroupStart, PendingReset};
use crate::routing::PortMap;
use crate::topics::{Binding, Bindings, ClusterTopic, History, NameSet, ShortName};

/// The newest format that this release reads and writes.
pub(super) const FORMAT: u32 = 2;

/// The first part of each kind's key, and the format that brought it. A release leaves alone the
/// keys that it does not know.
const KINDS: [(&str, u32); 14] = [
    ("activation", 1),
    ("ports", 1),
    ("id", 1),
    ("bindings", 1),
    ("copies", 1),
    ("beat", 1),
    ("readers", 1),
    ("alias", 2),
    ("revision", 2),
    ("start", 2),
    ("reset", 2),
    ("holds", 2),
    ("history", 2),
    ("cut", 2),
];

/// Of two records with one key, the greater is the newer.
#[derive(Debug, Clone, PartialEq, PartialOrd, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StateRecord {
    Activation(Activation),
    Ports {
        cluster: String,
        ports: PortMap,
    },
    Id {
        cluster: String,
        id: (u64, String),
    },
    /// All aliases, for replicas of format 1.
    Bindings(Arc<Bindings>),
    Alias(AliasRecord),
    /// The highest revision of any alias so far.
    Revision(u64),
    Copies {
        topic: ClusterTopic,
        pair: Box<CopyRecord>,
    },
    Start {
        group: GroupKey,
        topic: ClusterTopic,
        start: Box<GroupStart>,
    },
    Reset {
        id: u64,
        reset: Box<PendingReset>,
    },
    History {
        cluster: usize,
        name: ShortName,
        history: Arc<History>,
    },
    /// A replica's proposal of a name's next history. The first in that cluster's topic wins.
    Cut {
        replica: String,
        cluster: usize,
        name: ShortName,
        history: Arc<History>,
    },
    Beat {
        replica: String,
        #[serde(flatten)]
        beat: Box<Heartbeat>,
    },
    /// A part of the names that a replica's clients hold.
    Holds {
        replica: String,
        part: u8,
        version: u64,
        names: NameSet,
    },
    /// All of them, for replicas of format 1.
    Readers {
        replica: String,
        names: NameSet,
    },
}

#[derive(Debug, Clone, PartialEq, PartialOrd, Hash, Serialize, Deserialize)]
pub(crate) struct AliasRecord {
    pub name: ShortName,
    pub revision: u64,
    /// Nothing if the alias was removed.
    pub binding: Option<Binding>,
    /// Seconds since 1970, or zero.
    pub removed_at: u64,
}

/// What a replica says of itself with each write.
#[derive(Debug, Clone, Default, PartialEq, PartialOrd, Hash, Serialize, Deserialize)]
pub(crate) struct Heartbeat {
    /// The replica is alive for as long as this rises.
    pub count: u64,
    /// It cannot use the first cluster.
    pub doubts_first: bool,
    /// What all its connections have reached. Replicas of format 1 wait for this.
    pub generation: Generation,
    pub has_left: bool,
    /// Zero for format 1, which has none of the fields below.
    #[serde(default)]
    pub format: u32,
    /// Rises when it wants the others to confirm what it has written so far.
    #[serde(default)]
    pub announced: u64,
    /// Each other replica's `announced`, once this one has acted on it.
    #[serde(default)]
    pub confirmed: BTreeMap<String, u64>,
    /// The names that it is about to re-point.
    #[serde(default)]
    pub sealed: NameSet,
    /// It is about to switch by hand, and producers are to wait.
    #[serde(default)]
    pub holds_producers: bool,
    /// More batches of this write follow, and readers apply none until the last.
    #[serde(default)]
    pub is_unfinished: bool,
    /// The totals of partitions that it is about to give these topics.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub claims: BTreeMap<ClusterTopic, i32>,
    /// The bytes a second that its clients want of each quota in use.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub demand: BTreeMap<String, u64>,
}

/// How many times names have changed logs.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, Hash, Serialize, Deserialize)]
pub(crate) struct Generation {
    /// The number of the active cluster's activation.
    pub switch: u64,
    /// The version of the aliases in force.
    pub revision: u64,
}

impl Generation {
    pub(super) fn has_reached(self, other: Self) -> bool {
        self.switch >= other.switch && self.revision >= other.revision
    }
}

impl StateRecord {
    /// Without the format and the instance's prefixes.
    pub(super) fn key(&self) -> String {
        match self {
            Self::Activation(_) => "activation".into(),
            Self::Ports { cluster, .. } => format!("ports/{cluster}"),
            Self::Id { cluster, .. } => format!("id/{cluster}"),
            Self::Bindings(_) => "bindings".into(),
            Self::Alias(alias) => format!("alias/{}", alias.name),
            Self::Revision(_) => "revision".into(),
            Self::Copies { topic, .. } => format!("copies/{topic}"),
            Self::Start { group, topic, .. } => format!("start/{}/{topic}", group.0),
            Self::Reset { id, .. } => format!("reset/{id}"),
            Self::History { cluster, name, .. } => format!("history/{cluster}/{name}"),
            // Compaction keeps a key's last record, so each proposal has a key of its own.
            Self::Cut { replica, cluster, name, history } => {
                format!("cut/{replica}/{cluster}/{name}/{}/{}", history.since, history.number)
            }
            Self::Beat { replica, .. } => format!("beat/{replica}"),
            Self::Holds { replica, part, .. } => format!("holds/{replica}/{part}"),
            Self::Readers { replica, .. } => format!("readers/{replica}"),
        }
    }

    pub(super) fn fingerprint(&self) -> u64 {
        std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::default(), self)
    }
}

/// Nothing for a key that this release does not know.
pub(super) fn format_of(key: &str) -> Option<u32> {
    let kind = key.split('/').next()?;
    KINDS.iter().find(|(known, _)| *known == kind).map(|(_, format)| *format)
}

/// The replica that a key describes, if it describes one.
pub(super) fn replica_of(key: &str) -> Option<&str> {
    let mut parts = key.split('/');
    parts
        .next()
        .filter(|kind| matches!(*kind, "beat" | "cut" | "holds" | "readers"))
        .and(parts.next())
}
