//! The one budget that frames in flight draw on.
//!
//! | Part of the budget | For |
//! |---|---|
//! | 7/16 | requests |
//! | 7/16 | responses |
//! | 1/8 | spare buffers |
//!
//! Requests and responses have a budget each, since a request is let go only when its response has
//! found room.

mod direction;

mod queue;

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::MmapMut;

pub(super) use self::direction::{Claim, DirectionBudget, Lease};
use crate::net::buffers::{LEAD, OWN_RESPONSES, Pool};

pub(super) struct Budget {
    pub total: usize,
    pub requests: Arc<DirectionBudget>,
    pub responses: Arc<DirectionBudget>,
    pool: Arc<Pool>,
}

impl Budget {
    pub fn new(total: usize) -> Self {
        let pool = Arc::new(Pool::new(total / 8));
        let budget = || Arc::new(DirectionBudget::new(total, pool.clone()));
        Self { total, requests: budget(), responses: budget(), pool }
    }

    pub fn held(&self) -> usize {
        self.requests.used() + self.responses.used() + self.pool.held()
    }

    pub fn is_overdrawn(&self) -> bool {
        self.requests.is_overdrawn() || self.responses.is_overdrawn()
    }

    /// Whether some frame is waiting for memory.
    pub fn is_short(&self) -> bool {
        self.requests.is_short() || self.responses.is_short()
    }

    /// Gives the system the spare buffers that nobody has used since the last call.
    pub fn trim(&self) {
        self.pool.trim();
        OWN_RESPONSES.trim();
    }
}

/// Leased memory to read into. Dropping it returns the memory and the lease.
pub(super) struct Buffer {
    /// Nothing only while it is dropped.
    block: Option<MmapMut>,
    pub filled: usize,
    lease: Lease,
    /// The size of all live buffers of the same reader.
    tally: Arc<AtomicUsize>,
}

impl Buffer {
    pub fn new(lease: Lease, tally: Arc<AtomicUsize>) -> io::Result<Self> {
        let block = Some(lease.budget.pool.take(lease.bytes())?);
        tally.fetch_add(lease.bytes(), Relaxed);
        Ok(Self { block, filled: 0, lease, tally })
    }

    pub fn capacity(&self) -> usize {
        self.lease.bytes() - LEAD
    }

    /// The room between what is filled and `end`.
    pub fn room(&mut self, end: usize) -> &mut [u8] {
        self.block.as_mut().map_or(&mut [], |block| &mut block[LEAD..][self.filled..end])
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self.block.as_ref().map_or(&[], |block| &block[LEAD..][..self.filled])
    }
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        self.block.as_mut().map_or(&mut [], |block| &mut block[LEAD..][..self.filled])
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.tally.fetch_sub(self.lease.bytes(), Relaxed);
        if let Some(block) = self.block.take() {
            self.lease.budget.pool.put(block);
        }
    }
}
