//! Reads far twins and old segments, and watches where their logs end.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::fetch_response::PartitionData;
use tokio::time::{sleep, timeout};

use crate::client::partitions::{Layout, Partition, Position};
use crate::clock;
use crate::control::shared::Control;
use crate::session::{SideFetch, SideKey, SidePartition};
use crate::unified::End;

const WATCH_EVERY: Duration = Duration::from_millis(200);

const PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_READ: Duration = Duration::from_secs(8);

pub(in crate::control) async fn watch(control: Arc<Control>, cluster: usize) {
    let (ends, slot) = (control.routing().ends.clone(), &control.layouts[cluster]);
    let mut has_leaders_of = Vec::new();
    loop {
        // A consumer that has just come to a log does not wait for the next round.
        let _due_either_way = timeout(WATCH_EVERY, ends.added(cluster)).await;
        sleep(WATCH_EVERY / 20).await;
        let watched = ends.watched(cluster, clock::instant());
        let mut found = HashMap::new();
        if !watched.is_empty() && control.is_answering(cluster) {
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
pub(in crate::control) async fn fetch(
    control: &Control,
    fetch: SideFetch,
    isolation: i8,
) -> HashMap<SideKey, PartitionData> {
    let (first, second): (Vec<_>, Vec<_>) =
        fetch.partitions.into_iter().partition(|one| one.cluster == 0);
    let max_bytes =
        if first.is_empty() || second.is_empty() { fetch.max_bytes } else { fetch.max_bytes / 2 };
    let mut all = HashMap::new();
    for (cluster, own) in [first, second].iter().enumerate().filter(|(_, own)| !own.is_empty()) {
        let mut read = fetch_from(control, cluster, own, max_bytes, isolation).await;
        all.extend(own.iter().filter_map(|one| {
            Some((one.key(), read.remove(&(one.topic.clone(), one.asked.partition))?))
        }));
    }
    all
}

/// An unclean election can leave an old segment shorter than it was at its cut. A new leader's Fetch
/// may show too low an end for a moment, so ListOffsets, which waits that out, has to confirm it.
async fn mark_truncated(
    layout: &Layout,
    asked: &[SidePartition],
    read: &mut HashMap<Partition, PartitionData>,
) {
    for one in asked.iter().filter(|one| one.topic_id.is_some()) {
        let (partition, offset) =
            ((one.topic.clone(), one.asked.partition), one.asked.fetch_offset);
        if let Some(data) = read.get_mut(&partition)
            && data.error_code == 0
            && data.high_watermark <= offset
            && layout
                .offsets(Position::HighWatermark)
                .await
                .get(&partition)
                .is_some_and(|end| *end <= offset)
        {
            data.error_code = E::OffsetOutOfRange.code();
        }
    }
}

async fn fetch_from(
    control: &Control,
    cluster: usize,
    own: &[SidePartition],
    max_bytes: i32,
    isolation: i8,
) -> HashMap<Partition, PartitionData> {
    let Some(layout) = control.layouts[cluster].load_full() else { return HashMap::new() };
    // A topic that was created anew under an old segment's name holds other records.
    let is_same = |one: &&SidePartition| {
        layout.topics.get(&one.topic).is_some_and(|(id, _)| !one.is_other_topic(*id))
    };
    let asked = Vec::from_iter(
        own.iter().filter(is_same).map(|one| (one.topic.clone(), one.asked.clone())),
    );
    let reading = async {
        let mut read = layout.fetch(&asked, max_bytes, isolation).await;
        mark_truncated(&layout, own, &mut read).await;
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
    // The broker's partitions wait behind this read, so it ends as soon as a probe has failed.
    let read = tokio::select! {
        biased;
        read = timeout(LONGEST_READ, reading) => read.unwrap_or_default(),
        () = control.until(|state| !state.clusters[cluster].is_answering()) => HashMap::new(),
    };
    let ends = &control.routing().ends;
    for (topic, asked) in asked {
        let end = match read.get(&(topic.clone(), asked.partition)) {
            None => End::Unavailable,
            Some(data) if data.error_code == 0 => End::At(data.high_watermark),
            Some(_) => continue,
        };
        ends.set(cluster, &topic, asked.partition, end);
    }
    read
}
