//! Changes to a group, made from outside it.

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::offset_commit_request::*;
use kafka_protocol::messages::offset_delete_request::*;
use kafka_protocol::messages::*;

use super::cluster::check;
use super::groups::Group;
use super::partitions::Partition;
use crate::repoint::commits::Commit;

/// A group that does not exist needs no change.
fn check_all(codes: impl IntoIterator<Item = i16>) -> anyhow::Result<()> {
    codes
        .into_iter()
        .filter(|code| *code != E::GroupIdNotFound.code())
        .try_for_each(|code| check(code, None))
}

impl Group {
    /// The coordinator refuses this while the group has members. A topic's partitions come together.
    pub async fn commit(&self, commits: &[(Partition, Commit)]) -> anyhow::Result<()> {
        let topics = commits.chunk_by(|a, b| a.0.0 == b.0.0).map(|of_topic| {
            let partitions = of_topic.iter().map(|((_, index), commit)| {
                OffsetCommitRequestPartition::default()
                    .with_partition_index(*index)
                    .with_committed_offset(commit.offset)
                    .with_committed_metadata(Some(commit.metadata.clone().into()))
            });
            let topic =
                OffsetCommitRequestTopic::default().with_name(of_topic[0].0.0.to_wire().into());
            topic.with_partitions(partitions.collect())
        });
        let request = OffsetCommitRequest::default().with_group_id(self.id.clone().into());
        let topics = self.call(request.with_topics(topics.collect())).await?.topics;
        topics
            .iter()
            .flat_map(|topic| &topic.partitions)
            .try_for_each(|p| check(p.error_code, None))
    }

    pub async fn delete(&self) -> anyhow::Result<()> {
        let request =
            DeleteGroupsRequest::default().with_groups_names(vec![self.id.clone().into()]);
        check_all(self.call(request).await?.results.iter().map(|result| result.error_code))
    }

    pub async fn delete_offsets(&self, partitions: &[Partition]) -> anyhow::Result<()> {
        let topics = partitions.chunk_by(|a, b| a.0 == b.0).map(|of_topic| {
            let entry = |(_, index): &Partition| {
                OffsetDeleteRequestPartition::default().with_partition_index(*index)
            };
            let topic =
                OffsetDeleteRequestTopic::default().with_name(of_topic[0].0.to_wire().into());
            topic.with_partitions(of_topic.iter().map(entry).collect())
        });
        let request = OffsetDeleteRequest::default().with_group_id(self.id.clone().into());
        check_all([self.call(request.with_topics(topics.collect())).await?.error_code])
    }

    /// Has every member leave, in either protocol.
    pub async fn remove_members(&self) -> anyhow::Result<()> {
        let id = GroupId(self.id.clone());
        let classic =
            self.call(DescribeGroupsRequest::default().with_groups(vec![id.clone()])).await?.groups;
        check_all(classic.iter().map(|group| group.error_code))?;
        let members =
            Vec::from_iter(classic.into_iter().flat_map(|group| group.members).map(|member| {
                MemberIdentity::default()
                    .with_member_id(member.member_id)
                    .with_group_instance_id(member.group_instance_id)
            }));
        if !members.is_empty() {
            let request = LeaveGroupRequest::default().with_group_id(id).with_members(members);
            return check_all([self.call(request).await?.error_code]);
        }
        if self.offers::<ConsumerGroupDescribeRequest>() {
            let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![id.clone()]);
            for member in
                self.call(request).await?.groups.into_iter().flat_map(|group| group.members)
            {
                let leave = ConsumerGroupHeartbeatRequest::default()
                    .with_group_id(id.clone())
                    .with_member_epoch(-1);
                self.call(
                    leave.with_member_id(member.member_id).with_instance_id(member.instance_id),
                )
                .await?;
            }
        }
        Ok(())
    }
}
