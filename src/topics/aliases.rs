//! Aliases as operators ask for them, and the bindings that are in force.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::name::ClusterTopic;

/// A client's name for a topic, less `snc.<instance>.`.
pub(crate) type ShortName = Arc<str>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AliasSource {
    File,
    Instance,
}

/// An alias as asked for. A list of them has each name and each topic once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Alias {
    pub name: ShortName,
    /// The exact name on the first cluster.
    pub topic: ClusterTopic,
    /// Re-point at once, even under a running consumer.
    pub force: bool,
    /// Re-point at once, and show the old topic's records and the new one's as one log.
    pub continuous: bool,
    pub source: AliasSource,
}

/// The topic id and leader epoch that a name shows in place of its topic's, so that it can change
/// topics under a running client.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Mask {
    #[serde(with = "super::name::id_text")]
    pub id: Uuid,
    pub epoch: i32,
    /// Rises with each re-point. It goes into mapped producer ids, so that sequences start afresh.
    pub revision: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Binding {
    /// Nothing for a former alias that fell back to its plain topic, and only keeps its mask.
    pub topic: Option<ClusterTopic>,
    pub mask: Mask,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continuity: Option<Box<Continuity>>,
}

impl Binding {
    pub fn first_move(&self) -> Option<&FirstMove> {
        self.continuity.as_ref()?.first_move.as_ref()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Continuity {
    /// The revision that made the alias continuous.
    pub marked: u64,
    pub first_move: Option<FirstMove>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct FirstMove {
    pub revision: u64,
    /// As on the first cluster.
    pub from: ClusterTopic,
}

/// Keeps a replica that still has a removed alias from bringing it back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Removal {
    pub revision: u64,
    /// Seconds since 1970.
    pub at: u64,
}

/// The aliases in force.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Bindings {
    /// The highest revision so far. Zero before the first start, when no client has seen anything.
    pub version: u64,
    pub names: BTreeMap<ShortName, Binding>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub removed: BTreeMap<ShortName, Removal>,
}

impl Bindings {
    /// The topic that `name` is an alias for.
    pub fn target(&self, name: &str) -> Option<&ClusterTopic> {
        self.names.get(name)?.topic.as_ref()
    }

    /// Each alias with its topic.
    pub fn targets(&self) -> impl Iterator<Item = (&ShortName, &ClusterTopic)> {
        self.names.iter().filter_map(|(name, binding)| Some((name, binding.topic.as_ref()?)))
    }

    pub fn bind(&mut self, name: ShortName, binding: Binding) {
        self.version = self.version.max(binding.mask.revision);
        self.removed.remove(&name);
        self.names.insert(name, binding);
    }

    pub fn remove(&mut self, name: ShortName, removal: Removal) {
        self.version = self.version.max(removal.revision);
        self.names.remove(&name);
        self.removed.insert(name, removal);
    }

    /// The names whose bindings differ in the two tables.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a ShortName> {
        let changed = self.names.iter().filter(|(name, own)| other.names.get(*name) != Some(own));
        let others = other.names.keys().filter(|name| !self.names.contains_key(*name));
        changed.map(|(name, _)| name).chain(others)
    }
}

/// Some short names, or all of them.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct NameSet(pub BTreeSet<ShortName>);

impl NameSet {
    /// Stands for every name. No topic's name holds this character.
    pub const ALL: &str = "*";
    const MOST_LISTED: usize = 200;

    /// Adds the names. A set that would be long turns into [`Self::ALL`].
    pub fn widen(&mut self, names: impl IntoIterator<Item = ShortName>) {
        self.0.extend(names.into_iter().take(Self::MOST_LISTED + 1));
        if self.0.len() > Self::MOST_LISTED {
            self.0 = BTreeSet::from([Self::ALL.into()]);
        }
    }

    pub fn covers(&self, name: &str) -> bool {
        !self.0.is_empty() && (self.0.contains(name) || self.0.contains(Self::ALL))
    }
}

#[cfg(test)]
pub(crate) mod samples {
    use super::*;
    use crate::topics::{Catalog, TopicMetadata};

    pub fn topic(name: &str) -> ClusterTopic {
        ClusterTopic::new(name.into()).unwrap()
    }

    pub fn aliases(pairs: &[(&str, &str)]) -> Vec<Alias> {
        let alias = |(name, target): &(&str, &str)| Alias {
            name: (*name).into(),
            topic: topic(target),
            force: false,
            continuous: false,
            source: AliasSource::File,
        };
        pairs.iter().map(alias).collect()
    }

    pub fn bindings(revision: u64, pairs: &[(&str, &str)]) -> Bindings {
        let mut bindings = Bindings::default();
        for (Alias { name, topic, .. }, id) in aliases(pairs).into_iter().zip(1000..) {
            let mask = Mask { id: Uuid::from_u128(id), epoch: -1, revision };
            bindings.bind(name, Binding { topic: Some(topic), mask, continuity: None });
        }
        bindings
    }

    pub fn catalog(names: &[&str]) -> Catalog {
        let mut catalog = Catalog::default();
        for (name, id) in names.iter().zip(1..) {
            let id = Uuid::from_u128(id);
            catalog.learn(&TopicMetadata { name: topic(name), id, partitions: 1, replicas: 1 }, 0);
        }
        catalog
    }
}
