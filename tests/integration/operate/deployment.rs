//! The Docker, Kubernetes and systemd examples, as far as they can be checked without running them.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::Command;

use super::{assert_exit, in_repository};
use crate::harness::{Bridge, Ports, Process, Run, eventually_some, hermes_bridge, scratch_dir};

const BINARY: &str = env!("CARGO_BIN_EXE_hermes-bridge");

fn read(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap()
}

#[track_caller]
fn assert_valid(config: &Path) {
    assert_exit(
        hermes_bridge().args(["check", "--offline", "--config"]).arg(config).run(),
        0,
        &["Aliases: 1"],
    );
}

#[test]
fn the_configs_for_docker_and_kubernetes_pass_check() {
    assert_valid(&in_repository("docker/bridge/bridge.toml"));
    let (manifest, dir) = (read("config/kubernetes.yaml"), scratch_dir());
    for file in ["bridge.toml", "aliases.toml"] {
        let lines = manifest.split_once(&format!("  {file}: |\n")).unwrap().1.lines();
        let block: Vec<_> = lines.take_while(|l| l.is_empty() || l.starts_with("    ")).collect();
        fs::write(dir.path().join(file), block.join("\n")).unwrap();
    }
    assert_valid(&dir.path().join("bridge.toml"));
}

#[test]
#[ignore = "needs docker-compose: use tests/run"]
fn compose_accepts_its_file_and_what_it_mounts_exists() {
    let docker = in_repository("docker");
    Command::new("docker-compose")
        .args(["-f", "compose.yaml", "config"])
        .current_dir(&docker)
        .run()
        .ok();
    let compose = read("docker/compose.yaml");
    let mounts =
        compose.lines().filter_map(|line| line.trim().strip_prefix("- ")?.split_once(":/"));
    let sources: Vec<_> =
        mounts.map(|(from, _)| from).filter(|from| from.starts_with('.')).collect();
    assert!(!sources.is_empty());
    sources.iter().for_each(|source| assert!(docker.join(source).exists(), "{source}"));
}

#[test]
#[ignore = "needs Debian's layout: use tests/run"]
fn the_image_holds_every_library_that_the_binary_loads() {
    let root = scratch_dir();
    Command::new(in_repository("docker/assemble")).arg(BINARY).arg(root.path()).run().ok();
    let files = Command::new("find").arg(root.path()).args(["-name", "*.so*"]).run().ok();
    let loader = files.lines().find(|file| file.contains("/ld-linux")).unwrap();
    let folders: Vec<_> = files.lines().map(|file| file.rsplit_once('/').unwrap().0).collect();
    let binary = root.path().join("usr/local/bin/hermes-bridge").display().to_string();
    let load = |args: [&str; 2]| {
        Command::new(loader).args(["--library-path", &folders.join(":")]).args(args).run().ok()
    };
    for line in load(["--list", &binary]).lines().filter(|line| line.contains("=>")) {
        assert!(line.contains(&format!("=> {}", root.path().display())), "{line}");
    }
    assert!(load([&binary, "--version"]).starts_with("hermes-bridge "));
}

#[test]
#[ignore = "needs systemd-analyze: use tests/run"]
fn systemd_accepts_the_unit_and_finds_it_hardened() {
    let dir = scratch_dir();
    let unit = dir.path().join("hermes-bridge.service");
    let text = read("config/hermes-bridge.service").replace("/usr/local/bin/hermes-bridge", BINARY);
    fs::write(&unit, text).unwrap();
    let analyze = |args: &[&str]| Command::new("systemd-analyze").args(args).arg(&unit).run();
    let verified = analyze(&["verify"]);
    // An unknown key is only a warning.
    assert!(!verified.stderr.contains("hermes-bridge.service"), "{}", verified.stderr);
    verified.ok();
    analyze(&["security", "--offline=true", "--threshold=15"]).ok();
}

#[test]
fn systemd_hears_of_a_start_once_the_ports_are_open_even_while_kafka_is_down() {
    let (dir, no_kafka) = (scratch_dir(), Ports::claim(1));
    let path = dir.path().join("notify");
    let systemd = UnixDatagram::bind(&path).unwrap();
    systemd.set_nonblocking(true).unwrap();
    let bridge = Bridge::on(no_kafka.address(0)).env("NOTIFY_SOCKET", path.to_str().unwrap());
    let command = || bridge.command(&["run", "--config", "bridge.toml"]);
    let mut message = [0; 64];

    bridge.write("aliases.toml", "[[alias");
    assert_exit(command().run(), 2, &["aliases.toml"]);
    assert!(systemd.recv(&mut message).is_err());

    bridge.set_aliases(&[]);
    let _running = Process::spawn(&mut command());
    let length = eventually_some("systemd is told", || systemd.recv(&mut message).ok());
    assert_eq!(&message[..length], b"READY=1\n");
    assert_eq!(bridge.get("/healthz").status, 200);
}

#[test]
fn cargo_can_load_the_files_that_the_dockerfile_copies() {
    let (dockerfile, dir) = (read("docker/Dockerfile"), scratch_dir());
    let copies = dockerfile.lines().filter_map(|line| line.strip_prefix("COPY "));
    let from_context = copies.filter(|rest| !rest.starts_with("--from"));
    for source in from_context.flat_map(|rest| rest.split(' ').rev().skip(1)) {
        assert!(
            read("docker/Dockerfile.dockerignore").contains(&format!("!{source}\n")),
            "{source}"
        );
        Command::new("cp").arg("-R").arg(in_repository(source)).arg(dir.path()).run().ok();
    }
    let tree = ["tree", "--locked", "--offline", "--depth", "0"];
    let root = Command::new(env!("CARGO")).args(tree).current_dir(&dir).run().ok();
    assert!(root.contains("hermes-bridge v"), "{root}");
}
