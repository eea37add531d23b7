//! The settings of topics, groups and brokers.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use kafka_protocol::messages::describe_configs_response::DescribeConfigsResult;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use super::context::Context;
use super::ids::Id;
use super::verdict::{Rewrite, Verdict};
use super::{ids, messages, topics};
use crate::policy::{Limits, Refusal, Right};
use crate::session::lookup::Altered;
use crate::topics::{Topic, TopicConfig};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const GROUP: i8 = 32;

/// The starts of the broker settings that clients read to choose their own. The rest name hosts,
/// paths and principals.
const BROKER_SETTINGS: [&str; 14] = [
    "compression.type",
    "default.replication.factor",
    "delete.topic.enable",
    "group.max.",
    "group.min.",
    "log.cleanup.policy",
    "log.message.timestamp.",
    "log.retention.",
    "log.segment.bytes",
    "message.max.bytes",
    "min.insync.replicas",
    "num.partitions",
    "offsets.retention.minutes",
    "transaction.max.timeout.ms",
];

const DEFAULT_SOURCE: i8 = 5;

impl Rewrite for DescribeConfigsRequest {
    fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
        self.resources.retain_mut(|resource| {
            let (kind, name) = (resource.resource_type, &mut resource.resource_name);
            let Err(why) = admit_resource(cx, kind, name, Right::Describe, |_, _| Ok(())) else {
                return true;
            };
            let answer = DescribeConfigsResult::default().with_resource_type(kind);
            let answer = answer.with_error_code(why.code()).with_error_message(why.message());
            local.results.push(answer.with_resource_name(name.clone()));
            false
        });
        Verdict::for_rest(&self.resources)
    }

    fn response(response: &mut Self::Response, local: &Self::Response, cx: &mut Context) {
        response.results.retain_mut(|result| {
            let kind = result.resource_type;
            let Some(topic) = reveal_resource(cx, kind, &mut result.resource_name) else {
                return false;
            };
            messages::scrub(cx, result.error_code, &mut result.error_message, topic.as_deref());
            let is_listed =
                |name: &str| BROKER_SETTINGS.iter().any(|start| name.starts_with(start));
            // A setting such as a share group's dead-letter topic holds a name of the cluster's.
            let is_shown =
                |name: &str| if kind == BROKER { is_listed(name) } else { !names_a_topic(name) };
            result.configs.retain(|setting| is_shown(&setting.name));
            // Version 0 has `is_default` in the source's place.
            for setting in result.configs.iter_mut().filter(|_| cx.version == 0) {
                setting.config_source = (setting.config_source == DEFAULT_SOURCE).into();
            }
            true
        });
        response.results.extend(local.results.clone());
    }
}

fn names_a_topic(setting: &str) -> bool {
    setting.ends_with(".topic") || setting.ends_with(".topic.name")
}

/// The two ways to change settings differ in `$apply` alone, which gives the settings afterwards.
macro_rules! alter {
    ($request:ident, $answer:ty, $apply:ident) => {
        impl Rewrite for $request {
            fn request(&mut self, cx: &mut Context, local: &mut Self::Response) -> Verdict {
                cx.request.validate_only = self.validate_only;
                self.resources.retain_mut(|resource| {
                    let (kind, name) = (resource.resource_type, &mut resource.resource_name);
                    let settings = &mut resource.configs;
                    let admitted = if settings.iter().any(|setting| names_a_topic(&setting.name)) {
                        Err(cx.refuse(name, Refusal::NotOffered("a setting that names a topic")))
                    } else {
                        admit_resource(cx, kind, name, Right::Admin, |cx, topic| {
                            let Some(before) = own_settings(cx, topic)? else { return Ok(()) };
                            let after = $apply(before, settings, cx.limits(topic));
                            let named = settings.iter().map(|setting| &*setting.name);
                            note_alteration(cx, topic, before, &after, named);
                            cx.limits(topic).check_retention(&topic.client, Some(before), &after)
                        })
                    };
                    let Err(why) = admitted else { return true };
                    let answer = <$answer>::default().with_resource_type(kind);
                    let answer =
                        answer.with_error_code(why.code()).with_error_message(why.message());
                    local.responses.push(answer.with_resource_name(name.clone()));
                    false
                });
                Verdict::for_rest(&self.resources)
            }

            fn response(response: &mut Self::Response, local: &Self::Response, cx: &mut Context) {
                response.responses.retain_mut(|result| {
                    let shown =
                        reveal_resource(cx, result.resource_type, &mut result.resource_name);
                    let Some(topic) = shown else { return false };
                    messages::scrub(
                        cx,
                        result.error_code,
                        &mut result.error_message,
                        topic.as_deref(),
                    );
                    topic.inspect(|topic| finish_alteration(cx, topic, result.error_code));
                    true
                });
                response.responses.extend(local.responses.clone());
            }
        }
    };
}

alter!(AlterConfigsRequest, alter_configs_response::AlterConfigsResourceResponse, replace);
alter!(
    IncrementalAlterConfigsRequest,
    incremental_alter_configs_response::AlterConfigsResourceResponse,
    change
);

fn replace(
    before: &TopicConfig,
    settings: &mut Vec<alter_configs_request::AlterableConfig>,
    limits: &Limits,
) -> TopicConfig {
    let given =
        settings.iter().filter_map(|s| Some((s.name.to_string(), s.value.as_ref()?.to_string())));
    let mut after = given.collect();
    limits.carry_over(before, &mut after);
    let setting = |(name, value): (String, String)| {
        let setting = alter_configs_request::AlterableConfig::default();
        setting.with_name(name.into()).with_value(Some(value.into()))
    };
    *settings = after.clone().into_iter().map(setting).collect();
    after
}

fn change(
    before: &TopicConfig,
    changes: &mut [incremental_alter_configs_request::AlterableConfig],
    _: &Limits,
) -> TopicConfig {
    let (mut after, mut seen) = (before.clone(), HashSet::new());
    // A broker refuses to change one setting twice.
    for change in changes.iter().filter(|change| seen.insert(change.name.clone())) {
        let (old, given) =
            (after.remove(&*change.name).unwrap_or_default(), change.value.as_deref());
        let (old, given) = (old.split(',').map(str::trim), given.unwrap_or_default());
        let mut kept: BTreeSet<_> = old.filter(|item| !item.is_empty()).collect();
        given.split(',').for_each(|item| _ = kept.remove(item.trim()));
        let kept = kept.into_iter();
        let new = match change.config_operation {
            0 => given.into(),
            2 => kept.chain([given]).collect::<Vec<_>>().join(","), // append
            3 => kept.collect::<Vec<_>>().join(","),                // subtract
            _ => continue,                                          // delete
        };
        after.insert(change.name.to_string(), new);
    }
    after
}

impl Rewrite for ListConfigResourcesRequest {
    fn request(&mut self, _: &mut Context, _: &mut Self::Response) -> Verdict {
        Verdict::Forward
    }

    fn response(response: &mut Self::Response, _: &Self::Response, cx: &mut Context) {
        response.config_resources.retain_mut(|resource| {
            reveal_resource(cx, resource.resource_type, &mut resource.resource_name).is_some()
        });
    }
}

fn admit_resource(
    cx: &mut Context,
    kind: i8,
    name: &mut StrBytes,
    right: Right,
    check: impl FnOnce(&mut Context, &Arc<Topic>) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    match (kind, right) {
        (TOPIC, _) => {
            let topic = topics::resolve(cx, name, right)?;
            check(cx, &topic).map_err(|why| cx.refuse(name, why))?;
            topics::rename(cx, name, &topic);
        }
        (GROUP, _) => ids::admit(cx, Id::Group, name)?,
        (BROKER, Right::Describe) if !cx.view.grants.has_a_rule() => {
            return Err(cx.refuse(name, Refusal::ClusterDenied));
        }
        (BROKER, Right::Describe) => renumber(name, |node| cx.latest.real_node(node)),
        _ => return Err(cx.refuse(name, Refusal::NotOffered("cluster-level configuration"))),
    }
    Ok(())
}

/// Nothing if the resource is hidden, else its topic if it is one.
fn reveal_resource(cx: &mut Context, kind: i8, name: &mut StrBytes) -> Option<Option<Arc<Topic>>> {
    match kind {
        TOPIC => topics::reveal_one(cx, name).map(Some),
        GROUP => ids::reveal(cx, Id::Group, name).then_some(None),
        BROKER if cx.view.grants.has_a_rule() => {
            renumber(name, |node| cx.latest.shown_node(node));
            Some(None)
        }
        _ => None,
    }
}

/// Remembers what is to change, for the topic's other copy.
fn note_alteration<'k>(
    cx: &mut Context,
    topic: &Arc<Topic>,
    before: &'k TopicConfig,
    after: &TopicConfig,
    named: impl Iterator<Item = &'k str>,
) {
    if !cx.request.validate_only {
        let dropped = before.keys().map(String::as_str).filter(|key| !after.contains_key(*key));
        let changes = named.chain(dropped).map(|key| (key.into(), after.get(key).cloned()));
        let (topic, before) = (topic.clone(), before.clone());
        cx.request.altered.push(Altered { topic, before, changes: changes.collect() });
    }
}

fn finish_alteration(cx: &mut Context, topic: &Arc<Topic>, error_code: i16) {
    cx.audit(topic, error_code);
    let altered = cx.request.altered.iter().find(|altered| altered.topic.cluster == topic.cluster);
    if let Some(altered) = altered.filter(|_| error_code == 0 && cx.view.routing.is_pair()).cloned()
    {
        cx.want(|lookup| lookup.altered.push(altered));
    }
}

/// A topic's present settings. Nothing while they are looked up, or if nothing needs them.
fn own_settings<'a>(
    cx: &mut Context<'a>,
    topic: &Topic,
) -> Result<Option<&'a TopicConfig>, Refusal> {
    let is_limited =
        cx.limits(topic).retention.is_some() || cx.limits(topic).max_message_size.is_some();
    if !is_limited && !cx.view.routing.is_pair() {
        return Ok(None);
    }
    cx.want(|lookup| lookup.configs.push(topic.cluster.clone()));
    let Some(found) = cx.found else { return Ok(None) };
    // The controller may know the topic, and would then take a change that nothing has checked.
    let described = found.configs.get(&topic.cluster).ok_or(Refusal::Unchecked)?;
    described.as_ref().map(Some).ok_or(Refusal::UnknownTopic)
}

/// A broker is named by its id, or by nothing for the cluster's defaults.
fn renumber(name: &mut StrBytes, map: impl FnOnce(BrokerId) -> BrokerId) {
    if let Ok(id) = name.parse::<i32>() {
        *name = map(id.into()).0.to_string().into();
    }
}
