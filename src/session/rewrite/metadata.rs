//! Metadata.

use std::sync::Arc;

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{MetadataRequest, MetadataResponse};
use uuid::Uuid;

use super::context::Context;
use super::topics::entries;
use super::verdict::{Rewrite, Verdict};
use super::{nodes, starts, topics};
use crate::policy::Right;
use crate::session::event::Event;
use crate::session::lookup::Hint;
use crate::topics::{Topic, TopicMetadata};
use crate::unified::Twin;

/// The first version in which auto-creation can be turned off.
const FIRST_WITH_FLAG: i16 = 4;

entries! {
    MetadataRequestTopic { name: name, id: topic_id, }
    MetadataResponseTopic { name: name, id: topic_id, epochs: partitions[leader_epoch], }
}

impl Rewrite for MetadataRequest {
    fn request(&mut self, cx: &mut Context, local: &mut MetadataResponse) -> Verdict {
        if cx.version == 0 {
            self.topics.take_if(|topics| topics.is_empty());
        }
        // The broker's auto-creation would bypass the limits.
        cx.request.auto_create = std::mem::take(&mut self.allow_auto_topic_creation);
        cx.request.upstream_version = cx.version.max(FIRST_WITH_FLAG);
        let nameless = cx.version >= 12;
        if let Some(topics) = &mut self.topics {
            // The replica that moves a name closes its connections first. Their clients ask here at
            // once, and franz-go would keep the old topic's partition count for five minutes.
            let wait = |cx: &mut Context, _: &mut MetadataRequestTopic, topic: &Arc<Topic>| {
                cx.require_unsealed(topic);
                Ok(())
            };
            local.topics =
                topics::admit_if(cx, topics, Right::Describe, &Ok(()), wait, |entry, why| {
                    MetadataResponseTopic::default()
                        .with_name(
                            entry.name.clone().or_else(|| (!nameless).then(Default::default)),
                        )
                        .with_topic_id(entry.topic_id)
                        .with_error_code(why.code())
                });
        }
        Verdict::Forward
    }

    fn response(response: &mut MetadataResponse, local: &MetadataResponse, cx: &mut Context) {
        response
            .brokers
            .retain_mut(|b| nodes::readdress(cx, &mut b.node_id, &mut b.host, &mut b.port));
        response.controller_id = cx.latest.shown_node(response.controller_id);
        response.cluster_id.iter_mut().for_each(|id| cx.latest.show_cluster_id(id));
        response.topics.retain_mut(|entry| {
            let id = entry.topic_id;
            let Some(topic) = topics::reveal_one(cx, entry) else { return false };
            cx.await_barrier(&topic);
            // Most are known already, and a search of the catalog grows with the cluster.
            if !is_known(id, entry.partitions.len() as i32, (topic.id, topic.partitions))
                && let Some(seen) = TopicMetadata::of(topic.cluster.clone(), entry)
            {
                learn(TopicMetadata { id, ..seen }, cx);
            } else if entry.partitions.is_empty()
                && entry.error_code == E::UnknownTopicOrPartition.code()
            {
                entry.error_code = explain_absence(&topic, cx).code();
            }
            // Another replica may have moved the name already, which is why the client asks.
            if topic.is_continuous() {
                cx.state.used.note_count(&topic);
            }
            show_partitions(entry, &topic, cx);
            true
        });
        response.topics.extend(local.topics.clone());
    }
}

/// The client's next request may name the topic by its id alone.
fn learn(seen: TopicMetadata, cx: &mut Context) {
    let entry = cx.latest.cluster().catalog.get(&seen.name);
    if !entry.is_some_and(|own| is_known(seen.id, seen.partitions, (own.id, own.partitions))) {
        cx.want(|lookup| lookup.seen.push(seen));
    }
}

/// A broker that lags may show fewer partitions than there are.
fn is_known(id: Uuid, partitions: i32, known: (Uuid, i32)) -> bool {
    (id.is_nil() || id == known.0) && partitions <= known.1
}

fn explain_absence(topic: &Arc<Topic>, cx: &mut Context) -> E {
    let latest = cx.latest;
    if topic.is_internal {
        return E::UnknownTopicOrPartition;
    }
    // Producers give up on an unknown topic, but wait for a leader.
    if latest.copy_elsewhere(topic).is_some() && !latest.has_held(topic) {
        cx.events.push(Event::Hint(Hint::Used(topic.pair_name.clone())));
        return E::LeaderNotAvailable;
    }
    if cx.request.auto_create
        && latest.routing.rules.auto_create_topics
        && cx.view.check_topic(topic, Right::Write).is_ok()
    {
        cx.want(|lookup| lookup.to_create.push(topic.clone()));
        let refusal = cx.found.and_then(|found| found.refused.get(&topic.cluster));
        // Of the errors that Metadata can carry, Java gives up at once on this one only.
        let refused = refusal.map(|why| cx.refuse(&topic.client, why.clone()));
        return refused.map_or(E::LeaderNotAvailable, |_| E::TopicAuthorizationFailed);
    }
    if latest.cluster().catalog.get(&topic.cluster).is_some() {
        cx.events.push(Event::Hint(Hint::Stale));
    }
    E::UnknownTopicOrPartition
}

fn show_partitions(entry: &mut MetadataResponseTopic, topic: &Topic, cx: &mut Context) {
    let epoch = cx.view.shown_epoch(topic);
    for partition in &mut entry.partitions {
        partition.leader_epoch = epoch.unwrap_or(partition.leader_epoch);
        if partition.leader_id.0 >= 0
            && cx.latest.cluster().ports.slot(partition.leader_id.0).is_none()
        {
            (partition.leader_id, partition.error_code) =
                ((-1).into(), E::LeaderNotAvailable.code());
        }
        partition.leader_id = cx.latest.shown_node(partition.leader_id);
        cx.latest.show_nodes(&mut partition.replica_nodes);
        cx.latest.show_nodes(&mut partition.isr_nodes);
        cx.latest.show_nodes(&mut partition.offline_replicas);
    }
    starts::note_leaders(cx, topic, &entry.partitions);
    if cx.view.is_unified() {
        let twins = entry.partitions.iter().flat_map(|real| {
            Twin::both(real.partition_index)
                .map(|twin| real.clone().with_partition_index(twin.visible()))
        });
        entry.partitions = twins.collect();
    }
}
