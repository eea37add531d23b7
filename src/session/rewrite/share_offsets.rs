//! Share groups' start offsets.

use kafka_protocol::messages::alter_share_group_offsets_request::AlterShareGroupOffsetsRequestTopic;
use kafka_protocol::messages::alter_share_group_offsets_response::*;
use kafka_protocol::messages::delete_share_group_offsets_request::DeleteShareGroupOffsetsRequestTopic;
use kafka_protocol::messages::delete_share_group_offsets_response::*;
use kafka_protocol::messages::describe_share_group_offsets_request::*;
use kafka_protocol::messages::describe_share_group_offsets_response::*;
use kafka_protocol::messages::*;

use super::context::Context;
use super::ids::Id;
use super::topics::{each, entries};
use super::verdict::{Rewrite, Verdict};
use super::{ids, messages, topics};
use crate::policy::{Refusal, Right};

entries! {
    DescribeShareGroupOffsetsRequestTopic { name: topic_name, }
    DescribeShareGroupOffsetsResponseTopic {
        name: topic_name, id: topic_id, epochs: partitions[leader_epoch],
    }
    AlterShareGroupOffsetsRequestTopic { name: topic_name, }
    AlterShareGroupOffsetsResponseTopic { name: topic_name, id: topic_id, }
    DeleteShareGroupOffsetsRequestTopic { name: topic_name, }
    DeleteShareGroupOffsetsResponseTopic { name: topic_name, id: topic_id, }
}

impl Rewrite for DescribeShareGroupOffsetsRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        self.groups.retain_mut(|group| {
            let id = group.group_id.clone();
            let mut answer = DescribeShareGroupOffsetsResponseGroup::default().with_group_id(id);
            match (ids::admit(cx, Id::Group, &mut group.group_id.0), &mut group.topics) {
                (Err(why), _) => {
                    (answer.error_code, answer.error_message) = (why.code(), why.message())
                }
                (_, Some(topics)) => {
                    answer.topics = topics::admit(cx, topics, Right::Describe, &Ok(()), undescribed)
                }
                (_, None) => {}
            }
            let passes = answer.error_code == 0;
            local.groups.extend((!passes || !answer.topics.is_empty()).then_some(answer));
            passes
        });
        Verdict::for_rest(&self.groups)
    }

    fn response(response: &mut Self::Response, local: &Self::Response, cx: &mut Context) {
        let (refused, partial): (Vec<_>, Vec<_>) =
            local.groups.iter().partition(|g| g.error_code != 0);
        let mut partial: foldhash::HashMap<_, _> =
            partial.iter().map(|g| (&g.group_id, &g.topics)).collect();
        response.groups.retain_mut(|group| {
            let is_own = ids::reveal(cx, Id::Group, &mut group.group_id.0);
            messages::scrub(cx, group.error_code, &mut group.error_message, None);
            topics::reveal_with(cx, &mut group.topics, |cx, entry, topic| {
                for partition in &mut entry.partitions {
                    messages::scrub(
                        cx,
                        partition.error_code,
                        &mut partition.error_message,
                        Some(&topic),
                    );
                }
            });
            group.topics.extend(partial.remove(&group.group_id).into_iter().flatten().cloned());
            is_own
        });
        response.groups.extend(refused.into_iter().cloned());
    }
}

fn undescribed(
    entry: &DescribeShareGroupOffsetsRequestTopic,
    why: &Refusal,
) -> DescribeShareGroupOffsetsResponseTopic {
    let partitions = each(&entry.partitions, |index| {
        DescribeShareGroupOffsetsResponsePartition::default()
            .with_partition_index(*index)
            .with_start_offset(-1)
            .with_leader_epoch(-1)
            .with_error_code(why.code())
            .with_error_message(why.message())
    });
    let answer = DescribeShareGroupOffsetsResponseTopic::default();
    answer.with_topic_name(entry.topic_name.clone()).with_partitions(partitions)
}

impl Rewrite for AlterShareGroupOffsetsRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        if ids::admit_whole(cx, Id::Group, &mut self.group_id.0, &mut local.error_code)
            == Verdict::Answer
        {
            return Verdict::Answer;
        }
        local.responses =
            topics::admit(cx, &mut self.topics, Right::Read, &Ok(()), |entry, why| {
                let partitions = each(&entry.partitions, |partition| {
                    AlterShareGroupOffsetsResponsePartition::default()
                        .with_partition_index(partition.partition_index)
                        .with_error_code(why.code())
                        .with_error_message(why.message())
                });
                let answer = AlterShareGroupOffsetsResponseTopic::default();
                answer.with_topic_name(entry.topic_name.clone()).with_partitions(partitions)
            });
        Verdict::for_rest(&self.topics)
    }

    fn response(response: &mut Self::Response, local: &Self::Response, cx: &mut Context) {
        messages::scrub(cx, response.error_code, &mut response.error_message, None);
        topics::reveal_with(cx, &mut response.responses, |cx, entry, topic| {
            for partition in &mut entry.partitions {
                messages::scrub(
                    cx,
                    partition.error_code,
                    &mut partition.error_message,
                    Some(&topic),
                );
            }
        });
        response.responses.extend(local.responses.clone());
    }
}

impl Rewrite for DeleteShareGroupOffsetsRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        if ids::admit_whole(cx, Id::Group, &mut self.group_id.0, &mut local.error_code)
            == Verdict::Answer
        {
            return Verdict::Answer;
        }
        local.responses =
            topics::admit(cx, &mut self.topics, Right::Read, &Ok(()), |entry, why| {
                DeleteShareGroupOffsetsResponseTopic::default()
                    .with_topic_name(entry.topic_name.clone())
                    .with_error_code(why.code())
                    .with_error_message(why.message())
            });
        Verdict::for_rest(&self.topics)
    }

    fn response(response: &mut Self::Response, local: &Self::Response, cx: &mut Context) {
        messages::scrub(cx, response.error_code, &mut response.error_message, None);
        topics::reveal_with(cx, &mut response.responses, |cx, entry, topic| {
            messages::scrub(cx, entry.error_code, &mut entry.error_message, Some(&topic));
        });
        response.responses.extend(local.responses.clone());
    }
}
