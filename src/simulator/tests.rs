use std::sync::Mutex;

use super::scenario::Scenario;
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
    for scenario in (0..6).map(Scenario::random) {
        let history = run(&scenario).unwrap();
        assert!(history.records.len() > 10 && Ok(history) == run(&scenario), "{scenario:?}");
    }
}

#[track_caller]
fn check(scenario: &Scenario) {
    run(scenario).unwrap_or_else(|violation| panic!("{violation}\n{scenario:#?}"));
}
