//! The port ranges.

use std::fmt;

use super::address::Bracketed;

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

/// The bridge as clients address it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Endpoints {
    pub advertised_host: String,
    /// Those that are on, in the order of [`Range::ALL`].
    pub ranges: Vec<PortRange>,
}

impl Endpoints {
    pub fn all(&self) -> impl Iterator<Item = Range> + use<> {
        Range::ALL.into_iter().take(self.ranges.len())
    }

    pub fn unified(&self) -> Option<PortRange> {
        self.ranges.get(Range::Unified as usize).copied()
    }

    /// Only for a range that is on.
    pub fn ports(&self, range: Range) -> PortRange {
        self.ranges[range as usize]
    }

    /// How many brokers fit: a broker has the same slot in every range.
    pub fn slots(&self) -> u16 {
        self.ranges.iter().map(|range| range.slots()).fold(u16::MAX, u16::min)
    }

    /// The first four ports, as Hermes clients list them.
    pub fn bootstrap(&self, range: Range) -> String {
        let host = Bracketed(&self.advertised_host);
        let ports = self.ports(range).ports().take(4);
        ports.map(|port| format!("{host}:{port}")).collect::<Vec<_>>().join(",")
    }
}
