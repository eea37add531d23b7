//! Holds the total of partitions against creations that race.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::{Limits, Refusal};
use crate::routing::ConnectionId;
use crate::topics::{ClusterTopic, Directory, Topic};

/// Long enough for a creation to finish, and to show in every broker's metadata.
const RESERVED_FOR: Duration = Duration::from_secs(30);
/// Longer than any request takes to check.
const TALLY_KEPT: Duration = Duration::from_secs(1);

/// Partitions of one cluster that were granted, and may not be in the catalog yet.
#[derive(Default)]
pub(crate) struct PartitionReservations(Mutex<Table>);

#[derive(Default)]
struct Table {
    grants: HashMap<ClusterTopic, Vec<Grant>>,
    /// A request may name 100,000 topics, so the grants are added up once for each request.
    tallies: HashMap<Holder, Tally>,
    /// What other replicas are about to create.
    claims: Vec<(Arc<Topic>, i32)>,
}

/// The partitions that a request, known by its time, has to count besides its directory's.
struct Tally {
    at: Instant,
    /// By namespace.
    promised: HashMap<Arc<str>, u64>,
}

/// The connection that asked, or nothing for the bridge itself.
type Holder = Option<ConnectionId>;

struct Grant {
    holder: Holder,
    namespace: Arc<str>,
    /// The topic's total.
    partitions: i32,
    until: Instant,
}

impl PartitionReservations {
    /// Grants `topic` a total of `partitions`, if the limits allow it.
    pub fn reserve(
        &self,
        holder: Holder,
        limits: &Limits,
        directory: &Directory,
        topic: &Topic,
        partitions: i32,
        now: Instant,
    ) -> Result<(), Refusal> {
        limits.check_partitions(partitions)?;
        // The broker refuses a count below one.
        if partitions <= 0 || limits.max_partitions.or(limits.max_namespace_partitions).is_none() {
            return Ok(());
        }
        let mut table = self.table();
        let promised = table.promised(holder, directory, now);
        let had = table.grants.get(&topic.cluster).map_or(0, |grants| largest(grants));
        let claimed = table.claims.iter().filter(|(own, _)| own.cluster == topic.cluster);
        let had = claimed.fold(had, |had, (_, count)| had.max(*count));
        let present = directory.partitions_of(&topic.cluster);
        let more = beyond(partitions, had.max(present));
        // A claim may itself have been refused, so it lets nothing pass unchecked.
        let is_granted =
            table.grants.get(&topic.cluster).is_some_and(|all| largest(all) >= partitions);
        let grows = partitions > present && !is_granted;
        let total = directory.partitions() + promised.values().sum::<u64>() + more;
        if let Some(limit) = limits.max_partitions.filter(|limit| grows && total > *limit) {
            return Err(Refusal::TotalPartitions { total, limit });
        }
        let namespace = topic.namespace.clone();
        let total =
            directory.partitions_in(&namespace) + promised.get(&namespace).unwrap_or(&0) + more;
        if let Some(limit) = limits.max_namespace_partitions.filter(|limit| grows && total > *limit)
        {
            return Err(Refusal::NamespacePartitions {
                namespace: namespace.to_string(),
                total,
                limit,
            });
        }
        table
            .tallies
            .values_mut()
            .for_each(|tally| *tally.promised.entry(namespace.clone()).or_default() += more);
        let (grants, until) =
            (table.grants.entry(topic.cluster.clone()).or_default(), now + RESERVED_FOR);
        match grants.iter_mut().find(|grant| (grant.holder, grant.until) == (holder, until)) {
            Some(repeated) => repeated.partitions = repeated.partitions.max(partitions),
            None => grants.push(Grant { holder, namespace, partitions, until }),
        }
        Ok(())
    }

    pub fn set_claims_of_others(&self, claims: Vec<(Arc<Topic>, i32)>) {
        self.table().claims = claims;
    }

    /// Takes back the holder's last grant: the change failed, or was a dry run.
    pub fn release(&self, holder: Holder, topic: &ClusterTopic) {
        if let Some(grants) = self.table().grants.get_mut(topic)
            && let Some(last) = grants.iter().rposition(|grant| grant.holder == holder)
        {
            grants.remove(last);
        }
    }

    /// Takes back every grant of a topic that was deleted.
    pub fn forget(&self, topic: &ClusterTopic) {
        self.table().grants.remove(topic);
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Table {
    fn promised(
        &mut self,
        holder: Holder,
        directory: &Directory,
        now: Instant,
    ) -> HashMap<Arc<str>, u64> {
        if let Some(tally) = self.tallies.get(&holder).filter(|tally| tally.at == now) {
            return tally.promised.clone();
        }
        self.tallies.retain(|_, tally| now < tally.at + TALLY_KEPT);
        // A grant outlasts its topic's listing, since another caller's directory may be older.
        self.grants.retain(|_, grants| {
            grants.retain(|grant| grant.until > now);
            !grants.is_empty()
        });
        let granted = self.grants.iter().map(|(name, all)| (name, &all[0].namespace, largest(all)));
        let claimed =
            self.claims.iter().map(|(topic, count)| (&topic.cluster, &topic.namespace, *count));
        let (mut counted, mut promised) = (HashMap::default(), HashMap::<Arc<str>, u64>::default());
        for (name, namespace, count) in granted.chain(claimed) {
            let had = counted.entry(name).or_insert_with(|| directory.partitions_of(name));
            *promised.entry(namespace.clone()).or_default() += beyond(count, *had);
            *had = count.max(*had);
        }
        self.tallies.insert(holder, Tally { at: now, promised: promised.clone() });
        promised
    }
}

fn largest(grants: &[Grant]) -> i32 {
    grants.iter().map(|grant| grant.partitions).max().unwrap_or(0)
}

fn beyond(count: i32, had: i32) -> u64 {
    u64::try_from(count.saturating_sub(had)).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::topics::Catalog;

    #[test]
    fn a_dry_run_takes_back_its_own_grant_and_no_other() {
        let limits = Limits { max_partitions: Some(10), ..Limits::default() };
        let directory = Directory::new(
            Default::default(),
            Default::default(),
            Default::default(),
            "",
            &Catalog::default(),
        );
        let (reservations, start) = (PartitionReservations::default(), Instant::now());
        let topic = |name| directory.by_client_name(name).unwrap().unwrap();
        let reserve = |connection, name, partitions, now| {
            reservations.reserve(
                Some(ConnectionId(connection)),
                &limits,
                &directory,
                &topic(name),
                partitions,
                now,
            )
        };
        assert_eq!([reserve(1, "a", 10, start), reserve(2, "a", 8, start)], [Ok(()), Ok(())]);
        reservations.release(Some(ConnectionId(1)), &topic("a").cluster);
        let over = Refusal::TotalPartitions { total: 11, limit: 10 };
        assert_eq!([reserve(3, "b", 3, start), reserve(3, "b", 2, start)], [Err(over), Ok(())]);
        assert_eq!(reserve(3, "c", 10, start + RESERVED_FOR), Ok(()));
    }

    #[test]
    fn requests_that_overlap_count_each_others_grants_and_repeats_take_no_room() {
        let limits = Limits { max_partitions: Some(20_000), ..Limits::default() };
        let directory = Directory::new(
            Default::default(),
            Default::default(),
            Default::default(),
            "",
            &Catalog::default(),
        );
        let (reservations, now) = (PartitionReservations::default(), Instant::now());
        let reserve = |connection, name: &str, partitions| {
            let topic = directory.by_client_name(name).unwrap().unwrap();
            reservations
                .reserve(
                    Some(ConnectionId(connection)),
                    &limits,
                    &directory,
                    &topic,
                    partitions,
                    now,
                )
                .is_ok()
        };
        assert!((0..1000).all(|n| reserve(1, "same", 1) && reserve(1, &format!("none{n}"), 0)));
        assert_eq!(reservations.table().grants.values().flatten().count(), 1);
        assert_eq!((0..30_000).filter(|n| reserve(n % 2, &format!("t{n}"), 1)).count(), 19_999);
    }
}
