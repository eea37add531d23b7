//! The topics that a connection moves records on. It closes when one of them is re-pointed.

use std::sync::Arc;

use foldhash::HashMap;

use super::event::Event;
use super::lookup::Hint;
use crate::repoint::{HOLD, Hold, strict_hold};
use crate::topics::{ClientTopic, Topic};
use crate::view::RangeView;

/// Only topics in the catalog, which bounds it.
#[derive(Default)]
pub(super) struct UsedTopics {
    used: HashMap<ClientTopic, Used>,
    /// Names whose partition count the client relies on, as they were then.
    counted: HashMap<ClientTopic, Arc<Topic>>,
}

struct Used {
    topic: Arc<Topic>,
    /// Nothing if the client only writes to it, outside transactions.
    hold: Option<Hold>,
    /// For a transaction or a share group, which hold a continuous move too.
    strict_hold: Option<Hold>,
}

impl UsedTopics {
    pub fn memory(&self) -> usize {
        self.used.capacity() * size_of::<(ClientTopic, Used)>()
            + self.counted.capacity() * size_of::<(ClientTopic, Arc<Topic>)>()
    }

    pub fn len(&self) -> usize {
        self.used.len()
    }

    /// Each with whether it is read, or used in a transaction.
    pub fn names(&self) -> impl Iterator<Item = (&ClientTopic, bool)> {
        self.used.iter().map(|(name, used)| (name, used.hold.is_some()))
    }

    pub fn holds(&self, topic: &Topic) -> bool {
        self.used.get(&topic.client).is_some_and(|used| used.hold.is_some())
    }

    pub fn holds_strictly(&self, topic: &Topic) -> bool {
        self.used.get(&topic.client).is_some_and(|used| used.strict_hold.is_some())
    }

    /// For a topic that has been noted.
    pub fn hold_strictly(&mut self, topic: &Topic, holder: &str, view: &RangeView) {
        if let Some(used) = self.used.get_mut(&topic.client) {
            used.strict_hold =
                Some(view.routing.holds.take(&strict_hold(topic.short()), holder, HOLD));
        }
    }

    /// With a `holder`, which is a client id, the use delays re-pointing the name.
    pub fn note(
        &mut self,
        topic: &Arc<Topic>,
        holder: Option<&str>,
        view: &RangeView,
        events: &mut Vec<Event>,
    ) {
        let routing = &view.routing;
        let hold = || holder.map(|holder| routing.holds.take(topic.short(), holder, HOLD));
        if let Some(used) = self.used.get_mut(&topic.client) {
            used.hold = used.hold.take().or_else(hold);
        } else if topic.exists() {
            if routing.is_pair() && !routing.copies.contains_key(&topic.pair_name) {
                events.push(Event::Hint(Hint::Used(topic.pair_name.clone())));
            }
            self.used.insert(
                topic.client.clone(),
                Used { topic: topic.clone(), hold: hold(), strict_hold: None },
            );
        } else {
            events.push(Event::Hint(Hint::Stale));
        }
    }

    /// The connection is to close if a move adds partitions to the name. The client then asks for
    /// metadata again, and a group member's next heartbeat is checked.
    pub fn note_count(&mut self, topic: &Arc<Topic>) {
        if topic.exists() {
            self.counted.insert(topic.client.clone(), topic.clone());
        }
    }

    /// Fails with a name in use that leads somewhere else now.
    pub fn update(&mut self, before: &RangeView, after: &RangeView) -> Result<(), ClientTopic> {
        let directory = &after.cluster().directory;
        if Arc::ptr_eq(&before.cluster().directory, directory) {
            return Ok(());
        }
        for (name, used) in &mut self.used {
            let now = directory.by_client_name(name).ok().flatten();
            let same =
                |now: &Arc<Topic>| now.cluster == used.topic.cluster && now.mask == used.topic.mask;
            used.topic = now.filter(same).ok_or_else(|| name.clone())?;
        }
        self.used.retain(|_, used| used.topic.exists());
        let mut grown = None;
        self.counted.retain(|name, then| {
            let Ok(Some(now)) = directory.by_client_name(name) else { return false };
            if now.is_continuous()
                && now.cluster != then.cluster
                && now.partitions > then.partitions
            {
                grown = Some(name.clone());
            }
            // The catalog may not have a move's new topic yet.
            now.exists() || now.is_continuous()
        });
        grown.map_or(Ok(()), Err)
    }
}
