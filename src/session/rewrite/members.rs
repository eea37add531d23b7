//! What a connection's clients have a position in without fetching from it.
//!
//! A paused or slow consumer sends only heartbeats, so a group member holds the names that it
//! subscribes to. A consumer that has asked where to start holds the name too.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use kafka_protocol::protocol::StrBytes;

use super::Context;
use crate::failover::GroupKey;
use crate::repoint::{HOLD, Hold};
use crate::session::Role;
use crate::topics::{ClientTopic, NameSet, Topic};

/// Kafka's default. A member is live for this long after its connection has closed.
const SESSION_TIMEOUT: Duration = Duration::from_secs(45);
/// Kafka's default `group.max.session.timeout.ms`.
const LONGEST_SESSION: Duration = Duration::from_secs(1800);
const ASK_AGAIN: Duration = Duration::from_secs(5);
/// Clients give each member a connection of its own.
const MAX_GROUPS: usize = 16;

#[derive(Default)]
pub(super) struct Memberships {
    groups: VecDeque<(GroupKey, Subscribed)>,
    /// The client has listed or described groups, as tools and lag monitors do.
    pub inspects_groups: bool,
}

enum Subscribed {
    Known(HashMap<ClientTopic, Hold>),
    /// The coordinator has not said what the member reads, so it holds every name.
    Unknown {
        hold: Hold,
        ask_at: Instant,
    },
}

impl Memberships {
    fn get(&self, group: GroupKey) -> Option<&Subscribed> {
        self.groups.iter().find(|(key, _)| *key == group).map(|(_, subscribed)| subscribed)
    }

    fn take(&mut self, group: GroupKey) -> Option<Subscribed> {
        let index = self.groups.iter().position(|(key, _)| *key == group)?;
        self.groups.remove(index).map(|(_, subscribed)| subscribed)
    }

    fn put(&mut self, group: GroupKey, subscribed: Subscribed) {
        self.groups.truncate(MAX_GROUPS - 1);
        self.groups.push_front((group, subscribed));
    }
}

impl Context<'_> {
    /// A member of `group`, as the cluster names it, subscribes to these topics and no others.
    pub(super) fn note_member(
        &mut self,
        group: &str,
        topics: &[Arc<Topic>],
        timeout_ms: Option<i32>,
    ) {
        let key = GroupKey::of(group);
        let topics = || topics.iter().filter(|topic| topic.exists());
        let known = match self.memory.memberships.get(key) {
            _ if self.scope.role == Role::Idle => return,
            Some(Subscribed::Known(holds)) => Some(holds),
            _ => None,
        };
        let is_new =
            |topic: &&Arc<Topic>| known.is_none_or(|holds| !holds.contains_key(&topic.client));
        let new: Vec<_> = topics().filter(is_new).collect();
        if new.is_empty() && known.is_some_and(|holds| holds.len() == topics().count()) {
            return;
        }
        if !new.iter().all(|topic| self.may_begin_to_hold(topic)) || self.is_waiting() {
            return;
        }
        let timeout = timeout_ms.map(|ms| Duration::from_millis(ms.max(0) as u64));
        let grace = timeout
            .unwrap_or(SESSION_TIMEOUT)
            .clamp(HOLD + Duration::from_millis(1), LONGEST_SESSION);
        let (holds, client_id) = (&self.scope.world.holds, &self.memory.usage.client_id);
        let held = topics().map(|t| (t.client.clone(), holds.take(t.short(), client_id, grace)));
        let held = Subscribed::Known(held.collect());
        if let Some(Subscribed::Unknown { hold, .. }) = self.memory.memberships.take(key) {
            holds.give_up(hold);
        }
        self.memory.memberships.put(key, held);
    }

    /// A classic heartbeat names no topic, and its member may have joined on another connection.
    pub(super) fn note_heartbeat(&mut self, group: &StrBytes, member: &str) {
        let key = GroupKey::of(group);
        match self.memory.memberships.get(key) {
            _ if self.scope.role == Role::Idle => return,
            Some(Subscribed::Known(_)) => return,
            Some(Subscribed::Unknown { ask_at, .. }) if self.now < *ask_at => return,
            _ => {
                self.want(|lookup| lookup.member = Some((group.to_string().into(), member.into())))
            }
        }
        let Some(found) = self.found else { return };
        let Some(names) = &found.member_topics else {
            let hold =
                self.scope.world.holds.take(NameSet::ALL, &self.memory.usage.client_id, HOLD);
            self.memory.memberships.take(key);
            return self
                .memory
                .memberships
                .put(key, Subscribed::Unknown { hold, ask_at: self.now + ASK_AGAIN });
        };
        let topics: Vec<_> =
            names.iter().filter_map(|n| self.directory().by_cluster_name(n)).collect();
        self.note_member(group, &topics, None);
    }

    /// What the member has fetched from stays held for a while, as it may join again.
    pub(super) fn note_leave(&mut self, group: &str) {
        let holds = &self.scope.world.holds;
        match self.memory.memberships.take(GroupKey::of(group)) {
            Some(Subscribed::Known(held)) => {
                held.into_values().for_each(|hold| holds.give_up(hold))
            }
            Some(Subscribed::Unknown { hold, .. }) => holds.give_up(hold),
            None => {}
        }
    }

    /// Whether the client asks for offsets only to show them.
    pub(super) fn is_observer(&self) -> bool {
        let memberships = &self.memory.memberships;
        // Java's admin client has this in its default client id.
        let is_tool =
            memberships.inspects_groups || self.memory.usage.client_id.contains("adminclient");
        is_tool && memberships.groups.is_empty()
    }

    /// The client asks for an offset in the topic, or commits one.
    pub(super) fn note_position(&mut self, topic: &Arc<Topic>) {
        if topic.exists() && !self.is_observer() && self.scope.role != Role::Idle {
            self.note_use(topic, true);
        }
    }
}
