//! A cluster behind Debian's tinyproxy or microsocks.

use std::process::Command;

use super::cluster::*;
use super::*;
use crate::harness::{Ports, Process, Wire, eventually, scratch_dir};

const PROXY_PASSWORD: &str = "proxy-s3cr3t";

/// Only the proxy finds the brokers: for the bridge, their name leads to where nothing listens.
fn behind(proxy: &str) -> Bridge {
    let bridge =
        with(bridge_over_tls("SECURE"), &format!("{proxy}\n{}", login("SCRAM-SHA-256", PASSWORD)));
    let env = resolving(&bridge, "127.0.0.9", &["localhost".into()]);
    env.iter().fold(bridge, |bridge, (key, value)| bridge.env(key, value))
}

fn assert_proxy_works(scheme: &str, ports: &Ports, proxy: &mut Command) {
    let (_proxy, address) = (Process::spawn(proxy), ports.address(0));
    eventually("the proxy listens", || Wire::try_connect(&address).is_ok());
    assert_works(behind(&format!("proxy = '{scheme}://bridge:proxy%2Ds3cr3t@{address}'")));
    let wrong = format!("proxy = '{scheme}://bridge@{address}'\nproxy_password = 'wrong-s3cr3t'");
    assert_cannot_connect(behind(&wrong), &["the proxy", "the user and the password in `proxy`"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn every_connection_goes_through_an_http_proxy() {
    let (ports, dir) = (Ports::claim(1), scratch_dir());
    let config =
        format!("Listen 127.0.0.1\nPort {}\nBasicAuth bridge {PROXY_PASSWORD}\n", ports.port(0));
    fs::write(dir.path().join("conf"), config).unwrap();
    assert_proxy_works(
        "http",
        &ports,
        Command::new("tinyproxy").args(["-d", "-c"]).arg(dir.path().join("conf")),
    );
    assert_cannot_connect(behind(""), &["cannot connect"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn every_connection_goes_through_a_socks_proxy() {
    let ports = Ports::claim(1);
    let args =
        ["-i", "127.0.0.1", "-p", &ports.port(0).to_string(), "-u", "bridge", "-P", PROXY_PASSWORD];
    assert_proxy_works("socks5", &ports, Command::new("microsocks").args(args));
}
