//! SASL logins that pass through to real Kafka, whose own ACLs then apply.

use std::io::Write;
use std::num::NonZeroU32;

use aws_lc_rs::{digest, hmac, pbkdf2};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::*;

use super::cluster::*;
use super::{TOPIC_DENIED, assert_keeps_secrets, assert_says, audited, tokens, watched};
use crate::harness::requests::{self, text};
use crate::harness::{
    Bridge, Client, Load, Producer, Release, Run, Wire, eventually, numbered, rd,
};

const TOPIC: &str = "snc.acme.orders";

/// The cluster lets `alice` use `orders`, and nobody use `payroll`.
fn passing(listener: &str) -> Bridge {
    let bridge = with(bridge_over_tls(listener), &login("SCRAM-SHA-256", PASSWORD));
    let bridge = watched(with(bridge, "sasl.passthrough = true"));
    allow("alice", &bridge.real("orders"));
    // The broker takes in its records in order, so it has the ACL once it has these.
    kafka().create_topic(&bridge.real("orders"), 1);
    kafka().create_topic(&bridge.real("payroll"), 1);
    bridge
}

fn allow(user: &str, topic: &str) {
    let all_on_literal_topic = AclCreation::default()
        .with_resource_type(2)
        .with_resource_pattern_type(3)
        .with_operation(2)
        .with_permission_type(3)
        .with_host(text("*"));
    let acl = all_on_literal_topic.with_principal(text(&format!("User:{user}")));
    let request =
        CreateAclsRequest::default().with_creations(vec![acl.with_resource_name(text(topic))]);
    assert_eq!(kafka().wire().call(2, &request).results[0].error_code, 0);
}

fn handshake(wire: &mut Wire, version: i16, mechanism: &str) -> SaslHandshakeResponse {
    wire.call(version, &SaslHandshakeRequest::default().with_mechanism(text(mechanism)))
}

/// Whether the broker accepts the login. After handshake v0 the tokens have no Kafka header.
fn log_in(wire: &mut Wire, version: i16, mechanism: &str, user: &str, password: &str) -> bool {
    assert_eq!(handshake(wire, version, mechanism).error_code, 0);
    let mut send = |token: String| -> Option<Bytes> {
        if version == 0 {
            wire.send_frame(token.as_bytes());
            return wire.receive_frame();
        }
        let reply = wire.call(1, &SaslAuthenticateRequest::default().with_auth_bytes(token.into()));
        (reply.error_code == 0).then_some(reply.auth_bytes)
    };
    match mechanism {
        "PLAIN" => send(format!("\0{user}\0{password}")).is_some(),
        "OAUTHBEARER" => send(format!("n,,\x01auth=Bearer {password}\x01\x01"))
            .is_some_and(|said| said.is_empty()),
        _ => {
            let first = format!("n={user},r=nonce");
            let challenge = send(format!("n,,{first}")).unwrap();
            send(scram_proof(&first, str::from_utf8(&challenge).unwrap(), password)).is_some()
        }
    }
}

/// The client's last message in SCRAM-SHA-256 (RFC 5802).
fn scram_proof(first: &str, challenge: &str, password: &str) -> String {
    let part = |name| challenge.split(',').find_map(|part| part.strip_prefix(name)).unwrap();
    let (salt, mut salted) = (BASE64_STANDARD.decode(part("s=")).unwrap(), [0; 32]);
    let rounds: NonZeroU32 = part("i=").parse().unwrap();
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, rounds, &salt, password.as_bytes(), &mut salted);
    let sign = |key: &[u8], text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes())
    };
    let (key, last) = (sign(&salted, "Client Key"), format!("c=biws,r={}", part("r=")));
    let stored = digest::digest(&digest::SHA256, key.as_ref());
    let signature = sign(stored.as_ref(), &format!("{first},{challenge},{last}"));
    let proof: Vec<u8> = key.as_ref().iter().zip(signature.as_ref()).map(|(a, b)| a ^ b).collect();
    format!("{last},p={}", BASE64_STANDARD.encode(proof))
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn plain_and_scram_log_in_after_either_handshake_with_and_without_api_versions() {
    let bridge = passing("SECURE").start();
    for mechanism in ["PLAIN", "SCRAM-SHA-256"] {
        for (version, asks_versions) in [(0, false), (0, true), (1, false), (1, true)] {
            let mut wire = bridge.wire(Producer);
            if asks_versions {
                assert_eq!(wire.call(0, &ApiVersionsRequest::default()).error_code, 0);
            }
            assert!(log_in(&mut wire, version, mechanism, "alice", USER_PASSWORD));
            assert_eq!(wire.produce(TOPIC, 0, &["a"]), 0);
            assert_eq!(wire.produce("snc.acme.payroll", 0, &["a"]), TOPIC_DENIED);
            assert_eq!(Vec::from_iter(wire.topics()), [TOPIC]);
        }
    }
    assert_eq!(kafka().wire().fetch(&bridge.real("orders"), 0, 0).unwrap().len(), 8);
    assert_eq!(kafka().wire().fetch(&bridge.real("payroll"), 0, 0), Ok(Vec::new()));
    audited(&bridge, &[("event", "login"), ("identity", "alice"), ("method", "sasl")]);
    assert_keeps_secrets(&bridge, "");
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn real_clients_log_in_through_the_bridge() {
    let bridge = passing("SECURE").start();
    let java = |password: &str| {
        let mut java = Client::Java(Release::Current).command();
        java.args(["produce", &bridge.bootstrap(Producer), TOPIC, "a", "5"]);
        java.args(["security.protocol=SASL_PLAINTEXT", "sasl.mechanism=SCRAM-SHA-512"]);
        let module = "org.apache.kafka.common.security.scram.ScramLoginModule";
        java.arg(format!(
            "sasl.jaas.config={module} required username=alice password='{password}';"
        ));
        java.run()
    };
    java(USER_PASSWORD).ok();
    assert_says(&java("wrong-s3cr3t").failed(), &["SaslAuthenticationException"]);
    let read = rd::read_all_with(&bridge.bootstrap(Producer), TOPIC, &rd_login());
    assert_eq!(read, numbered("a", 5));
}

fn rd_login() -> [(&'static str, &'static str); 4] {
    [
        ("security.protocol", "SASL_PLAINTEXT"),
        ("sasl.mechanism", "PLAIN"),
        ("sasl.username", "alice"),
        ("sasl.password", USER_PASSWORD),
    ]
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_client_renews_its_own_login_in_mid_stream() {
    let bridge = passing("BRIEF").start();
    let mut load = Load::rdkafka_with(&bridge.bootstrap(Producer), TOPIC, "a", &rd_login());
    let mut wire = bridge.wire(Producer);
    assert!(log_in(&mut wire, 1, "PLAIN", "alice", USER_PASSWORD));
    let start = std::time::Instant::now();
    while start.elapsed().as_secs() < 7 {
        load.wait_for_more(10);
        // A broker refuses to start a login within a second of the last repeated one.
        std::thread::sleep(std::time::Duration::from_millis(1100));
        assert!(log_in(&mut wire, 1, "PLAIN", "alice", USER_PASSWORD));
        assert_eq!(wire.topic(TOPIC).error_code, 0);
    }
    let mut sent = load.finish();
    sent.sort();
    assert_eq!(rd::read_all(&kafka().bootstrap(), &bridge.real("orders")), sent);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn nothing_but_api_versions_is_answered_until_the_broker_accepts_the_login() {
    let bridge = passing("SECURE").start();
    // The bridge would refuse this name itself, with a message that holds its prefix.
    let request = requests::produce("other", 0, requests::batch(&["a"]));
    let stages: [fn(&mut Wire); 5] = [
        |_| {},
        |wire| assert_eq!(handshake(wire, 1, "PLAIN").error_code, 0),
        |wire| assert!(!log_in(wire, 1, "PLAIN", "alice", "wrong-s3cr3t")),
        |wire| assert!(!log_in(wire, 1, "OAUTHBEARER", "", &tokens::token("alice", "mail", 600))),
        |wire| {
            let refusal = handshake(wire, 1, "GSSAPI");
            assert_eq!((refusal.error_code, refusal.mechanisms.len()), (33, 4));
        },
    ];
    for stage in stages {
        let mut wire = bridge.wire(Producer);
        stage(&mut wire);
        assert!(wire.try_call(9, &request).is_err());
    }
    bridge.wait_for_log(&["sent Produce without a SASL login"]);
    audited(&bridge, &[("event", "refusal"), ("identity", "alice"), ("reason", "sasl")]);

    assert!(!log_in(&mut bridge.wire(Producer), 0, "PLAIN", "bob", "wrong-s3cr3t"));
    audited(&bridge, &[("event", "refusal"), ("identity", "bob"), ("reason", "sasl")]);
    assert_eq!(bridge.get("/api/v1/refusals").json()[0]["subject"], "bob");
    assert_keeps_secrets(&bridge, "");
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_login_has_a_deadline_and_a_small_frame_cap() {
    let mut bridge = passing("SECURE").start();
    let mut wire = bridge.wire(Producer);
    wire.stream.write_all(&(65_537u32).to_be_bytes()).unwrap();
    wire.expect_closed();
    bridge.wait_for_log(&["over the limit of 65536 that holds before a login"]);

    let mut known = bridge.wire(Producer);
    assert!(log_in(&mut known, 1, "PLAIN", "alice", USER_PASSWORD));
    super::reloaded(&mut bridge, |bridge| bridge.reconfigure("listen.handshake_timeout = '500ms'"));
    bridge.wire(Producer).expect_closed();
    bridge.wait_for_log(&["did not log in within 500ms"]);
    assert_eq!(known.produce(TOPIC, 0, &[&"a".repeat(100_000)]), 0);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn access_rules_and_the_brokers_acls_must_both_agree() {
    let rules = "access = [{ identity = 'User:alice', write = ['*'] }, { identity = '*', read = ['orders'] }]";
    let bridge = passing("SECURE").config(rules).start();
    allow("bob", &bridge.real("orders"));
    let logged_in = |mechanism, user, password: &str| {
        let mut wire = bridge.wire(Producer);
        assert!(log_in(&mut wire, 1, mechanism, user, password));
        wire
    };
    let mut alice = logged_in("SCRAM-SHA-256", "alice", USER_PASSWORD);
    assert_eq!(alice.produce(TOPIC, 0, &["a"]), 0);
    assert_eq!(alice.produce("snc.acme.payroll", 0, &["a"]), TOPIC_DENIED);
    // The bridge does not read a token, so only the rules for everyone apply to its holder.
    let bearer = logged_in("OAUTHBEARER", "", &tokens::token("alice", "kafka", 600));
    for mut wire in [logged_in("PLAIN", "bob", USER_PASSWORD), bearer] {
        eventually("the ACL applies", || wire.fetch(TOPIC, 0, 0) == Ok(vec!["a".into()]));
        assert_eq!(wire.produce(TOPIC, 0, &["b"]), TOPIC_DENIED);
    }
}

#[test]
fn passthrough_excludes_creating_topics_under_the_bridges_login() {
    let bridge = with(Bridge::on("kafka.example:9092"), &login("SCRAM-SHA-256", PASSWORD));
    let bridge = with(bridge, "sasl.passthrough = true").config("auto_create_topics = true");
    let problems = bridge.command(&["check", "--config", "bridge.toml"]).run().failed();
    assert_says(&problems, &["auto_create_topics", "ACLs"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn without_passthrough_a_clients_login_never_reaches_the_broker() {
    let bridge = with(bridge_over_tls("SECURE"), &login("PLAIN", PASSWORD)).start();
    let request = SaslHandshakeRequest::default().with_mechanism(text("PLAIN"));
    assert!(bridge.wire(Producer).try_call(1, &request).is_err());
    bridge.wait_for_log(&["tried a SASL login", "not set to SASL passthrough"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn turning_passthrough_on_closes_connections_that_use_the_bridges_login() {
    let mut bridge = with(bridge_over_tls("SECURE"), &login("PLAIN", PASSWORD)).start();
    let mut anonymous = bridge.wire(Producer);
    anonymous.metadata();
    bridge.reconfigure("[[clusters]]\nsasl.passthrough = true");
    anonymous.expect_closed();
    assert!(bridge.wire(Producer).try_call(12, &MetadataRequest::default()).is_err());
    assert!(log_in(&mut bridge.wire(Producer), 1, "PLAIN", "alice", USER_PASSWORD));
}
