//! Aliases from the instance's Table API.

use std::time::Duration;

use super::table_api::{Instance, error};
use super::*;
use crate::harness::{FakeBroker, Kafka, Producer, eventually, rd, unique};
use crate::reload::{await_failure, await_recovery};

const ROWS: [[&str; 2]; 3] = [["a", "t1"], ["snc.acme.b", "t2"], ["c", "t3"]];
const GOOD: [&str; 3] = ["a t1 connected", "b t2 connected", "c t3 connected"];
const BASIC: &str = "catalog.instance = { username = 'bridge', password = 's3cret' }";

fn polling(bootstrap: &str, instance: &Instance, login: &str) -> Bridge {
    let bridge = Bridge::on(bootstrap).config(login);
    bridge.write("instance.pem", &instance.certificate);
    bridge.config(&format!(
        "[catalog.instance]\nurl = '{}'\nca = 'instance.pem'\ninterval = '100ms'\npage_size = 2",
        instance.url
    ))
}

fn start() -> (Bridge, Instance, FakeBroker) {
    let (broker, instance) = (FakeBroker::start(&["t1", "t2", "t3"]), Instance::start(&ROWS));
    let bridge = polling(&broker.bootstrap(), &instance, BASIC).start();
    assert_eq!(aliases(&bridge), GOOD, "a first start waits for the instance");
    (bridge, instance, broker)
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn an_alias_made_in_the_instance_carries_records() {
    let (kafka, instance, real) = (Kafka::shared(), Instance::start(&[]), unique("itsm").leak());
    kafka.create_topic(real, 1);
    let bridge = polling(&kafka.bootstrap(), &instance, BASIC).isolated().start();
    instance.table().rows = vec![["", "no.alias"], ["not a name", "t"], ["incidents", real]];
    await_aliases(&bridge, &[&format!("incidents {real} connected")]);
    assert_eq!(rows(&bridge, "aliases")[0]["source"], "instance");
    rd::produce(&bridge.bootstrap(Producer), "snc.acme.incidents", &["one"]);
    assert_eq!(rd::read_all(&kafka.bootstrap(), real), ["one"]);
    bridge.wait_for_log(&["left out aliases", "not a name"]);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn the_instances_aliases_can_be_continuous() {
    let (kafka, [old, new]) = (Kafka::shared(), [(); 2].map(|()| &*unique("itsm").leak()));
    [old, new].iter().for_each(|topic| kafka.create_topic(topic, 1));
    let instance = Instance::start(&[["incidents", old]]);
    let config = format!(
        "catalog.instance.continuous = true\nreplicas = {{ enabled = true, topic = '{}' }}",
        unique("__state")
    );
    let bridge = polling(&kafka.bootstrap(), &instance, BASIC).isolated().config(&config).start();
    let consumer = rd::consumer(&bridge.bootstrap(Producer), "g", &["snc.acme.incidents"], &[]);
    for (topic, value) in [(old, "one"), (new, "two")] {
        instance.table().rows = vec![["incidents", topic]];
        await_aliases(&bridge, &[&format!("incidents {topic} connected")]);
        eventually("the change is applied", || {
            rows(&bridge, "aliases")[0]["is_applying"].is_null()
        });
        rd::produce(&bridge.bootstrap(Producer), "snc.acme.incidents", &[value]);
        assert_eq!(rd::take(&consumer, 1), [value]);
        assert_eq!(rd::read_all(&kafka.bootstrap(), topic), [value]);
    }
}

#[test]
fn the_table_the_columns_and_a_bearer_token_are_settings() {
    let (broker, instance) = (FakeBroker::start(&["t1", "t2", "t3"]), Instance::start(&ROWS));
    instance.table().name = "sys_kafka_external_topic";
    instance.table().columns = ["u_alias", "u_topic"];
    instance.table().authorization = "Bearer t0ken";
    let mut bridge =
        polling(&broker.bootstrap(), &instance, "catalog.instance.token = 'stale'").start();
    for (cause, cure) in [
        ("401", "token = 't0ken'"),
        ("`catalog.instance.table`", "table = 'sys_kafka_external_topic'"),
        ("`catalog.instance.alias_column`", "alias_column = 'u_alias'"),
        (
            "`catalog.instance.topic_column`",
            "topic_column = 'u_topic'\nquery = 'active=true^a=b&c'",
        ),
    ] {
        await_failure(&bridge, "instance", cause);
        bridge.reload(&format!("[catalog.instance]\n{cure}"));
    }
    await_aliases(&bridge, &GOOD);
    assert_eq!(instance.table().requests.last().unwrap().1, "active=true^a=b&c^ORDERBYsys_id");
    assert!(!bridge.log().contains("t0ken"));
}

#[test]
fn a_failed_partial_or_foreign_reply_keeps_the_last_good_aliases() {
    let (bridge, instance, _broker) = start();
    let ok = |body: &str| (200, String::new(), body.to_owned());
    let elsewhere = format!("Location: {}/login.do\r\n", instance.url);
    for (fault, cause) in [
        ((0, error(403, "", "Insufficient rights")), "403"),
        ((1, error(500, "", "on the second page")), "500"),
        ((0, error(302, &elsewhere, "")), "redirects are not followed"),
        ((0, ok("<html>Your instance is hibernating</html>")), "not the Table API's JSON"),
        ((0, ok(r#"{"result":[{"sys_id":"1","#)), "cut the reply short"),
        ((1, ok(r#"{"result":[]}"#)), "do not add up"),
        ((0, ok(r#"{"result":[],"error":{"message":"cancelled"}}"#)), "cut the reply short"),
        ((0, ok(r#"{"result":[]}"#)), "suddenly has no aliases"),
    ] {
        instance.table().fault = Some(fault);
        await_failure(&bridge, "instance", cause);
        assert_eq!(aliases(&bridge), GOOD);
    }
    instance.table().hidden = Some(2);
    instance.table().fault = None;
    await_failure(&bridge, "instance", "ACLs hide rows");

    assert_eq!(aliases(&bridge), GOOD);

    instance.table().rows.pop();
    instance.table().hidden = None;
    await_aliases(&bridge, &GOOD[..2]);
    await_recovery(&bridge, "instance");
    assert!(!bridge.log().contains("s3cret") && !bridge.log().contains("YnJpZGdl"));
}

#[test]
fn a_query_that_the_instance_would_ignore_is_an_error() {
    let (mut bridge, instance, _broker) = start();
    for (query, cause) in
        [("actve=true", "names the field actve"), ("a=1^active", r#"holds "active""#)]
    {
        bridge.reload(&format!("catalog.instance.query = '{query}'"));
        await_failure(&bridge, "instance", cause);
    }
    instance.table().rows.push(["d", "t4"]);
    assert_eq!(aliases(&bridge), GOOD);
}

#[test]
fn a_duplicate_is_set_aside_with_its_last_good_topic_and_the_rest_sync() {
    let (bridge, instance, _broker) = start();
    instance.table().rows.extend([["a", "t4"], ["d", "t5"], ["e", "t6"], ["f", "t6"]]);
    await_aliases(&bridge, &[&GOOD[..], &["d t5 disconnected"]].concat());
    bridge.wait_for_warning("alias_set_aside", "snc.acme.a: it leads to both t1 and t4");
    bridge.wait_for_warning("alias_set_aside", "snc.acme.f: t6 has two aliases, e and f");
    await_recovery(&bridge, "instance");

    instance.table().rows = vec![["a", "t4"]];
    await_aliases(&bridge, &["a t4 disconnected"]);
    assert_eq!(bridge.metric("warnings", &[("kind", "alias_set_aside")]), 0.0);
}

#[test]
fn an_empty_table_is_not_believed_even_after_a_restart_until_that_is_allowed() {
    let (mut bridge, instance, _broker) = start();
    instance.table().rows.clear();
    bridge.restart();
    await_failure(&bridge, "instance", "suddenly has no aliases");
    assert_eq!(aliases(&bridge), GOOD);
    bridge.reload("catalog.instance.allow_empty = true");
    await_aliases(&bridge, &[]);
}

#[test]
fn a_429_is_left_alone_for_as_long_as_it_asks() {
    let (_bridge, instance, _broker) = start();
    let before = {
        let mut table = instance.table();
        table.fault = Some((0, error(429, "Retry-After: 2\r\n", "Rate limit exceeded")));
        table.requests.len()
    };
    eventually("it asks again", || instance.table().requests.len() >= before + 2);
    let requests = &instance.table().requests[before..];
    assert!(requests[1].0 - requests[0].0 >= Duration::from_secs(2));
}

#[test]
fn an_untrusted_server_gets_no_credentials_and_can_be_dropped_from_the_config() {
    let (broker, instance) = (FakeBroker::start(&[]), Instance::start(&ROWS));
    let bridge = polling(&broker.bootstrap(), &instance, BASIC);
    bridge.write("instance.pem", Instance::start(&[]).certificate);
    let bridge = bridge.start();
    await_failure(&bridge, "instance", "certificate");
    assert_eq!(instance.table().requests.len(), 0);
    await_recovery(&bridge.without("catalog.instance"), "instance");
}

#[test]
fn the_file_wins_a_conflict_over_a_name_or_a_topic() {
    let (bridge, _instance, _broker) = start();
    bridge.set_aliases(&[("a", "other"), ("local", "t2")]);
    await_aliases(&bridge, &["a other disconnected", GOOD[2], "local t2 connected"]);
    bridge.set_aliases(&[]);
    await_aliases(&bridge, &GOOD);
}

#[test]
fn oauth_tokens_are_kept_and_renewed_and_a_refusal_names_the_role_for_basic_authentication() {
    let (broker, instance) = (FakeBroker::start(&["t1", "t2", "t3"]), Instance::start(&ROWS));
    let login = "catalog.instance = { client_id = 'bridge', client_secret = 's3cret&' }";
    let mut bridge = polling(&broker.bootstrap(), &instance, login).start();
    eventually("it has polled often", || instance.table().requests.len() > 6);
    assert_eq!(aliases(&bridge), GOOD);
    assert_eq!(instance.table().tokens, 1);
    instance.table().authorization = "revoked";
    instance.table().rows.pop();
    await_aliases(&bridge, &GOOD[..2]);
    assert_eq!(instance.table().tokens, 2);

    bridge.reload("catalog.instance.client_secret = 'wrong'");
    bridge.wait_for_log(&["refused the client", "grant_type.enabled"]);
    let mut basic = polling(&broker.bootstrap(), &instance, BASIC);
    basic.launch();
    basic.wait_for_log(&["401", "snc_basic_auth_api_access"]);
}
