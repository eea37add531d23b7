//! Small worlds for a session, with names short enough for a fuzzer to find.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use uuid::Uuid;

use crate::config;
use crate::kafka::APIS;
use crate::policy::Quotas;
use crate::routing::{Broker, PortMap};
use crate::session::{View, World};
use crate::topics::{Alias, AliasSource, Bindings, Catalog, ClusterTopic, Directory, Sighting};

const CONFIG: &str = "
    topic_prefix = 'p.'
    group_prefix = 'g.'
    auto_create_topics = true
    limits = { produce_rate = '1 kB/s', consume_rate = '1 kB/s' }
    clusters = [{ bootstrap_servers = 'a:1' }]";

/// Clients see `s.a` for `p.a`, and the alias `s.l` for `t`. The topic `h` is hidden.
pub fn world(clusters: usize, passthrough: bool) -> World {
    let mut config = config::parse(CONFIG, Path::new("")).unwrap_or_else(|all| panic!("{all}"));
    config.naming.client_prefix = "s.".into();
    let topic = |name: &str| ClusterTopic::new(name.into()).unwrap();
    let mut catalog = Catalog::default();
    for (name, id) in ["p.a", "t", "h"].into_iter().zip(1..) {
        let id = Uuid::from_bytes([id; 16]);
        catalog.learn(&Sighting { name: topic(name), id, partitions: 2 }, 0);
    }
    let alias =
        Alias { name: "l".into(), topic: topic("t"), force: false, source: AliasSource::File };
    let bindings = Bindings::default().towards(&[alias], &config.naming, &catalog, |_| false).0;
    let view = View {
        code: "dca".into(),
        passthrough,
        brokers: vec![Broker::from_wire(1, "broker", 9092).unwrap()],
        ports: PortMap::default().assign(&[1], &BTreeMap::new(), 4),
        directory: Directory::new(config.naming.into(), bindings.into(), "", &catalog).into(),
        catalog: catalog.into(),
        versions: Arc::new(APIS.iter().map(|api| (api.key as i16, api.versions.clone())).collect()),
        default_partitions: 1,
        ledger: Arc::default(),
    };
    World {
        rules: config.rules.into(),
        endpoints: config.listen.endpoints.into(),
        quotas: Quotas::default().changed_to(&config.rates, 1, Instant::now()).unwrap().into(),
        clusters: vec![view; clusters],
        activation: Default::default(),
        copies: Arc::default(),
        generation: Default::default(),
        handed_over: Default::default(),
        settled: Default::default(),
        progress: Arc::default(),
    }
}
