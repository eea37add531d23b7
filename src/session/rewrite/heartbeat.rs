//! Heartbeats of consumer groups (KIP-848) and share groups. A null field means "unchanged".

use kafka_protocol::ResponseError;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use super::context::Context;
use super::ids::Id;
use super::subscriptions::{MAX_NAME_BYTES, compile, size_of_names};
use super::topics::{Entry, entries};
use super::verdict::{Rewrite, Verdict};
use super::{ids, members, messages, starts, topics, twins};
use crate::policy::{Refusal, Right};
use crate::session::event::Event;
use crate::session::lookup::Hint;

entries! {
    consumer_group_heartbeat_request::TopicPartitions { id: topic_id, }
    consumer_group_heartbeat_response::TopicPartitions { id: topic_id, }
    share_group_heartbeat_response::TopicPartitions { id: topic_id, }
}

/// The fields that both kinds of heartbeat have, and the regex that one has.
struct Heartbeat<'a> {
    group: &'a mut StrBytes,
    member: &'a str,
    epoch: i32,
    names: &'a mut Option<Vec<TopicName>>,
    regex: Option<StrBytes>,
}

/// An error code and its message.
struct Failure(i16, Option<StrBytes>);

impl From<Refusal> for Failure {
    fn from(why: Refusal) -> Self {
        Self(why.code(), why.message())
    }
}

impl Heartbeat<'_> {
    fn subscribe(self, cx: &mut Context) -> Result<(), Failure> {
        ids::admit(cx, Id::Group, self.group)?;
        let resolve =
            |name: &mut TopicName| Ok(topics::resolve(cx, name, Right::Read)?.client.clone());
        let names = self.names.take().map(|mut names| names.iter_mut().map(resolve).collect());
        let names: Option<Vec<_>> =
            names.map_or(Ok(None), |names: Result<_, Refusal>| names.map(Some))?;
        if names.as_deref().is_some_and(|names| size_of_names(names) > MAX_NAME_BYTES) {
            let message = "hermes-bridge: the subscription has too many topics; use a regex";
            return Err(Failure(ResponseError::InvalidRequest.code(), Some(message.into())));
        }
        let invalid = Failure(ResponseError::InvalidRegularExpression.code(), None);
        let regex = match self.regex.as_deref() {
            None => None,
            Some("") => Some(None),
            Some(pattern) => Some(Some(compile(pattern).ok_or(invalid)?)),
        };
        if matches!(regex, Some(Some(_))) {
            cx.want(|lookup| lookup.sync = true);
        }
        if cx.is_waiting() {
            return Ok(());
        }
        // A member that joins again keeps its id, but not its subscription.
        if self.epoch <= 0 {
            cx.state.subscriptions.remove(self.group, self.member);
        }
        // Epoch -2 is a static member that will be back.
        if self.epoch == -1 {
            members::note_leave(cx, self.group);
        }
        if self.epoch < 0 {
            return Ok(());
        }

        let (member, is_new) = cx.state.subscriptions.member(self.group, self.member);
        let has_spoken = names.is_some() || regex.is_some();
        // This error has clients repeat every field. After the others that it retries, librdkafka
        // sends the same request again.
        if is_new && !has_spoken && self.epoch > 0 {
            return Err(Failure(ResponseError::NotCoordinator.code(), None));
        }
        member.is_known |= has_spoken;
        member.names = names.unwrap_or_else(|| std::mem::take(&mut member.names));
        member.regex = regex.unwrap_or_else(|| member.regex.take());
        if member.regex.is_some() {
            cx.events.push(Event::Hint(Hint::Stale));
        }
        let topics = member.topics(cx.view);
        if cx.api.key == ApiKey::ConsumerGroupHeartbeat {
            starts::record(cx, self.group, &topics);
        } else if !cx.view.is_idle() {
            topics.iter().for_each(|topic| cx.note_strict_use(topic));
        }
        members::note_member(cx, self.group, &topics, None);
        if cx.is_waiting() {
            return Ok(());
        }
        let topics =
            cx.state.subscriptions.member(self.group, self.member).0.renew(&topics, has_spoken);
        *self.names = topics.map(|topics| topics.iter().map(|t| TopicName(t.to_wire())).collect());
        Ok(())
    }
}

fn show_outcome(
    error_code: &mut i16,
    message: &mut Option<StrBytes>,
    assigned: Option<&mut Vec<impl Entry>>,
    cx: &mut Context,
) {
    if *error_code != 0 {
        cx.state.subscriptions.doubt();
    }
    messages::scrub(cx, *error_code, message, None);
    let Some(assigned) = assigned else { return };
    // An assignment is sent once. If a look-up has not found one of its topics, the member must
    // take the reply for lost, and ask again in full.
    let directory = &cx.latest.cluster().directory;
    let mut ids = assigned.iter_mut().filter_map(Entry::id);
    if ids.any(|id| directory.by_cluster_id(*id).is_none()) && *error_code == 0 {
        *error_code = ResponseError::NotCoordinator.code();
    }
    topics::reveal(cx, assigned);
}

impl Rewrite for ConsumerGroupHeartbeatRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        let regex = self.subscribed_topic_regex.as_mut().map(std::mem::take);
        let (group, names) = (&mut self.group_id.0, &mut self.subscribed_topic_names);
        let beat =
            Heartbeat { group, member: &self.member_id, epoch: self.member_epoch, names, regex };
        if let Err(Failure(code, message)) = beat.subscribe(cx) {
            (local.error_code, local.error_message) = (code, message);
            return Verdict::Answer;
        }
        // A topic that the member can no longer name counts as given up.
        self.topic_partitions.iter_mut().for_each(|owned| topics::rename_ids(cx, owned));
        self.topic_partitions
            .iter_mut()
            .flatten()
            .for_each(|owned| twins::to_real(cx, &mut owned.partitions));
        twins::note_group(cx, &self.group_id);
        Verdict::Forward
    }

    fn response(response: &mut Self::Response, _: &Self::Response, cx: &mut Context) {
        // The member comes from the other cluster. This error has it join again.
        if cx.view.is_unified() && response.error_code == ResponseError::GroupIdNotFound.code() {
            response.error_code = ResponseError::UnknownMemberId.code();
        }
        let given = response.assignment.iter_mut().flat_map(|given| &mut given.topic_partitions);
        given.for_each(|topic| twins::show_both(cx, &mut topic.partitions));
        let assigned = response.assignment.as_mut().map(|given| &mut given.topic_partitions);
        show_outcome(&mut response.error_code, &mut response.error_message, assigned, cx);
    }
}

impl Rewrite for ShareGroupHeartbeatRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        let (group, names) = (&mut self.group_id.0, &mut self.subscribed_topic_names);
        let (member, epoch) = (&*self.member_id, self.member_epoch);
        let beat = Heartbeat { group, member, epoch, names, regex: None };
        let Err(Failure(code, message)) = beat.subscribe(cx) else {
            return Verdict::Forward;
        };
        (local.error_code, local.error_message) = (code, message);
        Verdict::Answer
    }

    fn response(response: &mut Self::Response, _: &Self::Response, cx: &mut Context) {
        let assigned = response.assignment.as_mut().map(|given| &mut given.topic_partitions);
        show_outcome(&mut response.error_code, &mut response.error_message, assigned, cx);
    }
}
