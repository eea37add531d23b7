//! Makes a pair's failover copies, and keeps them like their originals.

mod actions;
mod changes;
mod task;

pub(super) use actions::even_out;
pub(super) use changes::{note_altered, note_created, note_deleted, note_grown};
pub(super) use task::{read_configs, run, visible_pair_names};
