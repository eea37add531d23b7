//! Finds the topics whose copies need something.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep;
use tracing::warn;

use super::actions::{even_out, next_action};
use crate::clock;
use crate::control::catalog;
use crate::control::shared::Control;
use crate::failover::CopyFault::Different;
use crate::failover::CopyTopics;
use crate::topics::ClusterTopic;
use crate::view::RoutingSnapshot;

const RETRY: Duration = Duration::from_secs(3);
/// For this long, a difference between two copies may be no more than a broker's lag.
const LONGEST_LAG: Duration = Duration::from_secs(120);
const REST: Duration = Duration::from_millis(100);

pub(in crate::control) async fn run(control: Arc<Control>) {
    let (mut snapshots, mut surveys) =
        (std::sync::Weak::new(), [Survey::default(), Survey::default()]);
    let (mut unequal, mut differences) = (BTreeMap::new(), Differences::default());
    loop {
        control.next_snapshot(&mut snapshots, RETRY).await;
        if control.state().was_starting {
            continue;
        }
        for (cluster, survey) in surveys.iter_mut().enumerate() {
            survey.run(&control, cluster).await;
        }
        differences.read_again(&control).await;
        add_records(&control);
        let due: Vec<_> = {
            let state = control.state();
            state
                .shared
                .copies
                .keys()
                .filter(|pair_name| next_action(&state, pair_name, [true; 2]).is_some())
                .cloned()
                .collect()
        };
        let errors = even_out(&control, &due).await;
        let known =
            control.update(|state| std::mem::replace(&mut state.copy_errors, errors.clone()));
        for (topic, error) in
            errors.iter().filter(|(topic, error)| known.get(*topic) != Some(error)).take(20)
        {
            warn!(%topic, %error, "cannot make or change a failover copy; trying again");
        }
        let known = std::mem::replace(&mut unequal, left_unequal(&control));
        for (topic, partitions) in unequal.iter().filter(|(t, n)| known.get(*t) != Some(*n)) {
            warn!(%topic, first = partitions[0], second = partitions[1], "the two clusters' partition counts differ, which a switch would show to producers; add partitions to the smaller");
        }
        sleep(if errors.is_empty() { REST } else { RETRY }).await;
    }
}

/// Keeps a cluster's topic settings in the catalog, for the day that the cluster is down.
#[derive(Default)]
struct Survey {
    /// When all were last read. Nothing if the cluster has been away since.
    of_all: Option<Instant>,
    /// The topics whose settings the brokers have withheld since then.
    withheld: BTreeSet<ClusterTopic>,
}

impl Survey {
    async fn run(&mut self, control: &Control, cluster: usize) {
        if !control.state().clusters[cluster].is_answering() {
            return self.of_all = None;
        }
        if self
            .of_all
            .is_none_or(|at| (clock::instant() - at) >= control.config().catalog.sync_interval)
        {
            *self = Self { of_all: Some(clock::instant()), withheld: BTreeSet::new() };
            return read_configs(control, cluster).await;
        }
        let unread = || {
            let view = &control.routing().clusters[cluster];
            let names = view.directory.visible().map(|topic| &topic.cluster);
            let unread =
                names.filter(|name| view.catalog.get(name).is_some_and(|e| e.config.is_none()));
            Vec::from_iter(unread.filter(|name| !self.withheld.contains(*name)).cloned())
        };
        if catalog::refresh_configs(control, cluster, &unread()).await {
            self.withheld.extend(unread());
        }
    }
}

/// Copies that differ, so that what a lagging broker showed does not stand until the next survey.
#[derive(Default)]
struct Differences {
    since: BTreeMap<ClusterTopic, Instant>,
    last_read: Option<Instant>,
}

impl Differences {
    async fn read_again(&mut self, control: &Control) {
        let now = clock::instant();
        if self.last_read.is_some_and(|at| now < at + RETRY) {
            return;
        }
        self.last_read = Some(now);
        self.since = {
            let state = control.state();
            let differs = |pair_name: &&ClusterTopic| {
                let facts = state.pair_facts(pair_name);
                facts.answering == [true; 2] && matches!(facts.fault(), Some(Different(_)))
            };
            let first_seen = |name: &ClusterTopic| *self.since.get(name).unwrap_or(&now);
            state.shared.copies.keys().filter(differs).map(|n| (n.clone(), first_seen(n))).collect()
        };
        for cluster in 0..2 {
            let recent = self.since.iter().filter(|(_, since)| now < **since + LONGEST_LAG);
            let topics = recent.filter_map(|(pair_name, _)| control.topic_on(cluster, pair_name));
            let names = Vec::from_iter(topics.map(|topic| topic.cluster.clone()));
            catalog::refresh_configs(control, cluster, &names).await;
        }
    }
}

/// Reads every visible topic's settings.
pub(in crate::control) async fn read_configs(control: &Control, cluster: usize) {
    let routing = control.routing();
    let names =
        Vec::from_iter(routing.clusters[cluster].directory.visible().map(|t| t.cluster.clone()));
    catalog::refresh_configs(control, cluster, &names).await;
}

/// The topics that clients can see on either cluster, by their names on the first.
pub(in crate::control) fn visible_pair_names(routing: &RoutingSnapshot) -> BTreeSet<&ClusterTopic> {
    routing
        .clusters
        .iter()
        .flat_map(|view| view.directory.visible())
        .map(|topic| &topic.pair_name)
        .collect()
}

fn add_records(control: &Control) {
    let (routing, all) = (control.routing(), control.config().copy_topics == CopyTopics::All);
    let topics = routing.clusters.iter().flat_map(|view| view.directory.visible());
    let new = Vec::from_iter(
        topics.filter(|t| (all || t.is_alias) && !routing.copies.contains_key(&t.pair_name)),
    );
    if !new.is_empty() {
        control.update(|state| {
            new.iter().for_each(|topic| state.change_copies(&topic.pair_name, |_| {}))
        });
    }
}

/// Topics whose partition counts differ, and which the bridge will not grow by itself.
fn left_unequal(control: &Control) -> BTreeMap<ClusterTopic, [i32; 2]> {
    let state = control.state();
    let unequal = |pair_name: &ClusterTopic| {
        let [first, second] = state.pair_facts(pair_name).copies;
        let counts = [first?.partitions, second?.partitions];
        (counts[0] != counts[1] && next_action(&state, pair_name, [true; 2]).is_none())
            .then(|| (pair_name.clone(), counts))
    };
    state.shared.copies.keys().filter_map(unequal).collect()
}
