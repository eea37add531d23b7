//! What an operator can ask of a running bridge.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use futures_util::future::join_all;
use tracing::{info, warn};

use super::lookups::{NotCreated, claim, create};
use super::shared::Control;
use super::state::{ClusterState, ControlState};
use super::{catalog, copies, unified};
use crate::client::{configs, topics};
use crate::clock;
use crate::session::Altered;
use crate::topics::{ClusterTopic, Topic};

/// Whoever holds the admin token.
const IDENTITY: &str = "admin";

/// Syncs each cluster's catalog.
pub(crate) async fn rescan(control: &Control) -> anyhow::Result<()> {
    let rescan = async |cluster| {
        catalog::sync(control, cluster).await?;
        if control.routing().is_pair() {
            copies::read_configs(control, cluster).await;
        }
        Ok(())
    };
    join_all((0..control.syncs.len()).map(rescan)).await.into_iter().collect()
}

/// On the active cluster, and from there on the other. Of a topic that has lost one copy, it makes
/// that copy again.
pub(crate) async fn create_topic(
    control: &Control,
    name: &str,
    partitions: Option<i32>,
) -> anyhow::Result<()> {
    ensure!(partitions.is_none_or(|count| count > 0), "a topic needs at least one partition");
    let active = control.state().active();
    let topics = [topic(control, active, name)?];
    let other =
        control.routing().is_pair().then(|| topic(control, 1 - active, name)).transpose()?;
    match create(control, active, &topics, partitions, IDENTITY).await.pop() {
        Some(Err(NotCreated::Exists)) if other.is_some_and(|copy| !copy.exists()) => {
            copies::note_created(control, active, &topics).await;
            Ok(())
        }
        Some(Err(why)) => bail!("cannot create {name}: {why}"),
        _ => Ok(()),
    }
}

/// Changes one copy, from where the change reaches the other, also one that is down now.
pub(crate) async fn update_topic(
    control: &Control,
    name: &str,
    partitions: Option<i32>,
    retention_ms: Option<i64>,
) -> anyhow::Result<()> {
    ensure!(
        partitions.is_some() || retention_ms.is_some(),
        "give the partitions, the retention or both"
    );
    let (active, last) = (control.state().active(), control.syncs.len() - 1);
    let holds_it = |cluster: &usize| {
        control.is_answering(*cluster)
            && topic(control, *cluster, name).is_ok_and(|own| own.exists())
    };
    let cluster = [active, last - active].into_iter().find(holds_it).unwrap_or(active);
    let wanted = partitions
        .map(|count| anyhow::Ok((topic(control, cluster, name)?.pair_name.clone(), count)));
    ensure!(
        claim(control, &Vec::from_iter(wanted.transpose()?)).await,
        "another replica does not answer; try again"
    );
    catalog::sync(control, cluster).await?;

    let (topic, routing, client) =
        (topic(control, cluster, name)?, control.routing(), control.client(cluster));
    ensure!(topic.exists(), "there is no topic {name}");
    let (view, limits) = (&routing.clusters[cluster], routing.rules.limits_of(&topic.namespace));
    let mut read = configs::overrides(&client, std::slice::from_ref(&topic.cluster)).await?;
    let before =
        read.remove(&topic.cluster).context("the bridge may not read the topic's settings")?;
    let change = retention_ms.map(|ms| ("retention.ms".to_owned(), ms.to_string()));
    let after = before.clone().into_iter().chain(change.clone()).collect();
    limits.check_retention(name, Some(&before), &after)?;

    let audit = |api, changes: String| {
        info!(target: "audit", event = "topic_admin", identity = IDENTITY, api, topic = name, cluster = %view.code, changes, "topic changed");
    };
    if let Some(count) = partitions.filter(|count| *count != topic.partitions) {
        ensure!(
            count > topic.partitions,
            "{name} has {} partitions, and Kafka cannot take any away",
            topic.partitions
        );
        view.reservations.reserve(
            None,
            limits,
            &view.directory,
            &topic,
            count,
            clock::instant(),
        )?;
        topics::grow(&client, &topic.cluster, count).await?;
        audit("CreatePartitions", format!("partitions: {} -> {count}", topic.partitions));
        copies::note_grown(control, cluster, std::slice::from_ref(&topic)).await;
    }
    if let Some((key, value)) = change {
        let altered = Altered { topic, before, changes: [(key, Some(value))].into() };
        configs::alter(&client, &altered.topic.cluster, altered.changes.clone()).await?;
        audit("IncrementalAlterConfigs", altered.describe());
        copies::note_altered(control, cluster, &[altered]).await;
    }
    Ok(())
}

/// Makes the missing copies of one topic or of all, and gives the second cluster's the settings of
/// the first's. Returns the clients' names of the topics that needed something.
pub(crate) async fn copy_topics(
    control: &Control,
    name: Option<&str>,
) -> anyhow::Result<Vec<String>> {
    ensure!(
        control.routing().is_pair(),
        "there is one cluster; copies need a second `[[clusters]]`"
    );
    rescan(control).await.context("both clusters must answer")?;
    let (routing, one) = (control.routing(), name.map(|name| topic(control, 0, name)).transpose()?);
    let mut pair_names: Vec<ClusterTopic> =
        copies::visible_pair_names(&routing).into_iter().cloned().collect();
    pair_names.retain(|pair_name| one.as_ref().is_none_or(|topic| topic.pair_name == *pair_name));
    ensure!(
        one.is_none() || !pair_names.is_empty(),
        "there is no topic {}",
        name.unwrap_or_default()
    );
    control.update(|state| {
        pair_names.retain(|pair_name| state.pair_facts(pair_name).fault().is_some());
        for pair_name in &pair_names {
            let counts = state
                .pair_facts(pair_name)
                .copies
                .map(|copy| copy.map_or(0, |entry| entry.partitions));
            state.change_copies(pair_name, |record| {
                (record.made, record.partitions) =
                    (counts.map(|count| count > 0), counts[0].max(counts[1]));
                record.to_align = (record.made == [true; 2]).then_some(1);
            });
        }
    });
    info!(target: "audit", event = "topic_admin", identity = IDENTITY, api = "copy", topic = name, count = pair_names.len(), "failover copies were asked for");
    let errors = copies::even_out(control, &pair_names).await;
    control.update(|state| state.copy_errors.extend(errors));
    let topics = pair_names.iter().filter_map(|pair_name| control.topic_on(0, pair_name));
    Ok(topics.map(|topic| topic.client.to_string()).collect())
}

/// Deletes each cluster's copy. It starts only if all clusters answer.
pub(crate) async fn delete_topic(control: &Control, name: &str) -> anyhow::Result<()> {
    let synced =
        join_all((0..control.syncs.len()).map(|cluster| catalog::sync(control, cluster))).await;
    synced
        .into_iter()
        .collect::<anyhow::Result<()>>()
        .with_context(|| format!("{name} was not deleted"))?;
    let all = (0..control.syncs.len()).map(|cluster| Ok((cluster, topic(control, cluster, name)?)));
    let mut all = all.collect::<anyhow::Result<Vec<_>>>()?;
    all.retain(|(_, topic)| topic.exists());
    ensure!(!all.is_empty(), "there is no topic {name}");
    for (cluster, topic) in all {
        let code = &control.config().clusters[cluster].code;
        let deleted = topics::delete(&control.client(cluster), &topic.cluster).await;
        deleted.with_context(|| format!("cannot delete {name} on {code}"))?;
        info!(target: "audit", event = "topic_admin", identity = IDENTITY, api = "DeleteTopics", topic = name, cluster = %code, "topic deleted");
        copies::note_deleted(control, cluster, &[topic]);
    }
    Ok(())
}

/// Pins the producer range to a cluster, or with no code returns to automatic failover.
pub(crate) async fn fail_over(control: &Control, code: Option<&str>) -> anyhow::Result<()> {
    let (target, old, has_readers) = {
        let state = control.state();
        let has_readers =
            state.routing.has_unified() && state.clusters[state.active()].is_answering();
        (switch_target(&state, code)?, state.active(), has_readers)
    };
    let (_held, behind) = match has_readers && target != old {
        true => unified::await_readers(control, old).await,
        false => (None, Vec::new()),
    };
    control.update(|state| {
        let cluster = switch_target(state, code)?;
        let (from, to) = (&state.clusters[state.active()].code, &state.clusters[cluster]);
        if !behind.is_empty() {
            warn!(groups = behind.join(", "), "these groups had not committed the old cluster's end, and may get a key's records out of order");
        }
        state.behind_at_switch = behind;
        let pinned = code.is_some();
        warn!(target: "audit", event = "failover", identity = IDENTITY, %from, to = %to.code, pinned, "the active cluster was set by hand");
        state.shared.activation = state.shared.activation.moved_to(cluster, pinned);
        Ok(())
    })
}

fn switch_target(state: &ControlState, code: Option<&str>) -> anyhow::Result<usize> {
    let [first, second] = &state.clusters[..] else {
        bail!("there is one cluster; failover needs a second `[[clusters]]`");
    };
    ensure!(!state.is_starting(), "the bridge is still starting; try again in a moment");
    let Some(code) = code else { return Ok(state.active()) };
    let is_named = |known: &ClusterState| known.code.eq_ignore_ascii_case(code.trim());
    let cluster = state.clusters.iter().position(is_named).with_context(|| {
        format!("no cluster has the code {code:?}; use {}, {} or auto", first.code, second.code)
    })?;
    let (from, to) = (&state.clusters[state.active()].code, &state.clusters[cluster]);
    if let Some(problem) = to.problem.as_ref().filter(|_| cluster != state.active()) {
        bail!("{} is down, so the producer range stays on {from}: {problem}", to.code);
    }
    Ok(cluster)
}

fn topic(control: &Control, cluster: usize, name: &str) -> anyhow::Result<Arc<Topic>> {
    let topic = control.routing().clusters[cluster].directory.by_client_name(name)?;
    topic.filter(|topic| !topic.is_internal).with_context(|| {
        format!("{name} is not offered: its topic is internal, or goes by an alias")
    })
}
