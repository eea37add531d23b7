//! Readiness, the status and the control plane's metrics.

pub(crate) mod scrape;
pub(super) mod status;
mod warnings;

use status::{
    AliasRow, BrokerStatus, ClusterStatus, OldTopicStatus, PendingRepoint, RangeStatus, Status,
    TopicRow,
};

use super::shared::Control;
use super::state::ControlState;
use crate::client::configs;
use crate::clock;
use crate::topics::{AliasSource, ClusterTopic, ShortName};

/// With two clusters, one is enough: the replicas all see the same outage, and taking them out of
/// the load balancer would also cut off the cluster that works.
pub(crate) fn readiness(control: &Control) -> Result<(), String> {
    readiness_of(&control.state())
}

fn readiness_of(state: &ControlState) -> Result<(), String> {
    let mut problems = state.clusters.iter().filter_map(|cluster| cluster.problem.clone());
    if state.is_stopping {
        Err("the bridge is stopping".into())
    } else if state.is_starting() {
        Err(state.unreadable_state().cloned().unwrap_or("the bridge is starting".into()))
    } else if !state.clusters.iter().any(|cluster| cluster.is_answering()) {
        Err(problems.next().unwrap_or("no cluster answers".into()))
    } else if state.awaits_replicas {
        // Clients are held until then.
        Err("the bridge is starting, and has not read the state topic yet".into())
    } else {
        Ok(())
    }
}

pub(crate) fn status(control: &Control) -> Status {
    let state = control.state();
    let (routing, naming) = (&state.routing, &state.config.naming);
    let ranges =
        routing.endpoints.all().zip(control.proxy.connections()).map(|(range, connections)| {
            let ports = routing.endpoints.ports(range);
            RangeStatus {
                name: range.name().into(),
                first_port: ports.first,
                last_port: ports.last,
                bootstrap: routing.endpoints.bootstrap(range),
                sni_bootstrap: routing
                    .endpoints
                    .sni
                    .as_ref()
                    .map(|sni| sni.address(range, None).to_string()),
                cluster: routing.clusters[routing.cluster_of(range)].code.to_string(),
                role: crate::view::purpose(range, routing).into(),
                connections,
            }
        });
    let pending = state.repointer.pending().iter().map(|pending| PendingRepoint {
        name: naming.lengthen(&pending.name),
        from: pending.from.as_deref().map(Into::into),
        to: pending.to.as_deref().map(Into::into),
        held_by: match pending.reason {
            Some(_) => routing.holds.clients(&crate::repoint::strict_hold(&pending.name)),
            None => routing.holds.clients(&pending.name),
        },
        reason: pending.reason.clone(),
    });
    let mut warnings = warnings::all(&state, &control.lag.load());
    warnings.retain(|warning| warning.count > 0);
    let (now, first) = (clock::now(), state.clusters[0].health);
    let failback =
        state.config.failover.failback_at(routing.activation, first, state.peers.first_doubted);
    Status {
        degraded: warnings::degraded(&warnings),
        version: env!("CARGO_PKG_VERSION").into(),
        now: now.unix,
        started_at: control.started_at,
        not_ready: readiness_of(&state).err(),
        client_prefix: naming.client_prefix.clone(),
        ranges: ranges.collect(),
        clusters: (0..state.clusters.len()).map(|index| cluster_status(&state, index)).collect(),
        pinned: routing.is_pair() && routing.activation.pinned,
        failback_at: failback
            .filter(|_| routing.is_pair())
            .map(|at| now.unix + at.saturating_duration_since(now.instant).as_secs()),
        replicas: 1 + state.peers.live(clock::instant()),
        reloads: state.reloads.values().cloned().collect(),
        pending: pending.collect(),
        old_topics: (0..state.clusters.len()).flat_map(|index| old_topics(&state, index)).collect(),
        behind_at_switch: state.behind_at_switch.clone(),
        warnings,
    }
}

fn old_topics(state: &ControlState, index: usize) -> Vec<OldTopicStatus> {
    let (cluster, naming) = (&state.clusters[index], &state.config.naming);
    let watched = state.routing.ends.watched(index, clock::instant());
    let all = state.routing.clusters[index].directory.moved().iter().flat_map(|topic| {
        let old = topic.history().into_iter().flat_map(|history| history.old_topics());
        old.map(move |old| (topic, old))
    });
    let status = |(topic, old): (&std::sync::Arc<crate::topics::Topic>, &ClusterTopic)| {
        let swept = cluster
            .old_topics
            .get(topic.short())
            .and_then(|all| all.iter().find(|swept| swept.name == *old));
        let shown = |id: &String| id.strip_prefix(&naming.group_prefix).unwrap_or(id).to_owned();
        let groups = swept.and_then(|swept| swept.readers.as_ref());
        let readers = groups.map(|all| Vec::from_iter(all.keys().map(shown)));
        let stopped = groups.into_iter().flatten().filter(|(_, is_live)| !**is_live);
        let (is_being_read, stray_records) = (
            watched.iter().any(|(name, _)| name == old),
            swept.map_or(0, |swept| swept.stray_records),
        );
        OldTopicStatus {
            alias: topic.client.to_string(),
            cluster: cluster.code.to_string(),
            topic: old.to_string(),
            is_deletable: readers.as_ref().is_some_and(Vec::is_empty)
                && !is_being_read
                && stray_records == 0,
            readers,
            stopped_readers: stopped.map(|(id, _)| shown(id)).collect(),
            is_being_read,
            stray_records,
        }
    };
    all.map(status).collect()
}

fn cluster_status(state: &ControlState, index: usize) -> ClusterStatus {
    let (cluster, view) = (&state.clusters[index], &state.routing.clusters[index]);
    let brokers = cluster.brokers.iter().map(|broker| BrokerStatus {
        id: broker.id,
        address: broker.addr.to_string(),
        slot: view.ports.slot(broker.id),
    });
    ClusterStatus {
        code: cluster.code.to_string(),
        up: cluster.health.is_up(),
        active: index == state.active(),
        problem: cluster.problem.clone(),
        brokers: brokers.collect(),
        topics: view.directory.visible().count(),
        last_sync: cluster.last_sync,
        sync_error: cluster.sync_error.clone(),
    }
}

/// Each cluster's, as of the last time that it answered.
pub(crate) fn known_brokers(control: &Control) -> Vec<Vec<crate::routing::Broker>> {
    control.state().clusters.iter().map(|cluster| cluster.brokers.to_vec()).collect()
}

/// Each cluster's copy of each topic that clients can see, by name.
pub(crate) fn topics(control: &Control) -> Vec<TopicRow> {
    let (routing, mut rows) = (control.routing(), Vec::new());
    for view in &routing.clusters {
        rows.extend(view.catalog.iter().filter_map(|(name, entry)| {
            let topic = view.directory.by_cluster_name(name).filter(|t| !t.is_internal)?;
            Some(TopicRow {
                name: topic.client.to_string(),
                cluster: view.code.to_string(),
                cluster_name: name.to_string(),
                partitions: entry.partitions,
                alias: topic.is_alias,
                namespace: topic.namespace.to_string(),
                active: entry.inactive_since.is_none(),
                first_seen: entry.first_seen,
                settings: None,
            })
        }));
    }
    rows.sort_by(|a, b| a.name.cmp(&b.name));
    rows
}

/// Asks each cluster that answers.
pub(crate) async fn add_settings(control: &Control, rows: &mut [TopicRow]) {
    let keys = ["cleanup.policy", "max.message.bytes", "retention.ms"];
    for (index, view) in control.routing().clusters.iter().enumerate() {
        let is_own = |row: &TopicRow| row.active && *row.cluster == *view.code;
        let own = rows.iter().filter(|row| is_own(row)).map(|row| row.cluster_name.clone());
        let names =
            Vec::from_iter(own.flat_map(ClusterTopic::new).filter(|_| control.is_answering(index)));
        let mut read =
            configs::values(&control.client(index), &names, &keys).await.unwrap_or_default();
        for row in rows.iter_mut().filter(|row| is_own(row)) {
            row.settings = read.remove(&*row.cluster_name);
        }
    }
}

/// The aliases in force and those that wait, by name.
pub(crate) fn aliases(control: &Control) -> Vec<AliasRow> {
    let state = control.state();
    let (repointer, naming) = (&state.repointer, &state.config.naming);
    let rows = alias_states(&state).map(|(name, topic, alias_state)| {
        let is_from_instance =
            repointer.sources.wanted(name).is_some_and(|a| a.source == AliasSource::Instance);
        let binding = state.shared.bindings.names.get(name);
        AliasRow {
            name: naming.lengthen(name),
            topic: topic.to_string(),
            source: if is_from_instance { "instance" } else { "file" }.into(),
            state: alias_state.into(),
            continuous: binding.is_some_and(|own| own.continuity.is_some()),
            has_moved: binding.is_some_and(|own| own.first_move().is_some()),
            is_applying: repointer.is_applying(name)
                || state.barrier.unsettled.moved.covers(name)
                || state.routing.clusters.iter().any(|view| {
                    view.directory.being_cut().iter().any(|topic| topic.short() == &**name)
                }),
        }
    });
    let mut rows = Vec::from_iter(rows);
    rows.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    rows
}

pub(super) fn alias_states(
    state: &ControlState,
) -> impl Iterator<Item = (&ShortName, &ClusterTopic, &'static str)> {
    let (repointer, is_starting) = (&state.repointer, state.is_starting() || state.awaits_replicas);
    // Another replica may have read a newer file, so what is in force comes first.
    let waits = move |name: &str| {
        is_starting || repointer.is_pending(name) || repointer.sealed().covers(name)
    };
    let waiting = repointer.sources.all_wanted().filter(move |alias| waits(&alias.name));
    let is_listed = move |name: &str| waits(name) && repointer.sources.wanted(name).is_some();
    let in_force = state.shared.bindings.targets().filter(move |(name, _)| !is_listed(name));
    waiting.map(|alias| (&alias.name, &alias.topic)).chain(in_force).map(|(name, topic)| {
        let alias_state = match state.clusters[0].catalog.get(topic) {
            _ if repointer.is_pending(name) => "pending",
            Some(_) => "connected",
            None => "disconnected",
        };
        (name, topic, alias_state)
    })
}
