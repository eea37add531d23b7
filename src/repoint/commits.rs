//! A group's commits on a name that has moved.
//!
//! Each topic of the history gets the commit as its real offset, so that tools on the cluster stay
//! true. In front of the metadata stands a tag with the alias's revision and the visible offset.

use crate::failover::{GroupKey, GroupStarts};
use crate::topics::{ClusterTopic, History};

const TAG: &str = "hermes-bridge/";

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Commit {
    pub offset: i64,
    pub metadata: String,
}

/// What each topic is to get, the current one first. An offset of -1 stands for none.
pub(crate) fn to_cluster<'a>(
    history: &'a History,
    partition: i32,
    commit: &Commit,
) -> Vec<(&'a ClusterTopic, Commit)> {
    let metadata = format!("{TAG}{}/{}/{}", history.revision, commit.offset, commit.metadata);
    let mut all = vec![(&history.current.topic, None)];
    for (segment, span) in history.spans(partition) {
        let place =
            all.iter().position(|(topic, _)| **topic == segment.topic).unwrap_or_else(|| {
                all.push((&segment.topic, None));
                all.len() - 1
            });
        if all[place].1.is_none() || commit.offset >= span.visible_start() {
            all[place].1 = Some(span.to_real(commit.offset));
        }
    }
    let stored = |offset: Option<i64>| match offset.filter(|_| commit.offset >= 0) {
        Some(offset) => Commit { offset, metadata: metadata.clone() },
        None => commit.clone(),
    };
    all.into_iter().map(|(topic, offset)| (topic, stored(offset))).collect()
}

/// The group's commit as clients see it. `stored` gives what a topic has. There is no `group` for a
/// copy from the other cluster, whose offsets were never real ones here.
pub(crate) fn to_client<'a>(
    history: &History,
    partition: i32,
    group: Option<GroupKey>,
    stored: impl Fn(&ClusterTopic) -> Option<&'a Commit>,
) -> Option<Commit> {
    let found = history.spans(partition).filter_map(|(segment, span)| {
        let commit = stored(&segment.topic).filter(|commit| commit.offset >= 0)?;
        Some((span, commit, untag(commit).filter(|(revision, _)| *revision >= history.since)))
    });
    let found = Vec::from_iter(found);
    let newest = found
        .iter()
        .filter_map(|(.., tagged)| tagged.clone())
        .max_by_key(|(revision, _)| *revision);
    let mut plain = found.iter().filter(|(.., tagged)| tagged.is_none());
    // The bridge tags all topics together, so a tool on the cluster has since set one that lacks the tag.
    let is_reset = newest.as_ref().is_some_and(|(revision, _)| *revision == history.revision);
    let fitting =
        plain.clone().find(|(span, commit, _)| (span.from..=span.to).contains(&commit.offset));
    let Some((span, commit, _)) = fitting.or(plain.next()).filter(|_| is_reset || newest.is_none())
    else {
        return newest.map(|(_, commit)| commit);
    };
    let Some(group) = group else { return Some((*commit).clone()) };
    // It may be from a segment that has gone, and so lie before the next.
    let first_move = history.first_move_of(group.0, partition).filter(|_| !is_reset);
    let offset = span.to_visible(commit.offset).min(first_move.map_or(i64::MAX, |(_, at)| at));
    Some(Commit { offset, metadata: commit.metadata.clone() })
}

fn untag(commit: &Commit) -> Option<(u64, Commit)> {
    let (revision, rest) = commit.metadata.strip_prefix(TAG)?.split_once('/')?;
    let (offset, metadata) = rest.split_once('/')?;
    Some((
        revision.parse().ok()?,
        Commit { offset: offset.parse().ok()?, metadata: metadata.into() },
    ))
}

/// What `latest` means for a group that has no commit in a partition, if not its end. A move has it
/// join again, adds partitions, and ends with the old topic's commits deleted. `prefix` is the cluster's.
pub(crate) fn start_of(
    history: &History,
    partition: i32,
    group: GroupKey,
    (starts, cluster, prefix): (&GroupStarts, usize, &str),
) -> Option<i64> {
    let first_move = history.first_move_of(group.0, partition);
    let segment = first_move.map_or(Some(&history.current), |(before, _)| before);
    let recorded = segment.and_then(|segment| {
        let start = starts.get(group, segment.topic.strip_prefix(prefix)?)?;
        let span = history.spans(partition).find(|(other, _)| std::ptr::eq(*other, segment))?.1;
        Some(span.to_visible(start.offset(cluster, segment.topic_id, partition)))
    });
    recorded.or(first_move.map(|(_, at)| at))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::topics::there_and_back;

    fn at(offset: i64) -> Commit {
        Commit { offset, metadata: "own/text".into() }
    }

    fn read(history: &History, stored: &BTreeMap<&str, Commit>) -> Option<i64> {
        to_client(history, 0, Some(GroupKey(1)), |topic| stored.get(&**topic))
            .map(|commit| commit.offset)
    }

    #[test]
    fn a_commit_is_real_on_each_topic_and_comes_back_as_it_was() {
        let history = there_and_back();
        for (visible, real) in
            [(4, [4, 3]), (10, [10, 3]), (12, [10, 5]), (15, [12, 8]), (20, [17, 8])]
        {
            let stored = BTreeMap::from_iter(
                to_cluster(&history, 0, &at(visible)).into_iter().map(|(t, c)| (&**t, c)),
            );
            assert_eq!([stored["a"].offset, stored["b"].offset], real);
            assert_eq!(
                to_client(&history, 0, None, |topic| stored.get(&**topic)),
                Some(at(visible))
            );
        }
    }

    #[test]
    fn a_commit_with_no_tag_is_from_before_the_move_unless_a_tool_has_set_it_since() {
        let mut history = there_and_back();
        assert_eq!(read(&history, &[("a", at(10)), ("b", at(7))].into()), Some(10));
        let mut stored = BTreeMap::from_iter(
            to_cluster(&history, 0, &at(20)).into_iter().map(|(t, c)| (&**t, c)),
        );
        stored.insert("b", at(4));
        assert_eq!(read(&history, &stored), Some(11));

        history.remove_segment(0);
        assert_eq!(read(&history, &[("a", at(12))].into()), Some(10));
    }
}
