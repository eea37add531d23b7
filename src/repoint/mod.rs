//! Moves the aliases in force towards those that the file and the instance ask for.
//!
//! A running consumer would carry its position into a re-pointed name's new topic, and skip records.
//! So a re-point waits while any replica has a [`holds`] entry for the name. Before it is applied,
//! the name is *sealed*: no connection may begin to hold it, and every replica confirms that.

pub(crate) mod commits;
mod edit;
mod holds;
mod lease;
mod members;
mod moves;
mod repointer;
mod sources;

pub(crate) use holds::{HOLD, Hold, Holds};
pub(crate) use lease::{LEASE, Leases};
pub(crate) use members::Memberships;
pub(crate) use moves::{ClusterFacts, ENDING_HISTORY, MoveFacts, strict_hold};
pub(crate) use repointer::{Repointer, Surroundings};
pub(crate) use sources::{InstanceAliases, Overridden};
