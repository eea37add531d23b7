//! What the members on a connection subscribe to, under the newer group protocols.
//!
//! A broker matches a regex against its own names, and no regex can be rewritten for aliases. So
//! the bridge matches it, and subscribes the member by name. Members say what they want only once,
//! so the bridge remembers it and subscribes them anew when topics, aliases or rights change.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Arc;

use regex::bytes::{Regex, RegexBuilder};

use crate::policy::Right;
use crate::topics::{ClientTopic, ClusterTopic, Topic};
use crate::view::RangeView;

/// Clients give each member a connection of its own.
const MAX_MEMBERS: usize = 16;
/// For one member's names, and for what a connection keeps of its other members.
pub(super) const MAX_NAME_BYTES: usize = 1 << 20;
pub(super) const MAX_REGEX_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Subscriptions(VecDeque<Member>);

#[derive(Default)]
pub(super) struct Member {
    /// Of the group and member ids.
    key: u64,
    pub names: Vec<ClientTopic>,
    pub regex: Option<Regex>,
    /// Whether the member has said what it wants on this connection.
    pub is_known: bool,
    sent: Vec<ClusterTopic>,
    /// Whether the broker may not have taken `sent`.
    in_doubt: bool,
}

impl Subscriptions {
    /// The member, and whether this is the first that the connection hears of it.
    /// Others may be forgotten to make room, and are then asked to repeat themselves.
    pub fn member(&mut self, group: &str, id: &str) -> (&mut Member, bool) {
        let known = self.remove(group, id);
        while self.0.len() >= MAX_MEMBERS || self.held() > MAX_NAME_BYTES {
            self.0.pop_back();
        }
        let is_new = known.is_none();
        self.0.push_front(known.unwrap_or(Member { key: key(group, id), ..Member::default() }));
        (&mut self.0[0], is_new)
    }

    pub fn remove(&mut self, group: &str, id: &str) -> Option<Member> {
        let key = key(group, id);
        self.0.remove(self.0.iter().position(|member| member.key == key)?)
    }

    /// After a heartbeat that the broker has refused, whose retry need not repeat any field.
    pub fn doubt(&mut self) {
        self.0.iter_mut().for_each(|member| member.in_doubt = true);
    }

    pub fn held(&self) -> usize {
        let held = |member: &Member| {
            let regex = member.regex.as_ref().map_or(0, |_| MAX_REGEX_BYTES);
            size_of_names(&member.names) + size_of_names(&member.sent) + regex
        };
        self.0.iter().map(held).sum()
    }
}

impl Member {
    pub fn topics(&self, view: &RangeView) -> Vec<Arc<Topic>> {
        let directory = &view.cluster().directory;
        let named = self.names.iter().filter_map(|name| directory.by_client_name(name).ok()?);
        let matching = self.regex.iter().flat_map(|regex| {
            directory.visible().filter(|topic| regex.is_match(topic.client.as_bytes())).cloned()
        });
        let readable = named.chain(matching).filter(|t| view.check_topic(t, Right::Read).is_ok());
        let mut topics: Vec<_> = readable.collect();
        topics.sort_unstable_by(|a, b| a.cluster.cmp(&b.cluster));
        topics.dedup();
        topics
    }

    /// The topics to subscribe to, if they have changed or `again` is set.
    pub fn renew(&mut self, topics: &[Arc<Topic>], again: bool) -> Option<&[ClusterTopic]> {
        let wanted = topics.iter().map(|topic| topic.cluster.clone()).collect();
        let changed = std::mem::replace(&mut self.sent, wanted) != self.sent;
        let in_doubt = std::mem::take(&mut self.in_doubt);
        (self.is_known && (changed || again || in_doubt)).then_some(&self.sent)
    }
}

fn key(group: &str, id: &str) -> u64 {
    let hash = xxhash_rust::xxh3::xxh3_64_with_seed;
    hash(id.as_bytes(), hash(group.as_bytes(), 0))
}

pub(super) fn size_of_names(names: &[impl Deref<Target = str>]) -> usize {
    names.iter().map(|name| name.len() + 64).sum()
}

/// Matches whole names, as a broker does. Nothing if it is no regex, or too large a one.
pub(super) fn compile(pattern: &str) -> Option<Regex> {
    let build = |text: &str| {
        let mut builder = RegexBuilder::new(text);
        builder
            .unicode(false)
            .size_limit(MAX_REGEX_BYTES / 2)
            .dfa_size_limit(MAX_REGEX_BYTES / 4)
            .build()
            .ok()
    };
    // Alone first, or `a)|(.*` would slip out of the brackets.
    (pattern.len() <= 4096).then(|| build(pattern))??;
    build(&format!("^(?:{pattern})$"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_regex_matches_whole_names_and_cannot_slip_its_anchors() {
        let either = compile("^a|b$").unwrap();
        assert_eq!(
            ["a", "b", "ab", "xb"].map(|name| either.is_match(name.as_bytes())),
            [true, true, false, false]
        );
        assert!(compile("a)|(.*").is_none());
        assert!(compile(r"snc\.acme\.\w+").unwrap().is_match(b"snc.acme.orders"));
    }
}
