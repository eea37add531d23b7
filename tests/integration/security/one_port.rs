//! Every range through one TLS port, and ports that are advertised as others.

use std::collections::BTreeSet;
use std::process::Command;

use super::bridge_logins::{PASSWORD, with_users};
use super::*;
use crate::harness::*;

/// With the certificates that `certs init` makes. Also gives a client's environment.
fn with_one_port(bridge: Bridge, port: u16, more: &str) -> (Bridge, Vec<(&'static str, String)>) {
    bridge.command(&["certs", "init", "--domain", "Kafka.Test"]).run().ok();
    let labels = ["producer", "consumer1", "consumer2", "unified", "other"].into_iter();
    let names =
        labels.flat_map(|own| ["", "-0", "-1", "-2"].map(|slot| format!("{own}{slot}.kafka.test")));
    let mut env = resolving(&bridge, "127.0.0.1", &Vec::from_iter(names)).to_vec();
    let ca = bridge.path("certs/ca.pem").display().to_string();
    env.extend([("TLS_CA", ca), ("GODEBUG", "netdns=cgo".into())]);
    let config = format!(
        "listen.tls = {{ cert = 'certs/bridge.pem', key = 'certs/bridge.key' }}
        listen.sni = {{ port = {port}, domain = 'kafka.test', {more} }}"
    );
    (bridge.config(&config), env)
}

fn kcat(bridge: &Bridge, env: &[(&str, String)], bootstrap: &str) -> Command {
    let mut kcat = Command::new("kcat");
    kcat.envs(env.to_vec()).current_dir(bridge.dir());
    kcat.args(["-b", bootstrap, "-Xsecurity.protocol=SSL", "-Xssl.ca.location=certs/ca.pem"]);
    kcat
}

#[test]
#[ignore = "needs kcat: use tests/run"]
fn a_client_is_sent_on_in_the_way_that_it_came() {
    let (mock, port) = (rd::mock(2, &[("orders", 1)]), Ports::claim(1));
    let bridge =
        Bridge::on(mock.bootstrap_servers()).config("listen.advertised_ports.consumer1 = 9100");
    let (bridge, env) = with_one_port(bridge, port.port(0), "advertised_port = 443");
    let (bridge, port) = (bridge.start(), port.port(0));
    let list = |bootstrap: String| kcat(&bridge, &env, &bootstrap).args(["-L", "-m", "3"]).run();
    let by_name = list(format!("consumer1.kafka.test:{port}")).ok();
    assert_says(
        &by_name,
        &["at consumer1-1.kafka.test:443", "at consumer1-2.kafka.test:443", ORDERS],
    );
    assert_says(
        &list(bridge.bootstrap(Consumer1)).ok(),
        &["at localhost:9101", "at localhost:9102"],
    );
    assert_says(&bridge.process().stdout(), &["localhost:9100,", "producer.kafka.test:443"]);

    list(format!("unified.kafka.test:{port}")).failed();
    bridge.wait_for_log(&["asked `[listen.sni]` for unified.kafka.test", "producer.kafka.test"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn four_clients_log_in_through_the_one_port_and_miss_nothing_in_a_failover() {
    let (mut first, second, port) =
        (Kafka::builder().start(), Kafka::shared_old(), Ports::claim(1));
    let config = format!(
        "listen.unified = true\nfailover.after = '5s'\nreplicas.topic = '{}'",
        unique("__state")
    );
    let bridge = Bridge::on_pair(first.bootstrap(), second.bootstrap()).isolated().config(&config);
    let (bridge, mut env) = with_one_port(bridge, port.port(0), "only = true");
    env.extend([("SASL_USER", "app".into()), ("SASL_PASSWORD", PASSWORD.into())]);
    let bridge = with_users(bridge, &["app"]).config("log.level = 'info'").start();
    assert!(Wire::try_connect(&bridge.address(Producer, 0)).is_err());
    bridge.command(&["topics", "create", "orders", "--config", "bridge.toml"]).run().ok();

    let [producer, unified] =
        ["producer", "unified"].map(|own| format!("{own}.kafka.test:{}", port.port(0)));
    let java = [
        "security.protocol=SASL_SSL".into(),
        "sasl.mechanism=SCRAM-SHA-512".into(),
        "ssl.truststore.type=PEM".into(),
        format!("ssl.truststore.location={}", bridge.path("certs/ca.pem").display()),
        format!(
            "sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username=\"app\" password=\"{PASSWORD}\";"
        ),
    ];
    let (mut loads, mut readers) = (Vec::new(), Vec::new());
    for (name, client, settings) in [
        ("java", Client::Java(Release::Current), &java[..]),
        ("franz", Client::Franz, &[]),
        ("python", Client::KafkaPython, &[]),
    ] {
        let [mut writer, mut reader] = [(); 2].map(|()| client.command());
        [&mut writer, &mut reader]
            .iter_mut()
            .for_each(|own| _ = own.envs(env.clone()).env("LC_ALL", "C.UTF-8"));
        loads.push(Load::spawn(writer.args(["steady", &producer, ORDERS, name]).args(settings)));
        readers.push(Reader::spawn(
            reader.args(["consume", &unified, ORDERS, name, "1000000000"]).args(settings),
        ));
    }
    let kcat = |bootstrap| {
        let mut kcat = kcat(&bridge, &env, bootstrap);
        kcat.args([
            "-E",
            "-Xsecurity.protocol=SASL_SSL",
            "-Xsasl.mechanism=SCRAM-SHA-256",
            "-Xsasl.username=app",
        ]);
        kcat.arg(format!("-Xsasl.password={PASSWORD}"));
        kcat
    };
    let mut writer = Process::spawn(kcat(&producer).args(["-P", "-t", ORDERS]));
    readers.push(Reader::spawn(kcat(&unified).args([
        "-Xauto.offset.reset=earliest",
        "-uf",
        "%t %s\n",
        "-G",
        "kcat",
        ORDERS,
    ])));

    let mut acked = [numbered("before", 300), numbered("after", 300)];
    writer.write(&(acked[0].join("\n") + "\n"));
    loads.iter_mut().for_each(|load| load.wait_for_more(50));
    readers
        .iter_mut()
        .for_each(|reader| eventually("it reads", || reader.values().contains(&"before-0".into())));
    first.kill_all();
    eventually("the second cluster is active", || {
        bridge.metric("cluster_active", &[("cluster", "dcb")]) == 1.0
    });
    writer.write(&(acked[1].join("\n") + "\n"));
    loads.iter_mut().for_each(|load| load.wait_for_more(50));
    writer.wait().ok();
    acked[1].extend(loads.into_iter().flat_map(Load::finish));
    first.start_all();

    let acked = BTreeSet::from_iter(acked.concat());
    for (index, reader) in readers.iter_mut().enumerate() {
        eventually(&format!("reader {index} has everything"), || {
            acked.is_subset(&reader.values().into_iter().collect())
        });
    }
    let real = bridge.real("orders");
    let stored = [
        rd::read_all(&first.bootstrap(), &real),
        rd::read_all(&second.bootstrap(), &format!("dcb.{real}")),
    ];
    assert!(
        stored.iter().all(|own| !own.is_empty())
            && acked.is_subset(&stored.concat().into_iter().collect())
    );
}
