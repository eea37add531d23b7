//! OffsetFetch. The coordinator is asked for no topic, and so only checks the group.
//! The offsets come from both clusters, by a look-up.

use std::sync::Arc;

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::offset_fetch_response::*;
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};

use super::pending::Asked;
use crate::repoint::commits::Commit;
use crate::session::rewrite::context::Context;
use crate::session::rewrite::side::want;
use crate::session::rewrite::{members, topics};
use crate::topics::Topic;
use crate::unified::Twin;

/// Takes a request that is mapped but for its partitions.
pub(in crate::session::rewrite) fn request(request: &mut OffsetFetchRequest, cx: &mut Context) {
    macro_rules! take {
        ($from:expr) => {{
            let mut seen = foldhash::HashSet::default();
            let twins = $from.topics.replace(Vec::new()).map(|topics| {
                let known = topics.iter().filter_map(|entry| {
                    Some((cx.directory().by_cluster_name(&entry.name)?, entry))
                });
                known
                    .flat_map(|(topic, entry)| {
                        entry
                            .partition_indexes
                            .iter()
                            .map(move |index| (topic.clone(), Twin::of(*index)))
                    })
                    .filter(|(topic, twin)| seen.insert((topic.pair_name.clone(), *twin)))
                    .collect()
            });
            cx.request.groups.push(($from.group_id.to_string().into(), twins));
        }};
    }
    match cx.version {
        _ if !cx.view.is_unified() => {}
        ..8 => take!(request),
        _ => {
            let mut seen = foldhash::HashSet::default();
            request.groups.retain(|group| seen.insert(group.group_id.clone()));
            for group in &mut request.groups {
                // A member of KIP-848 may come from the other cluster, and Java's poll would throw
                // UNKNOWN_MEMBER_ID. Its heartbeat has it join again, and its commits are checked.
                (group.member_id, group.member_epoch) = (None, -1);
                take!(group);
            }
        }
    }
}

/// Puts the offsets into the coordinator's response, under the cluster's names.
pub(in crate::session::rewrite) fn response(response: &mut OffsetFetchResponse, cx: &mut Context) {
    macro_rules! fill {
        ($into:expr, $asked:expr, $topic:ident, $partition:ident) => {
            if $into.error_code == 0 {
                let found = offsets($asked, cx);
                $into.error_code =
                    found.as_ref().map_or(E::CoordinatorLoadInProgress.code(), |_| 0);
                // Version 1 has no error code for the whole.
                let code = $into.error_code;
                let unknown = || {
                    $asked
                        .1
                        .iter()
                        .flatten()
                        .map(|(topic, twin)| (topic.clone(), *twin, None))
                        .collect()
                };
                let entries =
                    found.unwrap_or_else(unknown).into_iter().map(|(topic, twin, commit)| {
                        let Commit { offset, metadata } =
                            commit.unwrap_or(Commit { offset: -1, ..Commit::default() });
                        let answer = $partition::default()
                            .with_partition_index(twin.visible())
                            .with_error_code(code);
                        let answer = answer
                            .with_committed_offset(offset)
                            .with_metadata(Some(metadata.into()));
                        $topic::default()
                            .with_name(topic.cluster.to_wire().into())
                            .with_partitions(vec![answer])
                    });
                topics::merge(&mut $into.topics, entries, |topic| &mut topic.partitions);
            }
        };
    }
    let all = std::mem::take(&mut cx.request.groups);
    if let (..8, Some(asked)) = (cx.version, all.first()) {
        fill!(response, asked, OffsetFetchResponseTopic, OffsetFetchResponsePartition);
    }
    let by_id = foldhash::HashMap::from_iter(all.iter().map(|asked| (&asked.0, asked)));
    for group in &mut response.groups {
        if let Some(asked) = by_id.get(&group.group_id.0) {
            fill!(group, asked, OffsetFetchResponseTopics, OffsetFetchResponsePartitions);
        }
    }
}

type Offsets = Vec<(Arc<Topic>, Twin, Option<Commit>)>;

fn offsets((group, twins): &Asked, cx: &mut Context) -> Option<Offsets> {
    let key = |(topic, twin): &(Arc<Topic>, Twin)| (topic.pair_name.clone(), *twin);
    let real = twins
        .iter()
        .flatten()
        .filter(|(topic, twin)| (0..topic.partitions).contains(&twin.partition));
    let to_start = real.filter(|_| !members::is_observer(cx)).map(key).collect();
    want(cx, |side| side.committed.push((group.clone(), to_start)));

    let committed = cx.found?.side.committed.get(group)?;
    let with_commit = |asked: &(Arc<Topic>, Twin)| {
        (asked.0.clone(), asked.1, committed.get(&key(asked)).cloned())
    };
    let all = committed.iter().filter_map(|((pair_name, twin), commit)| {
        Some((cx.directory().by_pair_name(pair_name)?, *twin, Some(commit.clone())))
    });
    Some(
        twins
            .as_ref()
            .map_or_else(|| all.collect(), |twins| twins.iter().map(with_commit).collect()),
    )
}
