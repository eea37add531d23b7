//! TLS from clients to the bridge.

use std::fs;
use std::io::{Read, Write};

use super::cluster::kafka;
use super::pki::{self, Ca, TlsWire, connect, is_served};
use super::{assert_keeps_secrets, assert_says, audited, reloaded, watched};
use crate::harness::{Bridge, Client, FakeBroker, Load, Producer, Release, Run, rd};

fn guarded() -> (FakeBroker, Ca, Bridge) {
    let (broker, ca) = (FakeBroker::start(&["orders"]), Ca::new("Client CA"));
    let bridge = watched(ca.guard(Bridge::on(broker.bootstrap()))).start();
    (broker, ca, bridge)
}

/// Sends the bytes, and reads until the bridge closes.
fn send_raw(bridge: &Bridge, bytes: &[u8]) {
    let mut tcp = bridge.wire(Producer).stream;
    tcp.write_all(bytes).unwrap();
    if let Err(error) = tcp.read_to_end(&mut Vec::new()) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
}

fn shown(wire: &TlsWire) -> Vec<u8> {
    wire.stream.conn.peer_certificates().unwrap()[0].to_vec()
}

#[test]
fn a_login_is_audited_with_its_identity() {
    let (_broker, ca, bridge) = guarded();
    assert_eq!(ca.wire(&bridge, "app").produce("snc.acme.orders", 0, &["a"]), 0);
    let login = audited(&bridge, &[("event", "login"), ("identity", "app")]);
    assert_eq!(login["subject"], "CN=app,O=Acme");
    assert!(login["peer"].as_str().unwrap().starts_with("127.0.0.1:") && login["time"].is_string());
    assert_keeps_secrets(&bridge, "");
}

#[test]
fn each_bad_client_certificate_is_refused_and_named() {
    let (broker, ca, bridge) = guarded();
    let (other, twin) = (Ca::new("Other CA"), Ca::new("Client CA"));
    let for_servers = |params: &mut rcgen::CertificateParams| {
        params.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth];
    };
    for (own, parts) in [
        (None, ["the client showed no certificate", "`listen.tls.client_ca`"]),
        (Some(ca.issue_with("old", pki::expired)), ["CN=old", "expired at 2020-01-02"]),
        (Some(other.issue("stranger")), ["CN=Other CA", "`listen.tls.client_ca`"]),
        (Some(twin.issue("twin")), ["CN=twin", "is not trusted"]),
        (Some(ca.issue_with("server", for_servers)), ["CN=server", "key usage clientAuth"]),
    ] {
        let mut wire = connect(&bridge, &ca.pem, own.as_deref());
        let batch = crate::harness::requests::batch(&["a"]);
        let produce = crate::harness::requests::produce("snc.acme.orders", 0, batch);
        assert!(wire.try_call(9, &produce).is_err());
        bridge.wait_for_log(&["WARN", "client 127.0.0.1:", parts[0], parts[1]]);
    }
    audited(&bridge, &[("event", "refusal"), ("identity", "anonymous"), ("reason", "certificate")]);
    let listed = bridge.get("/api/v1/refusals").json();
    assert_eq!((&listed[0]["reason"], &listed[0]["count"]), (&"certificate".into(), &5.into()));
    assert_eq!(broker.count::<kafka_protocol::messages::ProduceRequest>(), 0);
}

#[test]
fn plaintext_and_http_to_a_tls_port_are_closed_and_named() {
    let (_broker, _ca, bridge) = guarded();
    let request = kafka_protocol::messages::ApiVersionsRequest::default();
    send_raw(&bridge, &bridge.wire(Producer).encode(0, &request));
    bridge.wait_for_log(&["speaks plaintext, but this port demands TLS", "security.protocol=SSL"]);
    send_raw(&bridge, b"GET /metrics HTTP/1.1\r\n\r\n");
    bridge.wait_for_log(&["speaks HTTP", "`admin.listen`"]);
}

#[test]
fn tls_and_http_to_a_plaintext_port_are_closed_and_named() {
    let (broker, ca) = (FakeBroker::start(&[]), Ca::new("Client CA"));
    let bridge = Bridge::on(broker.bootstrap()).start();
    assert!(!is_served(&mut ca.wire(&bridge, "app")));
    bridge.wait_for_log(&["speaks TLS, but this port is plaintext", "`[listen.tls]`"]);
    send_raw(&bridge, b"GET /metrics HTTP/1.1\r\n\r\n");
    bridge.wait_for_log(&["speaks HTTP", "`admin.listen`"]);
}

#[test]
fn tls_without_a_client_ca_lets_anonymous_clients_in_until_one_is_set() {
    let (broker, ca) = (FakeBroker::start(&[]), Ca::new("Client CA"));
    let own = ca.issue("bridge");
    let tls = format!("listen.tls = {{ cert = '{own}', key = '{own}' }}");
    let mut bridge = Bridge::on(broker.bootstrap()).config(&tls).start();
    let mut anonymous = connect(&bridge, &ca.pem, None);
    assert!(is_served(&mut anonymous));
    bridge.reconfigure(&format!("listen.tls.client_ca = '{}'", ca.pem));
    anonymous.expect_closed();
    assert!(is_served(&mut ca.wire(&bridge, "app")));
}

#[test]
fn a_metric_follows_each_certificates_expiry() {
    let (_broker, ca, mut bridge) = guarded();
    let expiry = |bridge: &Bridge, role| {
        bridge.metric("certificate_expiry_timestamp_seconds", &[("role", role)]) as i64
    };
    let far = rcgen::CertificateParams::default().not_after.unix_timestamp();
    assert_eq!([expiry(&bridge, "listen"), expiry(&bridge, "client_ca")], [far; 2]);

    let own = ca.issue_with("bridge", pki::expired);
    let tls = format!("listen.tls = {{ cert = '{own}', key = '{own}' }}");
    reloaded(&mut bridge, |bridge| bridge.reconfigure(&tls));
    crate::harness::eventually("the metric follows", || expiry(&bridge, "listen") == 1_577_923_200);
    bridge.wait_for_log(&["WARN", "CN=bridge", "expired at 2020-01-02"]);
}

#[test]
fn a_broken_certificate_file_keeps_the_old_certificate() {
    let (_broker, ca, mut bridge) = guarded();
    let whole = fs::read_to_string(ca.issue("next")).unwrap();
    bridge.write("own.pem", &whole);
    let tls = "listen.tls = { cert = 'own.pem', key = 'own.pem' }";
    reloaded(&mut bridge, |bridge| bridge.reconfigure(tls));
    bridge.write("own.pem", &whole[..whole.len() - 100]);
    let failure = audited(&bridge, &[("event", "reload_failed")]);
    let error = failure["error"].as_str().unwrap();
    assert_says(error, &["own.pem", "cut short"]);
    assert!(!error.starts_with('"'), "quoted twice: {error}");
    assert!(is_served(&mut ca.wire(&bridge, "app")));
    assert_keeps_secrets(&bridge, "");
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn swapping_certificate_and_ca_under_load_keeps_open_connections() {
    let (old, new) = (Ca::new("Old CA"), Ca::new("New CA"));
    let tls = "listen.tls = { cert = 'own.pem', key = 'own.pem', client_ca = 'ca.pem' }";
    let bridge = Bridge::on(kafka().bootstrap()).isolated().config(tls);
    let install = |bridge: &Bridge, ca: &Ca| {
        let own = ca.issue("bridge");
        bridge.write("own.pem", fs::read(&own).unwrap());
        bridge.write("ca.pem", fs::read(&ca.pem).unwrap());
        pki::certificates(own)[0].to_vec()
    };
    let first = install(&bridge, &old);
    kafka().create_topic(&bridge.real("orders"), 2);
    let bridge = bridge.start();

    // It trusts the old CA alone, so it could not connect again.
    let own = old.issue("app");
    let (bootstrap, settings) = (bridge.bootstrap(Producer), pki::rd_settings(&old.pem, &own));
    let mut load = Load::rdkafka_with(&bootstrap, "snc.acme.orders", "a", &settings);
    let mut open = old.wire(&bridge, "app");
    assert!(is_served(&mut open) && shown(&open) == first);
    load.wait_for_more(100);

    let second = install(&bridge, &new);
    crate::harness::eventually("new connections see the new certificate", || {
        let mut wire = new.wire(&bridge, "app");
        is_served(&mut wire) && shown(&wire) == second
    });
    assert!(!is_served(&mut connect(&bridge, &new.pem, Some(&own))));
    assert!(is_served(&mut open));
    load.wait_for_more(100);
    let mut sent = load.finish();
    sent.sort();
    assert_eq!(rd::read_all(&kafka().bootstrap(), &bridge.real("orders")), sent);
}

#[test]
#[ignore = "needs Java: use tests/run"]
fn a_java_client_that_refuses_the_bridges_certificate_is_named() {
    let (_broker, ca, bridge) = guarded();
    let other = Ca::new("Other CA");
    let by_address = bridge.address(Producer, 1);
    for (trusted, bootstrap) in [(&other, bridge.bootstrap(Producer)), (&ca, by_address)] {
        let lines = || bridge.log().lines().filter(|line| line.contains("truststore")).count();
        let before = lines();
        let mut java = Client::Java(Release::Current).command();
        java.args(["produce", &bootstrap, "snc.acme.orders", "a", "1", "security.protocol=SSL"]);
        java.args(["ssl.truststore.type=PEM", &format!("ssl.truststore.location={}", trusted.pem)]);
        assert_says(&java.run().failed(), &["SSL handshake failed"]);
        crate::harness::eventually("the log names it", || lines() > before);
    }
    bridge.wait_for_log(&["client 127.0.0.1:", "truststore", "names the host"]);
}
