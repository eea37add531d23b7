//! The inspector: a topic's records and its groups' lag, from every cluster.

use std::collections::{BTreeMap, BTreeSet};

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
use crate::failover::GroupKey;
use crate::topics::{ClientTopic, Naming};
use crate::unified::Twin;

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
    /// One record, with nothing cut.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub whole: bool,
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
    /// Nothing if it has committed on neither copy.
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
    let reads = sides.filter_map(|(view, index)| {
        let (topic, search) = (view.directory.by_client_name(&name).ok()??, search.clone());
        let is_chosen = is_chosen(&view.code);
        // The other cluster's groups have lag on this one.
        (is_chosen || control.is_answering(index)).then_some(async move {
            let client = control.client(index);
            let scan = async {
                match is_chosen {
                    true => Scan::of(&view.code, &client, &topic.cluster, search).await,
                    false => Ok(None),
                }
            };
            let (scan, groups) = tokio::join!(scan, groups::readers(&client, &topic.cluster));
            ((index, topic), scan, groups)
        })
    });

    let mut findings = Findings { topic: name.to_string(), ..Findings::default() };
    let (mut kept, mut failures) = (Kept::new(&search), Vec::new());
    let reads = join_all(reads).await;
    let readers = reads.iter().flat_map(|(.., groups)| groups.iter().flatten());
    let committers = BTreeSet::from_iter(
        readers.filter(|own| !own.offsets.is_empty()).map(|own| own.group.id.to_string()),
    );
    for ((cluster, topic), scan, groups) in reads {
        let code = &*routing.clusters[cluster].code;
        let start_of = |group: &str, partition| {
            let start = routing.start_of(GroupKey::of(group), &topic, Twin { partition, cluster });
            start.map_or(0, |start| topic.span(partition).to_real(start))
        };
        match scan {
            Ok(Some(scan)) => kept.merge(findings.add(code, scan, groups, &committers, start_of)),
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
            limit: if self.whole { 1 } else { limit.into() },
            whole: self.whole,
        })
    }
}

impl Findings {
    /// Takes in all of one cluster's results but the records, which are handed back.
    fn add(
        &mut self,
        code: &str,
        scan: Scan,
        groups: anyhow::Result<Vec<groups::Reader>>,
        committers: &BTreeSet<String>,
        start_of: impl Fn(&str, i32) -> i64,
    ) -> Kept {
        self.scanned += scan.scanned;
        self.warnings.extend(scan.warnings.iter().map(|warning| format!("{code}: {warning}")));
        self.partitions.extend(scan.logs.iter().map(|(&partition, log)| Partition {
            cluster: code.into(),
            partition,
            start: log.start,
            end: log.end,
        }));
        let groups = match groups {
            Ok(groups) => groups,
            Err(error) => {
                self.warnings.push(format!("{code}: its groups are not shown: {error:#}"));
                return scan.kept;
            }
        };
        let mut all = BTreeMap::from_iter(
            committers
                .iter()
                .map(|name| (name.clone(), ("not on this cluster".into(), BTreeMap::new()))),
        );
        all.extend(groups.into_iter().map(|own| {
            (own.group.id.to_string(), (own.group.state, BTreeMap::from_iter(own.offsets)))
        }));
        self.groups.extend(all.into_iter().map(|(name, (state, commits))| {
            let behind =
                scan.logs.iter().filter(|_| committers.contains(&name)).map(|(partition, log)| {
                    let at = commits
                        .get(partition)
                        .copied()
                        .unwrap_or_else(|| start_of(&name, *partition));
                    (*partition, (log.end - at.max(log.start)).max(0))
                });
            let lag_by_partition: BTreeMap<i32, i64> = behind.collect();
            let lag = lag_by_partition.values().copied().reduce(i64::saturating_add);
            GroupLag { cluster: code.into(), name, state, lag, lag_by_partition }
        }));
        scan.kept
    }
}
