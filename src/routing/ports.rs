//! Which broker has which port.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// One cluster's slots by broker id. Of two maps, the greater is the newer.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct PortMap {
    version: u64,
    slots: BTreeMap<i32, u16>,
}

impl PortMap {
    pub fn slot(&self, broker: i32) -> Option<u16> {
        self.slots.get(&broker).copied()
    }

    pub fn broker(&self, slot: u16) -> Option<i32> {
        self.slots.iter().find(|(_, taken)| **taken == slot).map(|(broker, _)| *broker)
    }

    /// Gives a slot below `len` to each live broker that has none, as far as they go.
    ///
    /// A broker's first choice is its id modulo `len`, so that bridges that share no state agree
    /// unless ids collide. An absent broker keeps its slot until no other is left.
    pub fn assign(&self, live: &[i32], pins: &BTreeMap<i32, u16>, len: u16) -> Self {
        let mut next = self.clone();
        let pinned = |slot: &u16| pins.values().any(|pin| pin == slot);
        next.slots.retain(|_, slot| *slot < len && !pinned(slot));
        next.slots.extend(pins);

        let mut waiting: Vec<i32> = live.to_vec();
        waiting.sort_unstable();
        // First choices go first, so that a collision displaces no other broker.
        for choices in [1, len] {
            for &broker in &waiting {
                let first = broker.rem_euclid(len.into()) as u16;
                let mut candidates = (first..len).chain(0..first).take(choices.into());
                if next.slot(broker).is_none()
                    && let Some(free) = candidates.find(|slot| next.broker(*slot).is_none())
                {
                    next.slots.insert(broker, free);
                }
            }
        }
        for &broker in &waiting {
            let absent = next.slots.keys().find(|id| !live.contains(id) && !pins.contains_key(id));
            if next.slot(broker).is_none()
                && let Some(slot) = absent.copied().and_then(|id| next.slots.remove(&id))
            {
                next.slots.insert(broker, slot);
            }
        }
        next.version += u64::from(next.slots != self.slots);
        next
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn any_ids_fit_and_a_pin_wins() {
        let ids = [1, 2, 52, 1001, 70000];
        let map = PortMap::default().assign(&ids, &BTreeMap::new(), 51);
        assert_eq!(ids.map(|id| map.slot(id).unwrap()), [1, 2, 3, 32, 28]);

        let pinned = map.assign(&ids, &BTreeMap::from([(70000, 1)]), 51);
        assert_eq!(ids.map(|id| pinned.slot(id).unwrap()), [4, 2, 3, 32, 1]);
        assert!(pinned > map);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn slots_are_unique_and_live_brokers_keep_theirs(
            len in 1u16..8,
            history in prop::collection::vec(prop::collection::btree_set(0..20i32, 0..9), 1..12),
        ) {
            let mut map = PortMap::default();
            for live in history {
                let live: Vec<i32> = live.into_iter().collect();
                let next = map.assign(&live, &BTreeMap::new(), len);
                let served = live.iter().filter(|id| next.slot(**id).is_some()).count();
                prop_assert_eq!(served, live.len().min(len.into()));
                for &id in &live {
                    prop_assert!(map.slot(id).is_none() || map.slot(id) == next.slot(id));
                    if let Some(slot) = next.slot(id) {
                        prop_assert!(slot < len && next.broker(slot) == Some(id));
                    }
                }
                prop_assert_eq!(&next.assign(&live, &BTreeMap::new(), len), &next);
                map = next;
            }
        }
    }
}
