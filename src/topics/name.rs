//! A topic's two names, as types that cannot be mixed up.

use std::borrow::Borrow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

use kafka_protocol::protocol::StrBytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Why a text is no topic name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum BadName {
    #[error("the name is empty, or only dots")]
    Empty,
    #[error("the name holds {0:?}; use letters, digits, '.', '_' and '-'")]
    Character(char),
    #[error("the name has {len} characters {side}, and the limit is {limit}")]
    TooLong { len: usize, limit: usize, side: &'static str },
}

/// Checks a name, or a part of one, against the characters that Kafka allows.
pub(crate) fn check_characters(text: &str) -> Result<(), BadName> {
    let bad = text.chars().find(|c| !c.is_ascii_alphanumeric() && !matches!(c, '.' | '_' | '-'));
    bad.map_or(Ok(()), |c| Err(BadName::Character(c)))
}

macro_rules! name {
    ($(#[$doc:meta])* $name:ident, $limit:literal, $side:literal) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) struct $name(StrBytes);

        impl $name {
            /// Takes an owned text: a slice of a frame would keep the whole frame alive.
            pub fn new(text: String) -> Result<Self, BadName> {
                check_characters(&text)?;
                match text.len() {
                    _ if matches!(&*text, "" | "." | "..") => Err(BadName::Empty),
                    len if len > $limit => {
                        Err(BadName::TooLong { len, limit: $limit, side: $side })
                    }
                    _ => Ok(Self(text.into())),
                }
            }

            pub fn to_wire(&self) -> StrBytes {
                self.0.clone()
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                self
            }
        }

        impl Hash for $name {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.0.as_str().hash(state);
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(self)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Self::new(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
            }
        }
    };
}

name! {
    /// A name as clients see it, such as `snc.acme.orders`.
    ClientTopic, 200, "for clients"
}
name! {
    /// A name as a cluster holds it, such as `dcb.orders`.
    ClusterTopic, 249, "on the cluster"
}

/// Stores a topic id in its usual text form.
pub(crate) mod id_text {
    use serde::{Deserialize, Deserializer, Serializer};
    use uuid::Uuid;

    pub fn serialize<S: Serializer>(id: &Uuid, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(id)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Uuid, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
