//! Which topics are kept on both clusters of a pair, and the next step towards two equal copies.
//!
//! Clusters are given by their place in the config. The bridge changes a topic's settings only if
//! a client or the operator asks, or if it made the topic from settings that may have been stale.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::topics::{CatalogEntry, ClusterTopic, TopicConfig};

/// Without these a copy would delete or refuse records that its original keeps.
const ESSENTIAL: [&str; 4] =
    ["cleanup.policy", "max.message.bytes", "retention.bytes", "retention.ms"];
/// These too decide what happens to records, so they count even if the topic only inherits them.
const ABOUT_RECORDS: [&str; 10] = [
    "compression.type",
    "delete.retention.ms",
    "max.compaction.lag.ms",
    "message.timestamp.after.max.ms",
    "message.timestamp.before.max.ms",
    "message.timestamp.type",
    "min.cleanable.dirty.ratio",
    "min.compaction.lag.ms",
    "segment.bytes",
    "segment.ms",
];
/// The starts of settings that describe a cluster, and may not fit the other one.
const ABOUT_THE_CLUSTER: [&str; 5] =
    ["min.insync.", "leader.replication.", "follower.replication.", "remote.", "local.retention."];

/// Whether both copies share a setting. `is_set_on_topic` is false for an inherited one.
pub(crate) fn is_copied(key: &str, is_set_on_topic: bool) -> bool {
    let describes_cluster = ABOUT_THE_CLUSTER.iter().any(|start| key.starts_with(start));
    is_essential(key) || ABOUT_RECORDS.contains(&key) || (is_set_on_topic && !describes_cluster)
}

pub(crate) fn is_essential(key: &str) -> bool {
    ESSENTIAL.contains(&key)
}

/// `failover.copy_topics`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CopyTopics {
    /// Those that are created, aliased or used through the bridge.
    #[default]
    Used,
    /// Every visible topic. A prefixed copy also follows its original's settings.
    All,
}

/// By the topic's name on the first cluster.
pub(crate) type Copies = BTreeMap<ClusterTopic, CopyRecord>;

/// New values by key. Nothing takes the topic's own value away.
pub(crate) type ConfigChanges = BTreeMap<String, Option<String>>;

/// Of two records for one topic, the greater is the newer.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct CopyRecord {
    pub version: u64,
    /// Whether the topic has existed on each cluster. A copy that has, and is missing now, was
    /// deleted by a user and is not made again; one that has not is still to be made.
    pub made: [bool; 2],
    /// The count that a client has grown one copy to, until the other has followed. Else zero.
    pub partitions: i32,
    /// The original, until its copy is made: its cluster may be down by then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original: Option<CopySpec>,
    /// What clients have changed on the other cluster, until each cluster has it too.
    #[serde(skip_serializing_if = "are_empty")]
    pub unapplied: [ConfigChanges; 2],
    /// The cluster whose copy is to take all of the other's settings, once both answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to_align: Option<usize>,
}

fn are_empty(changes: &[ConfigChanges; 2]) -> bool {
    changes.iter().all(ConfigChanges::is_empty)
}

/// What a copy is made from.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct CopySpec {
    pub partitions: i32,
    /// Zero if it is not known.
    pub replicas: i16,
    pub config: Option<Arc<TopicConfig>>,
}

impl CopySpec {
    fn of(entry: &CatalogEntry) -> Self {
        Self {
            partitions: entry.partitions,
            replicas: entry.replicas,
            config: entry.config.clone(),
        }
    }

    /// If the original's settings were never read, the copy deletes nothing until they are.
    pub fn config(&self) -> TopicConfig {
        let keep_all =
            || ["retention.ms", "retention.bytes"].map(|key| (key.into(), "-1".into())).into();
        self.config.as_deref().cloned().unwrap_or_else(keep_all)
    }
}

/// What is known of one topic's two copies.
#[derive(Clone, Copy)]
pub(crate) struct PairFacts<'a> {
    /// Nothing for a missing copy. It may be out of date for a cluster that is not answering.
    pub copies: [Option<&'a CatalogEntry>; 2],
    pub answering: [bool; 2],
    pub brokers: [usize; 2],
    /// Whether the second's name has the failover prefix, which marks it as the bridge's own.
    pub is_prefixed: bool,
    pub copy_topics: CopyTopics,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum CopyAction {
    Record(CopyRecord),
    /// Both copies are gone, so a later topic of this name is a new one.
    Forget,
    Create {
        on: usize,
        spec: CopySpec,
    },
    Grow {
        on: usize,
        partitions: i32,
    },
    Alter {
        on: usize,
        changes: ConfigChanges,
    },
}

/// Why a topic's copies are not equal.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum CopyFault {
    Missing {
        on: usize,
    },
    /// Each is a property with its two values.
    Different(Vec<String>),
}

impl CopyRecord {
    pub fn next_action(&self, facts: PairFacts) -> Option<CopyAction> {
        if facts.copies == [None, None] && facts.answering == [true; 2] {
            return Some(CopyAction::Forget);
        }
        let next = self.in_view_of(facts);
        if next != *self {
            return Some(CopyAction::Record(next));
        }
        (0..2).filter(|on| facts.answering[*on]).find_map(|on| match facts.copies[on] {
            None => self.creation(on, facts),
            Some(copy) => self.correction(on, copy, facts),
        })
    }

    /// A client has changed settings on the cluster `from`.
    pub fn note_changes(&mut self, from: usize, changes: ConfigChanges) {
        self.unapplied[from].retain(|key, _| !changes.contains_key(key));
        self.unapplied[1 - from].extend(changes);
    }

    fn in_view_of(&self, facts: PairFacts) -> Self {
        let mut next = self.clone();
        for on in (0..2).filter(|on| facts.answering[*on]) {
            let Some(copy) = facts.copies[on] else { continue };
            next.made[on] = true;
            if let Some(config) = &copy.config {
                next.unapplied[on].retain(|key, value| config.get(key) != value.as_ref());
            }

            if facts.copies[1 - on].is_none() && !next.made[1 - on] && copy.config.is_some() {
                next.original = Some(CopySpec::of(copy));
            }
        }
        next.original.take_if(|_| next.made == [true; 2]);
        for on in (0..2).filter(|on| facts.answering[*on] && !next.made[*on]) {
            // It is about to be made from what was last seen of the original, if anything.
            if !facts.answering[1 - on]
                || facts.copies[1 - on].is_some_and(|other| other.config.is_none())
            {
                next.to_align = Some(on);
            }
        }
        if let ([true, true], [Some(first), Some(second)]) = (facts.answering, facts.copies) {
            if first.partitions.min(second.partitions) >= next.partitions {
                next.partitions = 0;
            }
            let is_aligned = |on: &mut usize| facts.changes_for(*on).is_some_and(|c| c.is_empty());
            next.to_align.take_if(is_aligned);
        }
        next
    }

    fn creation(&self, on: usize, facts: PairFacts) -> Option<CopyAction> {
        if self.made[on] {
            return None;
        }
        let seen = facts.copies[1 - on].map(CopySpec::of);
        let stored = self.original.clone().filter(|_| !facts.answering[1 - on]);
        let mut spec = stored.or(seen)?;
        spec.partitions = spec.partitions.max(self.partitions);
        spec.replicas = spec.replicas.min(facts.brokers[on] as i16);
        Some(CopyAction::Create { on, spec })
    }

    fn correction(&self, on: usize, copy: &CatalogEntry, facts: PairFacts) -> Option<CopyAction> {
        let follows_first = on == 1 && facts.is_prefixed;
        let of_other = facts.copies[1 - on].filter(|_| follows_first || self.to_align == Some(on));
        let partitions = self.partitions.max(of_other.map_or(0, |other| other.partitions));
        if copy.partitions < partitions {
            return Some(CopyAction::Grow { on, partitions });
        }
        if !self.unapplied[on].is_empty() {
            return Some(CopyAction::Alter { on, changes: self.unapplied[on].clone() });
        }
        let aligns =
            self.to_align == Some(on) || (follows_first && facts.copy_topics == CopyTopics::All);
        let is_due = aligns && facts.answering[1 - on] && are_empty(&self.unapplied);
        let changes = facts.changes_for(on).filter(|changes| is_due && !changes.is_empty())?;
        Some(CopyAction::Alter { on, changes })
    }
}

impl PairFacts<'_> {
    pub fn fault(&self) -> Option<CopyFault> {
        let [first, second] = match self.copies {
            [None, None] => return None,
            [Some(first), Some(second)] => [first, second],
            [first, _] => return Some(CopyFault::Missing { on: usize::from(first.is_some()) }),
        };
        let mut all = Vec::new();
        if first.partitions != second.partitions {
            all.push(format!("partitions {} and {}", first.partitions, second.partitions));
        }
        let replicas = [first.replicas, second.replicas];
        let is_short =
            |on: usize| (1..replicas[1 - on].min(self.brokers[on] as i16)).contains(&replicas[on]);
        if is_short(0) || is_short(1) {
            all.push(format!("replication factor {} and {}", first.replicas, second.replicas));
        }
        for (key, value) in self.changes_for(1).unwrap_or_default() {
            let other = second.config.as_ref().and_then(|config| config.get(&key));
            let [one, other] = [value.as_ref(), other].map(|v| v.map_or("unset", String::as_str));
            all.push(format!("{key} {one} and {other}"));
        }
        (!all.is_empty()).then_some(CopyFault::Different(all))
    }

    /// What gives the copy on a cluster the other's settings. Nothing unless both are known.
    fn changes_for(&self, on: usize) -> Option<ConfigChanges> {
        let [own, other] = [on, 1 - on].map(|cluster| self.copies[cluster]?.config.as_deref());
        let (own, other) = (own?, other?);
        // A setting that is always listed, and that one copy lacks, is unknown to its brokers.
        let differs = |key: &&String| match (own.get(*key), other.get(*key)) {
            (Some(own), Some(other)) => own != other,
            _ => !is_copied(key, false),
        };
        let keys = own.keys().chain(other.keys()).filter(differs);
        Some(keys.map(|key| (key.clone(), other.get(key).cloned())).collect())
    }
}

#[cfg(test)]
mod tests;
