//! Who each connection is, and what it moves, for operators.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::routing::Range;
use crate::throttle::Direction;

/// Rates are means over so many samples.
pub(crate) const RATE_SAMPLES: usize = 5;
/// Of one connection's topics in each direction.
const MAX_TOPICS: usize = 32;

/// The connections of one client: those with the same identity, client id, address and range.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ClientRow {
    pub identity: String,
    /// Every name that an access rule may call it.
    pub names: Vec<String>,
    pub client_id: String,
    pub software: String,
    pub address: IpAddr,
    pub range: String,
    pub encrypted: bool,
    pub has_certificate: bool,
    pub connections: usize,
    pub reads: BTreeSet<String>,
    pub writes: BTreeSet<String>,
    /// Bytes a second.
    pub produce_rate: u64,
    pub consume_rate: u64,
    /// Since its connections opened.
    pub throttled_seconds: f64,
}

/// What a connection says of itself when that changes.
pub(super) struct Description {
    pub names: Vec<String>,
    pub client_id: String,
    pub software: String,
    pub peer: SocketAddr,
    pub range: Range,
    pub encrypted: bool,
    pub has_certificate: bool,
    /// Those read, and those written.
    pub topics: [Vec<String>; 2],
}

#[derive(Default)]
pub(super) struct Usage {
    bytes: [AtomicU64; 2],
    throttled_micros: AtomicU64,
    described: Mutex<Option<Box<Described>>>,
}

struct Described {
    description: Description,
    /// The bytes by direction at the last samples, the oldest first.
    samples: [[u64; 2]; RATE_SAMPLES + 1],
}

impl Usage {
    pub fn count(&self, direction: Direction, bytes: u64) {
        self.bytes[direction as usize].fetch_add(bytes, Relaxed);
    }

    pub fn throttled(&self, time: Duration) {
        self.throttled_micros.fetch_add(time.as_micros() as u64, Relaxed);
    }

    pub fn describe(&self, mut description: Description) {
        for topics in &mut description.topics {
            topics.truncate(MAX_TOPICS);
            topics.shrink_to_fit();
        }
        let mut own = self.described();
        let samples = own.take().map_or(Default::default(), |before| before.samples);
        *own = Some(Box::new(Described { description, samples }));
    }

    pub fn sample(&self) {
        if let Some(own) = &mut *self.described() {
            own.samples.rotate_left(1);
            own.samples[RATE_SAMPLES] = self.bytes.each_ref().map(|bytes| bytes.load(Relaxed));
        }
    }

    fn described(&self) -> MutexGuard<'_, Option<Box<Described>>> {
        self.described.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The heaviest first. `interval` is the time between two samples.
pub(super) fn clients<'a>(
    all: impl Iterator<Item = &'a Usage>,
    interval: Duration,
) -> Vec<ClientRow> {
    let mut rows = BTreeMap::new();
    for usage in all {
        let described = usage.described();
        let Some(Described { description: own, samples }) = described.as_deref() else { continue };
        let key = (own.names.clone(), own.client_id.clone(), own.peer.ip(), own.range.name());
        let row = rows.entry(key).or_insert_with(|| ClientRow {
            identity: crate::policy::Identity(own.names.clone()).to_string(),
            names: own.names.clone(),
            client_id: own.client_id.clone(),
            software: own.software.clone(),
            address: own.peer.ip(),
            range: own.range.name().into(),
            encrypted: own.encrypted,
            has_certificate: own.has_certificate,
            connections: 0,
            reads: BTreeSet::new(),
            writes: BTreeSet::new(),
            produce_rate: 0,
            consume_rate: 0,
            throttled_seconds: 0.0,
        });
        let seconds = interval.as_secs_f64() * RATE_SAMPLES as f64;
        let [produced, consumed] =
            [0, 1].map(|way| (samples[RATE_SAMPLES][way] - samples[0][way]) as f64 / seconds);
        row.connections += 1;
        row.reads.extend(own.topics[0].clone());
        row.writes.extend(own.topics[1].clone());
        row.produce_rate += produced as u64;
        row.consume_rate += consumed as u64;
        row.throttled_seconds += usage.throttled_micros.load(Relaxed) as f64 / 1e6;
    }
    let mut rows = Vec::from_iter(rows.into_values());
    rows.sort_by_key(|row| std::cmp::Reverse(row.produce_rate + row.consume_rate));
    rows
}
