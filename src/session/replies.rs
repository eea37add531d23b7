//! The replies that a client is owed, in the order of its requests, wherever each comes from.

use std::collections::VecDeque;
use std::time::Instant;

use crate::kafka::Frame;

/// A broker works on one request of a connection at a time, so a deeper pipeline gains nothing.
const MAX_SLOTS: usize = 128;

/// A reply, the earliest time at which it may go, and the memory that no lease covers.
type Reply = (Frame, Option<Instant>, usize);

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
        let memory = frame.own_len().max(frame.len());
        self.memory += memory;
        self.slots.push_back(Some((frame, at, memory)));
    }

    pub fn reserve(&mut self) {
        self.slots.push_back(None);
    }

    /// Puts the reply in the first reserved slot.
    pub fn fill(&mut self, frame: Frame, at: Option<Instant>) {
        if let Some(slot) = self.slots.iter_mut().find(|slot| slot.is_none()) {
            let memory = frame.own_len();
            self.memory += memory;
            *slot = Some((frame, at, memory));
        }
    }

    pub fn due(&self) -> Option<Instant> {
        self.slots.front()?.as_ref()?.1
    }

    pub fn pop(&mut self, now: Instant) -> Option<Frame> {
        let is_due =
            |slot: &mut Option<Reply>| slot.as_ref().is_some_and(|(_, at, _)| *at <= Some(now));
        let (frame, _, memory) = self.slots.pop_front_if(is_due)??;
        self.memory -= memory;
        if self.slots.is_empty() {
            self.slots.shrink_to(8);
        }
        Some(frame)
    }
}
