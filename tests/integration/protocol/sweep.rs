//! Every advertised API at every version, with every field of Kafka's schemas filled in.
//!
//! A scripted broker shows that each name, id, host and port is mapped in both directions, and that
//! each item of a partly refused request is answered once. Real Kafka shows that each answer follows
//! its schema, on every kind of range. A field that `meaning.rs` does not know fails the sweep.

use std::collections::BTreeMap;
use std::sync::mpsc;

use bytes::BufMut;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};
use uuid::Uuid;

use super::meaning::Meaning;
use super::schema::{Field, Filler, Message, Value, Values};
use super::versions::passthrough_bridge;
use crate::harness::*;

const TOPIC: i64 = 2;
const GROUP: i64 = 32;
/// No client can name this topic or this group.
const REFUSED: [&str; 2] = ["snc.other.payroll", "g.hermes-idle"];

/// What one side puts in a message. A list of topics or ids gets all of them, and a lone field the
/// first.
#[derive(Clone, Default)]
struct Cast {
    topics: Vec<(String, Uuid)>,
    ids: Vec<String>,
    address: (String, u16),
    resource_type: i64,
    error_code: i64,
}

impl Cast {
    fn and(&self, other: &Self) -> Self {
        let mut both = self.clone();
        both.topics.extend(other.topics.clone());
        both.ids.extend(other.ids.clone());
        both
    }

    fn refused(&self) -> Self {
        let topics = vec![(REFUSED[0].into(), FakeBroker::topic_id("real-payroll"))];
        Self { topics, ids: vec![REFUSED[1].into()], ..self.clone() }
    }

    fn meaning(&self, field: &Field) -> Meaning {
        match Meaning::of(field) {
            Meaning::Resource if self.resource_type == TOPIC => Meaning::Topic,
            Meaning::Resource | Meaning::CoordinatorKey | Meaning::Transaction => Meaning::Group,
            meaning => meaning,
        }
    }

    /// A classic group's subscription or assignment, at version 1.
    fn blob(&self, lists: &[bool]) -> Vec<u8> {
        let mut blob = vec![0, 1];
        for (index, with_partitions) in lists.iter().enumerate() {
            blob.put_i32(self.topics.len() as i32);
            for (name, _) in &self.topics {
                blob.put_i16(name.len() as i16);
                blob.extend(name.as_bytes());
                blob.extend(if *with_partitions { &[0, 0, 0, 1, 0, 0, 0, 0][..] } else { &[] });
            }
            if index == 0 {
                blob.put_i32(-1); // No user data.
            }
        }
        blob
    }

    /// The values that differ between the two sides, by field, as text.
    fn mapped(&self, values: &Values) -> BTreeMap<String, Vec<String>> {
        let mut mapped = BTreeMap::<_, Vec<_>>::new();
        for (field, value) in values {
            let text = match (self.meaning(field), value) {
                (Meaning::Plain | Meaning::ErrorMessage | Meaning::Records, _) => continue,
                (Meaning::Regex, _) => continue,
                (_, Value::Number(number)) => number.to_string(),
                (_, Value::Bytes(bytes)) => bytes.escape_ascii().to_string(),
            };
            mapped.entry(field.path.clone()).or_default().push(text);
        }
        mapped
    }

    /// What [`Self::mapped`] gives for this cast's own message.
    fn expected(&self, message: &Message) -> BTreeMap<String, Vec<String>> {
        self.mapped(&message.decode(&message.encode(self)))
    }
}

impl Filler for Cast {
    fn count(&self, list: &Field) -> Option<usize> {
        list.members().into_iter().find_map(|field| match self.meaning(field) {
            Meaning::Topic | Meaning::TopicId => Some(self.topics.len()),
            Meaning::Group => Some(self.ids.len()),
            _ => None,
        })
    }

    fn value(&self, field: &Field, index: usize) -> Option<Value> {
        let text = |text: &str| Value::Bytes(text.into());
        Some(match (self.meaning(field), field.name()) {
            (Meaning::Topic, _) => text(&self.topics[index].0),
            (Meaning::TopicId, _) => Value::Bytes(self.topics[index].1.into()),
            (Meaning::Group, _) => text(&self.ids[index]),
            (Meaning::Subscription, _) => Value::Bytes(self.blob(&[false, true])),
            (Meaning::Assignment, _) => Value::Bytes(self.blob(&[true])),
            (_, "TransactionalIdPattern") => text("first|second"),
            (Meaning::Regex, _) => text(&self.topics[0].0),
            (Meaning::Host, _) => text(&self.address.0),
            (Meaning::Port, _) => Value::Number(self.address.1.into()),
            (Meaning::Records, _) => Value::Bytes(requests::batch(&["swept"]).into()),
            (Meaning::ErrorMessage, _) => text("real-payroll-0 and real.orders are on 127.0.0.1:1"),
            (_, "ProtocolType") => text("consumer"),
            (_, "ResourceType") => Value::Number(self.resource_type),
            (_, "ErrorCode") => Value::Number(self.error_code),
            (_, "ValidateOnly") => Value::Number(1),
            (_, "ReplicaId") => Value::Number(-1),
            (_, "NodeId" | "BrokerId" | "Acks" | "NumPartitions" | "Count") => Value::Number(1),
            (_, "ClientSoftwareName" | "ClientSoftwareVersion" | "MemberId") => text("sweep"),
            _ => return None,
        })
    }
}

/// One API at one version.
struct Api {
    key: ApiKey,
    version: i16,
    request: Message,
    response: Message,
}

impl Api {
    fn offered(client: &mut Wire) -> Vec<Self> {
        let offered = client.call(0, &ApiVersionsRequest::default()).api_keys;
        assert!(offered.len() >= 30, "{offered:?}");
        let each = offered.into_iter().flat_map(|range| {
            // Produce 0 to 2 are advertised and refused, as by Kafka 4.
            let min = if range.api_key == ApiKey::Produce as i16 { 3 } else { range.min_version };
            (min..=range.max_version).map(move |version| Self::load(range.api_key, version))
        });
        each.collect()
    }

    fn load(key: i16, version: i16) -> Self {
        let [request, response] = ["request", "response"].map(|k| Message::load(k, key, version));
        Self { key: key.try_into().unwrap(), version, request, response }
    }

    /// The request as the broker gets it. Where the codec has names, so does that.
    fn forwarded(&self) -> Message {
        let version = match self.key {
            ApiKey::OffsetCommit | ApiKey::OffsetFetch => self.version.min(9),
            ApiKey::TxnOffsetCommit => self.version.min(5),
            _ => self.version,
        };
        Message::load("request", self.key as i16, version)
    }

    fn response_header(&self) -> &[u8] {
        if self.response.flexible && self.key != ApiKey::ApiVersions { &[0] } else { &[] }
    }

    fn call(&self, client: &mut Wire, cast: &Cast) -> Values<'_> {
        let mut frame = Vec::new();
        frame.put_i16(self.key as i16);
        frame.put_i16(self.version);
        frame.extend(b"\0\0\0\x07\0\x05sweep");
        frame.extend(self.request.flexible.then_some(0));
        frame.extend(self.request.encode(cast));
        client.send_frame(&frame);
        let reply = client.receive_frame().unwrap_or_else(|| panic!("{self} was not answered"));
        let text = reply.escape_ascii().to_string();
        for secret in ["real.", "real0", "real-", "127.0.0.1:"] {
            assert!(!text.contains(secret), "{self} shows {secret}: {text}");
        }
        self.response.decode(&reply[4 + self.response_header().len()..])
    }

    /// The kinds of resource to try.
    fn resource_types(&self) -> &[i64] {
        let has = self.response.leaves().iter().any(|f| Meaning::of(f) == Meaning::Resource);
        if has { &[TOPIC, GROUP] } else { &[TOPIC] }
    }

    /// Whether the response goes through the request's list of topics or ids, item by item.
    fn answers_items(&self) -> bool {
        use ApiKey::*;
        !matches!(
            self.key,
            ConsumerGroupHeartbeat | ShareGroupHeartbeat | ListPartitionReassignments
        )
    }

    /// Asserts that each item of `cast` that the request has in a list is answered exactly once.
    fn assert_answers_once(&self, cast: &Cast, answers: &Values) {
        let asked = cast.expected(&self.request);
        let answered = cast.mapped(answers);
        let topics = cast
            .topics
            .iter()
            .map(|(name, id)| vec![name.clone(), id.as_bytes().escape_ascii().to_string()]);
        let ids = cast.ids.iter().map(|id| vec![id.clone()]);
        for forms in topics.chain(ids) {
            let times = |values: &Vec<String>| values.iter().filter(|v| forms.contains(v)).count();
            let is_listed = asked.values().any(|values| values.len() > 1 && times(values) > 0);
            if is_listed && self.answers_items() {
                let most = answered.values().map(times).max().unwrap_or(0);
                assert_eq!(most, 1, "{self} answers {forms:?} {most} times: {answered:#?}");
            }
        }
    }
}

impl std::fmt::Display for Api {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:?} v{}", self.key, self.version)
    }
}

fn client_cast(bridge: &Bridge, range: Range) -> Cast {
    let mut client = bridge.wire(range);
    Cast {
        topics: [INCIDENTS, ORDERS].map(|name| (name.into(), client.topic(name).topic_id)).into(),
        ids: vec!["first".into(), "second".into()],
        address: ("localhost".into(), bridge.port(range, 1)),
        resource_type: TOPIC,
        error_code: 0,
    }
}

/// A bridge in front of a broker that answers the sweep with whatever cast it is given.
struct Rig {
    broker: FakeBroker,
    bridge: Bridge,
    shown: Cast,
    real: Cast,
    hidden: Cast,
}

impl Rig {
    fn start(group_prefix: &str) -> Self {
        let names = ["real-itsm", "real.orders", "real-payroll"];
        let broker = FakeBroker::start(&names);
        broker.on(|_: ApiVersionsRequest, _| Reply::With(super::versions::future()));
        let bridge = Bridge::on(broker.bootstrap()).aliases(&[("incidents", names[0])]);
        let bridge = bridge.config(&format!(
            "topic_prefix = 'real.'
            group_prefix = '{group_prefix}'
            limits = {{ retention = 'unlimited', max_message_size = 'unlimited' }}
            [[access]]
            identity = '*'
            read = ['*']
            write = ['*']
            admin = ['*']
            groups = ['*']
            transactional_ids = ['first', 'second']"
        ));
        let bridge = bridge.start();
        let shown = client_cast(&bridge, Producer);
        let cast = |topics: &[&str], ids| Cast {
            topics: topics.iter().map(|t| (t.to_string(), FakeBroker::topic_id(t))).collect(),
            ids,
            address: ("127.0.0.1".into(), broker.port()),
            ..shown.clone()
        };
        let real = cast(&names[..2], shown.ids.iter().map(|id| bridge.real_group(id)).collect());
        let foreign =
            if group_prefix.is_empty() { "real-idle.hermes-idle" } else { "real-foreign" };
        let hidden = cast(&names[2..], vec![foreign.into()]);
        Self { broker, bridge, shown, real, hidden }
    }

    /// Gives the client's answer, and the mapped values that reached the broker if any request did.
    fn exchange<'a>(
        &mut self,
        api: &'a Api,
        [sent, answer]: [&Cast; 2],
    ) -> (Values<'a>, Option<BTreeMap<String, Vec<String>>>) {
        let (forward, forwarded) = mpsc::channel();
        let answer = answer.clone();
        self.broker.intercept("sweep", move |key, version, body| {
            let api = Api::load(key, version);
            let text = body.escape_ascii().to_string();
            forward.send((text, answer.mapped(&api.request.decode(&body)))).unwrap();
            [api.response_header(), &api.response.encode(&answer)].concat()
        });
        let answers = api.call(&mut self.bridge.wire(Producer), sent);
        let forwarded = forwarded.try_recv().ok().map(|(text, mapped)| {
            assert!(!text.contains("snc.") && !text.contains(REFUSED[1]), "{api} sends {text}");
            mapped
        });
        // The broker has not really deleted them, and a running bridge would take that for its lag.
        if api.key == ApiKey::DeleteTopics {
            self.bridge.restart();
        }
        (answers, forwarded)
    }

    /// Calls `check` with each API, and this rig's casts for each kind of resource.
    fn each(&mut self, check: impl Fn(&mut Self, &Api)) {
        for api in Api::offered(&mut self.bridge.wire(Producer)) {
            for &resource_type in api.resource_types() {
                self.shown.resource_type = resource_type;
                self.real.resource_type = resource_type;
                check(self, &api);
            }
        }
    }
}

/// The SASL APIs are in no other sweep: they have an order, and their bytes are the client's own.
#[test]
#[ignore = "needs Kafka's jars: use tests/run"]
fn the_sasl_apis_have_no_field_to_map() {
    let broker = FakeBroker::start(&[]);
    let bridge = passthrough_bridge(&broker);
    let mut apis = Api::offered(&mut bridge.wire(Producer));
    apis.retain(|api| matches!(api.key, ApiKey::SaslHandshake | ApiKey::SaslAuthenticate));
    assert_eq!(apis.len(), 5);
    for field in apis.iter().flat_map(|api| [api.request.leaves(), api.response.leaves()].concat())
    {
        assert!(matches!(Meaning::of(field), Meaning::Plain | Meaning::ErrorMessage));
    }
}

#[test]
#[ignore = "needs Kafka's jars: use tests/run"]
fn every_name_id_and_address_in_kafkas_schemas_is_mapped_both_ways() {
    for group_prefix in ["real.", ""] {
        Rig::start(group_prefix).each(|rig, api| {
            let mut expected = rig.real.expected(&api.forwarded());
            // The bridge turns fetch sessions off, which leaves nothing to forget.
            expected.retain(|path, _| !path.starts_with("FetchRequest.ForgottenTopicsData"));
            // Messages about some errors are kept, and others are dropped.
            for error_code in [0, 42] {
                let answer = Cast { error_code, ..rig.real.and(&rig.hidden) };
                let (answers, forwarded) = rig.exchange(api, [&rig.shown.clone(), &answer]);
                assert_eq!(forwarded.as_ref(), Some(&expected), "{api}");
                let mut shown = rig.shown.expected(&api.response);
                // This version lists telemetry subscriptions only.
                shown.retain(|_, _| (api.key, api.version) != (ApiKey::ListConfigResources, 0));
                assert_eq!(rig.shown.mapped(&answers), shown, "{api}");
            }
        });
    }
}

#[test]
#[ignore = "needs Kafka's jars: use tests/run"]
fn a_partly_refused_request_forwards_the_rest_and_answers_each_item_once() {
    Rig::start("real.").each(|rig, api| {
        // One group, since each would repeat the topics.
        let one = |cast: &Cast| Cast { ids: cast.ids[..1].into(), ..cast.clone() };
        let (sent, real) = (one(&rig.shown).and(&rig.shown.refused()), one(&rig.real));
        let (answers, forwarded) = rig.exchange(api, [&sent, &real]);
        api.assert_answers_once(&sent, &answers);

        use ApiKey::*;
        let mut expected = real.expected(&api.forwarded());
        expected.retain(|path, _| !path.starts_with("FetchRequest.ForgottenTopicsData"));
        let is_all_or_nothing =
            matches!(api.key, AddPartitionsToTxn | ConsumerGroupHeartbeat | ShareGroupHeartbeat);
        assert_eq!(forwarded, (!is_all_or_nothing).then_some(expected), "{api}");
    });
}

/// On every kind of range, for what the range allows, what it refuses in part and what it refuses.
#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn real_kafka_and_the_bridge_itself_answer_every_version() {
    let (current, old) = (Kafka::shared(), Kafka::shared_old());
    let pair = format!(
        "clusters = [{{}}, {{ bootstrap_servers = '{}' }}]\nreplicas.topic = '{}'",
        old.bootstrap(),
        unique("real-state")
    );
    let stages = [
        (Stage::on(current), &[Consumer2, Consumer1, Producer][..]),
        (Stage::on(old), &[Producer]),
        (Stage::with(current, &pair), &[Producer]),
    ];
    for (stage, ranges) in &stages {
        for &range in *ranges {
            let mut client = stage.bridge.wire(range);
            let mut shown = client_cast(&stage.bridge, range);
            shown.ids.truncate(1);
            for api in Api::offered(&mut client) {
                let refused = shown.refused();
                // The topics are needed to the end.
                let spared = if api.key == ApiKey::DeleteTopics { &refused } else { &shown };
                for cast in [&refused, spared, &spared.and(&refused)] {
                    let answers = api.call(&mut client, cast);
                    let ports = answers.iter().filter(|(f, _)| Meaning::of(f) == Meaning::Port);
                    let own = [-1, shown.address.1.into(), stage.bridge.port(range, 2).into()];
                    assert!(
                        ports.into_iter().all(|(_, port)| own.map(Value::Number).contains(port))
                    );
                }
            }
        }
    }
}
