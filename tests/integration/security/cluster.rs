//! Real Kafka with ACLs and a listener for each way to secure a connection. The harness's plaintext
//! listener stays, for looking at the cluster directly.

use std::sync::LazyLock;

use super::pki::{self, Ca};
use crate::harness::{Bridge, Kafka, Release, Wire, numbered, rd};

/// Of the user `bridge`, whom the cluster allows everything.
pub const PASSWORD: &str = "bridge-s3cr3t";
/// Of the users `alice` and `bob`, who have no ACL to start with.
pub const USER_PASSWORD: &str = "user-s3cr3t";
pub const PASSWORD_MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];

/// Of the brokers, and of their clients.
pub static CA: LazyLock<Ca> = LazyLock::new(|| Ca::new("Kafka CA"));

pub fn kafka() -> &'static Kafka {
    static KAFKA: LazyLock<Kafka> = LazyLock::new(|| start(Release::Current));
    &KAFKA
}

pub fn start(release: Release) -> Kafka {
    let no_names = |params: &mut rcgen::CertificateParams| params.subject_alt_names.clear();
    let listeners = [
        ("SECURE", "SASL_SSL", CA.issue("broker")),
        ("BRIEF", "SASL_SSL", CA.issue("broker")),
        ("CLEAR", "SASL_PLAINTEXT", String::new()),
        ("MUTUAL", "SSL", CA.issue("broker")),
        ("EXPIRED", "SSL", CA.issue_with("old-broker", pki::expired)),
        ("MISNAMED", "SSL", CA.issue_with("localhost", pki::for_host("kafka.example"))),
        ("NAMELESS", "SSL", CA.issue_with("localhost", no_names)),
    ];
    let mut builder = Kafka::builder().release(release).properties(&format!(
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
        super.users=User:ANONYMOUS;User:bridge;User:CN=bridge,O=Acme
        sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
        ssl.keystore.type=PEM
        ssl.truststore.type=PEM
        ssl.truststore.location={}
        listener.name.mutual.ssl.client.auth=required
        listener.name.brief.connections.max.reauth.ms=5000",
        CA.pem
    ));
    for (name, protocol, keystore) in listeners {
        let prefix = format!("listener.name.{}", name.to_lowercase());
        builder = builder.listener(name, protocol);
        if protocol.ends_with("SSL") {
            builder = builder.properties(&format!("{prefix}.ssl.keystore.location={keystore}"));
        }
        if protocol.starts_with("SASL") {
            builder = builder.properties(&logins(&prefix));
        }
    }
    for mechanism in &PASSWORD_MECHANISMS[1..] {
        builder = builder.scram_user(mechanism, "bridge", PASSWORD);
    }
    builder = builder.scram_user("SCRAM-SHA-256", "alice", USER_PASSWORD);
    let kafka = builder.scram_user("SCRAM-SHA-512", "alice", USER_PASSWORD).start();
    // A JVM's first handshake is slow enough to pass the bridge's deadline on a busy machine.
    let tcp = Wire::connect(&kafka.listener("SECURE")).stream;
    assert!(pki::is_served(&mut pki::over(tcp, &CA.pem, None)));
    kafka
}

fn logins(prefix: &str) -> String {
    let line = |mechanism: &str, module: &str, options: &str| {
        let module = format!("org.apache.kafka.common.security.{module}LoginModule");
        format!("{prefix}.{mechanism}.sasl.jaas.config={module} required {options};\n")
    };
    let users = format!(
        r#"user_bridge="{PASSWORD}" user_alice="{USER_PASSWORD}" user_bob="{USER_PASSWORD}""#
    );
    let bearer = r#"unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka"
        unsecuredValidatorAllowableClockSkewMs="1000""#;
    line("plain", "plain.Plain", &users)
        + &line("scram-sha-256", "scram.Scram", "")
        + &line("scram-sha-512", "scram.Scram", "")
        + &line("oauthbearer", "oauthbearer.OAuthBearer", &bearer.replace('\n', ""))
}

/// With no TLS and no login yet.
pub fn bridge_on(listener: &str) -> Bridge {
    Bridge::on(kafka().listener(listener)).isolated()
}

/// The same, trusting the brokers' CA.
pub fn bridge_over_tls(listener: &str) -> Bridge {
    with(bridge_on(listener), &format!("tls.ca = '{}'", CA.pem))
}

/// Adds keys to the first cluster.
pub fn with(bridge: Bridge, keys: &str) -> Bridge {
    bridge.config(&format!("[[clusters]]\n{keys}"))
}

pub fn login(mechanism: &str, password: &str) -> String {
    format!("sasl = {{ mechanism = '{mechanism}', username = 'bridge', password = '{password}' }}")
}

/// Uses the data path, the catalog, topic admin, the shared state and the inspector.
#[track_caller]
pub fn assert_works(bridge: Bridge) {
    let state = format!("replicas = {{ enabled = true, topic = '__{}state' }}", bridge.real(""));
    let bridge = super::watched(bridge).config(&state).start();
    let created = bridge.request("POST", "/api/v1/topics", r#"{"name": "orders"}"#);
    assert!(created.status < 300, "{created:?}");
    let mut wire = bridge.wire(crate::harness::Producer);
    kafka().wait_until_served(&bridge.real("orders"));
    wire.wait_for_topic("snc.acme.orders");
    assert_eq!(wire.produce("snc.acme.orders", 0, &["a-0", "a-1"]), 0);
    assert_eq!(wire.fetch("snc.acme.orders", 0, 0), Ok(numbered("a", 2)));
    assert_eq!(rd::read_all(&kafka().bootstrap(), &bridge.real("orders")), numbered("a", 2));

    let found = bridge.request("POST", "/api/v1/inspect", r#"{"topic": "orders"}"#);
    assert_eq!(found.json()["scanned"], 2, "{found:?}");
    assert!(kafka().topics().contains(&format!("__{}state", bridge.real(""))));
    let report = bridge.request("POST", "/api/v1/test-connection", "{}");
    assert_eq!(report.status, 200, "{report:?}");
    super::assert_keeps_secrets(&bridge, &found.body);
}
