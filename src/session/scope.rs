//! What one client may see and do on its range, under one snapshot of the world.

use std::sync::Arc;

use kafka_protocol::protocol::StrBytes;

use super::{View, World};
use crate::policy::{Grants, Identity, Refusal, Right};
use crate::routing::Range;
use crate::topics::Topic;

/// The idle range's groups live under this suffix, so that they touch no real group.
pub(super) const IDLE_SUFFIX: &str = ".hermes-idle";

const NO_READS: &str = "with two clusters the producer range takes no reads or groups; consume \
    from the consumer1 and consumer2 ranges";
const NO_MOVING_TRANSACTIONS: &str = "transactions cannot fail over, so with two clusters the \
    producer range refuses them; use a consumer range with `consumer_access = \"read-write\"`";
const NO_WRITES: &str = "the consumer ranges take no writes; use the producer range, or set \
    `consumer_access = \"read-write\"`";
const IDLE: &str = "with one cluster the consumer2 range is idle and changes nothing; use another \
    range, or set `consumer2_mode = \"shared\"`";

/// What a range is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Full,
    /// The producer range of a pair.
    Failover,
    ReadOnly,
    /// The second consumer range of a lone cluster.
    Idle,
}

impl Role {
    pub fn of(range: Range, world: &World) -> Self {
        match range {
            Range::Producer if world.is_pair() => Self::Failover,
            Range::Producer => Self::Full,
            Range::Consumer2 if !world.is_pair() && !world.rules.consumer2_shared => Self::Idle,
            _ if world.rules.consumers_write => Self::Full,
            _ => Self::ReadOnly,
        }
    }

    pub fn purpose(self) -> &'static str {
        match self {
            Self::Full => "produce, consume, groups, transactions, admin",
            Self::Failover => "produce and topic admin, with failover",
            Self::ReadOnly => "consume and admin",
            Self::Idle => "idle standby",
        }
    }
}

pub(super) struct Scope {
    pub world: Arc<World>,
    pub range: Range,
    pub role: Role,
    pub cluster: usize,
    pub identity: Identity,
    pub grants: Grants,
}

impl Scope {
    pub fn new(world: Arc<World>, range: Range, cluster: usize, identity: Identity) -> Self {
        let grants = Grants::of(&identity, &world.rules.access);
        Self { role: Role::of(range, &world), world, range, cluster, identity, grants }
    }

    pub fn with_user(&self, user: String) -> Self {
        let mut identity = self.identity.clone();
        identity.0.insert(0, user);
        Self::new(self.world.clone(), self.range, self.cluster, identity)
    }

    pub fn view(&self) -> &View {
        &self.world.clusters[self.cluster]
    }

    /// The other cluster of a pair.
    pub fn other_view(&self) -> Option<&View> {
        self.world.clusters.get(1 - self.cluster)
    }

    /// The topic on the other cluster of a pair, if it exists there.
    pub fn copy_elsewhere(&self, topic: &Topic) -> Option<Arc<Topic>> {
        self.other_view()?.directory.by_home_name(&topic.home).filter(|copy| copy.exists())
    }

    /// Whether this cluster of a pair has had its copy of the topic.
    pub fn has_held(&self, topic: &Topic) -> bool {
        self.world.copies.get(&topic.home).is_some_and(|pair| pair.made[self.cluster])
    }

    /// The number of the switch, on the range that switches.
    pub fn activation(&self) -> Option<u64> {
        (self.role == Role::Failover).then_some(self.world.activation.number)
    }

    /// Whether the name can change topics under a running client, who must then not learn the
    /// topic's leader epochs or write under its own producer id.
    pub fn is_movable(&self, topic: &Topic) -> bool {
        topic.mask.is_some() || self.role == Role::Failover
    }

    /// Whether another connection may still lead to the log that this name has left.
    pub fn is_unsettled(&self, topic: &Topic) -> bool {
        let unsettled = &self.world.unsettled;
        (unsettled.is_switching && self.activation().is_some())
            || (topic.mask.is_some() && unsettled.moved.covers(topic.short()))
    }

    pub fn check_topic(&self, topic: &Topic, right: Right) -> Result<(), Refusal> {
        match (self.role, right) {
            (Role::Failover, Right::Read) => Err(Refusal::WrongRangeForTopic(NO_READS)),
            (Role::ReadOnly, Right::Write) => Err(Refusal::WrongRangeForTopic(NO_WRITES)),
            (Role::Idle, Right::Write | Right::Admin) => Err(Refusal::WrongRangeForTopic(IDLE)),
            _ if topic.is_internal && right != Right::Describe => Err(Refusal::InternalTopic),
            _ if !self.grants.topic(topic, right) => Err(Refusal::TopicDenied(right.verb())),
            _ => Ok(()),
        }
    }

    pub fn check_group(&self, id: &str) -> Result<(), Refusal> {
        match self.role {
            Role::Failover => Err(Refusal::WrongRangeForGroup(NO_READS)),
            _ if id.ends_with(IDLE_SUFFIX) => Err(Refusal::ReservedGroup),
            _ if !self.grants.group(id) => Err(Refusal::GroupDenied),
            _ => Ok(()),
        }
    }

    pub fn check_transaction(&self, id: &str) -> Result<(), Refusal> {
        match self.role {
            Role::Failover => Err(Refusal::WrongRangeForTransaction(NO_MOVING_TRANSACTIONS)),
            Role::ReadOnly => Err(Refusal::WrongRangeForTransaction(NO_WRITES)),
            Role::Idle => Err(Refusal::WrongRangeForTransaction(IDLE)),
            Role::Full if !self.grants.transactional_id(id) => Err(Refusal::TransactionDenied),
            Role::Full => Ok(()),
        }
    }

    /// A client's group or transactional id as the cluster holds it.
    pub fn cluster_id_of(&self, id: &StrBytes) -> StrBytes {
        match self.affixes() {
            ("", "") => id.clone(),
            (prefix, suffix) => format!("{prefix}{id}{suffix}").into(),
        }
    }

    /// The way back. Nothing for an id that belongs to others.
    pub fn client_id_of<'a>(&self, id: &'a str) -> Option<&'a str> {
        let (prefix, suffix) = self.affixes();
        id.strip_prefix(prefix)?.strip_suffix(suffix)
    }

    fn affixes(&self) -> (&str, &str) {
        let suffix = if self.role == Role::Idle { IDLE_SUFFIX } else { "" };
        (&self.view().directory.naming().group_prefix, suffix)
    }
}
