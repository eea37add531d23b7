//! Keeps drills from all running at once.
//!
//! A drill's producers and brokers use the processor for as long as it lasts, so each slows the others
//! down. With many at once, brokers stall for longer than a lease or `failover.after`.

use std::sync::{Condvar, Mutex};

const AT_ONCE: usize = 3;

static RUNNING: Mutex<usize> = Mutex::new(0);
static ENDED: Condvar = Condvar::new();

/// A drill takes it before it starts anything, and keeps it to its end.
#[must_use]
pub struct Turn(());

impl Turn {
    pub fn take() -> Self {
        *ENDED.wait_while(RUNNING.lock().unwrap(), |running| *running >= AT_ONCE).unwrap() += 1;
        Self(())
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *RUNNING.lock().unwrap() -= 1;
        ENDED.notify_one();
    }
}
