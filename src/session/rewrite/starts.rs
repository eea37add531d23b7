//! Starts a group's uncommitted partitions where [`crate::failover::GroupStart`] says.

use std::sync::Arc;

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::list_offsets_response::ListOffsetsPartitionResponse;

use super::Context;
use crate::failover::{GroupKey, PendingReset};
use crate::producer::PartitionKey;
use crate::session::{Event, Hint, Uncommitted};
use crate::topics::Topic;

impl<'a> Context<'a> {
    /// Has the frame wait until the start of `group`, as the cluster names it, is on record.
    pub(super) fn record_start(&mut self, group: &str, topics: &[Arc<Topic>]) {
        let (world, key) = (&self.latest.world, GroupKey::of(group));
        if !world.is_pair() {
            return;
        }
        let is_new = |topic: &&Arc<Topic>| {
            world.starts.get(key, &topic.home).is_none()
                && (topic.exists() || self.latest.copy_elsewhere(topic).is_some())
        };
        let new: Vec<_> = topics.iter().filter(is_new).cloned().collect();
        if !new.is_empty() && !world.starts.is_full() {
            self.want(|lookup| lookup.subscribed = Some((group.to_owned().into(), new)));
        }
    }

    /// Takes each partition of an OffsetFetch response that has no offset, as its index, its
    /// offset and its error code.
    pub(super) fn start_uncommitted(
        &mut self,
        group: GroupKey,
        topic: Arc<Topic>,
        uncommitted: Vec<(i32, &mut i64, &mut i16)>,
    ) {
        if uncommitted.is_empty()
            || self.is_observer()
            || self.latest.world.starts.get(group, &topic.home).is_none()
        {
            return;
        }
        let partitions = uncommitted.iter().map(|(index, ..)| *index).collect();
        let asked =
            Uncommitted { client: self.client_key(), group, topic: topic.clone(), partitions };
        self.want(|lookup| lookup.uncommitted.push(asked));
        let Some(found) = self.found else { return };
        for (index, offset, error_code) in uncommitted {
            match found.starts.get(&(group, topic.cluster.clone(), index)) {
                Some(start) => *offset = *start,
                // Clients ask again after this error.
                None if !found.is_complete => *error_code = E::UnstableOffsetCommit.code(),
                None => {}
            }
        }
    }

    /// The client asks for these partitions' latest offsets.
    pub(super) fn note_latest(&mut self, topic: &Topic, partitions: impl Iterator<Item = i32>) {
        let resets = self.resets(topic);
        for partition in partitions.filter(|_| !resets.is_empty()) {
            let start = resets.iter().filter_map(|(_, reset)| reset.offsets.get(&partition)).min();
            self.note
                .starts
                .extend(start.map(|at| (PartitionKey::new(&topic.client, partition), *at)));
        }
    }

    pub(super) fn answer_latest(
        &mut self,
        topic: &Topic,
        answer: &mut ListOffsetsPartitionResponse,
    ) {
        let (index, key) =
            (answer.partition_index, PartitionKey::new(&topic.client, answer.partition_index));
        let Some(&(_, start)) = self.note.starts.iter().find(|(asked, _)| *asked == key) else {
            return;
        };
        if answer.error_code != 0 || answer.offset <= start {
            return;
        }
        // An offset below the log's start would have the client reset again.
        self.want(|lookup| lookup.log_starts.push((topic.cluster.clone(), index)));
        match self.found.and_then(|found| found.log_starts.get(&(topic.cluster.clone(), index))) {
            Some(log_start) => answer.offset = start.max(*log_start),
            None => (answer.error_code, answer.offset) = (E::NotLeaderOrFollower.code(), -1),
        }
        answer.leader_epoch = -1;
    }

    /// The client fetches from these partitions, so it needs their starts no more.
    pub(super) fn note_fetches(
        &mut self,
        topic: &Topic,
        partitions: impl Iterator<Item = i32> + Clone,
    ) {
        for (id, reset) in self.resets(topic) {
            let open = partitions.clone().filter(|partition| reset.offsets.contains_key(partition));
            self.events
                .extend(open.map(|partition| Event::Hint(Hint::Fetched { reset: id, partition })));
        }
    }

    fn resets(&self, topic: &Topic) -> Vec<(u64, &'a PendingReset)> {
        let open = self.latest.world.resets.iter().filter(|(_, reset)| !reset.offsets.is_empty());
        let mut client = None;
        let is_own = |(_, reset): &(&u64, &PendingReset)| {
            reset.is_for(
                *client.get_or_insert_with(|| self.client_key()),
                self.scope.cluster,
                &topic.cluster,
            )
        };
        open.filter(is_own).map(|(id, reset)| (*id, reset)).collect()
    }

    fn client_key(&self) -> u64 {
        PendingReset::client_key(&self.scope.identity.to_string(), &self.memory.usage.client_id)
    }
}
