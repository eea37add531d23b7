//! What each range shows of the clusters: its brokers, ids, partitions and rights.
//!
//! This is the one module that asks which kind of range a client is on.

mod range_roles;
mod snapshot;

pub(crate) use range_roles::{IDLE_SUFFIX, RangeView, foresee, purpose};
pub(crate) use snapshot::{ClusterView, Route, RoutingSnapshot, Rules, Versions};
