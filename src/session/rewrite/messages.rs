//! Brokers' error messages, which quote real names.

use kafka_protocol::ResponseError as E;
use kafka_protocol::protocol::StrBytes;

use super::context::Context;
use crate::topics::{Topic, check_characters};
use crate::view::IDLE_SUFFIX;

/// The errors whose message says more than their code. Others may name what the client did not:
/// a name that collides, a principal, a host.
const WORTH_A_MESSAGE: [E; 11] = [
    E::TopicAlreadyExists,
    E::InvalidPartitions,
    E::InvalidReplicationFactor,
    E::InvalidReplicaAssignment,
    E::InvalidConfig,
    E::InvalidRequest,
    E::PolicyViolation,
    E::InvalidRecord,
    E::InvalidTimestamp,
    E::UnsupportedAssignor,
    E::UnsupportedVersion,
];

/// Puts clients' names in a message about `topic`, or drops it. Clients have a text of their
/// own for each code.
pub(super) fn scrub(
    cx: &Context,
    code: i16,
    message: &mut Option<StrBytes>,
    topic: Option<&Topic>,
) {
    let Some(text) = message.take() else { return };
    if WORTH_A_MESSAGE.iter().any(|error| error.code() == code) {
        *message = translate(cx, &text, topic).map(Into::into);
    }
}

fn translate(cx: &Context, text: &str, topic: Option<&Topic>) -> Option<String> {
    let is_separator = |c: char| check_characters(c.encode_utf8(&mut [0; 4])).is_err();
    let mut out = String::new();
    for piece in text.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        // A name may be followed by a full stop, or by a dash and a partition.
        let sentence = word.trim_end_matches('.');
        let unnumbered = sentence.trim_end_matches(|c: char| c.is_ascii_digit());
        let names = [Some(word), Some(sentence), unnumbered.strip_suffix('-')];
        let mut names = names.into_iter().flatten();
        let own = |name: &&str| topic.is_some_and(|topic| *topic.cluster == **name);
        match names.clone().find(own).zip(topic) {
            Some((name, topic)) => out.extend([&topic.client, &piece[name.len()..]]),
            None if names.any(|name| is_real_name(cx, name)) => return None,
            None => out.push_str(piece),
        }
    }
    Some(out)
}

fn is_real_name(cx: &Context, word: &str) -> bool {
    let view = cx.latest.cluster();
    let naming = view.directory.naming();
    let under = |prefix: &str| !prefix.is_empty() && word.starts_with(prefix);
    view.catalog.get(word).is_some()
        || view.brokers.iter().any(|broker| broker.addr.host == word)
        || under(&naming.group_prefix)
        || under(&naming.topic_prefix)
        || word.ends_with(IDLE_SUFFIX)
}
