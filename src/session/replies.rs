//! The replies that a client is owed, in the order of its requests, wherever each comes from.

use std::collections::VecDeque;
use std::time::Instant;

use crate::kafka::Frame;

/// A broker works on one request of a connection at a time, so a deeper pipeline gains nothing.
const MAX_SLOTS: usize = 128;

/// A reply, and the earliest time at which it may go.
type Reply = (Frame, Option<Instant>);

#[derive(Default)]
pub(super) struct ReplyQueue {
    /// Nothing for a reply that a broker has yet to give.
    slots: VecDeque<Option<Reply>>,
    memory: usize,
}

impl ReplyQueue {
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.slots.len() >= MAX_SLOTS
    }

    pub fn memory(&self) -> usize {
        self.memory
    }

    pub fn push(&mut self, frame: Frame, at: Option<Instant>) {
        self.memory += frame.own_len();
        self.slots.push_back(Some((frame, at)));
    }

    pub fn reserve(&mut self) {
        self.slots.push_back(None);
    }

    /// Puts the reply in the first reserved slot.
    pub fn fill(&mut self, frame: Frame, at: Option<Instant>) {
        if let Some(slot) = self.slots.iter_mut().find(|slot| slot.is_none()) {
            self.memory += frame.own_len();
            *slot = Some((frame, at));
        }
    }

    pub fn due(&self) -> Option<Instant> {
        self.slots.front()?.as_ref()?.1
    }

    pub fn pop(&mut self, now: Instant) -> Option<Frame> {
        let is_due =
            |slot: &mut Option<Reply>| slot.as_ref().is_some_and(|(_, at)| *at <= Some(now));
        let (frame, _) = self.slots.pop_front_if(is_due)??;
        self.memory -= frame.own_len();
        if self.slots.is_empty() {
            self.slots.shrink_to(8);
        }
        Some(frame)
    }
}
