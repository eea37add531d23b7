//! A group's committed offsets on a pair.
//!
//! A twin's offset is on its own cluster, under the group's id and as the client gave it. So the
//! consumer ranges and stock tools see it. The other cluster has a copy, under the group's id with
//! [`COPY_SUFFIX`], which serves while the first is down.

use crate::repoint::commits::Commit;

pub(crate) const COPY_SUFFIX: &str = ".hermes-copy";
/// A copy leaves longer metadata out, so that it fits Kafka's `offset.metadata.max.bytes`.
const LONGEST_METADATA: usize = 4000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct OffsetCopy {
    pub commit: Commit,
    /// If the twin's own cluster has yet to take the commit: the offset that it was last known to
    /// have, or -1.
    pub replaces: Option<i64>,
}

impl OffsetCopy {
    pub fn of(commit: Commit) -> Self {
        Self { commit, replaces: None }
    }

    /// The copy of a commit that the twin's own cluster has not taken.
    pub fn undelivered(commit: Commit, before: Option<&Self>) -> Self {
        match before {
            Some(before) if before.commit == commit => before.clone(),
            _ => Self {
                commit,
                replaces: Some(before.map_or(-1, |b| b.replaces.unwrap_or(b.commit.offset))),
            },
        }
    }

    /// The stored form has `1/`, `replaces` and `/` in front of the metadata. The 1 is the format.
    pub fn to_stored(&self) -> Commit {
        let replaces = self.replaces.map(|offset| offset.to_string()).unwrap_or_default();
        let metadata = Some(&*self.commit.metadata).filter(|text| text.len() <= LONGEST_METADATA);
        Commit { metadata: format!("1/{replaces}/{}", metadata.unwrap_or_default()), ..self.commit }
    }

    pub fn from_stored(stored: Commit) -> Option<Self> {
        let (replaces, metadata) = stored.metadata.strip_prefix("1/")?.split_once('/')?;
        let commit = Commit { metadata: metadata.into(), ..stored };
        Some(Self { commit, replaces: replaces.parse().ok() })
    }
}

/// The commit that counts, given what the twin's own cluster has and the copy.
///
/// Offsets carry no time, and the larger of two would undo a rewind. So each is held against the
/// offset that both began from.
pub(crate) fn merge(own: Option<&Commit>, copy: Option<&OffsetCopy>) -> Option<Commit> {
    let newer = match (own, copy) {
        (Some(own), Some(OffsetCopy { commit, replaces: Some(base) })) => {
            let (lower, higher) =
                if own.offset < commit.offset { (own, commit) } else { (commit, own) };
            match () {
                _ if own.offset == *base => commit,
                _ if lower.offset < *base => lower,
                _ => higher,
            }
        }
        (Some(own), _) => own,
        // Kafka expires the offsets of a group that has no member there.
        (None, copy) => &copy?.commit,
    };
    Some(newer.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(offset: i64) -> Commit {
        Commit { offset, metadata: "a/b".into() }
    }

    #[test]
    fn the_newer_commit_counts_also_if_it_is_a_rewind() {
        let merged =
            |own: i64, copy: &OffsetCopy| merge(Some(&at(own)), Some(copy)).unwrap().offset;
        let copy = OffsetCopy::of(at(50));
        assert_eq!([10, 50, 60].map(|own| merged(own, &copy)), [10, 50, 60]);
        let ahead = OffsetCopy::undelivered(at(70), Some(&copy));
        assert_eq!([10, 50, 60, 80].map(|own| merged(own, &ahead)), [10, 70, 70, 80]);
        let rewound = OffsetCopy::undelivered(at(20), Some(&ahead));
        assert_eq!([10, 50, 60].map(|own| merged(own, &rewound)), [10, 20, 20]);
        assert_eq!(merge(None, Some(&copy)), Some(at(50)));
        assert_eq!(OffsetCopy::undelivered(at(50), Some(&copy)), copy);
    }

    #[test]
    fn a_copy_is_stored_in_format_1() {
        let copy = OffsetCopy::undelivered(at(7), None);
        assert_eq!(copy.to_stored().metadata, "1/-1/a/b");
        for copy in [copy, OffsetCopy::of(at(7))] {
            assert_eq!(OffsetCopy::from_stored(copy.to_stored()), Some(copy));
        }
    }
}
