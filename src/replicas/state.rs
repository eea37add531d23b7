//! What replicas agree on, and a bridge remembers across restarts.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::aliases;
use super::record::StateRecord;
use crate::failover::{Activation, Copies, GroupKey, GroupStarts, Resets};
use crate::routing::PortMap;
use crate::topics::{Bindings, ClusterTopic, Histories, History, ShortName};

/// How long a removed alias is remembered, in seconds.
const KEEP_REMOVED: u64 = 7 * 24 * 3600;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ReplicatedState {
    pub activation: Activation,
    /// By cluster code.
    pub ports: BTreeMap<String, PortMap>,
    /// Kafka's own id of each cluster of a pair, behind a version, by cluster code.
    pub ids: BTreeMap<String, (u64, String)>,
    pub bindings: Arc<Bindings>,
    pub copies: Arc<Copies>,
    #[serde(default)]
    pub starts: Arc<GroupStarts>,
    #[serde(default)]
    pub resets: Arc<Resets>,
    /// By cluster.
    #[serde(default)]
    pub histories: [Arc<Histories>; 2],
}

impl ReplicatedState {
    /// The most urgent first.
    pub(super) fn records(&self) -> impl Iterator<Item = StateRecord> {
        let ports = self.ports.keys().map(|code| format!("ports/{code}"));
        let ids = self.ids.keys().map(|code| format!("id/{code}"));
        let resets = self.resets.keys().map(|id| format!("reset/{id}"));
        let copies = self.copies.keys().map(|topic| format!("copies/{topic}"));
        let starts =
            self.starts.iter().map(|(group, topic, _)| format!("start/{}/{topic}", group.0));
        let keys = ["activation", "revision"].map(String::from).into_iter();
        let histories = (0..2).flat_map(|on| {
            self.histories[on].keys().map(move |name| format!("history/{on}/{name}"))
        });
        let keys =
            keys.chain(histories).chain(ports).chain(ids).chain(resets).chain(copies).chain(starts);
        keys.filter_map(|key| self.get(&key)).chain(aliases::records(&self.bindings))
    }

    /// Nothing for a key that it lacks, or that is not part of the state.
    pub(super) fn get(&self, key: &str) -> Option<StateRecord> {
        let (kind, rest) = key.split_once('/').unwrap_or((key, ""));
        Some(match kind {
            "activation" => StateRecord::Activation(self.activation),
            "revision" => StateRecord::Revision(self.bindings.version),
            "ports" => {
                StateRecord::Ports { cluster: rest.into(), ports: self.ports.get(rest)?.clone() }
            }
            "id" => StateRecord::Id { cluster: rest.into(), id: self.ids.get(rest)?.clone() },
            "alias" => StateRecord::Alias(aliases::record(&self.bindings, rest)?),
            "copies" => {
                let (topic, pair) = self.copies.get_key_value(rest)?;
                StateRecord::Copies { topic: topic.clone(), pair: pair.clone().into() }
            }
            "start" => {
                let (group, topic) = rest.split_once('/')?;
                let (group, topic) =
                    (GroupKey(group.parse().ok()?), ClusterTopic::new(topic.into()).ok()?);
                StateRecord::Start {
                    group,
                    start: self.starts.get(group, &topic)?.clone().into(),
                    topic,
                }
            }
            "history" => {
                let (cluster, name) = rest.split_once('/')?;
                let cluster = cluster.parse().ok()?;
                let (name, history) = <[_]>::get(&self.histories, cluster)
                    .and_then(|all: &Arc<Histories>| all.get_key_value(name))?;
                StateRecord::History { cluster, name: name.clone(), history: history.clone() }
            }
            "reset" => {
                let id = rest.parse().ok()?;
                StateRecord::Reset { id, reset: self.resets.get(&id)?.clone().into() }
            }
            _ => return None,
        })
    }

    /// Takes the records that are newer than what it has.
    pub fn merge(&mut self, records: Vec<StateRecord>, now: u64) {
        let (before, mut whole_table) = (self.bindings.clone(), None);
        for record in records {
            if self.get(&record.key()).is_some_and(|own| own >= record) {
                continue;
            }
            match record {
                StateRecord::Activation(activation) => self.activation = activation,
                StateRecord::Ports { cluster, ports } => drop(self.ports.insert(cluster, ports)),
                StateRecord::Id { cluster, id } => drop(self.ids.insert(cluster, id)),
                StateRecord::Bindings(table) => whole_table = Some(table),
                StateRecord::Alias(alias) => aliases::set(Arc::make_mut(&mut self.bindings), alias),
                StateRecord::Revision(revision) => {
                    Arc::make_mut(&mut self.bindings).version = revision
                }
                StateRecord::Copies { topic, pair } => {
                    drop(Arc::make_mut(&mut self.copies).insert(topic, *pair))
                }
                StateRecord::Start { group, topic, start } => {
                    Arc::make_mut(&mut self.starts).set(group, topic, *start)
                }
                StateRecord::Reset { id, reset } => {
                    reset.merge_into(id, Arc::make_mut(&mut self.resets))
                }
                StateRecord::History { cluster, name, history } => {
                    self.set_history(cluster, name, history)
                }
                StateRecord::Cut { cluster, name, history, .. } => {
                    if self.is_next_cut(cluster, &name, &history) {
                        self.set_history(cluster, name, history);
                    }
                }
                StateRecord::Beat { .. }
                | StateRecord::Holds { .. }
                | StateRecord::Readers { .. } => {}
            }
        }
        if let Some(table) = whole_table.filter(|table| aliases::is_news(table, &self.bindings)) {
            aliases::merge_table(Arc::make_mut(&mut self.bindings), &table, now);
        }
        if !Arc::ptr_eq(&before, &self.bindings) {
            aliases::give_each_topic_one_name(Arc::make_mut(&mut self.bindings), &before, now);
        }
    }

    /// Whether no proposal with this number has been taken yet.
    pub fn is_next_cut(&self, cluster: usize, name: &str, proposed: &History) -> bool {
        let known = self.histories.get(cluster).and_then(|all| all.get(name));
        known.is_none_or(|known| (known.since, known.number) < (proposed.since, proposed.number))
    }

    fn set_history(&mut self, cluster: usize, name: ShortName, history: Arc<History>) {
        self.histories.get_mut(cluster).map(|all| Arc::make_mut(all).insert(name, history));
    }

    /// Follows another replica that has deleted a record, unless this one has changed it since.
    pub fn forget(&mut self, key: &str, fingerprint: u64) {
        match self.get(key).filter(|own| own.fingerprint() == fingerprint) {
            Some(StateRecord::Alias(alias)) if alias.binding.is_none() => {
                Arc::make_mut(&mut self.bindings).removed.remove(&alias.name);
            }
            Some(StateRecord::Copies { topic, .. }) => {
                drop(Arc::make_mut(&mut self.copies).remove(&topic))
            }
            Some(StateRecord::Start { group, topic, .. }) => {
                Arc::make_mut(&mut self.starts).remove(group, &topic)
            }
            // The deletion may be late, and the client may have asked again since.
            Some(StateRecord::Reset { id, reset }) if reset.is_over() => {
                drop(Arc::make_mut(&mut self.resets).remove(&id))
            }
            _ => {}
        }
    }

    /// Forgets the histories that have been ended, and the aliases that were removed long ago.
    pub fn expire(&mut self, now: u64) {
        let is_ended = |name: &ShortName, history: &History| {
            let record = aliases::record(&self.bindings, name)
                .filter(|record| record.revision > history.revision);
            record.is_some_and(|record| {
                record.binding.is_none_or(|own| {
                    own.first_move().is_none_or(|first| first.revision > history.since)
                })
            })
        };
        for all in self
            .histories
            .iter_mut()
            .filter(|all| all.iter().any(|(name, history)| is_ended(name, history)))
        {
            Arc::make_mut(all).retain(|name, history| !is_ended(name, history));
        }
        // An hour's worth goes together, since each change rebuilds the directories.
        if self.bindings.removed.values().any(|removal| removal.at + KEEP_REMOVED + 3600 <= now) {
            let removed = &mut Arc::make_mut(&mut self.bindings).removed;
            removed.retain(|_, removal| removal.at + KEEP_REMOVED > now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::topics::samples::bindings;

    fn with(revision: u64, pairs: &[(&str, &str)]) -> ReplicatedState {
        ReplicatedState { bindings: bindings(revision, pairs).into(), ..ReplicatedState::default() }
    }

    /// Each hears what the other had, until they agree. Gives the aliases.
    fn agree(mut a: ReplicatedState, mut b: ReplicatedState) -> String {
        for _ in 0..3 {
            let over_the_wire = |from: &ReplicatedState| {
                serde_json::from_str(
                    &serde_json::to_string(&Vec::from_iter(from.records())).unwrap(),
                )
            };
            let (from_a, from_b) = (over_the_wire(&a).unwrap(), over_the_wire(&b).unwrap());
            a.merge(from_b, 0);
            b.merge(from_a, 0);
        }
        assert_eq!(a, b);
        a.bindings.targets().map(|(name, topic)| format!("{name}{topic} ")).collect()
    }

    #[test]
    fn replicas_that_decided_apart_agree() {
        let (mut a, mut b) =
            (with(2, &[("a", "1"), ("c", "3")]), with(2, &[("b", "2"), ("c", "4")]));
        a.activation = a.activation.moved_to(1, false);
        b.activation = b.activation.moved_to(0, true);
        a.ports.insert("dca".into(), PortMap::default().assign(&[1, 52], &BTreeMap::new(), 51));
        b.ports.insert("dca".into(), PortMap::default().assign(&[52], &BTreeMap::new(), 51));
        assert_eq!(agree(a, b), "a1 b2 c4 ");
    }

    #[test]
    fn of_two_names_that_took_one_topic_at_once_the_loser_keeps_its_old_topic() {
        let [mut a, mut b] = [(); 2].map(|()| with(1, &[("a", "1"), ("b", "2")]));
        a.merge(with(2, &[("a", "3")]).records().collect(), 0);
        b.merge(with(2, &[("b", "3")]).records().collect(), 0);
        assert_eq!(agree(a, b), "a1 b3 ");
    }

    #[test]
    fn a_table_of_format_1_adds_and_removes_unless_it_is_stale() {
        let mut state = with(3, &[("a", "1"), ("b", "2")]);
        let table = |version| StateRecord::Bindings(bindings(version, &[("a", "3")]).into());
        state.merge(vec![table(2)], 0);
        assert_eq!(state, with(3, &[("a", "1"), ("b", "2")]));
        state.merge(vec![table(4)], 0);
        assert_eq!(state.bindings.names, bindings(4, &[("a", "3")]).names);
    }
}
