//! One direction's part of the budget.
//!
//! Small, medium and large frames each have a share and a queue, so that no size can starve
//! another. A frame may borrow from the share of larger ones while none of them waits. It gets all
//! of its memory at once, so that half-read frames cannot deadlock each other.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use super::queue::{Position, Queue};
use crate::net::buffers::Pool;

const SMALL: usize = 64 << 10;
const LARGE: usize = 2;

pub(in crate::proxy) struct DirectionBudget {
    /// The largest lease of each share.
    limits: [usize; 3],
    capacities: [usize; 3],
    state: Mutex<State>,
    overdrawn: AtomicBool,
    pub(super) pool: Arc<Pool>,
}

#[derive(Default)]
struct State {
    used: [usize; 3],
    queues: [Queue; 3],
}

impl State {
    fn wake_first_in_line(&self) {
        self.queues.iter().for_each(Queue::wake_first);
    }
}

impl DirectionBudget {
    pub(super) fn new(budget: usize, pool: Arc<Pool>) -> Self {
        Self {
            limits: [SMALL, budget / 64, usize::MAX],
            capacities: [budget / 16, budget / 8, budget / 4],
            state: Mutex::default(),
            overdrawn: AtomicBool::new(false),
            pool,
        }
    }

    pub fn largest_frame(&self) -> usize {
        self.capacities[LARGE]
    }

    /// A lease for reading ahead, if there is plenty of room. Its holder may go on to wait for a
    /// larger one, so such leases never take more than half of a share.
    pub fn spare(self: &Arc<Self>, bytes: usize) -> Option<Lease> {
        let share = self.share_for(bytes);
        let mut state = self.state();
        let roomy = share != LARGE && state.used[share] + bytes <= self.capacities[share] / 2;
        (roomy && self.fits(&state, share, bytes)).then(|| self.grant(&mut state, share, bytes))
    }

    /// Counts memory that is already allocated, whether or not there is room.
    pub fn charge(self: &Arc<Self>, bytes: usize) -> Lease {
        self.grant(&mut self.state(), self.share_for(bytes), bytes)
    }

    /// Whether charges have taken this direction past its part of the budget.
    pub fn is_overdrawn(&self) -> bool {
        self.overdrawn.load(Relaxed)
    }

    pub(super) fn is_short(&self) -> bool {
        self.is_overdrawn() || self.state().queues.iter().any(|queue| !queue.is_empty())
    }

    pub(super) fn used(&self) -> usize {
        self.state().used.iter().sum()
    }

    fn share_for(&self, bytes: usize) -> usize {
        self.limits.iter().take_while(|limit| **limit < bytes).count()
    }

    /// A buffer is rounded up, so the largest frame's may exceed its share. The excess is never
    /// written to, and takes no memory.
    fn cost(&self, bytes: usize) -> usize {
        bytes.min(self.largest_frame())
    }

    fn fits(&self, state: &State, share: usize, bytes: usize) -> bool {
        state.used[share] + self.cost(bytes) <= self.capacities[share]
            && state.used.iter().sum::<usize>() + self.cost(bytes) <= self.capacities.iter().sum()
    }

    fn grant(self: &Arc<Self>, state: &mut State, share: usize, bytes: usize) -> Lease {
        state.used[share] += self.cost(bytes);
        self.note_balance(state);
        Lease { budget: self.clone(), share, bytes }
    }

    fn note_balance(&self, state: &State) {
        self.overdrawn
            .store(state.used.iter().sum::<usize>() > self.capacities.iter().sum(), Relaxed);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(in crate::proxy) struct Lease {
    pub(super) budget: Arc<DirectionBudget>,
    share: usize,
    bytes: usize,
}

impl Lease {
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut state = self.budget.state();
        state.used[self.share] -= self.budget.cost(self.bytes);
        self.budget.note_balance(&state);
        state.wake_first_in_line();
    }
}

/// One reader's place in a direction's queue.
pub(in crate::proxy) struct Claim {
    pub budget: Arc<DirectionBudget>,
    waiting: Option<(usize, Position)>,
    /// False for a reader that has been granted a lease before, and lives to ask again.
    is_new_reader: bool,
}

impl Claim {
    pub fn new(budget: Arc<DirectionBudget>) -> Self {
        Self { budget, waiting: None, is_new_reader: true }
    }

    pub fn is_waiting(&self) -> bool {
        self.waiting.is_some()
    }

    /// After `Pending`, the caller asks for the same size when it is woken, or withdraws.
    pub fn poll_lease(&mut self, cx: &mut Context, bytes: usize) -> Poll<Lease> {
        let own = self.budget.share_for(bytes);
        let mut state = self.budget.state();
        let queue = &mut state.queues[own];
        let position =
            self.waiting.map_or_else(|| queue.position(self.is_new_reader, bytes), |(_, at)| at);
        queue.wait(position, cx.waker());
        self.waiting = Some((own, position));
        let is_first = queue.is_first(position);
        let open = |share: &usize| *share == own || state.queues[*share].is_empty();
        let share =
            (own..=LARGE).filter(open).find(|share| self.budget.fits(&state, *share, bytes));
        let Some(share) = share.filter(|_| is_first) else { return Poll::Pending };
        let lease = self.budget.grant(&mut state, share, bytes);
        state.queues[own].note_grant(position);
        state.queues[own].leave(position);
        state.wake_first_in_line();
        (self.is_new_reader, self.waiting) = (false, None);
        Poll::Ready(lease)
    }

    pub fn withdraw(&mut self) {
        if let Some((share, position)) = self.waiting.take() {
            let mut state = self.budget.state();
            state.queues[share].leave(position);
            state.wake_first_in_line();
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.withdraw();
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const MIB: usize = 1 << 20;

    fn budget() -> Arc<DirectionBudget> {
        Arc::new(DirectionBudget::new(64 * MIB, Arc::new(Pool::new(0))))
    }

    fn ask(claim: &mut Claim, bytes: usize) -> Option<Lease> {
        match claim.poll_lease(&mut Context::from_waker(Waker::noop()), bytes) {
            Poll::Ready(lease) => Some(lease),
            Poll::Pending => None,
        }
    }

    #[test]
    fn large_frames_leave_room_for_smaller_ones() {
        let budget = budget();
        let [mut first, mut second, mut third] = [(); 3].map(|()| Claim::new(budget.clone()));
        let held = ask(&mut first, 16 * MIB).unwrap();
        assert!(ask(&mut second, 16 * MIB).is_none() && budget.is_short());
        assert!(ask(&mut third, MIB).is_some() && ask(&mut third, SMALL).is_some());
        drop(held);
        assert!(ask(&mut second, 16 * MIB).is_some() && !budget.is_short());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_claim_is_served_within_the_budget(shifts in prop::collection::vec(13..=24u32, 1..80)) {
            let budget = budget();
            let mut waiting: Vec<_> = shifts.iter().map(|shift| (Claim::new(budget.clone()), 1 << shift)).collect();
            let mut held = std::collections::VecDeque::new();
            while !waiting.is_empty() {
                waiting.retain_mut(|(claim, bytes)| ask(claim, *bytes).map(|lease| held.push_back(lease)).is_none());
                prop_assert!(held.iter().map(Lease::bytes).sum::<usize>() <= 28 * MIB);
                prop_assert!(held.pop_front().is_some(), "claims wait although nothing is held");
            }
            held.clear();
            prop_assert_eq!((budget.used(), budget.is_short()), (0, false));
        }
    }
}
