//! The one member of a classic group. Like librdkafka, it commits only partitions that it has read.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use bytes::{BufMut, Bytes};
use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_commit_request::*;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use super::connection::Connection;
use crate::routing::Range;
use crate::simulator::checks::records_in;
use crate::simulator::scenario::READ;
use crate::simulator::world::World;

const SESSION_MS: i32 = 6000;

#[derive(Default)]
pub(in crate::simulator) struct ConsumerControls {
    pub stops: Cell<u32>,
    pub pauses: Cell<u32>,
}

struct Consumer {
    world: Rc<World>,
    range: Range,
    /// Its id and generation.
    member: Option<(StrBytes, i32)>,
    has_started: bool,
    /// Nothing for a partition that is to be reset. A partition that is missing has not been asked for.
    positions: BTreeMap<i32, Option<i64>>,
    uncommitted: BTreeSet<i32>,
    /// The commits that were acknowledged while no fault was present. None of that work may repeat.
    safe_commits: BTreeMap<i32, i64>,
}

pub(super) async fn run(world: Rc<World>, range: Range) {
    let (positions, uncommitted, safe_commits) = Default::default();
    let mut consumer = Consumer {
        world: world.clone(),
        range,
        member: None,
        has_started: false,
        safe_commits,
        positions,
        uncommitted,
    };
    loop {
        consumer.use_connections().await;
        if world.consumers.stops.get() > 0 {
            consumer.forget_membership();
            world.until(|| world.consumers.stops.get() == 0).await;
        }
        world.pause(20..200).await;
    }
}

fn group() -> GroupId {
    GroupId("group".into())
}

fn topic() -> TopicName {
    TopicName(READ.into())
}

impl Consumer {
    async fn use_connections(&mut self) -> Option<()> {
        let mut any = self.connect(None)?;
        let ports = any.leaders(READ).await?;
        let found = any.call(&FindCoordinatorRequest::default().with_key(group().0)).await?;
        let mut coordinator = self.connect(Some((found.error_code == 0).then_some(found.port)?))?;
        let mut leaders = BTreeMap::<i32, (Connection, Vec<i32>)>::new();
        for (port, partition) in ports.iter().zip(0..) {
            if !leaders.contains_key(port) {
                leaders.insert(*port, (self.connect(Some(*port))?, Vec::new()));
            }
            leaders.get_mut(port)?.1.push(partition);
        }
        while self.world.consumers.stops.get() == 0 {
            self.stay_member(&mut coordinator).await?;
            if self.world.consumers.pauses.get() > 0 {
                self.world.pause(500..1000).await;
                continue;
            }
            self.fetch_committed(&mut coordinator, ports.len() as i32).await?;
            for (leader, partitions) in leaders.values_mut() {
                self.reset(leader, partitions).await?;
                self.read(leader, partitions).await?;
            }
            self.note_start();
            if self.world.random(2) == 0 {
                self.commit(&mut coordinator).await?;
            }
            self.world.pause(0..500).await;
        }
        let leaving = MemberIdentity::default().with_member_id(self.member.take()?.0);
        let request =
            LeaveGroupRequest::default().with_group_id(group()).with_members(vec![leaving]);
        coordinator.call(&request).await.map(drop)
    }

    fn connect(&self, port: Option<i32>) -> Option<Connection> {
        Connection::open(&self.world, self.range, port)
    }

    fn note_start(&mut self) {
        self.world.history.borrow_mut().started += usize::from(!self.has_started);
        self.has_started = true;
    }

    fn forget_membership(&mut self) {
        (self.member, self.positions, self.uncommitted) = Default::default();
    }

    fn check(&mut self, code: i16) -> Option<()> {
        match E::try_from_code(code) {
            None => return Some(()),
            Some(E::UnknownMemberId | E::IllegalGeneration | E::RebalanceInProgress) => {
                self.forget_membership()
            }
            Some(error) if error.is_retriable() => {}
            Some(error) => {
                self.world.fail(format!("the consumer on {} dies of {error}", self.range))
            }
        }
        None
    }

    async fn stay_member(&mut self, coordinator: &mut Connection) -> Option<()> {
        if let Some((id, generation)) = self.member.clone() {
            let request = HeartbeatRequest::default().with_group_id(group());
            let request = request.with_member_id(id).with_generation_id(generation);
            return self.check(coordinator.call(&request).await?.error_code);
        }
        let protocol = JoinGroupRequestProtocol::default()
            .with_name("range".into())
            .with_metadata(subscription());
        let request = JoinGroupRequest::default()
            .with_group_id(group())
            .with_session_timeout_ms(SESSION_MS)
            .with_protocol_type("consumer".into())
            .with_protocols(vec![protocol]);
        let joined = coordinator.call(&request).await?;
        self.check(joined.error_code)?;
        self.world.note(format_args!("the consumer on {} has joined", self.range));
        self.member = Some((joined.member_id.clone(), joined.generation_id));
        // On a pair the bridge has now recorded where the group starts.
        if self.world.scenario.clusters == 2 {
            self.note_start();
        }
        let request = SyncGroupRequest::default().with_group_id(group());
        let request =
            request.with_member_id(joined.member_id).with_generation_id(joined.generation_id);
        self.check(coordinator.call(&request).await?.error_code)
    }

    async fn fetch_committed(
        &mut self,
        coordinator: &mut Connection,
        partitions: i32,
    ) -> Option<()> {
        let unknown = Vec::from_iter((0..partitions).filter(|p| !self.positions.contains_key(p)));
        if unknown.is_empty() {
            return Some(());
        }
        let asked =
            OffsetFetchRequestTopic::default().with_name(topic()).with_partition_indexes(unknown);
        let request =
            OffsetFetchRequest::default().with_group_id(group()).with_topics(Some(vec![asked]));
        let response = coordinator.call(&request).await?;
        self.check(response.error_code)?;
        for answer in response.topics.iter().flat_map(|topic| &topic.partitions) {
            self.check(answer.error_code)?;
            self.place(
                answer.partition_index,
                Some(answer.committed_offset).filter(|at| *at >= 0),
                "committed",
            );
        }
        Some(())
    }

    fn place(&mut self, partition: i32, offset: Option<i64>, why: &str) {
        self.world.note(format_args!(
            "the consumer on {} has {offset:?} in {partition}: {why}",
            self.range
        ));
        if let Some(commit) =
            self.safe_commits.get(&partition).filter(|commit| offset < Some(**commit))
        {
            self.world.fail(format!(
                "the consumer has committed {commit} in {partition}, and is put at {offset:?}"
            ));
        }
        self.positions.insert(partition, offset);
        self.uncommitted.remove(&partition);
    }

    async fn reset(&mut self, leader: &mut Connection, partitions: &[i32]) -> Option<()> {
        let time = if self.world.scenario.starts_at_latest { -1 } else { -2 };
        let unplaced = partitions.iter().filter(|index| self.positions[index].is_none());
        let unplaced = Vec::from_iter(unplaced.map(|index| {
            ListOffsetsPartition::default().with_partition_index(*index).with_timestamp(time)
        }));
        if unplaced.is_empty() {
            return Some(());
        }
        let asked = ListOffsetsTopic::default().with_name(topic()).with_partitions(unplaced);
        let response = leader.call(&ListOffsetsRequest::default().with_topics(vec![asked])).await?;
        for answer in response.topics.iter().flat_map(|topic| &topic.partitions) {
            self.check(answer.error_code)?;
            self.place(answer.partition_index, Some(answer.offset), "reset");
        }
        Some(())
    }

    async fn read(&mut self, leader: &mut Connection, partitions: &[i32]) -> Option<()> {
        let asked = partitions.iter().map(|index| {
            let asked =
                FetchPartition::default().with_partition(*index).with_partition_max_bytes(1 << 20);
            asked.with_fetch_offset(self.positions[index].unwrap())
        });
        let asked = FetchTopic::default().with_topic(topic()).with_partitions(asked.collect());
        let request = FetchRequest::default()
            .with_max_wait_ms(250)
            .with_min_bytes(1)
            .with_topics(vec![asked]);
        for data in leader.call(&request).await?.responses.into_iter().flat_map(|t| t.partitions) {
            let partition = data.partition_index;
            if data.error_code == E::OffsetOutOfRange.code() {
                self.place(partition, None, "out of range");
                continue;
            }
            self.check(data.error_code)?;
            for (offset, index) in records_in(data.records.unwrap_or_default()) {
                let history = &mut *self.world.history.borrow_mut();
                if let Some(record) = history.records.get_mut(index) {
                    record.reads += 1;
                    history.first_reads.extend((record.reads == 1).then_some(index));
                }
                self.positions.insert(partition, Some(offset + 1));
                self.uncommitted.insert(partition);
            }
        }
        Some(())
    }

    async fn commit(&mut self, coordinator: &mut Connection) -> Option<()> {
        let offsets = Vec::from_iter(self.uncommitted.iter().map(|index| {
            let offset = OffsetCommitRequestPartition::default().with_partition_index(*index);
            offset.with_committed_offset(self.positions[index].unwrap())
        }));
        let (id, generation) = self.member.clone()?;
        if offsets.is_empty() {
            return Some(());
        }
        let request = OffsetCommitRequest::default()
            .with_group_id(group())
            .with_member_id(id)
            .with_generation_id_or_member_epoch(generation)
            .with_topics(vec![
                OffsetCommitRequestTopic::default().with_name(topic()).with_partitions(offsets),
            ]);
        for answer in coordinator.call(&request).await?.topics.iter().flat_map(|t| &t.partitions) {
            self.check(answer.error_code)?;
            let partition = answer.partition_index;
            self.uncommitted.remove(&partition);
            self.safe_commits.extend(
                self.positions[&partition]
                    .filter(|_| self.world.is_calm())
                    .map(|at| (partition, at)),
            );
        }
        Some(())
    }
}

/// In version 0 of the consumer protocol, with no user data.
fn subscription() -> Bytes {
    let mut bytes = vec![0, 0, 0, 0, 0, 1];
    bytes.put_i16(READ.len() as i16);
    bytes.put_slice(READ.as_bytes());
    bytes.put_i32(-1);
    bytes.into()
}
