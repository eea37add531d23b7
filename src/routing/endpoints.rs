//! The bridge as clients address it: by port, or by name on one port.

use super::address::BrokerAddr;
use super::range::{PortRange, Range};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Endpoints {
    pub advertised_host: String,
    /// Those that are on, in the order of [`Range::ALL`].
    pub ranges: Vec<PortRange>,
    /// Each range's first port as clients dial it, if that is not the one that is bound.
    pub advertised_ports: [Option<u16>; Range::ALL.len()],
    pub sni: Option<Sni>,
}

/// One TLS port for every range. `producer.<domain>` leads to any broker of that range, and
/// `producer-3.<domain>` to the one in slot 3.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Sni {
    /// In lower case.
    pub domain: String,
    pub port: u16,
    pub advertised_port: u16,
    /// If true, the ranges' own ports stay closed.
    pub is_only: bool,
}

impl Sni {
    /// No broker ever has it.
    const ANY_SLOT: u16 = u16::MAX;

    pub fn address(&self, range: Range, slot: Option<u16>) -> BrokerAddr {
        let slot = slot.map_or(String::new(), |slot| format!("-{slot}"));
        BrokerAddr { host: format!("{range}{slot}.{}", self.domain), port: self.advertised_port }
    }
}

impl Endpoints {
    pub fn all(&self) -> impl Iterator<Item = Range> + use<> {
        Range::ALL.into_iter().take(self.ranges.len())
    }

    pub fn binds_ranges(&self) -> bool {
        self.sni.as_ref().is_none_or(|sni| !sni.is_only)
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

    /// A client is sent on in the way that it came.
    pub fn address(&self, range: Range, slot: u16, came_by_name: bool) -> BrokerAddr {
        if let Some(sni) = self.sni.as_ref().filter(|_| came_by_name) {
            return sni.address(range, Some(slot));
        }
        let first = self.advertised_ports[range as usize].unwrap_or(self.ports(range).first);
        BrokerAddr { host: self.advertised_host.clone(), port: first + slot }
    }

    /// The range and the slot that a server name stands for.
    pub fn find(&self, server_name: &str) -> Option<(Range, u16)> {
        let name = server_name.trim_end_matches('.').to_ascii_lowercase();
        let label = name.strip_suffix(&self.sni.as_ref()?.domain)?.strip_suffix('.')?;
        let (range, slot) = match label.split_once('-') {
            Some((range, slot)) => (range, slot.parse().ok().filter(|slot| *slot < self.slots())?),
            None => (label, Sni::ANY_SLOT),
        };
        Some((self.all().find(|own| own.name() == range)?, slot))
    }

    /// The first four ports, as Hermes clients list them, or the range's name if they are closed.
    pub fn bootstrap_addresses(&self, range: Range) -> Vec<BrokerAddr> {
        match self.sni.as_ref().filter(|sni| sni.is_only) {
            Some(sni) => vec![sni.address(range, None)],
            None => (0..self.ports(range).slots().min(4))
                .map(|slot| self.address(range, slot, false))
                .collect(),
        }
    }

    pub fn bootstrap(&self, range: Range) -> String {
        Vec::from_iter(self.bootstrap_addresses(range).iter().map(ToString::to_string)).join(",")
    }
}
