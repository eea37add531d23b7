//! A cluster that is set up by a Java client's `client.properties`.

use std::fs;

use super::cluster::*;
use super::tokens::{CLIENT_SECRET, TokenEndpoint};
use super::{SECRET, assert_says};
use crate::harness::{Bridge, Output, Release, Run};

const MODULES: &str = "org.apache.kafka.common.security";

fn using(bridge: Bridge, properties: &str) -> Bridge {
    bridge.write("client.properties", properties);
    with(bridge, "client_properties = 'client.properties'")
}

fn check(properties: &str) -> Output {
    let bridge = using(Bridge::on("kafka.example:9092"), properties);
    let output = bridge.command(&["check", "--config", "bridge.toml"]).run();
    assert!(!output.stdout.contains(SECRET) && !output.stderr.contains(SECRET), "{output:?}");
    output
}

fn trust() -> String {
    format!("ssl.truststore.type=PEM\nssl.truststore.location={}\n", CA.pem)
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn one_file_serves_both_kafkas_tools_and_the_bridge() {
    let text = format!(
        "# The cluster's login\nsecurity.protocol = SASL_SSL  \nsasl.mechanism: SCRAM-SHA-512\n\
         sasl.jaas.config={MODULES}.scram.ScramLoginModule required \\\n    \
         username=\"bridge\" \\\n    password='{PASSWORD}';\nssl.enabled.protocols=TLSv1.3\n{}",
        trust()
    )
    .replace('\n', "\r\n");
    let bridge = using(bridge_on("SECURE"), &text);
    let mut topics = Release::Current.tool("topics", &kafka().listener("SECURE"));
    topics.args(["--list", "--command-config"]).arg(bridge.path("client.properties")).run().ok();
    assert_works(bridge);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn inline_pem_and_oauth_are_read_from_the_file() {
    let inline = |path: &str| fs::read_to_string(path).unwrap().trim().replace('\n', " \\\n  ");
    let own = inline(&CA.issue("bridge"));
    let (key, chain) = own.split_at(own.find("-----BEGIN CERTIFICATE").unwrap());
    let text = format!(
        "security.protocol=SSL\nssl.keystore.type=PEM\nssl.truststore.type=PEM\n\
         ssl.keystore.key={}\nssl.keystore.certificate.chain={chain}\n\
         ssl.truststore.certificates={}\n",
        key.trim_end_matches([' ', '\\', '\n']),
        inline(&CA.pem)
    );
    assert_works(using(bridge_on("MUTUAL"), &text));

    let endpoint = TokenEndpoint::start(&CA, 3600);
    let text = format!(
        "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\n{}\
         sasl.oauthbearer.token.endpoint.url={}\n\
         sasl.login.callback.handler.class={MODULES}.oauthbearer.OAuthBearerLoginCallbackHandler\n\
         sasl.jaas.config={MODULES}.oauthbearer.OAuthBearerLoginModule required clientId=\"bridge\" \
         clientSecret=\"{CLIENT_SECRET}\" scope=\"kafka\" ssl.truststore.location=\"{}\";\n",
        trust(),
        endpoint.url,
        CA.pem
    );
    assert_works(using(bridge_on("SECURE"), &text));
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_pkcs12_keystore_and_a_jks_truststore_are_found_beside_the_file() {
    let text = "security.protocol=SSL
        ssl.keystore.location=own.p12
        ssl.keystore.password=store-s3cr3t
        ssl.key.password=store-s3cr3t
        ssl.truststore.location=trust.jks
        ssl.truststore.password=store-s3cr3t";
    let bridge = using(bridge_on("MUTUAL"), text);
    let script = r#"openssl pkcs12 -export -in "$0" -passout pass:store-s3cr3t -out own.p12
        keytool -importcert -noprompt -file "$1" -keystore trust.jks -storetype JKS \
            -storepass store-s3cr3t"#;
    let mut shell = std::process::Command::new("sh");
    shell.args(["-ec", script, &CA.issue("bridge"), &CA.pem]).current_dir(bridge.dir()).run().ok();
    assert_works(bridge);
}

fn plain() -> String {
    format!(
        "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\n{}sasl.jaas.config=\
         {MODULES}.plain.PlainLoginModule required username=\"bridge\" password=\"{PASSWORD}\";\n",
        trust()
    )
}

#[test]
fn keys_without_effect_are_named() {
    let Output { status, stdout, stderr } =
        check(&format!("\u{feff}{}linger.ms=5\nacks=1", plain()));
    assert!(status.success(), "{stdout}{stderr}");
    assert_says(&(stdout + &stderr), &["have no effect here: acks, linger.ms"]);
    assert_says(&check(&plain().replace("\";", "\"s3cr3t=\"x\";")).stderr, &["an unknown option"]);
}

#[test]
fn what_is_unsupported_or_broken_is_named_and_no_password_is_shown() {
    let good = plain();
    for (text, expected) in [
        (good.clone() + "ssl.engine.factory.class=X", "factory.class` is not supported"),
        (good.clone() + "sasl.client.callback.handler.class=X", "handler.class` is not supported"),
        (good.clone() + "ssl.enabled.protocols=TLSv1.1", "must include TLSv1.2 or TLSv1.3"),
        (good.replace("=PLAIN", "=GSSAPI"), "Krb5LoginModule"),
        (good.replace("=PLAIN", "=AWS_MSK_IAM"), "`token_command`"),
        (good.replace("security.protocol=SASL_SSL", ""), "`security.protocol` is missing"),
        (good.replace("\";", ";"), "a quote that is never closed"),
        (good.replace(" password=", "\npassword="), "must end in `\\`"),
        (good.replace(";", " tokenauth=true;"), "has the option \"tokenauth\""),
        (good.replace("PlainLoginModule", "Krb5LoginModule"), "must name one of"),
        (good.replace(&CA.pem, "missing.pem"), "missing.pem"),
    ] {
        assert_says(&check(&text).failed(), &[expected]);
    }
}
