//! Consumer groups, as their coordinators see them.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, ensure};
use futures_util::future::try_join_all;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Request, StrBytes};

use super::cluster::{ClusterClient, DEADLINE, check};
use super::partitions::Partition;
use super::pool::Pool;
use crate::kafka::membership::{self, Blob};
use crate::repoint::commits::Commit;
use crate::routing::{Broker, BrokerAddr};
use crate::topics::ClusterTopic;

/// The last versions that take one group, which every broker still serves.
const FIND_ONE: i16 = 3;
const FETCH_ONE: i16 = 7;

/// A group at its coordinator.
pub(crate) struct Group {
    /// As on the cluster.
    pub id: StrBytes,
    /// Both are empty unless the group was listed. A broker that names no kind has only classic groups.
    pub state: String,
    kind: String,
    pub(super) coordinator: BrokerAddr,
    pool: Arc<Pool>,
}

/// Every group of the cluster, by id.
pub(crate) async fn list(cluster: &ClusterClient) -> anyhow::Result<Vec<Group>> {
    ensure!(!cluster.brokers.is_empty(), "{}", cluster.problem);
    let on_broker = async |broker: &Broker| {
        let listing =
            cluster.pool.call(&broker.addr, &ListGroupsRequest::default(), DEADLINE).await?;
        check(listing.error_code, None).context("the broker would not list groups")?;
        anyhow::Ok(Vec::from_iter(listing.groups.into_iter().map(|listed| Group {
            id: listed.group_id.to_string().into(),
            state: listed.group_state.to_string(),
            kind: listed.group_type.to_string(),
            coordinator: broker.addr.clone(),
            pool: cluster.pool.clone(),
        })))
    };
    let calls = Vec::from_iter(cluster.brokers.iter().map(on_broker));
    let mut groups = Vec::from_iter(try_join_all(calls).await?.into_iter().flatten());
    groups.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(groups)
}

impl Group {
    pub async fn find(cluster: &ClusterClient, id: &StrBytes) -> anyhow::Result<Self> {
        let request = FindCoordinatorRequest::default().with_key(id.clone());
        let found = cluster.call_until(&request, FIND_ONE, |_| true).await?;
        check(found.error_code, None)?;
        let broker = Broker::from_wire(found.node_id.0, &found.host, found.port)
            .context("it names no broker")?;
        let (state, kind) = Default::default();
        Ok(Self {
            id: id.clone(),
            state,
            kind,
            coordinator: broker.addr,
            pool: cluster.pool.clone(),
        })
    }

    pub fn is_live(&self) -> bool {
        !matches!(&*self.state, "Empty" | "Dead")
    }

    pub fn is_share(&self) -> bool {
        self.kind.eq_ignore_ascii_case("share")
    }

    pub(super) fn offers_version<R: Request>(&self, version: i16) -> bool {
        let all = self.pool.versions(&self.coordinator);
        all.is_some_and(|all| all.get(&R::KEY).is_some_and(|own| *own.end() >= version))
    }

    /// All of its committed offsets.
    pub async fn offsets(&self) -> anyhow::Result<BTreeMap<Partition, i64>> {
        Ok(self
            .commits()
            .await?
            .into_iter()
            .map(|(partition, commit)| (partition, commit.offset))
            .collect())
    }

    pub async fn commits(&self) -> anyhow::Result<BTreeMap<Partition, Commit>> {
        let mut offsets = BTreeMap::new();
        if self.is_share() {
            return Ok(offsets);
        }
        let request =
            OffsetFetchRequest::default().with_group_id(self.id.clone().into()).with_topics(None);
        let fetched =
            self.pool.call_up_to(&self.coordinator, &request, FETCH_ONE, DEADLINE).await?;
        check(fetched.error_code, None)?;
        for topic in fetched.topics {
            let name = ClusterTopic::new(topic.name.to_string())?;
            let committed = topic.partitions.iter().filter(|p| p.committed_offset >= 0);
            offsets.extend(committed.map(|p| {
                let metadata = p.metadata.as_deref().unwrap_or_default().into();
                ((name.clone(), p.partition_index), Commit { offset: p.committed_offset, metadata })
            }));
        }
        Ok(offsets)
    }

    /// The topics that its members have, or the one member of a classic group. Nothing if the
    /// coordinator does not tell: during a rebalance, and for Streams' own kind of group.
    pub async fn topics(&self, member: Option<&str>) -> anyhow::Result<Option<Vec<String>>> {
        let ids = vec![GroupId(self.id.clone())];
        Ok(match &*self.kind {
            "classic" | "" => {
                let group = self
                    .call(DescribeGroupsRequest::default().with_groups(ids))
                    .await?
                    .groups
                    .pop();
                group.filter(|group| group.error_code == 0).and_then(|group| {
                    let members = group.members.iter().filter(|known| {
                        &*group.protocol_type == "consumer"
                            && member.is_none_or(|id| id == &*known.member_id)
                    });
                    let is_told =
                        &*group.group_state == "Stable" || members.clone().next().is_none();
                    let topics = members.flat_map(|m| {
                        membership::topics_in(Blob::Subscription, &m.member_metadata)
                    });
                    is_told.then(|| topics.collect())
                })
            }
            "consumer" => {
                let group = self
                    .call(ConsumerGroupDescribeRequest::default().with_group_ids(ids))
                    .await?
                    .groups
                    .pop();
                group.filter(|group| group.error_code == 0).map(|group| {
                    let assigned =
                        group.members.iter().flat_map(|m| &m.target_assignment.topic_partitions);
                    assigned.map(|topic| topic.topic_name.to_string()).collect()
                })
            }
            "share" => {
                let groups = self
                    .call(ShareGroupDescribeRequest::default().with_group_ids(ids))
                    .await?
                    .groups;
                let members = groups.iter().flat_map(|group| &group.members);
                Some(
                    members
                        .flat_map(|m| &m.subscribed_topic_names)
                        .map(|name| name.to_string())
                        .collect(),
                )
            }
            _ => None,
        })
    }

    pub(super) fn offers<R: Request>(&self) -> bool {
        self.pool.versions(&self.coordinator).is_some_and(|all| all.contains_key(&R::KEY))
    }

    pub(super) async fn call<R: Request>(&self, request: R) -> anyhow::Result<R::Response> {
        self.pool.call(&self.coordinator, &request, DEADLINE).await
    }
}

/// A group that is consuming a topic, or has committed offsets in it.
pub(crate) struct Reader {
    pub group: Group,
    pub is_consuming: bool,
    /// By partition.
    pub offsets: BTreeMap<i32, i64>,
}

pub(crate) async fn readers(
    cluster: &ClusterClient,
    topic: &ClusterTopic,
) -> anyhow::Result<Vec<Reader>> {
    let reader = async |group: Group| {
        // A group that has gone since the listing, or that this login may not read, has no offsets.
        let offsets = match group.offsets().await {
            Err(error) if error.is::<super::cluster::BrokerError>() => BTreeMap::new(),
            offsets => offsets?,
        };
        let own = offsets.into_iter().filter(|((name, _), _)| name == topic);
        let offsets: BTreeMap<_, _> =
            own.map(|((_, partition), offset)| (partition, offset)).collect();
        let topics = if group.is_live() { group.topics(None).await? } else { Some(Vec::new()) };
        let is_consuming =
            topics.map_or(!offsets.is_empty(), |all| all.iter().any(|name| **name == **topic));
        anyhow::Ok((is_consuming || !offsets.is_empty()).then_some(Reader {
            group,
            is_consuming,
            offsets,
        }))
    };
    let mut readers = Vec::new();
    for group in list(cluster).await? {
        readers.extend(reader(group).await?);
    }
    Ok(readers)
}
