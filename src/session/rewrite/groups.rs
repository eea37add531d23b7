//! Listing and deleting groups, and describing those of the newer protocols.

use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{
    consumer_group_describe_response as consumer, share_group_describe_response as share, *,
};

use super::context::Context;
use super::ids::Id;
use super::topics::entries;
use super::verdict::{Rewrite, Verdict};
use super::{ids, messages, topics, twins};

entries! {
    consumer::TopicPartitions { name: topic_name, id: topic_id, }
    share::TopicPartitions { name: topic_name, id: topic_id, }
}

impl Rewrite for ListGroupsRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        cx.state.memberships.inspects_groups = true;
        match cx.view.has_groups() {
            false => ids::admit_whole(cx, Id::Group, &mut "".into(), &mut local.error_code),
            true => Verdict::Forward,
        }
    }

    fn response(response: &mut Self::Response, _: &Self::Response, cx: &mut Context) {
        response.groups.retain_mut(|group| ids::reveal(cx, Id::Group, &mut group.group_id.0));
    }
}

impl Rewrite for DeleteGroupsRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        local.results = ids::admit_each(
            cx,
            Id::Group,
            &mut self.groups_names,
            |id| &mut id.0,
            |id, why| {
                DeletableGroupResult::default()
                    .with_group_id(id.clone())
                    .with_error_code(why.code())
            },
        );
        Verdict::for_rest(&self.groups_names)
    }

    fn response(response: &mut Self::Response, local: &Self::Response, cx: &mut Context) {
        for group in response.results.iter().filter(|group| group.error_code == 0) {
            if cx.view.routing.is_pair() {
                let is_unified = cx.view.is_unified();
                cx.want(|lookup| {
                    lookup.deleted_groups.push(group.group_id.to_string());
                    lookup.is_unified = is_unified;
                });
            }
        }
        // From v3 a result carries a message, which may quote the cluster's name for the group.
        response.results.iter_mut().for_each(|group| group.unknown_tagged_fields.clear());
        response.results.retain_mut(|group| ids::reveal(cx, Id::Group, &mut group.group_id.0));
        response.results.extend(local.results.clone());
    }
}

macro_rules! describe {
    ($request:ident, $kind:ident, |$member:ident, $cx:ident| $more:block) => {
        impl Rewrite for $request {
            fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
                cx.state.memberships.inspects_groups = true;
                local.groups = ids::admit_each(
                    cx,
                    Id::Group,
                    &mut self.group_ids,
                    |id| &mut id.0,
                    |id, why| {
                        let answer = $kind::DescribedGroup::default().with_group_id(id.clone());
                        answer.with_error_code(why.code()).with_error_message(why.message())
                    },
                );
                Verdict::for_rest(&self.group_ids)
            }

            fn response(response: &mut Self::Response, local: &Self::Response, $cx: &mut Context) {
                response.groups.retain_mut(|group| {
                    messages::scrub($cx, group.error_code, &mut group.error_message, None);
                    for $member in &mut group.members {
                        topics::reveal($cx, &mut $member.subscribed_topic_names);
                        topics::reveal($cx, &mut $member.assignment.topic_partitions);
                        $more
                    }
                    ids::reveal($cx, Id::Group, &mut group.group_id.0)
                });
                response.groups.extend(local.groups.clone());
            }
        }
    };
}

describe!(ShareGroupDescribeRequest, share, |member, cx| {});
describe!(ConsumerGroupDescribeRequest, consumer, |member, cx| {
    topics::reveal(cx, &mut member.target_assignment.topic_partitions);
    let assignments = [&mut member.assignment, &mut member.target_assignment];
    for topic in assignments.into_iter().flat_map(|given| &mut given.topic_partitions) {
        twins::show_both(cx, &mut topic.partitions);
    }
    // Only a direct client can have one, and it is written in the cluster's names.
    member.subscribed_topic_regex = None;
});
