//! Idempotent producers on names that can change logs: the producer ids that brokers see, and the
//! order of the first batches under each.

mod guard;
mod mapped_id;
mod table;

pub(crate) use guard::{
    Admission, Answer, BatchSequence, FirstBatchGuard, Outcome, PartitionKey, ProducerState,
    SentBatch,
};
pub(crate) use mapped_id::MappedId;
pub(crate) use table::ProducerTable;
