//! The offset that stands for the end of a log, or a time in it, while its cluster does not answer.
//!
//! Java resolves all positions together, so an error for one twin would stall the others. A low
//! offset would replay the log, and sarama resets a committed offset that lies above the latest. A
//! placeholder lies above every real offset, and is never committed. Once the cluster is back, a
//! Fetch at it gets OFFSET_OUT_OF_RANGE, and the client's reset gets the offset that it stood for.

use crate::failover::{Activation, DELIVERY_TIME};

const MARK: i64 = 1 << 62;
const TIME_BITS: u32 = 36;
const SWITCHES: u64 = 1 << 24;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Placeholder {
    /// Seconds since 1970.
    time: u64,
    /// For the end of a log: one more than the number of the latest switch. Otherwise zero.
    switch: u64,
}

impl Placeholder {
    pub fn for_end(activation: Activation, now: u64) -> Self {
        let time = now.saturating_sub(DELIVERY_TIME);
        Self { switch: activation.number % SWITCHES + 1, ..Self::for_time(time as i64 * 1000) }
    }

    pub fn for_time(millis: i64) -> Self {
        Self { time: (millis.max(0) as u64 / 1000).min((1 << TIME_BITS) - 1), switch: 0 }
    }

    /// Nothing for a real offset.
    pub fn of(offset: i64) -> Option<Self> {
        let bits = offset.checked_sub(MARK).filter(|bits| *bits >= 0)? as u64;
        Some(Self { time: bits % (1 << TIME_BITS), switch: bits >> TIME_BITS })
    }

    pub fn offset(self) -> i64 {
        MARK | (self.switch << TIME_BITS | self.time) as i64
    }

    /// The time, in milliseconds, whose offset it stands for. Nothing if it stands for the log's
    /// end as it is now, since no producer has been sent to that cluster meanwhile.
    pub fn time_to_find(self, cluster: usize, activation: Activation) -> Option<i64> {
        let was_standby =
            self.switch == activation.number % SWITCHES + 1 && activation.cluster != cluster;
        (!was_standby).then_some(self.time as i64 * 1000)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stands_for_the_end_until_producers_have_been_sent_there() {
        let on_second = Activation::default().moved_to(1, false);
        let offset = Placeholder::for_end(on_second, 1_800_000_300).offset();
        let find = |activation| Placeholder::of(offset).unwrap().time_to_find(0, activation);
        assert_eq!(find(on_second), None);
        assert_eq!(find(on_second.moved_to(0, false)), Some(1_800_000_000_000));
        assert_eq!(find(on_second.moved_to(0, false).moved_to(1, false)), Some(1_800_000_000_000));
        assert_eq!([i64::MIN, -1, 1 << 61].map(Placeholder::of), [None; 3]);
    }
}
