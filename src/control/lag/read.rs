//! One reading of each cluster.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures_util::future::join_all;

use crate::client::groups::{self, Group};
use crate::client::partitions::{Layout, Position};
use crate::client::{ClusterClient, all_commits};
use crate::control::side::offsets::visible_commits;
use crate::failover::GroupKey;
use crate::lag::{GroupOffsets, Log, Reading, TopicLogs};
use crate::topics::Directory;
use crate::unified::COPY_SUFFIX;
use crate::view::{IDLE_SUFFIX, RoutingSnapshot};

/// Nothing for a cluster that has no client, as it does not answer.
pub(super) async fn all(
    routing: &RoutingSnapshot,
    clients: &[Option<ClusterClient>],
) -> Vec<Option<anyhow::Result<Reading>>> {
    let list = async |client: &Option<ClusterClient>| Some(groups::list(client.as_ref()?).await);
    let listings = join_all(Vec::from_iter(clients.iter().map(list))).await;
    // A group of the unified range has its members on one cluster, and reads both.
    let listed = || listings.iter().flatten().flatten().flatten();
    let unified =
        HashSet::<_>::from_iter(listed().filter_map(|group| group.id.strip_suffix(COPY_SUFFIX)));
    let live = listed().filter(|group| group.is_live() && unified.contains(&*group.id));
    let live = HashSet::from_iter(live.map(|group| group.id.to_string()));

    let reads = listings.into_iter().zip(clients).zip(&routing.clusters).map(
        |((listing, client), view)| {
            let live = &live;
            async move {
                Some(match listing? {
                    Ok(groups) => read(client.as_ref()?, &view.directory, groups, live).await,
                    Err(error) => Err(error),
                })
            }
        },
    );
    join_all(Vec::from_iter(reads)).await
}

async fn read(
    client: &ClusterClient,
    directory: &Directory,
    mut groups: Vec<Group>,
    live_on_both: &HashSet<String>,
) -> anyhow::Result<Reading> {
    let mut reading = Reading { is_current: true, ..Reading::default() };
    let prefix = &directory.naming().group_prefix;
    groups.retain(|Group { id, .. }| {
        id.starts_with(prefix) && !id.ends_with(IDLE_SUFFIX) && !id.ends_with(COPY_SUFFIX)
    });
    // Before the ends, so that no commit lies past one.
    for (group, stored) in groups.iter().zip(all_commits(&groups).await?) {
        let mut by_topic = BTreeMap::<_, BTreeMap<_, _>>::new();
        for ((topic, partition), commit) in
            visible_commits(directory, Some(GroupKey::of(&group.id)), &stored)
        {
            by_topic.entry(topic).or_default().insert(partition, commit.offset);
        }
        let (id, is_live) =
            (Arc::<str>::from(&*group.id), group.is_live() || live_on_both.contains(&*group.id));
        for (topic, commits) in by_topic {
            reading.groups.entry(topic).or_default().push(GroupOffsets {
                id: id.clone(),
                is_live,
                commits,
            });
        }
    }

    let names = Vec::from_iter(directory.visible().map(|topic| &topic.cluster));
    let layout = Layout::of(client, names, |_, _| true).await?;
    let starts = layout.offsets(Position::Start).await;
    for (partition, end) in layout.offsets(Position::HighWatermark).await {
        let known = directory.by_cluster_name(&partition.0).filter(|topic| !topic.is_being_cut());
        let Some((topic, start)) = known.zip(starts.get(&partition)) else { continue };
        let span = topic.span(partition.1);
        let log = Log { start: span.to_visible(*start), end: span.to_visible(end) };
        let logs = reading.topics.entry(topic.pair_name.clone());
        logs.or_insert_with(|| TopicLogs { topic, partitions: BTreeMap::new() })
            .partitions
            .insert(partition.1, log);
    }
    Ok(reading)
}
