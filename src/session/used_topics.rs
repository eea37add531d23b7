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
pub(super) struct UsedTopics(HashMap<ClientTopic, Used>);

struct Used {
    topic: Arc<Topic>,
    /// Nothing if the client only writes to it, outside transactions.
    hold: Option<Hold>,
    /// For a transaction or a share group, which hold a continuous move too.
    strict_hold: Option<Hold>,
}

impl UsedTopics {
    pub fn memory(&self) -> usize {
        self.0.capacity() * size_of::<(ClientTopic, Used)>()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Each with whether it is read, or used in a transaction.
    pub fn names(&self) -> impl Iterator<Item = (&ClientTopic, bool)> {
        self.0.iter().map(|(name, used)| (name, used.hold.is_some()))
    }

    pub fn holds(&self, topic: &Topic) -> bool {
        self.0.get(&topic.client).is_some_and(|used| used.hold.is_some())
    }

    pub fn holds_strictly(&self, topic: &Topic) -> bool {
        self.0.get(&topic.client).is_some_and(|used| used.strict_hold.is_some())
    }

    /// For a topic that has been noted.
    pub fn hold_strictly(&mut self, topic: &Topic, holder: &str, view: &RangeView) {
        if let Some(used) = self.0.get_mut(&topic.client) {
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
        if let Some(used) = self.0.get_mut(&topic.client) {
            used.hold = used.hold.take().or_else(hold);
        } else if topic.exists() {
            if routing.is_pair() && !routing.copies.contains_key(&topic.pair_name) {
                events.push(Event::Hint(Hint::Used(topic.pair_name.clone())));
            }
            self.0.insert(
                topic.client.clone(),
                Used { topic: topic.clone(), hold: hold(), strict_hold: None },
            );
        } else {
            events.push(Event::Hint(Hint::Stale));
        }
    }

    /// Fails with a name in use that leads somewhere else now.
    pub fn update(&mut self, before: &RangeView, after: &RangeView) -> Result<(), ClientTopic> {
        let directory = &after.cluster().directory;
        if Arc::ptr_eq(&before.cluster().directory, directory) {
            return Ok(());
        }
        for (name, used) in &mut self.0 {
            let now = directory.by_client_name(name).ok().flatten();
            let same =
                |now: &Arc<Topic>| now.cluster == used.topic.cluster && now.mask == used.topic.mask;
            used.topic = now.filter(same).ok_or_else(|| name.clone())?;
        }
        self.0.retain(|_, used| used.topic.exists());
        Ok(())
    }
}
