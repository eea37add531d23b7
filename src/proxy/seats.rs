//! The register of open connections: their caps, and a way to tell each that something changed.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{Context, Poll, Waker};

use super::ending::Ending;
use super::hub::Hub;
use crate::routing::Range;

#[derive(Default)]
pub(super) struct Seats(Mutex<Register>);

#[derive(Default)]
struct Register {
    last_id: u64,
    nudges: HashMap<u64, Arc<Nudge>>,
    by_range: [usize; 3],
    by_address: HashMap<IpAddr, usize>,
}

#[derive(Default)]
struct Nudge {
    pending: AtomicBool,
    waker: OnceLock<Waker>,
    /// The epoch of the snapshot that the connection relays under, if it relays.
    epoch: Mutex<Option<u64>>,
}

impl Nudge {
    fn epoch(&self) -> MutexGuard<'_, Option<u64>> {
        self.epoch.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Seats {
    pub fn by_range(&self) -> [usize; 3] {
        self.register().by_range
    }

    pub fn taken(&self) -> usize {
        self.register().nudges.len()
    }

    /// What every connection has reached, up to `latest`.
    pub fn oldest_epoch(&self, latest: u64) -> u64 {
        self.register().nudges.values().filter_map(|nudge| *nudge.epoch()).fold(latest, u64::min)
    }

    pub fn nudge_all(&self) {
        let nudges: Vec<_> = self.register().nudges.values().cloned().collect();
        for nudge in nudges {
            nudge.pending.store(true, Ordering::SeqCst);
            fence(Ordering::SeqCst);
            nudge.waker.get().into_iter().for_each(Waker::wake_by_ref);
        }
    }

    fn register(&self) -> MutexGuard<'_, Register> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One connection's entry. Dropping it counts the connection as closed.
pub(super) struct Seat {
    pub hub: Arc<Hub>,
    pub id: u64,
    pub range: Range,
    /// The label under which the close is counted.
    pub reason: &'static str,
    address: Option<IpAddr>,
    nudge: Arc<Nudge>,
}

impl Seat {
    pub fn take(hub: Arc<Hub>, range: Range) -> Self {
        let nudge = Arc::<Nudge>::default();
        let mut register = hub.seats.register();
        register.last_id += 1;
        let id = register.last_id;
        register.nudges.insert(id, nudge.clone());
        register.by_range[range as usize] += 1;
        drop(register);
        hub.metrics.connection_opened(range);
        Self { hub, id, range, reason: "internal_error", address: None, nudge }
    }

    /// Counts the connection against its address, unless that has been done.
    pub fn count_address(&mut self, address: IpAddr, cap: usize) -> Result<(), Ending> {
        if self.address.is_some() {
            return Ok(());
        }
        let address = *self.address.insert(address.to_canonical());
        let mut register = self.hub.seats.register();
        let count = register.by_address.entry(address).or_default();
        *count += 1;
        if *count > cap { Err(Ending::TooManyFromAddress(cap)) } else { Ok(()) }
    }

    pub fn set_epoch(&self, epoch: Option<u64>) {
        *self.nudge.epoch() = epoch;
    }

    /// Ready once for any number of nudges. The first caller's task is the one that is woken.
    pub fn poll_nudge(&self, cx: &mut Context) -> Poll<()> {
        if self.nudge.waker.get().is_none() {
            self.nudge.waker.get_or_init(|| cx.waker().clone());
            // With the fence in `nudge_all`: either that sees the waker, or this sees the flag.
            fence(Ordering::SeqCst);
        }
        if !self.nudge.pending.load(Ordering::Relaxed) {
            return Poll::Pending;
        }
        self.nudge.pending.swap(false, Ordering::Acquire);
        Poll::Ready(())
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.hub.metrics.connection_closed(self.range, self.reason);
        let mut register = self.hub.seats.register();
        register.nudges.remove(&self.id);
        register.by_range[self.range as usize] -= 1;
        if let Some(Entry::Occupied(mut count)) =
            self.address.map(|ip| register.by_address.entry(ip))
        {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}
