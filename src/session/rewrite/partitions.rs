//! Requests about partitions that move no records.

use std::sync::Arc;

use kafka_protocol::messages::delete_records_request::DeleteRecordsTopic;
use kafka_protocol::messages::delete_records_response::*;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::describe_producers_response::{PartitionResponse, TopicResponse};
use kafka_protocol::messages::list_offsets_request::ListOffsetsTopic;
use kafka_protocol::messages::list_offsets_response::*;
use kafka_protocol::messages::list_partition_reassignments_request::ListPartitionReassignmentsTopics;
use kafka_protocol::messages::list_partition_reassignments_response::OngoingTopicReassignment;
use kafka_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderTopic;
use kafka_protocol::messages::offset_for_leader_epoch_response::*;
use kafka_protocol::messages::*;

use super::context::Context;
use super::topics::{each, entries};
use super::verdict::{Rewrite, Verdict};
use super::{members, messages, side, starts, topics, twins};
use crate::policy::{Refusal, Right};
use crate::topics::Topic;
use crate::unified::Twin;

entries! {
    ListOffsetsTopic { name: name, epochs: partitions[current_leader_epoch], }
    ListOffsetsTopicResponse { name: name, epochs: partitions[leader_epoch], }
    // The epoch that is asked about comes from a record batch, and so is a real one.
    OffsetForLeaderTopic { name: topic, epochs: partitions[current_leader_epoch], }
    OffsetForLeaderTopicResult { name: topic, }
    DeleteRecordsTopic { name: name, }
    DeleteRecordsTopicResult { name: name, }
    TopicRequest { name: name, }
    TopicResponse { name: name, }
    ListPartitionReassignmentsTopics { name: name, }
    OngoingTopicReassignment { name: name, }
}

impl Rewrite for ListOffsetsRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        // With no refusal, the answer is an empty log: it starts and ends at 0, and has no times.
        let answer = |entry: &ListOffsetsTopic, refusal: Option<&Refusal>| {
            let partitions = each(&entry.partitions, |partition| {
                let is_an_end = refusal.is_none() && matches!(partition.timestamp, -1 | -2 | -4);
                ListOffsetsPartitionResponse::default()
                    .with_partition_index(partition.partition_index)
                    .with_error_code(refusal.map_or(0, Refusal::code))
                    .with_offset(if is_an_end { 0 } else { -1 })
            });
            ListOffsetsTopicResponse::default()
                .with_name(entry.name.clone())
                .with_partitions(partitions)
        };
        if cx.view.is_idle() {
            for entry in &mut self.topics {
                let refusal = topics::resolve(cx, entry, Right::Read).err();
                local.topics.push(answer(entry, refusal.as_ref()));
            }
            return Verdict::Answer;
        }
        self.replica_id = (-1).into();
        let mut far = Vec::new();
        let note = |cx: &mut Context, entry: &mut ListOffsetsTopic, topic: &Arc<Topic>| {
            if cx.view.reads_aside(topic) {
                far.push(side::offsets::answer_aside(entry, topic, self.isolation_level, cx));
            }
            let latest = entry.partitions.iter().filter(|asked| asked.timestamp == -1);
            starts::note_latest(cx, topic, latest.map(|asked| asked.partition_index));
            members::note_position(cx, topic);
            Ok(())
        };
        local.topics =
            topics::admit_if(cx, &mut self.topics, Right::Read, &Ok(()), note, |e, why| {
                answer(e, Some(why))
            });
        if !far.is_empty() {
            local.topics.extend(far.into_iter().filter(|topic| !topic.partitions.is_empty()));
            self.topics.retain(|topic| !topic.partitions.is_empty());
        }
        Verdict::for_rest(&self.topics)
    }

    fn response(response: &mut Self::Response, local: &Self::Response, cx: &mut Context) {
        topics::reveal_with(cx, &mut response.topics, |cx, entry, topic| {
            for answer in &mut entry.partitions {
                starts::answer_latest(cx, &topic, answer);
                let twin = Twin { partition: answer.partition_index, cluster: cx.view.cluster };
                starts::note_answer(cx, &topic, twin, answer);
                answer.partition_index = cx.view.show_near(answer.partition_index);
            }
        });
        topics::merge(&mut response.topics, local.topics.clone(), |topic| &mut topic.partitions);
    }
}

impl Rewrite for OffsetForLeaderEpochRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        self.replica_id = self.replica_id.min((-1).into());
        local.topics = topics::admit(cx, &mut self.topics, Right::Read, &Ok(()), |entry, why| {
            let refused = EpochEndOffset::default().with_error_code(why.code());
            OffsetForLeaderTopicResult::default().with_topic(entry.topic.clone()).with_partitions(
                each(&entry.partitions, |p| refused.clone().with_partition(p.partition)),
            )
        });
        let (view, directory) = (cx.view, cx.directory());
        let is_aside = |entry: &mut OffsetForLeaderTopic| {
            directory
                .by_cluster_name(&entry.topic)
                .is_some_and(|t| view.reads_aside(&t) || t.is_continuous())
        };
        for mut entry in self.topics.extract_if(.., is_aside) {
            topics::reveal_one(cx, &mut entry);
            let ends = side::offsets::epoch_ends(&entry);
            local.topics.push(
                OffsetForLeaderTopicResult::default().with_topic(entry.topic).with_partitions(ends),
            );
        }
        Verdict::for_rest(&self.topics)
    }

    fn response(response: &mut Self::Response, local: &Self::Response, cx: &mut Context) {
        topics::reveal(cx, &mut response.topics);
        response.topics.extend(local.topics.clone());
    }
}

impl Rewrite for DeleteRecordsRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        let check = twins::refuse(cx);
        local.topics = topics::admit_if(
            cx,
            &mut self.topics,
            Right::Admin,
            &check,
            side::offsets::delete_old_records,
            |entry, why| {
                let partitions = each(&entry.partitions, |partition| {
                    DeleteRecordsPartitionResult::default()
                        .with_partition_index(partition.partition_index)
                        .with_low_watermark(-1)
                        .with_error_code(why.code())
                });
                DeleteRecordsTopicResult::default()
                    .with_name(entry.name.clone())
                    .with_partitions(partitions)
            },
        );
        Verdict::for_rest(&self.topics)
    }

    fn response(response: &mut Self::Response, local: &Self::Response, cx: &mut Context) {
        topics::reveal_with(cx, &mut response.topics, |cx, entry, topic| {
            let mut codes = entry.partitions.iter().map(|partition| partition.error_code);
            cx.audit(&topic, codes.find(|code| *code != 0).unwrap_or(0));
            for answer in entry.partitions.iter_mut().filter(|answer| answer.low_watermark >= 0) {
                let deleted = cx.request.starts.iter().find(|(key, _)| {
                    *key == crate::producer::PartitionKey::new(
                        &topic.client,
                        answer.partition_index,
                    )
                });
                answer.low_watermark = deleted.map_or(
                    topic.span(answer.partition_index).to_visible(answer.low_watermark),
                    |(_, before)| *before,
                );
            }
        });
        response.topics.extend(local.topics.clone());
    }
}

impl Rewrite for DescribeProducersRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        let check = twins::refuse(cx);
        local.topics = topics::admit(cx, &mut self.topics, Right::Read, &check, |entry, why| {
            let partitions = each(&entry.partition_indexes, |index| {
                PartitionResponse::default()
                    .with_partition_index(*index)
                    .with_error_code(why.code())
                    .with_error_message(why.message())
            });
            TopicResponse::default().with_name(entry.name.clone()).with_partitions(partitions)
        });
        Verdict::for_rest(&self.topics)
    }

    fn response(response: &mut Self::Response, local: &Self::Response, cx: &mut Context) {
        topics::reveal_with(cx, &mut response.topics, |cx, entry, topic| {
            for partition in &mut entry.partitions {
                messages::scrub(
                    cx,
                    partition.error_code,
                    &mut partition.error_message,
                    Some(&topic),
                );
            }
        });
        response.topics.extend(local.topics.clone());
    }
}

/// `kafka-topics --describe` asks. The response has no errors by topic: a refused one is left out.
impl Rewrite for ListPartitionReassignmentsRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        let Some(topics) = &mut self.topics else { return Verdict::Forward };
        topics::admit(cx, topics, Right::Describe, &Ok(()), |_, _| ());
        topics.iter_mut().for_each(|topic| twins::to_real(cx, &mut topic.partition_indexes));
        if topics.is_empty() {
            local.error_message = None;
        }
        Verdict::for_rest(topics)
    }

    fn response(response: &mut Self::Response, _: &Self::Response, cx: &mut Context) {
        messages::scrub(cx, response.error_code, &mut response.error_message, None);
        topics::reveal_with(cx, &mut response.topics, |cx, entry, _| {
            for partition in &mut entry.partitions {
                partition.partition_index = cx.view.show_near(partition.partition_index);
                cx.latest.show_nodes(&mut partition.replicas);
                cx.latest.show_nodes(&mut partition.adding_replicas);
                cx.latest.show_nodes(&mut partition.removing_replicas);
            }
        });
    }
}
