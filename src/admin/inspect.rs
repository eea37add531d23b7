//! The inspector: a topic's records and its groups' lag, from every cluster.

use std::collections::BTreeMap;

use anyhow::anyhow;
use axum::http::StatusCode;
use futures_util::future::join_all;
use regex::bytes::RegexBuilder;
use serde::{Deserialize, Serialize};
use tracing::info;

use super::error::ApiError;
use super::record::Record;
use super::scan::Scan;
use super::search::{Kept, Search};
use crate::client::groups;
use crate::control::Control;
use crate::topics::{ClientTopic, Naming};

pub(crate) const DEFAULT_LIMIT: u16 = 20;
pub(crate) const MAX_LIMIT: u16 = 1000;

/// With `offset` or `since_ms` the first matches from there are returned, otherwise the newest.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Query {
    pub topic: String,
    pub cluster: Option<String>,
    pub partition: Option<i32>,
    pub offset: Option<u64>,
    pub since_ms: Option<u64>,
    pub until_ms: Option<u64>,
    /// Tried on the key, the value and each header as `name=value`.
    pub regex: Option<String>,
    pub limit: Option<u16>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Findings {
    pub topic: String,
    /// Oldest first.
    pub records: Vec<Record>,
    /// How many records were read to find them.
    pub scanned: usize,
    pub partitions: Vec<Partition>,
    pub groups: Vec<GroupLag>,
    /// What was left out, and why.
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Partition {
    pub cluster: String,
    pub partition: i32,
    pub start: i64,
    pub end: i64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct GroupLag {
    pub cluster: String,
    /// As on the cluster.
    pub name: String,
    pub state: String,
    /// Over the partitions in which it has committed. Nothing if there is none.
    pub lag: Option<i64>,
    pub lag_by_partition: BTreeMap<i32, i64>,
}

/// The name that clients see, from one written with or without `snc.<instance>.`.
pub(super) fn client_name(control: &Control, name: &str) -> Result<ClientTopic, ApiError> {
    let naming = &control.config().naming;
    if Naming::is_internal(name) {
        return Err(ApiError::bad_request(format!("{name} is one of Kafka's internal topics")));
    }
    let full = naming.client_name(naming.shorten(name));
    full.map_err(|error| ApiError::bad_request(format!("{name:?} is no topic name: {error}")))
}

pub(super) async fn run(control: &Control, query: Query) -> Result<Findings, ApiError> {
    let (config, routing) = (control.config(), control.routing());
    let (name, search) = (client_name(control, &query.topic)?, query.search()?);
    let codes: Vec<&str> = config.clusters.iter().map(|cluster| &*cluster.code).collect();
    let is_chosen =
        |code: &str| query.cluster.as_ref().is_none_or(|c| c.eq_ignore_ascii_case(code));
    if !codes.iter().any(|code| is_chosen(code)) {
        return Err(ApiError::bad_request(format!("the clusters are {}", codes.join(" and "))));
    }
    info!(
        target: "audit", event = "inspect", identity = "admin", topic = %name,
        cluster = query.cluster, partition = query.partition, offset = query.offset,
        since_ms = query.since_ms, until_ms = query.until_ms, limit = search.limit,
        // The pattern itself may be the very secret that is searched for.
        filtered = query.regex.is_some(), "records inspected"
    );

    let sides = routing.clusters.iter().zip(0..);
    let reads = sides.filter(|(view, _)| is_chosen(&view.code)).filter_map(|(view, index)| {
        let (topic, search) = (view.directory.by_client_name(&name).ok()??, search.clone());
        Some(async move {
            let client = control.client(index);
            let scan = Scan::of(&view.code, &client, &topic.cluster, search);
            let (scan, groups) = tokio::join!(scan, groups::readers(&client, &topic.cluster));
            (&*view.code, scan, groups)
        })
    });

    let mut findings = Findings { topic: name.to_string(), ..Findings::default() };
    let (mut kept, mut failures) = (Kept::new(&search), Vec::new());
    for (code, scan, groups) in join_all(reads).await {
        match scan {
            Ok(Some(scan)) => kept.merge(findings.add(code, scan, groups)),
            Ok(None) => {}
            Err(error) => failures.push(format!("{code} could not be read: {error:#}")),
        }
    }
    if findings.partitions.is_empty() {
        let missing = format!("there is no topic {name}; `topics list` shows those that exist");
        return Err(match failures.is_empty() {
            true => ApiError::new(StatusCode::NOT_FOUND, missing),
            false => anyhow!(failures.join("; ")).into(),
        });
    }
    findings.warnings.extend(failures.into_iter().chain(kept.warning(&search)));
    findings.records = kept.into_records();
    Ok(findings)
}

impl Query {
    fn search(&self) -> Result<Search, ApiError> {
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        if !(1..=MAX_LIMIT).contains(&limit) {
            return Err(ApiError::bad_request(format!("the limit must be 1 to {MAX_LIMIT}")));
        }
        if self.since_ms.zip(self.until_ms).is_some_and(|(since, until)| since > until) {
            return Err(ApiError::bad_request("the time to start from is after the time to end"));
        }
        let compile = |pattern| RegexBuilder::new(pattern).size_limit(1 << 20).build();
        let regex = self.regex.as_deref().map(compile).transpose();
        let signed = |number: Option<u64>| number.map(|n| n.min(1 << 62) as i64);
        Ok(Search {
            partition: self.partition,
            offset: signed(self.offset),
            since_ms: signed(self.since_ms),
            until_ms: signed(self.until_ms),
            regex: regex.map_err(|error| ApiError::bad_request(error.to_string()))?,
            limit: limit.into(),
        })
    }
}

impl Findings {
    /// Takes in all of one cluster's results but the records, which are handed back.
    fn add(&mut self, code: &str, scan: Scan, groups: anyhow::Result<Vec<groups::Reader>>) -> Kept {
        self.scanned += scan.scanned;
        self.warnings.extend(scan.warnings.iter().map(|warning| format!("{code}: {warning}")));
        self.partitions.extend(scan.logs.iter().map(|(&partition, log)| Partition {
            cluster: code.into(),
            partition,
            start: log.start,
            end: log.end,
        }));
        let groups = groups.unwrap_or_else(|error| {
            self.warnings.push(format!("{code}: its groups are not shown: {error:#}"));
            Vec::new()
        });
        self.groups.extend(groups.into_iter().map(|group| {
            let behind = group.offsets.iter().filter_map(|(partition, &committed)| {
                let log = scan.logs.get(partition)?;
                Some((*partition, (log.end - committed.max(log.start)).max(0)))
            });
            let lag_by_partition: BTreeMap<i32, i64> = behind.collect();
            let lag = lag_by_partition.values().copied().reduce(i64::saturating_add);
            let (name, state) = (group.group.id.to_string(), group.group.state);
            GroupLag { cluster: code.into(), name, state, lag, lag_by_partition }
        }));
        scan.kept
    }
}
