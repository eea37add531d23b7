//! Reads the logs' ends and the groups' commits from each cluster, for the lag.

mod expiry;
mod read;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, sleep_until};

use self::expiry::Expiries;
use super::shared::Control;
use crate::client::{ClusterClient, Pool};
use crate::clock;
use crate::failover::GroupKey;
use crate::lag::{self, CopyLag, Reading};
use crate::topics::Topic;
use crate::unified::Twin;

const WHILE_OFF: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct LagReport {
    /// When it was read, in seconds since 1970. Nothing before the first time.
    pub at: Option<u64>,
    /// The stranded ones first, then by how far behind they are.
    pub topics: Vec<CopyLag>,
    /// Why a cluster that answers is left out.
    pub errors: Vec<String>,
}

/// What is kept of one cluster between rounds.
#[derive(Default)]
struct Kept {
    /// Its own, so that no probe or client waits behind its large requests.
    pool: Option<Arc<Pool>>,
    expiries: Expiries,
    was_stranded: HashSet<String>,
}

pub(super) async fn run(control: Arc<Control>) {
    let clusters = 0..control.syncs.len();
    let mut kept = Vec::from_iter(clusters.clone().map(|_| Kept::default()));
    let mut readings = Vec::from_iter(clusters.map(|_| Reading::default()));
    control.until(|state| !state.is_starting()).await;
    loop {
        let began = clock::instant();
        let Some(interval) = control.config().catalog.lag_interval else {
            control.lag.store(Arc::default());
            sleep(WHILE_OFF).await;
            continue;
        };
        control.lag.store(round(&control, &mut kept, &mut readings).await.into());
        sleep_until((began + interval).max(clock::instant() + interval / 3).into()).await;
    }
}

async fn round(control: &Control, kept: &mut [Kept], readings: &mut [Reading]) -> LagReport {
    let mut report = LagReport { at: Some(clock::now().unix), ..LagReport::default() };
    let clients = kept.iter_mut().enumerate().map(|(cluster, kept)| {
        let client = control.client(cluster);
        kept.pool.take_if(|own| !Arc::ptr_eq(&own.dialler, &client.pool.dialler));
        let pool = kept.pool.get_or_insert_with(|| client.pool.for_side_reads()).clone();
        pool.keep_only(&client.brokers);
        control.is_answering(cluster).then(|| ClusterClient { pool, ..client })
    });
    let (clients, routing) = (Vec::from_iter(clients), control.routing());
    let outcomes = read::all(&routing, &clients).await;
    for ((outcome, reading), view) in
        outcomes.into_iter().zip(&mut *readings).zip(&routing.clusters)
    {
        reading.is_current = false;
        match outcome {
            Some(Ok(new)) => *reading = new,
            Some(Err(error)) => {
                report.errors.push(format!("the lag on {} is not known: {error:#}", view.code))
            }
            None => {}
        }
    }

    let readings = &*readings;
    let sides = kept.iter_mut().zip(&clients).enumerate().map(|(cluster, (kept, client))| {
        let routing = &routing;
        async move {
            let start_of = |group: &str, topic: &Topic, partition| {
                routing.start_of(GroupKey::of(group), topic, Twin { partition, cluster })
            };
            let mut copies = Vec::from_iter(lag::measure(readings, cluster, start_of));
            kept.expiries.fill(client.as_ref()?, &mut copies).await;
            let view = &routing.clusters[cluster];
            let prefix = &view.directory.naming().group_prefix;
            let before = std::mem::take(&mut kept.was_stranded);
            let finish = |(_, mut lag): (_, CopyLag)| {
                // Twice in a row, so that a consumer has the time to join and commit.
                kept.was_stranded.extend(lag.is_stranded.then(|| lag.topic.clone()));
                lag.is_stranded &= before.contains(&lag.topic);
                let groups =
                    lag.groups.into_iter().map(|(id, lag)| (id[prefix.len()..].into(), lag));
                CopyLag {
                    cluster: view.code.to_string(),
                    groups: groups.collect(),
                    oldest: Vec::new(),
                    ..lag
                }
            };
            Some(Vec::from_iter(copies.into_iter().map(finish)))
        }
    });
    report.topics.extend(join_all(Vec::from_iter(sides)).await.into_iter().flatten().flatten());
    report.topics.retain(|lag| lag.unread > 0 || !lag.groups.is_empty());
    report.topics.sort_by_cached_key(|lag| {
        std::cmp::Reverse((lag.is_stranded, lag.groups.values().max().copied(), lag.unread))
    });
    report
}
