//! The drill: three kinds of producer write through every kind of outage.

use std::fs;
use std::process::Command;

use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::{AlterPartitionReassignmentsRequest, BrokerId, ElectLeadersRequest};

use super::producers::Producers;
use super::{ORDERS, grow, partitions};
use crate::harness::*;

/// Long enough for a busy machine to keep a healthy cluster.
const TIMES: &str = "failover = { after = '6s', failback_after = '3s' }";
const FIRST_IDS: [i32; 3] = [1, 2, 3];

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn no_acknowledged_record_is_lost_in_any_outage() {
    let _turn = Turn::take();
    let (mut first, second) = std::thread::scope(|scope| {
        let second = scope.spawn(|| Kafka::builder().ids(&[1005]).start());
        (Kafka::builder().ids(&FIRST_IDS).start(), second.join().unwrap())
    });
    let replica = |bind: &str| {
        let bridge = Bridge::on_pair(first.bootstrap(), second.bootstrap());
        bridge.config(TIMES).config(&format!("listen.bind = '{bind}'"))
    };
    let mut one = replica("127.0.0.2").start();
    let mut two = replica("127.0.0.3").ports_of(&one).start();
    let _balancer = balance(&[&one, &two]);

    one.wire(Producer).create_topic(ORDERS, 3);
    raise_leader_epochs(&first, "orders", 50);
    assert!(second.wire().topic("dcb.orders").partitions.iter().all(|p| p.leader_epoch == 0));
    let mut producers = Producers::start(&one.bootstrap(Producer), ORDERS);

    // The broker that matters most to the bridge is the one that takes its own writes.
    let victim = first.wire().topic("__hermes_bridge_state").partitions[0].leader_id.0;
    step("kill -9 of one broker");
    first.kill(victim);
    producers.go_on();
    producers.go_on();
    assert_eq!((one.switches(), two.switches()), (0, 0));

    step("kill -9 of the first cluster");
    producers.across(|| {
        first.kill_all();
        [&one, &two].iter().for_each(|bridge| bridge.wait_until_active("dcb"));
    });
    for slot in 0..one.ports(Producer).len() as u16 {
        let brokers = Wire::connect(&one.address(Producer, slot)).metadata().brokers;
        let ports: Vec<_> = brokers.iter().map(|broker| broker.port as u16).collect();
        assert_eq!(
            ports,
            [one.port(Producer, 1005 % 8)],
            "slot {slot} leads to the second cluster"
        );
    }

    step("a replica with an empty disk starts during the outage");
    two.stop().ok();
    fs::remove_dir_all(two.path("state")).unwrap();
    two.restart();
    assert_eq!(two.active_cluster(), "dcb");
    two.wire(Producer).create_topic("snc.acme.new", 2);
    grow(&mut two.wire(Producer), "snc.acme.new", 4);
    grow(&mut two.wire(Producer), ORDERS, 4);

    step("the return, and the switch back");
    producers.across(|| {
        first.start_all();
        [&one, &two].iter().for_each(|bridge| bridge.wait_until_active("dca"));
    });
    eventually("the first cluster has caught up", || {
        ["new", "orders"].map(|topic| partitions(&first, topic)) == [4, 4]
    });

    step("a freeze, and the thaw");
    producers.across(|| {
        first.signal("STOP");
        [&one, &two].iter().for_each(|bridge| bridge.wait_until_active("dcb"));
    });
    producers.across(|| {
        first.signal("CONT");
        [&one, &two].iter().for_each(|bridge| bridge.wait_until_active("dca"));
    });

    step("a manual switch");
    producers.across(|| {
        assert!(two.fail_over("dcb").contains("hermes-bridge failover auto"));
        one.wait_until_active("dcb");
    });
    assert_eq!(one.switches(), 5, "it has flapped:\n{}", one.log());

    step("kill -9 of a replica");
    assert!(one.metric("connections", &[]) > 0.0);
    one.kill();
    producers.go_on();
    producers.across(|| {
        two.fail_over("auto");
        two.wait_until_active("dca");
    });

    step("the account");
    producers.settle(|| {
        let read = |bootstrap: String, topic| rd::read_partitions(&bootstrap, topic, &[]);
        let logs = [Consumer1, Consumer2].map(|range| read(two.bootstrap(range), ORDERS));
        assert!(logs[0] == read(first.bootstrap(), "orders"));
        assert!(logs[1] == read(second.bootstrap(), "dcb.orders"));
        logs
    });
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_rolling_restart_is_no_reason_to_switch_but_a_cluster_that_takes_no_writes_is() {
    let mut first = Kafka::builder().ids(&FIRST_IDS).start();
    let bridge = Bridge::on_pair(first.bootstrap(), Kafka::shared_old().bootstrap());
    let topic = format!("replicas.topic = '{}'", unique("__state"));
    let bridge = bridge.isolated().config(TIMES).config(&topic).start();
    bridge.wire(Producer).create_topic(ORDERS, 3);
    let mut load = Load::rdkafka(&bridge.bootstrap(Producer), ORDERS, "rolling");

    for id in FIRST_IDS {
        first.stop(id);
        load.wait_for_more(50);
        first.start(id);
        eventually("every replica is in sync", || {
            let topics = first.wire().metadata().topics;
            topics.iter().flat_map(|topic| &topic.partitions).all(|p| p.isr_nodes.len() == 3)
        });
    }
    assert_eq!(bridge.switches(), 0, "{}", bridge.log());

    // The broker that is left still answers, but has neither a quorum nor followers.
    first.kill(2);
    first.kill(3);
    bridge.wait_until_active("dcb");
    assert!(!first.wire().metadata().brokers.is_empty());
    bridge.wait_for_log(&["answers, but takes no write"]);
    load.wait_for_more(50);
    load.finish();
}

pub fn step(name: &str) {
    println!("{}: {name}", humantime::format_rfc3339_seconds(std::time::SystemTime::now()));
}

/// HAProxy on the loopback address that the replicas advertise, with every port of theirs.
/// It would turn a killed replica's reset into an orderly close, so one that comes before any
/// answer is dropped, as the manual advises.
pub fn balance(replicas: &[&Bridge]) -> Process {
    let (first, last) = (replicas[0].port(Producer, 0), *replicas[0].ports(Unified).end());
    let mut config = format!(
        "global\n  maxconn 400\n\
         defaults\n  mode tcp\n  timeout connect 2s\n  timeout client 5m\n  timeout server 5m\n  \
         retries 3\n  option redispatch 1\n\
         listen bridge\n  bind 127.0.0.1:{first}-{last}\n  balance roundrobin\n  \
         tcp-response inspect-delay 5m\n  \
         tcp-response content accept if {{ res.len gt 0 }}\n  \
         tcp-response content silent-drop\n  \
         option httpchk GET /readyz\n"
    );
    for (index, replica) in replicas.iter().enumerate() {
        let (address, admin) = (replica.address(Producer, 0), replica.admin_address());
        let (host, port) = (address.split(':').next().unwrap(), admin.split(':').nth(1).unwrap());
        config += &format!("  server r{index} {host} check addr 127.0.0.1 port {port} inter 1s\n");
    }
    replicas[0].write("haproxy.cfg", config);
    let haproxy =
        Process::spawn(Command::new("haproxy").arg("-f").arg(replicas[0].path("haproxy.cfg")));
    eventually("HAProxy listens", || Wire::try_connect(&format!("127.0.0.1:{first}")).is_ok());
    haproxy
}

/// Moves every partition's leader round the brokers until its epoch is at least `least`.
fn raise_leader_epochs(kafka: &Kafka, topic: &str, least: i32) {
    let mut wire = kafka.wire();
    within(PATIENCE, "the leader epochs have risen", || {
        for _ in 0..5 {
            let moves = wire.topic(topic).partitions.into_iter().map(|partition| {
                let mut replicas = FIRST_IDS.map(BrokerId).to_vec();
                replicas.rotate_left(partition.leader_id.0.rem_euclid(3) as usize);
                let next = ReassignablePartition::default().with_replicas(Some(replicas));
                next.with_partition_index(partition.partition_index)
            });
            let moves = ReassignableTopic::default().with_partitions(moves.collect());
            let moves = vec![moves.with_name(requests::name(topic))];
            wire.call(0, &AlterPartitionReassignmentsRequest::default().with_topics(moves));
            wire.call(2, &ElectLeadersRequest::default().with_topic_partitions(None));
        }
        wire.topic(topic).partitions.iter().all(|p| p.leader_epoch >= least).then_some(())
    });
}
