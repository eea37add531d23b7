//! Reads far twins, and watches where they end.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::fetch_response::PartitionData;
use tokio::time::{sleep, timeout};

use super::{is_answering, topic_on};
use crate::client::partitions::{Layout, Partition, Position};
use crate::clock;
use crate::control::shared::Control;
use crate::control::starts;
use crate::failover::GroupKey;
use crate::session::{SideFetch, TwinKey};
use crate::unified::{End, Placeholder};

const WATCH_EVERY: Duration = Duration::from_millis(200);
/// How long a client waits for a cluster that it can do without.
const PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_READ: Duration = Duration::from_secs(8);

pub(in crate::control) async fn watch(control: Arc<Control>, cluster: usize) {
    let (ends, slot) = (control.routing().ends.clone(), &control.unified.layouts[cluster]);
    let mut has_leaders_of = Vec::new();
    loop {
        sleep(WATCH_EVERY).await;
        let watched = ends.watched(cluster, clock::instant());
        let mut found = HashMap::new();
        if !watched.is_empty() && is_answering(&control, cluster) {
            let client = control.side_client(cluster);
            if has_leaders_of != watched
                || slot.load().as_ref().is_none_or(|known| !known.uses(&client))
            {
                let layout = timeout(PATIENCE, Layout::of_partitions(&client, &watched)).await;
                slot.store(layout.ok().and_then(Result::ok).map(Arc::new));
            }
            if let Some(layout) = slot.load_full() {
                found = layout.offsets(Position::HighWatermark).await;
            }
        }
        for partition in &watched {
            let end = found.get(partition).map_or(End::Unavailable, |offset| End::At(*offset));
            ends.set(cluster, &partition.0, partition.1, end);
        }
        has_leaders_of = if found.len() == watched.len() { watched } else { Vec::new() };
    }
}

/// A partition that fails for a passing reason is left out, and rests until the watcher reaches it.
pub(super) async fn fetch(
    control: &Control,
    cluster: usize,
    fetch: SideFetch,
    isolation: i8,
) -> HashMap<Partition, PartitionData> {
    let Some(layout) = control.unified.layouts[cluster].load_full() else { return HashMap::new() };
    let asked =
        Vec::from_iter(fetch.partitions.into_iter().map(|(topic, p)| (topic.cluster.clone(), p)));
    let reading = async {
        let mut read = layout.fetch(&asked, fetch.max_bytes, isolation).await;
        let is_out_of_range = |data: &PartitionData| data.error_code == E::OffsetOutOfRange.code();
        let starts = match read.values().any(is_out_of_range) {
            true => layout.offsets(Position::Start).await,
            false => HashMap::new(),
        };
        read.retain(|partition, data| match starts.get(partition) {
            Some(start) if is_out_of_range(data) => {
                data.log_start_offset = *start;
                true
            }
            _ => {
                !is_out_of_range(data)
                    && E::try_from_code(data.error_code).is_none_or(|error| !error.is_retriable())
            }
        });
        read
    };
    // The near twins wait behind this read, so it ends as soon as a probe has failed.
    let read = tokio::select! {
        biased;
        read = timeout(LONGEST_READ, reading) => read.unwrap_or_default(),
        () = control.until(|state| !state.clusters[cluster].is_answering()) => HashMap::new(),
    };
    let ends = &control.routing().ends;
    for (topic, asked) in asked {
        let end = read.get(&(topic.clone(), asked.partition)).filter(|data| data.error_code == 0);
        ends.set(
            cluster,
            &topic,
            asked.partition,
            end.map_or(End::Unavailable, |data| End::At(data.high_watermark)),
        );
    }
    read
}

/// Each twin's offset at a time, as ListOffsets takes it, and that record's time.
pub(super) async fn offsets(
    control: &Control,
    cluster: usize,
    asked: &[(TwinKey, i64)],
    isolation: i8,
) -> HashMap<TwinKey, (i64, i64)> {
    let real = asked.iter().filter_map(|(key, time)| {
        Some(((topic_on(control, cluster, &key.0)?.cluster.clone(), key.1.partition), (key, *time)))
    });
    let real = BTreeMap::from_iter(real);
    let asking = async {
        let (client, partitions) =
            (control.side_client(cluster), Vec::from_iter(real.keys().cloned()));
        let layout = Layout::of_partitions(&client, &partitions).await.ok()?;
        let mut found = layout.offsets_at(|partition| real[partition].1, isolation).await;
        let answers = real.iter().filter_map(|(partition, (key, time))| {
            // A partition that is yet to be made starts at its beginning.
            let is_missing =
                layout.partitions(&partition.0).is_ok_and(|count| count <= partition.1);
            let empty = (is_missing).then_some((if *time < 0 { 0 } else { -1 }, -1));
            Some(((*key).clone(), found.remove(partition).and_then(Result::ok).or(empty)?))
        });
        Some(answers.collect())
    };
    if !is_answering(control, cluster) {
        return HashMap::new();
    }
    timeout(PATIENCE, asking).await.ok().flatten().unwrap_or_default()
}

/// Finds the offsets that placeholders stand for, and keeps them for the client's reset.
pub(super) async fn resolve(
    control: &Control,
    client: u64,
    asked: &[(TwinKey, Placeholder)],
) -> Vec<TwinKey> {
    let (mut resolved, activation) = (Vec::new(), control.routing().activation);
    for cluster in 0..2 {
        let own = Vec::from_iter(asked.iter().filter(|((_, twin), _)| twin.cluster == cluster));
        if own.is_empty() {
            continue;
        }
        let ends = Vec::from_iter(own.iter().map(|(key, _)| (key.clone(), -1)));
        let times = own
            .iter()
            .filter_map(|(key, p)| Some((key.clone(), p.time_to_find(cluster, activation)?)));
        let times = Vec::from_iter(times);
        let ends = offsets(control, cluster, &ends, 1).await;
        let at_times = offsets(control, cluster, &times, 0).await;

        let mut starts = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (key, placeholder) in own {
            let at_time = placeholder
                .time_to_find(cluster, activation)
                .map_or(Some(-1), |_| Some(at_times.get(key)?.0));
            // A switch while the ends were read may have brought producers here.
            let Some(((end, _), at_time)) =
                ends.get(key).zip(at_time).filter(|_| control.routing().activation == activation)
            else {
                continue;
            };
            let Some(topic) = topic_on(control, cluster, &key.0) else { continue };
            let start = if at_time < 0 { *end } else { at_time };
            starts.entry(topic.cluster.clone()).or_default().insert(key.1.partition, start);
            resolved.push(key.clone());
        }
        let resets =
            starts.into_iter().map(|(topic, offsets)| (client, GroupKey(0), topic, offsets));
        starts::share_resets(control, cluster, resets.collect()).await;
    }
    resolved
}
