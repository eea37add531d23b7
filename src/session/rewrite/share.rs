//! ShareFetch and ShareAcknowledge.
//!
//! Each request steps the broker's share session, so it is forwarded even with no topic left.

use std::sync::Arc;

use kafka_protocol::messages::share_acknowledge_request::AcknowledgeTopic;
use kafka_protocol::messages::share_fetch_request::{FetchTopic, ForgottenTopic};
use kafka_protocol::messages::{
    share_acknowledge_response as acknowledged, share_fetch_response as fetched, *,
};

use super::context::Context;
use super::ids::Id;
use super::nodes::readdress_hints;
use super::topics::{each, entries};
use super::verdict::{Rewrite, Verdict};
use super::{fetch, ids, messages, topics};
use crate::policy::Right;
use crate::throttle::Direction;
use crate::topics::Topic;

entries! {
    FetchTopic { id: topic_id, }
    ForgottenTopic { id: topic_id, }
    AcknowledgeTopic { id: topic_id, }
    fetched::ShareFetchableTopicResponse { id: topic_id, }
    acknowledged::ShareAcknowledgeTopicResponse { id: topic_id, }
}

/// The answer to a refused topic. A leader id of 0 would be a hint.
macro_rules! refused {
    ($kind:ident :: $topic:ident) => {
        |entry, why| {
            let partitions = each(&entry.partitions, |partition| {
                let mut answer = $kind::PartitionData::default();
                (answer.current_leader.leader_id, answer.current_leader.leader_epoch) = (-1, -1);
                let answer = answer.with_partition_index(partition.partition_index);
                answer.with_error_code(why.code()).with_error_message(why.message())
            });
            $kind::$topic::default().with_topic_id(entry.topic_id).with_partitions(partitions)
        }
    };
}

impl Rewrite for ShareFetchRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        let group = &mut self.group_id.get_or_insert_default().0;
        if ids::admit_whole(cx, Id::Group, group, &mut local.error_code) == Verdict::Answer {
            return Verdict::Answer;
        }
        let mut topics = Vec::new();
        let note = |_: &mut Context, _: &mut FetchTopic, topic: &Arc<Topic>| {
            topics.push(topic.clone());
            Ok(())
        };
        local.responses = topics::admit_if(
            cx,
            &mut self.topics,
            Right::Read,
            &Ok(()),
            note,
            refused!(fetched::ShareFetchableTopicResponse),
        );
        if cx.view.is_idle() {
            cx.long_poll(self.max_wait_ms);
            return Verdict::Answer;
        }
        // Or the session would go on acquiring records that the member may no longer read.
        topics::rename_ids(cx, &mut self.forgotten_topics_data);
        topics.iter().for_each(|topic| cx.note_strict_use(topic));
        fetch::start_read(cx, &topics, &mut self.min_bytes, &mut self.max_bytes);

        Verdict::Forward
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
                let code = partition.acknowledge_error_code;
                messages::scrub(cx, code, &mut partition.acknowledge_error_message, Some(&topic));
                if cx.view.is_movable(&topic) {
                    let hint = &mut partition.current_leader;
                    (hint.leader_id, hint.leader_epoch) = (-1, -1);
                }
            }
            let partitions = entry.partitions.iter_mut();
            fetch::deliver(
                cx,
                cx.view.cluster,
                topic,
                partitions.map(|p| (&mut p.error_code, &mut p.records)),
            );
        });
        readdress_hints!(cx, response.node_endpoints);
        response.responses.extend(local.responses.clone());
        cx.charge(Direction::Consume);
        cx.throttle(Direction::Consume, &mut response.throttle_time_ms);
    }
}

impl Rewrite for ShareAcknowledgeRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        let group = &mut self.group_id.get_or_insert_default().0;
        if ids::admit_whole(cx, Id::Group, group, &mut local.error_code) == Verdict::Answer {
            return Verdict::Answer;
        }
        local.responses = topics::admit(
            cx,
            &mut self.topics,
            Right::Read,
            &Ok(()),
            refused!(acknowledged::ShareAcknowledgeTopicResponse),
        );
        if cx.view.is_idle() { Verdict::Answer } else { Verdict::Forward }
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
                if cx.view.is_movable(&topic) {
                    let hint = &mut partition.current_leader;
                    (hint.leader_id, hint.leader_epoch) = (-1, -1);
                }
            }
        });
        readdress_hints!(cx, response.node_endpoints);
        response.responses.extend(local.responses.clone());
    }
}
