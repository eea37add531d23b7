//! Modelled clients. Where real clients differ, each does what is hardest on the bridge.

mod connection;
mod consumer;
mod producer;

use std::rc::Rc;

pub(super) use consumer::ConsumerControls;

use super::scenario::{PARTITIONS, READ, WRITTEN};
use super::world::World;
use crate::routing::Range;

/// Gives their number.
pub(super) fn start_consumers(world: &Rc<World>) -> usize {
    let ranges = &[Range::Consumer1, Range::Consumer2][..world.scenario.clusters];
    ranges.iter().for_each(|range| drop(world.spawn(consumer::run(world.clone(), *range))));
    ranges.len()
}

pub(super) fn start_producers(world: &Rc<World>) {
    for alias in [READ, WRITTEN] {
        world.spawn(producer::run(world.clone(), alias, world.random(PARTITIONS) as i32));
    }
}
