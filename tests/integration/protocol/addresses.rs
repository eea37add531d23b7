//! Clients hear only of the bridge's ports, whatever happens to the brokers behind them.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::alter_partition_reassignments_request::*;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::share_fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::*;

use crate::harness::requests::{name, text};
use crate::harness::*;

/// Each broker's port, once Metadata lists exactly these brokers.
#[track_caller]
fn ports_of(bridge: &Bridge, ids: &[i32]) -> BTreeMap<i32, i32> {
    eventually_some(&format!("the brokers are {ids:?}"), || {
        let mut client = Wire::try_connect(&bridge.address(Producer, 1)).ok()?;
        let brokers = client.try_call(12, &requests::metadata(&[])).ok()?.brokers;
        assert!(brokers.iter().all(|broker| broker.host.as_str() == "localhost"), "{brokers:?}");
        let ports: BTreeMap<_, _> = brokers.iter().map(|b| (b.node_id.0, b.port)).collect();
        ports.keys().eq(ids).then_some(ports)
    })
}

fn connect(port: i32) -> Wire {
    Wire::connect(&format!("127.0.0.1:{port}"))
}

fn broker_settings(id: i32) -> DescribeConfigsRequest {
    let broker = DescribeConfigsResource::default().with_resource_type(4);
    let broker = broker.with_resource_name(text(&id.to_string())).with_configuration_keys(None);
    DescribeConfigsRequest::default().with_resources(vec![broker]).with_include_synonyms(true)
}

/// A broker describes no other broker's settings, which tells who is behind a port.
#[track_caller]
fn assert_each_reaches_its_broker(ports: &BTreeMap<i32, i32>) {
    for (&id, &port) in ports {
        eventually(&format!("port {port} reaches broker {id}"), || {
            let reply = connect(port).try_call(4, &broker_settings(id));
            reply.is_ok_and(|reply| reply.results[0].error_code == 0)
        });
    }
}

/// Puts partition 0 on these brokers, and waits until all of them have it and one leads it.
fn move_to(stage: &Stage, topic: &str, brokers: &[i32]) {
    let replicas = brokers.iter().map(|id| BrokerId(*id)).collect();
    let partition = ReassignablePartition::default().with_replicas(Some(replicas));
    let moved = ReassignableTopic::default().with_name(name(&stage.real(topic)));
    let request = AlterPartitionReassignmentsRequest::default().with_timeout_ms(60_000);
    let request = request.with_topics(vec![moved.with_partitions(vec![partition])]);
    assert_eq!(stage.kafka.wire().call(0, &request).responses[0].partitions[0].error_code, 0);
    for id in stage.kafka.ids() {
        eventually("the leader has moved", || {
            let topic = Wire::connect(&stage.kafka.address(id)).topic(&stage.real(topic));
            let first = topic.partitions.iter().find(|p| p.partition_index == 0).unwrap();
            first.replica_nodes.len() == brokers.len()
                && first.isr_nodes.len() == brokers.len()
                && brokers.contains(&first.leader_id.0)
        });
    }
}

fn leader_hints_name_the_bridges_ports(stage: &Stage, ports: &BTreeMap<i32, i32>) {
    // Only a broker that still has the partition gives a hint to a Fetch.
    move_to(stage, ORDERS, &[52]);
    move_to(stage, ORDERS, &[52, 1001]);
    let mut follower = connect(ports[&1001]);
    let id = follower.topic(ORDERS).topic_id;
    let expected = [(52, "localhost".to_owned(), ports[&52])];
    macro_rules! hints {
        ($reply:expr) => {
            Vec::from_iter(
                $reply.node_endpoints.iter().map(|n| (n.node_id.0, n.host.to_string(), n.port)),
            )
        };
    }

    for version in 10..=13 {
        let mut request = requests::produce(ORDERS, 0, requests::batch(&["misdirected"]));
        request.topic_data[0].topic_id = id;
        let reply = follower.call(version, &request);
        let partition = &reply.responses[0].partition_responses[0];
        assert_eq!(partition.error_code, E::NotLeaderOrFollower.code());
        assert_eq!((partition.current_leader.leader_id.0, hints!(reply)), (52, expected.to_vec()));
    }
    for version in 16..=18 {
        let mut request = requests::fetch_by_id(id, 0, 0);
        request.topics[0].partitions[0].current_leader_epoch = 0;
        let reply = follower.call(version, &request);
        let partition = &reply.responses[0].partitions[0];
        assert_eq!((partition.current_leader.leader_id.0, hints!(reply)), (52, expected.to_vec()));
    }
    let topic =
        FetchTopic::default().with_topic_id(id).with_partitions(vec![FetchPartition::default()]);
    let request = ShareFetchRequest::default().with_group_id(Some(name("queue")));
    let request =
        request.with_member_id(Some(text("AAAAAAAAAAAAAAAAAAAAAg"))).with_topics(vec![topic]);
    let reply = follower.call(1, &request.with_max_records(1).with_batch_size(1));
    assert_eq!(hints!(reply), expected, "{reply:?}");
}

/// One test, since a cluster of four takes long to start.
#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn ports_follow_brokers_with_any_ids_as_they_come_go_and_move() {
    let mut kafka = Kafka::builder().ids(&[1, 52, 1001]).start();
    let stage = Stage::on(&kafka);
    let first = ports_of(&stage.bridge, &[1, 52, 1001]);
    assert_each_reaches_its_broker(&first);
    leader_hints_name_the_bridges_ports(&stage, &first);

    let mut bridge = stage.bridge;
    // Broker 70000 will take this port, which leads to any broker until then.
    let mut stray = Wire::connect(&bridge.address(Producer, 0));
    stray.metadata();
    kafka.start(70000);
    let grown = ports_of(&bridge, &[1, 52, 1001, 70000]);
    assert!(first.iter().all(|(id, port)| grown[id] == *port), "{first:?} became {grown:?}");
    assert_each_reaches_its_broker(&grown);
    stray.expect_closed();

    // Brokers 1 and 1001 want the same port, and 1001 must not take it now that it could.
    kafka.stop(1);
    let mut survivors = grown.clone();
    survivors.remove(&1);
    assert_eq!(ports_of(&bridge, &[52, 1001, 70000]), survivors);
    bridge.restart();
    assert_eq!(ports_of(&bridge, &[52, 1001, 70000]), survivors);

    kafka.start_at_new_address(1);
    assert_eq!(ports_of(&bridge, &[1, 52, 1001, 70000]), grown);
    assert_each_reaches_its_broker(&grown);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn describing_the_cluster_or_a_broker_shows_no_real_address() {
    let stage = Stage::on(Kafka::shared());
    let mut client = stage.bridge.wire(Consumer1);
    let brokers = client.call(2, &DescribeClusterRequest::default()).brokers;
    let shown: Vec<_> = brokers.iter().map(|b| format!("{}:{}", b.host, b.port)).collect();
    assert_eq!(shown, [format!("localhost:{}", stage.bridge.port(Consumer1, 1))]);
    let controllers = client.call(2, &DescribeClusterRequest::default().with_endpoint_type(2));
    assert_eq!(controllers.error_code, E::ClusterAuthorizationFailed.code());

    let direct = format!("{:?}", stage.kafka.wire().call(4, &broker_settings(1)));
    assert!(direct.contains(&stage.kafka.address(1)));
    let settings = format!("{:?}", client.call(4, &broker_settings(1)));
    assert!(settings.contains("message.max.bytes"), "{settings}");
    assert!(!settings.contains("127.0.0.1") && !settings.contains("/tmp"), "{settings}");
}

#[test]
fn a_remembered_port_works_as_soon_as_a_restarted_bridge_listens() {
    let mock = rd::mock(3, &[("orders", 6)]);
    let mut bridge = Bridge::on(mock.bootstrap_servers()).without("state_dir").start();
    let mut load = Load::rdkafka(&bridge.bootstrap(Producer), ORDERS, "steady");
    let leaders = [0, 1, 2, 3, 4, 5].map(|partition| {
        bridge.wire(Producer).leader(ORDERS, partition).stream.peer_addr().unwrap().to_string()
    });
    load.wait_for_more(20);

    bridge.kill();
    bridge.launch();
    for (partition, address) in (0..).zip(&leaders) {
        let mut client = eventually_some("the port is open", || Wire::try_connect(address).ok());
        assert_eq!(client.produce(ORDERS, partition, &["with no Metadata first"]), 0);
    }
    load.wait_for_more(20);
    let (acked, stored) = (load.finish(), rd::read_all(&mock.bootstrap_servers(), "orders"));
    assert!(acked.iter().all(|value| stored.contains(value)));
}
