//! Brokers as clients see them: at the bridge's ports.

use kafka_protocol::messages::BrokerId;
use kafka_protocol::protocol::StrBytes;

use super::context::Context;
use crate::routing::Broker;

const NO_NODE: i32 = -1;

/// Replaces a broker's id and address. False, and a placeholder, if it has no port.
pub(super) fn readdress(
    cx: &mut Context,
    node: &mut BrokerId,
    host: &mut StrBytes,
    port: &mut i32,
) -> bool {
    let (view, endpoints) = (cx.latest.cluster(), &cx.latest.routing.endpoints);
    let broker = Broker::from_wire(node.0, host, *port);
    if let Some(broker) = broker.filter(|broker| view.broker(broker.id) != Some(broker)) {
        cx.want(|lookup| lookup.brokers.push(broker));
    }
    let slot = view.ports.slot(node.0);
    (*node, *host, *port) = match slot {
        Some(slot) => {
            let address = endpoints.address(cx.view.range, slot, cx.state.came_by_name);
            (cx.latest.shown_node(*node), address.host.into(), address.port.into())
        }
        None => (NO_NODE.into(), StrBytes::default(), -1),
    };
    slot.is_some()
}

/// Maps the addresses that come with leader hints.
macro_rules! readdress_hints {
    ($cx:ident, $endpoints:expr) => {
        $endpoints.retain_mut(|node| {
            super::nodes::readdress($cx, &mut node.node_id, &mut node.host, &mut node.port)
        })
    };
}
pub(super) use readdress_hints;
