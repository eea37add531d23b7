//! The byte rates in force, each with its bucket.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::bucket::{Bucket, Wait};
use crate::policy::Identity;
use crate::routing::ConnectionId;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Direction {
    Produce,
    Consume,
}

impl Direction {
    pub const ALL: [Self; 2] = [Self::Produce, Self::Consume];

    pub fn name(self) -> &'static str {
        ["produce", "consume"][self as usize]
    }
}

/// Whose bytes a rate counts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum QuotaScope {
    Bridge,
    Namespace(String),
    Identity(String),
    ClientId(String),
}

impl QuotaScope {
    /// The kind and the name, as in metric labels.
    pub fn labels(&self) -> (&'static str, &str) {
        match self {
            Self::Bridge => ("bridge", ""),
            Self::Namespace(name) => ("namespace", name),
            Self::Identity(name) => ("identity", name),
            Self::ClientId(name) => ("client_id", name),
        }
    }
}

/// Bytes a second by direction, as the config sets them. Nothing stands for "unlimited".
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Rates {
    pub scope: QuotaScope,
    pub rates: [Option<u64>; 2],
}

pub(crate) struct Quota {
    pub scope: QuotaScope,
    pub direction: Direction,
    /// Bytes a second, for all replicas if they share it.
    whole: u64,
    bucket: Arc<Mutex<Bucket>>,
}

impl Quota {
    /// Bytes a second for this replica.
    pub fn rate(&self) -> u64 {
        self.bucket().rate()
    }

    /// Whether the quota counts all of this client's bytes.
    pub fn covers_client(&self, identity: &Identity, client_id: &str) -> bool {
        match &self.scope {
            QuotaScope::Bridge => true,
            QuotaScope::Identity(name) => identity.answers_to(name),
            QuotaScope::ClientId(name) => name == client_id,
            QuotaScope::Namespace(_) => false,
        }
    }

    pub fn covers_namespace(&self, namespace: &str) -> bool {
        matches!(&self.scope, QuotaScope::Namespace(name) if name == namespace)
    }

    pub fn charge(&self, connection: ConnectionId, bytes: u64, now: Instant) -> Wait {
        self.bucket().charge(connection, bytes, now)
    }

    /// A second's worth of one connection's share.
    pub fn share(&self, now: Instant) -> u64 {
        self.bucket().share(now)
    }

    /// All the bytes counted so far.
    pub fn used(&self) -> u64 {
        self.bucket().used
    }

    fn bucket(&self) -> MutexGuard<'_, Bucket> {
        self.bucket.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub(crate) struct Quotas(Vec<Quota>);

impl Quotas {
    /// Gives each quota its share, given what the other replicas want of it. Returns what this one wants.
    pub fn share_with(
        &self,
        others: impl Fn(&str) -> Vec<u64>,
        now: Instant,
    ) -> BTreeMap<String, u64> {
        let each = self.iter().map(|quota| {
            let (kind, name) = quota.scope.labels();
            let (key, mut bucket) =
                (format!("{}/{kind}/{name}", quota.direction.name()), quota.bucket());
            let own = bucket.demand(now);
            bucket.set_rate(super::demand::share(quota.whole, own, others(&key)), now);
            (key, own)
        });
        each.filter(|(_, own)| *own > 0).collect()
    }

    /// The quotas for these settings, or nothing if they are the
    /// present ones. A quota that goes on keeps its bucket, so a reload refills none.
    pub fn changed_to(&self, settings: &[Rates], now: Instant) -> Option<Self> {
        let wanted = settings.iter().flat_map(|set| {
            let rate = move |way| set.rates[way as usize];
            Direction::ALL.into_iter().filter_map(move |way| Some((&set.scope, way, rate(way)?)))
        });
        if wanted.clone().eq(self.iter().map(|quota| (&quota.scope, quota.direction, quota.whole)))
        {
            return None;
        }
        let quotas = wanted.map(|(scope, direction, rate)| {
            let bucket = match self.towards(direction).find(|old| old.scope == *scope) {
                Some(old) => {
                    old.bucket().set_rate(rate, now);
                    old.bucket.clone()
                }
                None => Arc::new(Mutex::new(Bucket::new(rate, now))),
            };
            Quota { scope: scope.clone(), direction, whole: rate, bucket }
        });
        Some(Self(quotas.collect()))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Quota> {
        self.0.iter()
    }

    pub fn towards(&self, direction: Direction) -> impl Iterator<Item = &Quota> {
        self.iter().filter(move |quota| quota.direction == direction)
    }
}
