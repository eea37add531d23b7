//! Carries out what [`crate::failover::CopyRecord`] asks for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tracing::{info, warn};

use crate::client::topics::{self, NewTopic};
use crate::client::{BrokerError, ClusterClient, configs};
use crate::control::catalog;
use crate::control::shared::Control;
use crate::control::state::ControlState;
use crate::failover::{self, ConfigChanges, CopyAction, CopySpec};
use crate::topics::{ClusterTopic, TopicConfig};

const TOPICS_AT_ONCE: usize = 100;
/// A topic may need to be made, grown and altered on each cluster.
const ROUNDS: usize = 6;
/// How long a changed setting may take to reach the broker that the bridge asks.
const PROPAGATION: Duration = Duration::from_secs(3);

type Errors = BTreeMap<ClusterTopic, String>;

/// `refreshed` says on which clusters the topic's catalog entry can be relied on.
pub(super) fn next_action(
    state: &ControlState,
    pair_name: &str,
    refreshed: [bool; 2],
) -> Option<CopyAction> {
    let mut facts = state.pair_facts(pair_name);
    facts.answering = [0, 1].map(|cluster| facts.answering[cluster] && refreshed[cluster]);
    // A topic that clients cannot name needs no copy, and its record goes with it.
    let is_offered =
        state.routing.clusters.iter().all(|view| view.directory.by_pair_name(pair_name).is_some());
    let action = state.shared.copies.get(pair_name)?.next_action(facts)?;
    let is_awaited = || state.repointer.move_targets().any(|target| **target == *pair_name);
    (is_offered || is_awaited() || action == CopyAction::Forget).then_some(action)
}

/// Does what these topics' copies need, as far as the clusters answer, and returns what failed.
pub(in crate::control) async fn even_out(control: &Control, pair_names: &[ClusterTopic]) -> Errors {
    let mut errors = Errors::new();
    for some in pair_names.chunks(TOPICS_AT_ONCE) {
        let mut left = some.to_vec();
        for _ in 0..ROUNDS {
            if !left.is_empty() {
                left = round(control, &left, &mut errors).await;
            }
        }
        errors.extend(
            left.into_iter()
                .map(|pair_name| (pair_name, "the cluster does not show the change".into())),
        );
    }
    errors
}

/// One action for each topic. Gives those for which one was carried out.
async fn round(
    control: &Control,
    pair_names: &[ClusterTopic],
    errors: &mut Errors,
) -> Vec<ClusterTopic> {
    let config = control.config();
    let name_on = |on: usize, pair_name: &ClusterTopic| {
        ClusterTopic::new(format!("{}{pair_name}", config.clusters[on].prefix))
    };
    // The catalog can be minutes old, and a topic that was deleted since must not come back.
    let mut refreshed = [false; 2];
    for (on, refreshed) in refreshed.iter_mut().enumerate() {
        let names =
            Vec::from_iter(pair_names.iter().filter_map(|pair_name| name_on(on, pair_name).ok()));
        let is_answering = control.state().clusters[on].is_answering();
        *refreshed = is_answering && catalog::refresh(control, on, &names).await.is_ok();
        if *refreshed {
            catalog::refresh_configs(control, on, &names).await;
        }
    }
    let actions = control.update(|state| {
        Vec::from_iter(
            pair_names
                .iter()
                .filter_map(|pair_name| Some((pair_name, record(state, pair_name, refreshed)?))),
        )
    });

    let (mut outcomes, mut missing, mut awaited) = (Vec::new(), [vec![], vec![]], [vec![], vec![]]);
    for (pair_name, action) in actions {
        let (CopyAction::Create { on, .. }
        | CopyAction::Grow { on, .. }
        | CopyAction::Alter { on, .. }) = action
        else {
            continue;
        };
        let Ok(name) = name_on(on, pair_name) else { continue };
        match action {
            CopyAction::Create { spec, .. } => missing[on].push((pair_name, name, spec)),
            CopyAction::Grow { partitions, .. } => {
                let outcome = topics::grow(&control.client(on), &name, partitions).await;
                awaited[on].extend(outcome.is_ok().then_some((name, partitions)));
                outcomes.push((pair_name, on, outcome));
            }
            CopyAction::Alter { changes, .. } => {
                outcomes.push((pair_name, on, alter(control, on, pair_name, &name, changes).await))
            }
            CopyAction::Record(_) | CopyAction::Forget => {}
        }
    }
    for (on, missing) in missing.iter().enumerate() {
        let specs =
            Vec::from_iter(missing.iter().map(|(_, name, spec)| (name.clone(), spec.clone())));
        for ((pair_name, name, _), outcome) in missing.iter().zip(create(control, on, &specs).await)
        {
            awaited[on].extend(outcome.is_ok().then(|| (name.clone(), 1)));
            outcomes.push((pair_name, on, outcome));
        }
        catalog::await_partitions(control, on, &awaited[on]).await;
    }
    let done = outcomes.into_iter().filter_map(|(pair_name, on, outcome)| {
        outcome.map_err(|error| errors.insert(pair_name.clone(), format!("{error:#}"))).ok()?;
        info!(cluster = %config.clusters[on].code, topic = %pair_name, "a failover copy was made or changed");
        Some(pair_name.clone())
    });
    done.collect()
}

/// Brings a topic's record up to date, and gives the action that is left.
fn record(
    state: &mut ControlState,
    pair_name: &ClusterTopic,
    refreshed: [bool; 2],
) -> Option<CopyAction> {
    loop {
        match next_action(state, pair_name, refreshed)? {
            CopyAction::Record(next) => state.change_copies(pair_name, |record| *record = next),
            CopyAction::Forget => drop(Arc::make_mut(&mut state.shared.copies).remove(pair_name)),
            action => return Some(action),
        }
    }
}

/// An outcome for each topic, in order.
async fn create(
    control: &Control,
    on: usize,
    specs: &[(ClusterTopic, CopySpec)],
) -> Vec<anyhow::Result<()>> {
    let Some((first, _)) = specs.first() else { return Vec::new() };
    let client = control.client(on);
    let inherited = topics::inherited_config(&client, first.clone()).await;
    let new = Vec::from_iter(specs.iter().map(|(name, spec)| {
        if spec.config.is_none() {
            warn!(topic = %name, "the original's settings are not known, so its copy deletes no record until they are");
        }
        let mut config = spec.config();
        let topic = control.routing().clusters[on].directory.by_cluster_name(name);
        let namespace = topic.as_ref().map_or("", |topic| &topic.namespace);
        control.config().rules.limits_of(namespace).complete(name, &mut config);
        // What the copy inherits anyway is left out, and so is what its brokers do not know.
        config.retain(|key, value| inherited.as_ref().is_none_or(|all| all.get(key).is_some_and(|own| own != value)));
        NewTopic { name: name.clone(), partitions: spec.partitions, replicas: Some(spec.replicas).filter(|n| *n > 0), config }
    }));
    let outcomes = match topics::create(&client, &new).await {
        Ok(outcomes) => outcomes,
        Err(error) => return specs.iter().map(|_| Err(anyhow::anyhow!("{error:#}"))).collect(),
    };
    let mut all = Vec::new();
    for (topic, outcome) in new.into_iter().zip(outcomes) {
        all.push(match outcome {
            Err(error) if BrokerError::code(&error).is_some_and(|code| !code.is_retriable()) => {
                create_plainly(&client, topic).await
            }
            outcome => outcome.map(drop),
        });
    }
    all
}

/// A managed service may refuse some settings, or any replication factor but its own. A copy that
/// differs in those is better than none, and the status shows the difference.
async fn create_plainly(client: &ClusterClient, mut topic: NewTopic) -> anyhow::Result<()> {
    topic.config.retain(|key, _| failover::is_essential(key));
    if topics::create_one(client, topic.clone()).await.is_err() {
        topics::create_one(client, NewTopic { replicas: None, ..topic }).await?;
    }
    Ok(())
}

async fn alter(
    control: &Control,
    on: usize,
    pair_name: &ClusterTopic,
    name: &ClusterTopic,
    changes: ConfigChanges,
) -> anyhow::Result<()> {
    let (client, mut applied) = (control.client(on), changes.clone());
    let outcome = configs::alter(&client, name, changes.clone()).await;
    // One setting that is refused must not keep the others back.
    for (key, value) in changes.into_iter().filter(|_| outcome.is_err()) {
        let is_refusal = outcome.as_ref().err().and_then(BrokerError::code).is_some();
        if !is_refusal
            || configs::alter(&client, name, [(key.clone(), value)].into()).await.is_err()
        {
            applied.remove(&key);
        }
    }
    // Or the next round would take the old value for the newer one.
    let is_shown = |_: &_, own: &TopicConfig| applied.iter().all(|(k, v)| own.get(k) == v.as_ref());
    configs::await_overrides(&client, std::slice::from_ref(name), PROPAGATION, is_shown).await;
    control.update(|state| {
        state.change_copies(pair_name, |record| {
            record.unapplied[on].retain(|key, value| applied.get(key) != Some(value))
        });
    });
    outcome
}
