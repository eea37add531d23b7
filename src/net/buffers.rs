//! Spare buffers.
//!
//! Each is a mapping of its own, so that dropping it shrinks the process. Memory freed to the
//! allocator may stay resident for good.

use std::collections::BTreeMap;
use std::io;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use memmap2::MmapMut;

/// Unused bytes at the start of a buffer. Socket buffers start on a page, and a longer name moves
/// records a few bytes on. On AMD Zen, a copy to just after its source's place in a page is slow.
pub(crate) const LEAD: usize = 2048;

/// For the large responses to the bridge's own requests, which are mostly side reads.
pub(crate) static OWN_RESPONSES: LazyLock<Pool> = LazyLock::new(|| Pool::new(16 << 20));

/// The buffer that a frame of `len` bytes needs: one of four sizes to each doubling.
pub(crate) fn size_for(len: usize) -> usize {
    let len = LEAD + len;
    len.next_multiple_of((len.next_power_of_two() / 8).max(4096))
}

/// A buffer of [`OWN_RESPONSES`], which goes back when it is dropped.
pub(super) struct OwnResponse {
    /// Nothing only while it is dropped.
    block: Option<MmapMut>,
    len: usize,
}

impl OwnResponse {
    pub fn new(len: usize) -> io::Result<Self> {
        Ok(Self { block: Some(OWN_RESPONSES.take(size_for(len))?), len })
    }

    pub fn room(&mut self) -> &mut [u8] {
        self.block.as_mut().map_or(&mut [], |block| &mut block[LEAD..][..self.len])
    }
}

impl AsRef<[u8]> for OwnResponse {
    fn as_ref(&self) -> &[u8] {
        self.block.as_ref().map_or(&[], |block| &block[LEAD..][..self.len])
    }
}

impl Drop for OwnResponse {
    fn drop(&mut self) {
        self.block.take().into_iter().for_each(|block| OWN_RESPONSES.put(block));
    }
}

pub(crate) struct Pool {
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
