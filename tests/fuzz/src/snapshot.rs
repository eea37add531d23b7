//! Small snapshots for a session, with names short enough for a fuzzer to find.

use std::collections::BTreeMap;

use std::sync::Arc;
use std::time::Instant;

use uuid::Uuid;

use crate::kafka::APIS;
use crate::routing::{Broker, Endpoints, PortMap};
use crate::throttle::Quotas;
use crate::topics::{Binding, Bindings, Catalog, ClusterTopic, Directory, Mask, TopicMetadata};
use crate::view::{ClusterView, RoutingSnapshot};

const CONFIG: &str = "
    topic_prefix = 'p.'
    group_prefix = 'g.'
    auto_create_topics = true
    limits = { produce_rate = '1 kB/s', consume_rate = '1 kB/s' }
    clusters = [{ bootstrap_servers = 'a:1' }]";

/// Clients see `s.a` for `p.a`, and the alias `s.l` for `t`. The topic `h` is hidden.
pub fn snapshot(clusters: usize, passthrough: bool) -> RoutingSnapshot {
    let folder = tempfile::tempdir().unwrap();
    let mut config = crate::load(CONFIG, folder.path()).unwrap_or_else(|all| panic!("{all}"));
    config.naming.client_prefix = "s.".into();
    let topic = |name: &str| ClusterTopic::new(name.into()).unwrap();
    let mut catalog = Catalog::default();
    for (name, id) in ["p.a", "t", "h"].into_iter().zip(1..) {
        let id = Uuid::from_bytes([id; 16]);
        catalog.learn(&TopicMetadata { name: topic(name), id, partitions: 2, replicas: 1 }, 0);
    }
    let mut bindings = Bindings::default();
    let mask = Mask { id: Uuid::from_bytes([9; 16]), epoch: 1, revision: 1 };
    bindings.bind("l".into(), Binding { topic: Some(topic("t")), mask, continuity: None });
    let view = ClusterView {
        code: "dca".into(),
        passthrough,
        brokers: vec![Broker::from_wire(1, "broker", 9092).unwrap()],
        ports: PortMap::default().assign(&[1], &BTreeMap::new(), 4),
        directory: Directory::new(
            config.naming.into(),
            bindings.into(),
            Arc::default(),
            "",
            &catalog,
        )
        .into(),
        catalog: catalog.into(),
        versions: Arc::new(APIS.iter().map(|api| (api.key as i16, api.versions.clone())).collect()),
        default_partitions: 1,
        reservations: Arc::default(),
    };
    RoutingSnapshot {
        rules: config.rules.into(),
        endpoints: Endpoints {
            ranges: vec![config.listen.endpoints.ranges[0]; 2 + clusters],
            ..config.listen.endpoints
        }
        .into(),
        quotas: Quotas::default().changed_to(&config.rates, Instant::now()).unwrap().into(),
        clusters: vec![view; clusters],
        activation: Default::default(),
        switched_at: None,
        copies: Arc::default(),
        starts: Arc::default(),
        resets: Arc::default(),
        epoch: 0,
        unsettled: Arc::default(),
        holds: Arc::default(),
        ends: Arc::default(),
        leases: crate::repoint::Leases::new(false, Instant::now()).into(),
        producers: Arc::default(),
    }
}
