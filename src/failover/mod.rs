//! A pair of clusters: which one is active, which topics have copies on both, and where a group
//! starts on a copy that it has not read.

mod copies;
mod probe;
mod resets;
mod starts;
mod switch;

pub(crate) use copies::{
    ConfigChanges, Copies, CopyAction, CopyFault, CopyRecord, CopySpec, CopyTopics, PairFacts,
    is_copied, is_essential,
};
pub(crate) use probe::{FailedWrite, WriteProbe};
pub(crate) use resets::{PendingReset, ResetAnswers, ResetKey, ResetSign, ResetTracker, Resets};
pub(crate) use starts::{DELIVERY_TIME, GroupKey, GroupStart, GroupStarts, StartOffsets};
pub(crate) use switch::{Activation, Failover, Health};
