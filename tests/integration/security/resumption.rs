//! Resumed TLS sessions.

use rustls::HandshakeKind::{Full, Resumed};
use time::{Duration, OffsetDateTime};

use super::pki::{self, Ca};
use crate::harness::{Bridge, FakeBroker, ORDERS, Producer, Run, eventually};

#[test]
fn a_resumed_session_keeps_its_identity_until_its_certificate_expires() {
    let (broker, ca) = (FakeBroker::start(&["orders"]), Ca::new("CA"));
    let rule = "access = [{ identity = 'app', write = ['orders'] }]";
    let bridge = ca.guard(Bridge::on(broker.bootstrap())).config(rule).start();
    let own = ca
        .issue_with("app", |own| own.not_after = OffsetDateTime::now_utc() + Duration::seconds(10));
    let config = pki::client_config(&ca.pem, Some(&own));
    let connect = || pki::with_config(bridge.wire(Producer).stream, config.clone());
    for kind in [Full, Resumed] {
        let mut wire = connect();
        assert_eq!(wire.produce(ORDERS, 0, &["a"]), 0);
        assert_eq!(wire.stream.conn.handshake_kind(), Some(kind));
    }
    eventually("a resumed session is refused", || {
        let mut wire = connect();
        let is_served = pki::is_served(&mut wire);
        assert_eq!(wire.stream.conn.handshake_kind(), Some(Resumed));
        !is_served
    });
    bridge.wait_for_log(&["expired"]);
}

#[test]
fn a_revoked_client_cannot_resume_and_is_named() {
    let broker = FakeBroker::start(&["orders"]);
    let bridge = Bridge::on(broker.bootstrap());
    let certs =
        |bridge: &Bridge, args: &[&str]| bridge.command(&[&["certs"], args].concat()).run().ok();
    certs(&bridge, &["init"]);
    certs(&bridge, &["client", "app"]);
    let tls = "listen.tls = { cert = 'certs/bridge.pem', key = 'certs/bridge.key', client_ca = 'certs/ca.pem', crl = 'certs/crl.pem' }";
    let bridge = bridge.config(tls).start();
    let read =
        |name: &str| std::fs::read_to_string(bridge.path("certs/clients/app").join(name)).unwrap();
    bridge.write("own.pem", read("cert.pem") + &read("key.pem"));
    let [ca, own] = ["certs/ca.pem", "own.pem"].map(|name| bridge.path(name).display().to_string());
    let config = pki::client_config(&ca, Some(&own));
    let is_served =
        || pki::is_served(&mut pki::with_config(bridge.wire(Producer).stream, config.clone()));
    assert!(is_served() && is_served());
    certs(&bridge, &["revoke", "app"]);
    eventually("it is refused", || !is_served());
    eventually("it is named", || bridge.get("/api/v1/refusals").json()[0]["identity"] == "app");
}
