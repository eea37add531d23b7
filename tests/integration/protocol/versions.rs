use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Encodable;

use crate::harness::*;

/// A bridge that passes logins through, and so offers the SASL APIs.
pub fn passthrough_bridge(broker: &FakeBroker) -> Bridge {
    broker.on(|_: SaslHandshakeRequest, _| Reply::With(Default::default()));
    broker.on(|_: SaslAuthenticateRequest, _| Reply::With(Default::default()));
    let sasl = "{ passthrough = true, mechanism = 'PLAIN', username = 'u', password = 'p' }";
    Bridge::on(broker.bootstrap()).config(&format!("[[clusters]]\nsasl = {sasl}")).start()
}

fn range(key: i16, max: i16) -> ApiVersion {
    ApiVersion::default().with_api_key(key).with_max_version(max)
}

/// Every version of every API.
pub fn future() -> ApiVersionsResponse {
    ApiVersionsResponse::default().with_api_keys((0..200).map(|key| range(key, 99)).collect())
}

/// The rows of the manual's table of APIs, such as `| 1 | Fetch | 4-18 |`.
fn documented() -> Vec<String> {
    let row = |line: &str| {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        cells.get(1)?.parse::<i16>().ok().map(|_| cells[1..4].join(" "))
    };
    let manual = include_str!("../../../docs/reference/protocol.md");
    let section = manual.split("\n## ").find(|section| section.starts_with("APIs")).unwrap();
    section.lines().filter_map(row).collect()
}

#[test]
fn a_broker_from_the_future_is_shown_as_the_manuals_table() {
    let broker = FakeBroker::start(&[]);

    let bridge = Bridge::on(broker.bootstrap()).start();
    let passing = passthrough_bridge(&broker);
    broker.on(|_: ApiVersionsRequest, _| Reply::With(future()));

    let row = |api: &ApiVersion| {
        let name = ApiKey::try_from(api.api_key).unwrap();
        match (api.api_key, api.min_version, api.max_version) {
            (key, min, max) if min == max => format!("{key} {name:?} {min}"),
            (key, min, max) => format!("{key} {name:?} {min}-{max}"),
        }
    };
    let offered = |bridge: &Bridge| -> Vec<_> {
        let reply = bridge.wire(Producer).call(3, &ApiVersionsRequest::default());
        reply.api_keys.iter().map(row).collect()
    };
    let mut expected = documented();
    assert_eq!(offered(&passing), expected);
    expected.retain(|row| !row.contains(" Sasl"));
    assert_eq!(offered(&bridge), expected);
}

#[test]
fn a_client_from_the_future_is_told_which_version_to_use() {
    let broker = FakeBroker::start(&["orders"]);
    let bridge = Bridge::on(broker.bootstrap()).start();
    let mut client = bridge.wire(Producer);
    client.send_frame(b"\0\x12\0\x63\0\0\0\x07\0\x01x\0a body that nobody knows");
    let (id, reply) = client.receive::<ApiVersionsRequest>(0);
    assert_eq!((id, reply.error_code), (7, E::UnsupportedVersion.code()));
    assert_eq!(reply.api_keys, [range(18, 5)]);
    assert_eq!(client.call(4, &ApiVersionsRequest::default()).error_code, 0);
    assert_eq!(client.produce(ORDERS, 0, &["on the same connection"]), 0);
}

#[test]
fn an_older_brokers_refusal_lets_the_client_downgrade() {
    let broker = FakeBroker::start(&["orders"]);
    broker.on(|_: ApiVersionsRequest, version| match version {
        ..=2 => Reply::With(FakeBroker::api_versions()),
        _ => {
            let (refusal, mut body) = (ApiVersionsResponse::default().with_error_code(35), vec![]);
            refusal.with_api_keys(vec![range(18, 2)]).encode(&mut body, 0).unwrap();
            Reply::Raw(body)
        }
    });
    let bridge = Bridge::on(broker.bootstrap()).start();
    let mut client = bridge.wire(Producer);
    client.send(4, &ApiVersionsRequest::default());
    let (_, reply) = client.receive::<ApiVersionsRequest>(0);
    assert_eq!((reply.error_code, reply.api_keys), (35, vec![range(18, 2)]));
    assert_eq!(client.call(2, &ApiVersionsRequest::default()).error_code, 0);

    rd::produce(&bridge.bootstrap(Producer), ORDERS, &["from a real client"]);
    assert_eq!(broker.count::<ProduceRequest>(), 1);
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn every_version_that_a_broker_has_is_offered_or_the_manual_says_why_not() {
    let manual = include_str!("../../../docs/reference/protocol.md");
    let section = manual.split("\n## ").find(|own| own.starts_with("Versions left out")).unwrap();
    let excuses = |api: &str, version: i16| {
        let mut listed =
            section.split('`').filter_map(|own| own.strip_prefix(api)?.strip_prefix(" v"));
        listed.any(|versions| {
            let (min, max) = versions.split_once('-').unwrap_or((versions, versions));
            (min.parse().unwrap()..=max.parse().unwrap()).contains(&version)
        })
    };
    for kafka in [Kafka::shared(), Kafka::shared_old()] {
        let bridge = Bridge::on(kafka.bootstrap()).isolated().start();
        let [theirs, ours] = [kafka.wire(), bridge.wire(Producer)]
            .map(|mut wire| wire.call(0, &ApiVersionsRequest::default()).api_keys);
        let mut lacking = Vec::new();
        for own in &ours {
            let all = theirs.iter().find(|api| api.api_key == own.api_key).unwrap();
            let api = format!("{:?}", ApiKey::try_from(own.api_key).unwrap());
            let left_out =
                (all.min_version..own.min_version).chain(own.max_version + 1..=all.max_version);
            lacking.extend(left_out.filter(|v| !excuses(&api, *v)).map(|v| format!("{api} v{v}")));
        }
        assert!(ours.len() > 20 && lacking.is_empty(), "{lacking:?}");
    }
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn kafka_gos_old_admin_requests_work_on_kafka_3() {
    let (kafka, stage) = (Kafka::shared_old(), Stage::on(Kafka::shared_old()));
    let address = stage.bridge.address(Producer, 2);
    let run =
        |mode: &str, topic: &str| Client::KafkaGo.command().args([mode, &address, topic]).run();
    run("create", "snc.acme.made").ok();
    let real = stage.real("snc.acme.made");
    kafka.wire().wait_for_topic(&real);
    assert_eq!(kafka.wire().topic(&real).partitions.len(), 2);
    assert_eq!(kafka.setting(&real, "retention.ms"), "129600000");
    run("create", "no-prefix").failed();
    run("delete", "snc.acme.made").ok();
    eventually("the topic is gone", || !kafka.topics().contains(&real));
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_client_with_an_old_record_format_gets_one_refusal_that_names_its_setting() {
    let stage = Stage::on(Kafka::shared_old());
    let mut sarama = Client::Sarama.command();
    sarama.env("KAFKA_VERSION", "0.10.2.0").args([
        "produce",
        &stage.bootstrap(),
        ORDERS,
        "old",
        "1",
    ]);
    sarama.run().failed();
    let listed = stage.bridge.get("/api/v1/refusals").json();
    let [refusal] = &listed.as_array().unwrap()[..] else { panic!("{listed}") };
    assert!(refusal["count"].as_u64() > Some(1), "{refusal}");
    assert!(refusal["message"].as_str().unwrap().contains("Telegraf: `version`"));
    let log = stage.bridge.log();
    assert_eq!(
        log.lines().filter(|line| line.contains("WARN") && line.contains("Produce v2")).count(),
        1,
        "{log}"
    );
}
