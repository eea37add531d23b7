//! `test-connection`.

use std::net::TcpListener;

use kafka_protocol::messages::metadata_response::MetadataResponseBroker;
use kafka_protocol::messages::{ApiVersionsRequest, MetadataRequest, MetadataResponse};
use serde_json::Value;

use super::{assert_exit, assert_row, column, json, pair, run, with_tls};
use crate::harness::{Bridge, FakeBroker, Kafka, Ports, Producer, Reply, Run, Wire, rd};
use crate::security::pki;

fn steps(check: &Value) -> Vec<Value> {
    column(&check["steps"], "/name")
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn every_step_to_a_secured_broker_is_timed_and_each_mistake_gets_its_fix() {
    let mut bridge = Bridge::on("127.0.0.1:1");
    run(&bridge, "certs init").ok();
    let read = |file| std::fs::read_to_string(bridge.path(file)).unwrap();
    bridge.write("broker.pem", read("certs/bridge.key") + &read("certs/bridge.pem"));
    let kafka = Kafka::builder()
        .listener("SECURE", "SASL_SSL")
        .properties(&format!(
            "sasl.enabled.mechanisms=PLAIN
            listener.name.secure.plain.sasl.jaas.config=\
                org.apache.kafka.common.security.plain.PlainLoginModule required user_bridge=sesame;
            ssl.keystore.type=PEM
            ssl.keystore.location={}",
            bridge.path("broker.pem").display()
        ))
        .start();
    // A JVM's first handshake is slow enough to pass the bridge's deadline on a busy machine.
    let ca = bridge.path("certs/ca.pem").display().to_string();
    let tcp = Wire::connect(&kafka.listener("SECURE")).stream;
    assert!(pki::is_served(&mut pki::over(tcp, &ca, None)));
    let secure = format!("[[clusters]]\nbootstrap_servers = '{}'\n", kafka.listener("SECURE"));
    bridge.reconfigure(&secure);
    assert_exit(run(&bridge, "test-connection"), 1, &["demands TLS", "[clusters.tls]"]);
    run(&bridge, "certs init --dir other").ok();
    bridge.reconfigure("[[clusters]]\ntls.ca = 'other/ca.pem'");
    assert_exit(run(&bridge, "test-connection"), 1, &["TLS FAILED", "[clusters.tls]"]);
    bridge.reconfigure("[[clusters]]\ntls.ca = 'certs/ca.pem'");
    assert_exit(run(&bridge, "test-connection"), 1, &["metadata FAILED", "[clusters.sasl]"]);
    let login = "mechanism = 'PLAIN', username = 'bridge', password = 'open-up'";
    bridge.reconfigure(&format!("[[clusters]]\nsasl = {{ {login} }}"));
    let refused = run(&bridge, "test-connection").failed();
    assert!(refused.contains("login FAILED") && !refused.contains("open-up"), "{refused}");

    bridge.reconfigure("[[clusters]]\nsasl.password = 'sesame'");
    let checks = &json(&bridge, "test-connection")["checks"];
    assert_eq!(column(checks, "/role"), ["broker 1"]);
    assert_eq!(steps(&checks[0]), ["DNS", "TCP", "TLS", "login", "versions", "metadata"]);
    assert!(column(&checks[0]["steps"], "/milliseconds").iter().all(|ms| ms.as_f64() > Some(0.0)));

    let bridge = bridge.start();
    run(&bridge, "test-connection --bridge").ok();
    assert_exit(run(&bridge, "topics inspect hermes-bridge-test"), 0, &["1 shown"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_running_pair_is_checked_as_a_client_with_a_certificate() {
    let mut bridge = with_tls(pair());
    let line = "test-connection --bridge --client-properties certs/clients/app/client.properties";
    assert_exit(run(&bridge, line), 1, &["12 of 14 checks failed", "check that the bridge runs"]);
    assert_exit(run(&bridge, "test-connection --bridge"), 2, &["--client-properties"]);
    bridge = bridge.start();

    let checks = json(&bridge, line)["checks"].take();
    let targets =
        [&["dca", "dcb"][..], &["producer"; 4], &["consumer1"; 4], &["consumer2"; 4], &["record"]];
    assert_eq!(column(&checks, "/target"), targets.concat());
    assert_eq!(steps(&checks[2]), ["DNS", "TCP", "TLS", "versions", "metadata"]);
    assert_eq!(steps(&checks[14]), ["topic", "send", "receive"]);
    assert_eq!(checks[14]["role"], "to consumer1");
    run(&bridge, "failover dcb").ok();
    assert_row(&run(&bridge, line).ok(), &["ok", "record to consumer2"]);
    let topic = bridge.real("hermes-bridge-test");
    assert_eq!(rd::read_all(&Kafka::shared().bootstrap(), &topic).len(), 1);
    assert_eq!(rd::read_all(&Kafka::shared_old().bootstrap(), &format!("dcb.{topic}")).len(), 1);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn one_cluster_under_two_names_is_no_pair_and_two_are_no_cluster() {
    let (first, second) = (Kafka::shared().bootstrap(), Kafka::shared_old().bootstrap());
    let twice = Bridge::on_pair(&first, first.replace("127.0.0.1", "localhost"));
    assert_exit(run(&twice, "test-connection"), 1, &["a pair is two separate clusters"]);
    let mixed =
        twice.command(&["test-connection", "--bootstrap", &format!("{first},{second}")]).run();
    assert_exit(mixed, 1, &["1 of 2 checks failed", "of another cluster"]);
}

#[test]
fn a_closed_port_a_silent_one_and_a_wrong_advertised_address_are_told_apart() {
    let (closed, silent) = (Ports::claim(2), TcpListener::bind("127.0.0.1:0").unwrap());
    let (broker, advertised) = (FakeBroker::start(&[]), closed.port(1));
    broker.on(move |_: MetadataRequest, _| {
        let own = MetadataResponseBroker::default().with_node_id(7.into());
        let own = own.with_host("127.0.0.1".into()).with_port(advertised.into());
        Reply::With(MetadataResponse::default().with_brokers(vec![own]))
    });
    let silent_address = silent.local_addr().unwrap().to_string();
    let bridge = Bridge::on([&*closed.address(0), &silent_address, &broker.bootstrap()].join(","));
    let text = run(&bridge, "test-connection").failed();
    assert_row(&text, &["FAILED", "dca bootstrap", &closed.address(0)]);
    assert_row(&text, &["ok", "dca bootstrap", &broker.bootstrap()]);
    assert_row(&text, &["FAILED", "dca broker 7", &closed.address(1)]);
    for part in ["TCP: cannot connect", "`advertised.listeners`", "versions: no answer in 5 s"] {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn a_client_is_told_of_an_advertised_host_that_leads_nowhere() {
    let mock = rd::mock(1, &[("orders", 1)]);
    let bridge =
        Bridge::on(mock.bootstrap_servers()).config("listen.advertised_host = '127.0.0.2'");
    let bridge = bridge.start();
    let text = run(&bridge, "test-connection --bridge 127.0.0.1 --topic orders").failed();
    assert_row(&text, &["ok", "producer port", &bridge.address(Producer, 0)]);
    assert_row(&text, &["FAILED", "producer advertised"]);
    assert!(text.contains("`listen.advertised_host`"), "{text}");
    assert_exit(run(&bridge, "test-connection --bridge localhost:4000"), 2, &["no port"]);
}

#[test]
fn a_send_that_is_refused_fails_the_test() {
    let mock = rd::mock(1, &[("hermes-bridge-test", 1)]);
    let rule = "access = [{ identity = '*', read = ['hermes-bridge-test'] }]";
    let bridge = Bridge::on(mock.bootstrap_servers()).config(rule).start();
    let output = run(&bridge, "test-connection --bridge");
    assert_exit(output, 1, &["send FAILED", "no `[[access]]` rule", "1 of 14 checks failed"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_tenant_passes_the_test_and_no_real_topic_gets_a_record() {
    let kafka = Kafka::shared();
    let rule = "access = [{ identity = '*', write = ['orders'] }]";
    let bridge = Bridge::on(kafka.bootstrap()).isolated().config(rule);
    kafka.create_topic(&bridge.real("orders"), 1);
    let bridge = bridge.start();
    for line in ["test-connection --bridge", "test-connection --bridge --topic orders"] {
        assert_row(&run(&bridge, line).ok(), &["ok", "topic on consumer1", "snc.acme.orders"]);
    }
    assert_eq!(rd::read_all(&kafka.bootstrap(), &bridge.real("orders")), [""; 0]);
    assert_exit(run(&bridge, "test-connection --bridge --topic other"), 1, &["read FAILED"]);
}

#[test]
fn the_test_fails_where_the_bridge_would() {
    let old = FakeBroker::start(&[]);
    old.on(|_: ApiVersionsRequest, _| {
        let mut answer = FakeBroker::api_versions();
        answer
            .api_keys
            .iter_mut()
            .filter(|api| api.api_key == 3)
            .for_each(|api| api.max_version = 3);
        Reply::With(answer)
    });
    assert_exit(run(&Bridge::on(old.bootstrap()), "test-connection"), 1, &["too old"]);

    // The mock cannot create topics.
    let mock = rd::mock(1, &[]);
    let bridge = Bridge::on(mock.bootstrap_servers()).config("replicas.enabled = true");
    assert_exit(run(&bridge, "test-connection"), 1, &["state topic FAILED"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_dead_broker_has_its_row_among_the_live_ones_also_when_it_is_the_bootstrap_address() {
    let mut kafka = Kafka::builder().ids(&[1, 2, 3]).start();
    let bridge = Bridge::on(kafka.address(1)).config("replicas.enabled = true").start();
    let test = || bridge.request("POST", "/api/v1/test-connection", "{}").json();
    assert!(run(&bridge, "test-connection").ok().contains("state topic"));
    kafka.kill(1);
    let report = test();
    let rows = report["checks"].as_array().unwrap().iter();
    let rows =
        rows.map(|row| (row["role"].as_str().unwrap(), row["steps"].as_array().unwrap().len() > 2));
    assert_eq!(Vec::from_iter(rows), [("broker 1", false), ("broker 2", true), ("broker 3", true)]);
    assert!(report["ok"] == false && report["at"].as_u64() > Some(0));
}
