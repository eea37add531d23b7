//! Spare buffers.
//!
//! Each is a mapping of its own, so that dropping it shrinks the process. Memory freed to the
//! allocator may stay resident for good.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use memmap2::MmapMut;

pub(super) struct Pool {
    capacity: usize,
    lists: Mutex<FreeLists>,
}

#[derive(Default)]
struct FreeLists {
    by_size: BTreeMap<usize, FreeList>,
    held: usize,
}

/// A stack, since the buffer used last is the likeliest to be in the CPU's cache.
#[derive(Default)]
struct FreeList {
    blocks: Vec<MmapMut>,
    /// How many at the bottom nobody has taken since the last trim.
    untouched: usize,
}

impl Pool {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, lists: Mutex::default() }
    }

    pub fn take(&self, size: usize) -> io::Result<MmapMut> {
        let mut lists = self.lists();
        if let Some(list) = lists.by_size.get_mut(&size)
            && let Some(block) = list.blocks.pop()
        {
            list.untouched = list.untouched.min(list.blocks.len());
            lists.held -= size;
            return Ok(block);
        }
        drop(lists);
        MmapMut::map_anon(size)
    }

    pub fn put(&self, block: MmapMut) {
        let mut lists = self.lists();
        if lists.held + block.len() <= self.capacity {
            lists.held += block.len();
            lists.by_size.entry(block.len()).or_default().blocks.push(block);
        }
    }

    pub fn trim(&self) {
        let mut unused = Vec::new();
        let mut lists = self.lists();
        for list in lists.by_size.values_mut() {
            unused.extend(list.blocks.drain(..list.untouched));
            list.untouched = list.blocks.len();
        }
        lists.held -= unused.iter().map(|block| block.len()).sum::<usize>();
        // Unmapping is slow, and needs no lock.
        drop(lists);
    }

    pub fn held(&self) -> usize {
        self.lists().held
    }

    fn lists(&self) -> MutexGuard<'_, FreeLists> {
        self.lists.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_what_is_in_use_up_to_its_capacity() {
        let pool = Pool::new(3 * 4096);
        let blocks: Vec<_> = (0..5).map(|_| pool.take(4096).unwrap()).collect();
        blocks.into_iter().for_each(|block| pool.put(block));
        assert_eq!(pool.held(), 3 * 4096);

        pool.trim();
        pool.put(pool.take(4096).unwrap());
        pool.trim();
        assert_eq!(pool.held(), 4096);
        pool.trim();
        assert_eq!(pool.held(), 0);
    }
}
