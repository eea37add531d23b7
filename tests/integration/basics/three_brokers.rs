use std::collections::BTreeSet;
use std::time::Duration;

use rdkafka::producer::{BaseRecord, Producer as _};

use crate::harness::*;

const TOPIC: &str = "snc.acme.sn_streamconnect.orders";

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn kafkas_own_tools_pass_the_hermes_recipe() {
    let kafka = Kafka::builder().ids(&[1, 2, 3]).properties("num.partitions=3").start();
    let bridge = Bridge::on(kafka.bootstrap()).start();
    let tool = |name, range| Release::Current.tool(name, &bridge.bootstrap(range));

    tool("topics", Producer).args(["--create", "--topic", TOPIC]).run().ok();
    // Each broker shows the topic in its own time, and the next tool may ask any of them.
    for id in kafka.ids() {
        Wire::connect(&kafka.address(id)).wait_for_topic("sn_streamconnect.orders");
    }
    assert_eq!(tool("topics", Producer).arg("--list").run().ok(), format!("{TOPIC}\n"));
    assert_eq!(kafka.topics(), ["sn_streamconnect.orders".into()].into());

    let mut consumers = [Consumer1, Consumer2].map(|range| {
        let args = ["--topic", TOPIC, "--from-beginning", "--group", "snc.acme.test"];
        Process::spawn(tool("console-consumer", range).args(args))
    });
    let lines = numbered("line", 100);
    tool("console-producer", Producer)
        .args(["--topic", TOPIC])
        .run_with_input(&lines.join("\n"))
        .ok();
    eventually("the first consumer has all", || consumers[0].stdout().lines().count() >= 100);
    // A commit shows that the second has joined and polled.
    eventually("the second consumer has committed", || {
        let request = kafka_protocol::messages::OffsetFetchRequest::default();
        let request = request.with_group_id(requests::name("snc.acme.test")).with_topics(None);
        !bridge.wire(Consumer2).coordinator(0, "snc.acme.test").call(7, &request).topics.is_empty()
    });

    let [first, second] = consumers.each_mut().map(|consumer| {
        consumer.signal("TERM");
        consumer.wait()
    });
    let mut read: Vec<_> = first.stdout.lines().collect();
    read.sort();
    assert_eq!(read, lines);
    assert_eq!(second.stdout, "");
    assert!(!second.stderr.contains("ERROR"), "{}", second.stderr);
    assert_eq!(kafka.wire().committed("snc.acme.test", "sn_streamconnect.orders"), 100);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_hundred_thousand_records_survive_a_broker_restart_and_a_bridge_restart() {
    let mut kafka = Kafka::builder().ids(&[1, 2, 3]).start();
    kafka.create_topic("itsm.prod.incidents", 6);
    let bridge = Bridge::on(kafka.bootstrap()).config("listen.drain_timeout = '1s'");
    let mut bridge = bridge.aliases(&[("incidents", "itsm.prod.incidents")]).start();
    let settings = [("enable.idempotence", "true"), ("statistics.interval.ms", "50")];
    let producer = rd::producer(&bridge.bootstrap(Producer), &settings);
    let records = numbered("n", 100_000);

    // A fifth of the records is spread over each disruption.
    for (step, fifth) in records.chunks(20_000).enumerate() {
        std::thread::scope(|scope| {
            let disruption = scope.spawn(|| match step {
                1 => kafka.stop(2),
                2 => kafka.start(2),
                3 => bridge.restart(),
                _ => {}
            });
            for burst in fifth.chunks(100) {
                for value in burst {
                    producer.send(BaseRecord::to(INCIDENTS).key(value).payload(value)).unwrap();
                }
                producer.poll(Duration::ZERO);
                if !disruption.is_finished() {
                    std::thread::sleep(Duration::from_millis(100));
                }
            }
        });
        // Kafka itself can lose a producer's first batch with the leader that it was sent to.
        if step == 0 {
            producer.flush(PATIENCE).unwrap();
        }
    }
    producer.flush(PATIENCE).unwrap();

    let outcome = producer.context();
    assert_eq!(*outcome.failed.lock().unwrap(), []);
    assert_eq!(outcome.acked.lock().unwrap().len(), records.len());
    let consumer = rd::consumer(&bridge.bootstrap(Consumer1), "g", &[INCIDENTS], &[]);
    assert!(rd::take(&consumer, records.len()) == records, "lost or doubled records");
    // The consumer had every record from the bridge, and none straight from a broker.
    let passed = || bridge.metric("topic_records_total", &[("direction", "consume")]);
    eventually("the reads are counted", || passed() >= 100_000.0);
    assert!(rd::read_all(&kafka.bootstrap(), "itsm.prod.incidents") == records);

    let own: BTreeSet<_> = bridge.ports(Producer).map(|port| format!("localhost:{port}")).collect();
    let seen = outcome.brokers.lock().unwrap().clone();
    assert!(seen.len() >= 3 && seen.is_subset(&own), "{seen:?}");
}
