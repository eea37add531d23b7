//! The port ranges.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Range {
    Producer,
    Consumer1,
    Consumer2,
    /// Both clusters of a pair as one. It is off by default.
    Unified,
}

impl Range {
    pub const HERMES: [Self; 3] = [Self::Producer, Self::Consumer1, Self::Consumer2];
    pub const ALL: [Self; 4] = [Self::Producer, Self::Consumer1, Self::Consumer2, Self::Unified];

    /// As in the config and in metric labels.
    pub fn name(self) -> &'static str {
        ["producer", "consumer1", "consumer2", "unified"][self as usize]
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Both ends are included. A *slot* is a port's distance from `first`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct PortRange {
    pub first: u16,
    pub last: u16,
}

impl PortRange {
    pub fn slots(self) -> u16 {
        self.last - self.first + 1
    }

    pub fn ports(self) -> std::ops::RangeInclusive<u16> {
        self.first..=self.last
    }
}

impl fmt::Display for PortRange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.first, self.last)
    }
}
