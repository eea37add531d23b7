//! What the control plane knows, and the snapshot that follows from it. It has no sockets, files or
//! clock: it hands what the tasks learn to the owners of each rule.

mod cluster;
mod machine;
mod snapshot;
mod stored;

pub(crate) use cluster::{ClusterState, OldTopic};
pub(crate) use machine::{ControlState, Reload};
pub(crate) use stored::Stored;
