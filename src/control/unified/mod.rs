//! Serves the unified range: groups' offsets on both clusters, and the switch by hand.

mod groups;
mod offsets;
mod placeholders;
mod switch;

use kafka_protocol::ResponseError as E;

pub(super) use groups::{Groups, run as run_groups};
pub(super) use offsets::{commit, committed, delete_group, delete_offsets};
pub(super) use placeholders::resolve;
pub(super) use switch::await_readers;

use super::shared::Control;
use super::side::{is_answering, topic_on};
use crate::client::{BrokerError, topics};
use crate::topics::Topic;

/// Nothing if the copy stays.
pub(super) async fn delete_copy(control: &Control, cluster: usize, of: &Topic) -> Option<()> {
    let copy =
        topic_on(control, cluster, &of.pair_name).filter(|_| is_answering(control, cluster))?;
    let deleted = topics::delete(&control.side_client(cluster), &copy.cluster).await;
    let is_gone = deleted
        .err()
        .is_none_or(|error| BrokerError::code(&error) == Some(E::UnknownTopicOrPartition));
    is_gone.then(|| super::copies::note_deleted(control, cluster, &[copy]))
}
