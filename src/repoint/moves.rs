//! Whether an edit of a continuous alias is safe now.
//!
//! A move has two steps. The alias is first marked as continuous, so that every replica serves it
//! only under a [lease](super::lease). Then it changes topics, and each cluster's log is cut.

use crate::topics::{Alias, Binding, Catalog, ClusterTopic, FirstMove, Histories};

/// Each costs every commit one more entry.
const MOST_OLD_SEGMENTS: usize = 16;

pub(crate) struct ClusterFacts<'a> {
    pub code: &'a str,
    /// What its names have in front of the first cluster's.
    pub prefix: &'a str,
    pub catalog: &'a Catalog,
    pub has_lease: bool,
    pub histories: &'a Histories,
}

#[derive(Default)]
pub(crate) struct MoveFacts<'a> {
    /// Empty unless state is shared.
    pub clusters: Vec<ClusterFacts<'a>>,
    /// Whether a replica that reads only format 1 may be running.
    pub has_format_1: bool,
    /// The aliases' revision that every replica has reached, silent ones too.
    pub known_to_all: u64,
}

#[derive(Debug, PartialEq)]
pub(super) enum Plan {
    /// An ordinary edit, which ends any history.
    Plain,
    /// It only makes the alias continuous, or creates it so.
    Mark,
    /// It has to be marked first, where it is.
    MarkFirst,
    Move,
    Wait(String),
}

/// The hold that a transaction or a share group takes on a name.
pub(crate) fn strict_hold(name: &str) -> String {
    format!("!{name}")
}

impl MoveFacts<'_> {
    pub(super) fn may_mark(&self) -> bool {
        !self.clusters.is_empty() && !self.has_format_1
    }

    /// `from` is the topic that the name leads to now. `is_held` says whether a strict hold may exist.
    pub(super) fn plan(
        &self,
        wanted: Option<&Alias>,
        binding: Option<&Binding>,
        from: Option<&ClusterTopic>,
        is_held: bool,
    ) -> Plan {
        let continuity = binding.and_then(|binding| binding.continuity.as_deref());
        let has_moved = continuity.is_some_and(|own| own.first_move.is_some());
        let Some(alias) = wanted.filter(|alias| alias.continuous) else {
            return match has_moved && !wanted.is_some_and(|alias| alias.force) {
                true => Plan::Wait(format!(
                    "the alias has moved, and this edit would end its history: {ENDING_HISTORY}; give it `force = true` and `continuous = false` to do so"
                )),
                false => Plan::Plain,
            };
        };
        let has_log = |topic: &&ClusterTopic| {
            has_moved || self.clusters.is_empty() || self.counts(topic).any(|(_, count)| count > 0)
        };
        let Some(from) = from.filter(|from| **from != alias.topic).filter(has_log) else {
            return if self.may_mark() { Plan::Mark } else { Plan::Plain };
        };
        match (self.obstacle(alias, from, is_held), continuity) {
            (Some(why), _) => Plan::Wait(why),
            (None, None) => Plan::MarkFirst,
            (None, Some(own)) if self.known_to_all < own.marked => Plan::Wait(UNCONFIRMED.into()),
            (None, Some(_)) => Plan::Move,
        }
    }

    /// The topics in which a name that has moved has, or will have, its records.
    pub(super) fn topics_of<'b>(
        &'b self,
        name: &'b str,
        first: &'b FirstMove,
    ) -> impl Iterator<Item = &'b str> {
        let on_cluster = move |cluster: &'b ClusterFacts| {
            let known = cluster.histories.get(name).filter(|known| known.since == first.revision);
            let segments =
                known.into_iter().flat_map(|known| known.old.iter().chain([&known.current]));
            let origin = known.is_none().then_some(&*first.from);
            segments.filter_map(|segment| segment.topic.strip_prefix(cluster.prefix)).chain(origin)
        };
        self.clusters.iter().flat_map(on_cluster)
    }

    fn obstacle(&self, alias: &Alias, from: &ClusterTopic, is_held: bool) -> Option<String> {
        let to = &alias.topic;
        let of_cluster = |((cluster, has), (_, needs)): ((&ClusterFacts, i32), (_, i32))| {
            let (code, prefix) = (cluster.code, cluster.prefix);
            Some(match () {
                _ if !cluster.has_lease => {
                    format!("cluster {code} is down, or its state topic cannot be used")
                }
                _ if has == 0 => format!("{prefix}{to} does not exist on {code}"),
                _ if has < needs => format!(
                    "{prefix}{to} has fewer partitions than {prefix}{from} on {code}; give it {needs}"
                ),
                _ if cluster
                    .histories
                    .get(&alias.name)
                    .is_some_and(|own| own.old.len() >= MOST_OLD_SEGMENTS) =>
                {
                    format!(
                        "it has {MOST_OLD_SEGMENTS} old segments on {code}, which is the limit; delete an old topic"
                    )
                }
                _ => return None,
            })
        };
        let fixed = match () {
            _ if self.clusters.is_empty() => {
                Some("a continuous move needs the state topic; set `replicas.enabled = true`")
            }
            _ if self.has_format_1 => {
                Some("a replica of an earlier release is running; upgrade it")
            }
            _ if is_held => Some(HELD),
            _ => None,
        };
        fixed
            .map(Into::into)
            .or_else(|| self.counts(to).zip(self.counts(from)).find_map(of_cluster))
    }

    fn counts(&self, pair_name: &str) -> impl Iterator<Item = (&ClusterFacts<'_>, i32)> {
        self.clusters.iter().map(move |cluster| {
            let entry = cluster.catalog.get(&format!("{}{pair_name}", cluster.prefix));
            (cluster, entry.map_or(0, |entry| entry.partitions))
        })
    }
}

pub(crate) const ENDING_HISTORY: &str = "clients would see a topic's own offsets, so running consumers and offsets \
    kept outside Kafka would skip or repeat records, and old topics would no longer be read";
pub(super) const UNCONFIRMED: &str =
    "a replica has yet to confirm that the alias is continuous; a silent one has two minutes";
const HELD: &str =
    "a transactional producer or a share group has used it within 30 s, or may have before a crash";
