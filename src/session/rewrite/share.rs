//! ShareFetch and ShareAcknowledge.
//!
//! Each request steps the broker's share session, so it is forwarded even with no topic left.

use std::sync::Arc;

use kafka_protocol::messages::share_acknowledge_request::AcknowledgeTopic;
use kafka_protocol::messages::share_acknowledge_response as acknowledged;
use kafka_protocol::messages::share_fetch_request::{FetchTopic, ForgottenTopic};
use kafka_protocol::messages::share_fetch_response as fetched;
use kafka_protocol::messages::*;

use super::entry::{each, entries};
use super::ids::Id;
use super::nodes::readdress_hints;
use super::{Context, Rewrite, Verdict};
use crate::policy::{Direction, Right};
use crate::session::Role;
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
        if cx.admit_whole(Id::Group, group, &mut local.error_code) == Verdict::Answer {
            return Verdict::Answer;
        }
        let mut topics = Vec::new();
        let note = |_: &mut Context, _: &mut FetchTopic, topic: &Arc<Topic>| {
            topics.push(topic.clone());
            Ok(())
        };
        local.responses = cx.admit_if(
            &mut self.topics,
            Right::Read,
            &Ok(()),
            note,
            refused!(fetched::ShareFetchableTopicResponse),
        );
        if cx.scope.role == Role::Idle {
            cx.long_poll(self.max_wait_ms);
            return Verdict::Answer;
        }
        // Or the session would go on acquiring records that the member may no longer read.
        cx.rename_ids(&mut self.forgotten_topics_data);
        cx.start_read(&topics, &mut self.min_bytes, &mut self.max_bytes);

        Verdict::Forward
    }

    fn response(response: &mut Self::Response, local: &Self::Response, cx: &mut Context) {
        cx.scrub(response.error_code, &mut response.error_message, None);
        cx.reveal_with(&mut response.responses, |cx, entry, topic| {
            for partition in &mut entry.partitions {
                cx.scrub(partition.error_code, &mut partition.error_message, Some(&topic));
                let code = partition.acknowledge_error_code;
                cx.scrub(code, &mut partition.acknowledge_error_message, Some(&topic));
                if cx.scope.is_movable(&topic) {
                    let hint = &mut partition.current_leader;
                    (hint.leader_id, hint.leader_epoch) = (-1, -1);
                }
            }
            let partitions = entry.partitions.iter_mut();
            cx.deliver(topic, partitions.map(|p| (&mut p.error_code, &mut p.records)));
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
        if cx.admit_whole(Id::Group, group, &mut local.error_code) == Verdict::Answer {
            return Verdict::Answer;
        }
        local.responses = cx.admit(
            &mut self.topics,
            Right::Read,
            &Ok(()),
            refused!(acknowledged::ShareAcknowledgeTopicResponse),
        );
        if cx.scope.role == Role::Idle { Verdict::Answer } else { Verdict::Forward }
    }

    fn response(response: &mut Self::Response, local: &Self::Response, cx: &mut Context) {
        cx.scrub(response.error_code, &mut response.error_message, None);
        cx.reveal_with(&mut response.responses, |cx, entry, topic| {
            for partition in &mut entry.partitions {
                cx.scrub(partition.error_code, &mut partition.error_message, Some(&topic));
                if cx.scope.is_movable(&topic) {
                    let hint = &mut partition.current_leader;
                    (hint.leader_id, hint.leader_epoch) = (-1, -1);
                }
            }
        });
        readdress_hints!(cx, response.node_endpoints);
        response.responses.extend(local.responses.clone());
    }
}
