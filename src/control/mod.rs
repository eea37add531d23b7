//! The control plane: everything that changes what connections see.
//!
//! Each folder but `state` is a task that talks to the clusters or the disk. They put what they
//! learn into the one [`state::ControlState`], through [`Control::update`].

mod aliases;
mod bridge;
mod catalog;
mod copies;
mod health;
mod lag;
mod lookups;
mod moves;
pub(crate) mod operator;
mod reload;
mod replicas;
pub(crate) mod report;
mod shared;
mod side;
mod starts;
pub(crate) mod state;
mod store;
mod unified;
mod worker;

pub(crate) use bridge::Bridge;
#[cfg(test)]
pub(crate) use bridge::cluster_tasks;
pub(crate) use lag::LagReport;
pub(crate) use reload::reload;
pub(crate) use replicas::check_state_topic;
pub(crate) use report::status::{AliasRow, ClusterStatus, Status, TopicRow, Warning};
pub(crate) use shared::Control;
