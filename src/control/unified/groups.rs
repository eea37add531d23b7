//! The groups that use the unified range through this replica.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use kafka_protocol::protocol::StrBytes;

use crate::client::ClusterClient;
use crate::client::groups::Group;
use crate::clock;
use crate::unified::COPY_SUFFIX;

pub(super) const IN_USE_FOR: Duration = Duration::from_secs(150);
const FORGET_AFTER: Duration = Duration::from_secs(24 * 3600);
/// Clients choose their group ids. Past this many bytes, a group's offsets meet at its next commit.
const MOST_BYTES: usize = 16 << 20;
const BYTES_EACH: usize = 1024;

/// Where the offsets of one cluster's twins are kept.
#[derive(Clone, Copy)]
pub(super) struct Store {
    pub twins_of: usize,
    pub is_copy: bool,
}

impl Store {
    pub fn own(twins_of: usize) -> Self {
        Self { twins_of, is_copy: false }
    }

    pub fn copy(twins_of: usize) -> Self {
        Self { twins_of, is_copy: true }
    }

    pub fn cluster(self) -> usize {
        self.twins_of ^ usize::from(self.is_copy)
    }
}

/// By their ids on the cluster, and their size in all.
#[derive(Default)]
pub(in crate::control) struct Groups(Mutex<(BTreeMap<StrBytes, Arc<UnifiedGroup>>, usize)>);

pub(in crate::control) struct UnifiedGroup {
    id: StrBytes,
    /// Commits share it. Evening out takes it alone, as it writes what it has read.
    pub(super) writing: tokio::sync::RwLock<()>,
    /// The two clusters may have different offsets.
    pub(super) differs: AtomicBool,
    pub(super) upkeep: Mutex<Upkeep>,
    /// By [`Store`].
    coordinators: Mutex<[[Option<Arc<Group>>; 2]; 2]>,
}

#[derive(Clone, Copy)]
pub(super) struct Upkeep {
    pub used: Instant,
    pub renewed: Instant,
    pub rests_until: Instant,
    /// Doubles with each failure in a row.
    pub rest: Duration,
    /// The last switch that the upkeep has seen, and when.
    pub switch: Option<(u64, Instant)>,
    /// By cluster: its coordinator may have members that have since gone to the other.
    pub has_old_members: [bool; 2],
    pub has_copy_groups: bool,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Groups {
    /// The group is kept only if a consumer `uses` it.
    pub fn get(&self, id: &str, uses: bool) -> Arc<UnifiedGroup> {
        let (id, now, (groups, bytes)) =
            (StrBytes::from(id.to_owned()), clock::instant(), &mut *lock(&self.0));
        let group = groups.get(&id).cloned().unwrap_or_else(|| {
            let upkeep = Upkeep {
                used: now,
                renewed: now,
                rests_until: now,
                rest: Duration::ZERO,
                switch: None,
                has_old_members: [false; 2],
                has_copy_groups: false,
            }
            .into();
            let (writing, coordinators) = Default::default();
            Arc::new(UnifiedGroup {
                id: id.clone(),
                writing,
                differs: true.into(),
                upkeep,
                coordinators,
            })
        });
        if uses {
            lock(&group.upkeep).used = now;
            if *bytes < MOST_BYTES && groups.insert(id, group.clone()).is_none() {
                *bytes += BYTES_EACH + group.id.len();
            }
        }
        group
    }

    pub(super) fn ids(&self) -> Vec<StrBytes> {
        lock(&self.0).0.keys().cloned().collect()
    }

    pub(super) fn sweep(&self, now: Instant) -> Vec<Arc<UnifiedGroup>> {
        let (groups, bytes) = &mut *lock(&self.0);
        groups.retain(|_, group| {
            now < lock(&group.upkeep).used
                + if group.differs.load(Relaxed) { FORGET_AFTER } else { IN_USE_FOR }
        });
        *bytes = groups.keys().map(|id| BYTES_EACH + id.len()).sum();
        groups.values().cloned().collect()
    }
}

impl UnifiedGroup {
    pub(super) fn key(&self) -> crate::failover::GroupKey {
        crate::failover::GroupKey::of(&self.id)
    }

    pub(super) fn note_difference(&self) {
        self.differs.store(true, Relaxed);
    }

    pub(super) async fn coordinator(
        &self,
        store: Store,
        client_of: impl FnOnce(usize) -> ClusterClient,
    ) -> anyhow::Result<Arc<Group>> {
        if let Some(known) = self.slot(store, |slot| slot.clone()) {
            return Ok(known);
        }
        let id = format!("{}{}", self.id, if store.is_copy { COPY_SUFFIX } else { "" });
        let found = Arc::new(Group::find(&client_of(store.cluster()), &id.into()).await?);
        Ok(self.slot(store, |slot| slot.insert(found).clone()))
    }

    pub(super) fn forget_coordinator(&self, store: Store) {
        self.slot(store, Option::take);
    }

    fn slot<T>(&self, store: Store, work: impl FnOnce(&mut Option<Arc<Group>>) -> T) -> T {
        work(&mut lock(&self.coordinators)[store.twins_of][usize::from(store.is_copy)])
    }
}
