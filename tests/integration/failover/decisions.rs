//! When the bridge switches and when it does not, on embedded clusters that go down in an instant.

use super::ORDERS;
use crate::harness::*;

fn pair(config: &str) -> ([rd::Mock; 2], Bridge) {
    let mock = |topic| rd::mock(1, &[(topic, 1), ("__hermes_bridge_state", 1)]);
    let clusters = [mock("orders"), mock("dcb.orders")];
    let bridge = Bridge::on_pair(clusters[0].bootstrap_servers(), clusters[1].bootstrap_servers());
    let bridge = bridge.config("failover.after = '2s'").config(config).start();
    (clusters, bridge)
}

#[test]
fn it_never_switches_to_a_cluster_that_is_down() {
    let ([first, second], bridge) = pair("failover.failback_after = 'manual'");
    rd::stop_broker(&second, 1);
    bridge.wait_until_cluster("dcb", false);
    let refusal = bridge.command(&["failover", "dcb", "--config", "bridge.toml"]).run().failed();
    assert!(refusal.contains("dcb is down, so the producer range stays on dca"), "{refusal}");

    rd::stop_broker(&first, 1);
    eventually("the bridge is not ready", || bridge.get("/readyz").status == 503);
    assert_eq!(bridge.active_cluster(), "dca");

    second.broker_up(1).unwrap();
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &["held, then written"]);
    assert_eq!(rd::read_all(&second.bootstrap_servers(), "dcb.orders"), ["held, then written"]);
    assert_eq!(bridge.switches(), 1);
    bridge.wait_for_log(&["the producer range has moved", "dcb"]);
}

#[test]
fn a_switch_by_hand_outlasts_a_restart_until_it_is_undone() {
    let (_clusters, mut bridge) = pair("failover.failback_after = '1s'");
    bridge.fail_over("dcb");
    bridge.restart();
    assert_eq!(bridge.get("/api/v1/status").json()["pinned"], true);
    assert_eq!(bridge.active_cluster(), "dcb");

    assert!(bridge.fail_over("auto").contains("automatic"));
    bridge.wait_until_active("dca");
    let unknown = bridge.command(&["failover", "dcx", "--config", "bridge.toml"]).run().failed();
    assert!(unknown.contains("use dca, dcb or auto"), "{unknown}");
}

#[test]
fn the_status_says_when_producers_return() {
    let ([first, _second], bridge) = pair("failover.failback_after = '1h'");
    let status = || bridge.get("/api/v1/status").json();
    rd::stop_broker(&first, 1);
    bridge.wait_until_active("dcb");
    assert!(status()["failback_at"].is_null());

    first.broker_up(1).unwrap();
    let left = eventually_some("a failback is due", || {
        let status = status();
        Some(status["failback_at"].as_u64()? - status["now"].as_u64()?)
    });
    assert!((3400..=3600).contains(&left), "{left}");
    let shown = bridge.command(&["status", "--config", "bridge.toml"]).run().ok();
    assert!(shown.contains("Cluster dcb: up, active (failback in "), "{shown}");
    bridge.fail_over("dcb");
    assert!(status()["failback_at"].is_null());
}

#[test]
fn a_restart_during_an_outage_comes_back_on_the_second_cluster() {
    let ([first, second], mut bridge) = pair("");
    rd::stop_broker(&first, 1);
    bridge.wait_until_active("dcb");
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &["before"]);
    // Producers follow a switch before it is stored.
    eventually("the switch is in the state topic", || {
        let facts = rd::read_all(&second.bootstrap_servers(), "__hermes_bridge_state");
        facts.iter().any(|fact| fact.starts_with(r#"{"activation":{"number":1,"#))
    });

    // With this, only what the bridge remembers can put it on the second cluster.
    bridge.kill();
    bridge.reconfigure("failover.after = '1h'");
    bridge.restart();
    assert_eq!(bridge.active_cluster(), "dcb");
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &["after"]);
    assert_eq!(rd::read_all(&second.bootstrap_servers(), "dcb.orders"), ["after", "before"]);
}
