//! The bridge's own Kafka requests. They use the data path's dialler and login, so that probes
//! test what clients will get.

mod cluster;
mod commits;
pub(crate) mod configs;
mod group_changes;
pub(crate) mod groups;
mod log;
pub(crate) mod partitions;
mod pool;
pub(crate) mod requests;
pub(crate) mod topics;

pub(crate) use cluster::{BrokerError, ClusterClient, check, is_passing};
pub(crate) use commits::all_commits;
pub(crate) use log::PartitionLog;
pub(crate) use pool::Pool;
