//! Files that are too large, and alias files that are merely large.

use std::fs::File;

use super::*;
use crate::harness::{FakeBroker, Run};
use crate::reload::{await_failure, await_recovery};

fn file_of(count: usize, topic_key: &str, version: u32) -> String {
    (0..count)
        .map(|n| {
            format!("[[alias]]\nname = 'alias-{n}'\n{topic_key} = 'itsm.v{version}.topic-{n}'\n\n")
        })
        .collect()
}

#[test]
fn a_huge_file_is_refused_and_the_last_good_state_stays_also_over_a_restart() {
    let broker = FakeBroker::start(&["t1"]);
    let mut bridge = Bridge::on(broker.bootstrap()).aliases(&[("a", "t1")]).start();
    let replace = |bridge: &Bridge, name: &str| {
        File::create(bridge.path("huge")).unwrap().set_len(200 << 20).unwrap();
        std::fs::rename(bridge.path("huge"), bridge.path(name)).unwrap();
    };
    bridge.write("aliases.toml", "x = 1\n".repeat(3 << 20));
    await_failure(&bridge, "aliases", "over 4 MiB hold no [[alias]] line");
    replace(&bridge, "aliases.toml");
    await_failure(&bridge, "aliases", "over the limit of 32 MiB");
    bridge.restart();
    await_failure(&bridge, "aliases", "over the limit of 32 MiB");

    replace(&bridge, "secret");
    bridge.reconfigure("admin.token = { file = 'secret' }");
    let said = bridge.command(&["check", "--config", "bridge.toml"]).run().failed();
    assert!(said.contains("over the limit of 16 MiB"), "{said}");
    bridge.reconfigure("admin.token = 'the-admin-token-of-the-tests'");
    replace(&bridge, "bridge.toml");
    await_failure(&bridge, "config", "over the limit of 4 MiB");
    assert_eq!(aliases(&bridge), ["a t1 connected"]);
    assert!(bridge.process().peak_resident() < 100.0);
}

#[test]
fn a_slip_in_every_entry_gives_a_short_list_and_one_far_down_gives_its_line() {
    let bridge = Bridge::on("localhost:9092");
    let check = |text: String| {
        bridge.write("aliases.toml", text);
        bridge.command(&["check", "--config", "bridge.toml"]).run().failed()
    };
    let said = check(file_of(10_000, "topci", 1));
    assert!(said.lines().count() == 51 && said.contains("these are the first 50"), "{said}");
    let said = check(file_of(10_000, "topic", 1) + "[[alias]]\nname = 'alias-1'\ntopic = 'x'");
    assert!(said.contains("aliases.toml:40002:") && said.contains("on line 6 too"), "{said}");
}

#[test]
fn a_hundred_thousand_aliases_reload_within_150_mib() {
    let broker = FakeBroker::start(&[]);
    let bridge = Bridge::on(broker.bootstrap());
    bridge.write("aliases.toml", file_of(100_000, "topic", 1));
    let bridge = bridge.start();
    for version in 2..=3 {
        bridge.write("aliases.toml", file_of(100_000, "topic", version));
        bridge.wait_for_log(&["aliases changed", &format!("alias-0 -> itsm.v{version}.topic-0")]);
    }
    await_recovery(&bridge, "aliases");
    let peak = bridge.process().peak_resident();
    assert!(peak < 150.0, "{peak} MiB");
}
