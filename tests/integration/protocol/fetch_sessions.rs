//! Fetch sessions (KIP-227), on real Kafka.

use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::ForgottenTopic;

use crate::harness::{Bridge, Kafka, ORDERS, Producer, Reader, Wire, eventually, rd, requests};

const OTHER: &str = "snc.acme.other";
const GONE: i16 = 70;

fn start() -> Bridge {
    let bridge = Bridge::on(Kafka::shared().bootstrap()).isolated();
    ["orders", "other", "next"]
        .iter()
        .for_each(|name| Kafka::shared().create_topic(&bridge.real(name), 1));
    bridge.start()
}

struct Session {
    wire: Wire,
    id: i32,
    epoch: i32,
}

impl Session {
    fn open(bridge: &Bridge) -> Self {
        let mut session = Self { wire: bridge.wire(Producer).leader(ORDERS, 0), id: 0, epoch: 0 };
        assert_eq!(session.fetch(requests::fetch(ORDERS, 0, 0)).map(drop), Ok(()));
        assert_ne!(session.id, 0);
        session
    }

    /// The topics in the answer, each with its values.
    fn fetch(&mut self, request: FetchRequest) -> Result<Vec<(String, Vec<String>)>, i16> {
        let request =
            request.with_session_id(self.id).with_session_epoch(self.epoch).with_max_wait_ms(0);
        let response = self.wire.call(12, &request);
        (self.id, self.epoch) = (response.session_id, self.epoch + 1);
        let topics = response.responses.into_iter();
        let topics = topics.map(|own| {
            (own.topic.to_string(), requests::values(own.partitions[0].records.clone()))
        });
        if response.error_code == 0 { Ok(topics.collect()) } else { Err(response.error_code) }
    }

    fn poll(&mut self) -> Result<Vec<(String, Vec<String>)>, i16> {
        self.fetch(FetchRequest::default())
    }
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_session_serves_what_it_holds_to_its_own_connection_until_a_right_ends() {
    let mut bridge = start();
    let mut session = Session::open(&bridge);
    assert_eq!(session.poll(), Ok(Vec::new()));
    rd::produce(&bridge.bootstrap(Producer), ORDERS, &["a"]);
    assert_eq!(session.poll(), Ok(vec![(ORDERS.into(), vec!["a".into()])]));

    let mut stranger = Session { wire: bridge.wire(Producer).leader(ORDERS, 0), ..session };
    assert_eq!(stranger.poll(), Err(GONE));

    let forget =
        ForgottenTopic::default().with_topic(requests::name(ORDERS)).with_partitions(vec![0]);
    assert_eq!(
        session.fetch(FetchRequest::default().with_forgotten_topics_data(vec![forget])),
        Ok(Vec::new())
    );

    let mut session = Session::open(&bridge);
    bridge.reload("access = [{ identity = '*', write = ['orders', 'other'] }]");
    assert!(session.poll().is_ok());
    bridge.reload("access = [{ identity = '*', write = ['other'] }]");
    assert_eq!(session.poll(), Err(GONE));

    let mut request = requests::fetch(OTHER, 0, 0);
    request.topics.extend(requests::fetch(ORDERS, 0, 0).topics);
    session.epoch = 0;
    assert_eq!((session.fetch(request).unwrap().len(), session.id), (2, 0));
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_session_holds_a_repoint_and_does_not_outlive_a_forced_one() {
    let bridge = start();
    let mut session = Session::open(&bridge);
    let set = |more: &[&str]| {
        let line =
            [&["alias", "set", "orders", &bridge.real("next"), "--config", "bridge.toml"], more];
        crate::harness::Run::run(&mut bridge.command(&line.concat())).ok()
    };
    set(&[]);
    assert!(session.poll().is_ok());
    assert_eq!(bridge.get("/api/v1/aliases").json()[0]["state"], "pending");
    set(&["--force"]);
    session.wire.expect_closed();
}

#[test]
#[ignore = "needs real Kafka: use tests/run"]
fn a_java_consumer_misses_nothing_when_its_right_goes_and_a_quota_pauses_it() {
    let mut bridge = start();
    let mut reader =
        Reader::java(&bridge.bootstrap(Producer), ORDERS, "g", &["auto.offset.reset=earliest"]);
    let mut sent = Vec::new();
    for change in [
        "limits.consume_rate = '2 KiB/s'",
        "access = [{ identity = '*', write = ['orders'], groups = ['g'] }]",
        "limits.consume_rate = '1 MiB/s'",
    ] {
        for n in 0..4 {
            sent.push(format!("{}-{n:01000}", sent.len()));
            rd::produce(&bridge.bootstrap(Producer), ORDERS, &sent[sent.len() - 1..]);
        }
        eventually("all is read", || reader.values() == sent);
        bridge.reload(change);
    }
}
