//! Clients that log in at the bridge with a token from `oauth2-mock-server`.

use kafka_protocol::messages::MetadataRequest;

use super::bridge_logins::log_in;
use super::*;
use crate::harness::*;

struct Issuer {
    url: String,
    process: Process,
}

impl Issuer {
    /// With a key of its own.
    fn start(ports: &Ports, seconds: u32) -> Self {
        let args = [ports.port(0).to_string(), seconds.to_string()];
        let mut process = Process::spawn(Client::Issuer.command().args(args));
        process.wait_for("issuer ");
        Self { url: process.stdout().trim().replace("issuer ", ""), process }
    }

    fn guard(&self, bridge: Bridge) -> Bridge {
        let url = &self.url;
        watched(bridge).config(&format!(
            "listen.sasl.oauth = {{ jwks_url = '{url}/jwks', issuer = '{url}', audience = 'kafka' }}
            access = [{{ identity = 'oauth:app', write = ['orders'] }}]"
        ))
    }

    fn token(&self, claims: &str) -> String {
        let form = [("Content-Type", "application/x-www-form-urlencoded")];
        let (url, body) = (
            format!("{}/token", self.url),
            format!("grant_type=client_credentials&claims={claims}"),
        );
        http("POST", &url, &form, &body).unwrap().json()["access_token"].as_str().unwrap().into()
    }
}

/// Gives the error code and the session's lifetime.
fn show(wire: &mut Wire, token: &str) -> (i16, i64) {
    let answer =
        log_in(wire, "OAUTHBEARER", &format!("n,a=anyone,\x01auth=Bearer {token}\x01\x01"));
    (answer.error_code, answer.session_lifetime_ms)
}

#[test]
#[ignore = "needs Node.js: use tests/run"]
fn a_token_must_have_the_right_signature_issuer_audience_and_time() {
    let (broker, ports) = (FakeBroker::start(&["orders"]), Ports::claim(1));
    let issuer = Issuer::start(&ports, 3600);
    let bridge = issuer.guard(Bridge::on(broker.bootstrap())).start();
    let (good, other) = (issuer.token("{}"), issuer.token(r#"{"sub":"other"}"#));
    for (token, code) in [(&good, 0), (&other, TOPIC_DENIED)] {
        let mut wire = bridge.wire(Producer);
        assert!(matches!(show(&mut wire, token), (0, 3_000_000..=3_600_000)));
        assert_eq!(wire.produce(ORDERS, 0, &["x"]), code);
    }
    let forged =
        format!("{}.{}", good.rsplit_once('.').unwrap().0, other.rsplit_once('.').unwrap().1);
    let bad = [
        (forged, "signature does not match"),
        (tokens::token("app", "kafka", 60), "not a signed JWT"),
        (issuer.token(r#"{"iss":"other"}"#), "`iss` is not"),
        (issuer.token(r#"{"aud":["other"]}"#), "`aud` is not kafka"),
        (issuer.token(r#"{"exp":1000}"#), "has expired"),
        (issuer.token(r#"{"nbf":9999999999}"#), "not valid yet"),
        (issuer.token(r#"{"sub":7}"#), "no name in `sub`"),
    ];
    std::thread::scope(|scope| {
        for (token, cause) in &bad {
            let bridge = &bridge;
            scope.spawn(move || {
                assert_eq!(show(&mut bridge.wire(Producer), token).0, 58, "{cause}");
                bridge.wait_for_log(&["login refused", cause]);
            });
        }
    });
    assert!(!bridge.log().contains(&good[good.len() - 20..]));
}

#[test]
#[ignore = "needs Node.js: use tests/run"]
fn keys_rotate_and_known_ones_outlast_the_issuer_and_a_reload() {
    let (broker, ports) = (FakeBroker::start(&["orders"]), Ports::claim(1));
    let mut issuer = Issuer::start(&ports, 3600);
    let mut bridge = issuer.guard(Bridge::on(broker.bootstrap())).start();
    let old = issuer.token("{}");
    assert_eq!(show(&mut bridge.wire(Producer), &old).0, 0);
    issuer.process.kill();
    bridge.reload("listen.sasl.oauth.jwks_refresh = '1ms'");
    assert_eq!(show(&mut bridge.wire(Producer), &old).0, 0);

    let issuer = Issuer::start(&ports, 3600);
    let mut wire = bridge.wire(Producer);
    assert_eq!(show(&mut wire, &issuer.token("{}")).0, 0);
    assert_eq!(show(&mut bridge.wire(Producer), &old).0, 58);

    let soon = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 10;
    assert_eq!(show(&mut wire, &issuer.token(&format!(r#"{{"exp":{soon}}}"#))).0, 0);
    eventually("the session ends", || wire.try_call(1, &MetadataRequest::default()).is_err());
    bridge.wait_for_log(&["token expired", "oauth:app"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn java_logs_in_again_on_its_connections_before_its_token_expires() {
    let (kafka, ports) = (Kafka::shared(), Ports::claim(1));
    let issuer = Issuer::start(&ports, 12);
    let bridge = issuer.guard(Bridge::on(kafka.bootstrap()).isolated());
    kafka.create_topic(&bridge.real("orders"), 1);
    let (bridge, url) = (bridge.start(), format!("{}/token", issuer.url));
    let package = "org.apache.kafka.common.security.oauthbearer";
    let mut java = Client::Java(Release::Current).command();
    java.env(
        "JAVA_TOOL_OPTIONS",
        format!("-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={url}"),
    );
    let mut load = Load::spawn(java.args(["steady", &bridge.bootstrap(Producer), ORDERS, "t"]).args([
        "security.protocol=SASL_PLAINTEXT",
        "sasl.mechanism=OAUTHBEARER",
        "sasl.login.refresh.window.factor=0.5",
        &format!("sasl.oauthbearer.token.endpoint.url={url}"),
        &format!("sasl.login.callback.handler.class={package}.OAuthBearerLoginCallbackHandler"),
        &format!("sasl.jaas.config={package}.OAuthBearerLoginModule required clientId=\"a\" clientSecret=\"b\";"),
    ]));
    eventually("two logins are repeated", || {
        load.wait_for_more(20);
        bridge.metric("logins_total", &[]) >= bridge.metric("connections_total", &[]) + 2.0
    });
    let mut acked = load.finish();
    acked.sort();
    assert_eq!(rd::read_all(&kafka.bootstrap(), &bridge.real("orders")), acked);
}
