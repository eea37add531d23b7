//! Modelled clients. Where real clients differ, each does what is hardest on the bridge.

mod connection;
mod consumer;
mod producer;

use std::rc::Rc;

pub(super) use consumer::ConsumerControls;

use super::scenario::{PARTITIONS, READ, WRITTEN};
use super::world::World;

/// Gives their number.
pub(super) fn start_consumers(world: &Rc<World>) -> usize {
    let ranges = world.scenario.consumer_ranges();
    ranges.iter().for_each(|range| drop(world.spawn(consumer::run(world.clone(), *range))));
    ranges.len()
}

pub(super) fn start_producers(world: &Rc<World>) {
    for alias in [READ, WRITTEN] {
        let partitions = if world.scenario.is_unified { 2 * PARTITIONS } else { PARTITIONS };
        world.spawn(producer::run(world.clone(), alias, world.random(partitions) as i32));
    }
}
