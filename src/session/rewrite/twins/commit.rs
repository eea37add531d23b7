//! OffsetCommit. The coordinator takes the near twins' offsets first, and so refuses a member that
//! has been fenced. Then the bridge stores the far twins' offsets, and the copies of both.

use std::sync::Arc;

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::offset_commit_request::*;
use kafka_protocol::messages::offset_commit_response::*;
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::pending::Commits;
use crate::failover::GroupKey;
use crate::repoint::commits::Commit;
use crate::session::rewrite::context::Context;
use crate::session::rewrite::side::want;
use crate::session::rewrite::topics;
use crate::topics::Topic;
use crate::unified::{Placeholder, Twin};

/// Takes a request that is mapped but for its partitions, with its topics in order.
pub(in crate::session::rewrite) fn request(
    request: &mut OffsetCommitRequest,
    topics: &[Arc<Topic>],
    cx: &mut Context,
) {
    let mut offsets = Vec::new();
    for (entry, topic) in request.topics.iter_mut().zip(topics) {
        entry.partitions.retain_mut(|new| {
            let (twin, offset) = (Twin::of(new.partition_index), new.committed_offset);
            let metadata = new.committed_metadata.as_deref().unwrap_or_default().into();
            offsets.push((topic.clone(), twin, Commit { offset, metadata }));
            new.partition_index = twin.partition;
            twin.cluster == cx.view.cluster && Placeholder::of(offset).is_none()
        });
    }
    request.topics.retain(|entry| !entry.partitions.is_empty());
    // Kafka answers an empty commit without asking the coordinator. An offset of -1 counts as none.
    if request.topics.is_empty() && !offsets.is_empty() {
        let none = OffsetCommitRequestPartition::default().with_committed_offset(-1);
        let state_topic = cx.directory().naming().state_topic.clone();
        let entry = OffsetCommitRequestTopic::default().with_partitions(vec![none]);
        request
            .topics
            .push(entry.with_name(kafka_protocol::protocol::StrBytes::from(state_topic).into()));
    }
    let (group, generation) = (request.group_id.to_string(), request.generation_id_or_member_epoch);
    cx.request.commits = Some(Commits { group, generation, offsets }.into());
}

/// Takes the coordinator's response as it came.
pub(in crate::session::rewrite) fn response(response: &mut OffsetCommitResponse, cx: &mut Context) {
    let Some(commits) = cx.request.commits.take() else { return };
    let member = (GroupKey::of(&commits.group), commits.generation);
    let codes = response.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|p| ((topic.name.as_str(), p.partition_index), p.error_code))
    });
    let codes = std::collections::BTreeMap::from_iter(codes);
    let verdict = match codes.values().min_by_key(|code| **code != 0) {
        // The member comes from the other cluster. This error has it join again.
        Some(&code) if code == E::GroupIdNotFound.code() => E::UnknownMemberId.code(),
        code => code.copied().unwrap_or(E::CoordinatorNotAvailable.code()),
    };

    let (mut answers, mut to_store) = (Vec::new(), Vec::new());
    for (topic, twin, commit) in &commits.offsets {
        let (is_near, is_real) =
            (twin.cluster == cx.view.cluster, Placeholder::of(commit.offset).is_none());
        let mut code =
            match codes.get(&(&*topic.cluster, twin.partition)).filter(|_| is_near && is_real) {
                _ if verdict != 0 => verdict,
                Some(own) => *own,
                None if (0..topic.partitions).contains(&twin.partition) => 0,
                None => E::UnknownTopicOrPartition.code(),
            };
        let key = (topic.pair_name.clone(), *twin);
        if code == 0 && is_real && !cx.state.side.is_copied(member, &key, commit) {
            to_store.push((key, commit.clone()));
            if !is_near && !cx.found.is_some_and(|found| found.side.is_committed) {
                code = E::CoordinatorLoadInProgress.code();
            }
        }
        let answer = OffsetCommitResponsePartition::default().with_partition_index(twin.visible());
        let entry = OffsetCommitResponseTopic::default().with_name(topic.client.to_wire().into());
        answers.push(entry.with_partitions(vec![answer.with_error_code(code)]));
    }
    response.topics.clear();
    topics::merge(&mut response.topics, answers, |topic| &mut topic.partitions);

    match cx.found {
        None if to_store.is_empty() => {}
        None => want(cx, |side| side.commit = Some((commits.group.clone().into(), to_store))),
        Some(found) => to_store.into_iter().for_each(|(key, commit)| {
            cx.state.side.note_copied(member, key, found.side.is_committed.then_some(commit));
        }),
    }
}
