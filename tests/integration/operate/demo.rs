//! `demo`.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::{assert_exit, assert_row};
use crate::harness::{Ports, Process, Run, hermes_bridge, rd, scratch_dir};

fn start(home: &Path, ports: &Ports, flags: &[&str]) -> Process {
    let mut command = hermes_bridge();
    command.args(["demo", "--first-port", &ports.port(0).to_string()]).args(flags);
    Process::spawn(command.env("XDG_STATE_HOME", home).env("TMPDIR", home))
}

#[test]
fn the_demo_shows_both_names_and_a_failover_and_leaves_nothing_behind() {
    let (home, ports) = (scratch_dir(), Ports::claim(451));
    let mut demo = start(home.path(), &ports, &["--failover"]);
    demo.wait_for("Ctrl-C stops the demo");
    let text = demo.stdout();
    assert_row(&text, &["snc.acme.orders", "orders"]);
    assert_row(&text, &["snc.acme.incidents", "itsm.prod.incidents"]);
    assert!(text.contains("sent so far were read back"), "{text}");
    assert!(text.contains("records go to dcb, and the same consumer reads them"), "{text}");
    // The second cluster has records only if the producer range really moved.
    let mut second =
        crate::harness::Wire::connect(&ports.address(200)).leader("snc.acme.incidents", 0);
    assert!(second.fetch("snc.acme.incidents", 0, 0).unwrap()[0].contains("INC"));

    assert_exit(start(home.path(), &ports, &[]).wait(), 1, &["in use", "--first-port"]);
    demo.signal("INT");
    demo.wait().ok();
    let left = Command::new("find").arg(home.path()).args(["-type", "f"]).run().ok();
    assert_eq!(left, "");
}

#[test]
fn the_demo_moves_a_topic_under_a_running_consumer() {
    let (home, ports) = (scratch_dir(), Ports::claim(451));
    let mut demo = start(home.path(), &ports, &["--move"]);
    demo.wait_for("Ctrl-C stops the demo");
    let text = demo.stdout();
    assert!(
        text.contains("reads on from itsm.v2.incidents") && text.contains("and 0 came twice"),
        "{text}"
    );
    let topics = crate::harness::http(
        "GET",
        &format!("http://{}/api/v1/aliases", ports.address(300)),
        &[],
        "",
    );
    assert_eq!(topics.unwrap().json()[0]["has_moved"], true);
    demo.signal("INT");
    demo.wait().ok();
}

#[test]
fn ctrl_c_ends_the_demo_whatever_its_clients_are_waiting_for() {
    let (home, ports) = (scratch_dir(), Ports::claim(451));
    for moment in ["consumer2", "read it back twice", "every broker of dca is stopped"] {
        let mut demo = start(home.path(), &ports, &["--failover"]);
        demo.wait_for(moment);
        demo.signal("INT");
        assert_exit(demo.wait(), 0, &[]);
    }
}

#[test]
fn the_embedded_clusters_outlive_a_signal_that_is_offered_to_their_threads() {
    let (home, ports) = (scratch_dir(), Ports::claim(451));
    let mut demo = start(home.path(), &ports, &[]);
    demo.wait_for("Ctrl-C stops the demo");
    let threads = fs::read_dir(format!("/proc/{}/task", demo.pid())).unwrap().flatten();
    let mocks: Vec<_> = threads
        .filter(|thread| {
            fs::read_to_string(thread.path().join("comm")).is_ok_and(|name| name == "rdk:mock\n")
        })
        .collect();
    assert_eq!(mocks.len(), 2);
    for thread in mocks {
        // Linux offers the signal first to the thread whose id it was sent to.
        Command::new("sh").args(["-c", r#"kill -s HUP "$0""#]).arg(thread.file_name()).run().ok();
    }
    assert_eq!(rd::read_all(&ports.address(100), "snc.acme.orders"), ["hello, snc.acme.orders"]);
    demo.signal("INT");
    assert_exit(demo.wait(), 0, &[]);
}

#[test]
#[ignore = "needs kcat: use tests/run"]
fn every_command_that_the_demo_suggests_works() {
    let (home, ports) = (scratch_dir(), Ports::claim(451));
    let mut demo = start(home.path(), &ports, &[]);
    demo.wait_for("Ctrl-C stops the demo");
    let text = demo.stdout();
    let lines = text.split_once("another terminal:\n").unwrap().1.lines();
    let run = |line: &str| {
        let line = line.trim().split("  ").next().unwrap();
        Command::new("sh").args(["-c", line]).env("XDG_STATE_HOME", home.path()).run().ok()
    };
    let outputs: Vec<_> = lines.take_while(|line| !line.is_empty()).map(run).collect();
    assert_eq!(outputs.len(), 7);
    assert!(!outputs[2].contains("not known"), "{}", outputs[2]);
    assert!(outputs[1].lines().any(|line| line == "hello"), "{outputs:?}");
    assert!(rd::read_all(&ports.address(100), "snc.acme.orders").contains(&"hello".into()));
}
