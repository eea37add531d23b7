//! What replicas agree on through the state topic, and what they know of each other.
//!
//! Each record carries a version, and of two values for a key the greater wins. So replicas that
//! have read the same records agree, in whichever order they read them, and none has to lead.

mod aliases;
mod barrier;
mod mirror;
mod peers;
mod record;
mod state;

pub(crate) use barrier::{Barrier, Ticket, Unsettled};
pub(crate) use mirror::{Change, Outbox, TopicMirror, Write};
pub(crate) use peers::Peers;
pub(crate) use state::ReplicatedState;
