//! Hints from connections, until the control plane takes note of them.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use tokio::sync::Notify;

use crate::session::Hint;

/// Each with its cluster. They name what a snapshot holds, or one group for each request.
#[derive(Default)]
pub(crate) struct Hints {
    waiting: Mutex<BTreeSet<(usize, Hint)>>,
    added: Notify,
}

impl Hints {
    pub(super) fn add(&self, cluster: usize, hint: Hint) {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner).insert((cluster, hint));
        self.added.notify_one();
    }

    pub async fn take(&self) -> BTreeSet<(usize, Hint)> {
        self.added.notified().await;
        std::mem::take(&mut self.waiting.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
