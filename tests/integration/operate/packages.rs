//! The tarball, the `.deb` and the Helm chart.

use std::fs;
use std::process::Command;

use super::{in_repository, run};
use crate::harness::{Bridge, Kafka, Ports, Run, cache_dir, scratch_dir, unique};

#[test]
#[ignore = "needs Debian's tools: use tests/run"]
fn the_deb_and_the_tarball_hold_a_binary_that_loads_their_config() {
    let dir = scratch_dir();
    let listed = Command::new(in_repository("packaging/build"))
        .arg(dir.path())
        .arg(env!("CARGO_BIN_EXE_hermes-bridge"))
        .run()
        .ok();
    let file = |ending| listed.lines().find(|line| line.ends_with(ending)).unwrap();
    Command::new("dpkg-deb").args(["--extract", file(".deb")]).arg(dir.path()).run().ok();
    let read = |path| fs::read_to_string(dir.path().join(path)).unwrap();
    assert!(
        read("lib/systemd/system/hermes-bridge.service")
            .contains("ExecStart=/usr/bin/hermes-bridge run")
    );
    assert!(read("usr/share/bash-completion/completions/hermes-bridge").contains("failover"));
    let mut check = Command::new(dir.path().join("usr/bin/hermes-bridge"));
    check
        .args(["check", "--offline", "--config"])
        .arg(dir.path().join("etc/hermes-bridge/bridge.toml"))
        .run()
        .ok();
    assert!(
        Command::new("dpkg-deb")
            .args(["--field", file(".deb"), "Depends"])
            .run()
            .ok()
            .contains("libc6")
    );
    let names = Command::new("tar").args(["-tf", file(".tar.gz")]).run().ok();
    assert!(
        names.contains("/bin/hermes-bridge\n")
            && names.contains("/man1/hermes-bridge-topics-update.1.gz"),
        "{names}"
    );
}

fn helm(args: &[&str]) -> Command {
    let mut helm = Command::new(cache_dir().join("helm/bin/helm"));
    helm.args(args).current_dir(in_repository("docker/chart"));
    helm
}

/// A text that stands below `start`, indented by `indent`.
fn block(rendered: &str, start: &str, indent: &str) -> String {
    let lines = rendered.split_once(start).unwrap().1.lines();
    let lines = lines.map_while(|line| line.strip_prefix(indent).or(line.is_empty().then_some("")));
    lines.map(|line| format!("{line}\n")).collect()
}

#[test]
#[ignore = "needs Helm, promtool and real Kafka: use tests/run"]
fn the_chart_renders_replicas_whose_config_starts_the_bridge() {
    helm(&["lint", "--strict", ".", "--values", "example-values.yaml"]).run().ok();
    assert!(helm(&["template", "bridge", "."]).run().failed().contains("set "));
    let (port, prefix) = (Ports::claim(1), unique("real"));
    let settings = [
        format!("clusters[0].bootstrapServers={}", Kafka::shared().bootstrap()),
        format!("clusters[1].bootstrapServers={}", Kafka::shared_old().bootstrap()),
        format!("tls.port={}", port.port(0)),
        format!("config.top=topic_prefix = '{prefix}.'"),
    ];
    let mut template = helm(&["template", "bridge", ".", "--values", "example-values.yaml"]);
    let rendered = template.args(settings.iter().flat_map(|own| ["--set", own])).run().ok();
    for kind in ["Deployment", "Service", "PodDisruptionBudget", "ServiceMonitor", "PrometheusRule"]
    {
        assert!(rendered.contains(&format!("kind: {kind}\n")), "{kind}");
    }

    let mut bridge = Bridge::on("unused:1");
    bridge.write(
        "rules.yml",
        block(rendered.split_once("kind: PrometheusRule").unwrap().1, "spec:\n", "  "),
    );
    assert!(
        Command::new("promtool")
            .args(["check", "rules"])
            .arg(bridge.path("rules.yml"))
            .run()
            .ok()
            .contains("rules found")
    );
    run(&bridge, "certs init --domain kafka.example.com").ok();
    for (from, to) in [("bridge.pem", "tls.crt"), ("bridge.key", "tls.key"), ("ca.pem", "ca.crt")] {
        fs::copy(bridge.path("certs").join(from), bridge.path(to)).unwrap();
    }
    let config = block(&rendered, "  bridge.toml: |\n", "    ");
    bridge.write("aliases.toml", block(&rendered, "  aliases.toml: |\n", "    "));
    bridge.write("bridge.toml", &config);
    run(&bridge, "check --offline").ok();
    let config =
        config.replace("0.0.0.0:4300", &bridge.admin_address()).replace("0.0.0.0", "127.0.0.1");
    bridge.write("bridge.toml", config.replace("/var/lib/hermes-bridge", "state"));
    bridge.restart();
    assert!(run(&bridge, "alias list").ok().contains("snc.acme.incidents"));
    let mut handshake = Command::new("openssl");
    handshake.args([
        "s_client",
        "-connect",
        &port.address(0),
        "-servername",
        "unified.kafka.example.com",
    ]);
    assert!(handshake.run_with_input("").stdout.contains("BEGIN CERTIFICATE"));
}

#[test]
#[ignore = "needs Helm: use tests/run"]
fn the_chart_renders_a_sidecar() {
    let values = "mode=sidecar,clusters[0].bootstrapServers=kafka:9092,sidecar.containers[0].name=app,sidecar.containers[0].image=app";
    helm(&["lint", "--strict", ".", "--set", values]).run().ok();
    let rendered = helm(&["template", "bridge", ".", "--set", values]).run().ok();
    assert!(
        rendered.contains("restartPolicy: Always") && !rendered.contains("name: kafka"),
        "{rendered}"
    );
    let bridge = Bridge::on("unused:1");
    for file in ["bridge.toml", "aliases.toml"] {
        bridge.write(file, block(&rendered, &format!("  {file}: |\n"), "    "));
    }
    assert!(run(&bridge, "check --offline").ok().contains("kafka:9092"));
}
