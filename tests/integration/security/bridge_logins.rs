//! Clients that log in at the bridge with a password.

use std::io::{Read, Write};
use std::time::{Duration, Instant};

use kafka_protocol::messages::*;

use super::pki::{self, Ca};
use super::*;
use crate::harness::*;

/// As people type them: a space, a comma, an equals sign and an accent.
pub const PASSWORD: &str = "s3cr3t ,=é";

pub fn user(bridge: &Bridge, words: &[&str], input: &str) -> Output {
    bridge.command(&[&["user"], words, &["--config", "bridge.toml"]].concat()).run_with_input(input)
}

pub fn with_users(bridge: Bridge, names: &[&str]) -> Bridge {
    let bridge = watched(bridge).config("listen.sasl.users_file = 'users.toml'");
    for name in names {
        user(&bridge, &["add", name], &format!("{PASSWORD}\r\n")).ok();
    }
    bridge
}

pub fn with_tls(bridge: Bridge, ca: &Ca) -> Bridge {
    let own = ca.issue("bridge");
    bridge.config(&format!("listen.tls = {{ cert = '{own}', key = '{own}' }}"))
}

pub fn log_in(
    wire: &mut Wire<impl Read + Write>,
    mechanism: &'static str,
    message: &str,
) -> SaslAuthenticateResponse {
    let handshake = SaslHandshakeRequest::default().with_mechanism(mechanism.into());
    assert_eq!(wire.call(1, &handshake).error_code, 0);
    wire.call(2, &SaslAuthenticateRequest::default().with_auth_bytes(message.to_owned().into()))
}

fn plain(bridge: &Bridge, ca: &Ca, own: Option<&str>, name: &str) -> pki::TlsWire {
    let mut wire = pki::connect(bridge, &ca.pem, own);
    assert_eq!(log_in(&mut wire, "PLAIN", &format!("\0{name}\0{PASSWORD}")).error_code, 0);
    wire
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn each_mechanism_gives_the_users_rights_and_quota() {
    let (kafka, ca) = (Kafka::shared(), Ca::new("CA"));
    let rules = "[[access]]\nidentity = 'Login: a,b=c'\nwrite = ['orders']
        [[quota]]\nidentity = 'login:a,b=c'\nproduce_rate = '1 MiB/s'";
    let bridge = with_tls(Bridge::on(kafka.bootstrap()).isolated(), &ca).config(rules);
    let bridge = with_users(bridge, &["a,b=c", "other"]);
    kafka.create_topic(&bridge.real("orders"), 1);
    let bridge = bridge.start();
    let send = |mechanism, name, password| {
        let settings = [
            ("security.protocol", "SASL_SSL"),
            ("ssl.ca.location", &*ca.pem),
            ("sasl.mechanism", mechanism),
            ("sasl.username", name),
            ("sasl.password", password),
        ];
        rd::send(&rd::producer(&bridge.bootstrap(Producer), &settings), ORDERS, &[mechanism])
    };
    for mechanism in cluster::PASSWORD_MECHANISMS {
        send(mechanism, "a,b=c", PASSWORD).unwrap();
        audited(
            &bridge,
            &[("event", "login"), ("identity", "login:a,b=c"), ("mechanism", mechanism)],
        );
    }
    assert_eq!(plain(&bridge, &ca, None, "other").produce(ORDERS, 0, &["no"]), TOPIC_DENIED);
    assert_eq!(
        rd::read_all(&kafka.bootstrap(), &bridge.real("orders")),
        cluster::PASSWORD_MECHANISMS
    );
    assert!(bridge.metric("quota_used_bytes_total", &[("name", "login:a,b=c")]) > 0.0);
    assert_keeps_secrets(&bridge, &fs::read_to_string(bridge.path("users.toml")).unwrap());
}

#[test]
fn a_failed_login_is_slow_counted_listed_and_alike_for_any_name_and_reaches_no_broker() {
    let (broker, ca) = (FakeBroker::start(&["orders"]), Ca::new("CA"));
    let bridge = with_users(with_tls(Bridge::on(broker.bootstrap()), &ca), &["app"]).start();
    let connect = || pki::connect(&bridge, &ca.pem, None);
    let asked = ApiVersionsRequest::default()
        .with_client_software_name("stranger".into())
        .with_client_software_version("1".into());
    let answers = ["app", "nobody"].map(|name| {
        let (mut wire, began) = (connect(), Instant::now());
        assert!(wire.call(3, &asked).api_keys.len() > 30);
        let answer = log_in(&mut wire, "PLAIN", &format!("\0{name}\0wrong-s3cr3t"));
        assert!(began.elapsed() >= Duration::from_secs(1));
        wire.expect_closed();
        answer
    });
    assert_eq!((answers[0].error_code, &answers[0]), (58, &answers[1]));
    let challenges = ["app", "nobody"]
        .map(|name| log_in(&mut connect(), "SCRAM-SHA-512", &format!("n,,n={name},r=x")));
    assert_eq!(challenges[0].auth_bytes.len(), challenges[1].auth_bytes.len());

    let mut wire = connect();
    wire.send(9, &requests::produce(ORDERS, 0, requests::batch(&["no"])));
    wire.expect_closed();
    assert_eq!(broker.count::<ProduceRequest>(), 0);
    assert!(!broker.received::<ApiVersionsRequest>().contains(&(3, asked)));
    assert_eq!(bridge.metric("logins_total", &[("result", "error")]), 3.0);
    let listed = bridge.get("/api/v1/refusals").body;
    assert_says(
        &listed,
        &["the password is wrong", "no such user", "sent Produce without a login"],
    );
    assert_keeps_secrets(&bridge, "");
}

#[test]
fn plain_needs_tls_and_an_old_client_may_send_bare_tokens() {
    let (broker, ca) = (FakeBroker::start(&["orders"]), Ca::new("CA"));
    let bridge = with_users(Bridge::on(broker.bootstrap()), &["app"]).start();
    let handshake = SaslHandshakeRequest::default().with_mechanism("PLAIN".into());
    let refused = bridge.wire(Producer).call(1, &handshake);
    assert_eq!(
        (refused.error_code, refused.mechanisms),
        (33, vec!["SCRAM-SHA-256".into(), "SCRAM-SHA-512".into()])
    );

    let bridge = with_users(with_tls(Bridge::on(broker.bootstrap()), &ca), &["app"]).start();
    let mut wire = pki::connect(&bridge, &ca.pem, None);
    assert_eq!(wire.call(0, &handshake).error_code, 0);
    wire.send_frame(format!("\0app\0{PASSWORD}").as_bytes());
    assert_eq!(wire.receive_frame().unwrap().len(), 0);
    assert_eq!(wire.produce(ORDERS, 0, &["in"]), 0);
}

#[test]
fn users_change_under_a_running_bridge_even_while_its_config_is_broken() {
    let (broker, ca) = (FakeBroker::start(&["orders"]), Ca::new("CA"));
    let names = ["changed", "gone", "later", "stays"];
    let mut bridge = with_users(with_tls(Bridge::on(broker.bootstrap()), &ca), &names).start();
    let [mut changed, mut gone, mut later, mut stays] =
        names.map(|name| plain(&bridge, &ca, None, name));
    user(&bridge, &["remove", "gone"], "").ok();
    gone.expect_closed();
    audited(&bridge, &[("event", "refusal"), ("identity", "login:gone")]);
    assert_says(&user(&bridge, &["add", "changed"], "x\n").failed(), &["--replace"]);
    user(&bridge, &["add", "changed", "--replace"], "new").ok();
    changed.expect_closed();
    reloaded(&mut bridge, |bridge| drop(user(bridge, &["add", "new"], PASSWORD).ok()));
    plain(&bridge, &ca, None, "new");

    bridge.reconfigure("limits.retention = 'soon'");
    user(&bridge, &["remove", "login:later"], "").ok();
    later.expect_closed();
    assert_eq!(stays.produce(ORDERS, 0, &["in"]), 0);
    let listed: Vec<String> =
        serde_json::from_str(&user(&bridge, &["list", "--json"], "").ok()).unwrap();
    assert_eq!(listed, ["changed", "new", "stays"]);
    assert_says(&user(&bridge, &["add", "empty"], "\n").failed(), &["the password is empty"]);
    assert_says(&user(&bridge, &["remove", "gone"], "").failed(), &["there is no user gone"]);
}

#[test]
fn a_login_and_a_certificate_never_share_rights_and_either_or_both_can_be_asked_for() {
    let (broker, ca) = (FakeBroker::start(&["a", "b"]), Ca::new("CA"));
    let rules = "listen.sasl.accept_certificates = true
        access = [{ identity = 'app', write = ['a'] }, { identity = 'login:app', write = ['b'] }]";
    let mut bridge =
        with_users(ca.guard(Bridge::on(broker.bootstrap())).config(rules), &["app", "other"])
            .start();
    let rights = |wire: &mut pki::TlsWire| {
        ["snc.acme.a", "snc.acme.b"].map(|topic| wire.produce(topic, 0, &["x"]) == 0)
    };
    let (mut by_certificate, mut by_login) =
        (ca.wire(&bridge, "app"), plain(&bridge, &ca, None, "app"));
    assert_eq!(
        (rights(&mut by_certificate), rights(&mut by_login)),
        ([true, false], [false, true])
    );
    assert_eq!(rights(&mut ca.wire(&bridge, "login:app")), [false, false]);
    let mut both = plain(&bridge, &ca, Some(&ca.issue("app")), "app");
    assert_eq!(rights(&mut both), [true, true]);

    let mut turncoat = plain(&bridge, &ca, None, "other");
    assert_eq!(log_in(&mut turncoat, "PLAIN", &format!("\0app\0{PASSWORD}")).error_code, 58);
    turncoat.expect_closed();

    bridge.reload("listen.sasl.accept_certificates = false");
    by_certificate.expect_closed();
    by_login.expect_closed();
    assert_eq!(rights(&mut both), [true, true]);
}

#[test]
fn a_config_that_cannot_work_is_refused_with_its_fix() {
    let passthrough = "[[clusters]]\nsasl = { passthrough = true, mechanism = 'PLAIN', username = 'u', password = 'p' }";
    for (config, fix) in [
        (passthrough, "either at the bridge or at the brokers"),
        ("[[access]]\nidentity = 'app'\nread = ['*']", "write login:NAME"),
        ("[[access]]\nidentity = 'oauth:app'\nread = ['*']", "add `[listen.sasl.oauth]`"),
        ("listen.sasl.users_file = 'none.toml'", "`hermes-bridge user add` makes the file"),
        ("listen.sasl.accept_certificates = true", "needs `listen.tls.client_ca`"),
        (
            "listen.sasl.oauth = { jwks_url = 'http://idp/k', issuer = 'i', audience = 'a' }",
            "must be https",
        ),
        ("listen.sni = { port = 9443, domain = 'kafka.test' }", "needs `[listen.tls]`"),
        ("listen.advertised_ports.producer = '5000-5003'", "must be 8 ports"),
        ("unprefixed_topics = ['*']", "would cover names that start with snc."),
        ("[[clusters]]\nproxy = 'ftp://u:s3cr3t@proxy:1'", "must be http://HOST:PORT"),
    ] {
        let bridge = with_users(Bridge::on("kafka:9092"), &["app"]).config(config);
        let said = bridge.command(&["check", "--config", "bridge.toml"]).run().failed();
        assert!(said.contains(fix) && !said.contains(SECRET), "{said}");
    }
}
