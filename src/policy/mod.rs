//! What clients may do: access rules, and the limits on messages and topics.

mod access;
mod limits;
mod refusal;
mod reservations;

pub(crate) use access::{Grants, Identity, Pattern, Right, Rule};
pub(crate) use limits::Limits;
pub(crate) use refusal::{Refusal, in_hours};
pub(crate) use reservations::PartitionReservations;
