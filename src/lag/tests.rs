use std::sync::Arc;

use super::*;
use crate::topics::samples::{catalog, topic};
use crate::topics::{Directory, Naming};

/// One partition that holds offsets 10 to 99. Each group is an id, whether it is live, and its commit.
fn reading(groups: &[(&str, bool, i64)]) -> Reading {
    let (naming, bindings, histories) =
        (Arc::new(Naming::default()), Arc::default(), Arc::default());
    let directory = Directory::new(naming, bindings, histories, "", &catalog(&["t"]));
    let partitions = [(0, Log { start: 10, end: 100 })].into();
    let logs = TopicLogs { topic: directory.by_cluster_name("t").unwrap(), partitions };
    let groups = groups.iter().map(|&(id, is_live, at)| GroupOffsets {
        id: id.into(),
        is_live,
        commits: [(0, at)].into(),
    });
    Reading {
        is_current: true,
        topics: [(topic("t"), logs)].into(),
        groups: [(topic("t"), groups.collect())].into(),
    }
}

/// The second cluster's unread records, whether they are stranded, and its groups' lags.
fn second(
    first: &[(&str, bool, i64)],
    second: &[(&str, bool, i64)],
    start: Option<i64>,
) -> (u64, bool, Vec<u64>) {
    let readings = [reading(first), reading(second)];
    let (_, lag) = measure(&readings, 1, |_, _, _| start).next().unwrap();
    (lag.unread, lag.is_stranded, lag.groups.into_values().collect())
}

#[test]
fn a_group_that_reads_one_copy_has_lag_on_the_other_from_its_start_there() {
    assert_eq!(second(&[("a", true, 100)], &[], None), (90, true, vec![90]));
    assert_eq!(second(&[("a", true, 100)], &[], Some(60)), (40, true, vec![40]));
    assert_eq!(second(&[("a", true, 100)], &[("a", false, 70)], Some(60)), (30, true, vec![30]));
}

#[test]
fn records_are_not_stranded_under_a_live_group_or_where_nobody_reads_either_copy() {
    assert_eq!(second(&[("a", true, 100)], &[("b", true, 95)], None), (5, false, vec![90, 5]));
    assert_eq!(second(&[("a", false, 100)], &[("a", false, 3)], None), (90, false, vec![90]));
    assert_eq!(second(&[], &[], None), (90, false, vec![]));
}
