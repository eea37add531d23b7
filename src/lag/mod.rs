//! What is unread: each group's lag on each cluster, and the records that no group has read.

mod report;
#[cfg(test)]
mod tests;

pub(crate) use report::{CopyLag, GroupOffsets, Log, Reading, TopicLogs, measure};
