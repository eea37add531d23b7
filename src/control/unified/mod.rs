//! Serves the unified range: groups' offsets on both clusters, and the switch by hand.

pub(super) mod groups;
mod offsets;
mod placeholders;
mod switch;
mod upkeep;

use kafka_protocol::ResponseError as E;
pub(super) use offsets::{commit, committed, delete_group, delete_offsets};
pub(super) use placeholders::resolve;
pub(super) use switch::await_readers;
pub(super) use upkeep::run as run_groups;

use super::shared::Control;
use crate::client::{BrokerError, topics};
use crate::topics::Topic;

/// Nothing if the copy stays.
pub(super) async fn delete_copy(control: &Control, cluster: usize, of: &Topic) -> Option<()> {
    let copy =
        control.topic_on(cluster, &of.pair_name).filter(|_| control.is_answering(cluster))?;
    let deleted = topics::delete(&control.side_client(cluster), &copy.cluster).await;
    let is_gone = deleted
        .err()
        .is_none_or(|error| BrokerError::code(&error) == Some(E::UnknownTopicOrPartition));
    is_gone.then(|| super::copies::note_deleted(control, cluster, &[copy]))
}
