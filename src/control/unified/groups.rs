//! The groups that use the unified range through this replica, and the upkeep that they need.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use kafka_protocol::protocol::StrBytes;
use tokio::time::{sleep, timeout};

use super::is_answering;
use super::offsets::{self, Store};
use crate::client::groups::Group;
use crate::clock;
use crate::control::shared::Control;
use crate::unified::COPY_SUFFIX;

const CHECK_EVERY: Duration = Duration::from_millis(250);
const LONGEST_REST: Duration = Duration::from_secs(4);
const IN_USE_FOR: Duration = Duration::from_secs(150);
/// Far below any useful `offsets.retention.minutes`.
const RENEW_EVERY: Duration = Duration::from_secs(600);
const FORGET_AFTER: Duration = Duration::from_secs(24 * 3600);
/// Clients choose their group ids. Past this many bytes, a group's offsets meet at its next commit.
const MOST_BYTES: usize = 16 << 20;
const BYTES_EACH: usize = 1024;

/// By their ids on the cluster, and their size in all.
#[derive(Default)]
pub(in crate::control) struct Groups(Mutex<(BTreeMap<StrBytes, Arc<UnifiedGroup>>, usize)>);

pub(in crate::control) struct UnifiedGroup {
    id: StrBytes,
    /// Commits share it. Evening out takes it alone, as it writes what it has read.
    pub(super) writing: tokio::sync::RwLock<()>,
    /// The two clusters may have different offsets.
    differs: AtomicBool,
    upkeep: Mutex<Upkeep>,
    /// By [`Store`].
    coordinators: Mutex<[[Option<Arc<Group>>; 2]; 2]>,
}

#[derive(Clone, Copy)]
struct Upkeep {
    used: Instant,
    renewed: Instant,
    rests_until: Instant,
    /// Doubles with each failure in a row.
    rest: Duration,
    /// The switch after which the standby was last cleared of the group's members.
    cleared: Option<u64>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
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
                cleared: None,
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

    fn sweep(&self, now: Instant) -> Vec<Arc<UnifiedGroup>> {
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
        control: &Control,
        store: Store,
    ) -> anyhow::Result<Arc<Group>> {
        if let Some(known) = self.slot(store, |slot| slot.clone()) {
            return Ok(known);
        }
        let id = format!("{}{}", self.id, if store.is_copy { COPY_SUFFIX } else { "" });
        let found = Arc::new(Group::find(&control.side_client(store.cluster()), &id.into()).await?);
        Ok(self.slot(store, |slot| slot.insert(found).clone()))
    }

    pub(super) fn forget_coordinator(&self, store: Store) {
        self.slot(store, Option::take);
    }

    fn slot<T>(&self, store: Store, work: impl FnOnce(&mut Option<Arc<Group>>) -> T) -> T {
        work(&mut lock(&self.coordinators)[store.twins_of][usize::from(store.is_copy)])
    }

    async fn keep_up(&self, control: &Control) {
        let (mut upkeep, now, activation) =
            (*lock(&self.upkeep), clock::instant(), control.routing().activation);
        if now < upkeep.rests_until {
            return;
        }
        let mut is_done = true;
        // A coordinator that the members have left behind keeps them for their session timeout. Until
        // then it refuses the bridge's commits, and a switch back would wait for them.
        if upkeep.cleared != Some(activation.number) && now < upkeep.used + IN_USE_FOR {
            let standby = Store::own(1 - activation.cluster);
            let clearing =
                async { self.coordinator(control, standby).await?.remove_members().await };
            is_done = timeout(LONGEST_REST, clearing).await.is_ok_and(|cleared| cleared.is_ok());
            upkeep.cleared = is_done.then_some(activation.number);
            self.forget_coordinator(standby);
            self.note_difference();
        }
        let renew = now >= upkeep.renewed + RENEW_EVERY;
        if self.differs.swap(false, Relaxed) || renew {
            upkeep.renewed = if renew { now } else { upkeep.renewed };
            if offsets::even_out(control, self, renew).await.is_err() {
                self.note_difference();
                is_done = false;
            }
        }
        let rest = (2 * upkeep.rest).clamp(CHECK_EVERY, LONGEST_REST) * u32::from(!is_done);
        let own = &mut *lock(&self.upkeep);
        *own = Upkeep { used: own.used, rests_until: now + rest, rest, ..upkeep };
    }
}

pub(in crate::control) async fn run(control: Arc<Control>) {
    loop {
        sleep(CHECK_EVERY).await;
        let groups = control.unified_groups.sweep(clock::instant());
        if is_answering(&control, 0) && is_answering(&control, 1) {
            let each = Vec::from_iter(groups.iter().map(|group| group.keep_up(&control)));
            futures_util::stream::iter(each).buffer_unordered(4).count().await;
        }
    }
}
