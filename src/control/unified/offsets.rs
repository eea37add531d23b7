//! Reads and writes a group's offsets and their copies, as [`crate::unified::merge`] needs them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::future::join;
use kafka_protocol::protocol::StrBytes;
use tokio::time::{sleep, timeout};

use super::groups::{Store, UnifiedGroup};
use crate::client::groups::Group;
use crate::client::partitions::Partition;
use crate::control::shared::Control;
use crate::control::side::offsets::visible_commits;
use crate::control::starts;
use crate::failover::GroupKey;
use crate::repoint::commits::{self, Commit};
use crate::session::{TwinKey, Uncommitted};
use crate::topics::ClusterTopic;
use crate::unified::{OffsetCopy, Twin, merge};

/// How long a client waits for each step. The far cluster's are not essential.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(100);

type Commits = BTreeMap<TwinKey, Commit>;

struct Offsets<'a> {
    control: &'a Control,
    group: &'a UnifiedGroup,
}

impl Offsets<'_> {
    /// A coordinator that is loading, or has moved, is asked again.
    async fn call<T, F: Future<Output = anyhow::Result<T>>>(
        &self,
        store: Store,
        work: impl Fn(Arc<Group>) -> F,
    ) -> anyhow::Result<T> {
        let trying = async {
            loop {
                ensure!(self.control.is_answering(store.cluster()), "the cluster does not answer");
                let outcome = async {
                    work(
                        self.group
                            .coordinator(store, |index| self.control.side_client(index))
                            .await?,
                    )
                    .await
                }
                .await;
                if !outcome.as_ref().is_err_and(crate::client::is_passing) {
                    return outcome;
                }
                self.group.forget_coordinator(store);
                sleep(RETRY).await;
            }
        };
        let outcome =
            timeout(PATIENCE, trying).await.context("the coordinator does not answer").flatten();
        outcome.inspect_err(|_| self.group.forget_coordinator(store))
    }

    async fn read(&self, store: Store) -> anyhow::Result<Commits> {
        let commits = self.call(store, |group| async move { group.commits().await }).await?;
        let (routing, key) = (self.control.routing(), (!store.is_copy).then(|| self.group.key()));
        let directory = &routing.clusters[store.cluster()].directory;
        let is_cutting = |(name, _): &Partition| {
            directory.by_any_name(name).is_some_and(|topic| topic.is_being_cut())
        };
        ensure!(!commits.keys().any(is_cutting), "a name is being moved");
        let shown = visible_commits(directory, key, &commits).into_iter().map(
            |((pair_name, partition), commit)| {
                ((pair_name, Twin { partition, cluster: store.twins_of }), commit)
            },
        );
        Ok(shown.collect())
    }

    async fn read_copies(&self, twins_of: usize) -> anyhow::Result<BTreeMap<TwinKey, OffsetCopy>> {
        let stored = self.read(Store::copy(twins_of)).await?.into_iter();
        Ok(stored
            .filter_map(|(key, commit)| Some((key, OffsetCopy::from_stored(commit)?)))
            .collect())
    }

    /// What the twins' own cluster has, and the copies.
    async fn read_both(
        &self,
        twins_of: usize,
    ) -> (anyhow::Result<Commits>, anyhow::Result<BTreeMap<TwinKey, OffsetCopy>>) {
        join(self.read(Store::own(twins_of)), self.read_copies(twins_of)).await
    }

    async fn write(&self, store: Store, commits: &Commits) -> anyhow::Result<()> {
        let mut real = BTreeMap::new();
        for ((pair_name, twin), commit) in commits {
            let topic = self
                .control
                .topic_on(store.cluster(), pair_name)
                .filter(|topic| !topic.is_being_cut());
            let topic = topic.context("a name is being moved")?;
            let stored = match topic.history() {
                Some(history) => commits::to_cluster(history, twin.partition, commit),
                None => vec![(&topic.cluster, commit.clone())],
            };
            real.extend(
                stored.into_iter().map(|(name, commit)| ((name.clone(), twin.partition), commit)),
            );
        }
        let real = &Vec::from_iter(real);
        if real.is_empty() {
            Ok(())
        } else {
            self.call(store, |group| async move { group.commit(real).await }).await
        }
    }

    async fn write_copies(
        &self,
        twins_of: usize,
        commits: &Commits,
        copy: impl Fn(&TwinKey, Commit) -> OffsetCopy,
    ) -> anyhow::Result<()> {
        let stored = commits
            .iter()
            .map(|(key, commit)| (key.clone(), copy(key, commit.clone()).to_stored()));
        self.write(Store::copy(twins_of), &stored.collect()).await
    }
}

fn merge_all(own: &Commits, copies: &BTreeMap<TwinKey, OffsetCopy>) -> Commits {
    let keys = BTreeSet::from_iter(own.keys().chain(copies.keys())).into_iter();
    keys.filter_map(|key| Some((key.clone(), merge(own.get(key), copies.get(key))?))).collect()
}

/// Nothing unless the near cluster answers. Those of `to_start` that have no offset may get one.
pub(in crate::control) async fn committed(
    control: &Control,
    near: usize,
    client: u64,
    id: &StrBytes,
    to_start: Vec<TwinKey>,
) -> Option<Commits> {
    let group = control.unified_groups.get(id, !to_start.is_empty());
    let offsets = Offsets { control, group: &group };
    let ((own, far_copies), (far_own, copies)) =
        join(offsets.read_both(near), offsets.read_both(1 - near)).await;
    let mut all = merge_all(&own.ok()?, &far_copies.unwrap_or_default());
    all.append(&mut merge_all(&far_own.unwrap_or_default(), &copies.ok()?));
    // The group may bring offsets from the consumer ranges, which have no copy yet.
    if !to_start.is_empty() {
        group.note_difference();
    }

    let mut uncommitted: [BTreeMap<_, Vec<_>>; 2] = Default::default();
    for (pair_name, twin) in to_start.into_iter().filter(|key| !all.contains_key(key)) {
        uncommitted[twin.cluster].entry(pair_name).or_default().push(twin.partition);
    }
    for (cluster, topics) in uncommitted.into_iter().enumerate() {
        let asked = Vec::from_iter(topics.into_iter().filter_map(|(pair_name, partitions)| {
            let topic = control.topic_on(cluster, &pair_name)?;
            Some(Uncommitted { client, group: GroupKey::of(id), topic, partitions })
        }));
        for ((_, name, partition), offset) in
            starts::resolve(control, cluster, &asked, true).await?
        {
            let topic = &asked.iter().find(|one| one.topic.cluster == name)?.topic;
            let start = Commit { offset, metadata: String::new() };
            all.insert((topic.pair_name.clone(), Twin { partition, cluster }), start);
        }
    }
    Some(all)
}

/// The coordinator has the near twins' offsets already. True once the near cluster has the others'.
pub(in crate::control) async fn commit(
    control: &Control,
    near: usize,
    id: &StrBytes,
    commits: Vec<(TwinKey, Commit)>,
) -> bool {
    let (group, far) = (control.unified_groups.get(id, true), 1 - near);
    let (offsets, _not_while_evening_out) =
        (Offsets { control, group: &group }, group.writing.read().await);
    let (of_near, of_far): (Commits, Commits) =
        commits.into_iter().partition(|((_, twin), _)| twin.cluster == near);

    let plain = |_: &_, commit| OffsetCopy::of(commit);
    let (copied, delivered) =
        join(offsets.write_copies(near, &of_near, plain), offsets.write(Store::own(far), &of_far))
            .await;
    if copied.is_err() || delivered.is_err() {
        group.note_difference();
    }
    if delivered.is_ok() {
        return offsets.write_copies(far, &of_far, plain).await.is_ok();
    }
    let Ok(before) = offsets.read_copies(far).await else { return false };
    offsets
        .write_copies(far, &of_far, |key, commit| OffsetCopy::undelivered(commit, before.get(key)))
        .await
        .is_ok()
}

/// Brings each twin's own cluster and its copy to the commit that counts. With `renew` it writes
/// every copy again, so that none expires, and restores what has expired.
pub(super) async fn even_out(
    control: &Control,
    group: &UnifiedGroup,
    renew: bool,
) -> anyhow::Result<()> {
    let (offsets, _no_commit_in_between) =
        (Offsets { control, group }, group.writing.write().await);
    let even_out = async |twins_of: usize| {
        let (own, copies) = offsets.read_both(twins_of).await;
        let (own, copies) = (own?, copies?);
        let mut merged = merge_all(&own, &copies);
        // What the own cluster lacks may have just been deleted, and its copy be about to go.
        merged.retain(|key, _| renew || own.contains_key(key) || copies[key].replaces.is_some());
        let undelivered = merged.iter().filter(|(key, commit)| own.get(key) != Some(commit));
        let undelivered =
            Commits::from_iter(undelivered.map(|(key, commit)| (key.clone(), commit.clone())));
        // A coordinator refuses this while the group has members. They commit for themselves.
        let delivered = offsets.write(Store::own(twins_of), &undelivered).await;
        merged.retain(|key, commit| {
            (delivered.is_ok() || !undelivered.contains_key(key))
                && (renew || copies.get(key) != Some(&OffsetCopy::of(commit.clone())))
        });
        offsets
            .write_copies(twins_of, &merged, |_, commit| OffsetCopy::of(commit))
            .await
            .and(delivered)
    };
    let (first, second) = join(even_out(0), even_out(1)).await;
    first.and(second)
}

/// Other replicas know a group of the unified range by its copies, so they are there before its
/// first commit. An offset of -1 counts as none.
pub(super) async fn create_copy_groups(
    control: &Control,
    group: &UnifiedGroup,
) -> anyhow::Result<()> {
    let topic = ClusterTopic::new(control.config().naming.state_topic.clone());
    let partition = (topic.expect("the config has checked it"), 0);
    let none = &[(partition, Commit { offset: -1, ..Commit::default() })];
    let offsets = Offsets { control, group };
    let create =
        |of| offsets.call(Store::copy(of), |group| async move { group.commit(none).await });
    let (first, second) = join(create(0), create(1)).await;
    first.and(second)
}

/// A client has deleted a group on one cluster. Its copy would bring the offsets back. From the
/// unified range, the group goes on the other cluster too.
pub(in crate::control) async fn delete_group(
    control: &Control,
    cluster: usize,
    id: &StrBytes,
    is_unified: bool,
) {
    let group = control.unified_groups.get(id, false);
    let stores = [Store::copy(cluster), Store::copy(1 - cluster), Store::own(1 - cluster)];
    let (offsets, _no_write_in_between) =
        (Offsets { control, group: &group }, group.writing.write().await);
    for store in stores.into_iter().take(if is_unified { 3 } else { 1 }) {
        report(id, offsets.call(store, |group| async move { group.delete().await }).await);
    }
}

/// A client has deleted these offsets on one cluster, so their copies go too.
pub(in crate::control) async fn delete_offsets(
    control: &Control,
    cluster: usize,
    id: &StrBytes,
    pair_partitions: &[Partition],
) {
    let (group, store) = (control.unified_groups.get(id, false), Store::copy(cluster));
    let real = pair_partitions.iter().flat_map(|(pair_name, index)| {
        let topic = control.topic_on(store.cluster(), pair_name);
        let old = topic
            .iter()
            .filter_map(|topic| topic.history())
            .flat_map(|history| history.old_topics());
        Vec::from_iter(
            old.chain(topic.iter().map(|topic| &topic.cluster)).map(|name| (name.clone(), *index)),
        )
    });
    let real = BTreeSet::from_iter(real);
    let (real, offsets) = (&Vec::from_iter(real), Offsets { control, group: &group });
    let _no_write_in_between = group.writing.write().await;
    report(id, offsets.call(store, |group| async move { group.delete_offsets(real).await }).await);
}

fn report(group: &str, deleted: anyhow::Result<()>) {
    if let Err(error) = deleted {
        tracing::warn!(?group, %error, "the other cluster keeps offsets of this group, which the unified range may use; delete them again once it answers");
    }
}
