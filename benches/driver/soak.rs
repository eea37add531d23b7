//! Ten minutes of broker kills, reloads, certificate swaps and connection churn, all at once.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::consumer::BaseConsumer;
use rdkafka::producer::Producer as _;
use rustls::{ClientConfig, ClientConnection, StreamOwned};

use crate::harness::{Bridge, Consumer1, Kafka, Load, Producer, Wire, eventually, rd, requests};
use crate::machine;
use crate::report::{Samples, table};
use crate::tls::Tls;

const TOPIC: &str = "snc.acme.orders";
const BROKERS: [i32; 3] = [1, 2, 3];
const KILL_EVERY: Duration = Duration::from_secs(45);
const RELOAD_EVERY: Duration = Duration::from_secs(5);
const LARGE_TOPIC: &str = "snc.acme.large";
/// Without TLS, a batch of this size goes through a pipe.
const LARGE_BYTES: usize = 180_000;

pub fn run() {
    machine::take_both_cores();
    let minutes = std::env::var("SOAK_MINUTES").map_or(10, |text| text.parse().unwrap());
    let mut kafka = Kafka::builder().ids(&BROKERS).properties("min.insync.replicas=2").start();
    kafka.create_topic("orders", 6);
    kafka.create_topic("large", 3);
    kafka.create_topic("churn", 1);
    let certificates = [Tls::new(), Tls::new()];
    let bridge = Bridge::on(kafka.bootstrap()).unthrottled();
    bridge.write("trusted.pem", certificates.each_ref().map(|tls| &*tls.pem[0]).concat());
    bridge.write("bridge.pem", certificates[0].pem.concat());
    let bridge = bridge.config("listen.tls = { cert = 'bridge.pem', key = 'bridge.pem' }").start();

    let trusted = bridge.path("trusted.pem").display().to_string();
    let ssl = [("security.protocol", "ssl"), ("ssl.ca.location", &trusted), ("log_level", "0")];
    let bootstrap = bridge.bootstrap(Producer);
    let loads = ["a", "b"].map(|label| Load::rdkafka_with(&bootstrap, TOPIC, label, &ssl));
    let consumer = rd::consumer(&bridge.bootstrap(Consumer1), "soak", &[TOPIC], &ssl);
    let ports: Vec<_> = (0..4).map(|slot| bridge.address(Producer, slot)).collect();

    let plain = Bridge::on(kafka.bootstrap()).unthrottled().start();
    let idempotent = [("enable.idempotence", "true"), ("log_level", "0")];
    let large_producer = rd::producer(&plain.bootstrap(Producer), &idempotent);
    let large_consumer =
        rd::consumer(&plain.bootstrap(Consumer1), "large", &[LARGE_TOPIC], &[("log_level", "0")]);
    let plain_ports: Vec<_> = (0..4).map(|slot| plain.address(Producer, slot)).collect();

    let (bridge, end) = (Mutex::new(bridge), Instant::now() + Duration::from_mins(minutes));
    let (mut consumed, mut large_consumed) = (BTreeSet::new(), BTreeSet::new());
    let mut samples: [Vec<f64>; 4] = Default::default();
    let [kills, reloads, churned] = thread::scope(|scope| {
        let kills = scope.spawn(|| repeat(end, KILL_EVERY, |n| kill_one(&mut kafka, n)));
        let reloads = scope.spawn(|| {
            repeat(end, RELOAD_EVERY, |n| reload(&mut bridge.lock().unwrap(), &certificates, n))
        });
        let clients = Tls::client_of(&certificates);
        let churn = move |n: usize| {
            let (slot, turn) = (n % ports.len(), n / ports.len());
            drop(connect(&ports[slot], &clients).and_then(|mut wire| match turn % 6 {
                0 => wire.stream.sock.write_all(b"not a TLS handshake"),
                _ => churn(wire, turn),
            }));
            drop(Wire::try_connect(&plain_ports[slot]).and_then(|wire| churn(wire, turn)));
        };
        let churned = scope.spawn(move || 2 * repeat(end, Duration::from_millis(40), churn));
        scope.spawn(|| {
            repeat(end, Duration::from_secs(1), |n| {
                let value: String = format!("{n} ").chars().cycle().take(LARGE_BYTES).collect();
                rd::send(&large_producer, LARGE_TOPIC, &[value]).unwrap();
            })
        });
        scope.spawn(|| {
            repeat(end, Duration::from_secs(1), |_| {
                let bridge = bridge.lock().unwrap();
                let now = [bridge.process(), plain.process()]
                    .map(|process| [process.resident(), process.descriptors() as f64]);
                samples.iter_mut().zip(now.concat()).for_each(|(all, now)| all.push(now));
            })
        });
        scope.spawn(|| {
            while Instant::now() < end {
                consume(&large_consumer, &mut large_consumed);
            }
        });
        while Instant::now() < end {
            consume(&consumer, &mut consumed);
        }
        [kills, reloads, churned].map(|thread| thread.join().unwrap())
    });

    let acked = loads.into_iter().flat_map(Load::finish).collect();
    let small = stored_and_consumed(&kafka, "orders", acked, &consumer, consumed);
    let acked = std::mem::take(&mut *large_producer.context().acked.lock().unwrap());
    let large = stored_and_consumed(&kafka, "large", acked, &large_consumer, large_consumed);
    let bridge = bridge.into_inner().unwrap();
    assert_eq!(bridge.metric("reloads_total", &[("result", "error")]), 0.0);
    for log in [bridge.log(), plain.log()] {
        assert!(!log.contains("panicked"), "{log}");
    }

    table(&format!("Soak of {minutes} minutes"), "Median | Second fifth | Last fifth");
    let limits = [
        ("TLS, MiB", 3.0),
        ("TLS, descriptors", 10.0),
        ("Plaintext, MiB", 3.0),
        ("Plaintext, descriptors", 10.0),
    ];
    let mut grown = Vec::new();
    for ((name, limit), all) in limits.into_iter().zip(samples) {
        let [early, late] =
            [1, 4].map(|n| Samples(all[all.len() / 5 * n..][..all.len() / 5].into()));
        println!("| {name} | {early} | {late} |");
        grown.extend((late.median() - early.median() >= limit).then_some(name));
    }
    println!(
        "\n{kills} broker kills, {reloads} reloads with a certificate swap, {churned} short \
         connections. All {small} small and {large} large acknowledged records were stored once, \
         and consumed."
    );
    assert!(grown.is_empty(), "these have grown: {grown:?}");
}

/// Gives `None` if no record came.
fn consume(consumer: &BaseConsumer, consumed: &mut BTreeSet<String>) -> Option<bool> {
    let message = consumer.poll(Duration::from_millis(100))?.ok()?;
    Some(consumed.insert(String::from_utf8_lossy(message.payload()?).into_owned()))
}

/// Gives the number of records.
fn stored_and_consumed(
    kafka: &Kafka,
    topic: &str,
    mut acked: Vec<String>,
    consumer: &BaseConsumer,
    mut consumed: BTreeSet<String>,
) -> usize {
    acked.sort();
    let stored = rd::read_all(&kafka.bootstrap(), topic);
    assert!(stored == acked, "{} were acknowledged, {} are stored", acked.len(), stored.len());
    eventually("the consumer has every record", || {
        while consume(consumer, &mut consumed).is_some() {}
        consumed.iter().eq(&acked)
    });
    acked.len()
}

/// Gives the number of times that it ran.
fn repeat(end: Instant, every: Duration, mut act: impl FnMut(usize)) -> usize {
    let (mut next, mut count) = (Instant::now() + every, 0);
    while next < end {
        sleep(next.saturating_duration_since(Instant::now()));
        next = Instant::now() + every;
        act(count);
        count += 1;
    }
    count
}

fn kill_one(kafka: &mut Kafka, turn: usize) {
    let id = BROKERS[turn % BROKERS.len()];
    kafka.kill(id);
    sleep(Duration::from_secs(10));
    kafka.start(id);
    eventually("every replica is in sync", || {
        let topics = kafka.wire().metadata().topics;
        topics.iter().flat_map(|topic| &topic.partitions).all(|p| p.isr_nodes.len() == 3)
    });
}

/// Returns once new connections see the other certificate.
fn reload(bridge: &mut Bridge, certificates: &[Tls; 2], turn: usize) {
    let next = &certificates[(turn + 1) % 2];
    bridge.write("bridge.pem", next.pem.concat());
    bridge.reconfigure(&format!("limits.produce_rate = '{} MB/s'", 100 + turn));
    bridge.set_aliases(&[(&format!("alias{}", turn % 3), "elsewhere")]);
    let (address, client) =
        (bridge.address(Producer, 0), Tls::client_of(std::slice::from_ref(next)));
    eventually("the certificate has changed", || {
        connect(&address, &client).is_ok_and(|mut wire| wire.stream.flush().is_ok())
    });
}

type TlsWire = Wire<StreamOwned<ClientConnection, TcpStream>>;

fn connect(address: &str, client: &Arc<ClientConfig>) -> std::io::Result<TlsWire> {
    let tls = ClientConnection::new(client.clone(), "localhost".try_into().unwrap()).unwrap();
    Ok(Wire::over(StreamOwned::new(tls, Wire::try_connect(address)?.stream)))
}

/// One short connection, which ends in one of several ways. It may fail: its broker can be down.
fn churn(mut wire: Wire<impl Read + Write>, turn: usize) -> std::io::Result<()> {
    let batch = requests::batch(&[vec![7; 1 + turn * 7919 % 300_000]]);
    let frame = wire.encode(9, &requests::produce("snc.acme.churn", 0, batch));
    match turn % 5 {
        0 => Ok(()),
        1 => wire.stream.write_all(b"GET / HTTP/1.1\r\n\r\n"),
        2 => wire.stream.write_all(&frame[..frame.len() / 2]),
        3 => wire.stream.write_all(&frame),
        _ => wire.try_call(12, &requests::metadata(&[TOPIC, "foreign"])).map(drop),
    }
}
