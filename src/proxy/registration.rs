//! One connection's entry in the registry. Dropping it counts the connection as closed.

use std::future::poll_fn;
use std::net::IpAddr;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::client_log::ClientInfo;
use super::close_reason::CloseReason;
use super::registry::OpenConnection;
use super::shared::ProxyShared;
use crate::routing::Range;

pub(super) struct Registration {
    pub proxy: Arc<ProxyShared>,
    pub id: u64,
    /// The label under which the close is counted.
    pub reason: &'static str,
    /// Whether the client came through `[listen.sni]`.
    pub came_by_name: bool,
    /// Nothing until such a client has given a name.
    range: Option<Range>,
    address: Option<IpAddr>,
    open: Arc<OpenConnection>,
}

impl Registration {
    pub fn new(proxy: Arc<ProxyShared>, range: Option<Range>) -> Self {
        let open = Arc::<OpenConnection>::default();
        let id = proxy.connections.add(open.clone());
        let (reason, came_by_name) = ("internal_error", range.is_none());
        let mut own = Self { proxy, id, reason, came_by_name, range: None, address: None, open };
        range.into_iter().for_each(|range| own.enter(range));
        own
    }

    pub fn enter(&mut self, range: Range) {
        self.range = Some(range);
        self.proxy.connections.add_range(range);
        self.proxy.metrics.connection_opened(range.name());
    }

    /// Only for a client that has been admitted.
    pub fn range(&self) -> Range {
        self.range.unwrap_or(Range::Producer)
    }

    /// The range's name, or `sni` while there is none.
    pub fn entrance(&self) -> &'static str {
        self.range.map_or("sni", Range::name)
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

    pub fn usage(&self) -> &super::usage::Usage {
        &self.open.usage
    }

    /// Counts and logs the reason for which the connection ends.
    pub fn report_close(&self, who: ClientInfo, cause: &CloseReason) {
        if cause.is_refusal() || cause.refused_by_acceptor().is_some() {
            self.proxy.metrics.refused(cause.label(), 1);
        }
        self.proxy.log.closed(who, cause);
    }

    pub fn set_epoch(&self, epoch: Option<u64>) {
        *self.open.epoch() = epoch;
    }

    /// Ready when there is a new snapshot, or the bridge is stopping.
    pub fn poll_wakeup(&self, cx: &mut Context) -> Poll<()> {
        self.open.poll_wakeup(cx)
    }

    /// Waits for a condition that changes only with a wake-up.
    pub async fn until(&self, condition: impl Fn() -> bool) {
        while !condition() {
            poll_fn(|cx| self.poll_wakeup(cx)).await;
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if self.range.is_none() {
            self.proxy.metrics.connection_opened(self.entrance());
        }
        self.proxy.metrics.connection_closed(self.entrance(), self.reason);
        self.proxy.connections.remove(self.id, self.range, self.address);
    }
}
