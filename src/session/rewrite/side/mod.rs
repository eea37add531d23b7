//! Reads of partitions that the connection's broker does not hold: a far twin on the unified range,
//! or an old segment of a name that has moved.

pub(super) mod fetch;
pub(super) mod offsets;

use std::sync::Arc;

use super::context::Context;
use crate::session::side::SideLookup;
use crate::topics::Topic;
use crate::unified::Twin;

pub(super) fn want(cx: &mut Context, add: impl FnOnce(&mut SideLookup)) {
    let (client, connection) = (super::starts::client_key(cx), cx.state.connection.0);
    cx.want(|lookup| {
        add(lookup.side.get_or_insert_with(|| SideLookup {
            client,
            connection,
            ..Default::default()
        }))
    });
}

/// The topic on a twin's cluster.
fn topic_of(cx: &Context, near: &Arc<Topic>, twin: Twin) -> Option<Arc<Topic>> {
    match twin.cluster == cx.view.cluster {
        true => Some(near.clone()),
        false => cx.view.other_cluster()?.directory.by_pair_name(&near.pair_name),
    }
}
