//! What one client may see and do on its range, under one snapshot.

use std::ops::RangeInclusive;
use std::sync::Arc;

use kafka_protocol::messages::{ApiKey, BrokerId};
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::snapshot::{ClusterView, RoutingSnapshot, Rules};
use crate::kafka::Api;
use crate::policy::{Grants, Identity, Refusal, Right};
use crate::routing::Range;
use crate::topics::Topic;
use crate::unified::{COPY_SUFFIX, Twin};

/// The idle range's groups live under this suffix, so that they touch no real group.
pub(crate) const IDLE_SUFFIX: &str = ".hermes-idle";
const NO_NODE: i32 = -1;
/// The last version that names topics. The two clusters' ids differ.
const LAST_WITH_NAMES: i16 = 12;

const NO_READS: &str = "with two clusters the producer range takes no reads or groups; consume \
    from the consumer1 and consumer2 ranges";
const NO_MOVING_TRANSACTIONS: &str = "transactions cannot fail over, so with two clusters the \
    producer range refuses them; use a consumer range with `consumer_access = \"read-write\"`";
const NO_UNIFIED_TRANSACTIONS: &str = "transactions cannot span two clusters, so the unified range \
    refuses them; use a consumer range with `consumer_access = \"read-write\"`";
const NO_UNIFIED_SHARES: &str = "the unified range takes no share groups; use the consumer1 and \
    consumer2 ranges";
const NO_TWINS: &str = "the unified range does not offer this; send it to the consumer1 and \
    consumer2 ranges, for one cluster each";
const NO_WRITES: &str = "the consumer ranges take no writes; use the producer range, or set \
    `consumer_access = \"read-write\"`";
const IDLE: &str = "with one cluster the consumer2 range is idle and changes nothing; use another \
    range, or set `consumer2_mode = \"shared\"`";

/// What a range is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Role {
    Full,
    /// The producer range of a pair.
    Failover,
    ReadOnly,
    /// The second consumer range of a lone cluster.
    Idle,
    Unified,
}

impl Role {
    fn of(range: Range, routing: &RoutingSnapshot) -> Self {
        Self::under(range, routing.is_pair(), &routing.rules)
    }

    fn under(range: Range, is_pair: bool, rules: &Rules) -> Self {
        match range {
            Range::Unified => Self::Unified,
            Range::Producer if is_pair => Self::Failover,
            Range::Producer => Self::Full,
            Range::Consumer2 if !is_pair && !rules.consumer2_shared => Self::Idle,
            _ if rules.consumers_write => Self::Full,
            _ => Self::ReadOnly,
        }
    }

    fn check_topic(self, grants: &Grants, topic: &Topic, right: Right) -> Result<(), Refusal> {
        match (self, right) {
            (Self::Failover, Right::Read) => Err(Refusal::WrongRangeForTopic(NO_READS)),
            (Self::ReadOnly, Right::Write) => Err(Refusal::WrongRangeForTopic(NO_WRITES)),
            (Self::Idle, Right::Write | Right::Admin) => Err(Refusal::WrongRangeForTopic(IDLE)),
            _ if topic.is_internal && right != Right::Describe => Err(Refusal::InternalTopic),
            _ if !grants.topic(topic, right) => Err(Refusal::TopicDenied(right.verb())),
            _ => Ok(()),
        }
    }
}

/// What a client would be told under other settings, where it reads or writes now.
pub(crate) fn foresee(
    (range, is_pair, rules): (Range, bool, &Rules),
    identity: &Identity,
    topic: &Topic,
    right: Right,
) -> Result<(), Refusal> {
    match Role::under(range, is_pair, rules) {
        Role::Idle => Err(Refusal::WrongRangeForTopic(IDLE)),
        role => role.check_topic(&Grants::of(identity, &rules.access), topic, right),
    }
}

/// What clients can do on a range, for the status.
pub(crate) fn purpose(range: Range, routing: &RoutingSnapshot) -> &'static str {
    match Role::of(range, routing) {
        Role::Full => "produce, consume, groups, transactions, admin",
        Role::Failover => "produce and topic admin, with failover",
        Role::ReadOnly => "consume and admin",
        Role::Idle => "idle standby",
        Role::Unified => "produce, consume both clusters, groups, admin",
    }
}

pub(crate) struct RangeView {
    pub routing: Arc<RoutingSnapshot>,
    pub range: Range,
    role: Role,
    /// The place in the config of the cluster that the connection leads to.
    pub cluster: usize,
    pub identity: Identity,
    pub grants: Grants,
}

impl RangeView {
    pub fn new(
        routing: Arc<RoutingSnapshot>,
        range: Range,
        cluster: usize,
        identity: Identity,
    ) -> Self {
        let grants = Grants::of(&identity, &routing.rules.access);
        Self { role: Role::of(range, &routing), routing, range, cluster, identity, grants }
    }

    pub fn with_user(&self, user: String) -> Self {
        let mut identity = self.identity.clone();
        identity.0.insert(0, user);
        Self::new(self.routing.clone(), self.range, self.cluster, identity)
    }

    pub fn cluster(&self) -> &ClusterView {
        &self.routing.clusters[self.cluster]
    }

    /// The other cluster of a pair.
    pub fn other_cluster(&self) -> Option<&ClusterView> {
        self.routing.clusters.get(1 - self.cluster)
    }

    /// The topic on the other cluster of a pair, if it exists there.
    pub fn copy_elsewhere(&self, topic: &Topic) -> Option<Arc<Topic>> {
        self.other_cluster()?.directory.by_pair_name(&topic.pair_name).filter(|copy| copy.exists())
    }

    /// Whether this cluster of a pair has had its copy of the topic.
    pub fn has_held(&self, topic: &Topic) -> bool {
        self.routing.copies.get(&topic.pair_name).is_some_and(|pair| pair.made[self.cluster])
    }

    /// Whether the range shows every log as empty, and asks no broker for records.
    pub fn is_idle(&self) -> bool {
        self.role == Role::Idle
    }

    /// Whether the range changes clusters under its clients. They must then see nothing that belongs
    /// to one cluster: no broker id, leader hint, producer id or feature level.
    pub fn fails_over(&self) -> bool {
        matches!(self.role, Role::Failover | Role::Unified)
    }

    /// Whether each partition shows as two twins, one for each cluster.
    pub fn is_unified(&self) -> bool {
        self.role == Role::Unified
    }

    /// The partition that a client's index stands for.
    pub fn twin_of(&self, visible: i32) -> Twin {
        if self.is_unified() {
            Twin::of(visible)
        } else {
            Twin { partition: visible, cluster: self.cluster }
        }
    }

    /// The index under which the client sees a partition of the connection's cluster.
    pub fn show_near(&self, partition: i32) -> i32 {
        if self.is_unified() {
            Twin { partition, cluster: self.cluster }.visible()
        } else {
            partition
        }
    }

    /// Whether some of the topic's partitions or offsets are not the broker's own.
    pub fn reads_aside(&self, topic: &Topic) -> bool {
        self.is_unified() || topic.history().is_some()
    }

    pub fn serves(&self, cluster: usize, topic: &Topic, now: std::time::Instant) -> bool {
        self.routing.serves(cluster, topic, now)
    }

    /// For a request that has to reach the very partition that it names.
    pub fn check_real_partitions(&self) -> Result<(), Refusal> {
        if self.is_unified() { Err(Refusal::WrongRangeForTopic(NO_TWINS)) } else { Ok(()) }
    }

    pub fn check_share_group(&self) -> Result<(), Refusal> {
        if self.is_unified() { Err(Refusal::WrongRangeForGroup(NO_UNIFIED_SHARES)) } else { Ok(()) }
    }

    /// The versions of an API that the range offers, if the brokers have them.
    pub fn versions(&self, api: &Api) -> RangeInclusive<i16> {
        match api.key {
            ApiKey::Produce if self.fails_over() => *api.versions.start()..=LAST_WITH_NAMES,
            ApiKey::Fetch if self.is_unified() => *api.versions.start()..=LAST_WITH_NAMES,
            _ => api.versions.clone(),
        }
    }

    /// A range that fails over numbers brokers by their slots, which both clusters share.
    pub fn shown_node(&self, node: BrokerId) -> BrokerId {
        let slot = || self.cluster().ports.slot(node.0).map_or(NO_NODE, i32::from).into();
        if self.fails_over() { slot() } else { node }
    }

    pub fn show_nodes(&self, nodes: &mut Vec<BrokerId>) {
        if self.fails_over() {
            nodes.iter_mut().for_each(|node| *node = self.shown_node(*node));
            nodes.retain(|node| node.0 != NO_NODE);
        }
    }

    pub fn real_node(&self, node: BrokerId) -> BrokerId {
        let by_slot = || self.cluster().ports.broker(node.0.try_into().ok()?);
        if self.fails_over() { by_slot().unwrap_or(NO_NODE).into() } else { node }
    }

    pub fn show_cluster_id(&self, id: &mut StrBytes) {
        if let (true, [first, second]) = (self.fails_over(), &self.routing.clusters[..]) {
            *id = format!("hermes-bridge-{}-{}", first.code, second.code).into();
        }
    }

    pub fn shown_topic_id(&self, topic: &Topic, real: Uuid) -> Uuid {
        match self.role {
            Role::Failover => Uuid::nil(),
            Role::Unified => topic.pair_id(),
            _ => topic.mask.map_or(real, |mask| mask.id),
        }
    }

    pub fn topic_by_id(&self, shown: Uuid) -> Option<Arc<Topic>> {
        match self.role {
            Role::Failover => None,
            Role::Unified => self.cluster().directory.by_pair_id(shown),
            _ => self.cluster().directory.by_shown_id(shown),
        }
    }

    /// The leader epoch for Metadata, if it is not the partition's own or -1.
    pub fn shown_epoch(&self, topic: &Topic) -> Option<i32> {
        topic.mask.filter(|_| !self.fails_over()).map(|mask| mask.epoch)
    }

    /// The number of the switch, on the range that switches.
    pub fn activation(&self) -> Option<u64> {
        self.fails_over().then_some(self.routing.activation.number)
    }

    /// Whether the name can change topics under a running client, who must then not learn the
    /// topic's leader epochs or write under its own producer id.
    pub fn is_movable(&self, topic: &Topic) -> bool {
        topic.mask.is_some() || self.fails_over()
    }

    /// Whether another connection may still lead to the log that this name has left.
    pub fn is_unsettled(&self, topic: &Topic) -> bool {
        let unsettled = &self.routing.unsettled;
        (unsettled.is_switching && self.fails_over())
            || (topic.mask.is_some() && unsettled.moved.covers(topic.short()))
    }

    /// Whether writes wait, as groups are finishing the old cluster before a switch by hand.
    pub fn holds_producers(&self) -> bool {
        self.routing.unsettled.holds_producers && self.fails_over()
    }

    pub fn check_topic(&self, topic: &Topic, right: Right) -> Result<(), Refusal> {
        self.role.check_topic(&self.grants, topic, right)
    }

    /// Whether the range serves groups at all.
    pub fn has_groups(&self) -> bool {
        self.role != Role::Failover
    }

    pub fn check_group(&self, id: &str) -> Result<(), Refusal> {
        match () {
            _ if !self.has_groups() => Err(Refusal::WrongRangeForGroup(NO_READS)),
            _ if id.ends_with(IDLE_SUFFIX) => {
                Err(Refusal::ReservedGroup("the idle consumer2 range"))
            }
            _ if id.ends_with(COPY_SUFFIX) && self.routing.has_unified() => {
                Err(Refusal::ReservedGroup("the unified range's copies of offsets"))
            }
            _ if !self.grants.group(id) => Err(Refusal::GroupDenied),
            _ => Ok(()),
        }
    }

    pub fn check_transaction(&self, id: &str) -> Result<(), Refusal> {
        match self.role {
            Role::Failover => Err(Refusal::WrongRangeForTransaction(NO_MOVING_TRANSACTIONS)),
            Role::Unified => Err(Refusal::WrongRangeForTransaction(NO_UNIFIED_TRANSACTIONS)),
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
        let suffix = if self.is_idle() { IDLE_SUFFIX } else { "" };
        (&self.cluster().directory.naming().group_prefix, suffix)
    }
}
