//! Creating, growing and deleting topics.

use std::sync::Arc;

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::create_topics_response::CreatableTopicResult;
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::*;

use super::context::Context;
use super::topics::entries;
use super::verdict::{Rewrite, Verdict};
use super::{messages, topics};
use crate::policy::{Refusal, Right};
use crate::session::event::Event;
use crate::session::lookup::Hint;
use crate::topics::{Topic, TopicConfig};

entries! {
    CreatableTopic { name: name, }
    CreatableTopicResult { name: name, id: topic_id, }
    CreatePartitionsTopic { name: name, }
    CreatePartitionsTopicResult { name: name, }
    DeleteTopicState { name: name, id: topic_id, }
    DeletableTopicResult { name: name, id: topic_id, }
}

impl Rewrite for CreateTopicsRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        cx.request.validate_only = self.validate_only;
        local.topics = topics::admit_if(
            cx,
            &mut self.topics,
            Right::Admin,
            &Ok(()),
            within_limits,
            |entry, why| {
                let answer = CreatableTopicResult::default().with_name(entry.name.clone());
                answer.with_error_code(why.code()).with_error_message(why.message())
            },
        );
        Verdict::for_rest(&self.topics)
    }

    fn response(response: &mut Self::Response, local: &Self::Response, cx: &mut Context) {
        topics::reveal_with(cx, &mut response.topics, |cx, entry, topic| {
            settle(cx, &topic, entry.error_code);
            messages::scrub(cx, entry.error_code, &mut entry.error_message, Some(&topic));
            if cx.view.is_unified() && entry.num_partitions > 0 {
                entry.num_partitions = entry.num_partitions.saturating_mul(2);
            }
            if entry.error_code == 0 && !cx.request.validate_only {
                cx.want(|lookup| lookup.created.push(topic));
            }
        });
        response.topics.extend(local.topics.clone());
    }
}

fn within_limits(
    cx: &mut Context,
    entry: &mut CreatableTopic,
    topic: &Arc<Topic>,
) -> Result<(), Refusal> {
    cx.want(|lookup| lookup.sync = true);
    let copy = cx.view.copy_elsewhere(topic).filter(|_| !topic.exists());
    if copy.is_some() && !cx.view.has_held(topic) {
        cx.events.push(Event::Hint(Hint::Used(topic.pair_name.clone())));
        return Err(Refusal::CopyOwed);
    }
    let existing = copy.map(|copy| copy.partitions);
    // The count is always explicit, so that it is the one that was checked.
    if entry.assignments.is_empty() && entry.num_partitions == -1 {
        entry.num_partitions = existing.unwrap_or(cx.view.cluster().default_partitions);
    }
    for node in entry.assignments.iter_mut().flat_map(|partition| &mut partition.broker_ids) {
        *node = cx.latest.real_node(*node);
    }
    let given = entry
        .configs
        .iter()
        .filter_map(|c| Some((c.name.to_string(), c.value.as_ref()?.to_string())));
    let mut config: TopicConfig = given.collect();
    cx.limits(topic).complete(&topic.client, &mut config);
    cx.limits(topic).check_retention(&topic.client, None, &config)?;
    // Only what was checked goes on: no second value for a key, and no null that undoes one.
    let setting = |(name, value): (String, String)| {
        CreatableTopicConfig::default().with_name(name.into()).with_value(Some(value.into()))
    };
    entry.configs = config.into_iter().map(setting).collect();

    let partitions = entry.num_partitions.max(entry.assignments.len() as i32);
    cx.limits(topic).check_partitions(partitions)?;
    if let Some(existing) = existing.filter(|existing| *existing != partitions) {
        return Err(Refusal::UnequalCopies { asked: partitions, existing });
    }
    // The broker will say that it exists, which is what tools that create if need be wait for.
    if topic.exists() { Ok(()) } else { reserve(cx, topic, partitions) }
}

impl Rewrite for CreatePartitionsRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        cx.request.validate_only = self.validate_only;
        let check = |cx: &mut Context, entry: &mut CreatePartitionsTopic, topic: &Arc<Topic>| {
            for node in entry.assignments.iter_mut().flatten().flat_map(|new| &mut new.broker_ids) {
                *node = cx.latest.real_node(*node);
            }
            cx.limits(topic).check_partitions(entry.count)?;
            cx.want(|lookup| lookup.sync = true);
            reserve(cx, topic, entry.count)
        };
        local.results =
            topics::admit_if(cx, &mut self.topics, Right::Admin, &Ok(()), check, |entry, why| {
                let answer = CreatePartitionsTopicResult::default().with_name(entry.name.clone());
                answer.with_error_code(why.code()).with_error_message(why.message())
            });
        Verdict::for_rest(&self.topics)
    }

    fn response(response: &mut Self::Response, local: &Self::Response, cx: &mut Context) {
        topics::reveal_with(cx, &mut response.results, |cx, entry, topic| {
            settle(cx, &topic, entry.error_code);
            messages::scrub(cx, entry.error_code, &mut entry.error_message, Some(&topic));
            if entry.error_code == 0 && !cx.request.validate_only {
                cx.want(|lookup| lookup.grown.push(topic));
            }
        });
        response.results.extend(local.results.clone());
    }
}

impl Rewrite for DeleteTopicsRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        let answer = |name: Option<TopicName>, why: &Refusal| {
            let answer = DeletableTopicResult::default().with_name(name);
            answer.with_error_code(why.code()).with_error_message(why.message())
        };
        if cx.version >= 6 {
            local.responses =
                topics::admit(cx, &mut self.topics, Right::Admin, &Ok(()), |entry, why| {
                    answer(entry.name.clone(), why).with_topic_id(entry.topic_id)
                });
            return Verdict::for_rest(&self.topics);
        }
        let names = &mut self.topic_names;
        local.responses = topics::admit(cx, names, Right::Admin, &Ok(()), |name, why| {
            answer(Some(name.clone()), why)
        });
        Verdict::for_rest(names)
    }

    fn response(response: &mut Self::Response, local: &Self::Response, cx: &mut Context) {
        topics::reveal_with(cx, &mut response.responses, |cx, entry, topic| {
            cx.audit(&topic, entry.error_code);
            messages::scrub(cx, entry.error_code, &mut entry.error_message, Some(&topic));
            if entry.error_code == 0 {
                if let Some(why) = cx.found.and_then(|found| found.refused.get(&topic.cluster)) {
                    let why = cx.refuse(&topic.client, why.clone());
                    (entry.error_code, entry.error_message) =
                        (why.code(), why.message().filter(|_| cx.version >= 5));
                }
                let is_unified = cx.view.is_unified();
                cx.want(|lookup| {
                    lookup.deleted.push(topic);
                    lookup.is_unified = is_unified;
                });
            }
        });
        response.responses.extend(local.responses.clone());
    }
}

/// Sets partitions aside, once the catalog is fresh: others create topics on the cluster too.
fn reserve(cx: &mut Context, topic: &Topic, partitions: i32) -> Result<(), Refusal> {
    match cx.found {
        None if cx.request.validate_only => Ok(()),
        None => {
            cx.want(|lookup| lookup.claims.push((topic.pair_name.clone(), partitions)));
            Ok(())
        }
        Some(found) if !found.synced && cx.view.routing.rules.limits_partitions() => {
            Err(Refusal::Unchecked)
        }
        Some(_) => {
            cx.request.partitions.push((topic.cluster.clone(), partitions));
            let (reservations, holder) =
                (&cx.view.cluster().reservations, Some(cx.state.throttle.connection));
            reservations.reserve(
                holder,
                cx.limits(topic),
                cx.directory(),
                topic,
                partitions,
                cx.now,
            )
        }
    }
}

/// Gives back what was set aside in vain. After a time-out the topic may yet appear, and one that
/// exists may not be in the catalog yet.
fn settle(cx: &mut Context, topic: &Arc<Topic>, code: i16) {
    let may_exist = [0, E::RequestTimedOut.code(), E::TopicAlreadyExists.code()].contains(&code);
    if cx.request.validate_only || !may_exist {
        cx.view.cluster().reservations.release(Some(cx.state.throttle.connection), &topic.cluster);
    }
    cx.audit(topic, code);
}
