use std::net::TcpListener;
use std::process::Command;

use crate::harness::*;

#[test]
fn the_banner_gives_bootstrap_strings_that_work_and_the_limits() {
    let mock = rd::mock(3, &[("orders", 2)]);
    let bridge = Bridge::on(mock.bootstrap_servers()).start();
    for range in [Producer, Consumer1, Consumer2] {
        eventually("the banner is out", || {
            bridge.process().stdout().contains(&bridge.bootstrap(range))
        });
    }
    eventually("the limits are shown", || bridge.process().stdout().contains("2 MiB/s"));

    rd::produce(&bridge.bootstrap(Producer), ORDERS, &numbered("a", 20));
    assert_eq!(rd::read_all(&bridge.bootstrap(Consumer1), ORDERS), numbered("a", 20));
    assert_eq!(rd::read_all(&mock.bootstrap_servers(), "orders"), numbered("a", 20));
    let records = || bridge.metric("topic_records_total", &[("direction", "produce")]);
    eventually("the records are counted", || records() == 20.0);
}

#[test]
fn every_port_of_every_range_answers() {
    let mock = rd::mock(3, &[("orders", 1)]);
    let bridge = Bridge::on(mock.bootstrap_servers()).start();
    for range in [Producer, Consumer1, Consumer2] {
        let expected = [1, 2, 3].map(|slot| format!("localhost:{}", bridge.port(range, slot)));
        for port in bridge.ports(range) {
            let metadata = Wire::connect(&format!("127.0.0.1:{port}")).metadata();
            let mut brokers: Vec<_> =
                metadata.brokers.iter().map(|b| format!("{}:{}", b.host, b.port)).collect();
            brokers.sort();
            assert_eq!(brokers, expected, "port {port}");
        }
    }
}

#[test]
#[ignore = "needs IPv6 on loopback: use tests/run"]
fn localhost_works_by_either_of_its_addresses() {
    let mock = rd::mock(1, &[("orders", 1)]);
    let bridge = Bridge::on(mock.bootstrap_servers()).config("listen.allow = ['127.0.0.1']");
    let taken = format!("[::1]:{}", bridge.port(Consumer2, 7));
    let _other_program = TcpListener::bind(&taken).unwrap();
    let bridge = bridge.start();
    bridge.wait_for_log(&["WARN", &taken, "another program", "listen.consumer2"]);

    for (host, value) in [("[::1]", "six"), ("127.0.0.1", "four")] {
        let mut wire = Wire::connect(&format!("{host}:{}", bridge.port(Producer, 1)));
        assert_eq!(wire.produce(ORDERS, 0, &[value]), 0);
    }
    assert_eq!(rd::read_all(&mock.bootstrap_servers(), "orders"), ["four", "six"]);

    let by_address = Bridge::on(mock.bootstrap_servers());
    let by_address = by_address.config("listen.advertised_host = '127.0.0.1'").start();
    assert!(Wire::try_connect(&format!("[::1]:{}", by_address.port(Producer, 0))).is_err());
}

#[test]
fn it_starts_while_kafka_is_down_and_recovers_by_itself() {
    let mock = rd::mock(1, &[("orders", 1)]);
    rd::stop_broker(&mock, 1);
    let mut bridge = Bridge::on(mock.bootstrap_servers());
    bridge.launch();
    bridge.wait_for_log(&["WARN", &mock.bootstrap_servers()]);
    assert_eq!(bridge.get("/readyz").status, 503);
    assert_eq!(bridge.get("/metrics").status, 200);
    let mut early = Load::rdkafka(&bridge.bootstrap(Producer), ORDERS, "early");

    mock.broker_up(1).unwrap();
    bridge.wait_ready();
    early.wait_for_more(10);
    assert_eq!(early.finish().len(), rd::read_all(&mock.bootstrap_servers(), "orders").len());
}

#[test]
fn a_port_in_use_is_named_with_its_config_key() {
    let broker = FakeBroker::start(&[]);
    let bridge = Bridge::on(broker.bootstrap());
    let _taken = TcpListener::bind(bridge.address(Consumer1, 5)).unwrap();
    let message = bridge.command(&["run", "--config", "bridge.toml"]).run().failed();
    assert!(message.contains(&bridge.port(Consumer1, 5).to_string()), "{message}");
    assert!(message.contains("listen.consumer1"), "{message}");
}

#[test]
fn a_wildcard_address_is_never_advertised() {
    let broker = FakeBroker::start(&[]);
    for host in ["0.0.0.0", "::"] {
        let bridge = Bridge::on(broker.bootstrap());
        let bridge = bridge.config(&format!("listen.advertised_host = '{host}'"));
        let message = bridge.command(&["check", "--config", "bridge.toml"]).run().failed();
        assert!(message.contains("advertised_host"), "{message}");
    }
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn two_flags_are_enough() {
    let (kafka, topic) = (Kafka::shared(), unique("flags"));
    let _ports = Ports::lock_defaults();
    let mut command = hermes_bridge();
    command.args(["run", "--bootstrap", &kafka.bootstrap(), "--instance", "acme"]);
    let mut bridge = Process::spawn(&mut command);
    bridge.wait_for("localhost:4000,localhost:4001,localhost:4002,localhost:4003");

    let name = format!("snc.acme.{topic}");
    Wire::connect("127.0.0.1:4001").create_topic(&name, 2);
    let kcat = |args: &[&str], input| {
        Command::new("kcat").args(args).args(["-t", &name]).run_with_input(input).ok()
    };
    kcat(&["-b", "localhost:4000", "-P"], "hello\n");
    assert_eq!(kcat(&["-b", "localhost:4100", "-C", "-e"], ""), "hello\n");
    assert_eq!(rd::read_all("localhost:4200", &name), [""; 0]);
    assert_eq!(rd::read_all(&kafka.bootstrap(), &topic), ["hello"]);
    bridge.signal("TERM");
    bridge.wait().ok();
}
