//! Who gets memory next, when there is too little for all.
//!
//! Regulars, who have finished a frame before, go ahead of newcomers, who may only have announced
//! one. Among newcomers, small frames go ahead of large ones. Both privileges are bounded, so
//! everyone's turn comes.

use std::collections::BTreeMap;
use std::task::Waker;

/// How many times a newcomer's size regulars are granted before it has its turn.
const KNOWN_READERS_LEAD: usize = 4;
/// How many times a newcomer's size may go to smaller newcomers that came later.
const SMALLER_LEAD: u64 = 128;

/// Ordered as the queue is, but for a newcomer whose turn has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position {
    is_new_reader: bool,
    rank: u64,
    arrival: u64,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct Queue {
    waiting: BTreeMap<Position, Waker>,
    arrivals: u64,
    /// All the bytes granted to newcomers.
    to_new_readers: u64,
    /// The bytes granted to regulars while the first newcomer has waited.
    to_known_readers: usize,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn position(&mut self, is_new_reader: bool, bytes: usize) -> Position {
        self.arrivals += 1;
        let rank =
            if is_new_reader { self.to_new_readers + SMALLER_LEAD * bytes as u64 } else { 0 };
        Position { is_new_reader, rank, arrival: self.arrivals, bytes }
    }

    pub fn is_first(&self, position: Position) -> bool {
        self.first().is_some_and(|(first, _)| *first == position)
    }

    pub fn wait(&mut self, position: Position, waker: &Waker) {
        self.waiting.insert(position, waker.clone());
    }

    pub fn leave(&mut self, position: Position) {
        self.waiting.remove(&position);
    }

    pub fn note_grant(&mut self, position: Position) {
        if position.is_new_reader {
            self.to_new_readers += position.bytes as u64;
            self.to_known_readers = 0;
        } else if self.first_new_reader().is_some() {
            self.to_known_readers += position.bytes;
        }
    }

    pub fn wake_first(&self) {
        if let Some((_, waker)) = self.first() {
            waker.wake_by_ref();
        }
    }

    fn first_new_reader(&self) -> Option<(&Position, &Waker)> {
        self.waiting.range(Position { is_new_reader: true, ..Position::default() }..).next()
    }

    fn first(&self) -> Option<(&Position, &Waker)> {
        let has_waited =
            |(new, _): &(&Position, _)| self.to_known_readers >= KNOWN_READERS_LEAD * new.bytes;
        self.first_new_reader().filter(has_waited).or(self.waiting.first_key_value())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Who is served, in order, while each regular comes back for more.
    fn serve(lookups: &[(bool, usize)], turns: usize) -> Vec<(bool, usize)> {
        let mut queue = Queue::default();
        let join = |queue: &mut Queue, is_new_reader, bytes| {
            let position = queue.position(is_new_reader, bytes);
            queue.wait(position, Waker::noop());
        };
        lookups.iter().for_each(|(is_new_reader, bytes)| join(&mut queue, *is_new_reader, *bytes));
        let turn = |_| {
            let first = *queue.waiting.keys().find(|position| queue.is_first(**position)).unwrap();
            queue.note_grant(first);
            queue.leave(first);
            if !first.is_new_reader {
                join(&mut queue, false, first.bytes);
            }
            (first.is_new_reader, first.bytes)
        };
        (0..turns).map(turn).collect()
    }

    #[test]
    fn a_regular_goes_first_but_cannot_keep_a_newcomer_out() {
        let [new, regular] = [(true, 10), (false, 20)];
        assert_eq!(serve(&[new, new, regular], 6), [regular, regular, new].repeat(2));
    }

    #[test]
    fn a_modest_newcomer_does_not_wait_for_those_that_announce_more() {
        let [large, modest] = [(true, 16), (true, 2)];
        assert_eq!(serve(&[large, large, modest], 3), [modest, large, large]);
    }
}
