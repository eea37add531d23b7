//! What clients may do, how much and how fast.

mod access;
mod bucket;
mod ledger;
mod limits;
mod quota;
mod refusal;

pub(crate) use access::{Grants, Identity, Pattern, Right, Rule};
pub(crate) use bucket::{Flow, Wait};
pub(crate) use ledger::Ledger;
pub(crate) use limits::Limits;
pub(crate) use quota::{Direction, Quota, QuotaScope, Quotas, Rates};
pub(crate) use refusal::{Refusal, in_hours};
