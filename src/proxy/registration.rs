//! One connection's entry in the registry. Dropping it counts the connection as closed.

use std::net::IpAddr;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::close_reason::CloseReason;
use super::registry::OpenConnection;
use super::shared::ProxyShared;
use crate::routing::Range;

pub(super) struct Registration {
    pub proxy: Arc<ProxyShared>,
    pub id: u64,
    pub range: Range,
    /// The label under which the close is counted.
    pub reason: &'static str,
    address: Option<IpAddr>,
    open: Arc<OpenConnection>,
}

impl Registration {
    pub fn new(proxy: Arc<ProxyShared>, range: Range) -> Self {
        let open = Arc::<OpenConnection>::default();
        let id = proxy.connections.add(range, open.clone());
        proxy.metrics.connection_opened(range);
        Self { proxy, id, range, reason: "internal_error", address: None, open }
    }

    /// Counts the connection against its address, unless that has been done.
    pub fn count_address(&mut self, address: IpAddr, cap: usize) -> Result<(), CloseReason> {
        if self.address.is_some() {
            return Ok(());
        }
        let count =
            self.proxy.connections.add_address(*self.address.insert(address.to_canonical()));
        if count > cap { Err(CloseReason::TooManyFromAddress(cap)) } else { Ok(()) }
    }

    pub fn set_epoch(&self, epoch: Option<u64>) {
        *self.open.epoch() = epoch;
    }

    /// Ready when there is a new snapshot, or the bridge is stopping.
    pub fn poll_wakeup(&self, cx: &mut Context) -> Poll<()> {
        self.open.poll_wakeup(cx)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.proxy.metrics.connection_closed(self.range, self.reason);
        self.proxy.connections.remove(self.id, self.range, self.address);
    }
}
