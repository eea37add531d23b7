//! The promises, and the history that they are checked against.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use kafka_protocol::records::{
    self, Compression, RecordBatchDecoder, RecordBatchEncoder, RecordEncodeOptions, TimestampType,
};

use super::scenario::{READ, WRITTEN};
use super::world::World;
use crate::topics::Binding;

#[derive(Debug, Default, PartialEq)]
pub(super) struct History {
    /// A record's value is its index here.
    pub records: Vec<Record>,
    /// The records, in the order in which a consumer first had them.
    pub first_reads: Vec<usize>,
    /// How many consumers are owed every record from now on.
    pub started: usize,
    /// The first promise that a client saw broken.
    pub violation: Option<String>,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Record {
    pub alias: &'static str,
    pub acknowledged: Option<Duration>,
    /// How often it was sent with no answer.
    pub unanswered: usize,
    /// Each switch and binding of the alias that was in force on a replica that it was sent to.
    pub routes: BTreeSet<(u64, usize, Option<Binding>)>,
    pub reads: usize,
}

/// Stands for a record that is older than every consumer, in place of an index in the history.
pub(super) const OLD: usize = usize::MAX;

/// One record as a batch, with its producer id and its sequence.
pub(super) fn batch_of(index: usize, (producer_id, sequence): (i64, i32), time: Duration) -> Bytes {
    let record = records::Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: -1,
        producer_id,
        producer_epoch: 0,
        timestamp_type: TimestampType::Creation,
        offset: 0,
        sequence,
        timestamp: time.as_millis() as i64,
        key: None,
        value: Some(index.to_be_bytes().to_vec().into()),
        headers: Default::default(),
    };
    let (mut batch, options) =
        (BytesMut::new(), RecordEncodeOptions { version: 2, compression: Compression::None });
    RecordBatchEncoder::encode(&mut batch, [&record], &options).unwrap();
    batch.freeze()
}

/// The records in some batches, as their offsets and their indexes in the history.
pub(super) fn records_in(mut batches: Bytes) -> impl Iterator<Item = (i64, usize)> {
    let batches = RecordBatchDecoder::decode_all(&mut batches).unwrap().into_iter();
    let index = |value: Option<Bytes>| usize::from_be_bytes(value.unwrap()[..].try_into().unwrap());
    batches.flat_map(|batch| batch.records).map(move |record| (record.offset, index(record.value)))
}

fn require(holds: bool, or_else: impl FnOnce() -> String) -> Result<(), String> {
    holds.then_some(()).ok_or_else(or_else)
}

pub(super) fn have_started(world: &World, consumers: usize) -> Result<(), String> {
    require(world.history.borrow().started == consumers, || "a consumer cannot join".into())
}

/// Every record is acknowledged and read, and the replicas agree and wait for nothing.
pub(super) fn has_settled(world: &World) -> Result<(), String> {
    for (index, record) in world.history.borrow().records.iter().enumerate() {
        require(record.acknowledged.is_some(), || format!("record {index} is never acknowledged"))?;
        let is_read = record.alias != READ || record.reads > 0;
        require(is_read, || format!("record {index} is acknowledged and never read: {record:?}"))?;
    }
    let all = Vec::from_iter(world.replicas.iter().map(|replica| replica.control().unwrap()));
    let first = all[0].state().shared.clone();
    let moved = if world.scenario.is_continuous { &[READ, WRITTEN][..] } else { &[WRITTEN] };
    for state in all.iter().map(|control| control.state()) {
        let shared = &state.shared;
        require(state.clusters.iter().all(|c| c.health.is_up()), || "a cluster stays down".into())?;
        require(!state.barrier.is_waiting(), || "a change is never confirmed".into())?;
        for alias in moved {
            let (target, wanted) = (
                shared.bindings.target(alias),
                format!("{alias}.v{}", world.targets.borrow()[alias]),
            );
            require(target.is_some_and(|topic| **topic == wanted), || {
                format!(
                    "{alias} stays on {target:?}, and every alias file says {wanted}: {:?}",
                    state.repointer.pending()
                )
            })?;
        }
        require(
            state.routing.clusters.iter().all(|view| view.directory.being_cut().is_empty()),
            || "a cut is never made".into(),
        )?;
        require(shared.histories == first.histories, || {
            "the replicas have different histories".into()
        })?;
        require(
            (shared.activation, &shared.bindings) == (first.activation, &first.bindings),
            || format!("the replicas disagree: {first:?} and {shared:?}"),
        )?;
    }
    Ok(())
}

/// Every acknowledged record is stored, and only once unless it was in flight at a change of route.
pub(super) fn logs(world: &World) -> Result<(), String> {
    let mut places = BTreeMap::<usize, Vec<String>>::new();
    for cluster in &world.clusters {
        let model = cluster.model.borrow();
        for (name, topic) in model.topics.iter().filter(|(name, _)| name.contains(".v")) {
            let batches = topic.partitions.iter().flat_map(|log| &log.batches);
            for (_, index) in batches.flat_map(|batch| records_in(batch.bytes.clone())) {
                places.entry(index).or_default().push(name.clone());
            }
        }
    }
    let is_in_order =
        world.scenario.clusters == 2 || world.history.borrow().first_reads.is_sorted();
    require(is_in_order, || "records of one cluster are read out of order".into())?;
    for (index, record) in world.history.borrow().records.iter().enumerate() {
        let places = places.remove(&index).unwrap_or_default();
        let most = if record.routes.len() > 1 { 1 + record.unanswered } else { 1 };
        require((1..=most).contains(&places.len()), || {
            format!("record {index} is acknowledged, and stored in {places:?}: {record:?}")
        })?;
    }
    Ok(())
}
