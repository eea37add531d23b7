//! Which records an inspection wants, and those of them that it keeps.

use std::collections::BTreeMap;

use regex::bytes::Regex;

use super::record::Record;
use crate::kafka::unpack::Stored;

const MAX_BYTES_KEPT: usize = 8 << 20;

#[derive(Clone)]
pub(super) struct Search {
    pub partition: Option<i32>,
    pub offset: Option<i64>,
    pub since_ms: Option<i64>,
    pub until_ms: Option<i64>,
    pub regex: Option<Regex>,
    pub limit: usize,
    /// Nothing of the record is cut. The limit is then 1.
    pub whole: bool,
}

impl Search {
    pub fn wants_newest(&self) -> bool {
        self.offset.is_none() && self.since_ms.is_none()
    }

    pub fn matches(&self, record: &Stored) -> bool {
        // Producers set the times, so an offset found by time says nothing of the records after it.
        let time = record.timestamp_ms;
        let in_time = self.since_ms.is_none_or(|since| time >= since)
            && self.until_ms.is_none_or(|until| time <= until);
        let has = |regex: &Regex| {
            let mut headers = record.headers.iter();
            record.key.into_iter().chain(record.value).any(|bytes| regex.is_match(bytes))
                || headers.any(|(name, value)| {
                    regex.is_match(&[name, &b"="[..], value.unwrap_or_default()].concat())
                })
        };
        in_time && self.regex.as_ref().is_none_or(has)
    }
}

/// The newest or the oldest matches, as many as the limit and the memory bound allow.
pub(super) struct Kept {
    /// By the latest time that the partition had shown, which keeps each partition in order.
    records: BTreeMap<(i64, String, i32, i64), Record>,
    newest: bool,
    limit: usize,
    weight: usize,
}

impl Kept {
    pub fn new(search: &Search) -> Self {
        let (newest, limit) = (search.wants_newest(), search.limit);
        Self { records: BTreeMap::new(), newest, limit, weight: 0 }
    }

    pub fn add(&mut self, time: i64, record: Record) {
        self.weight += record.weight();
        self.records
            .insert((time, record.cluster.clone(), record.partition, record.offset), record);
        while self.records.len() > self.limit
            || (self.weight > MAX_BYTES_KEPT && self.records.len() > 1)
        {
            let out = if self.newest { self.records.pop_first() } else { self.records.pop_last() };
            self.weight -= out.map_or(self.weight, |(_, record)| record.weight());
            // Lowered for good, or a small record would get in beyond the gap.
            self.limit = self.limit.min(self.records.len());
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.limit = self.limit.min(other.limit);
        other.records.into_iter().for_each(|((time, ..), record)| self.add(time, record));
    }

    pub fn warning(&self, search: &Search) -> Option<String> {
        let (kept, mebibytes) = (self.limit, MAX_BYTES_KEPT >> 20);
        (kept < search.limit)
            .then(|| format!("only {kept} records fit an answer's {mebibytes} MiB"))
    }

    pub fn into_records(self) -> Vec<Record> {
        self.records.into_values().collect()
    }
}
