//! What a seed stands for: a deployment, its clients and its faults.

use std::time::Duration;

use fastrand::Rng;

use crate::routing::Range;

/// An alias with producers and consumers, whose re-points must be held unless it is continuous.
pub(super) const READ: &str = "read";
/// An alias with producers alone, which is re-pointed under them.
pub(super) const WRITTEN: &str = "written";
pub(super) const PARTITIONS: usize = 2;
/// Each alias has this many topics to choose from, named after it.
pub(super) const TARGETS: usize = 3;

#[derive(Debug, Clone)]
pub(super) struct Scenario {
    pub seed: u64,
    pub clusters: usize,
    pub replicas: usize,
    /// `replicas.enabled`
    pub shares_state: bool,
    /// The consumers' `auto.offset.reset` is `latest`, not `earliest`.
    pub starts_at_latest: bool,
    /// [`READ`] is continuous, so its re-points apply under its consumers.
    pub is_continuous: bool,
    /// All clients use the unified range.
    pub is_unified: bool,
    /// Each fault begins this long after the one before it began.
    pub faults: Vec<(Duration, Fault)>,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Fault {
    CrashCluster {
        cluster: usize,
        lasts: Duration,
    },
    FreezeCluster {
        cluster: usize,
        lasts: Duration,
    },
    /// One replica's requests to a cluster, or only the responses, do not get through.
    Partition {
        replica: usize,
        cluster: usize,
        is_one_way: bool,
        lasts: Duration,
    },
    CrashReplica {
        replica: usize,
        keeps_disk: bool,
        lasts: Duration,
    },
    FreezeReplica {
        replica: usize,
        lasts: Duration,
    },
    JumpClock {
        replica: usize,
        seconds: i64,
    },
    /// Every partition gets the other broker as its leader, which refuses its first requests.
    MoveLeaders {
        cluster: usize,
    },
    /// Every replica's alias file changes, one after another.
    Repoint {
        alias: &'static str,
        target: usize,
    },
    /// To a cluster, or back to automatic failover.
    Switch {
        replica: usize,
        to: Option<usize>,
    },
    RestartConsumers {
        lasts: Duration,
    },
    PauseConsumers {
        lasts: Duration,
    },
}

impl Scenario {
    /// A scenario with no faults.
    pub fn new(seed: u64, clusters: usize, replicas: usize) -> Self {
        Self {
            seed,
            clusters,
            replicas,
            shares_state: true,
            starts_at_latest: true,
            is_unified: false,
            is_continuous: false,
            faults: Vec::new(),
        }
    }

    pub fn then(mut self, millis: u64, fault: Fault) -> Self {
        self.faults.push((Duration::from_millis(millis), fault));
        self
    }

    pub fn random(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let mut scenario = Self::new(seed, 1 + usize::from(rng.u8(..4) > 0), rng.usize(1..=2));
        scenario.shares_state = scenario.clusters + scenario.replicas > 2 || rng.bool();
        // On one cluster, Kafka itself has such a group skip what it has not committed.
        scenario.starts_at_latest = scenario.clusters == 2 && rng.bool();
        scenario.is_continuous = scenario.shares_state && rng.bool();
        for _ in 0..rng.u8(2..=6) {
            let fault = scenario.random_fault(rng);
            scenario = scenario.then(rng.u64(..3000), fault);
        }
        Self { is_unified: scenario.clusters == 2 && rng.bool(), ..scenario }
    }

    pub fn producer_range(&self) -> Range {
        if self.is_unified { Range::Unified } else { Range::Producer }
    }

    pub fn consumer_ranges(&self) -> &'static [Range] {
        if self.is_unified {
            &[Range::Unified]
        } else {
            &[Range::Consumer1, Range::Consumer2][..self.clusters]
        }
    }

    fn random_fault(&self, rng: &mut Rng) -> Fault {
        let (cluster, replica) = (rng.usize(..self.clusters), rng.usize(..self.replicas));
        // Most are short, and some outlast every time limit but that of a hold.
        let longest = if rng.u8(..6) == 0 { 12_000 } else { 4000 };
        let (lasts, target) = (Duration::from_millis(rng.u64(..longest)), rng.usize(..TARGETS));
        match rng.u8(..if self.is_continuous { 24 } else { 16 }) {
            16.. => Fault::Repoint { alias: READ, target },
            0 | 1 => Fault::CrashCluster { cluster, lasts },
            2 => Fault::FreezeCluster { cluster, lasts },
            3 | 4 => Fault::Partition { replica, cluster, is_one_way: rng.bool(), lasts },
            5 | 6 => Fault::CrashReplica { replica, keeps_disk: rng.bool(), lasts },
            7 => Fault::FreezeReplica { replica, lasts },
            8 => Fault::JumpClock { replica, seconds: rng.i64(-100_000..100_000) },
            9 => Fault::MoveLeaders { cluster },
            10 => Fault::RestartConsumers { lasts },
            11 => Fault::PauseConsumers { lasts },
            // A bridge that has lost its disk and shares no state cannot know of a hold.
            12 if self.shares_state => Fault::Repoint { alias: READ, target },
            13 | 14 if self.clusters == 2 => {
                Fault::Switch { replica, to: rng.bool().then_some(cluster) }
            }
            _ => Fault::Repoint { alias: WRITTEN, target },
        }
    }
}
