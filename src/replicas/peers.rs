//! The other replicas, as the state topic shows them, and what this one tells them of itself.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use xxhash_rust::xxh3::xxh3_64;

use super::record::{FORMAT, Generation, Heartbeat, StateRecord};
use crate::repoint::{HOLD, LEASE};
use crate::topics::{ClusterTopic, History, NameSet, ShortName};

/// Longer than a probe that times out, so that one slow broker does not change a quota's share.
const LIVE_FOR: Duration = Duration::from_secs(8);
/// A replica that runs has written several heartbeats by then.
const RISES_WITHIN: Duration = Duration::from_secs(2);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(120);
/// Held names are spread over this many records, so that each fits a broker's default batch.
const HOLD_PARTS: u64 = 64;

/// Longer than it takes to create a topic that is then listed.
const CLAIMED_FOR: Duration = Duration::from_secs(10);
/// They have to fit a heartbeat. A request for more is far past the default limit.
const MAX_CLAIMS: usize = 2000;

/// Each part of a replica's held names, with its version.
type HoldParts = BTreeMap<u8, (u64, NameSet)>;

pub(crate) struct Peers {
    /// This replica, for as long as the process runs.
    own_id: String,
    started: Instant,
    /// Less its count.
    pub(super) own: Heartbeat,
    /// The last of its announcements that a state topic has, with all that it rests on.
    pub written: u64,
    own_holds: HoldParts,
    claimed_at: BTreeMap<ClusterTopic, Instant>,
    /// By cluster and name, until a proposal with that number has won.
    own_cuts: BTreeMap<(usize, ShortName), Arc<History>>,
    /// Rises with each change to those.
    cuts_version: u64,
    /// When another replica last said that it cannot use the first cluster.
    pub first_doubted: Option<Instant>,
    others: BTreeMap<String, Peer>,
}

struct Peer {
    /// The one with the highest count.
    beat: Heartbeat,
    /// When that was read. Replicas' clocks are never compared.
    heard: Instant,
    /// The first heartbeat that is read from a cluster may be of any age.
    was_read_from: [bool; 2],
    has_risen: bool,
    holds: HoldParts,
}

impl Peers {
    /// The process before this one counts as a peer: its consumers are about to connect again.
    pub fn new(own_id: String, former_holds: NameSet, now: Instant) -> Self {
        let mut peers = Self {
            own_id,
            started: now,
            own: Heartbeat { format: FORMAT, ..Heartbeat::default() },
            written: 0,
            own_holds: HoldParts::new(),
            claimed_at: BTreeMap::new(),
            own_cuts: BTreeMap::new(),
            cuts_version: 0,
            first_doubted: None,
            others: BTreeMap::new(),
        };
        peers.hear(StateRecord::Readers { replica: String::new(), names: former_holds }, 0, now);
        peers
    }

    pub fn describe_self(&mut self, doubts_first: bool, sealed: &NameSet) {
        self.own.doubts_first = doubts_first;
        self.own.sealed.clone_from(sealed);
    }

    pub fn claim(&mut self, wanted: &[(ClusterTopic, i32)], now: Instant) {
        for (topic, count) in wanted.iter().take(MAX_CLAIMS.saturating_sub(self.claimed_at.len())) {
            self.claimed_at.insert(topic.clone(), now);
            let own = self.own.claims.entry(topic.clone()).or_default();
            *own = (*own).max(*count);
        }
    }

    /// Also ends this replica's own claims that have had their time.
    pub fn claims_of_others(&mut self, now: Instant) -> Vec<(ClusterTopic, i32)> {
        self.claimed_at.retain(|_, at| now < *at + CLAIMED_FOR);
        self.own.claims.retain(|topic, _| self.claimed_at.contains_key(topic));
        self.living(now).flat_map(|beat| beat.claims.clone()).collect()
    }

    pub fn set_demand(&mut self, demand: BTreeMap<String, u64>) {
        self.own.demand = demand;
    }

    /// What each other replica wants of a quota. One of format 1 does not say, and takes its full share.
    pub fn demand_of_others(&self, quota: &str, now: Instant) -> Vec<u64> {
        let of = |beat: &Heartbeat| {
            if beat.format == 0 { u64::MAX } else { beat.demand.get(quota).copied().unwrap_or(0) }
        };
        self.living(now).map(of).collect()
    }

    pub fn hold_producers(&mut self, holds: bool) {
        self.own.holds_producers = holds;
    }

    pub(super) fn are_producers_held(&self, now: Instant) -> bool {
        self.living(now).chain([&self.own]).any(|beat| beat.holds_producers)
    }

    pub fn propose(&mut self, cluster: usize, name: ShortName, history: History) {
        self.own_cuts.entry((cluster, name)).or_insert(history.into());
        self.cuts_version += 1;
    }

    pub fn has_proposed(&self, cluster: usize, name: &str) -> bool {
        self.own_cuts.contains_key(&(cluster, name.into()))
    }

    pub fn keep_proposals(&mut self, is_open: impl Fn(usize, &str, &History) -> bool) {
        let count = self.own_cuts.len();
        self.own_cuts.retain(|(cluster, name), history| is_open(*cluster, name, history));
        self.cuts_version += u64::from(count != self.own_cuts.len());
    }

    /// Whether every replica that may hold a lease has confirmed. A silent one's runs out.
    pub(super) fn have_lease_holders_confirmed(&self, announced: u64, now: Instant) -> bool {
        // A twentieth more, for clocks that run at different rates.
        let mut holders = self
            .others
            .values()
            .filter(|peer| peer.beat.format > 0 && now < peer.heard + LEASE + LEASE / 20);
        holders.all(|peer| {
            peer.beat.has_left || peer.beat.confirmed.get(&self.own_id) >= Some(&announced)
        })
    }

    /// The aliases' revision that every replica has reached that may still run.
    pub fn revision_of_all(&self, now: Instant) -> u64 {
        let recent = self.others.values().filter(|peer| now < peer.heard + FORGOTTEN_AFTER);
        let running = recent.map(|peer| &peer.beat).filter(|beat| beat.count > 0 && !beat.has_left);
        running.map(|beat| beat.generation.revision).min().unwrap_or(u64::MAX)
    }

    pub fn set_own_holds(&mut self, names: NameSet) {
        let mut parts: BTreeMap<u8, NameSet> =
            self.own_holds.keys().map(|part| (*part, NameSet::default())).collect();
        for name in names.0 {
            parts.entry(part_of(&name)).or_default().0.insert(name);
        }
        for (part, names) in parts {
            let (version, known) = self.own_holds.entry(part).or_default();
            *version += u64::from(*known != names);
            *known = names;
        }
    }

    /// Silent ones too.
    pub fn knows_others(&self) -> bool {
        // The nameless one stands for this replica's own holds before a restart.
        self.others.keys().any(|replica| !replica.is_empty())
    }

    pub fn own_holds(&self) -> NameSet {
        NameSet(self.own_holds.values().flat_map(|(_, names)| names.0.iter().cloned()).collect())
    }

    /// Says so in every later heartbeat.
    pub fn leave(&mut self) {
        self.own.has_left = true;
    }

    /// Gives the record back unless it describes a replica.
    pub fn hear(
        &mut self,
        record: StateRecord,
        cluster: usize,
        now: Instant,
    ) -> Option<StateRecord> {
        // Only the order in its own cluster's topic counts.
        if matches!(record, StateRecord::Cut { cluster: own, .. } if own != cluster) {
            return None;
        }
        let (StateRecord::Beat { replica, .. }
        | StateRecord::Holds { replica, .. }
        | StateRecord::Readers { replica, .. }) = &record
        else {
            return Some(record);
        };
        if *replica == self.own_id {
            return None;
        }
        self.others.retain(|_, peer| now < peer.heard + 2 * FORGOTTEN_AFTER);
        let peer = self.others.entry(replica.clone()).or_insert_with(|| Peer {
            beat: Heartbeat::default(),
            heard: now,
            was_read_from: [false; 2],
            has_risen: false,
            holds: HoldParts::new(),
        });
        match record {
            StateRecord::Beat { beat, .. } => {
                let is_fresh = std::mem::replace(&mut peer.was_read_from[cluster], true);
                if beat.count > peer.beat.count {
                    self.first_doubted = beat.doubts_first.then_some(now).or(self.first_doubted);
                    (peer.beat, peer.heard) = (*beat, now);
                    peer.has_risen |= is_fresh;
                }
            }
            StateRecord::Holds { part, version, names, .. } => {
                let known = peer.holds.entry(part).or_default();
                if version > known.0 {
                    *known = (version, names);
                }
            }
            StateRecord::Readers { names, .. } => drop(peer.holds.insert(u8::MAX, (0, names))),
            _ => {}
        }
        None
    }

    /// How many other replicas are running.
    pub fn live(&self, now: Instant) -> usize {
        self.living(now).count()
    }

    /// Whether a client of this replica or another holds this very name.
    pub fn is_held(&self, name: &str, now: Instant) -> bool {
        let recent = self.others.values().filter(|peer| now < peer.heard + HOLD);
        recent.map(|peer| &peer.holds).chain([&self.own_holds]).any(|parts| {
            let mut sets = [part_of(name), u8::MAX].into_iter().filter_map(|part| parts.get(&part));
            sets.any(|(_, names)| names.0.contains(name))
        })
    }

    /// The names that any replica is about to re-point.
    pub(super) fn sealed(&self, now: Instant) -> NameSet {
        let mut all = self.own.sealed.clone();
        self.living(now).for_each(|beat| all.widen(beat.sealed.0.iter().cloned()));
        all
    }

    /// This replica's connections have acted on all that it has heard.
    pub(super) fn confirm_all(&mut self, now: Instant) {
        let recent = self.others.iter().filter(|(_, peer)| now < peer.heard + LIVE_FOR);
        let asking = recent.filter(|(_, peer)| peer.beat.announced > 0);
        self.own.confirmed = asking.map(|(id, peer)| (id.clone(), peer.beat.announced)).collect();
    }

    pub(super) fn have_confirmed(
        &self,
        announced: u64,
        generation: Generation,
        now: Instant,
    ) -> bool {
        // A replica that has just started cannot tell yet which of the others run.
        let unsure = self.others.values().filter(|p| !p.has_risen && now < p.heard + RISES_WITHIN);
        let unsure = unsure.map(|peer| &peer.beat).filter(|beat| beat.count > 0 && !beat.has_left);
        self.living(now).chain(unsure).all(|beat| match beat.format {
            0 => beat.generation.has_reached(generation),
            _ => beat.confirmed.get(&self.own_id) >= Some(&announced),
        })
    }

    /// Whether a replica that reads only format 1 may be running.
    pub fn has_format_1(&self, now: Instant) -> bool {
        let is_old = |beat: &Heartbeat| beat.format == 0 && beat.count > 0 && !beat.has_left;
        self.others.values().any(|peer| is_old(&peer.beat) && now < peer.heard + FORGOTTEN_AFTER)
    }

    /// The replicas whose records are theirs to keep.
    pub(super) fn remembered(&self, now: Instant) -> Vec<String> {
        let recent = self.others.iter().filter(|(_, peer)| now < peer.heard + FORGOTTEN_AFTER);
        recent.map(|(id, _)| id.clone()).collect()
    }

    pub(super) fn own_id(&self) -> &str {
        &self.own_id
    }

    /// Rises with the time, from 1.
    pub(super) fn count(&self, now: Instant) -> u64 {
        1 + now.duration_since(self.started).as_micros() as u64
    }

    pub(super) fn own_records(&self, now: Instant) -> Vec<StateRecord> {
        let replica = || self.own_id.clone();
        let parts = self.own_holds.iter().map(|(&part, (version, names))| StateRecord::Holds {
            replica: replica(),
            part,
            version: *version,
            names: names.clone(),
        });
        let whole = || StateRecord::Readers { replica: replica(), names: self.own_holds() };
        let cuts = self.own_cuts.iter().map(|((cluster, name), history)| StateRecord::Cut {
            replica: replica(),
            cluster: *cluster,
            name: name.clone(),
            history: history.clone(),
        });
        parts.chain(cuts).chain(self.has_format_1(now).then(whole)).collect()
    }

    pub(super) fn own_records_version(&self) -> u64 {
        self.cuts_version + self.own_holds.values().map(|(version, _)| version).sum::<u64>()
    }

    fn living(&self, now: Instant) -> impl Iterator<Item = &Heartbeat> {
        let heard = self.others.values().filter(move |p| p.has_risen && now < p.heard + LIVE_FOR);
        heard.map(|peer| &peer.beat).filter(|beat| !beat.has_left)
    }
}

fn part_of(name: &str) -> u8 {
    (xxh3_64(name.as_bytes()) % HOLD_PARTS) as u8
}

#[cfg(test)]
mod tests {
    use super::*;

    fn beat(count: u64, has_left: bool) -> StateRecord {
        let beat = Heartbeat { count, doubts_first: true, has_left, ..Heartbeat::default() };
        StateRecord::Beat { replica: "other".into(), beat: beat.into() }
    }

    #[test]
    fn a_replica_is_live_only_while_its_count_rises() {
        let start = Instant::now();
        let mut peers = Peers::new("own".into(), NameSet::default(), start);
        peers.hear(beat(6, false), 0, start);
        peers.hear(beat(7, false), 1, start);
        assert_eq!(peers.live(start), 0, "it may have stopped long ago");
        peers.hear(beat(8, false), 0, start);
        assert_eq!(peers.live(start), 1);
        // The other cluster's topic holds the same heartbeat.
        peers.hear(beat(8, false), 1, start + LIVE_FOR);
        assert_eq!((peers.live(start + LIVE_FOR), peers.first_doubted), (0, Some(start)));
        assert!(peers.remembered(start + FORGOTTEN_AFTER).is_empty());
    }

    #[test]
    fn a_switch_waits_for_a_live_replica_but_not_for_one_that_has_left() {
        let now = Instant::now();
        let mut peers = Peers::new("own".into(), NameSet::default(), now);
        let goal = Generation { switch: 1, revision: 0 };
        peers.hear(beat(1, false), 0, now);
        assert!(!peers.have_confirmed(1, goal, now), "it may be live");
        assert!(peers.have_confirmed(1, goal, now + RISES_WITHIN));
        peers.hear(beat(2, false), 0, now);
        assert!(!peers.have_confirmed(1, goal, now));
        peers.hear(beat(3, true), 0, now);
        assert!(peers.have_confirmed(1, goal, now));
    }
}
