//! The `certs` command, and revocation.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::pki::{self, TlsWire, is_served};
use super::{assert_says, audited, reloaded, watched};
use crate::harness::{Bridge, FakeBroker, Output, Run};

pub fn certs(bridge: &Bridge, args: &str) -> Output {
    bridge.command(&["certs"]).args(args.split(' ')).run()
}

/// Runs `certs init`, and adds the lines that it prints to the config.
pub fn init(bridge: Bridge) -> Bridge {
    let printed = certs(&bridge, "init").ok();
    let lines = printed.split("\n\n").find(|part| part.starts_with("[listen.tls]")).unwrap();
    bridge.config(lines)
}

/// A connection with the PEM files in a client's folder.
fn connect(bridge: &Bridge, folder: &str) -> TlsWire {
    let path = |file: &str| bridge.path(&format!("{folder}/{file}")).display().to_string();
    let both = ["key.pem", "cert.pem"].map(|file| fs::read_to_string(path(file)).unwrap());
    fs::write(path("both.pem"), both.concat()).unwrap();
    pki::connect(bridge, &path("ca.pem"), Some(&path("both.pem")))
}

#[test]
fn keys_are_private_and_never_overwritten() {
    let bridge = init(Bridge::on("kafka.example:9092"));
    certs(&bridge, "client app").ok();
    let secrets = [
        "ca.key",
        "bridge.key",
        "clients/app/key.pem",
        "clients/app/keystore.p12",
        "clients/app/client.properties",
    ]
    .map(|file| bridge.path("certs").join(file));
    let contents = || secrets.each_ref().map(|path| fs::read(path).unwrap());
    let before = contents();
    for again in ["init", "client app"] {
        assert_says(&certs(&bridge, again).failed(), &["is never overwritten"]);
    }
    certs(&bridge, "server --host bridge.example").ok();
    assert_says(&certs(&bridge, "server").ok(), &["a certificate for bridge.example. A"]);
    assert!(contents() == before);
    for path in &secrets {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{path:?}");
    }
}

#[test]
fn mistakes_are_named() {
    let bridge = Bridge::on("kafka.example:9092");
    assert_says(&certs(&bridge, "client app").failed(), &["run `hermes-bridge certs init`"]);
    assert_says(&certs(&bridge, "init --host a:4000").failed(), &["with no port or scheme"]);
    certs(&bridge, "init").ok();
    assert_says(&certs(&bridge, "client ../app").failed(), &["letters, digits"]);
    assert_says(&certs(&bridge, "revoke app").failed(), &["has issued no certificate to \"app\""]);
}

#[test]
fn a_revocation_ends_open_connections_and_refuses_new_ones() {
    let broker = FakeBroker::start(&[]);
    let mut bridge = watched(init(Bridge::on(broker.bootstrap()))).start();
    for args in ["client app", "client other"] {
        certs(&bridge, args).ok();
    }
    let folders = ["certs/clients/app", "certs/clients/other"];
    let [mut app, mut other] = folders.map(|folder| connect(&bridge, folder));
    assert!(is_served(&mut app) && is_served(&mut other));

    reloaded(&mut bridge, |bridge| drop(certs(bridge, "revoke app").ok()));
    app.expect_closed();
    audited(&bridge, &[("event", "refusal"), ("identity", "app"), ("reason", "revoked")]);
    assert!(!is_served(&mut connect(&bridge, folders[0])));
    bridge.wait_for_log(&["CN=app", "is revoked in `listen.tls.crl`"]);
    assert!(is_served(&mut other));

    certs(&bridge, "client app --out renewed").ok();
    assert!(is_served(&mut connect(&bridge, "renewed")));
    let list = certs(&bridge, "list").ok();
    let rows = list.lines().skip(1).map(|row| row.split_whitespace().collect::<Vec<_>>());
    let mut states: Vec<_> = rows.map(|row| (row[0], row[3])).collect();
    states.sort();
    assert_eq!(states, [("app", "revoked"), ("app", "valid"), ("other", "valid")]);
}

#[test]
fn a_revocation_applies_while_the_config_cannot_be_reloaded() {
    let broker = FakeBroker::start(&[]);
    let mut bridge = watched(init(Bridge::on(broker.bootstrap()))).start();
    certs(&bridge, "client app").ok();
    let mut app = connect(&bridge, "certs/clients/app");
    assert!(is_served(&mut app));
    bridge.reconfigure("instance = 'other'");
    audited(&bridge, &[("event", "reload_failed")]);

    certs(&bridge, "revoke app").ok();
    app.expect_closed();
    assert!(!is_served(&mut connect(&bridge, "certs/clients/app")));
}

#[test]
#[ignore = "needs openssl and keytool: use tests/run"]
fn openssl_and_keytool_accept_what_it_writes() {
    let bridge = init(Bridge::on("kafka.example:9092"));
    for args in ["client app", "client gone", "revoke gone"] {
        certs(&bridge, args).ok();
    }
    let run = |line: &str| Command::new("sh").args(["-c", line]).current_dir(bridge.dir()).run();
    let verify =
        "openssl verify -x509_strict -CAfile certs/ca.pem -CRLfile certs/crl.pem -crl_check";
    run(&format!("{verify} -purpose sslserver -verify_hostname localhost certs/bridge.pem")).ok();
    run(&format!("{verify} -purpose sslclient certs/clients/app/cert.pem")).ok();
    assert_says(&run(&format!("{verify} certs/clients/gone/cert.pem")).failed(), &["revoked"]);

    let client = "cd certs/clients/app; p=$(sed -n 's/^ssl.key.password=//p' client.properties)";
    let dump = run(&format!("{client}; openssl pkcs12 -in keystore.p12 -passin pass:$p -nodes"));
    assert_says(&dump.ok(), &["BEGIN PRIVATE KEY", "BEGIN CERTIFICATE"]);
    let list = run(&format!("{client}; keytool -list -keystore truststore.p12 -storepass $p"));
    assert_says(&list.ok(), &["trustedCertEntry"]);
}

#[test]
fn the_blocks_of_the_security_reference_load() {
    let page = include_str!("../../../docs/reference/security.md");
    let bridge = Bridge::on("kafka.example:9092");
    certs(&bridge, "init").ok();
    let rest = "[listen.tls]\ncert = 'certs/bridge.pem'\nkey = 'certs/bridge.key'\nclient_ca = 'certs/ca.pem'\n\
        [[clusters]]\nbootstrap_servers = 'kafka.example:9092'";
    for block in page.split("```toml\n").skip(1).map(|own| own.split("```").next().unwrap()) {
        bridge.write("block.toml", [block, rest].concat());
        bridge.command(&["check", "--offline", "--config", "block.toml"]).run().ok();
    }
}
