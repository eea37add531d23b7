//! What the broker's fetch session (KIP-227) for this connection holds.
//!
//! An incremental Fetch names only what has changed, and the broker would go on serving the rest after
//! a name or a right has changed. So each one is checked as if it named all of the session's topics.
//! If any part cannot pass as it is, the client is told that the session is gone, and sends a full
//! Fetch. A session is good only on the connection that opened it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kafka_protocol::messages::{FetchRequest, FetchResponse};

use crate::kafka::MAX_REQUEST_ELEMENTS;
use crate::topics::{ClientTopic, Topic};

/// About what a topic takes here, and a partition.
const MEMORY: [usize; 2] = [256, 12];

pub(super) struct FetchSession {
    /// Zero until the broker has given one.
    pub id: i32,
    opening_request: i32,
    topics: BTreeMap<ClientTopic, (Arc<Topic>, BTreeSet<i32>)>,
    partitions: usize,
}

impl FetchSession {
    pub fn opened_by(correlation_id: i32) -> Box<Self> {
        Self { id: 0, opening_request: correlation_id, topics: BTreeMap::new(), partitions: 0 }
            .into()
    }

    pub fn topics(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.topics.values().map(|(topic, _)| topic)
    }

    /// Whether it would be no larger than a full Fetch may be.
    pub fn has_room_for(&self, request: &FetchRequest) -> bool {
        let named = request.topics.iter().map(|entry| 1 + entry.partitions.len());
        self.topics.len() + self.partitions + named.sum::<usize>() <= 2 * MAX_REQUEST_ELEMENTS
    }

    /// `added` and `forgotten` are the topics of the request's two lists.
    pub fn apply(
        &mut self,
        request: &FetchRequest,
        added: &[Arc<Topic>],
        forgotten: &[Arc<Topic>],
    ) {
        for (entry, topic) in request.topics.iter().zip(added) {
            let (_, own) = self
                .topics
                .entry(topic.client.clone())
                .or_insert_with(|| (topic.clone(), BTreeSet::new()));
            self.partitions +=
                entry.partitions.iter().filter(|asked| own.insert(asked.partition)).count();
        }
        for (entry, topic) in request.forgotten_topics_data.iter().zip(forgotten) {
            let Some((_, own)) = self.topics.get_mut(&topic.client) else { continue };
            self.partitions -=
                entry.partitions.iter().filter(|partition| own.remove(partition)).count();
            if own.is_empty() {
                self.topics.remove(&topic.client);
            }
        }
    }

    /// False if the broker has no such session.
    pub fn note_answer(&mut self, correlation_id: i32, response: &FetchResponse) -> bool {
        if self.id == 0 && correlation_id == self.opening_request {
            self.id = response.session_id;
        }
        response.error_code == 0 && self.id != 0 && self.id == response.session_id
    }

    pub fn held(&self) -> usize {
        self.topics.len() * MEMORY[0] + self.partitions * MEMORY[1]
    }
}
