//! A bounded read of one cluster's copy of a topic. It knows of no group, and commits nothing.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use bytes::Bytes;

use super::record::Record;
use super::search::{Kept, Search};
use crate::client::ClusterClient;
use crate::client::partitions::{Layout, Position};
use crate::kafka::batch::{self, Batch};
use crate::kafka::unpack;
use crate::topics::ClusterTopic;

const MAX_RECORDS_READ: usize = 100_000;
const MAX_BYTES_READ: usize = 256 << 20;
const MAX_TIME: Duration = Duration::from_secs(20);
const MAX_WARNINGS: usize = 10;

pub(super) struct Scan {
    /// The offsets of every partition that answered, read or not.
    pub logs: BTreeMap<i32, Range<i64>>,
    pub kept: Kept,
    pub scanned: usize,
    pub warnings: Vec<String>,
    code: String,
    search: Search,
    began: Instant,
    /// After inflating.
    bytes: usize,
}

/// How far one partition has been read.
struct Progress {
    partition: i32,
    unread: Range<i64>,
    latest_time: i64,
    matches: usize,
}

impl Scan {
    /// Nothing if the cluster has no such topic.
    pub async fn of(
        code: &str,
        cluster: &ClusterClient,
        topic: &ClusterTopic,
        search: Search,
    ) -> anyhow::Result<Option<Self>> {
        let layout = Layout::of(cluster, [topic], |_, _| true).await?;
        let count @ 1.. = layout.partitions(topic)? else { return Ok(None) };
        if let Some(asked) = search.partition.filter(|asked| !(0..count).contains(asked)) {
            bail!("there is no partition {asked}: the topic has 0 to {}", count - 1);
        }
        let mut scan = Self {
            logs: BTreeMap::new(),
            kept: Kept::new(&search),
            scanned: 0,
            warnings: Vec::new(),
            code: code.into(),
            search,
            began: Instant::now(),
            bytes: 0,
        };
        for partition in 0..count {
            layout
                .log(topic, partition)
                .err()
                .into_iter()
                .for_each(|error| scan.warn(partition, &error));
        }
        let turns = scan.plan(&layout).await;
        ensure!(!scan.logs.is_empty(), "{}", scan.warnings.join("; "));
        scan.read(&layout, topic, turns).await.map(Some)
    }

    /// Leaves out, with a warning, the partitions that fail.
    async fn offsets(&mut self, layout: &Layout, position: Position) -> BTreeMap<i32, Option<i64>> {
        let found = BTreeMap::from_iter(layout.offsets_or_errors(position).await);
        let found = found.into_iter().filter_map(|((_, partition), offset)| {
            let offset = offset.map_err(|error| self.warn(partition, &error)).ok()?;
            Some((partition, (offset >= 0).then_some(offset)))
        });
        found.collect()
    }

    /// The offsets to read in each partition.
    async fn plan(&mut self, layout: &Layout) -> VecDeque<Progress> {
        let search = self.search.clone();
        let starts = self.offsets(layout, Position::Start).await;
        let ends = self.offsets(layout, Position::HighWatermark).await.into_iter();
        self.logs = ends.filter_map(|(p, end)| Some((p, (*starts.get(&p)?)?..end?))).collect();
        let mut spans = self.logs.clone();
        spans.retain(|partition, _| search.partition.is_none_or(|asked| asked == *partition));
        // A broker that finds no offset for the earliest time cannot search by time.
        let mut is_unindexed = search.since_ms.or(search.until_ms).is_some();
        if is_unindexed {
            is_unindexed =
                self.offsets(layout, Position::Time(0)).await.values().all(Option::is_none);
        }
        for (time, is_start) in [(search.since_ms, true), (search.until_ms.map(|ms| ms + 1), false)]
        {
            let Some(time) = time.filter(|_| !is_unindexed) else { continue };
            let found = self.offsets(layout, Position::Time(time)).await;
            spans.retain(|partition, span| {
                let Some(at) = found.get(partition) else { return false };
                let at = at.unwrap_or(span.end).min(span.end);
                *span = if is_start { at..span.end } else { span.start..at };
                true
            });
        }

        // Twice the limit, since a transaction's marker takes an offset too.
        let share = MAX_RECORDS_READ / spans.len().max(1);
        let window = if search.regex.is_some() || is_unindexed {
            share
        } else {
            share.min(2 * search.limit)
        } as i64;
        let mut cut = false;
        for span in spans.values_mut() {
            span.start = span.start.max(search.offset.unwrap_or(0));
            if search.wants_newest() && span.end - span.start > window {
                (span.start, cut) = (span.end - window, true);
            }
        }
        if cut && search.regex.is_some() {
            self.warnings.push(format!(
                "only the last {window} records of each partition were searched; give an offset \
                 or a time to start from"
            ));
        }
        let spans = spans.into_iter().filter(|(_, unread)| !unread.is_empty());
        spans
            .map(|(partition, unread)| Progress { partition, unread, latest_time: 0, matches: 0 })
            .collect()
    }

    /// The partitions take turns, so that a search which stops at its bound has seen some of each.
    async fn read(
        mut self,
        layout: &Layout,
        topic: &ClusterTopic,
        mut turns: VecDeque<Progress>,
    ) -> anyhow::Result<Self> {
        while let Some(mut turn) = turns.pop_front() {
            if self.is_spent() {
                let read = self.scanned;
                self.warnings.push(format!(
                    "the search stopped at its bound after {read} records; narrow it"
                ));
                break;
            }
            let (partition, from) = (turn.partition, turn.unread.start);
            match layout.log(topic, partition)?.fetch(from).await {
                Err(error) => self.warn(partition, &error),
                Ok((batches, _)) => {
                    // Inflating and matching would hold up the probes, which share this thread.
                    let work = move || {
                        self.take_all(&batches, &mut turn);
                        (self, turn)
                    };
                    (self, turn) = tokio::task::spawn_blocking(work).await?;
                    turns.extend((!turn.unread.is_empty()).then_some(turn));
                }
            }
        }
        Ok(self)
    }

    fn take_all(&mut self, batches: &Bytes, turn: &mut Progress) {
        let from = turn.unread.start;
        for batch in batch::batches(batches).flatten() {
            if turn.unread.is_empty() || self.is_spent() {
                return;
            }
            if let Err(error) = self.take(batch, turn) {
                let offsets = format!("{} to {}", batch.base_offset(), batch.next_offset() - 1);
                self.warn(
                    turn.partition,
                    &error.context(format!("the batch at offsets {offsets}")),
                );
                // What a batch costs before it fails is not known.
                self.bytes += MAX_BYTES_READ / MAX_WARNINGS;
            } else if self.is_spent() {
                return;
            }
            turn.unread.start = turn.unread.start.max(batch.next_offset());
        }
        if turn.unread.start == from && !self.is_spent() {
            if !batches.is_empty() {
                let error =
                    anyhow::anyhow!("offset {from} is in a message format from before Kafka 0.11");
                self.warn(turn.partition, &error);
            }
            turn.unread.end = from;
        }
    }

    fn take(&mut self, batch: Batch, turn: &mut Progress) -> anyhow::Result<()> {
        let body = unpack::inflate(batch)?;
        self.bytes += body.len();
        for record in unpack::records(batch, &body) {
            let record = record?;
            if !turn.unread.contains(&record.offset) {
                continue;
            }
            if self.scanned >= MAX_RECORDS_READ {
                break;
            }
            (self.scanned, turn.unread.start) = (self.scanned + 1, record.offset + 1);
            if self.search.matches(&record) {
                turn.latest_time = turn.latest_time.max(record.timestamp_ms);
                turn.matches += 1;
                self.kept.add(
                    turn.latest_time,
                    Record::new(&self.code, turn.partition, &record, self.search.whole),
                );
            }
            if !self.search.wants_newest() && turn.matches >= self.search.limit {
                turn.unread.end = turn.unread.start;
            }
        }
        Ok(())
    }

    fn is_spent(&self) -> bool {
        self.scanned >= MAX_RECORDS_READ
            || self.bytes >= MAX_BYTES_READ
            || self.began.elapsed() > MAX_TIME
    }

    fn warn(&mut self, partition: i32, error: &anyhow::Error) {
        let warning = format!("not read in partition {partition}: {error:#}");
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}
