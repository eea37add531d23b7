//! Whose bytes a rate counts, as the throttle times in responses show it.

use super::*;
use crate::harness::requests::{batch, fetch, produce, produce_by_id};
use crate::harness::{Consumer1, Run, Wire, eventually, rd};

fn client(bridge: &Bridge, id: &str) -> Wire {
    Wire { client_id: id.into(), ..bridge.wire(Producer) }
}

/// Writes one batch, and gives the throttle time in whole seconds.
fn write(wire: &mut Wire, topic: &str, bytes: usize) -> i32 {
    let response = wire.call(9, &produce(topic, 0, batch(&[vec![b'x'; bytes]])));
    assert_eq!(response.responses[0].partition_responses[0].error_code, 0);
    response.throttle_time_ms / 1000
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn the_tightest_rate_applies_and_leaves_other_clients_alone() {
    let bridge = start(
        "limits.produce_rate = '10 MB/s'
        namespace = [{ name = 'hr', produce_rate = '1 kB/s', consume_rate = '2 kB/s' }]
        quota = [
            { client_id = 'slow', produce_rate = '2 kB/s' },
            { client_id = 'brisk', produce_rate = '1 MB/s' },
        ]",
    );
    let leave = "snc.acme.hr.leave";
    bridge.wire(Producer).create_served_topic(leave, 1);
    assert!((40..50).contains(&write(&mut client(&bridge, "slow"), TOPIC, 100_000)));
    assert!((90..100).contains(&write(&mut client(&bridge, "brisk"), leave, 100_000)));
    assert_eq!(write(&mut client(&bridge, "brisk"), TOPIC, 100_000), 0);
    assert_eq!(write(&mut client(&bridge, "other"), TOPIC, 100_000), 0);

    let read = |topic| bridge.wire(Consumer1).call(11, &fetch(topic, 0, 0)).throttle_time_ms / 1000;
    assert!((40..50).contains(&read(leave)));
    assert_eq!(read(TOPIC), 0);
    let used = |scope| {
        let labels = [("scope", scope), ("direction", "produce")];
        bridge.metric("quota_used_bytes_total", &labels) as u64 / 100_000
    };
    assert_eq!(["bridge", "namespace", "client_id"].map(used), [4, 1, 3]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_request_with_ids_and_no_names_counts_against_the_namespace_of_its_alias() {
    let bridge = Bridge::on(Kafka::shared().bootstrap()).isolated();
    let real = bridge.real("target");
    let bridge = bridge.config("namespace = [{ name = 'hr', produce_rate = '1 kB/s' }]");
    let bridge = bridge.aliases(&[("hr.leave", &real)]).start();
    let mut wire = bridge.wire(Producer);
    wire.create_served_topic("snc.acme.hr.leave", 1);
    let id = wire.topic("snc.acme.hr.leave").topic_id;
    let response = wire.call(13, &produce_by_id(id, 0, batch(&[vec![b'x'; 100_000]])));
    assert_eq!(response.responses[0].partition_responses[0].error_code, 0);
    assert!((80_000..100_000).contains(&response.throttle_time_ms));
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_certificates_identity_has_one_rate_whatever_its_client_id() {
    let mut bridge = start("");
    for args in [&["certs", "init"][..], &["certs", "client", "etl"], &["certs", "client", "web"]] {
        bridge.command(args).run().ok();
    }
    bridge.reload(
        "listen.tls = { cert = 'certs/bridge.pem', key = 'certs/bridge.key', client_ca = 'certs/ca.pem' }
        quota = [{ identity = 'etl', produce_rate = '100 kB/s' }]",
    );
    let send = |identity: &str, client_id: &str| {
        let [ca, cert, key] = ["ca", "cert", "key"].map(|file| {
            bridge.path(&format!("certs/clients/{identity}/{file}.pem")).display().to_string()
        });
        let settings = [
            ("security.protocol", "SSL"),
            ("ssl.ca.location", &ca),
            ("ssl.certificate.location", &cert),
            ("ssl.key.location", &key),
            ("client.id", client_id),
            ("batch.size", "10000"),
        ];
        let producer = rd::producer(&bridge.bootstrap(Producer), &settings);
        rd::send(&producer, TOPIC, &kilobytes(client_id, 120)).unwrap();
    };
    send("web", "a");
    assert_eq!(bridge.metric("quota_used_bytes_total", &[]), 0.0);
    takes_at_least(1.3, || ["b", "c"].map(|client_id| send("etl", client_id)));
    assert!(bridge.metric("quota_used_bytes_total", &[("name", "etl")]) > 240_000.0);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_greedy_client_does_not_pass_its_debt_on_to_a_modest_one() {
    let bridge = start("limits.produce_rate = '10 kB/s'");
    assert!(write(&mut client(&bridge, "greedy"), TOPIC, 2_000_000) > 150);
    let mut modest = client(&bridge, "modest");
    (0..10).for_each(|_| assert_eq!(write(&mut modest, TOPIC, 100), 0));
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn reconnecting_escapes_no_quota() {
    let bridge = start("limits.produce_rate = '100 kB/s'");
    takes_at_least(2.0, || {
        for _ in 0..7 {
            write(&mut bridge.wire(Producer), TOPIC, 50_000);
        }
    });
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_reload_refills_no_bucket_and_a_lifted_rate_ends_the_pause() {
    let mut bridge = start("limits.produce_rate = '1 kB/s'");
    let mut wire = bridge.wire(Producer);
    assert!(write(&mut wire, TOPIC, 1_000_000) > 900);
    bridge.reload("limits.produce_rate = '2 kB/s'");
    assert!((400..500).contains(&write(&mut wire, TOPIC, 1)), "the debt, at the new rate");

    let request = produce(TOPIC, 0, batch(&["held"]));
    wire.send(9, &request);
    bridge.reload("limits.produce_rate = 'unlimited'");
    assert_eq!(wire.receive::<kafka_protocol::messages::ProduceRequest>(9).1.throttle_time_ms, 0);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_refusal_that_closes_the_connection_escapes_no_quota() {
    let bridge = start("limits.produce_rate = '100 kB/s'");
    let mut request = produce(TOPIC, 0, batch(&[[b'x'; 50_000]])).with_acks(0);
    request.topic_data.extend(produce("foreign", 0, batch(&["refused"])).topic_data);
    takes_at_least(2.0, || {
        for _ in 0..7 {
            let mut wire = bridge.wire(Producer);
            wire.send(9, &request);
            wire.expect_closed();
        }
    });
    let stored = || rd::read_all(&Kafka::shared().bootstrap(), &bridge.real("orders")).len();
    eventually("each passed partition is stored", || stored() == 7);
}
