//! The naming settings: prefixes and namespaces.

use std::sync::Arc;

use super::{BadName, ClientTopic, ClusterTopic};

pub(crate) const DEFAULT_NAMESPACE: &str = "default";

/// Kafka's own topics, which are listed under their own names and cannot be read or written.
const INTERNAL: [&str; 4] =
    ["__consumer_offsets", "__transaction_state", "__share_group_state", "__cluster_metadata"];

/// A named prefix of the short name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Namespace {
    pub name: Arc<str>,
    pub prefix: String,
}

/// A *short name* is a client's name less `snc.<instance>.`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Naming {
    /// `snc.<instance>.`, or nothing.
    pub client_prefix: String,
    pub topic_prefix: String,
    pub group_prefix: String,
    /// The names, or starts of names and `*`, that clients use without `client_prefix`.
    pub unprefixed: Vec<String>,
    /// The bridge's own topic, which clients never see.
    pub state_topic: String,
    pub namespaces: Vec<Namespace>,
}

impl Naming {
    /// The short form of a name that an operator wrote with or without `snc.<instance>.`.
    pub fn shorten<'a>(&self, name: &'a str) -> &'a str {
        name.strip_prefix(&self.client_prefix).unwrap_or(name)
    }

    pub fn client_name(&self, short: &str) -> Result<ClientTopic, BadName> {
        if short.is_empty() {
            return Err(BadName::Empty);
        }
        ClientTopic::new(self.lengthen(short))
    }

    /// What clients call a short name.
    pub fn lengthen(&self, short: &str) -> String {
        format!("{}{short}", if self.is_unprefixed(short) { "" } else { &self.client_prefix })
    }

    /// The way back. Nothing for a name that clients cannot use.
    pub fn short_of<'a>(&self, client: &'a str) -> Option<&'a str> {
        if self.is_unprefixed(client) {
            return Some(client);
        }
        client.strip_prefix(&self.client_prefix).filter(|short| !self.is_unprefixed(short))
    }

    fn is_unprefixed(&self, name: &str) -> bool {
        self.unprefixed.iter().any(|pattern| {
            pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start))
        })
    }

    /// The first cluster's topic behind a short name that is no alias.
    pub fn plain_topic(&self, short: &str) -> Result<ClusterTopic, BadName> {
        ClusterTopic::new(format!("{}{short}", self.topic_prefix))
    }

    pub fn namespace(&self, short: &str) -> Arc<str> {
        let matching = self.namespaces.iter().filter(|space| short.starts_with(&space.prefix));
        let longest = matching.max_by_key(|space| space.prefix.len());
        longest.map_or_else(|| DEFAULT_NAMESPACE.into(), |space| space.name.clone())
    }

    pub fn is_internal(name: &str) -> bool {
        INTERNAL.contains(&name)
    }

    /// Whether neither a prefix nor an alias may lead to this topic.
    pub fn is_reserved(&self, name: &str) -> bool {
        Self::is_internal(name) || name == self.state_topic
    }
}
