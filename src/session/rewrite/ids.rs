//! Mapping, refusing and revealing group and transactional ids.

use kafka_protocol::protocol::StrBytes;

use super::context::Context;
use super::topics::IdCheck;
use super::verdict::Verdict;
use crate::policy::Refusal;

#[derive(Clone, Copy)]
pub(super) enum Id {
    Group,
    Transaction,
}

/// Gives a client's id its form on the cluster, unless it is refused.
pub(super) fn admit(cx: &mut Context, kind: Id, id: &mut StrBytes) -> IdCheck {
    check(cx, kind, id).map_err(|why| cx.refuse(id, why))?;
    *id = cx.view.cluster_id_of(id);
    Ok(())
}

/// For a request whose response has one error code for the whole.
pub(super) fn admit_whole(
    cx: &mut Context,
    kind: Id,
    id: &mut StrBytes,
    error_code: &mut i16,
) -> Verdict {
    let refused = admit(cx, kind, id).map_err(|why| *error_code = why.code());
    refused.map_or(Verdict::Answer, |()| Verdict::Forward)
}

/// Maps the ids that pass, and takes out the others. Returns the answers to those.
pub(super) fn admit_each<E, A>(
    cx: &mut Context,
    kind: Id,
    entries: &mut Vec<E>,
    id: impl Fn(&mut E) -> &mut StrBytes,
    answer: impl Fn(&E, &Refusal) -> A,
) -> Vec<A> {
    let mut answers = Vec::new();
    entries.retain_mut(|entry| {
        admit(cx, kind, id(entry)).map_err(|why| answers.push(answer(entry, &why))).is_ok()
    });
    answers
}

/// Maps the broker's id back. False if the client may not see it.
pub(super) fn reveal(cx: &Context, kind: Id, id: &mut StrBytes) -> bool {
    let own = cx.view.client_id_of(id).filter(|own| check(cx, kind, own).is_ok());
    own.map(str::to_owned).map(|own| *id = own.into()).is_some()
}

fn check(cx: &Context, kind: Id, id: &str) -> IdCheck {
    match kind {
        Id::Group if cx.api.name.contains("Share") => {
            cx.view.check_share_group().and(cx.view.check_group(id))
        }
        Id::Group => cx.view.check_group(id),
        Id::Transaction => cx.view.check_transaction(id),
    }
}
