//! Classic groups with one member at a time. The first broker coordinates them all.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::offset_commit_response::*;
use kafka_protocol::messages::offset_fetch_response::*;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use super::{Call, Cluster, Delay};

/// Each partition's offset and metadata.
type Offsets = BTreeMap<i32, (i64, Option<StrBytes>)>;

#[derive(Default)]
pub(super) struct Group {
    generation: i32,
    member: Option<Member>,
    offsets: BTreeMap<TopicName, Offsets>,
}

struct Member {
    id: StrBytes,
    subscription: Bytes,
    session: Duration,
    heard: Duration,
}

impl Group {
    fn state(&self) -> StrBytes {
        if self.member.is_some() { "Stable" } else { "Empty" }.into()
    }

    /// Also counts as the member's heartbeat.
    fn check(&mut self, id: &str, generation: i32, call: Call) -> Result<(), E> {
        let member = self.member.as_mut().filter(|member| *member.id == *id);
        member.ok_or(E::UnknownMemberId)?.heard = call.now;
        (generation == self.generation).then_some(()).ok_or(E::IllegalGeneration)
    }
}

fn code(outcome: Result<(), E>) -> i16 {
    outcome.err().map_or(0, |error| error.code())
}

impl Cluster {
    fn group(&mut self, id: &str, call: Call) -> Result<&mut Group, E> {
        if call.broker != self.brokers[0] {
            return Err(E::NotCoordinator);
        }
        let group = self.groups.entry(id.into()).or_default();
        group.member.take_if(|member| call.now >= member.heard + member.session);
        Ok(group)
    }

    /// A coordinator that starts gives each member a whole session to be heard from.
    pub fn restart(&mut self, now: Duration) {
        let members = self.groups.values_mut().filter_map(|group| group.member.as_mut());
        members.for_each(|member| member.heard = now);
    }

    pub(super) fn find_coordinator(
        &mut self,
        _: FindCoordinatorRequest,
        _: Call,
    ) -> Result<FindCoordinatorResponse, Delay> {
        let found = FindCoordinatorResponse::default().with_node_id(self.brokers[0].into());
        Ok(found.with_host(self.host(self.brokers[0]).into()).with_port(9092))
    }

    pub(super) fn join_group(
        &mut self,
        mut request: JoinGroupRequest,
        call: Call,
    ) -> Result<JoinGroupResponse, Delay> {
        let new_id = format!("member-{}-{}", self.next_id(), self.name).into();
        let refused = |error: E| Ok(JoinGroupResponse::default().with_error_code(error.code()));
        let group = match self.group(&request.group_id, call) {
            Ok(group) => group,
            Err(error) => return refused(error),
        };
        let id = match &group.member {
            Some(member) if member.id == request.member_id => member.id.clone(),
            _ if !request.member_id.is_empty() => return refused(E::UnknownMemberId),
            None => new_id,
            // The rebalance waits for the other member, which never joins again.
            Some(other) => {
                let is_ready =
                    move |all: &Self| all.groups[request.group_id.as_str()].member.is_none();
                return Err(Delay {
                    until: other.heard + other.session,
                    is_ready: Box::new(is_ready),
                });
            }
        };
        let (protocol, session) = (request.protocols.remove(0), request.session_timeout_ms as u64);
        let listed = JoinGroupResponseMember::default()
            .with_member_id(id.clone())
            .with_metadata(protocol.metadata.clone());
        group.generation += 1;
        group.member = Some(Member {
            id: id.clone(),
            subscription: protocol.metadata,
            session: Duration::from_millis(session),
            heard: call.now,
        });
        Ok(JoinGroupResponse::default()
            .with_generation_id(group.generation)
            .with_protocol_name(Some(protocol.name))
            .with_leader(id.clone())
            .with_member_id(id)
            .with_members(vec![listed]))
    }

    pub(super) fn sync_group(
        &mut self,
        mut request: SyncGroupRequest,
        call: Call,
    ) -> Result<SyncGroupResponse, Delay> {
        let group = self.group(&request.group_id, call);
        let error =
            code(group.and_then(|g| g.check(&request.member_id, request.generation_id, call)));
        let own = request.assignments.pop().filter(|_| error == 0).unwrap_or_default();
        Ok(SyncGroupResponse::default().with_error_code(error).with_assignment(own.assignment))
    }

    pub(super) fn heartbeat(
        &mut self,
        request: HeartbeatRequest,
        call: Call,
    ) -> Result<HeartbeatResponse, Delay> {
        let group = self.group(&request.group_id, call);
        let error =
            code(group.and_then(|g| g.check(&request.member_id, request.generation_id, call)));
        Ok(HeartbeatResponse::default().with_error_code(error))
    }

    pub(super) fn leave_group(
        &mut self,
        request: LeaveGroupRequest,
        call: Call,
    ) -> Result<LeaveGroupResponse, Delay> {
        let group = match self.group(&request.group_id, call) {
            Ok(group) => group,
            Err(error) => return Ok(LeaveGroupResponse::default().with_error_code(error.code())),
        };
        let members = request.members.into_iter().map(|leaving| {
            let left = group.member.take_if(|member| member.id == leaving.member_id);
            let error = code(left.map(drop).ok_or(E::UnknownMemberId));
            MemberResponse::default().with_member_id(leaving.member_id).with_error_code(error)
        });
        Ok(LeaveGroupResponse::default().with_members(members.collect()))
    }

    pub(super) fn describe_groups(
        &mut self,
        request: DescribeGroupsRequest,
        call: Call,
    ) -> Result<DescribeGroupsResponse, Delay> {
        let groups = request.groups.into_iter().map(|id| {
            let described = match self.group(&id, call) {
                Ok(group) => {
                    let members = group.member.iter().map(|member| {
                        let listed =
                            DescribedGroupMember::default().with_member_id(member.id.clone());
                        listed.with_member_metadata(member.subscription.clone())
                    });
                    DescribedGroup::default()
                        .with_group_state(group.state())
                        .with_protocol_type("consumer".into())
                        .with_members(members.collect())
                }
                Err(error) => DescribedGroup::default().with_error_code(error.code()),
            };
            described.with_group_id(id)
        });
        Ok(DescribeGroupsResponse::default().with_groups(groups.collect()))
    }

    pub(super) fn list_groups(
        &mut self,
        _: ListGroupsRequest,
        call: Call,
    ) -> Result<ListGroupsResponse, Delay> {
        let listed = Vec::from_iter(self.groups.keys().cloned()).into_iter().filter_map(|id| {
            let group =
                self.group(&id, call).ok().filter(|g| g.generation > 0 || !g.offsets.is_empty())?;
            Some(
                ListedGroup::default()
                    .with_group_state(group.state())
                    .with_group_id(GroupId(id.into())),
            )
        });
        Ok(ListGroupsResponse::default().with_groups(listed.collect()))
    }

    pub(super) fn commit_offsets(
        &mut self,
        request: OffsetCommitRequest,
        call: Call,
    ) -> Result<OffsetCommitResponse, Delay> {
        let generation = request.generation_id_or_member_epoch;
        let counts = BTreeMap::from_iter(
            self.topics.iter().map(|(name, t)| (name.clone(), t.partitions.len())),
        );
        let mut group = self.group(&request.group_id, call).and_then(|group| {
            // Anyone may commit for a group that has no member.
            if generation >= 0 || group.member.is_some() {
                group.check(&request.member_id, generation, call)?;
            }
            Ok(group)
        });
        let topics = request.topics.into_iter().map(|topic| {
            let partitions = topic.partitions.into_iter().map(|new| {
                let index = new.partition_index;
                let outcome = match &mut group {
                    _ if counts.get(topic.name.as_str()) <= Some(&(index as usize)) => {
                        Err(E::UnknownTopicOrPartition)
                    }
                    Err(error) => Err(*error),
                    Ok(group) => {
                        let offsets = group.offsets.entry(topic.name.clone()).or_default();
                        offsets.insert(index, (new.committed_offset, new.committed_metadata));
                        Ok(())
                    }
                };
                OffsetCommitResponsePartition::default()
                    .with_partition_index(index)
                    .with_error_code(code(outcome))
            });
            OffsetCommitResponseTopic::default()
                .with_partitions(partitions.collect())
                .with_name(topic.name)
        });
        Ok(OffsetCommitResponse::default().with_topics(topics.collect()))
    }

    pub(super) fn fetch_offsets(
        &mut self,
        request: OffsetFetchRequest,
        call: Call,
    ) -> Result<OffsetFetchResponse, Delay> {
        let all = match self.group(&request.group_id, call) {
            Ok(group) => &group.offsets,
            Err(error) => return Ok(OffsetFetchResponse::default().with_error_code(error.code())),
        };
        let asked: Vec<(TopicName, Vec<i32>)> = match request.topics {
            Some(topics) => topics.into_iter().map(|t| (t.name, t.partition_indexes)).collect(),
            None => {
                all.iter().map(|(name, t)| (name.clone(), t.keys().copied().collect())).collect()
            }
        };
        let topics = asked.into_iter().map(|(name, partitions)| {
            let partitions = partitions.into_iter().map(|index| {
                let known = all.get(&name).and_then(|offsets| offsets.get(&index)).cloned();
                let (offset, metadata) = known.unwrap_or((-1, None));
                OffsetFetchResponsePartition::default()
                    .with_partition_index(index)
                    .with_committed_offset(offset)
                    .with_metadata(Some(metadata.unwrap_or_default()))
            });
            OffsetFetchResponseTopic::default()
                .with_partitions(partitions.collect())
                .with_name(name)
        });
        Ok(OffsetFetchResponse::default().with_topics(topics.collect()))
    }
}
