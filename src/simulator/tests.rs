use std::sync::Mutex;
use std::time::Duration;

use super::scenario::{Fault, READ, Scenario, WRITTEN};
use super::world::run;

/// `SEEDS` is a range, such as `0..1000`, or one seed. For one seed, the run is logged.
#[test]
fn the_promises_hold_under_random_faults() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..300".into());
    let Some((first, end)) = seeds.split_once("..") else {
        let log = tracing_subscriber::fmt().without_time().with_target(false).with_test_writer();
        let scenario = Scenario::random(seeds.parse().unwrap());
        return tracing::subscriber::with_default(log.finish(), || check(&scenario));
    };
    let seeds = Mutex::new(first.parse().unwrap()..end.parse().unwrap());
    let failures = Mutex::new(Vec::new());
    let work = || {
        while let Some(seed) = { seeds.lock().unwrap().next() } {
            if let Err(violation) = run(&Scenario::random(seed)) {
                eprintln!("seed {seed}: {violation}");
                failures.lock().unwrap().push(seed);
            }
        }
    };
    let threads = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    assert_eq!(failures.into_inner().unwrap(), [0; 0], "these seeds fail");
}

#[test]
fn a_seed_gives_the_same_history_each_time() {
    for scenario in (0..12).map(Scenario::random) {
        let history = run(&scenario).unwrap();
        assert!(history.records.len() > 10 && Ok(history) == run(&scenario), "{scenario:?}");
    }
}

#[test]
fn a_switch_by_hand_keeps_the_order_on_the_unified_range() {
    for seed in 0..20 {
        let switch = |to| Fault::Switch { replica: seed as usize % 2, to: Some(to) };
        let scenario = Scenario { is_unified: true, ..Scenario::new(seed, 2, 2) };
        let history = run(&scenario.then(1500, switch(1)).then(6000, switch(0))).unwrap();
        assert!(history.first_reads.len() > 10 && history.first_reads.is_sorted(), "seed {seed}");
    }
}

#[test]
fn a_replica_that_starts_with_no_disk_and_no_cluster_does_not_pass_a_hold() {
    for seed in 0..10 {
        let lasts = Duration::from_secs(2);
        check(
            &Scenario::new(seed, 1, 2)
                .then(1000, Fault::PauseConsumers { lasts: 3 * lasts })
                .then(1000, Fault::Repoint { alias: READ, target: 1 })
                .then(1000, Fault::CrashReplica { replica: 0, keeps_disk: false, lasts })
                .then(100, Fault::CrashCluster { cluster: 0, lasts: 2 * lasts }),
        );
    }
}

#[test]
fn replicas_whose_clocks_differ_do_not_have_a_group_skip_to_the_end() {
    for seed in 0..10 {
        check(
            &Scenario { is_unified: seed % 2 == 0, ..Scenario::new(seed, 2, 2) }
                .then(0, Fault::JumpClock { replica: 1, seconds: 3600 })
                .then(500, Fault::RestartConsumers { lasts: Duration::from_secs(6) })
                .then(500, Fault::CrashCluster { cluster: 0, lasts: Duration::from_secs(4) }),
        );
    }
}

#[test]
fn a_replica_that_thaws_after_a_switch_and_the_switch_back_kills_no_producer() {
    for seed in 0..40 {
        let seconds = Duration::from_secs_f32;
        check(
            &Scenario::new(seed, 2, 2)
                .then(2000, Fault::FreezeReplica { replica: 1, lasts: seconds(12.0) })
                .then(3600, Fault::CrashCluster { cluster: 0, lasts: seconds(2.4) }),
        );
    }
}

#[test]
fn a_reset_outlasts_a_crash_just_after_the_client_was_told() {
    let lasts = Duration::from_secs(1);
    for seed in 0..40 {
        check(
            &Scenario { is_unified: true, ..Scenario::new(seed, 2, 1) }
                .then(0, Fault::RestartConsumers { lasts })
                .then(
                    1170 + 2 * seed,
                    Fault::CrashReplica { replica: 0, keeps_disk: false, lasts },
                ),
        );
    }
}

#[test]
fn a_change_back_in_the_alias_file_counts_after_a_crash_just_after_the_edit() {
    let crash = Fault::CrashReplica { replica: 0, keeps_disk: true, lasts: Duration::from_secs(2) };
    for seed in 0..20 {
        check(
            &Scenario { starts_at_latest: false, ..Scenario::new(seed, 1, 1) }
                .then(1000 + 37 * seed, Fault::Repoint { alias: WRITTEN, target: 1 })
                .then(60, crash)
                .then(500, Fault::Repoint { alias: WRITTEN, target: 0 }),
        );
    }
}

#[test]
fn a_replica_that_has_just_started_gives_a_reset_to_the_others_first() {
    let millis = Duration::from_millis;
    for seed in 0..40 {
        check(
            &Scenario::new(seed, 2, 2)
                .then(0, Fault::RestartConsumers { lasts: millis(3150) })
                .then(
                    0,
                    Fault::CrashReplica { replica: 0, keeps_disk: false, lasts: millis(3000) },
                ),
        );
    }
}

#[test]
fn a_group_that_joins_while_the_far_twin_is_being_cut_keeps_its_start_there() {
    let millis = Duration::from_millis;
    for seed in (0..40).chain([53365]) {
        check(
            &Scenario { is_unified: true, is_continuous: true, ..Scenario::new(seed, 2, 1) }
                .then(71, Fault::FreezeReplica { replica: 0, lasts: millis(7070) })
                .then(1754, Fault::Switch { replica: 0, to: Some(1) })
                .then(2319, Fault::PauseConsumers { lasts: millis(3235) })
                .then(917, Fault::Repoint { alias: READ, target: 2 }),
        );
    }
}

#[track_caller]
fn check(scenario: &Scenario) {
    run(scenario).unwrap_or_else(|violation| panic!("{violation}\n{scenario:#?}"));
}
