//! What is known of one cluster's topics.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::ClusterTopic;

/// How long a vanished topic stays listed as inactive, in seconds.
const KEEP_INACTIVE: u64 = 30 * 24 * 3600;

/// A topic's settings, by their Kafka names.
pub(crate) type TopicConfig = BTreeMap<String, String>;

/// A topic as a Metadata response showed it.
#[derive(Debug, Clone)]
pub(crate) struct TopicMetadata {
    pub name: ClusterTopic,
    /// Nil if the response's version has no ids.
    pub id: Uuid,
    pub partitions: i32,
    pub replicas: i16,
}

impl TopicMetadata {
    /// Nothing for an entry with no partitions, which stands for an error.
    pub fn of(name: ClusterTopic, entry: &MetadataResponseTopic) -> Option<Self> {
        // A partition that is being reassigned lists its old and its new replicas.
        let replicas = entry.partitions.iter().map(|p| p.replica_nodes.len()).min()? as i16;
        Some(Self { name, id: entry.topic_id, partitions: entry.partitions.len() as i32, replicas })
    }
}

/// Times are seconds since 1970.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CatalogEntry {
    #[serde(with = "super::name::id_text")]
    pub id: Uuid,
    pub partitions: i32,
    pub first_seen: u64,
    pub inactive_since: Option<u64>,
    /// The replication factor. Zero if it is not known.
    #[serde(default)]
    pub replicas: i16,
    /// The settings that a failover copy shares with it. Only a pair reads them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config: Option<Arc<TopicConfig>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Catalog(BTreeMap<ClusterTopic, CatalogEntry>);

impl Catalog {
    /// The topic, if it is active.
    pub fn get(&self, name: &str) -> Option<&CatalogEntry> {
        self.0.get(name).filter(|entry| entry.inactive_since.is_none())
    }

    /// Every topic, active or not, by name.
    pub fn iter(&self) -> impl Iterator<Item = (&ClusterTopic, &CatalogEntry)> {
        self.0.iter()
    }

    pub fn active(&self) -> impl Iterator<Item = (&ClusterTopic, &CatalogEntry)> {
        self.iter().filter(|(_, entry)| entry.inactive_since.is_none())
    }

    pub fn learn(&mut self, seen: &TopicMetadata, now: u64) {
        let new = CatalogEntry { first_seen: now, ..CatalogEntry::default() };
        let entry = self.0.entry(seen.name.clone()).or_insert(new);
        (entry.partitions, entry.replicas) = (seen.partitions, seen.replicas);
        // Under another id it is another topic.
        if entry.inactive_since.take().is_some() || (!seen.id.is_nil() && seen.id != entry.id) {
            entry.config = None;
        }
        if !seen.id.is_nil() {
            entry.id = seen.id;
        }
    }

    pub fn set_config(&mut self, name: &str, config: Arc<TopicConfig>) {
        if let Some(entry) = self.0.get_mut(name) {
            entry.config = Some(config);
        }
    }

    pub fn mark_inactive(&mut self, name: &str, now: u64) {
        if let Some(entry) = self.0.get_mut(name) {
            entry.inactive_since.get_or_insert(now);
        }
    }

    /// The catalog after a complete listing that was asked for when the catalog was `before`.
    /// What was learnt while the listing was on its way is newer than the listing, and stays.
    pub fn synced(&self, before: &Self, listing: &[TopicMetadata], now: u64) -> Self {
        let unchanged = |name: &str| self.0.get(name) == before.0.get(name);
        let mut next = self.clone();
        for seen in listing.iter().filter(|seen| unchanged(&seen.name)) {
            next.learn(seen, now);
        }
        let listed: HashSet<&str> = listing.iter().map(|seen| &*seen.name).collect();
        next.0.retain(|name, entry| {
            if listed.contains(&**name) || !unchanged(name) {
                return true;
            }
            now.saturating_sub(*entry.inactive_since.get_or_insert(now)) < KEEP_INACTIVE
        });
        next
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(name: &str, id: u128) -> TopicMetadata {
        let name = ClusterTopic::new(name.into()).unwrap();
        TopicMetadata { name, id: Uuid::from_u128(id), partitions: 3, replicas: 1 }
    }

    #[test]
    fn a_vanished_topic_turns_inactive_and_keeps_its_first_sighting() {
        let empty = Catalog::default();
        let full = empty.synced(&empty, &[seen("a", 1)], 10);
        let gone = full.synced(&full, &[], 20);
        assert!(gone.get("a").is_none());
        assert_eq!(gone.iter().next().unwrap().1.inactive_since, Some(20));

        let back = gone.synced(&gone, &[seen("a", 2)], 30);
        let entry = back.get("a").unwrap();
        assert_eq!((entry.first_seen, entry.id.as_u128()), (10, 2));
        assert_eq!(gone.synced(&gone, &[], 20 + KEEP_INACTIVE), empty);
    }

    #[test]
    fn a_topic_learnt_during_a_sync_survives_it() {
        let before = Catalog::default();
        let mut meanwhile = before.clone();
        meanwhile.learn(&seen("new", 1), 10);
        assert!(meanwhile.synced(&before, &[], 11).get("new").is_some());
    }
}
