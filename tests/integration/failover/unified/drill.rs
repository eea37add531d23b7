//! The drill: groups of every kind of client read through every kind of outage.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::super::drill::{balance, step};
use super::*;

const TIMES: &str = "failover = { after = '6s', failback_after = 'manual' }";

struct Drill {
    loads: Vec<Load>,
    groups: BTreeMap<&'static str, Vec<Reader>>,
    /// What the members that have stopped had read.
    earlier: Vec<String>,
}

impl Drill {
    fn start(bridge: &Bridge, sarama: &[&str]) -> Self {
        let at = &bridge.bootstrap(Unified);
        let groups = BTreeMap::from([
            (
                "classic",
                vec![
                    Reader::java(at, ORDERS, "classic", &[]),
                    Reader::program(Client::Sarama, [at, ORDERS, "classic"], sarama),
                    Reader::rdkafka(at, ORDERS, "classic", &[]),
                ],
            ),
            (
                "kip-848",
                vec![
                    Reader::java(at, ORDERS, "kip-848", &["group.protocol=consumer"]),
                    Reader::rdkafka(at, ORDERS, "kip-848", &[("group.protocol", "consumer")]),
                    Reader::rdkafka(at, ORDERS, "kip-848", &[("group.protocol", "consumer")]),
                ],
            ),
            (
                "franz",
                Vec::from(
                    [(); 3].map(|()| Reader::program(Client::Franz, [at, ORDERS, "franz"], &[])),
                ),
            ),
        ]);
        groups.keys().for_each(|group| wait_for_members(bridge, group, 3));
        let loads = vec![
            Load::java(at, ORDERS, "java"),
            Load::rdkafka(at, ORDERS, "rd"),
            Load::franz(at, ORDERS, "go"),
        ];
        Self { loads, groups, earlier: Vec::new() }
    }

    fn read_by(&mut self, group: &str) -> Vec<String> {
        let earlier = self.earlier.iter().filter(|_| group == "classic").cloned();
        self.groups
            .get_mut(group)
            .unwrap()
            .iter_mut()
            .flat_map(Reader::values)
            .chain(earlier)
            .collect()
    }

    /// Waits until every group has read some records that are written from now on.
    fn go_on(&mut self) {
        self.loads.iter_mut().for_each(|load| load.wait_for_more(100));
        let latest = self.loads.iter_mut().flat_map(|load| load.acked().into_iter().rev().take(20));
        let latest = Vec::from_iter(latest);
        self.await_reading(&latest, String::clone);
    }

    fn await_reading(&mut self, values: &[String], describe: impl Fn(&String) -> String) {
        for group in Vec::from_iter(self.groups.keys().copied()) {
            let began = std::time::Instant::now();
            eventually(&format!("{group} has read on"), || {
                let read = HashSet::<_>::from_iter(self.read_by(group));
                let unread = Vec::from_iter(values.iter().filter(|value| !read.contains(*value)));
                let some = || {
                    Vec::from_iter(
                        unread.iter().step_by(unread.len() / 30 + 1).map(|value| describe(value)),
                    )
                };
                assert!(
                    began.elapsed() < PATIENCE * 3 / 4,
                    "{group} lacks {}: {:?}",
                    unread.len(),
                    some()
                );
                unread.is_empty()
            });
        }
    }

    fn restart_a_consumer(&mut self, bridge: &Bridge) {
        let members = self.groups.get_mut("classic").unwrap();
        self.earlier.extend(members.pop().unwrap().finish());
        members.push(Reader::rdkafka(&bridge.bootstrap(Unified), ORDERS, "classic", &[]));
    }

    fn settle(mut self, clusters: &[Kafka; 2]) {
        let acked =
            Vec::from_iter(std::mem::take(&mut self.loads).into_iter().flat_map(Load::finish));
        let logs = [(&clusters[0], "orders"), (&clusters[1], "dcb.orders")];
        let logs = logs.map(|(kafka, topic)| rd::read_partitions(&kafka.bootstrap(), topic, &[]));
        let places = (0..6).flat_map(|twin| {
            logs[twin % 2][twin / 2]
                .iter()
                .zip(0..)
                .map(move |(value, offset)| (value, (twin, offset)))
        });
        let stored: HashMap<&String, (usize, i64)> = places.collect();
        assert!(
            logs.iter().flatten().all(|log| !log.is_empty())
                && acked.iter().all(|value| stored.contains_key(value))
        );
        self.await_reading(&acked, |value| format!("{:?}", stored[value]));
        println!(
            "{} acknowledged, {} stored twice",
            acked.len(),
            logs.concat().concat().len() - stored.len()
        );
        for group in Vec::from_iter(self.groups.keys().copied()) {
            println!("{group}: {} repeats", self.read_by(group).len() - acked.len());
        }
    }
}

/// `DRILL_BROKERS=3` gives each cluster three brokers.
fn drill(replicas: usize) {
    let _turn = Turn::take();
    let brokers = std::env::var("DRILL_BROKERS").map_or(1, |count| count.parse().unwrap());
    let mut clusters = std::thread::scope(|scope| {
        let start = |first: i32| {
            scope.spawn(move || {
                Kafka::builder().ids(&Vec::from_iter(first..first + brokers)).start()
            })
        };
        [start(1), start(3)].map(|starting| starting.join().unwrap())
    });
    let mut bridges = Vec::<Bridge>::new();
    for index in 0..replicas {
        let mut bridge =
            Bridge::on_pair(clusters[0].bootstrap(), clusters[1].bootstrap()).config(TIMES);
        if replicas > 1 {
            bridge = bridge.config(&format!("listen.bind = '127.0.0.{}'", 2 + index));
        }
        bridges.push(bridges.iter().fold(bridge, Bridge::ports_of).unified().start());
    }
    let _balancer = (replicas > 1).then(|| balance(&Vec::from_iter(&bridges)));
    let await_active =
        |bridges: &[Bridge], code| bridges.iter().for_each(|bridge| bridge.wait_until_active(code));
    create_orders(&bridges[0], 3);
    let mut drill = Drill::start(&bridges[0], &[]);
    drill.go_on();

    step("kill -9 of the first cluster");
    clusters[0].kill_all();
    await_active(&bridges, "dcb");
    drill.go_on();

    step("a bridge and a consumer restart in the outage");
    bridges[0].restart();
    drill.restart_a_consumer(&bridges[0]);
    drill.go_on();

    step("the return");
    clusters[0].start_all();
    bridges.iter().for_each(|bridge| bridge.wait_until_cluster("dca", true));
    drill.go_on();

    step("a freeze of the second cluster, and the thaw");
    clusters[1].signal("STOP");
    await_active(&bridges, "dca");
    drill.go_on();
    clusters[1].signal("CONT");

    for code in ["dcb", "dca"] {
        step(&format!("a switch by hand to {code}"));
        bridges.iter().for_each(|bridge| bridge.wait_until_cluster(code, true));
        println!("{}", bridges.last().unwrap().fail_over(code));
        await_active(&bridges, code);
        drill.go_on();
    }
    step("the account");
    drill.settle(&clusters);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn every_group_reads_every_record_through_a_lone_bridge() {
    drill(1);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn every_group_reads_every_record_through_two_replicas() {
    drill(2);
}

/// The first cluster's coordinator still has the groups' members, as the bridge never reaches it
/// as a standby.
#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn groups_read_on_when_one_cluster_returns_as_the_other_fails() {
    let _turn = Turn::take();
    let mut clusters = [1, 3].map(|id| Kafka::builder().ids(&[id]).start());
    let bridge = Bridge::on_pair(clusters[0].bootstrap(), clusters[1].bootstrap());
    let bridge = bridge.config(TIMES).unified().start();
    create_orders(&bridge, 3);
    // For a time neither cluster answers, and sarama's Consume then ends with an error.
    let mut drill = Drill::start(&bridge, &["again"]);
    drill.go_on();

    clusters[0].kill_all();
    bridge.wait_until_active("dcb");
    drill.go_on();

    clusters[1].signal("STOP");
    clusters[0].start_all();
    bridge.wait_until_active("dca");
    drill.go_on();
    clusters[1].signal("CONT");
    drill.settle(&clusters);
}
