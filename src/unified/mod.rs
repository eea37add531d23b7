//! The unified range shows both clusters' copies of a topic as one, with twice the partitions.
//!
//! The two partitions with one real index are *twins*. The twin on the connection's cluster is
//! *near*, and the other is *far*: the bridge reads that one over connections of its own.

mod ends;
mod offsets;
mod placeholder;
mod reader;
mod twin;

pub(crate) use ends::{End, LogEnds};
pub(crate) use offsets::{COPY_SUFFIX, OffsetCopy, merge};
pub(crate) use placeholder::Placeholder;
pub(crate) use reader::SideReader;
pub(crate) use twin::Twin;
