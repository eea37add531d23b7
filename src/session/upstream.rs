//! A session's broker, and the requests that it has yet to answer.

use std::collections::VecDeque;

use super::rewrite::Sent;
use crate::view::Route;

pub(super) struct Upstream {
    pub route: Route,
    in_flight: VecDeque<Sent>,
    memory: usize,
}

impl Upstream {
    pub fn new(route: Route) -> Self {
        Self { route, in_flight: VecDeque::new(), memory: 0 }
    }

    pub fn memory(&self) -> usize {
        self.memory
    }

    pub fn push(&mut self, sent: Sent) {
        self.memory += sent.held;
        self.in_flight.push_back(sent);
    }

    /// A broker answers in order.
    pub fn next(&self) -> Option<&Sent> {
        self.in_flight.front()
    }

    /// True if the next request went as two, and this is the response to the first.
    pub fn keep_first_half(&mut self, frame: &[u8]) -> bool {
        let half = self.in_flight.front_mut().and_then(|sent| sent.first_half.as_mut());
        half.filter(|half| half.is_empty()).map(|half| *half = frame.to_vec().into()).is_some()
    }

    pub fn pop(&mut self) {
        self.memory -= self.in_flight.pop_front().map_or(0, |sent| sent.held);
        if self.in_flight.is_empty() {
            self.in_flight.shrink_to(8);
        }
    }
}
