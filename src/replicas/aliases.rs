//! Aliases as one record for each name, so that edits to different names all survive.

use std::collections::HashMap;

use super::record::{AliasRecord, StateRecord};
use crate::topics::{Bindings, Removal, ShortName};

pub(super) fn records(bindings: &Bindings) -> impl Iterator<Item = StateRecord> {
    let names = bindings.names.keys().chain(bindings.removed.keys());
    names.filter_map(|name| record(bindings, name)).map(StateRecord::Alias)
}

pub(super) fn record(bindings: &Bindings, name: &str) -> Option<AliasRecord> {
    if let Some((name, binding)) = bindings.names.get_key_value(name) {
        let (name, revision) = (name.clone(), binding.mask.revision);
        return Some(AliasRecord { name, revision, binding: Some(binding.clone()), removed_at: 0 });
    }
    let (name, Removal { revision, at }) = bindings.removed.get_key_value(name)?;
    Some(AliasRecord { name: name.clone(), revision: *revision, binding: None, removed_at: *at })
}

pub(super) fn set(bindings: &mut Bindings, alias: AliasRecord) {
    match alias.binding {
        Some(binding) => bindings.bind(alias.name, binding),
        None => {
            bindings.remove(alias.name, Removal { revision: alias.revision, at: alias.removed_at })
        }
    }
}

/// For the one record in which format 1 keeps all aliases.
pub(super) fn is_news(table: &Bindings, own: &Bindings) -> bool {
    table.version > own.version || (table.version == own.version && table.names != own.names)
}

pub(super) fn merge_table(own: &mut Bindings, table: &Bindings, now: u64) {
    let changed: Vec<ShortName> = table.differences(own).cloned().collect();
    // Format 1 knows no moves, and must not undo one.
    let has_moved =
        |name: &ShortName| own.names.get(name).is_some_and(|own| own.first_move().is_some());
    for name in Vec::from_iter(changed.into_iter().filter(|name| !has_moved(name))) {
        let known = record(own, &name);
        match record(table, &name) {
            Some(theirs) if known.as_ref().is_none_or(|known| theirs > *known) => set(own, theirs),
            None if known.is_some_and(|known| known.revision < table.version) => {
                own.remove(name, Removal { revision: table.version, at: now });
            }
            _ => {}
        }
    }
    // Format 1 takes a table only if it is the greater.
    own.version = own.version.max(table.version + u64::from(own.names != table.names));
}

/// Two replicas may give one topic two names at once. The newer binding wins. The other name goes
/// back to what it was `before`, or is removed until a replica that knows that says so.
pub(super) fn give_each_topic_one_name(bindings: &mut Bindings, before: &Bindings, now: u64) {
    let rank = |name: &ShortName| (bindings.names[name].mask.revision, name.clone());
    let (mut owners, mut losers) = (HashMap::new(), Vec::new());
    for (name, topic) in bindings.targets() {
        if let Some(other) = owners.insert(topic, name) {
            let (winner, loser) =
                if rank(name) > rank(other) { (name, other) } else { (other, name) };
            owners.insert(topic, winner);
            losers.push(loser);
        }
    }
    let undone = losers.into_iter().map(|name| {
        let revision = rank(name).0 + 1;
        let is_free = before.target(name).is_none_or(|topic| !owners.contains_key(topic));
        let mut binding = before.names.get(name).filter(|_| is_free).cloned();
        binding.iter_mut().for_each(|binding| binding.mask.revision = revision);
        AliasRecord { name: name.clone(), revision, binding, removed_at: now }
    });
    Vec::from_iter(undone).into_iter().for_each(|alias| set(bindings, alias));
}
