//! The holds of one connection's group members.
//!
//! A paused or slow consumer sends only heartbeats, so a member holds the names that it subscribes
//! to, whether it fetches from them or not.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::holds::{HOLD, Hold, Holds};
use crate::failover::GroupKey;
use crate::topics::{ClientTopic, NameSet, Topic};

/// Kafka's default. A member is live for this long after its connection has closed.
const SESSION_TIMEOUT: Duration = Duration::from_secs(45);
/// Kafka's default `group.max.session.timeout.ms`.
const LONGEST_SESSION: Duration = Duration::from_secs(1800);
const ASK_AGAIN: Duration = Duration::from_secs(5);
/// Clients give each member a connection of its own.
const MAX_GROUPS: usize = 16;

pub(crate) struct Memberships {
    holds: Arc<Holds>,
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
    pub fn new(holds: Arc<Holds>) -> Self {
        Self { holds, groups: VecDeque::new(), inspects_groups: false }
    }

    /// The topics that this subscription adds. Nothing if it is the one that the group has.
    pub fn news<'t>(
        &self,
        group: GroupKey,
        topics: &'t [Arc<Topic>],
    ) -> Option<Vec<&'t Arc<Topic>>> {
        let existing = || topics.iter().filter(|topic| topic.exists());
        let Some(Subscribed::Known(held)) = self.get(group) else {
            return Some(existing().collect());
        };
        let new = Vec::from_iter(existing().filter(|topic| !held.contains_key(&topic.client)));
        (!new.is_empty() || held.len() != existing().count()).then_some(new)
    }

    pub fn subscribe(
        &mut self,
        group: GroupKey,
        topics: &[Arc<Topic>],
        session_timeout: Option<Duration>,
        client_id: &str,
    ) {
        // Over `HOLD`, so that leaving the group does not end the hold of a fetch too.
        let grace = session_timeout
            .unwrap_or(SESSION_TIMEOUT)
            .clamp(HOLD + Duration::from_millis(1), LONGEST_SESSION);
        let existing = topics.iter().filter(|topic| topic.exists());
        let held =
            existing.map(|t| (t.client.clone(), self.holds.take(t.short(), client_id, grace)));
        if let Some(Subscribed::Unknown { hold, .. }) =
            self.replace(group, Subscribed::Known(held.collect()))
        {
            self.holds.give_up(hold);
        }
    }

    /// Whether the coordinator should be asked what the member subscribes to.
    pub fn needs_asking(&self, group: GroupKey, now: Instant) -> bool {
        self.get(group).is_none_or(
            |known| matches!(known, Subscribed::Unknown { ask_at, .. } if now >= *ask_at),
        )
    }

    pub fn subscribe_to_all(&mut self, group: GroupKey, client_id: &str, now: Instant) {
        let hold = self.holds.take(NameSet::ALL, client_id, HOLD);
        self.replace(group, Subscribed::Unknown { hold, ask_at: now + ASK_AGAIN });
    }

    /// What the member has fetched from stays held for a while, as it may join again.
    pub fn leave(&mut self, group: GroupKey) {
        match self.remove(group) {
            Some(Subscribed::Known(held)) => {
                held.into_values().for_each(|hold| self.holds.give_up(hold))
            }
            Some(Subscribed::Unknown { hold, .. }) => self.holds.give_up(hold),
            None => {}
        }
    }

    /// Whether the client asks for offsets only to show them.
    pub fn is_observer(&self, client_id: &str) -> bool {
        // Java's admin client has this in its default client id.
        (self.inspects_groups || client_id.contains("adminclient")) && self.groups.is_empty()
    }

    fn get(&self, group: GroupKey) -> Option<&Subscribed> {
        self.groups.iter().find(|(key, _)| *key == group).map(|(_, subscribed)| subscribed)
    }

    fn remove(&mut self, group: GroupKey) -> Option<Subscribed> {
        let index = self.groups.iter().position(|(key, _)| *key == group)?;
        self.groups.remove(index).map(|(_, subscribed)| subscribed)
    }

    fn replace(&mut self, group: GroupKey, subscribed: Subscribed) -> Option<Subscribed> {
        let before = self.remove(group);
        self.groups.truncate(MAX_GROUPS - 1);
        self.groups.push_front((group, subscribed));
        before
    }
}
