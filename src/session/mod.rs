//! One connection's logic. It is handed frames and the time, and returns decisions.

mod close;
mod connection;
mod event;
mod login;
mod lookup;
mod replies;
mod rewrite;
mod side;
mod upstream;
mod used_topics;

pub(crate) use close::Close;
pub(crate) use connection::{Phase, Session, Step};
pub(crate) use event::Event;
pub(crate) use lookup::{Altered, Hint, Lookup, LookupResult, Uncommitted};
pub(crate) use rewrite::{Software, answer_versions};
pub(crate) use side::{
    Deletion, SideFetch, SideKey, SideLookup, SidePartition, SideResult, TwinKey,
};
