//! The aliases that this replica's file and instance ask for, and which of them are its own edits.
//!
//! A replica acts on changes to its sources only. One whose file is older undoes nothing.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::topics::{Alias, AliasSource, Bindings, ClusterTopic, ShortName};

/// One poll of the instance.
#[derive(Default)]
pub(crate) struct InstanceAliases {
    pub usable: Vec<Alias>,
    /// Names that cannot be used, each with the reason.
    pub set_aside: BTreeMap<ShortName, String>,
}

/// What the sources ask for, where another replica's edit is in force. Nothing is "no alias".
pub(crate) type Overridden = BTreeMap<ShortName, Option<ClusterTopic>>;

#[derive(Default)]
pub(crate) struct Sources {
    /// By name. Nothing until the source has been read.
    file: Option<Vec<Alias>>,
    instance: Option<Vec<Alias>>,
    /// Whether `instance` is only what the bindings suggest.
    instance_is_assumed: bool,
    /// Whether `instance` holds an alias that the file's overrules.
    overruled: HashSet<ShortName>,
    pub set_aside: BTreeMap<ShortName, String>,
    /// The names whose change is not in force yet.
    pub(super) edits: BTreeSet<ShortName>,
}

impl Sources {
    pub(super) fn has_file(&self) -> bool {
        self.file.is_some()
    }

    pub fn has_empty_file(&self) -> bool {
        self.file.as_ref().is_some_and(Vec::is_empty)
    }

    pub fn set_file(&mut self, mut aliases: Vec<Alias>) {
        aliases.sort_unstable_by(|a, b| a.name.cmp(&b.name));

        for alias in &mut aliases {
            // The bindings hold the old text, so this keeps each name in memory once.
            alias.name = find(&self.file, &alias.name).unwrap_or(alias).name.clone();
        }
        let old = self.file.replace(aliases).unwrap_or_default();
        self.edits.extend(differences(&old, self.file.as_deref().unwrap_or_default()));
        self.resolve_conflicts();
    }

    /// A name that is set aside keeps the topic that it had, so that its clients go on.
    pub fn set_instance(&mut self, polled: InstanceAliases, bindings: &Bindings) {
        let InstanceAliases { mut usable, mut set_aside } = polled;
        let old = self.of_instance(bindings);
        let kept: Vec<_> =
            old.iter().filter(|a| set_aside.contains_key(&a.name)).cloned().collect();
        let taken: BTreeMap<_, _> = kept.iter().map(|alias| (&alias.topic, &alias.name)).collect();
        usable.retain(|Alias { name, topic, .. }| {
            let Some(other) = taken.get(topic) else { return true };
            set_aside.insert(
                name.clone(),
                format!("{topic} still belongs to {other}, which is set aside"),
            );
            false
        });
        usable.extend(kept);
        usable.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let changed: Vec<_> = differences(&old, &usable).collect();
        self.edits.extend(changed.into_iter().filter(|name| find(&self.file, name).is_none()));
        (self.instance, self.instance_is_assumed, self.set_aside) =
            (Some(usable), false, set_aside);
        self.resolve_conflicts();
    }

    /// The instance's last good aliases. Until it has answered, they are those in force that the
    /// file does not explain.
    pub fn of_instance(&self, bindings: &Bindings) -> Vec<Alias> {
        self.instance.clone().filter(|_| !self.instance_is_assumed).unwrap_or_else(|| {
            let others = bindings.targets().filter(|(name, _)| find(&self.file, name).is_none());
            let alias = |(name, topic): (&ShortName, &ClusterTopic)| Alias {
                name: name.clone(),
                topic: topic.clone(),
                force: false,
                continuous: bindings.names[name].continuity.is_some(),
                source: AliasSource::Instance,
            };
            others.map(alias).collect()
        })
    }

    /// Keeps the aliases in force that may be the instance's, until it has answered.
    pub(super) fn assume_instance(&mut self, bindings: &Bindings) {
        if self.instance.is_none() || self.instance_is_assumed {
            (self.instance, self.instance_is_assumed) = (Some(self.of_instance(bindings)), true);
            self.resolve_conflicts();
        }
    }

    pub fn wanted(&self, name: &str) -> Option<&Alias> {
        let from_instance =
            || find(&self.instance, name).filter(|_| !self.overruled.contains(name));
        find(&self.file, name).or_else(from_instance)
    }

    pub fn all_wanted(&self) -> impl Iterator<Item = &Alias> {
        let instance = self.instance.iter().flatten();
        self.file.iter().flatten().chain(instance.filter(|a| !self.overruled.contains(&a.name)))
    }

    /// The names for which the sources ask for something other than `bindings` has.
    pub(super) fn unlike<'a>(
        &'a self,
        bindings: &'a Bindings,
    ) -> impl Iterator<Item = &'a ShortName> {
        let changed = self.all_wanted().filter(|a| bindings.target(&a.name) != Some(&a.topic));
        let others = bindings.targets().filter(|(name, _)| self.wanted(name).is_none());
        changed.map(|alias| &alias.name).chain(others.map(|(name, _)| name))
    }

    /// The file wins a conflict over a name or a topic.
    fn resolve_conflicts(&mut self) {
        let Some(instance) = self.instance.as_ref().filter(|all| !all.is_empty()) else {
            return self.overruled.clear();
        };
        let topics: HashSet<_> = self.file.iter().flatten().map(|alias| &alias.topic).collect();
        let loses = |a: &&Alias| topics.contains(&a.topic) || find(&self.file, &a.name).is_some();
        let overruled = instance.iter().filter(loses).map(|alias| alias.name.clone()).collect();
        let before = std::mem::replace(&mut self.overruled, overruled);
        let changed = before.symmetric_difference(&self.overruled);
        self.edits.extend(changed.filter(|name| find(&self.file, name).is_none()).cloned());
    }
}

fn find<'a>(aliases: &'a Option<Vec<Alias>>, name: &str) -> Option<&'a Alias> {
    search(aliases.as_deref()?, name)
}

fn search<'a>(sorted: &'a [Alias], name: &str) -> Option<&'a Alias> {
    sorted.binary_search_by(|alias| (*alias.name).cmp(name)).ok().map(|index| &sorted[index])
}

fn differences<'a>(old: &'a [Alias], new: &'a [Alias]) -> impl Iterator<Item = ShortName> {
    let changed = new.iter().filter(|alias| search(old, &alias.name) != Some(alias));
    let gone = old.iter().filter(|alias| search(new, &alias.name).is_none());
    changed.chain(gone).map(|alias| alias.name.clone())
}
