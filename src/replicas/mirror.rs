//! What one cluster's state topic holds, as far as it has been read, and what it lacks.
//!
//! Each cluster has its own topic, and replicas carry what one lacks over from the other.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::peers::Peers;
use super::record::{Heartbeat, StateRecord, format_of, replica_of};
use super::state::ReplicatedState;
use crate::topics::{Bindings, Naming};

/// Half of a broker's default `message.max.bytes`.
const BATCH_BYTES: usize = 512 << 10;
/// How long a replica may take between two batches of one write.
const LONGEST_WRITE: Duration = Duration::from_secs(10);
/// How long a record that is too large for the topic is left out.
const RETRY_TOO_LARGE: Duration = Duration::from_secs(60);
const MOST_UNREADABLE: usize = 100;

/// A key, and a value or a tombstone.
pub(crate) type Write = (String, Option<Vec<u8>>);

pub(crate) enum Change {
    Set(StateRecord),
    /// The key, and the fingerprint of the value that was deleted.
    Deleted(Box<str>, u64),
}

/// All that a replica has to say, at one moment.
pub(crate) struct Outbox {
    state: ReplicatedState,
    own_records: Vec<StateRecord>,
    replica: String,
    heartbeat: Heartbeat,
    outline: Outline,
}

/// Equal outlines stand for equal outboxes, and cost little to make and to keep.
struct Outline {
    small_parts: u64,
    /// A change to a table gives it another address, which a weak pointer keeps from being reused.
    tables: [Weak<dyn Send + Sync>; 6],
    has_format_1: bool,
    remembered: Vec<String>,
}

impl Outline {
    fn of(state: &ReplicatedState, peers: &Peers, now: Instant) -> Self {
        let small = (state.activation, &state.ports, &state.ids, peers.own_records_version());
        let tables: [Arc<dyn Send + Sync>; 6] = [
            state.histories[0].clone(),
            state.histories[1].clone(),
            state.bindings.clone(),
            state.copies.clone(),
            state.starts.clone(),
            state.resets.clone(),
        ];
        Self {
            small_parts: std::hash::BuildHasher::hash_one(
                &foldhash::quality::FixedState::default(),
                small,
            ),
            tables: tables.each_ref().map(Arc::downgrade),
            has_format_1: peers.has_format_1(now),
            remembered: peers.remembered(now),
        }
    }

    fn is(&self, other: &Self) -> bool {
        (self.small_parts, self.has_format_1, &self.remembered)
            == (other.small_parts, other.has_format_1, &other.remembered)
            && self.tables.iter().zip(&other.tables).all(|(a, b)| a.ptr_eq(b))
    }
}

impl Outbox {
    pub fn new(state: &ReplicatedState, peers: &Peers, now: Instant) -> Self {
        Self {
            state: state.clone(),
            own_records: peers.own_records(now),
            replica: peers.own_id().into(),
            heartbeat: Heartbeat { count: peers.count(now), ..peers.own.clone() },
            outline: Outline::of(state, peers, now),
        }
    }

    pub fn announced(&self) -> u64 {
        self.heartbeat.announced
    }

    fn records(&self) -> impl Iterator<Item = StateRecord> {
        let whole_table = self.outline.has_format_1.then(|| {
            let table = Bindings { removed: BTreeMap::new(), ..(*self.state.bindings).clone() };
            StateRecord::Bindings(table.into())
        });
        self.state.records().chain(self.own_records.iter().cloned()).chain(whole_table)
    }

    /// Whether a key that the topic has is still wanted there.
    fn keeps(&self, key: &str) -> bool {
        match replica_of(key) {
            Some(own) if own == self.replica && key.starts_with("cut/") => {
                self.own_records.iter().any(|record| record.key() == key)
            }
            Some(own) if own == self.replica => {
                self.outline.has_format_1 || !key.starts_with("readers")
            }
            Some(other) => self.outline.remembered.iter().any(|known| known == other),
            None if key == "bindings" => self.outline.has_format_1,
            None => self.state.get(key).is_some(),
        }
    }
}

#[derive(Default)]
pub(crate) struct TopicMirror {
    /// Bridges of other instances can share the topic.
    instance: String,
    /// The fingerprint of each key's last value, which is what compaction keeps.
    seen: HashMap<Box<str>, u64>,
    /// Read, and not handed over yet.
    changes: BTreeMap<Box<str>, Change>,
    /// The same for proposed cuts, in the topic's order.
    cuts: Vec<StateRecord>,
    /// The replicas that are in the middle of a write, and since when.
    writers: BTreeMap<String, Instant>,
    /// Why each of these keys' last values could not be read.
    unreadable: BTreeMap<String, String>,
    too_large: BTreeMap<String, Instant>,
    /// What was last written in full. Nothing if the topic may have changed since.
    written: Option<Outline>,
    last_heartbeat: Heartbeat,
}

impl TopicMirror {
    pub fn new(naming: &Naming) -> Self {
        let instance = format!("/{}/{}/", naming.client_prefix, naming.topic_prefix);
        Self { instance, ..Self::default() }
    }

    /// The topic is a new one, or has lost its records.
    pub fn reset(&mut self) {
        *self = Self { instance: std::mem::take(&mut self.instance), ..Self::default() };
    }

    /// Takes the topic's next record. `state` only saves memory: what it has already is not kept.
    pub fn read(
        &mut self,
        full_key: &[u8],
        value: Option<&[u8]>,
        state: &ReplicatedState,
        now: Instant,
    ) {
        let Some(key) = self.own_key(full_key) else { return };
        self.unreadable.remove(key);
        let record = match value.map(serde_json::from_slice::<StateRecord>) {
            Some(Ok(record)) if record.key() == key => record,
            Some(other) => {
                let why = other
                    .map_or_else(|error| error.to_string(), |_| "it belongs to another key".into());
                return self.note_unreadable(
                    key,
                    format!("the record with the key {}: {why}", self.full_key(key)),
                );
            }
            None => {
                if let Some((key, fingerprint)) = self.seen.remove_entry(key) {
                    self.changes.insert(key.clone(), Change::Deleted(key, fingerprint));
                }
                return self.written = None;
            }
        };
        self.seen.insert(key.into(), record.fingerprint());
        if let StateRecord::Beat { replica, beat } = &record {
            match beat.is_unfinished {
                true => self.writers.insert(replica.clone(), now),
                false => self.writers.remove(replica),
            };
        }
        if matches!(record, StateRecord::Cut { .. }) {
            return self.cuts.push(record);
        }
        if replica_of(key).is_none() {
            let own = state.get(key);
            self.written.take_if(|_| own.as_ref() != Some(&record));
            let waiting = self.changes.get(key);
            if matches!(waiting, Some(Change::Set(newer)) if *newer >= record) {
                return;
            } else if own.is_some_and(|own| own >= record) {
                return drop(self.changes.remove(key));
            }
        }
        self.changes.insert(key.into(), Change::Set(record));
    }

    /// `place` is a key, or a batch's offset. Only a later record with that key ends the problem.
    pub fn note_unreadable(&mut self, place: &str, why: String) {
        if self.unreadable.len() < MOST_UNREADABLE {
            self.unreadable.insert(place.into(), why);
        }
    }

    /// While there is such a record, what has been read is partial and is not handed over.
    pub fn unreadable(&self) -> Option<&str> {
        self.unreadable.values().next().map(String::as_str)
    }

    /// What was read, once it is whole.
    pub fn take_changes(&mut self, now: Instant) -> Option<Vec<Change>> {
        self.writers.retain(|_, since| now < *since + LONGEST_WRITE);
        let is_whole = self.writers.is_empty() && self.unreadable.is_empty();
        is_whole.then(|| {
            std::mem::take(&mut self.changes)
                .into_values()
                .chain(self.cuts.drain(..).map(Change::Set))
                .collect()
        })
    }

    /// Whether there is more to write than a heartbeat like the last.
    pub fn has_news(&self, state: &ReplicatedState, peers: &Peers, now: Instant) -> bool {
        let is_written =
            self.written.as_ref().is_some_and(|done| done.is(&Outline::of(state, peers, now)));
        self.may_write() && (self.last_heartbeat != peers.own || !is_written)
    }

    /// The records that the topic lacks, in batches. Each batch is to end in a [`Self::heartbeat`].
    pub fn batches<'a>(
        &'a self,
        outbox: &'a Outbox,
        now: Instant,
    ) -> impl Iterator<Item = Vec<Write>> + Send {
        let is_written = self.written.as_ref().is_some_and(|done| done.is(&outbox.outline));
        let everything = (self.may_write() && !is_written).then(|| {
            let stale = self.seen.keys().filter(|key| !outbox.keeps(key));
            let mut stale: Vec<Write> = stale.map(|key| (self.full_key(key), None)).collect();
            stale.sort();
            outbox.records().filter_map(move |record| self.write_of(&record, now)).chain(stale)
        });
        // A switch is shared whatever else cannot be.
        let switch = StateRecord::Activation(outbox.state.activation);
        let is_due = everything.is_none()
            && !self.unreadable.contains_key("activation")
            && !self.changes.contains_key("activation");
        let switch = is_due.then(|| self.write_of(&switch, now)).flatten();
        let mut writes = everything.into_iter().flatten().chain(switch).peekable();
        std::iter::from_fn(move || {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            let size = |(key, value): &Write| key.len() + value.as_ref().map_or(0, Vec::len);
            while let Some(write) =
                writes.next_if(|next| bytes == 0 || bytes + size(next) <= BATCH_BYTES)
            {
                bytes += size(&write);
                batch.push(write);
            }
            (!batch.is_empty()).then_some(batch)
        })
    }

    pub fn heartbeat(&self, outbox: &Outbox, is_unfinished: bool) -> Write {
        // The last batch of a write must have the highest count.
        let count = outbox.heartbeat.count - u64::from(is_unfinished);
        let beat = Heartbeat { count, is_unfinished, ..self.heartbeat_content(outbox) }.into();
        self.encode(&StateRecord::Beat { replica: outbox.replica.clone(), beat })
    }

    /// Every batch was written, but for the records with these keys, which were too large.
    pub fn note_written(&mut self, outbox: Outbox, too_large: Vec<String>, now: Instant) {
        self.last_heartbeat = Heartbeat { count: 0, ..self.heartbeat_content(&outbox) };
        self.too_large.extend(too_large.into_iter().map(|key| (key, now)));
        let count = self.too_large.len();
        self.too_large.retain(|_, at| now < *at + RETRY_TOO_LARGE);
        self.written =
            (self.may_write() && count == self.too_large.len()).then_some(outbox.outline);
    }

    /// The key of a record that the topic does not take.
    pub fn too_large(&self) -> Option<&str> {
        self.too_large.keys().next().map(String::as_str)
    }

    /// Whether a record is too large that others need in order to trust this replica. Those that clients
    /// cause are not, or one client could end the lease.
    pub fn withholds_state(&self) -> bool {
        let is_a_clients = |key: &str| key.starts_with("reset/") || key.starts_with("start/");
        self.too_large.keys().any(|key| !self.own_key(key.as_bytes()).is_some_and(is_a_clients))
    }

    /// Whether all that was read has been handed over. A record that has not may be newer than what
    /// would replace it.
    pub fn may_write(&self) -> bool {
        self.changes.is_empty() && self.cuts.is_empty() && self.unreadable.is_empty()
    }

    /// It must not announce or confirm anything ahead of the records that this rests on.
    fn heartbeat_content(&self, outbox: &Outbox) -> Heartbeat {
        let Heartbeat { announced, confirmed, sealed, .. } = self.last_heartbeat.clone();
        let latest = outbox.heartbeat.clone();
        if self.may_write() { latest } else { Heartbeat { announced, confirmed, sealed, ..latest } }
    }

    fn write_of(&self, record: &StateRecord, now: Instant) -> Option<Write> {
        let key = record.key();
        let is_skipped = || {
            self.too_large.get(&self.full_key(&key)).is_some_and(|at| now < *at + RETRY_TOO_LARGE)
        };
        (self.seen.get(&*key) != Some(&record.fingerprint()) && !is_skipped())
            .then(|| self.encode(record))
    }

    fn encode(&self, record: &StateRecord) -> Write {
        let value =
            serde_json::to_vec(record).expect("a record's maps have text or numbers as keys");
        (self.full_key(&record.key()), Some(value))
    }

    fn full_key(&self, key: &str) -> String {
        format!("{}{}{key}", format_of(key).unwrap_or_default(), self.instance)
    }

    fn own_key<'k>(&self, full_key: &'k [u8]) -> Option<&'k str> {
        let (format, key) = str::from_utf8(full_key).ok()?.split_once(&self.instance)?;
        (format.parse().ok() == Some(format_of(key)?)).then_some(key)
    }
}
