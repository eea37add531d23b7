//! Serves the unified range's far twins: side reads, groups' offsets, and the switch by hand.

mod groups;
mod offsets;
mod reads;
mod switch;

use kafka_protocol::ResponseError as E;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
pub(super) use groups::{Groups, run as run_groups};
pub(super) use offsets::{delete_group, delete_offsets};
pub(super) use reads::watch;
pub(super) use switch::await_readers;

use super::shared::Control;
use crate::client::partitions::Layout;
use crate::client::{BrokerError, topics};
use crate::clock;
use crate::session::{SideLookup, SideResult};
use crate::topics::{ClusterTopic, Topic};

#[derive(Default)]
pub(super) struct Unified {
    /// By cluster: where the watched partitions are.
    layouts: [ArcSwapOption<Layout>; 2],
    pub groups: Groups,
}

/// `near` is the connection's cluster.
pub(super) async fn look_up(control: &Control, near: usize, lookup: SideLookup) -> SideResult {
    let (far, isolation) = (1 - near, lookup.isolation_level);
    let mut found = SideResult { now: clock::now().unix, ..SideResult::default() };
    if let Some(fetch) = lookup.fetch {
        found.fetched = reads::fetch(control, far, fetch, isolation).await;
    }
    if !lookup.offsets.is_empty() {
        found.offsets = reads::offsets(control, far, &lookup.offsets, isolation).await;
    }
    if !lookup.placeholders.is_empty() {
        found.resolved = reads::resolve(control, lookup.client, &lookup.placeholders).await;
    }
    for (group, to_start) in lookup.committed {
        let committed = offsets::committed(control, near, lookup.client, &group, to_start).await;
        found.committed.extend(committed.map(|committed| (group, committed)));
    }
    if let Some((group, commits)) = lookup.commit {
        found.is_committed = offsets::commit(control, near, &group, commits).await;
    }
    found
}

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

fn topic_on(control: &Control, cluster: usize, pair_name: &ClusterTopic) -> Option<Arc<Topic>> {
    control.routing().clusters[cluster].directory.by_pair_name(pair_name)
}

fn is_answering(control: &Control, cluster: usize) -> bool {
    control.state().clusters[cluster].is_answering()
}
