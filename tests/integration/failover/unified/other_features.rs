//! What applies on the other ranges applies here, and what cannot be served is refused.

use kafka_protocol::ResponseError as E;

use super::*;
use crate::security::pki::{self, Ca};

#[test]
fn a_config_that_cannot_work_is_refused_with_the_fix() {
    let passthrough =
        "sasl = { passthrough = true, mechanism = 'PLAIN', username = 'u', password = 'p' }";
    let pair = |config: &str| Bridge::on_pair("a:1", "b:1").unified().config(config);
    let overlapping = "listen = { consumer2 = '4200-4250', unified = '4250-4300' }";
    for (bridge, fix) in [
        (Bridge::on("a:1").unified(), "needs two clusters"),
        (
            pair(&format!("clusters = [{{ {passthrough} }}, {{ {passthrough} }}]")),
            "SASL passthrough",
        ),
        (pair(overlapping), "overlaps `listen.consumer2`"),
        (pair("listen.unified = '4400-4401'"), "give it 8"),
        (pair("replicas.enabled = false"), "set `replicas.enabled = true`"),
    ] {
        let printed = bridge.command(&["check", "--config", "bridge.toml"]).run().failed();
        assert!(printed.contains("listen.unified") && printed.contains(fix), "{printed}");
    }
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn transactions_share_groups_and_the_copies_are_refused_and_listed() {
    let bridge = start("");
    let mut wire = bridge.wire(Unified);
    let init = InitProducerIdRequest::default().with_transactional_id(Some(name("t")));
    assert_eq!(wire.call(4, &init).error_code, E::TransactionalIdAuthorizationFailed.code());
    let join =
        ShareGroupHeartbeatRequest::default().with_group_id(name("s")).with_member_id(text("m"));
    assert_eq!(wire.call(1, &join).error_code, E::GroupAuthorizationFailed.code());
    let fetch =
        ShareFetchRequest::default().with_group_id(Some(name("s"))).with_member_id(Some(text("m")));
    assert_eq!(wire.call(1, &fetch).error_code, E::GroupAuthorizationFailed.code());
    let find = FindCoordinatorRequest::default().with_key(text("g.hermes-copy"));
    assert_eq!(
        bridge.wire(Consumer1).call(3, &find).error_code,
        E::GroupAuthorizationFailed.code()
    );
    let refusals = bridge.get("/api/v1/refusals").body;
    for why in
        ["transactions cannot span two clusters", "takes no share groups", "copies of offsets"]
    {
        assert!(refusals.contains(why), "{refusals}");
    }
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn tls_access_rules_aliases_and_metrics_apply_to_side_reads() {
    let (ca, target) = (Ca::new("Client CA"), unique("real-itsm"));
    Kafka::shared().create_topic(&target, 1);
    Kafka::shared_old().create_topic(&format!("dcb.{target}"), 1);
    rd::produce(&Kafka::shared().bootstrap(), &target, &["a"]);
    rd::produce(&Kafka::shared_old().bootstrap(), &format!("dcb.{target}"), &["x", "y"]);
    let rules = "access = [{ identity = 'reader', read = ['orders'], groups = ['*'] }, { identity = 'keeper', admin = ['orders'] }]";
    let bridge =
        ca.guard(on_shared_pair().unified()).config(rules).aliases(&[("orders", &target)]).start();

    let own = ca.issue("reader");
    assert_eq!(
        rd::read_all_with(&bridge.bootstrap(Unified), ORDERS, &pki::rd_settings(&ca.pem, &own)),
        ["a", "x", "y"]
    );
    let records =
        |cluster| bridge.metric("topic_records_total", &[("cluster", cluster), ("topic", ORDERS)]);
    assert_eq!(["dca", "dcb"].map(records), [1.0, 2.0]);
    let tcp = std::net::TcpStream::connect(bridge.address(Unified, 1)).unwrap();
    let mut keeper = pki::over(tcp, &ca.pem, Some(&ca.issue("keeper")));
    assert_eq!(keeper.fetch(ORDERS, 1, 0), Err(E::TopicAuthorizationFailed.code()));
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn side_reads_count_against_quotas_and_limits_count_real_partitions() {
    let bridge = start("limits = { consume_rate = '10 kB/s', max_partitions_per_topic = 3 }");
    store(&bridge, &[], &[&"x".repeat(200_000)]);
    let mut wire = bridge.wire(Unified);
    read(&mut wire, 1, 0).unwrap();
    let paused = wire.call(12, &requests::fetch(ORDERS, 1, 0));
    assert!(paused.responses.is_empty() && paused.throttle_time_ms > 1000, "{paused:?}");

    let create = |count| {
        bridge
            .wire(Unified)
            .call(7, &requests::create_topic("snc.acme.new", count))
            .topics
            .remove(0)
    };
    assert_eq!(create(4).error_code, E::PolicyViolation.code());
    assert_eq!(create(3).num_partitions, 6);
    eventually("the copy is made", || {
        super::super::partitions(Kafka::shared_old(), &bridge.copy_of("new")) == 3
    });
    let delete = DeleteTopicsRequest::default()
        .with_timeout_ms(60_000)
        .with_topic_names(vec![name("snc.acme.new")]);
    assert_eq!(bridge.wire(Unified).call(5, &delete).responses[0].error_code, 0);
    eventually("both copies are gone", || {
        !Kafka::shared().topics().contains(&bridge.real("new"))
            && !Kafka::shared_old().topics().contains(&bridge.copy_of("new"))
    });
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn the_status_and_the_connection_test_include_the_range() {
    let bridge = start("");
    let run =
        |arguments: &[&str]| bridge.command(arguments).args(["--config", "bridge.toml"]).run().ok();
    let status = run(&["status"]);
    assert!(
        status.lines().any(|line| line.contains("unified") && line.contains("both clusters")),
        "{status}"
    );
    for active in ["dca", "dcb"] {
        bridge.fail_over(active);
        let tested = run(&["test-connection", "--bridge", "localhost"]);
        assert!(tested.contains("to unified"), "{tested}");
    }
}
