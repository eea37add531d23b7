//! The config file changes under a running bridge.

use std::fs;
use std::os::unix::fs::symlink;

use crate::harness::{Bridge, FakeBroker, Kafka, Load, Producer, eventually, eventually_some, rd};
use crate::security::pki::Ca;

const TOPIC: &str = "snc.acme.hr.leave";
const TOO_LARGE: i16 = 10;

/// Why the last reload from `source` failed, if it did.
pub fn failure(bridge: &Bridge, source: &str) -> Option<String> {
    let status = bridge.get("/api/v1/status").json();
    let last = status["reloads"].as_array()?.iter().find(|last| last["source"] == source)?;
    last["error"].as_str().map(Into::into)
}

/// Waits until the status and the metric both tell of a failure that mentions `cause`.
#[track_caller]
pub fn await_failure(bridge: &Bridge, source: &str, cause: &str) -> String {
    let what = format!("the reload fails with {cause:?}");
    let error = eventually_some(&what, || failure(bridge, source).filter(|e| e.contains(cause)));
    assert_eq!(bridge.metric("last_reload_failed", &[("source", source)]), 1.0);
    error
}

#[track_caller]
pub fn await_recovery(bridge: &Bridge, source: &str) {
    eventually("the failure is over", || failure(bridge, source).is_none());
    assert_eq!(bridge.metric("last_reload_failed", &[("source", source)]), 0.0);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn limits_quotas_namespaces_and_access_reload_with_no_connection_dropped() {
    let mut bridge = Bridge::on(Kafka::shared().bootstrap()).isolated().start();
    let mut wire = bridge.wire(Producer);
    wire.create_served_topic(TOPIC, 1);
    let mut load = Load::rdkafka(&bridge.address(Producer, 1), TOPIC, "a");
    load.wait_for_more(20);
    let closed = bridge.metric("connections_closed_total", &[]);

    bridge.reload(
        "limits.max_message_size = '500 kB'
        namespace = [{ name = 'hr', produce_rate = '1 MB/s' }]
        access = [{ identity = '*', write = ['namespace:hr'] }]",
    );
    assert_eq!(wire.produce(TOPIC, 0, &[&"x".repeat(500_000)]), TOO_LARGE);
    assert_eq!(wire.produce("snc.acme.other", 0, &["x"]), 29);
    load.wait_for_more(20);
    let counted = || bridge.metric("quota_used_bytes_total", &[("name", "hr")]) > 0.0;
    eventually("the new quota counts the old connection", counted);
    assert!(bridge.metric("topic_bytes_total", &[("namespace", "hr")]) > 0.0);
    assert_eq!(bridge.metric("connections_closed_total", &[]), closed);

    let mut acked = load.finish();
    acked.sort();
    assert_eq!(rd::read_all(&Kafka::shared().bootstrap(), &bridge.real("hr.leave")), acked);
}

#[test]
fn a_change_that_needs_a_restart_or_has_a_mistake_applies_nothing() {
    let broker = FakeBroker::start(&["hr.leave"]);
    let mut bridge = Bridge::on(broker.bootstrap()).start();
    let (mut wire, large) = (bridge.wire(Producer), "x".repeat(2000));

    bridge.reconfigure("instance = 'other'\nlisten.threads = 3\nlimits.max_message_size = '1 kB'");
    await_failure(&bridge, "config", "`instance`, `listen.threads` needs a restart");
    bridge.wait_for_log(&["needs a restart", "nothing was applied"]);
    assert_eq!(wire.produce(TOPIC, 0, &[&large]), 0);

    bridge =
        bridge.config("instance = 'acme'\nlimits.retention = 'soon'").without("listen.threads");
    await_failure(&bridge, "config", "`limits.retention`");
    fs::remove_file(bridge.path("bridge.toml")).unwrap();
    await_failure(&bridge, "config", "cannot be read");
    assert_eq!(wire.produce(TOPIC, 0, &[&large]), 0);

    bridge.reload("limits.retention = '1h'");
    await_recovery(&bridge, "config");
    assert_eq!(wire.produce(TOPIC, 0, &[&large]), TOO_LARGE);
}

#[test]
fn a_config_that_names_a_missing_file_applies_once_the_file_is_there() {
    let broker = FakeBroker::start(&["real"]);
    let mut bridge = Bridge::on(broker.bootstrap()).start();
    bridge.write("aliases.toml", "broken");
    await_failure(&bridge, "aliases", "not valid TOML");
    bridge.reconfigure("catalog.aliases_file = 'later.toml'");
    await_failure(&bridge, "config", "later.toml");

    bridge.write("later.toml", "[[alias]]\nname = 'hr.leave'\ntopic = 'real'");
    await_recovery(&bridge, "config");
    await_recovery(&bridge, "aliases");
    assert_eq!(Vec::from_iter(bridge.wire(Producer).topics()), [TOPIC]);
    assert_eq!(bridge.metric("reloads_total", &[("source", "config"), ("result", "error")]), 1.0);
}

#[test]
fn a_config_is_followed_through_the_symlink_that_kubernetes_swaps() {
    let broker = FakeBroker::start(&[]);
    let mut bridge = Bridge::on(broker.bootstrap()).unthrottled();
    let base = fs::read_to_string(bridge.path("bridge.toml")).unwrap();
    let dir = bridge.dir().to_owned();
    let publish = |rate: u32| {
        let folder = dir.join(format!("..{rate}"));
        fs::create_dir(&folder).unwrap();
        let quota = format!("[[quota]]\nclient_id = 'a'\nproduce_rate = {rate}");
        fs::write(folder.join("bridge.toml"), format!("{base}\n{quota}")).unwrap();
        symlink(folder, dir.join("..next")).unwrap();
        fs::rename(dir.join("..next"), dir.join("..data")).unwrap();
    };
    publish(1000);
    fs::remove_file(bridge.path("bridge.toml")).unwrap();
    symlink("..data/bridge.toml", bridge.path("bridge.toml")).unwrap();
    bridge.launch();
    for rate in [2000, 3000] {
        publish(rate);
        eventually("the rate follows", || {
            bridge.metric("quota_bytes_per_second", &[]) == rate as f64
        });
    }
    let reloads = || bridge.metric("reloads_total", &[("source", "config"), ("result", "ok")]);
    let before = reloads();
    bridge.signal("HUP");
    eventually("SIGHUP reloads too", || reloads() > before);
}

/// The setting names `link`, which is pointed at an older, empty file as soon as the reload is done.
fn swap_after_naming(setting: &str, source: &str, good: &str) {
    let broker = FakeBroker::start(&[]);
    let mut bridge = Bridge::on(broker.bootstrap()).start();
    for (link, file, text) in [("link", "good", good), ("next", "empty", "")] {
        bridge.write(file, text);
        symlink(file, bridge.path(link)).unwrap();
    }
    bridge.reload(setting);
    fs::rename(bridge.path("next"), bridge.path("link")).unwrap();
    await_failure(&bridge, source, "link");
}

#[test]
fn a_certificate_that_is_swapped_just_after_it_was_first_read_is_read_again() {
    let pem = fs::read_to_string(Ca::new("CA").issue("bridge")).unwrap();
    swap_after_naming("listen.tls = { cert = 'link', key = 'link' }", "config", &pem);
}

#[test]
fn an_alias_file_that_is_swapped_just_after_it_was_first_read_is_read_again() {
    swap_after_naming(
        "catalog.aliases_file = 'link'",
        "aliases",
        "alias = [{ name = 'a', topic = 't' }]",
    );
}
