//! Passes a session's events on to the metrics, the logs and the control plane.

use std::time::Instant;

use super::Relay;
use crate::proxy::journal::Who;
use crate::session::Event;

impl Relay {
    pub(super) fn who(&self) -> Who<'_> {
        let (identity, client_id) = (self.session.identity(), self.session.client_id());
        Who { peer: self.peer, range: self.seat.range, identity, client_id }
    }

    pub(super) fn report(&mut self, now: Instant) {
        let (hub, cluster) = (&*self.seat.hub, self.session.route().cluster);
        // These name the client, whom the session cannot be asked for while it is being drained.
        let mut personal = Vec::new();
        self.session.take_events(|event| {
            match event {
                Event::Traffic { topic, direction, bytes, records } => {
                    // Names that a client makes up must not use up the series of real topics.
                    let name = if topic.exists() { &topic.client } else { crate::metrics::OTHER };
                    hub.metrics.records(
                        [&self.cluster_code, name, &topic.namespace],
                        direction,
                        bytes,
                        records,
                    );
                }
                Event::Replied { api, took } => hub.metrics.answered(api.key as i16, took),
                Event::Throttled { direction, time } => hub.metrics.throttled(direction, time),

                Event::Hint(hint) => hub.hints.add(cluster, hint),
                Event::Refused { .. } | Event::Admin { .. } | Event::Login { .. } => {
                    personal.push(event)
                }
            }
        });
        for event in personal {
            match event {
                Event::Refused { api, subject, refusal } => {
                    hub.metrics.refused(refusal.reason(), 1);
                    hub.journal.refused(self.who(), api, &subject, &refusal, now);
                }
                Event::Admin { api, topic, error_code } => {
                    hub.journal.topic_changed(
                        self.who(),
                        api,
                        [&self.cluster_code, &topic.client],
                        error_code,
                    );
                }
                Event::Login { user, accepted } => {
                    hub.journal.login(self.who(), &user, accepted, now)
                }
                _ => {}
            }
        }
    }
}
