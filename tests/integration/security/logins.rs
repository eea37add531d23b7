//! The bridge's own SASL login to real Kafka.

use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};

use super::cluster::*;
use super::pki::Ca;
use super::tokens::{CLIENT_SECRET, TokenEndpoint};
use super::{assert_cannot_connect, assert_keeps_secrets, reloaded, watched};
use crate::harness::{Bridge, FakeBroker, Load, Ports, Producer, Reply, eventually, rd};

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn each_password_mechanism_logs_in_over_tls() {
    for mechanism in PASSWORD_MECHANISMS {
        assert_works(with(bridge_over_tls("SECURE"), &login(mechanism, PASSWORD)));
    }
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn scram_logs_in_without_tls() {
    assert_works(with(bridge_on("CLEAR"), &login("SCRAM-SHA-512", PASSWORD)));
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn oauth_logs_in_with_client_credentials_and_extensions() {
    let endpoint = TokenEndpoint::start(&CA, 3600);
    let keys = endpoint.login(&CA) + "\nextensions = ['logicalCluster=one']";
    assert_works(with(bridge_over_tls("SECURE"), &keys));
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn connections_share_one_token() {
    let endpoint = TokenEndpoint::start(&CA, 3600);
    let bridge = with(bridge_over_tls("SECURE"), &endpoint.login(&CA)).start();
    (0..10).for_each(|_| drop(bridge.wire(Producer).metadata()));
    // The endpoint counts a token after it has sent it.
    eventually("the token is counted", || endpoint.issued() > 0);
    assert_eq!(endpoint.issued(), 1);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_wrong_password_is_named_and_not_shown() {
    for mechanism in PASSWORD_MECHANISMS {
        let bridge = with(bridge_over_tls("SECURE"), &login(mechanism, "wrong-s3cr3t"));
        let refusal = format!("the broker refused the login by {mechanism} as \"bridge\"");
        assert_cannot_connect(bridge, &[&refusal, "check the user name and password"]);
    }
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_missing_or_needless_login_is_named() {
    assert_cannot_connect(bridge_over_tls("SECURE"), &["SASL login", "add `[clusters.sasl]`"]);
    let needless = with(Bridge::on(kafka().bootstrap()), &login("PLAIN", PASSWORD));
    assert_cannot_connect(needless, &["takes no SASL login", "remove `[clusters.sasl]`"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn each_oauth_mistake_is_named() {
    let endpoint = TokenEndpoint::start(&CA, 3600);
    let (good, other) = (endpoint.login(&CA), Ca::new("Other CA"));
    for (keys, parts) in [
        (good.replace(CLIENT_SECRET, "wrong-s3cr3t"), ["invalid_client", "client secret"]),
        (good.replace("'kafka'", "'mail'"), ["the broker refused the login", "check the scope"]),
        (endpoint.login(&other), ["the token endpoint", "`token_ca`"]),
    ] {
        assert_cannot_connect(with(bridge_over_tls("SECURE"), &keys), &parts);
    }
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_password_file_is_read_again_when_it_changes() {
    let keys = "sasl = { mechanism = 'PLAIN', username = 'bridge', password.file = 'password' }";
    let mut bridge = watched(with(bridge_over_tls("SECURE"), keys));
    bridge.write("password", "old-s3cr3t\n");
    bridge.launch();
    bridge.wait_for_log(&["the broker refused the login"]);
    reloaded(&mut bridge, |bridge| bridge.write("password", format!("{PASSWORD}\r\n")));
    bridge.wait_ready();
    assert_keeps_secrets(&bridge, "");
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn logins_that_expire_after_five_seconds_disconnect_nobody_in_thirty_of_load() {
    let endpoint = TokenEndpoint::start(&CA, 8);
    let logins = [login("SCRAM-SHA-256", PASSWORD), endpoint.login(&CA)];
    thread::scope(|scope| {
        for keys in &logins {
            scope.spawn(|| stays_connected(with(bridge_over_tls("BRIEF"), keys)));
        }
    });
    assert!(endpoint.issued() >= 4, "a token lasts eight seconds");
}

fn stays_connected(bridge: Bridge) {
    const TOPIC: &str = "snc.acme.orders";
    kafka().create_topic(&bridge.real("orders"), 1);
    let bridge = watched(bridge).start();
    // Unlike a client library, these cannot hide a disconnect by connecting again.
    let [mut busy, mut idle, mut waiting] = [(); 3].map(|()| bridge.wire(Producer));
    assert_eq!(idle.topic(TOPIC).error_code, 0);
    let mut load = Load::rdkafka(&bridge.bootstrap(Producer), TOPIC, "a");
    let start = Instant::now();
    thread::scope(|scope| {
        // A fetch that outlasts a whole login.
        scope.spawn(|| {
            let fetch = crate::harness::requests::fetch(TOPIC, 0, 0);
            waiting.call(11, &fetch.with_min_bytes(8 << 20).with_max_wait_ms(12_000));
            assert_eq!(waiting.topic(TOPIC).error_code, 0);
        });
        eventually("thirty seconds have passed", || {
            assert_eq!(busy.topic(TOPIC).error_code, 0);
            start.elapsed() > Duration::from_secs(30)
        });
    });
    load.wait_for_more(10);
    assert_eq!(idle.topic(TOPIC).error_code, 0);

    let closed = |labels: &[_]| bridge.metric("connections_closed_total", labels);
    assert_eq!(closed(&[]), closed(&[("reason", "client_closed")]), "{}", bridge.log());
    let mut sent = load.finish();
    sent.sort();
    assert_eq!(rd::read_all(&kafka().bootstrap(), &bridge.real("orders")), sent);
    assert_keeps_secrets(&bridge, "");
}

/// Kafka's default validator takes any extensions, so only a scripted broker can show them.
#[test]
fn every_login_carries_the_extensions() {
    let (broker, endpoint) = (FakeBroker::start(&[]), TokenEndpoint::start(&CA, 3600));
    broker.on(|_: SaslHandshakeRequest, _| Reply::With(Default::default()));
    broker.on(|_: SaslAuthenticateRequest, _| Reply::With(Default::default()));
    let keys = endpoint.login(&CA) + "\nextensions = ['logicalCluster=one', 'pool = two']";
    let bridge = with(Bridge::on(broker.bootstrap()), &keys).start();
    bridge.wire(Producer).metadata();
    let logins = broker.received::<SaslAuthenticateRequest>();
    assert!(logins.len() >= 2, "the probe's login and the client's");
    for (_, login) in logins {
        assert!(login.auth_bytes.ends_with(b"\x01logicalCluster=one\x01pool=two\x01\x01"));
    }
}

#[test]
fn a_mistake_beside_a_secret_does_not_show_it() {
    let broker = FakeBroker::start(&[]);
    let bridge = watched(Bridge::on(broker.bootstrap())).start();
    let good = std::fs::read_to_string(bridge.path("bridge.toml")).unwrap();
    let oauth = "mechanism = 'OAUTHBEARER'\nclient_id = 'a'\nclient_secret = 's3cr3t'";
    for (n, keys) in (1..).zip([
        "password = \"s3cr3t",
        "password = s3cr3t",
        "password = \"\\qs3cr3t\"",
        "password = ['s3cr3t']",
        "password = 's3cr3t'\npassword = 's3cr3t'",
        "pasword = 's3cr3t'",
        "mechanism = 's3cr3t'",
        &format!("{oauth}\ntoken_url = 'https://a:s3cr3t@localhost/'"),
    ]) {
        bridge.write("bridge.toml", format!("{good}\n[clusters.sasl]\n{keys}\n"));
        let failures = || bridge.log().matches("the reload failed").count();
        eventually("the reload fails", || failures() >= n);
        assert_keeps_secrets(&bridge, "");
    }

    let closed = Ports::claim(1);
    let keys =
        format!("[clusters.sasl]\n{oauth}\ntoken_url = 'http://{}/?key=s3cr3t'", closed.address(0));
    let parts = ["the token endpoint", "cannot be reached"];
    assert_cannot_connect(with(Bridge::on(broker.bootstrap()), &keys), &parts);
}
