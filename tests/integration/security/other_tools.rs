//! Stores, keys, certificates and properties that Kafka's own client accepts.

use std::process::Command;

use super::cluster::{self, CA, PASSWORD, assert_works, bridge_on, with};
use super::*;
use crate::harness::*;

/// `sign NAME SUBJECT [OPTION…]` makes `NAME.pem` with its key, from a P-384 CA and with SHA-512.
const TOOLS: &str = r#"
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-384 -sha512 -nodes -keyout ca.key -out ca.pem -subj /CN=CA
    sign() {
        name=$1 subject=$2; shift 2
        openssl req -x509 -CA ca.pem -CAkey ca.key -sha512 -newkey rsa:2048 -nodes -keyout $name.key -out $name.crt \
            -subj "$subject" -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost "$@"
        cat $name.key $name.crt >$name.pem
    }
"#;

fn shell(dir: &std::path::Path, script: &str) -> String {
    Command::new("sh").args(["-ec", script]).current_dir(dir).run().ok()
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn bouncy_castles_stores_and_a_key_under_3des_connect() {
    let (folder, own, jar) =
        (scratch_dir(), CA.issue("bridge"), cache_dir().join("bcprov-jdk18on.jar"));
    let dir = folder.path().display();
    shell(folder.path(), &format!(
        "keytool='keytool -J-XX:TieredStopAtLevel=1 -noprompt -providerpath {} -providerclass org.bouncycastle.jce.provider.BouncyCastleProvider'
        openssl pkcs12 -export -in {own} -passout pass:s3cr3t -out plain.p12
        $keytool -importkeystore -srckeystore plain.p12 -srcstorepass s3cr3t -destkeystore own.p12 -deststorepass s3cr3t -deststoretype PKCS12 -destprovidername BC
        $keytool -importcert -file {} -keystore trust.p12 -storepass s3cr3t -storetype PKCS12 -providername BC
        openssl pkcs8 -topk8 -v1 PBE-SHA1-3DES -in {own} -passout pass:s3cr3t -out sealed.key",
        jar.display(), CA.pem
    ));
    for store in ["own.p12", "trust.p12"] {
        assert_eq!(
            fs::read(folder.path().join(store)).unwrap()[..2],
            [0x30, 0x80],
            "an indefinite length"
        );
    }
    let trust = format!("truststore = '{dir}/trust.p12', truststore_password = 's3cr3t'");
    for keys in [
        format!("keystore = '{dir}/own.p12', keystore_password = 's3cr3t'"),
        format!("cert = '{own}', key = '{dir}/sealed.key', key_password = 's3cr3t'"),
    ] {
        assert_works(with(bridge_on("MUTUAL"), &format!("tls = {{ {keys}, {trust} }}")));
        let wrong =
            with(bridge_on("MUTUAL"), &format!("tls = {{ {} }}", keys.replace("s3cr3t", "other")));
        assert_says(
            &wrong.command(&["check", "--config", "bridge.toml"]).run().failed(),
            &["the password is wrong"],
        );
    }
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn sha_512_and_critical_policies_pass_on_both_sides_and_kafkas_principal_names_a_client() {
    let folder = scratch_dir();
    let (dir, subject) = (
        folder.path().display(),
        "/O=Example, Inc./GN=App/SN=One/CN=app/emailAddress=app@example.com",
    );
    let printed = shell(folder.path(), &format!(
        "{TOOLS}
        sign broker /CN=broker -addext certificatePolicies=critical,1.2.3.4
        sign app '{subject}' -addext certificatePolicies=critical,1.2.3.4
        sign odd /CN=odd -addext 1.2.3.4=critical,DER:0500
        sign weak /CN=weak -sha1
        for form in RFC2253 oneline compat; do openssl x509 -in app.crt -noout -subject -nameopt $form; done
        keytool -J-Duser.language=en -printcert -file app.crt | sed -n 's/^Owner: /subject=/p'
        cat >P.java <<END
class P {{ public static void main(String[] a) throws Exception {{ System.out.println(\"subject=User:\" +
  ((java.security.cert.X509Certificate) java.security.cert.CertificateFactory.getInstance(\"X.509\")
  .generateCertificate(System.in)).getSubjectX500Principal().getName()); }} }}
END
        java -XX:TieredStopAtLevel=1 P.java <app.crt"
    ));
    let kafka = Kafka::builder()
        .listener("TLS", "SSL")
        .properties(&format!("ssl.keystore.type=PEM\nssl.keystore.location={dir}/broker.pem"))
        .start();
    kafka.wire().create_served_topic("orders", 1);
    let own = CA.issue("bridge");
    let mut bridge = Bridge::on(kafka.listener("TLS"))
        .config(&format!(
            "listen.tls = {{ cert = '{own}', key = '{own}', client_ca = '{dir}/ca.pem' }}
        clusters = [{{ tls.ca = '{dir}/ca.pem' }}]"
        ))
        .start();
    let connect =
        |bridge: &Bridge, name| pki::connect(bridge, &CA.pem, Some(&format!("{dir}/{name}.pem")));

    let spellings =
        Vec::from_iter(printed.lines().filter_map(|line| line.strip_prefix("subject=")));
    assert_eq!(spellings.len(), 5, "{printed}");
    for (identity, code) in
        spellings.into_iter().map(|own| (own, 0)).chain([("CN=app", TOPIC_DENIED)])
    {
        bridge.reload(&format!("access = [{{ identity = '{identity}', write = ['orders'] }}]"));
        assert_eq!(connect(&bridge, "app").produce(ORDERS, 0, &["x"]), code, "{identity}");
    }
    for (name, cause) in [
        ("odd", "unknown extension that is marked critical"),
        ("weak", "a signature that is not safe"),
    ] {
        assert!(!pki::is_served(&mut connect(&bridge, name)));
        bridge.wait_for_log(&[&format!("CN={name}"), cause]);
    }
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn librdkafkas_keys_leftover_keys_and_comments_in_jaas_log_in() {
    let librdkafka = format!(
        "security.protocol=sasl_ssl\nsasl.mechanisms=PLAIN\nsasl.username=bridge\nsasl.password={PASSWORD}\nssl.ca.location={}",
        CA.pem
    );
    let java = format!(
        "security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-256\nsasl.kerberos.service.name=kafka\ntopic=orders\n\
         ssl.truststore.location={}\nssl.cipher.suites=TLS_AES_128_GCM_SHA256\ns3cr3t\n\
         sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required /* the bridge's **/ \
         username=\"bridge\" password=\"{PASSWORD}\" s3cr3t=1; // until June",
        CA.pem
    );
    for (text, warning) in [
        (librdkafka, ""),
        (java, "no effect here: sasl.kerberos.service.name, ssl.cipher.suites, topic"),
    ] {
        let bridge = cluster::with(bridge_on("SECURE"), "client_properties = 'client.properties'");
        bridge.write("client.properties", text);
        assert_says(
            &bridge.command(&["check", "--config", "bridge.toml"]).run().stderr,
            &[warning],
        );
        assert_works(bridge);
    }
}
