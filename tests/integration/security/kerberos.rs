//! The bridge's Kerberos login, against MIT's KDC.

use std::process::Command;
use std::time::{Duration, Instant};

use super::cluster::with;
use super::*;
use crate::harness::*;

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_keytab_logs_in_and_outlives_its_tickets() {
    let (ports, folder) = (Ports::claim(1), scratch_dir());
    let (dir, address) = (folder.path().display().to_string(), ports.address(0));
    let conf = format!("{dir}/krb5.conf");
    let settings = format!(
        "[libdefaults]\ndefault_realm = TEST\ndns_canonicalize_hostname = false\nqualify_shortname = \"\"\n\
         dns_lookup_kdc = false\nudp_preference_limit = 1\n\
         [realms]\nTEST = {{\nkdc = {address}\nkdc_listen = {address}\nkdc_tcp_listen = {address}\n\
         database_name = {dir}/db\nkey_stash_file = {dir}/stash\n}}\n"
    );
    fs::write(&conf, settings).unwrap();
    let shell = |script: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-ec", &format!("PATH=$PATH:/usr/sbin\n{script}")]).current_dir(&dir);
        shell.env("KRB5_CONFIG", &conf).env("KRB5_KDC_PROFILE", &conf);
        shell
    };
    shell(
        "kdb5_util create -s -P master
        kadmin.local addprinc -randkey kafka/localhost
        kadmin.local addprinc -randkey -maxlife 5s bridge
        kadmin.local ktadd -k broker.keytab kafka/localhost
        kadmin.local ktadd -k bridge.keytab bridge",
    )
    .run()
    .ok();
    let _kdc = Process::spawn(&mut shell("exec krb5kdc -n"));
    let module =
        "com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true";
    let kafka = Kafka::builder().listener("KRB", "SASL_PLAINTEXT").properties(&format!(
        "sasl.enabled.mechanisms=GSSAPI\nsasl.kerberos.service.name=kafka\nconnections.max.reauth.ms=3000\n\
         listener.name.krb.gssapi.sasl.jaas.config={module} isInitiator=false \
         keyTab=\"{dir}/broker.keytab\" principal=\"kafka/localhost@TEST\";"
    ));
    let kafka = kafka.jvm_arg(&format!("-Djava.security.krb5.conf={conf}")).start();
    kafka.wire().create_served_topic("orders", 1);
    let bridge =
        |keys: &str| with(Bridge::on(kafka.listener("KRB")).env("KRB5_CONFIG", &conf), keys);
    let login = format!(
        "sasl = {{ mechanism = 'GSSAPI', principal = 'bridge@TEST', keytab = '{dir}/bridge.keytab' }}"
    );

    let (own, began, mut sent) = (bridge(&login).start(), Instant::now(), 0);
    let mut wire = own.wire(Producer);
    eventually("the first ticket has long expired", || {
        sent += 2;
        assert_eq!(
            [wire.produce(ORDERS, 0, &["x"]), own.wire(Producer).produce(ORDERS, 0, &["x"])],
            [0, 0]
        );
        began.elapsed() > Duration::from_secs(8)
    });
    assert_eq!(rd::read_all(&kafka.bootstrap(), "orders").len(), sent);

    let by_file = bridge("client_properties = 'client.properties'");
    let jaas = format!("{module} keyTab=\"{dir}/bridge.keytab\" principal=\"bridge@TEST\";");
    by_file.write(
        "client.properties",
        format!("security.protocol=SASL_PLAINTEXT\nsasl.jaas.config={jaas}"),
    );
    assert_eq!(by_file.start().wire(Producer).produce(ORDERS, 0, &["x"]), 0);
    assert_cannot_connect(
        bridge(&login.replace("bridge@", "other@")),
        &["GSSAPI as \"other@TEST\" failed"],
    );
}
