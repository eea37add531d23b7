//! The dashboard and the alert rules, against Prometheus.

use std::fs;
use std::process::Command;

use rdkafka::consumer::{CommitMode, Consumer};
use regex::Regex;
use serde_json::Value;

use super::{assert_row, in_repository, pair, run, with_tls};
use crate::harness::{
    Bridge, Consumer1, Consumer2, FakeBroker, Kafka, Load, ORDERS, Ports, Process, Producer,
    Reader, Run, eventually, http, rd,
};

struct Prometheus {
    _process: Process,
    port: Ports,
}

impl Prometheus {
    /// With the config of the Compose example, but quicker.
    fn scraping(bridge: &Bridge) -> Self {
        let rules = in_repository("dashboards/alerts.yml").display().to_string();
        let config = fs::read_to_string(in_repository("docker/prometheus.yml")).unwrap();
        let config = config.replace("15s", "1s").replace("/etc/prometheus/alerts.yml", &rules);
        bridge.write("prometheus.yml", config.replace("bridge:4300", &bridge.admin_address()));
        let (mut command, port) = (Command::new("prometheus"), Ports::claim(1));
        command.current_dir(bridge.dir()).arg(format!("--web.listen-address={}", port.address(0)));
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]);
        let mut process = Process::spawn(&mut command);
        process.wait_for("Server is ready");
        Self { _process: process, port }
    }

    /// The series, each with its labels and its value.
    fn query(&self, query: &str) -> Vec<(Value, f64)> {
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let url = format!("http://{}/api/v1/query?query={encoded}", self.port.address(0));
        let answer = http("GET", &url, &[], "").unwrap().json();
        let all =
            answer["data"]["result"].as_array().unwrap_or_else(|| panic!("{query}: {answer}"));
        let value = |series: &Value| series["value"][1].as_str().unwrap().parse().unwrap();
        all.iter().map(|series| (series["metric"].clone(), value(series))).collect()
    }
}

#[test]
#[ignore = "needs real Kafka and Prometheus: use tests/run"]
fn prometheus_scrapes_a_loaded_bridge_and_every_panel_has_data() {
    let bridge = with_tls(pair())
        .config("limits.produce_rate = '4 KiB/s'\ncatalog.lag_interval = '1s'")
        .start();
    run(&bridge, "topics create orders -p 2").ok();
    let prometheus = Prometheus::scraping(&bridge);
    let file = |name| bridge.path("certs/clients/app").join(name).display().to_string();
    let [ca, cert, key] = ["ca.pem", "cert.pem", "key.pem"].map(file);
    let tls = [
        ("security.protocol", "SSL"),
        ("ssl.ca.location", &*ca),
        ("ssl.certificate.location", &cert),
        ("ssl.key.location", &key),
    ];
    let _load = Load::rdkafka_with(&bridge.bootstrap(Producer), ORDERS, "a", &tls);
    let consumer = rd::consumer(&bridge.bootstrap(Consumer1), "billing", &[ORDERS], &tls);
    rd::take(&consumer, 50);
    consumer.commit_consumer_state(CommitMode::Sync).unwrap();
    rd::send(&rd::producer(&bridge.bootstrap(Consumer1), &tls), ORDERS, &["refused"]).unwrap_err();
    run(&bridge, "alias set later real-absent").ok();
    for rising in [
        r#"topic_bytes_total{cluster="dca",topic="snc.acme.orders",direction="consume"}"#,
        r#"topic_records_total{namespace="default",direction="produce"}"#,
        "throttle_seconds_total",
    ] {
        let query = format!("rate(hermes_bridge_{rising}[1m]) > 0");
        eventually(&query, || !prometheus.query(&query).is_empty());
    }
    run(&bridge, "failover dcb").ok();
    let alert = r#"ALERTS{alertname="HermesBridgeFailedOver",to="dcb",alertstate="firing"}"#;
    eventually(alert, || !prometheus.query(alert).is_empty());

    let dashboard = fs::read_to_string(in_repository("dashboards/hermes-bridge.json")).unwrap();
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter().filter(|p| p["type"] != "row");
    let legend_labels = Regex::new(r"\{\{(\w+)\}\}").unwrap();
    for target in panels.flat_map(|panel| panel["targets"].as_array().unwrap()) {
        let query = target["expr"].as_str().unwrap().replace("$job", "hermes-bridge");
        let query = query.replace("$instance", &bridge.admin_address());
        let query = query.replace("$__rate_interval", "1m").replace("$__range", "1h");
        eventually(&query, || prometheus.query(&query).iter().any(|(_, value)| value.is_finite()));
        let (labels, _) = prometheus.query(&query).remove(0);
        for label in legend_labels.captures_iter(target["legendFormat"].as_str().unwrap()) {
            // The whole bridge's quota has no name.
            assert!(labels[&label[1]].is_string() || &label[1] == "name", "{query}: {labels}");
        }
    }

    let scrape = bridge.metrics().0;
    Command::new("promtool").args(["check", "metrics"]).run_with_input(&scrape).ok();
    let names = Regex::new(r"\b(hermes_bridge|process)_[a-z_]+").unwrap();
    let rules = fs::read_to_string(in_repository("dashboards/alerts.yml")).unwrap();
    for name in names.find_iter(&rules).map(|name| name.as_str()) {
        assert!(scrape.contains(&format!("# TYPE {name} ")), "an alert uses {name}");
    }
    let manual = fs::read_to_string(in_repository("docs/reference/metrics.md")).unwrap();
    for line in scrape.lines().filter_map(|line| line.strip_prefix("# TYPE hermes_bridge_")) {
        let name = line.split(' ').next().unwrap();
        assert!(
            manual.contains(&format!("`{name}`")),
            "docs/reference/metrics.md leaves out {name}"
        );
    }
}

#[test]
#[ignore = "needs real Kafka and Prometheus: use tests/run"]
fn records_left_on_the_standby_after_an_outage_fire_an_alert_that_names_the_topic() {
    let (mut first, second) = (Kafka::builder().start(), Kafka::shared());
    let bridge = Bridge::on_pair(first.bootstrap(), second.bootstrap()).isolated();
    let bridge = bridge
        .config("catalog.lag_interval = '1s'\nfailover = { after = '10s', failback_after = '1s' }")
        .start();
    run(&bridge, "topics create orders -p 2").ok();
    let prometheus = Prometheus::scraping(&bridge);
    let is_active = |code| bridge.metric("cluster_active", &[("cluster", code)]) == 1.0;
    let lag = |name, code| bridge.metric(name, &[("cluster", code), ("topic", ORDERS)]);
    let mut reader = Reader::rdkafka(
        &bridge.bootstrap(Consumer1),
        ORDERS,
        "billing",
        &[("auto.offset.reset", "earliest")],
    );
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &["before"]);
    eventually("the record is read", || reader.values() == ["before"]);
    eventually("it is committed", || {
        first.wire().committed(&bridge.real_group("billing"), &bridge.real("orders")) == 1
    });

    first.kill_all();
    eventually("the standby takes over", || is_active("dcb"));
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &["a", "b", "c"]);
    first.start_all();
    eventually("the first cluster is back", || is_active("dca"));

    let alert = r#"ALERTS{alertname="HermesBridgeRecordsStranded",alertstate="firing"}"#;
    eventually(alert, || !prometheus.query(alert).is_empty());
    let (labels, _) = prometheus.query(alert).remove(0);
    assert_eq!((&labels["topic"], &labels["cluster"]), (&ORDERS.into(), &"dcb".into()));
    assert_eq!(["consumer_lag_records", "unread_records"].map(|name| lag(name, "dcb")), [3.0; 2]);
    let hours_left = lag("unread_expiry_seconds", "dcb") / 3600.0;
    assert!((35.9..=36.0).contains(&hours_left), "{hours_left}");
    let status = run(&bridge, "status").ok();
    assert!(status.contains("degraded (topics with stranded records: 1)"), "{status}");
    assert_row(&status, &[ORDERS, "dcb", "3 STRANDED"]);
    let inspected = run(&bridge, "topics inspect orders").ok();
    assert_row(&inspected, &[&bridge.real_group("billing"), "dcb", "not on this cluster", "3"]);

    let mut reader = Reader::rdkafka(&bridge.bootstrap(Consumer2), ORDERS, "billing", &[]);
    eventually("the records are read", || reader.values().len() == 3);
    eventually("the alert ends", || {
        prometheus.query(alert).is_empty() && lag("consumer_lag_records", "dcb") == 0.0
    });
}

#[test]
#[ignore = "needs promtool: use tests/run"]
fn every_alert_passes_its_unit_test() {
    let dir = in_repository("dashboards");
    Command::new("promtool")
        .args(["test", "rules", "alerts.test.yml"])
        .current_dir(&dir)
        .run()
        .ok();
    let [rules, tests] =
        ["alerts.yml", "alerts.test.yml"].map(|f| fs::read_to_string(dir.join(f)).unwrap());
    for name in rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(tests.contains(&format!("alertname: {name}\n")), "{name} has no test");
    }
}

#[test]
fn made_up_names_make_no_series() {
    let broker = FakeBroker::start(&[]);
    let bridge = Bridge::on(broker.bootstrap()).start();
    let mut wire = bridge.wire(Producer);
    let mut series_after = |round: u32| {
        for n in 0..50 {
            wire.produce(&format!("snc.acme.absent-{round}-{n}"), 0, &["a"]);
            wire.produce(&format!("foreign-{round}-{n}"), 0, &["a"]);
        }
        let scrape = bridge.metrics().0;
        assert!(!scrape.contains("absent") && !scrape.contains("foreign"), "{scrape}");
        scrape.lines().filter(|line| line.contains('{')).count()
    };
    assert_eq!(series_after(1), series_after(2));
}
