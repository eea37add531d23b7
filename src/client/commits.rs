//! The committed offsets of many groups, in few requests.

use std::collections::{BTreeMap, HashMap};

use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup as ShareGroup;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::{DescribeShareGroupOffsetsRequest, OffsetFetchRequest};

use super::groups::Group;
use super::partitions::Partition;
use crate::repoint::commits::Commit;
use crate::topics::ClusterTopic;

const GROUPS_AT_ONCE: usize = 100;
/// The first version of OffsetFetch that takes several groups.
const BATCHED: i16 = 8;

type Commits = BTreeMap<Partition, Commit>;

/// In the order of `groups`. A share group's start offsets stand for its commits, and a group that the
/// bridge may not read has none.
pub(crate) async fn all_commits(groups: &[Group]) -> anyhow::Result<Vec<Commits>> {
    let (mut found, mut batches) =
        (HashMap::<String, Commits>::new(), BTreeMap::<_, Vec<_>>::new());
    for group in groups {
        if group.is_share() || group.offers_version::<OffsetFetchRequest>(BATCHED) {
            batches.entry((&group.coordinator, group.is_share())).or_default().push(group);
        } else {
            found.insert(group.id.to_string(), group.commits().await.unwrap_or_default());
        }
    }
    let mut add = |group: &str, topic: &str, partition, offset, metadata: &str| {
        let commit = Commit { offset, metadata: metadata.into() };
        let name = ClusterTopic::new(topic.into()).ok().filter(|_| offset >= 0);
        found.entry(group.into()).or_default().extend(name.map(|name| ((name, partition), commit)));
    };
    for some in Vec::from_iter(batches.values().flat_map(|all| all.chunks(GROUPS_AT_ONCE))) {
        let ids = Vec::from_iter(some.iter().map(|group| group.id.clone().into())).into_iter();
        if some[0].is_share() {
            let asked = ids.map(|id| ShareGroup::default().with_group_id(id).with_topics(None));
            let request = DescribeShareGroupOffsetsRequest::default().with_groups(asked.collect());
            for group in some[0].call(request).await?.groups {
                for (topic, p) in
                    group.topics.iter().flat_map(|own| own.partitions.iter().map(move |p| (own, p)))
                {
                    add(&group.group_id, &topic.topic_name, p.partition_index, p.start_offset, "");
                }
            }
        } else {
            let asked = ids
                .map(|id| OffsetFetchRequestGroup::default().with_group_id(id).with_topics(None));
            for group in some[0]
                .call(OffsetFetchRequest::default().with_groups(asked.collect()))
                .await?
                .groups
            {
                for (topic, p) in
                    group.topics.iter().flat_map(|own| own.partitions.iter().map(move |p| (own, p)))
                {
                    let metadata = p.metadata.as_deref().unwrap_or_default();
                    add(
                        &group.group_id,
                        &topic.name,
                        p.partition_index,
                        p.committed_offset,
                        metadata,
                    );
                }
            }
        }
    }
    Ok(groups.iter().map(|group| found.remove(&*group.id).unwrap_or_default()).collect())
}
