//! What is kept of a request about offsets until its response comes.

use std::sync::Arc;

use kafka_protocol::protocol::StrBytes;

use crate::repoint::commits::Commit;
use crate::topics::Topic;
use crate::unified::Twin;

/// A commit as the client sent it.
#[derive(Clone, Default)]
pub(in crate::session::rewrite) struct Commits {
    /// As on the cluster.
    pub group: String,
    pub generation: i32,
    pub offsets: Vec<(Arc<Topic>, Twin, Commit)>,
}

impl Commits {
    pub fn held(&self) -> usize {
        self.offsets.iter().map(|(.., commit)| 64 + commit.metadata.len()).sum()
    }
}

/// A group as the cluster names it, and the twins that are asked for. Nothing stands for all.
pub(in crate::session::rewrite) type Asked = (StrBytes, Option<Vec<(Arc<Topic>, Twin)>>);
