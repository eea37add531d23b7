//! The three idempotent producers of a drill, and the account of what they were promised.

use std::collections::BTreeSet;

use crate::harness::Load;

/// A quarter of a second's worth: enough to reach every partition.
const PROGRESS: usize = 50;

pub struct Producers {
    loads: [Load; 3],
    /// The records that were not yet acknowledged when a switch began, and were when it had ended.
    in_doubt: BTreeSet<String>,
}

impl Producers {
    pub fn start(bootstrap: &str, topic: &str) -> Self {
        let loads = [
            Load::java(bootstrap, topic, "java"),
            Load::rdkafka(bootstrap, topic, "rdkafka"),
            Load::franz(bootstrap, topic, "franz"),
        ];
        let mut producers = Self { loads, in_doubt: BTreeSet::new() };
        producers.go_on();
        producers
    }

    /// Waits until each has had every record acknowledged that it has sent so far, and some more.
    #[track_caller]
    pub fn go_on(&mut self) {
        for load in &mut self.loads {
            load.wait_for_more(PROGRESS);
            // One partition can lag behind the others.
            let goal = load.acked().iter().map(|value| number(value)).max().unwrap();
            crate::harness::eventually("no earlier record is outstanding", || {
                load.acked().iter().filter(|value| number(value) <= goal).count() == goal + 1
            });
        }
    }

    /// Runs `switch`, which moves the producers to another log, and waits until they have followed.
    #[track_caller]
    pub fn across(&mut self, switch: impl FnOnce()) {
        let before = self.acked();
        switch();
        self.go_on();
        let after = self.acked();
        self.in_doubt.extend(after.difference(&before).cloned());
        self.go_on();
    }

    pub fn acked(&mut self) -> BTreeSet<String> {
        self.loads.iter_mut().flat_map(Load::acked).collect()
    }

    /// Stops the producers, and holds the partitions of two logs against what they were told.
    pub fn settle(self, read: impl FnOnce() -> [Vec<Vec<String>>; 2]) {
        let acked: BTreeSet<_> = self.loads.into_iter().flat_map(Load::finish).collect();
        let [first, second] = read().map(|log| {
            for client in ["java", "rdkafka", "franz"] {
                let own = |value: &&String| value.starts_with(client);
                assert!(log.iter().flatten().any(|value| own(&value)), "{client} left out a log");
                for partition in &log {
                    let values: Vec<_> = partition.iter().filter(own).collect();
                    let wrong = values.windows(2).find(|pair| number(pair[0]) >= number(pair[1]));
                    assert_eq!(wrong, None, "stored twice or out of order");
                }
            }
            let mut all = log.concat();
            all.sort();
            let twice: Vec<_> = all.windows(2).filter(|pair| pair[0] == pair[1]).collect();
            assert!(twice.is_empty(), "twice in one log: {twice:?}");
            BTreeSet::from_iter(all)
        });
        let lost: Vec<_> =
            acked.iter().filter(|v| !first.contains(*v) && !second.contains(*v)).collect();
        assert!(lost.is_empty(), "acknowledged and lost: {lost:?}");
        let doubled = &first & &second;
        let unexplained: Vec<_> = doubled.difference(&self.in_doubt).collect();
        assert!(
            unexplained.is_empty(),
            "in both logs, and in flight at no switch: {unexplained:?}"
        );
        println!("{} records acknowledged, none lost, {} in both logs", acked.len(), doubled.len());
    }
}

fn number(value: &str) -> usize {
    value.rsplit('-').next().unwrap().parse().unwrap()
}
