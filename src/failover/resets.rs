//! Gives a consumer its group's start when it asks for the latest offset.
//!
//! ListOffsets and Fetch name no group, so a client is known by its identity and client id, which
//! several consumers may share. A reset that ends early makes its consumer skip records, and one that
//! ends late gives the others an old offset as the latest. So it ends on these signs alone:
//!
//! - A connection fetches from the offset that it was given itself, while one group alone was
//!   waiting. An answer may have been lost, so another connection's Fetch says nothing.
//! - The group commits the partition. This is for groups that wait together, and for franz-go, which
//!   fetches on a connection of its own.
//! - Nothing happens for [`RESET_TIME`], though the partition has a leader.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::GroupKey;
use crate::topics::ShortName;

/// Java's default `max.poll.interval.ms`, after which a consumer asks for its offsets again.
const RESET_TIME: Duration = Duration::from_secs(300);
const RENEW_AFTER: Duration = Duration::from_secs(60);
/// The Fetch may have been that of a consumer that seeks by itself, just before the group's asks.
const AFTER_FETCH: Duration = Duration::from_secs(2);

/// By [`PendingReset::id`].
pub(crate) type Resets = BTreeMap<u64, PendingReset>;

/// A reset as it was made. A client that asks for its offsets again makes another with the same id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ResetKey {
    id: u64,
    made: (u64, u64),
}

/// How far one partition's reset has come. It only rises.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Progress {
    Open,
    /// A Fetch or a commit has shown that the client has its position.
    Placed,
    Ended,
}

/// What a connection has seen of its client's resets in one partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ResetSign {
    /// It has fetched or committed.
    Placed,
    /// The client cannot ask for an offset yet.
    NoLeader,
}

/// A consumer has been told that its group has no offsets for some partitions.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct PendingReset {
    /// Seconds since 1970.
    at: u64,
    /// Rises each time that the client asks again.
    version: u64,
    /// Rises with `renewals` and `progress`, so that a merge of two records is newer than both.
    #[serde(default)]
    steps: u64,
    client: u64,
    pub group: GroupKey,
    cluster: usize,
    /// As clients name it, which outlasts a move.
    topic: ShortName,
    /// The group's start, by partition.
    offsets: BTreeMap<i32, i64>,
    #[serde(default)]
    progress: BTreeMap<i32, Progress>,
    #[serde(default)]
    renewals: u64,
    /// Whether it was made while its cluster was down, and so the unified range answers in the
    /// cluster's place. Any other reset has to outlast an outage.
    #[serde(default)]
    pub is_from_outage: bool,
}

impl PendingReset {
    /// Clients choose their client ids.
    pub const MOST: usize = 20_000;

    pub fn client_key(identity: &str, client_id: &str) -> u64 {
        xxh3_64_with_seed(client_id.as_bytes(), xxh3_64(identity.as_bytes()))
    }

    pub fn new(
        (client, group): (u64, GroupKey),
        cluster: usize,
        topic: ShortName,
        offsets: BTreeMap<i32, i64>,
        at: u64,
    ) -> Self {
        let progress = BTreeMap::new();
        Self {
            at,
            version: 0,
            steps: 0,
            client,
            group,
            cluster,
            topic,
            offsets,
            progress,
            renewals: 0,
            is_from_outage: false,
        }
    }

    fn id(&self) -> u64 {
        let state = foldhash::quality::FixedState::default();
        std::hash::BuildHasher::hash_one(
            &state,
            (self.client, self.cluster, self.group, &self.topic, &self.offsets),
        )
    }

    pub fn key(&self, id: u64) -> ResetKey {
        ResetKey { id, made: (self.at, self.version) }
    }

    /// A client that asks again makes the newer record, whatever this replica's clock says.
    pub fn add_to(mut self, resets: &mut Resets) {
        let id = self.id();
        if let Some(earlier) = resets.get(&id) {
            (self.at, self.version) = (self.at.max(earlier.at), earlier.version + 1);
        }
        resets.insert(id, self);
    }

    /// Takes another replica's newer record. Each may have seen the Fetches of other partitions.
    pub fn merge_into(mut self, id: u64, resets: &mut Resets) {
        if let Some(own) = resets.get(&id).filter(|own| own.key(id) == self.key(id)) {
            own.progress.iter().for_each(|(partition, to)| self.advance(*partition, *to));
            self.renew(own.renewals);
        }
        resets.insert(id, self);
    }

    pub fn is_for(&self, client: u64, cluster: usize, topic: &str) -> bool {
        (self.client, self.cluster, &*self.topic) == (client, cluster, topic)
    }

    pub fn is_over(&self) -> bool {
        self.steps.saturating_sub(self.renewals)
            >= Progress::Ended as u64 * self.offsets.len() as u64
    }

    /// Whether nothing yet says that the client has its position.
    pub fn is_waiting_for(&self, partition: i32) -> bool {
        self.progress(partition) < Progress::Placed
    }

    fn progress(&self, partition: i32) -> Progress {
        match self.offsets.contains_key(&partition) {
            true => self.progress.get(&partition).copied().unwrap_or(Progress::Open),
            false => Progress::Ended,
        }
    }

    fn advance(&mut self, partition: i32, to: Progress) {
        let from = self.progress(partition);
        if from < to {
            self.steps = self.steps.saturating_add(to as u64 - from as u64);
            self.progress.insert(partition, to);
        }
    }

    /// Ends the partitions that have come at least so far.
    fn end(&mut self, least: Progress) {
        let partitions = self.offsets.keys().filter(|index| self.progress(**index) >= least);
        for partition in Vec::from_iter(partitions.copied()) {
            self.advance(partition, Progress::Ended);
        }
    }

    fn renew(&mut self, renewals: u64) {
        self.steps = self.steps.saturating_add(renewals.saturating_sub(self.renewals));
        self.renewals = self.renewals.max(renewals);
    }
}

impl ResetKey {
    fn find(self, resets: &Resets) -> Option<&PendingReset> {
        resets.get(&self.id).filter(|reset| reset.key(self.id) == self)
    }

    fn change(self, resets: &mut Arc<Resets>, change: impl FnOnce(&mut PendingReset)) {
        if let Some(reset) = Arc::make_mut(resets).get_mut(&self.id) {
            change(reset);
        }
    }
}

/// Ends resets. It has the time at which this replica first saw each as it is now, since replicas'
/// clocks are not compared.
#[derive(Default)]
pub(crate) struct ResetTracker(BTreeMap<(ResetKey, u64), Instant>);

impl ResetTracker {
    pub fn note(
        &self,
        resets: &mut Arc<Resets>,
        (sign, key, partition): (ResetSign, ResetKey, i32),
        now: Instant,
    ) {
        let Some(reset) = key.find(resets).filter(|own| own.is_waiting_for(partition)) else {
            return;
        };
        let is_due = |since: &Instant| now >= *since + RENEW_AFTER;
        match sign {
            ResetSign::Placed => key.change(resets, |own| own.advance(partition, Progress::Placed)),
            ResetSign::NoLeader if self.0.get(&(key, reset.steps)).is_some_and(is_due) => {
                key.change(resets, |own| own.renew(own.renewals.saturating_add(1)))
            }
            ResetSign::NoLeader => {}
        }
    }

    /// A reset stays for a while after it is over, so that every replica sees its end.
    pub fn expire(
        &mut self,
        resets: &mut Arc<Resets>,
        is_answering: impl Fn(usize) -> bool,
        now: Instant,
    ) {
        self.0.retain(|(key, steps), _| key.find(resets).is_some_and(|own| own.steps == *steps));
        let mut due = Vec::new();
        for (id, reset) in resets.iter() {
            let key = reset.key(*id);
            let since = self.0.entry((key, reset.steps)).or_insert(now);
            let is_placed = || reset.progress.values().any(|own| *own == Progress::Placed);
            if now >= *since + AFTER_FETCH && !reset.is_over() && is_placed() {
                due.push((key, Progress::Placed));
            } else if !reset.is_from_outage && !reset.is_over() && !is_answering(reset.cluster) {
                // The client cannot ask, and is to have nearly all of its time once it can.
                *since = now.checked_sub(AFTER_FETCH).unwrap_or(now).max(*since);
            } else if now >= *since + RESET_TIME {
                due.push((key, Progress::Open));
            }
        }
        for (key, least) in due {
            match resets[&key.id].is_over() {
                true => drop(Arc::make_mut(resets).remove(&key.id)),
                false => key.change(resets, |reset| reset.end(least)),
            }
        }
    }
}

/// What one connection has been told while its client had resets.
#[derive(Default)]
pub(crate) struct ResetAnswers(BTreeMap<ResetKey, Answers>);

#[derive(Default)]
struct Answers {
    /// The last two of each partition, as sarama asks for both ends. Nothing once it has been
    /// answered while several groups were waiting.
    given: BTreeMap<i32, Option<[i64; 2]>>,
    /// The partitions that it has fetched from since, and so needs no start for.
    fetched: BTreeSet<i32>,
}

/// A client's resets in one topic on one cluster.
pub(crate) type OwnResets<'a> = [(ResetKey, &'a PendingReset)];

impl ResetAnswers {
    /// The offset to give as the latest. A group that has fetched does not hold back a new one.
    pub fn start(&self, own: &OwnResets, partition: i32) -> Option<i64> {
        let starts = self.open(own, partition);
        let starts =
            starts.map(|(_, one)| (!one.is_waiting_for(partition), one.offsets[&partition]));
        starts.min().map(|(_, start)| start)
    }

    pub fn note_answer(&mut self, own: &OwnResets, partition: i32, offset: i64) {
        let open = Vec::from_iter(self.open(own, partition).copied());
        let waiting = open.iter().filter(|(_, reset)| reset.is_waiting_for(partition));
        let is_one_group = BTreeSet::from_iter(waiting.map(|(_, reset)| reset.group)).len() <= 1;
        for (key, _) in open {
            let answers = self.0.entry(key).or_default();
            let given = answers.given.entry(partition).or_insert(Some([offset; 2]));
            *given = given.filter(|_| is_one_group).map(|[last, _]| [offset, last]);
        }
    }

    /// Gives the resets that the Fetch is for.
    pub fn note_fetch(&mut self, own: &OwnResets, partition: i32, offset: i64) -> Vec<ResetKey> {
        let is_answered = |key: &ResetKey| {
            self.0.get_mut(key).is_some_and(|answers| {
                let given = answers.given.remove(&partition);
                answers.fetched.extend(given.map(|_| partition));
                given.flatten().is_some_and(|given| given.contains(&offset))
            })
        };
        own.iter().map(|(key, _)| *key).filter(is_answered).collect()
    }

    /// Forgets the resets that are over. False if none is left.
    pub fn keep(&mut self, resets: &Resets) -> bool {
        self.0.retain(|key, _| key.find(resets).is_some_and(|reset| !reset.is_over()));
        !self.0.is_empty()
    }

    pub fn held(&self) -> usize {
        self.0.values().map(|one| 512 + 32 * (one.given.len() + one.fetched.len())).sum()
    }

    fn open<'a, 'b>(
        &self,
        own: &'a OwnResets<'b>,
        partition: i32,
    ) -> impl Iterator<Item = &'a (ResetKey, &'b PendingReset)> {
        own.iter().filter(move |(key, reset)| {
            reset.progress(partition) < Progress::Ended
                && !self.0.get(key).is_some_and(|answers| answers.fetched.contains(&partition))
        })
    }
}

#[cfg(test)]
mod tests;
