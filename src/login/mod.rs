//! Clients' logins at the bridge: the SASL exchange, stored passwords and bearer tokens.

mod conversation;
mod mechanism;
mod scram;
mod token;
mod users;

pub(crate) use conversation::{Conversation, Denial, Proof, Step};
pub(crate) use mechanism::{Mechanism, OAUTH_PREFIX, USER_PREFIX};
pub(crate) use token::{SigningKeys, TokenRules, token_expiry};
pub(crate) use users::{Hash, Users, Verifier, check_name, random_text};
