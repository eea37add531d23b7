//! One edit of the aliases: which names change, which of them must wait, and the new bindings.

use std::collections::{BTreeMap, HashMap};

use uuid::Uuid;

use super::moves::{MoveFacts, Plan, UNCONFIRMED};
use super::sources::Sources;
use crate::topics::{
    Binding, Bindings, Catalog, ClusterTopic, Continuity, FirstMove, Mask, Naming, Removal,
    ShortName,
};

/// The leader epoch shown for a name that has shown real ones before. Clients ignore metadata
/// whose epoch went down, and franz-go refuses -1 for good once it has seen a real epoch.
const ABOVE_REAL_EPOCHS: i32 = 1 << 30;

/// A change that waits.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Pending {
    pub name: ShortName,
    pub from: Option<ClusterTopic>,
    pub to: Option<ClusterTopic>,
    /// Nothing if it waits for the name's consumers.
    pub reason: Option<String>,
}

pub(super) struct Edit<'a> {
    bindings: &'a Bindings,
    sources: &'a Sources,
    naming: &'a Naming,
    /// The first cluster's.
    catalog: &'a Catalog,
    /// Each name's new alias target, or nothing to remove the alias.
    changes: BTreeMap<&'a ShortName, Option<&'a ClusterTopic>>,
    /// For the changes that have to do with continuity. The others are plain.
    plans: BTreeMap<&'a ShortName, Plan>,
}

impl<'a> Edit<'a> {
    pub fn new(
        bindings: &'a Bindings,
        sources: &'a Sources,
        naming: &'a Naming,
        catalog: &'a Catalog,
        moves: &MoveFacts,
        is_held_strictly: impl Fn(&str) -> bool,
    ) -> Self {
        let is_change = |(name, topic): &(&ShortName, _)| {
            let is_marked = bindings.names.get(*name).is_some_and(|own| own.continuity.is_some());
            let has_moved = bindings.names.get(*name).and_then(Binding::first_move).is_some();
            // Taking `continuous` off an alias that has moved keeps its history, unless that is forced.
            let changes_mark = sources.wanted(name).is_some_and(|alias| match alias.continuous {
                true => !is_marked && moves.may_mark(),
                false => is_marked && (alias.force || !has_moved),
            });
            bindings.target(name) != *topic || changes_mark
        };
        let wishes =
            sources.edits.iter().map(|name| (name, sources.wanted(name).map(|a| &a.topic)));
        let changes = wishes.filter(is_change).collect();
        let mut edit = Self { bindings, sources, naming, catalog, changes, plans: BTreeMap::new() };
        // A topic has one name, so it is taken from the alias that another replica gave it.
        let heirs = edit.heirs();
        for (name, _) in bindings.targets().filter(|(_, topic)| heirs.contains_key(topic)) {
            edit.changes.entry(name).or_insert(None);
        }
        for (&name, topic) in &edit.changes {
            let (wanted, binding) =
                (sources.wanted(name).filter(|_| topic.is_some()), bindings.names.get(name));
            if wanted.is_some_and(|alias| alias.continuous)
                || binding.is_some_and(|own| own.continuity.is_some())
            {
                // At the first start no client has seen the plain topic.
                let from = edit.from(name).filter(|_| bindings.version > 0);
                edit.plans.insert(
                    name,
                    moves.plan(wanted, binding, from.as_ref(), is_held_strictly(name)),
                );
            }
        }
        edit.protect_segments(moves);
        edit
    }

    /// A group has one offset for a topic, which cannot stand for two names.
    fn protect_segments(&mut self, moves: &MoveFacts) {
        let mut owners = HashMap::<String, &ShortName>::new();
        for (name, binding) in &self.bindings.names {
            let plan = self.plans.get(name);
            let first = binding.first_move().filter(|_| plan != Some(&Plan::Plain));
            let old = first.into_iter().flat_map(|first| moves.topics_of(name, first));
            let left = plan.filter(|plan| **plan == Plan::Move).and_then(|_| self.from(name));
            owners.extend(old.chain(left.as_deref()).map(|topic| (topic.into(), name)));
        }
        for (&name, topic) in &self.changes {
            let Some(topic) = topic.filter(|topic| self.bindings.target(name) != Some(topic))
            else {
                continue;
            };
            if let Some(owner) = owners.get(&**topic).filter(|owner| **owner != name) {
                let why = format!(
                    "{topic} holds records of the continuous alias {owner}; use another topic, or wait until they are gone"
                );
                self.plans.insert(name, Plan::Wait(why));
            }
        }
    }

    /// The names whose consumers would go on in another topic.
    pub fn re_points(&self) -> impl Iterator<Item = &'a ShortName> {
        self.changes.keys().copied().filter(|name| {
            let is_forced =
                self.sources.wanted(name).is_some_and(|alias| alias.force && !alias.continuous);
            !is_forced && self.to(name).is_some_and(|to| Some(to) != self.from(name))
        })
    }

    /// Whether its consumers do not hold it back.
    pub fn is_move(&self, name: &ShortName) -> bool {
        self.plans.get(name).is_some_and(|plan| *plan != Plan::Plain)
    }

    /// The names that cannot change yet for a reason of their own.
    pub fn waiting(&self) -> impl Iterator<Item = &'a ShortName> {
        self.plans
            .iter()
            .filter(|(_, plan)| matches!(plan, Plan::Wait(_) | Plan::MarkFirst))
            .map(|(name, _)| *name)
    }

    /// The topic that the name leads to now.
    pub fn from(&self, name: &str) -> Option<ClusterTopic> {
        self.bindings.target(name).cloned().or_else(|| self.plain(name))
    }

    /// Takes out the held names. Each keeps its topic, so the alias that was to get it waits too.
    pub fn hold(&mut self, mut held: Vec<&'a ShortName>) -> Vec<Pending> {
        let (heirs, mut pending) =
            (if held.is_empty() { HashMap::new() } else { self.heirs() }, Vec::new());
        while let Some(name) = held.pop() {
            let (from, to) = (self.from(name), self.to(name));
            if self.changes.remove(name).is_some() {
                held.extend(from.as_ref().and_then(|topic| heirs.get(topic)));
                let reason = match self.plans.get(name) {
                    Some(Plan::Wait(why)) => Some(why.clone()),
                    Some(Plan::MarkFirst) => Some(UNCONFIRMED.into()),
                    _ => None,
                };
                pending.push(Pending { name: name.clone(), from, to, reason });
            }
        }
        pending.sort_by(|a, b| a.name.cmp(&b.name));
        pending
    }

    /// Nothing if the bindings stay as they are.
    pub fn apply(&self, now: u64) -> Option<Bindings> {
        let is_first_start = self.bindings.version == 0;
        let to_mark = self.plans.iter().filter(|(_, plan)| **plan == Plan::MarkFirst);
        let mut changes = to_mark
            .map(|(name, _)| (*name, self.from(name)))
            .chain(self.changes.iter().map(|(name, topic)| (*name, topic.cloned())))
            .peekable();
        if changes.peek().is_none() && !is_first_start {
            return None;
        }
        let (mut next, revision) = (self.bindings.clone(), self.bindings.version + 1);
        next.version = revision;
        for (name, topic) in changes {
            let shown = self.plain(name).filter(|_| !is_first_start);
            let shown = shown.and_then(|topic| self.catalog.get(&topic));
            let (id, epoch) = match (self.bindings.names.get(name), shown) {
                (Some(binding), _) => (binding.mask.id, binding.mask.epoch),
                (None, Some(entry)) if !entry.id.is_nil() => (entry.id, ABOVE_REAL_EPOCHS),
                (None, shown) => (alias_id(name), shown.map_or(-1, |_| ABOVE_REAL_EPOCHS)),
            };
            let mask = Mask { id, epoch, revision };
            next.bind(
                name.clone(),
                Binding { topic, mask, continuity: self.continuity(name, revision) },
            );
        }
        // A former alias keeps its mask only while it has a plain topic to show it for.
        let unused =
            next.names.iter().filter(|(n, b)| b.topic.is_none() && self.plain(n).is_none());
        for name in Vec::from_iter(unused.map(|(name, _)| name.clone())) {
            next.remove(name, Removal { revision, at: now });
        }
        // A map that was filled in order is half empty, and one that is collected is full.
        if next.names.len() > 2 * self.bindings.names.len() {
            next.names = next.names.into_iter().collect();
        }
        Some(next)
    }

    fn continuity(&self, name: &ShortName, revision: u64) -> Option<Box<Continuity>> {
        let plan = self.plans.get(name).filter(|plan| **plan != Plan::Plain)?;
        let known = self.bindings.names.get(name).and_then(|binding| binding.continuity.clone());
        let mut next = known.unwrap_or(Box::new(Continuity { marked: revision, first_move: None }));
        if *plan == Plan::Move && next.first_move.is_none() {
            next.first_move = self.from(name).map(|from| FirstMove { revision, from });
        }
        Some(next)
    }

    fn heirs(&self) -> HashMap<&'a ClusterTopic, &'a ShortName> {
        self.changes.iter().filter_map(|(name, topic)| Some(((*topic)?, *name))).collect()
    }

    fn to(&self, name: &ShortName) -> Option<ClusterTopic> {
        self.changes.get(name).copied().flatten().cloned().or_else(|| self.plain(name))
    }

    fn plain(&self, name: &str) -> Option<ClusterTopic> {
        self.naming.plain_topic(name).ok().filter(|topic| self.catalog.get(topic).is_some())
    }
}

/// The same on every replica and after every restart.
fn alias_id(name: &str) -> Uuid {
    // Kafka's tools print ids in base64, and take one that starts with a dash for a flag.
    Uuid::from_u128(xxhash_rust::xxh3::xxh3_128(name.as_bytes()) >> 1)
}
