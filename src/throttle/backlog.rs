//! The Produce requests that queue behind a quota, while their client's time-out runs.
//!
//! If a client has more in flight than its share of the rate pays for within that time-out, no
//! schedule can keep both. So just before, the whole backlog is sent back to be retried.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// What the buffers between a client and the bridge are taken to hold at most. Linux allows 4 MiB
/// for sending, and gives a reader that is this slow less for receiving.
const BUFFERS: u64 = 12 << 20;
const MARK_EVERY: u64 = BUFFERS / 64;
/// A client that is silent for this long has all its batches back. It retries after about 100 ms.
const QUIET: Duration = Duration::from_millis(50);
/// Retries to many partitions may leave no such silence.
const LONGEST_RETURN: Duration = Duration::from_secs(3);

/// A request that comes this soon after the last was taken may have been waiting for its answer.
const PROMPT: Duration = Duration::from_secs(5);

/// How much had been taken from the client by a certain time.
#[derive(Clone, Copy, Default)]
struct Taken {
    bytes: u64,
    requests: u64,
}

#[derive(Default)]
pub(super) struct Backlog {
    /// How many requests the client's time-out can be running for at once, if that is known.
    pub depth: Option<u64>,
    /// Whether it makes its next request as soon as it has written the last, and starts that one's
    /// time-out even if it may not send it yet.
    works_ahead: bool,
    taken: Taken,
    /// No waiting request is older than the first of these.
    marks: VecDeque<(Instant, Taken)>,
    empty_since: Option<Instant>,
    /// The last request was written no earlier than this.
    written_since: Option<Instant>,
    returning_since: Option<Instant>,
}

impl Backlog {
    pub fn new(depth: Option<u64>, works_ahead: bool) -> Self {
        Self { depth, works_ahead, ..Self::default() }
    }

    pub fn is_returning(&self) -> bool {
        self.returning_since.is_some()
    }

    /// The client has sent nothing more.
    pub fn ran_empty(&mut self, now: Instant) {
        self.written_since = self.written_since.max(self.marks.front().map(|(at, _)| *at));
        self.marks.clear();
        self.empty_since.get_or_insert(now);
    }

    pub fn take(&mut self, len: usize, now: Instant) {
        let (bytes, requests) = (self.taken.bytes + len as u64, self.taken.requests + 1);
        self.taken = Taken { bytes, requests };
        if self.is_returning() {
            // What comes after the return is made anew.
            self.written_since = Some(now);
        }
        let is_due = |last: &Taken| self.depth.is_some() || last.bytes + MARK_EVERY <= bytes;
        if self.marks.back().is_some_and(|(_, last)| is_due(last)) {
            self.marks.push_back((now, self.taken));
        }
        let is_cleared = |then: &Taken| {
            then.bytes + BUFFERS <= bytes
                || self.depth.is_some_and(|depth| then.requests + depth <= requests + 1)
        };
        while self.marks.get(1).is_some_and(|(_, then)| is_cleared(then)) {
            self.marks.pop_front();
        }
    }

    /// Until when the Produce that is next stays unread. Nothing if it is to pass or to go back.
    pub fn hold(
        &mut self,
        paused_until: Option<Instant>,
        longest: Duration,
        now: Instant,
    ) -> Option<Instant> {
        let silence = self.empty_since.take().map(|since| now.duration_since(since));
        let was_quiet = silence.is_some_and(|silence| silence >= QUIET);
        self.returning_since.take_if(|since| was_quiet || now >= *since + LONGEST_RETURN);
        if self.marks.is_empty() {
            let may_have_waited =
                self.works_ahead && silence.is_some_and(|silence| silence < PROMPT);
            let made = self.written_since.replace(now).filter(|_| may_have_waited);
            self.marks.push_back((made.unwrap_or(now), self.taken));
        }
        let until = paused_until.filter(|_| !self.is_returning())?;
        let left = longest.saturating_sub(now.duration_since(self.marks[0].0));
        if left.is_zero() {
            self.returning_since = Some(now);
            return None;
        }
        Some(now + left.min(until - now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONGEST: Duration = Duration::from_secs(45);
    const REQUEST: usize = 1 << 20;

    /// When a backlog of 1 MiB requests is first sent back, within an hour.
    fn first_return(pause: u64, runs_empty: bool, depth: Option<u64>) -> Option<u64> {
        let (mut backlog, start) = (Backlog::new(depth, depth.is_none()), Instant::now());
        let (mut now, mut paused_until) = (start, start);
        while now < start + Duration::from_secs(3600) {
            match backlog.hold(Some(paused_until).filter(|until| *until > now), LONGEST, now) {
                Some(until) => now = until,
                None if backlog.is_returning() => return Some((now - start).as_secs()),
                None => {
                    backlog.take(REQUEST, now);
                    paused_until = now + Duration::from_secs(pause);
                    if runs_empty {
                        backlog.ran_empty(now);
                    }
                }
            }
        }
        None
    }

    #[test]
    fn only_a_backlog_that_may_be_too_old_is_sent_back() {
        assert_eq!(first_return(25, false, None), Some(45));
        assert_eq!(first_return(3, false, None), None, "the buffers turn over in time");
        assert_eq!(first_return(44, true, Some(5)), None, "nothing else is in flight");
        assert_eq!([22, 30].map(|pause| first_return(pause, true, None)), [None, Some(45)]);
        assert_eq!(first_return(100, true, None), Some(45));
        assert_eq!([9, 10].map(|pause| first_return(pause, false, Some(5))), [None, Some(45)]);
        assert_eq!([45, 46].map(|pause| first_return(pause, false, Some(1))), [None, Some(45)]);
    }

    #[test]
    fn requests_go_back_until_the_client_is_quiet_or_time_is_up() {
        let start = Instant::now();
        let (at, paused) = (|ms| start + Duration::from_millis(ms), Some(start + 9 * LONGEST));
        for (gap, expected) in [(10, 3000), (60, 60)] {
            let mut backlog = Backlog::default();
            assert_eq!(backlog.hold(paused, LONGEST, start), Some(at(45_000)));
            let held = (0..).step_by(gap).find(|ms| {
                let is_held = backlog.hold(paused, LONGEST, at(45_000 + ms)).is_some();
                backlog.take(REQUEST, at(45_000 + ms));
                backlog.ran_empty(at(45_000 + ms));
                is_held
            });
            assert_eq!(held, Some(expected));
        }
    }
}
