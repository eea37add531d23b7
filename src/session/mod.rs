//! One connection's logic. It is handed frames and the time, and returns decisions.

mod backlog;
mod connection;
mod event;
mod hold;
mod login;
mod lookup;
mod progress;
mod queue;
mod rewrite;
mod scope;
mod usage;
mod world;

pub(crate) use connection::{Close, Session, Step};
pub(crate) use event::Event;
pub(crate) use lookup::{Found, Hint, Lookup};
pub(crate) use progress::Progress;
pub(crate) use scope::Role;
pub(crate) use world::{Route, Rules, Versions, View, World};
