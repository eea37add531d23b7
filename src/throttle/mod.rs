//! Quotas: the buckets, each connection's pauses, and the batches that go back to a client before
//! it would time out.

mod backlog;
mod bucket;
mod connection;
mod demand;
mod quota;

pub(crate) use connection::{Payer, Throttle};
pub(crate) use quota::{Direction, QuotaScope, Quotas, Rates};
