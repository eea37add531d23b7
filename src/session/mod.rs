//! One connection's logic. It is handed frames and the time, and returns decisions.

mod backlog;
mod connection;
mod event;
mod hold;
mod login;
mod lookup;

mod queue;
mod rewrite;
mod scope;
mod usage;
mod world;

pub(crate) use connection::{Close, Session, Step};
pub(crate) use event::Event;
pub(crate) use lookup::{Altered, Found, Hint, Lookup, Uncommitted};

pub(crate) use scope::Role;
pub(crate) use world::{Route, Rules, Versions, View, World};
