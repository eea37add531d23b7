//! Producer ids and transactions.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::add_partitions_to_txn_response::*;
use kafka_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use kafka_protocol::messages::txn_offset_commit_request::TxnOffsetCommitRequestTopic;
use kafka_protocol::messages::txn_offset_commit_response::*;
use kafka_protocol::messages::*;

use super::context::Context;
use super::ids::Id;
use super::offsets::refused_partitions;
use super::topics::{each, entries};
use super::verdict::{Rewrite, Verdict};
use super::{ids, segments, subscriptions, topics};
use crate::policy::{Refusal, Right};

entries! {
    AddPartitionsToTxnTopic { name: name, }
    AddPartitionsToTxnTopicResult { name: name, }
    TxnOffsetCommitRequestTopic { name: name, epochs: partitions[committed_leader_epoch], }
    TxnOffsetCommitResponseTopic { name: name, }
    TopicData { name: topic, }
}

impl Rewrite for InitProducerIdRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        let id_check = match &mut self.transactional_id {
            Some(id) => ids::admit(cx, Id::Transaction, &mut id.0),
            None if cx.view.grants.may_write_something() => Ok(()),
            None => Err(cx.refuse("", Refusal::ClusterDenied)),
        };
        let Err(why) = id_check else { return Verdict::Forward };
        (local.error_code, local.producer_epoch) = (why.code(), -1);
        Verdict::Answer
    }

    fn response(response: &mut Self::Response, _: &Self::Response, cx: &mut Context) {
        // Both clusters count from 0. Two producers with one id would have batches taken for
        // duplicates, acknowledged and dropped.
        if cx.view.fails_over() && response.error_code == 0 {
            response.producer_id = cx.latest.routing.producers.issue_id().into();
        }
    }
}

impl Rewrite for AddPartitionsToTxnRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        let id_check = ids::admit(cx, Id::Transaction, &mut self.v3_and_below_transactional_id.0);
        let topics = &mut self.v3_and_below_topics;
        let answer = |entry: &AddPartitionsToTxnTopic, code| {
            let refused =
                AddPartitionsToTxnPartitionResult::default().with_partition_error_code(code);
            let partitions = each(&entry.partitions, |i| refused.clone().with_partition_index(*i));
            let answer = AddPartitionsToTxnTopicResult::default().with_name(entry.name.clone());
            answer.with_results_by_partition(partitions)
        };
        let hold = |cx: &mut Context, _: &mut _, topic: &_| {
            cx.note_strict_use(topic);
            Ok(())
        };
        let mut refused =
            topics::admit_if(cx, topics, Right::Write, &id_check, hold, |entry, why| {
                answer(entry, why.code())
            });
        if id_check.is_ok() && refused.is_empty() {
            return Verdict::Forward;
        }
        // It is all or nothing.
        topics::reveal(cx, topics);
        let untried = ResponseError::OperationNotAttempted.code();
        refused.extend(topics.iter().map(|entry| answer(entry, untried)));
        local.results_by_topic_v3_and_below = refused;
        Verdict::Answer
    }

    fn response(response: &mut Self::Response, _: &Self::Response, cx: &mut Context) {
        topics::reveal(cx, &mut response.results_by_topic_v3_and_below);
    }
}

impl Rewrite for AddOffsetsToTxnRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        match ids::admit_whole(
            cx,
            Id::Transaction,
            &mut self.transactional_id.0,
            &mut local.error_code,
        ) {
            Verdict::Forward => {
                ids::admit_whole(cx, Id::Group, &mut self.group_id.0, &mut local.error_code)
            }
            refused => refused,
        }
    }
}

impl Rewrite for EndTxnRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        ids::admit_whole(cx, Id::Transaction, &mut self.transactional_id.0, &mut local.error_code)
    }
}

impl Rewrite for TxnOffsetCommitRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        let id_check = ids::admit(cx, Id::Transaction, &mut self.transactional_id.0);
        let id_check = id_check.and_then(|()| ids::admit(cx, Id::Group, &mut self.group_id.0));
        local.topics = topics::admit(
            cx,
            &mut self.topics,
            Right::Read,
            &id_check,
            refused_partitions!(TxnOffsetCommitResponseTopic, TxnOffsetCommitResponsePartition),
        );
        segments::add_old_topics(&mut self.topics, cx);
        Verdict::for_rest(&self.topics)
    }

    fn response(response: &mut Self::Response, local: &Self::Response, cx: &mut Context) {
        topics::reveal(cx, &mut response.topics);
        response.topics.extend(local.topics.clone());
    }
}

impl Rewrite for DescribeTransactionsRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        let ids = &mut self.transactional_ids;
        local.transaction_states = ids::admit_each(
            cx,
            Id::Transaction,
            ids,
            |id| &mut id.0,
            |id, why| {
                TransactionState::default()
                    .with_transactional_id(id.clone())
                    .with_error_code(why.code())
            },
        );
        Verdict::for_rest(ids)
    }

    fn response(response: &mut Self::Response, local: &Self::Response, cx: &mut Context) {
        response.transaction_states.retain_mut(|state| {
            topics::reveal(cx, &mut state.topics);
            ids::reveal(cx, Id::Transaction, &mut state.transactional_id.0)
        });
        response.transaction_states.extend(local.transaction_states.clone());
    }
}

impl Rewrite for ListTransactionsRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        // The broker would match it against prefixed ids.
        if let Some(pattern) = self.transactional_id_pattern.take().filter(|own| !own.is_empty()) {
            cx.request.pattern = subscriptions::compile(&pattern).map(Box::new);
            if cx.request.pattern.is_none() {
                local.error_code = ResponseError::InvalidRegularExpression.code();
                return Verdict::Answer;
            }
        }
        Verdict::Forward
    }

    fn response(response: &mut Self::Response, _: &Self::Response, cx: &mut Context) {
        let states = &mut response.transaction_states;
        states.retain_mut(|state| ids::reveal(cx, Id::Transaction, &mut state.transactional_id.0));
        if let Some(pattern) = &cx.request.pattern {
            states.retain(|state| pattern.is_match(state.transactional_id.as_bytes()));
        }
    }
}
