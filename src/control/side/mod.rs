//! Does over the bridge's own connections what a connection's broker cannot do for it.

pub(super) mod offsets;
mod reads;

use std::sync::Arc;

use arc_swap::ArcSwapOption;
pub(super) use reads::watch;

use super::shared::Control;
use crate::client::partitions::Layout;
use crate::topics::{ClusterTopic, Topic};
pub(super) use reads::fetch;

/// By cluster: where the watched partitions are.
pub(super) type Layouts = [ArcSwapOption<Layout>; 2];

pub(super) fn topic_on(
    control: &Control,
    cluster: usize,
    pair_name: &ClusterTopic,
) -> Option<Arc<Topic>> {
    control.routing().clusters[cluster].directory.by_pair_name(pair_name)
}

pub(super) fn is_answering(control: &Control, cluster: usize) -> bool {
    control.state().clusters[cluster].is_answering()
}
