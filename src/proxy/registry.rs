//! The open connections: their counts, and a way to tell each that something has changed.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{Context, Poll, Waker};

use crate::routing::Range;

#[derive(Default)]
pub(super) struct ConnectionRegistry(Mutex<Table>);

#[derive(Default)]
struct Table {
    last_id: u64,
    connections: BTreeMap<u64, Arc<OpenConnection>>,
    by_range: [usize; Range::ALL.len()],
    by_address: HashMap<IpAddr, usize>,
}

/// What a connection's task and the rest of the bridge share.
#[derive(Default)]
pub(super) struct OpenConnection {
    pub usage: super::usage::Usage,
    is_woken: AtomicBool,
    waker: OnceLock<Waker>,
    /// The epoch of the snapshot that the connection relays under, if it relays.
    epoch: Mutex<Option<u64>>,
}

impl OpenConnection {
    pub fn epoch(&self) -> MutexGuard<'_, Option<u64>> {
        self.epoch.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ready once for any number of wake-ups. The first caller's task is the one that is woken.
    pub fn poll_wakeup(&self, cx: &mut Context) -> Poll<()> {
        if self.waker.get().is_none() {
            self.waker.get_or_init(|| cx.waker().clone());
            // With the fence in `wake_all`: either that sees the waker, or this sees the flag.
            fence(Ordering::SeqCst);
        }
        if !self.is_woken.load(Ordering::Relaxed) {
            return Poll::Pending;
        }
        self.is_woken.swap(false, Ordering::Acquire);
        Poll::Ready(())
    }
}

impl ConnectionRegistry {
    /// Gives the new connection's id.
    pub fn add(&self, connection: Arc<OpenConnection>) -> u64 {
        let mut table = self.table();
        table.last_id += 1;
        let id = table.last_id;
        table.connections.insert(id, connection);
        id
    }

    pub fn add_range(&self, range: Range) {
        self.table().by_range[range as usize] += 1;
    }

    /// Gives the number of connections from the address, with this one.
    pub fn add_address(&self, address: IpAddr) -> usize {
        *self.table().by_address.entry(address).and_modify(|count| *count += 1).or_insert(1)
    }

    pub fn remove(&self, id: u64, range: Option<Range>, address: Option<IpAddr>) {
        let mut table = self.table();
        table.connections.remove(&id);
        range.into_iter().for_each(|range| table.by_range[range as usize] -= 1);
        if let Some(Entry::Occupied(mut count)) = address.map(|ip| table.by_address.entry(ip)) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }

    pub fn by_range(&self) -> [usize; Range::ALL.len()] {
        self.table().by_range
    }

    pub fn count(&self) -> usize {
        self.table().connections.len()
    }

    /// What every connection has reached, up to `latest`.
    pub fn oldest_epoch(&self, latest: u64) -> u64 {
        self.table().connections.values().filter_map(|open| *open.epoch()).fold(latest, u64::min)
    }

    pub fn all(&self) -> Vec<Arc<OpenConnection>> {
        self.table().connections.values().cloned().collect()
    }

    pub fn wake_all(&self) {
        for connection in self.all() {
            connection.is_woken.store(true, Ordering::SeqCst);
            fence(Ordering::SeqCst);
            connection.waker.get().into_iter().for_each(Waker::wake_by_ref);
        }
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
