//! Groups' committed offsets.

use std::sync::Arc;

use kafka_protocol::messages::offset_commit_request::OffsetCommitRequestTopic;
use kafka_protocol::messages::offset_commit_response::*;
use kafka_protocol::messages::offset_delete_request::OffsetDeleteRequestTopic;
use kafka_protocol::messages::offset_delete_response::*;
use kafka_protocol::messages::offset_fetch_request::*;
use kafka_protocol::messages::offset_fetch_response::*;
use kafka_protocol::messages::*;

use super::context::Context;
use super::ids::Id;
use super::topics::{each, entries};
use super::verdict::{Rewrite, Verdict};
use super::{ids, members, segments, starts, topics, twins};
use crate::failover::GroupKey;
use crate::policy::Right;
use crate::topics::Topic;

entries! {
    OffsetCommitRequestTopic { name: name, epochs: partitions[committed_leader_epoch], }
    OffsetCommitResponseTopic { name: name, }
    OffsetDeleteRequestTopic { name: name, }
    OffsetDeleteResponseTopic { name: name, }
    OffsetFetchRequestTopic { name: name, }
    OffsetFetchRequestTopics { name: name, }
    OffsetFetchResponseTopic { name: name, epochs: partitions[committed_leader_epoch], }
    OffsetFetchResponseTopics { name: name, epochs: partitions[committed_leader_epoch], }
}

/// The answer to a topic whose partitions each get an index and an error code.
macro_rules! refused_partitions {
    ($topic:ident, $partition:ident) => {
        |entry, why| {
            let refused = $partition::default().with_error_code(why.code());
            let partitions = entry.partitions.iter();
            let partitions =
                partitions.map(|p| refused.clone().with_partition_index(p.partition_index));
            $topic::default().with_name(entry.name.clone()).with_partitions(partitions.collect())
        }
    };
}
pub(super) use refused_partitions;

impl Rewrite for OffsetCommitRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        let id_check = ids::admit(cx, Id::Group, &mut self.group_id.0);
        let mut topics = Vec::new();
        let note = |cx: &mut Context, _: &mut OffsetCommitRequestTopic, topic: &Arc<Topic>| {
            members::note_position(cx, topic);
            topics.push(topic.clone());
            Ok(())
        };
        local.topics = topics::admit_if(
            cx,
            &mut self.topics,
            Right::Read,
            &id_check,
            note,
            refused_partitions!(OffsetCommitResponseTopic, OffsetCommitResponsePartition),
        );
        starts::record(cx, &self.group_id, &topics);
        cx.request.group = Some(GroupKey::of(&self.group_id));
        if cx.view.is_unified() {
            twins::commit::request(self, &topics, cx);
        }
        segments::add_old_topics(&mut self.topics, cx);
        Verdict::for_rest(&self.topics)
    }

    fn response(response: &mut Self::Response, local: &Self::Response, cx: &mut Context) {
        match cx.view.is_unified() {
            true => twins::commit::response(response, cx),
            false => topics::reveal(cx, &mut response.topics),
        }
        starts::note_commits(cx, response);
        response.topics.extend(local.topics.clone());
    }
}

impl Rewrite for OffsetDeleteRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        if ids::admit_whole(cx, Id::Group, &mut self.group_id.0, &mut local.error_code)
            == Verdict::Answer
        {
            return Verdict::Answer;
        }
        cx.request.groups.push((self.group_id.to_string().into(), None));
        let check = twins::refuse(cx);
        local.topics = topics::admit(
            cx,
            &mut self.topics,
            Right::Read,
            &check,
            refused_partitions!(OffsetDeleteResponseTopic, OffsetDeleteResponsePartition),
        );
        segments::add_old_topics(&mut self.topics, cx);
        Verdict::for_rest(&self.topics)
    }

    fn response(response: &mut Self::Response, local: &Self::Response, cx: &mut Context) {
        let mut deleted = Vec::new();
        topics::reveal_with(cx, &mut response.topics, |_, entry, topic| {
            let gone = entry.partitions.iter().filter(|answer| answer.error_code == 0);
            deleted.extend(gone.map(|answer| (topic.pair_name.clone(), answer.partition_index)));
        });
        if let Some((group, _)) = cx.request.groups.pop().filter(|_| cx.view.routing.has_unified())
        {
            cx.want(|lookup| lookup.deleted_offsets = Some((group, deleted)));
        }
        response.topics.extend(local.topics.clone());
    }
}

/// The same list has two types: one up to v7, and one inside each group from v8.
macro_rules! admit_offset_topics {
    ($cx:ident, $topics:expr, $id_check:expr, $topic:ident, $partition:ident) => {
        $topics.as_mut().map_or_else(Vec::new, |topics| {
            let note = |cx: &mut Context, _: &mut _, topic: &Arc<Topic>| {
                if cx.view.check_topic(topic, Right::Read).is_ok() {
                    members::note_position(cx, topic);
                }
                Ok(())
            };
            topics::admit_if($cx, topics, Right::Describe, $id_check, note, |entry, why| {
                let refused =
                    $partition::default().with_committed_offset(-1).with_error_code(why.code());
                let partitions =
                    each(&entry.partition_indexes, |i| refused.clone().with_partition_index(*i));
                $topic::default().with_name(entry.name.clone()).with_partitions(partitions)
            })
        })
    };
}

macro_rules! reveal_offset_topics {
    ($cx:ident, $topics:expr, $group:expr) => {
        topics::reveal_with($cx, $topics, |cx, entry, topic| {
            let all = entry.partitions.iter_mut();
            let none = all.filter(|p| p.committed_offset < 0 && p.error_code == 0);
            let none =
                none.map(|p| (p.partition_index, &mut p.committed_offset, &mut p.error_code));
            if let Some(group) = $group.filter(|_| !cx.view.is_unified()) {
                starts::start_uncommitted(cx, group, topic, none.collect());
            }
        })
    };
}

impl Rewrite for OffsetFetchRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        if cx.version < 8 {
            let id_check = ids::admit(cx, Id::Group, &mut self.group_id.0);
            local.topics = admit_offset_topics!(
                cx,
                self.topics,
                &id_check,
                OffsetFetchResponseTopic,
                OffsetFetchResponsePartition
            );
            cx.request.group = Some(GroupKey::of(&self.group_id));
            twins::committed::request(self, cx);
            self.topics.iter_mut().for_each(|topics| segments::add_old_topics(topics, cx));
            local.error_code = id_check.as_ref().map_or_else(|why| why.code(), |()| 0);
            return id_check.map_or(Verdict::Answer, |()| Verdict::Forward);
        }
        self.groups.retain_mut(|group| {
            let mut answer =
                OffsetFetchResponseGroup::default().with_group_id(group.group_id.clone());
            match ids::admit(cx, Id::Group, &mut group.group_id.0) {
                Err(why) => answer.error_code = why.code(),
                Ok(()) => {
                    answer.topics = admit_offset_topics!(
                        cx,
                        group.topics,
                        &Ok(()),
                        OffsetFetchResponseTopics,
                        OffsetFetchResponsePartitions
                    );
                }
            }
            let passes = answer.error_code == 0;
            local.groups.extend((!passes || !answer.topics.is_empty()).then_some(answer));
            passes
        });
        twins::committed::request(self, cx);
        self.groups
            .iter_mut()
            .flat_map(|group| &mut group.topics)
            .for_each(|topics| segments::add_old_topics(topics, cx));
        Verdict::for_rest(&self.groups)
    }

    fn response(response: &mut Self::Response, local: &Self::Response, cx: &mut Context) {
        twins::committed::response(response, cx);
        let key = cx.request.group.filter(|_| response.error_code == 0);
        segments::join_commits(&mut response.topics, key, cx);
        reveal_offset_topics!(cx, &mut response.topics, key);
        response.topics.extend(local.topics.clone());
        let (refused, partial): (Vec<_>, Vec<_>) =
            local.groups.iter().partition(|g| g.error_code != 0);
        let mut partial: foldhash::HashMap<_, _> =
            partial.iter().map(|g| (&g.group_id, &g.topics)).collect();
        response.groups.retain_mut(|group| {
            let key = (group.error_code == 0).then(|| GroupKey::of(&group.group_id));
            let is_own = ids::reveal(cx, Id::Group, &mut group.group_id.0);
            segments::join_commits_of_group(&mut group.topics, key, cx);
            reveal_offset_topics!(cx, &mut group.topics, key);
            group.topics.extend(partial.remove(&group.group_id).into_iter().flatten().cloned());
            is_own
        });
        response.groups.extend(refused.into_iter().cloned());
    }
}
