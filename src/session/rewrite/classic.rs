//! The classic group protocol, whose members exchange subscriptions and assignments as bytes.

use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_groups_response::DescribedGroup;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use super::context::Context;
use super::ids::Id;
use super::verdict::{Rewrite, Verdict};
use super::{ids, members, messages, starts, topics, twins};
use crate::kafka::membership::{self, Blob, UserData};
use crate::topics::Topic;

/// Other protocols, such as Connect's, have their own formats and name no topics.
const CONSUMER: &str = "consumer";
/// Keeps a follower from spinning while it waits for its leader.
const REJOIN_PAUSE_MS: i32 = 500;

impl Rewrite for JoinGroupRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        cx.request.consumer_protocol = *self.protocol_type == *CONSUMER;
        cx.state.joined_other_protocol = !cx.request.consumer_protocol;
        let mut topics = Vec::new();
        for protocol in &mut self.protocols {
            topics = to_cluster(Blob::Subscription, &mut protocol.metadata, cx);
        }
        let verdict = ids::admit_whole(cx, Id::Group, &mut self.group_id.0, &mut local.error_code);
        if verdict == Verdict::Forward {
            twins::note_group(cx, &self.group_id);
            starts::record(cx, &self.group_id, &topics);
            members::note_member(cx, &self.group_id, &topics, Some(self.session_timeout_ms));
        }
        verdict
    }

    fn response(response: &mut Self::Response, _: &Self::Response, cx: &mut Context) {
        for member in &mut response.members {
            to_client(Blob::Subscription, &mut member.metadata, cx);
        }
    }
}

impl Rewrite for SyncGroupRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        // Only v5 says which protocol it is. On a new connection, assume the usual one.
        let said = self.protocol_type.as_deref().map(|protocol| protocol == CONSUMER);
        cx.request.consumer_protocol = said.unwrap_or(!cx.state.joined_other_protocol);
        for member in &mut self.assignments {
            to_cluster(Blob::Assignment, &mut member.assignment, cx);
        }
        ids::admit_whole(cx, Id::Group, &mut self.group_id.0, &mut local.error_code)
    }

    fn response(response: &mut Self::Response, _: &Self::Response, cx: &mut Context) {
        // A static member that returns is given its old assignment with no rebalance, also if an
        // alias has moved since. Once the leader joins again, the group does rebalance.
        if !to_client(Blob::Assignment, &mut response.assignment, cx) && response.error_code == 0 {
            response.error_code = ResponseError::RebalanceInProgress.code();
            cx.long_poll(REJOIN_PAUSE_MS);
        }
    }
}

impl Rewrite for HeartbeatRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        let verdict = ids::admit_whole(cx, Id::Group, &mut self.group_id.0, &mut local.error_code);
        if verdict == Verdict::Forward {
            twins::note_group(cx, &self.group_id);
            if members::note_heartbeat(cx, &self.group_id, &self.member_id) {
                local.error_code = ResponseError::RebalanceInProgress.code();
                return Verdict::Answer;
            }
        }
        verdict
    }
}

impl Rewrite for LeaveGroupRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        let verdict = ids::admit_whole(cx, Id::Group, &mut self.group_id.0, &mut local.error_code);
        members::note_leave(cx, &self.group_id);
        verdict
    }
}

impl Rewrite for DescribeGroupsRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        cx.state.memberships.inspects_groups = true;
        let has_message = cx.version >= 6;
        local.groups = ids::admit_each(
            cx,
            Id::Group,
            &mut self.groups,
            |id| &mut id.0,
            |id, why| {
                let answer = DescribedGroup::default().with_group_id(id.clone());
                answer
                    .with_error_code(why.code())
                    .with_error_message(why.message().filter(|_| has_message))
            },
        );
        Verdict::for_rest(&self.groups)
    }

    fn response(response: &mut Self::Response, local: &Self::Response, cx: &mut Context) {
        response.groups.retain_mut(|group| {
            messages::scrub(cx, group.error_code, &mut group.error_message, None);
            // The members may be direct clients, whose user data holds the cluster's names.
            let describe = |kind, blob: &mut Bytes| {
                let renamed =
                    membership::rename(kind, UserData::Drop, blob, |n| client_name(n, cx));
                *blob = renamed.unwrap_or_default();
            };
            for member in group.members.iter_mut().filter(|_| *group.protocol_type == *CONSUMER) {
                describe(Blob::Subscription, &mut member.member_metadata);
                describe(Blob::Assignment, &mut member.member_assignment);
            }
            ids::reveal(cx, Id::Group, &mut group.group_id.0)
        });
        response.groups.extend(local.groups.clone());
    }
}

/// Topics that the client may not see are left out: it hears of those from Metadata.
/// Gives the others.
fn to_cluster(kind: Blob, blob: &mut Bytes, cx: &Context) -> Vec<Arc<Topic>> {
    let mut topics = Vec::new();
    rename(kind, blob, cx, |name| {
        let topic =
            cx.directory().by_client_name(name).ok()?.filter(|topic| topics::may_see(cx, topic))?;
        topics.push(topic.clone());
        Some(topic.cluster.to_wire())
    });
    topics.sort_unstable_by(|a, b| a.client.cmp(&b.client));
    topics.dedup();
    topics
}

/// False if a topic had to be left out.
fn to_client(kind: Blob, blob: &mut Bytes, cx: &Context) -> bool {
    let (original, mut is_whole) = (blob.clone(), true);
    rename(kind, blob, cx, |name| {
        let shown = client_name(name, cx);
        is_whole &= shown.is_some();
        shown
    });
    is_whole || *blob == original
}

fn client_name(name: &str, cx: &Context) -> Option<StrBytes> {
    let topic = cx.directory().by_any_name(name)?;
    topics::may_see(cx, &topic).then(|| topic.client.to_wire())
}

/// Bytes in another format pass as they are: the members agree on them, and the broker does not
/// need them.
fn rename(kind: Blob, blob: &mut Bytes, cx: &Context, name: impl FnMut(&str) -> Option<StrBytes>) {
    if cx.request.consumer_protocol
        && let Ok(renamed) = membership::rename(kind, UserData::Keep, blob, name)
    {
        *blob = renamed;
    }
}
