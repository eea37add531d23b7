use super::*;

const BOTH: [bool; 2] = [true; 2];

fn entry(partitions: i32, retention: &str) -> CatalogEntry {
    let config = Arc::new([("retention.ms".into(), retention.into())].into());
    CatalogEntry { partitions, replicas: 3, config: Some(config), ..CatalogEntry::default() }
}

fn facts(copies: [Option<&CatalogEntry>; 2], answering: [bool; 2]) -> PairFacts<'_> {
    PairFacts {
        copies,
        answering,
        brokers: [3, 2],
        is_prefixed: true,
        copy_topics: CopyTopics::Used,
    }
}

fn made(made: [bool; 2]) -> CopyRecord {
    CopyRecord { version: 1, made, ..CopyRecord::default() }
}

/// The first action that touches a cluster.
fn act(record: &mut CopyRecord, facts: PairFacts) -> Option<CopyAction> {
    match record.next_action(facts) {
        Some(CopyAction::Record(next)) => {
            *record = next;
            act(record, facts)
        }
        action => action,
    }
}

fn retention(on: usize, value: &str) -> Option<CopyAction> {
    Some(CopyAction::Alter { on, changes: [("retention.ms".into(), Some(value.into()))].into() })
}

#[test]
fn a_copy_is_made_from_the_record_alone_and_aligned_when_the_original_returns() {
    let (original, mut record) = (entry(4, "7"), CopyRecord::default());
    assert_eq!(act(&mut record, facts([Some(&original), None], [true, false])), None);
    let spec = CopySpec { replicas: 2, ..CopySpec::of(&original) };
    let created = act(&mut record, facts([None, None], [false, true]));
    assert_eq!(created, Some(CopyAction::Create { on: 1, spec }));

    let changed = entry(4, "8");
    assert_eq!(act(&mut record, facts([Some(&changed), Some(&original)], BOTH)), retention(1, "8"));
    assert_eq!(act(&mut record, facts([Some(&changed); 2], BOTH)), None);
    assert_eq!(record, CopyRecord { version: 0, ..made(BOTH) });
}

#[test]
fn a_deleted_copy_stays_away_and_a_topic_that_is_gone_from_both_is_forgotten() {
    let one = entry(4, "7");
    assert_eq!(act(&mut made(BOTH), facts([None, Some(&one)], BOTH)), None);
    assert_eq!(act(&mut made(BOTH), facts([None, None], [true, false])), None);
    assert_eq!(act(&mut made(BOTH), facts([None, None], BOTH)), Some(CopyAction::Forget));
}

#[test]
fn a_prefixed_copy_grows_with_the_first_and_any_other_topic_only_at_a_clients_wish() {
    let (four, six) = (entry(4, "7"), entry(6, "7"));
    let (ahead, behind) =
        (facts([Some(&six), Some(&four)], BOTH), facts([Some(&four), Some(&six)], BOTH));
    assert_eq!(act(&mut made(BOTH), ahead), Some(CopyAction::Grow { on: 1, partitions: 6 }));
    assert_eq!(act(&mut made(BOTH), PairFacts { is_prefixed: false, ..ahead }), None);
    assert_eq!(act(&mut made(BOTH), behind), None);
    let mut grown = CopyRecord { partitions: 6, ..made(BOTH) };
    assert_eq!(act(&mut grown, behind), Some(CopyAction::Grow { on: 0, partitions: 6 }));
}

#[test]
fn a_clients_change_reaches_the_other_cluster_and_a_direct_one_is_only_reported() {
    let (old, new) = (entry(4, "7"), entry(4, "8"));
    let both = facts([Some(&old), Some(&new)], BOTH);
    assert_eq!(act(&mut made(BOTH), both), None);
    assert_eq!(both.fault(), Some(CopyFault::Different(vec!["retention.ms 7 and 8".into()])));

    let all = PairFacts { copy_topics: CopyTopics::All, ..both };
    assert_eq!(act(&mut made(BOTH), all), retention(1, "7"));
    let mut record = made(BOTH);
    record.note_changes(1, [("retention.ms".into(), Some("8".into()))].into());
    assert_eq!(act(&mut record, PairFacts { answering: [false, true], ..all }), None);
    assert_eq!(act(&mut record, all), retention(0, "8"));
}
