//! Mapping, refusing and revealing topics, written once for every API.
//!
//! An *entry* is a part of a message that names a topic. `entries!` says where each kind keeps its
//! name, its id and its leader epochs.

use std::sync::Arc;

use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::context::Context;
use crate::kafka;
use crate::policy::{Refusal, Right};
use crate::topics::Topic;

/// A field that the message's version lacks is empty or nil, and stays so.
pub(super) trait Entry {
    fn name(&mut self) -> Option<&mut StrBytes> {
        None
    }

    fn id(&mut self) -> Option<&mut Uuid> {
        None
    }

    fn hide_epochs(&mut self) {}
}

impl Entry for StrBytes {
    fn name(&mut self) -> Option<&mut StrBytes> {
        Some(self)
    }
}

impl Entry for TopicName {
    fn name(&mut self) -> Option<&mut StrBytes> {
        Some(&mut self.0)
    }
}

impl Entry for Option<TopicName> {
    fn name(&mut self) -> Option<&mut StrBytes> {
        self.as_mut()?.name()
    }
}

macro_rules! entries {
    ($($entry:ty {
        $(name: $name:ident,)? $(id: $id:ident,)? $(epochs: $partitions:ident[$($epoch:ident),*],)?
    })*) => {$(
        impl super::topics::Entry for $entry {
            $(fn name(&mut self) -> Option<&mut kafka_protocol::protocol::StrBytes> {
                super::topics::Entry::name(&mut self.$name)
            })?

            $(fn id(&mut self) -> Option<&mut uuid::Uuid> {
                Some(&mut self.$id)
            })?

            $(fn hide_epochs(&mut self) {
                for partition in &mut self.$partitions {
                    $(partition.$epoch = -1;)*
                }
            })?
        }
    )*};
}
pub(super) use entries;

/// The check of a request's group or transactional id, which its topics share the fate of.
pub(super) type IdCheck = Result<(), Refusal>;

/// Maps the entries that pass, and takes out the others. Returns the answers to those.
pub(super) fn admit<E: Entry, A>(
    cx: &mut Context,
    entries: &mut Vec<E>,
    right: Right,
    id_check: &IdCheck,
    mut answer: impl FnMut(&E, &Refusal) -> A,
) -> Vec<A> {
    admit_if(cx, entries, right, id_check, |_, _, _| Ok(()), |entry, why| answer(entry, why))
}

/// The same with a further check, which may also change the entry.
pub(super) fn admit_if<E: Entry, A>(
    cx: &mut Context,
    entries: &mut Vec<E>,
    right: Right,
    id_check: &IdCheck,
    mut check: impl FnMut(&mut Context, &mut E, &Arc<Topic>) -> Result<(), Refusal>,
    mut answer: impl FnMut(&E, &Refusal) -> A,
) -> Vec<A> {
    let mut answers = Vec::new();
    entries.retain_mut(|entry| {
        let admitted = id_check.clone().and_then(|()| {
            let topic = resolve(cx, entry, right)?;
            check(cx, entry, &topic).map_err(|why| cx.refuse(&topic.client, why))?;
            rename(cx, entry, &topic);
            Ok(())
        });
        admitted.map_err(|why| answers.push(answer(entry, &why))).is_ok()
    });
    answers
}

/// The topic that a client's entry names, if the client has the right to it.
pub(super) fn resolve(
    cx: &mut Context,
    entry: &mut impl Entry,
    right: Right,
) -> Result<Arc<Topic>, Refusal> {
    let directory = cx.directory();
    let in_name = entry.name().and_then(|name| kafka::id_in_name(name));
    let in_name = in_name.filter(|_| cx.api.has_ids_for_names(cx.version));
    let topic = if let Some(id) = entry.id().copied().filter(|id| !id.is_nil()).or(in_name) {
        // An id that may not be seen is as unknown as one that does not exist.
        cx.view.topic_by_id(id).filter(|topic| may_see(cx, topic)).ok_or_else(|| {
            cx.want(|lookup| lookup.sync = true);
            match directory.was_deleted(id) {
                true => Refusal::UnknownTopicId,
                false => cx.refuse(&id.to_string(), Refusal::UnknownTopicId),
            }
        })?
    } else {
        let name = entry.name().map_or("", |name| name.as_str());
        let hidden =
            || Refusal::HiddenTopic { client_prefix: directory.naming().client_prefix.clone() };
        let topic = directory.by_client_name(name).map_err(Refusal::BadName);
        topic.and_then(|topic| topic.ok_or_else(hidden)).map_err(|why| cx.refuse(name, why))?
    };
    let allowed = cx.view.check_topic(&topic, right).and_then(|()| cx.check_served(&topic));
    allowed.map_err(|why| cx.refuse(&topic.client, why))?;
    Ok(topic)
}

/// Gives a client's entry the cluster's name and id.
pub(super) fn rename(cx: &Context, entry: &mut impl Entry, topic: &Topic) {
    relabel(cx, entry, topic, || topic.cluster.to_wire(), |_| topic.id);
}

/// The same for topics that the client already holds or gives up, which takes no right.
/// Takes out the ids that it cannot have been shown.
pub(super) fn rename_ids(cx: &Context, entries: &mut Vec<impl Entry>) {
    entries.retain_mut(|entry| {
        let topic = entry.id().and_then(|id| cx.view.topic_by_id(*id));
        topic.map(|topic| rename(cx, entry, &topic)).is_some()
    });
}

/// Maps the broker's entries back, and takes out those that the client may not see.
pub(super) fn reveal<E: Entry>(cx: &mut Context, entries: &mut Vec<E>) {
    reveal_with(cx, entries, |_, _, _| {});
}

/// The same, with further work on each entry that stays.
pub(super) fn reveal_with<'a, E: Entry>(
    cx: &mut Context<'a>,
    entries: &mut Vec<E>,
    mut more: impl FnMut(&mut Context<'a>, &mut E, Arc<Topic>),
) {
    entries.retain_mut(|entry| reveal_one(cx, entry).map(|t| more(cx, entry, t)).is_some());
}

pub(super) fn reveal_one(cx: &mut Context, entry: &mut impl Entry) -> Option<Arc<Topic>> {
    let topic = trace(cx, entry).filter(|topic| may_see(cx, topic))?;
    let shown = |real| cx.view.shown_topic_id(&topic, real);
    relabel(cx, entry, &topic, || topic.client.to_wire(), shown);
    Some(topic)
}

/// The id for a client's name, in a version that has ids where the codec has names.
pub(super) fn shown_id(cx: &Context, name: &str) -> Uuid {
    let of_topic = || {
        let topic = cx.directory().by_client_name(name).ok()??;
        Some(cx.view.shown_topic_id(&topic, topic.id))
    };
    kafka::id_in_name(name).or_else(of_topic).unwrap_or_default()
}

pub(super) fn may_see(cx: &Context, topic: &Topic) -> bool {
    cx.view.grants.topic(topic, Right::Describe)
}

fn trace(cx: &mut Context, entry: &mut impl Entry) -> Option<Arc<Topic>> {
    if let Some(name) = entry.name().filter(|name| !name.is_empty()) {
        return cx.directory().by_cluster_name(name);
    }
    let id = *entry.id()?;
    let known = cx.directory().by_cluster_id(id);
    known.or_else(|| cx.latest.cluster().directory.by_cluster_id(id)).unwrap_or_else(|| {
        cx.want(|lookup| lookup.sync = true);
        None
    })
}

fn relabel(
    cx: &Context,
    entry: &mut impl Entry,
    topic: &Topic,
    new_name: impl FnOnce() -> StrBytes,
    new_id: impl FnOnce(Uuid) -> Uuid,
) {
    if let Some(name) = entry.name().filter(|name| !name.is_empty()) {
        *name = new_name();
    }
    if let Some(id) = entry.id().filter(|id| !id.is_nil()) {
        *id = new_id(*id);
    }
    if cx.view.is_movable(topic) {
        entry.hide_epochs();
    }
}

/// Adds entries, and the partitions of those that are there already: clients expect a topic once.
pub(super) fn merge<E: Entry, P>(
    entries: &mut Vec<E>,
    more: impl IntoIterator<Item = E>,
    partitions: impl Fn(&mut E) -> &mut Vec<P>,
) {
    let key = |entry: &mut E| (entry.name().cloned(), entry.id().copied());
    let mut places = None::<foldhash::HashMap<_, usize>>;
    for mut entry in more {
        let places = places.get_or_insert_with(|| entries.iter_mut().map(key).zip(0..).collect());
        let place = *places.entry(key(&mut entry)).or_insert(entries.len());
        match entries.get_mut(place) {
            Some(known) => partitions(known).append(partitions(&mut entry)),
            None => entries.push(entry),
        }
    }
}

/// Builds one answer for each partition.
pub(super) fn each<P, A>(partitions: &[P], answer: impl FnMut(&P) -> A) -> Vec<A> {
    partitions.iter().map(answer).collect()
}
