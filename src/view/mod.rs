//! What each range shows of the clusters: its brokers, ids, partitions and rights.
//!
//! This is the one module that asks which kind of range a client is on.

mod range;
mod snapshot;

pub(crate) use range::{IDLE_SUFFIX, RangeView, foresee, purpose};
pub(crate) use snapshot::{ClusterView, Route, RoutingSnapshot, Rules, Versions};
