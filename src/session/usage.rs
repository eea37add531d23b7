//! The topics that a connection moves records on, and what that costs it in quota.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;

use super::scope::Scope;
use super::{Event, Hint};
use crate::policy::{Direction, Flow, Quota, Wait};
use crate::repoint::{HOLD, Hold};
use crate::topics::{ClientTopic, Topic};

pub(super) struct Usage {
    pub flow: Flow,
    pub client_id: String,
    /// Only topics in the catalog, which bounds it.
    topics: HashMap<ClientTopic, Used>,

    paused: [Option<Instant>; 2],
}

struct Used {
    topic: Arc<Topic>,
    /// Nothing if the client only writes to it, outside transactions.
    hold: Option<Hold>,
}

impl Usage {
    pub fn new(flow: Flow) -> Self {
        let (client_id, topics) = Default::default();
        Self { flow, client_id, topics, paused: [None; 2] }
    }

    pub fn set_client_id(&mut self, id: &str) {
        if self.client_id != id {
            id.clone_into(&mut self.client_id);
        }
    }

    pub fn held(&self) -> usize {
        self.client_id.capacity() + self.topics.capacity() * size_of::<(ClientTopic, Used)>()
    }

    pub fn holds(&self, topic: &Topic) -> bool {
        self.topics.get(&topic.client).is_some_and(|used| used.hold.is_some())
    }

    /// If `holds` is true, the use delays re-pointing the name.
    pub fn note(
        &mut self,
        topic: &Arc<Topic>,
        holds: bool,
        scope: &Scope,
        events: &mut Vec<Event>,
    ) {
        let hold = || holds.then(|| scope.world.holds.take(topic.short(), &self.client_id, HOLD));
        if let Some(used) = self.topics.get_mut(&topic.client) {
            used.hold = used.hold.take().or_else(hold);
        } else if topic.exists() {
            if scope.world.is_pair() && !scope.world.copies.contains_key(&topic.home) {
                events.push(Event::Hint(Hint::Used(topic.home.clone())));
            }
            self.topics.insert(topic.client.clone(), Used { topic: topic.clone(), hold: hold() });
        } else {
            events.push(Event::Hint(Hint::Stale));
        }
    }

    /// Fails with a name in use that leads somewhere else now.
    pub fn update(&mut self, before: &Scope, after: &Scope) -> Result<(), ClientTopic> {
        if !Arc::ptr_eq(&before.world.quotas, &after.world.quotas) {
            self.paused = [None; 2];
        }
        let directory = &after.view().directory;
        if Arc::ptr_eq(&before.view().directory, directory) {
            return Ok(());
        }
        for (name, used) in &mut self.topics {
            let now = directory.by_client_name(name).ok().flatten();
            let same =
                |now: &Arc<Topic>| now.cluster == used.topic.cluster && now.mask == used.topic.mask;
            used.topic = now.filter(same).ok_or_else(|| name.clone())?;
        }
        self.topics.retain(|_, used| used.topic.exists());
        Ok(())
    }

    /// When the connection's pause ends, unless it has.
    pub fn paused_until(&self, direction: Direction, now: Instant) -> Option<Instant> {
        self.paused[direction as usize].filter(|until| *until > now)
    }

    /// Charges the `Traffic` among `events`. Returns when those bytes may pass, if not at once.
    pub fn charge(
        &mut self,
        direction: Direction,
        scope: &Scope,
        events: &[Event],
        now: Instant,
    ) -> Wait {
        let mut wait = Wait::default();
        for quota in scope.world.quotas.towards(direction) {
            let all = self.is_under(quota, scope);
            let bytes = events.iter().map(|event| match event {
                Event::Traffic { topic, bytes, .. }
                    if all || quota.covers_namespace(&topic.namespace) =>
                {
                    *bytes
                }
                _ => 0,
            });
            match bytes.sum() {
                0 => {}
                bytes => wait = wait.max(quota.charge(self.flow, bytes, now)),
            }
        }
        if !wait.next.is_zero() {
            let paused = &mut self.paused[direction as usize];
            *paused = (*paused).max(Some(now + wait.next));
        }
        wait
    }

    /// A second's worth of the tightest quota on reading `topics`.
    pub fn read_share(&self, scope: &Scope, topics: &[Arc<Topic>], now: Instant) -> Option<u64> {
        let applies = |quota: &&Quota| {
            self.is_under(quota, scope)
                || topics.iter().any(|topic| quota.covers_namespace(&topic.namespace))
        };
        scope.world.quotas.towards(Direction::Consume).filter(applies).map(|q| q.share(now)).min()
    }

    fn is_under(&self, quota: &Quota, scope: &Scope) -> bool {
        quota.covers_client(&scope.identity, &self.client_id)
    }
}
