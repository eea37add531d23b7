//! Consumer groups, as their coordinators see them.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::future::try_join_all;
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::FindCoordinatorRequest;
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, DescribeGroupsRequest, GroupId, ListGroupsRequest,
    OffsetFetchRequest, ShareGroupDescribeRequest,
};
use kafka_protocol::protocol::Request;
use kafka_protocol::protocol::StrBytes;
use tokio::time::timeout;

use super::cluster::{self, ClusterClient};
use crate::kafka::membership::{self, Blob};
use crate::net::{Client, Dialler};
use crate::routing::Broker;
use crate::routing::BrokerAddr;
use crate::session::View;
use crate::topics::ClusterTopic;

const DEADLINE: Duration = Duration::from_secs(15);
/// The last version that takes one group, which every broker still serves.
const OFFSET_FETCH: i16 = 7;

pub(crate) struct Group {
    /// As on the cluster.
    pub name: String,
    pub state: String,
    pub consuming: bool,
    /// Committed offsets by partition.
    pub offsets: BTreeMap<i32, i64>,
}

/// Those that are consuming the topic or have committed offsets in it, by name.
pub(crate) async fn of_topic(
    view: &View,
    dialler: &Dialler,
    topic: &ClusterTopic,
) -> anyhow::Result<Vec<Group>> {
    ensure!(!view.brokers.is_empty(), "the cluster has not answered yet");
    ensure!(view.versions.contains_key(&ListGroupsRequest::KEY), "the cluster cannot list groups");
    let partitions = view.catalog.get(topic).map_or(0, |entry| entry.partitions);
    let each = view.brokers.iter().map(|broker| on_broker(broker, dialler, topic, partitions));
    let found =
        timeout(DEADLINE, try_join_all(each)).await.context("listing groups timed out")??;
    let mut groups: Vec<Group> = found.into_iter().flatten().collect();
    groups.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(groups)
}

async fn on_broker(
    broker: &Broker,
    dialler: &Dialler,
    topic: &ClusterTopic,
    partitions: i32,
) -> anyhow::Result<Vec<Group>> {
    let mut client = dialler.client(&broker.addr).await?;
    let listing = client.call(&ListGroupsRequest::default()).await?;
    check(listing.error_code, "list groups")?;
    let assigned = assignments(&mut client, &listing.groups, topic).await?;

    let mut groups = Vec::new();
    for listed in listing.groups {
        let offsets = match &*listed.group_type {
            "share" => BTreeMap::new(),
            _ => offsets(&mut client, &listed.group_id, topic, partitions).await?,
        };
        // Assignments are not shown during a rebalance, nor for Streams' own kind of group.
        let is_live = !matches!(&*listed.group_state, "Empty" | "Dead");
        let guess = is_live && !offsets.is_empty();
        let consuming = assigned.get(&listed.group_id).copied().unwrap_or(guess);
        if consuming || !offsets.is_empty() {
            let (name, state) = (listed.group_id.to_string(), listed.group_state.to_string());
            groups.push(Group { name, state, consuming, offsets });
        }
    }
    Ok(groups)
}

/// Whether each group has a member on the topic, for the groups that tell.
async fn assignments(
    client: &mut Client,
    groups: &[ListedGroup],
    topic: &str,
) -> anyhow::Result<HashMap<GroupId, bool>> {
    let of_kinds = |kinds: &[&str]| {
        let fitting = groups.iter().filter(|group| kinds.contains(&&*group.group_type));
        Some(fitting.map(|group| group.group_id.clone()).collect::<Vec<_>>())
            .filter(|ids| !ids.is_empty())
    };
    let mut known = HashMap::new();
    // A broker that names no kinds has only classic groups.
    if let Some(ids) = of_kinds(&["classic", ""]) {
        let described = client.call(&DescribeGroupsRequest::default().with_groups(ids)).await?;
        let settled = described.groups.into_iter().filter(|group| {
            group.error_code == 0 && matches!(&*group.group_state, "Stable" | "Empty")
        });
        known.extend(settled.map(|group| {
            let on_topic = group.members.iter().any(|m| assigns(&m.member_assignment, topic));
            (group.group_id, &*group.protocol_type == "consumer" && on_topic)
        }));
    }
    if let Some(ids) = of_kinds(&["consumer"]) {
        let request = ConsumerGroupDescribeRequest::default().with_group_ids(ids);
        for group in client.call(&request).await?.groups.into_iter().filter(|g| g.error_code == 0) {
            let mut topics =
                group.members.iter().flat_map(|m| &m.target_assignment.topic_partitions);
            known.insert(group.group_id.clone(), topics.any(|t| &**t.topic_name == topic));
        }
    }
    if let Some(ids) = of_kinds(&["share"]) {
        let request = ShareGroupDescribeRequest::default().with_group_ids(ids);
        for group in client.call(&request).await?.groups {
            let mut topics = group.members.iter().flat_map(|m| &m.subscribed_topic_names);
            known.insert(group.group_id.clone(), topics.any(|name| &***name == topic));
        }
    }
    Ok(known)
}

fn assigns(assignment: &[u8], topic: &str) -> bool {
    membership::topics_in(Blob::Assignment, assignment).iter().any(|name| name == topic)
}

async fn offsets(
    client: &mut Client,
    group: &GroupId,
    topic: &ClusterTopic,
    partitions: i32,
) -> anyhow::Result<BTreeMap<i32, i64>> {
    let wanted = OffsetFetchRequestTopic::default()
        .with_name(topic.to_wire().into())
        .with_partition_indexes((0..partitions).collect());
    let request =
        OffsetFetchRequest::default().with_group_id(group.clone()).with_topics(Some(vec![wanted]));

    // A group that has gone since the listing, or that this login may not read, has no offsets.
    let topics = client.call_up_to(&request, OFFSET_FETCH).await?.topics;
    let committed = topics.iter().flat_map(|t| &t.partitions).filter(|p| p.committed_offset >= 0);
    Ok(committed.map(|p| (p.partition_index, p.committed_offset)).collect())
}

fn check(code: i16, what: &str) -> anyhow::Result<()> {
    code.err().map_or(Ok(()), Err).with_context(|| format!("the broker would not {what}"))
}

async fn coordinator(cluster: &ClusterClient, group: &StrBytes) -> anyhow::Result<BrokerAddr> {
    /// The last version that takes one key.
    const ONE_KEY: i16 = 3;
    let request = FindCoordinatorRequest::default().with_key(group.clone());
    let found = cluster.call_until(&request, ONE_KEY, |_| true).await?;
    cluster::check(found.error_code, None)?;
    Ok(Broker::from_wire(found.node_id.0, &found.host, found.port)
        .context("it names no broker")?
        .addr)
}

/// The topics that a member of a classic group subscribes to.
pub(crate) async fn member_topics(
    cluster: &ClusterClient,
    group: &StrBytes,
    member: &str,
) -> anyhow::Result<Vec<String>> {
    let request = DescribeGroupsRequest::default().with_groups(vec![group.clone().into()]);
    let described =
        cluster.pool.call(&coordinator(cluster, group).await?, &request, cluster::DEADLINE).await?;
    let group = described.groups.first().context("the answer leaves the group out")?;
    cluster::check(group.error_code, None)?;
    let member = group.members.iter().find(|known| &*known.member_id == member);
    let Some(member) = member.filter(|_| &*group.protocol_type == "consumer") else {
        return Ok(Vec::new());
    };
    ensure!(&*group.group_state == "Stable", "a group shows no subscriptions while it rebalances");
    Ok(membership::topics_in(Blob::Subscription, &member.member_metadata))
}

/// The topics in which a group has committed an offset.
pub(crate) async fn committed_topics(
    cluster: &ClusterClient,
    group: &StrBytes,
) -> anyhow::Result<Vec<String>> {
    let request =
        OffsetFetchRequest::default().with_group_id(group.clone().into()).with_topics(None);
    let address = coordinator(cluster, group).await?;
    let fetched =
        cluster.pool.call_up_to(&address, &request, OFFSET_FETCH, cluster::DEADLINE).await?;
    cluster::check(fetched.error_code, None)?;
    let topics =
        fetched.topics.iter().filter(|t| t.partitions.iter().any(|p| p.committed_offset >= 0));
    Ok(topics.map(|topic| topic.name.to_string()).collect())
}

/// The ids of all groups.
pub(crate) async fn list(cluster: &ClusterClient) -> anyhow::Result<Vec<String>> {
    ensure!(!cluster.brokers.is_empty(), "{}", cluster.problem);
    let mut ids = Vec::new();
    for broker in &cluster.brokers {
        let listing = cluster
            .pool
            .call(&broker.addr, &ListGroupsRequest::default(), cluster::DEADLINE)
            .await?;
        cluster::check(listing.error_code, None)?;
        ids.extend(listing.groups.iter().map(|group| group.group_id.to_string()));
    }
    Ok(ids)
}
