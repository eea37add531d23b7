//! Passes a session's events on to the metrics, the logs and the control plane.

use std::net::SocketAddr;
use std::time::Instant;

use crate::metrics;
use crate::proxy::client_log::ClientInfo;
use crate::proxy::registration::Registration;
use crate::session::{Event, Session};

pub(super) fn client_info<'a>(
    session: &'a Session,
    registration: &Registration,
    peer: SocketAddr,
) -> ClientInfo<'a> {
    ClientInfo {
        peer,
        range: registration.entrance(),
        identity: session.identity(),
        client_id: session.client_id(),
    }
}

pub(super) fn events(
    session: &mut Session,
    registration: &Registration,
    peer: SocketAddr,

    now: Instant,
) {
    let (proxy, mut events) = (&*registration.proxy, session.take_events());
    let client = client_info(session, registration, peer);
    for event in events.drain(..) {
        match event {
            Event::Traffic { cluster, topic, direction, bytes, records } => {
                let cluster = session.cluster_code(cluster);
                // Names that a client makes up must not use up the series of real topics.
                let name = if topic.exists() { &topic.client } else { metrics::OTHER };
                proxy.metrics.records([cluster, name, &topic.namespace], direction, bytes, records);
            }
            Event::Replied { api, took } => proxy.metrics.answered(api, took),
            Event::Throttled { direction, time } => proxy.metrics.throttled(direction, time),
            Event::Hint(hint) => proxy.hints.add(session.route().cluster, hint),
            Event::Refused { api, subject, refusal } => {
                proxy.metrics.refused(refusal.reason(), 1);
                proxy.log.refused(client, api, &subject, &refusal, now);
            }
            Event::Admin { api, topic, error_code } => {
                let cluster = session.cluster_code(session.route().cluster);
                proxy.log.topic_changed(client, api, [cluster, &topic.client], error_code)
            }
            Event::Login { user, accepted } => {
                proxy.metrics.login("passthrough", accepted);
                let cause = "the broker refused a client's SASL login; check the client's user and password";
                match accepted {
                    true => proxy.log.logged_in(client, &user, "passthrough"),
                    false => proxy.log.login_refused(client, &user, cause, now),
                }
            }
        }
    }
    session.reuse(events);
}
