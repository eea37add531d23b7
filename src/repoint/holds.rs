//! Which names this replica's clients have a position in.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::topics::{NameSet, ShortName};

/// How long a hold outlasts its connection: a consumer keeps its position while it reconnects.
pub(crate) const HOLD: Duration = Duration::from_secs(30);
/// Further clients of a name share an entry.
const MOST_CLIENTS: usize = 8;
const LONGEST_CLIENT_ID: usize = 100;

/// A connection keeps this for as long as it has a position in the name.
#[derive(Clone)]
pub(crate) struct Hold(Arc<ShortName>);

struct Entry {
    hold: Hold,
    client_id: String,
    /// How long it lasts once no connection keeps it.
    grace: Duration,
    /// When it was first seen with no connection.
    released: Option<Instant>,
}

impl Entry {
    fn is_kept(&self) -> bool {
        Arc::strong_count(&self.hold.0) > 1
    }
}

/// Holds only names that were in a catalog, which bounds it.
#[derive(Default)]
pub(crate) struct Holds(Mutex<Table>);

#[derive(Default)]
struct Table {
    names: BTreeMap<ShortName, Vec<Entry>>,
    /// Whether a name has come or gone since the last sweep.
    has_changed: bool,
}

impl Holds {
    pub fn take(&self, name: &str, client_id: &str, grace: Duration) -> Hold {
        let client_id = &client_id[..client_id.floor_char_boundary(LONGEST_CLIENT_ID)];
        let (mut table, name) = (self.table(), ShortName::from(name));
        table.has_changed |= !table.names.contains_key(&name);
        let entries = table.names.entry(name.clone()).or_default();
        let own = entries.iter().position(|e| e.client_id == client_id && e.grace == grace);
        let index = own.unwrap_or(entries.len().min(MOST_CLIENTS - 1));
        if index == entries.len() {
            let hold = Hold(Arc::new(name));
            entries.push(Entry { hold, client_id: client_id.into(), grace, released: None });
        }
        let entry = &mut entries[index];
        (entry.grace, entry.released) = (entry.grace.max(grace), None);
        entry.hold.clone()
    }

    /// Ends a hold with no grace, unless another connection shares it.
    pub fn give_up(&self, hold: Hold) {
        let mut table = self.table();
        let mut entries = table.names.get_mut(&*hold.0).into_iter().flatten();
        if let Some(entry) = entries.find(|entry| Arc::ptr_eq(&entry.hold.0, &hold.0))
            && Arc::strong_count(&hold.0) == 2
        {
            entry.grace = Duration::ZERO;
        }
    }

    /// Drops the holds whose grace is over. Gives the names that are left, if they have changed.
    pub fn sweep(&self, now: Instant) -> Option<NameSet> {
        let mut table = self.table();
        let count = table.names.len();
        table.names.retain(|_, entries| {
            entries.retain_mut(|e| e.is_kept() || now < *e.released.get_or_insert(now) + e.grace);
            !entries.is_empty()
        });
        let has_changed = std::mem::take(&mut table.has_changed) || count != table.names.len();
        has_changed.then(|| NameSet(table.names.keys().cloned().collect()))
    }

    /// The client ids that hold a name.
    pub fn clients(&self, name: &str) -> Vec<String> {
        let table = self.table();
        let entries = [name, NameSet::ALL].into_iter().filter_map(|name| table.names.get(name));
        let mut clients: Vec<_> = entries.flatten().map(|e| e.client_id.clone()).collect();
        clients.sort();
        clients.dedup();
        clients
    }

    /// Whether an open connection holds this very name.
    pub fn is_in_use(&self, name: &str) -> bool {
        self.table().names.get(name).is_some_and(|entries| entries.iter().any(Entry::is_kept))
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hold_lasts_while_its_connection_is_open_and_for_its_grace_afterwards() {
        let (holds, start) = (Holds::default(), Instant::now());
        let (reader, member) = (holds.take("a", "app", HOLD), holds.take("b", "app", 3 * HOLD));
        assert_eq!(holds.sweep(start).unwrap().0.len(), 2);
        assert_eq!(holds.sweep(start + 10 * HOLD), None, "silence ends no hold");
        drop((reader, member));
        let left = [11, 12, 13, 14].map(|n| holds.sweep(start + n * HOLD).map(|all| all.0.len()));
        assert_eq!(left, [None, Some(1), None, Some(0)]);
    }
}
