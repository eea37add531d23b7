//! Passes a session's events on to the metrics, the logs and the control plane.

use std::net::SocketAddr;
use std::time::Instant;

use super::client::ClientHalf;
use crate::metrics;
use crate::proxy::client_log::ClientInfo;
use crate::proxy::registration::Registration;
use crate::proxy::usage::Description;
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

/// Tells the registry who the client is, if that has changed.
pub(super) fn describe(session: &Session, registration: &Registration, client: &mut ClientHalf) {
    let mark = session.description_mark();
    if std::mem::replace(&mut client.described_as, mark) == mark {
        return;
    }
    let (id, software) = (session.client_id(), session.software());
    registration.usage().describe(Description {
        names: session.identity().0.clone(),
        client_id: id[..id.floor_char_boundary(255)].into(),
        software: software
            .map(|own| format!("{} {}", own.name, own.version).trim().into())
            .unwrap_or_default(),
        peer: client.peer,
        range: registration.range(),
        encrypted: client.credentials.is_encrypted,
        has_certificate: client.credentials.has_certificate(),
        topics: session.topics(),
    });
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
                registration.usage().count(direction, bytes);
                let cluster = session.cluster_code(cluster);
                // Names that a client makes up must not use up the series of real topics.
                let name = if topic.exists() { &topic.client } else { metrics::OTHER };
                proxy.metrics.records([cluster, name, &topic.namespace], direction, bytes, records);
            }
            Event::Replied { api, took } => proxy.metrics.answered(api, took),
            Event::Throttled { direction, time } => {
                registration.usage().throttled(time);
                proxy.metrics.throttled(direction, time)
            }
            Event::Hint(hint) => proxy.hints.add(session.route().cluster, hint),
            Event::Refused { api, subject, refusal } => {
                proxy.metrics.refused(refusal.reason(), 1);
                proxy.log.refused(client, api, &subject, &refusal, now);
            }
            Event::Admin { api, topic, changes, error_code } => {
                let cluster = session.cluster_code(session.route().cluster);
                proxy.log.topic_changed(client, api, [cluster, &topic.client, &changes], error_code)
            }
            Event::Login { user, accepted } => {
                proxy.metrics.login("passthrough", accepted);
                let cause = "the broker refused a client's SASL login; check the client's user and password";
                match accepted {
                    true => proxy.log.logged_in(client, &user, "passthrough"),
                    false => {
                        proxy.metrics.refused("sasl", 1);
                        proxy.log.login_refused(client, &user, cause, now)
                    }
                }
            }
        }
    }
    session.reuse(events);
}
