//! The one-to-one mapping between clients' names and one cluster's topics.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use uuid::Uuid;

use super::aliases::{Mask, ShortName};
use super::{
    BadName, Bindings, Catalog, ClientTopic, ClusterTopic, Histories, History, Naming, Span,
};

/// A topic that clients can name. It need not exist.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Topic {
    pub client: ClientTopic,
    pub cluster: ClusterTopic,
    /// Its name on the first cluster, under which both copies of a pair are known.
    pub pair_name: ClusterTopic,
    /// Where the short name starts in `client`.
    short_at: usize,
    pub namespace: Arc<str>,
    pub mask: Option<Mask>,
    pub is_alias: bool,
    pub is_internal: bool,
    /// The id on the cluster: nil if unknown.
    pub id: Uuid,
    /// Zero if the catalog has no such active topic.
    pub partitions: i32,
    log: Log,
}

/// How clients' offsets relate to the topic's.
#[derive(Debug, PartialEq, Eq)]
enum Log {
    Plain,
    /// It is continuous, and has not moved.
    Continuous,
    /// It has changed topics, and this cluster's cut is not known yet.
    BeingCut,
    Moved(Arc<History>),
}

impl Topic {
    pub fn is_continuous(&self) -> bool {
        self.log != Log::Plain
    }

    pub fn is_being_cut(&self) -> bool {
        self.log == Log::BeingCut
    }

    pub fn history(&self) -> Option<&History> {
        let Log::Moved(history) = &self.log else { return None };
        Some(history)
    }

    /// The part of a partition that the topic itself holds.
    pub fn span(&self, partition: i32) -> Span {
        self.history().map_or(Span::WHOLE, |history| history.current_span(partition))
    }
    pub fn short(&self) -> &str {
        &self.client[self.short_at..]
    }

    /// An id that is the same on both clusters of a pair.
    pub fn pair_id(&self) -> Uuid {
        Uuid::from_u128(xxhash_rust::xxh3::xxh3_128(self.client.as_bytes()))
    }

    pub fn exists(&self) -> bool {
        self.partitions > 0
    }
}

/// Finds topics by either name and either id. Those in the catalog are worked out in advance.
pub(crate) struct Directory {
    naming: Arc<Naming>,
    bindings: Arc<Bindings>,
    histories: Arc<Histories>,
    /// The name that each old segment's topic belongs to, by the topic's name on this cluster.
    retired: HashMap<ClusterTopic, ShortName>,
    moved: Vec<Arc<Topic>>,
    being_cut: Vec<Arc<Topic>>,
    /// What this cluster's names have in front of the first cluster's.
    cluster_prefix: String,
    /// Each alias's short name, by its target.
    aliased: HashMap<ClusterTopic, ShortName>,
    by_client: HashMap<ClientTopic, Arc<Topic>>,
    by_cluster: HashMap<ClusterTopic, Arc<Topic>>,
    by_shown_id: HashMap<Uuid, Arc<Topic>>,
    by_pair_id: OnceLock<HashMap<Uuid, Arc<Topic>>>,
    /// Nothing for a hidden topic.
    by_id: HashMap<Uuid, Option<Arc<Topic>>>,
    /// The ids under which clients knew topics that have been deleted.
    deleted: foldhash::HashSet<Uuid>,
    /// By namespace.
    partitions: HashMap<Arc<str>, u64>,
}

impl Directory {
    pub fn new(
        naming: Arc<Naming>,
        bindings: Arc<Bindings>,
        histories: Arc<Histories>,
        cluster_prefix: &str,
        catalog: &Catalog,
    ) -> Self {
        let moved = Vec::from_iter(
            bindings.names.iter().filter(|(_, binding)| binding.first_move().is_some()),
        );
        let mut retired = HashMap::default();
        for (name, binding) in &moved {
            let before = |first| History::before_cut(first, histories.get(*name), cluster_prefix);
            let Some(Ok(known)) = binding.first_move().map(before) else { continue };
            let old = known.old.iter().chain([&known.current]);
            retired.extend(old.map(|segment| (segment.topic.clone(), (*name).clone())));
        }
        let moved = Vec::from_iter(moved.into_iter().map(|(name, _)| name.clone()));
        let mut directory = Self {
            retired,
            histories,
            moved: Vec::new(),
            being_cut: Vec::new(),
            aliased: bindings
                .targets()
                .map(|(name, topic)| (topic.clone(), name.clone()))
                .collect(),
            naming,
            bindings,
            cluster_prefix: cluster_prefix.into(),
            by_client: HashMap::default(),
            by_cluster: HashMap::default(),
            by_shown_id: HashMap::default(),
            by_pair_id: OnceLock::new(),
            by_id: HashMap::default(),
            deleted: Default::default(),
            partitions: HashMap::default(),
        };
        for (name, entry) in catalog.active() {
            let (id, partitions) = (entry.id, entry.partitions);
            let topic = directory.trace(name).map(|mut topic| {
                // It was deleted and created anew, so its offsets have begun again.
                if topic.history().is_some_and(|history| history.current.topic_id != id) {
                    topic.log = Log::BeingCut;
                }
                Arc::new(Topic { id, partitions, ..topic })
            });
            if let Some(topic) = &topic {
                directory.by_client.insert(topic.client.clone(), topic.clone());
                directory.by_cluster.insert(topic.cluster.clone(), topic.clone());
                directory.by_shown_id.insert(topic.mask.map_or(id, |mask| mask.id), topic.clone());
            }
            directory.by_id.insert(id, topic);
        }
        for topic in directory.by_client.values().filter(|topic| !topic.is_internal) {
            *directory.partitions.entry(topic.namespace.clone()).or_default() +=
                topic.partitions as u64;
        }
        for (name, entry) in catalog.iter().filter(|(_, entry)| entry.inactive_since.is_some()) {
            let ids = directory
                .trace(name)
                .map(|own| [own.mask.map_or(entry.id, |mask| mask.id), own.pair_id()]);
            directory.deleted.extend(ids.into_iter().flatten());
        }
        let moved = moved.iter().filter_map(|name| directory.by_short_name(name));
        (directory.being_cut, directory.moved) =
            Vec::from_iter(moved).into_iter().partition(|topic| topic.is_being_cut());
        directory
    }

    /// The names that have a history, in order.
    pub fn moved(&self) -> &[Arc<Topic>] {
        &self.moved
    }

    pub fn being_cut(&self) -> &[Arc<Topic>] {
        &self.being_cut
    }

    /// For a name that is being cut. The offsets that clients have seen stay valid after the cut.
    pub fn history_before_cut(&self, topic: &Topic) -> Option<Arc<History>> {
        let binding = self.bindings.names.get(topic.short()).filter(|_| topic.is_being_cut())?;
        let stored = self.histories.get(topic.short());
        History::before_cut(binding.first_move()?, stored, &self.cluster_prefix).ok()
    }

    pub fn has_histories(&self) -> bool {
        !self.moved.is_empty()
    }

    pub fn cluster_prefix(&self) -> &str {
        &self.cluster_prefix
    }

    /// Like [`Self::by_cluster_name`], but an old segment's topic gives the name that it belongs to.
    pub fn by_any_name(&self, name: &str) -> Option<Arc<Topic>> {
        self.by_cluster_name(name).or_else(|| self.by_short_name(self.retired.get(name)?))
    }

    fn by_short_name(&self, name: &str) -> Option<Arc<Topic>> {
        self.by_client_name(&self.naming.client_name(name).ok()?).ok()?
    }

    /// The topic behind a client's name. Nothing if no topic can have that name.
    pub fn by_client_name(&self, name: &str) -> Result<Option<Arc<Topic>>, BadName> {
        match self.by_client.get(name) {
            Some(topic) => Ok(Some(topic.clone())),
            None => Ok(self.map(name)?.map(Arc::new)),
        }
    }

    /// Nothing if the topic is hidden.
    pub fn by_cluster_name(&self, name: &str) -> Option<Arc<Topic>> {
        self.by_cluster.get(name).cloned().or_else(|| self.trace(name).map(Arc::new))
    }

    /// The topic whose name on the first cluster is `pair_name`.
    pub fn by_pair_name(&self, pair_name: &str) -> Option<Arc<Topic>> {
        self.by_cluster_name(&format!("{}{pair_name}", self.cluster_prefix))
    }

    pub fn by_shown_id(&self, id: Uuid) -> Option<Arc<Topic>> {
        self.by_shown_id.get(&id).filter(|topic| !topic.id.is_nil()).cloned()
    }

    pub fn by_pair_id(&self, id: Uuid) -> Option<Arc<Topic>> {
        let all =
            || self.by_client.values().map(|topic| (topic.pair_id(), topic.clone())).collect();
        self.by_pair_id.get_or_init(all).get(&id).cloned()
    }

    /// `Some(None)` for an id that is known, but hidden.
    pub fn by_cluster_id(&self, id: Uuid) -> Option<Option<Arc<Topic>>> {
        self.by_id.get(&id).filter(|_| !id.is_nil()).cloned()
    }

    /// The topics that exist, less Kafka's own, in no order.
    pub fn visible(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.by_client.values().filter(|topic| !topic.is_internal)
    }

    /// Of all visible topics.
    pub fn partitions(&self) -> u64 {
        self.partitions.values().sum()
    }

    pub fn partitions_in(&self, namespace: &str) -> u64 {
        self.partitions.get(namespace).copied().unwrap_or(0)
    }

    pub fn was_deleted(&self, shown_id: Uuid) -> bool {
        self.deleted.contains(&shown_id)
    }

    /// Zero for a topic that is hidden, or not in the catalog.
    pub fn partitions_of(&self, name: &ClusterTopic) -> i32 {
        self.by_cluster.get(name).map_or(0, |topic| topic.partitions)
    }

    pub fn is_built_from(
        &self,
        naming: &Naming,
        bindings: &Arc<Bindings>,
        histories: &Arc<Histories>,
    ) -> bool {
        Arc::ptr_eq(&self.bindings, bindings)
            && Arc::ptr_eq(&self.histories, histories)
            && *self.naming == *naming
    }

    pub fn naming(&self) -> &Naming {
        &self.naming
    }

    fn map(&self, name: &str) -> Result<Option<Topic>, BadName> {
        let client = ClientTopic::new(name.into())?;
        let is_internal = Naming::is_internal(name);
        let short = self.naming.short_of(name).or(is_internal.then_some(name));
        let Some(short) = short.filter(|short| !short.is_empty()) else { return Ok(None) };

        let target = self.bindings.target(short);
        let pair_name = match target {
            _ if is_internal => ClusterTopic::new(name.into())?,
            Some(target) => target.clone(),
            None => self.naming.plain_topic(short)?,
        };

        let cluster = match &*self.cluster_prefix {
            prefix if prefix.is_empty() || is_internal => pair_name.clone(),
            prefix => ClusterTopic::new(format!("{prefix}{pair_name}"))?,
        };
        let taken = target.is_none()
            && (self.aliased.contains_key(&pair_name) || self.retired.contains_key(&cluster));
        let reserved = self.naming.is_reserved(&pair_name) || self.naming.is_reserved(&cluster);
        if !is_internal && (taken || reserved) {
            return Ok(None);
        }
        Ok(Some(Topic {
            short_at: name.len() - short.len(),
            namespace: self.naming.namespace(short),
            mask: self.bindings.names.get(short).map(|binding| binding.mask),
            log: self.log(short, &cluster),
            is_alias: target.is_some(),
            is_internal,
            id: Uuid::nil(),
            partitions: 0,
            client,
            cluster,
            pair_name,
        }))
    }

    fn log(&self, short: &str, cluster: &ClusterTopic) -> Log {
        let Some(binding) = self.bindings.names.get(short).filter(|own| own.continuity.is_some())
        else {
            return Log::Plain;
        };
        let Some(first_move) = binding.first_move() else { return Log::Continuous };
        let is_cut = |known: &&Arc<History>| {
            (known.since, known.revision, &known.current.topic)
                == (first_move.revision, binding.mask.revision, cluster)
        };
        self.histories.get(short).filter(is_cut).cloned().map_or(Log::BeingCut, Log::Moved)
    }

    /// The way back. A name counts only if it maps to this very topic, which keeps the mapping
    /// one to one when an alias shadows a plain name.
    fn trace(&self, name: &str) -> Option<Topic> {
        if Naming::is_internal(name) {
            return self.map(name).ok()?;
        }
        let pair_name = name.strip_prefix(&self.cluster_prefix)?;
        let short = match self.aliased.get(pair_name) {
            Some(alias) => &**alias,
            None => pair_name.strip_prefix(&self.naming.topic_prefix)?,
        };
        let topic = self.map(&self.naming.client_name(short).ok()?).ok()??;
        (*topic.cluster == *name).then_some(topic)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::topics::Namespace;
    use crate::topics::samples::{bindings, catalog};

    fn directory(prefixes: [&str; 3], pairs: &[(&str, &str)], topics: &[&str]) -> Directory {
        let space =
            |name: &str, prefix: &str| Namespace { name: name.into(), prefix: prefix.into() };
        let naming = Naming {
            client_prefix: prefixes[0].into(),
            topic_prefix: prefixes[1].into(),
            state_topic: "__state".into(),
            namespaces: vec![space("pay", "hr.pay"), space("hr", "hr.")],
            ..Naming::default()
        };
        let catalog = catalog(topics);
        let bindings = bindings(1, pairs);
        Directory::new(naming.into(), bindings.into(), Arc::default(), prefixes[2], &catalog)
    }

    fn cluster_name(directory: &Directory, name: &str) -> Option<String> {
        directory.by_client_name(name).unwrap().map(|topic| topic.cluster.to_string())
    }

    #[test]
    fn names_map_as_the_manual_says() {
        let second = directory(["snc.acme.", "p.", "dcb."], &[("inc", "itsm.inc")], &[]);
        assert_eq!(cluster_name(&second, "snc.acme.orders").unwrap(), "dcb.p.orders");
        assert_eq!(cluster_name(&second, "snc.acme.inc").unwrap(), "dcb.itsm.inc");
        assert_eq!(cluster_name(&second, "__consumer_offsets").unwrap(), "__consumer_offsets");
        assert_eq!(cluster_name(&second, "orders"), None);
        assert_eq!(second.by_cluster_name("dcb.other"), None);
    }

    #[test]
    fn an_alias_hides_its_target_and_reserved_topics_have_no_plain_name() {
        let first = directory(["snc.acme.", "", ""], &[("inc", "real")], &["real", "inc"]);
        for name in ["real", "__state", "__consumer_offsets"] {
            assert_eq!(cluster_name(&first, &format!("snc.acme.{name}")), None);
        }
        assert_eq!(first.by_cluster_name("inc"), None);
        assert_eq!(first.by_shown_id(Uuid::from_u128(1)), None, "the target's own id");
    }

    #[test]
    fn lengths_are_checked_on_both_sides() {
        let first = directory(["", &"p".repeat(60), ""], &[], &[]);
        assert!(first.by_client_name(&"n".repeat(189)).is_ok());
        let limit = |len| match first.by_client_name(&"n".repeat(len)) {
            Err(BadName::TooLong { limit, .. }) => limit,
            other => panic!("{other:?}"),
        };
        assert_eq!((limit(190), limit(201)), (249, 200));
    }

    #[test]
    fn the_longest_namespace_wins() {
        let first = directory(["snc.acme.", "", ""], &[], &[]);
        let spaces = ["hr.payslips", "hr.leave", "it"]
            .map(|name| first.by_cluster_name(name).unwrap().namespace.to_string());
        assert_eq!(spaces, ["pay", "hr", "default"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_mapping_is_one_to_one_and_round_trips(
            prefixes in ["[ab]{0,2}", "[ab]{0,2}", "[ab]{0,2}"],
            names in prop::collection::btree_set("[ab]{1,3}", 0..4),
            targets in prop::collection::btree_set("[ab]{1,4}", 0..4),
            probes in prop::collection::vec("[ab]{1,6}", 40),
        ) {
            let pairs: Vec<_> = names.iter().zip(&targets).map(|(n, t)| (&**n, &**t)).collect();
            let known: Vec<_> = probes[..20].iter().map(String::as_str).collect();
            let directory = directory(prefixes.each_ref().map(String::as_str), &pairs, &known);
            for name in &probes {
                if let Some(topic) = directory.by_client_name(name).unwrap() {
                    prop_assert_eq!(directory.by_cluster_name(&topic.cluster), Some(topic));
                }
                if let Some(topic) = directory.by_cluster_name(name) {
                    prop_assert_eq!(directory.by_client_name(&topic.client), Ok(Some(topic)));
                }
            }
        }
    }
}
