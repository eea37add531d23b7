//! What the fuzz targets run. The product has no library API, so its modules are compiled in.
#![allow(dead_code, unused_imports)]

#[path = "../../../src/clock.rs"]
mod clock;
#[path = "../../../src/config/mod.rs"]
mod config;
#[path = "../../../src/disk.rs"]
mod disk;
#[path = "../../../src/failover/mod.rs"]
mod failover;
#[path = "../../../src/kafka/mod.rs"]
mod kafka;
#[path = "../../../src/login/mod.rs"]
mod login;
#[path = "../../../src/policy/mod.rs"]
mod policy;
#[path = "../../../src/producer/mod.rs"]
mod producer;
#[path = "../../../src/replicas/mod.rs"]
mod replicas;
#[path = "../../../src/repoint/mod.rs"]
mod repoint;
#[path = "../../../src/routing/mod.rs"]
mod routing;
#[path = "../../../src/session/mod.rs"]
mod session;
#[path = "../../../src/throttle/mod.rs"]
mod throttle;
#[path = "../../../src/topics/mod.rs"]
mod topics;
#[path = "../../../src/unified/mod.rs"]
mod unified;
#[path = "../../../src/view/mod.rs"]
mod view;

mod conversation;
mod logins;
mod net;
mod proxy;
mod snapshot;

use std::sync::LazyLock;

use bytes::Bytes;
use kafka_protocol::messages::ProduceRequest;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use tempfile::TempDir;

pub use conversation::session;
pub use logins::login;
pub use net::proxy_header;
pub use proxy::frames;

/// A new producer id changes that id and the checksum, which stays as right or as wrong as it was.
pub fn batches(input: &[u8]) {
    let records = Bytes::copy_from_slice(input);
    let batches = || kafka::batch::batches(&records).flatten();
    for batch in batches() {
        let _ = (batch.codec(), batch.record_count(), batch.next_offset(), batch.producer_id());
        if let Ok(body) = kafka::unpack::inflate(batch) {
            kafka::unpack::records(batch, &body).take_while(Result::is_ok).for_each(drop);
        }
    }
    let patches: Vec<_> = batches().map(|batch| batch.with_producer_id(1 << 62)).collect();
    let partition = PartitionProduceData::default().with_records(Some(records.clone()));
    let topic = TopicProduceData::default().with_partition_data(vec![partition]);
    let request = ProduceRequest::default().with_topic_data(vec![topic]);
    let head = kafka::RequestHead { key: 0, version: 3, correlation_id: 0, client_id: "" };
    let sent = kafka::encode_request(&request, head, &records, &patches).unwrap().to_vec();

    let (mut before, mut after) = (input, &sent[sent.len() - input.len()..]);
    let checksum_holds = |batch: &[u8]| crc32c::crc32c(&batch[21..]).to_be_bytes() == batch[17..21];
    for batch in batches() {
        let [old, new] = [&mut before, &mut after].map(|all| all.split_off(..batch.len()).unwrap());
        assert_eq!(checksum_holds(old), checksum_holds(new));
        assert_eq!(new[43..51], (1i64 << 62).to_be_bytes());
        assert!([0..17, 21..43, 51..old.len()].into_iter().all(|at| old[at.clone()] == new[at]));
    }
    assert_eq!(before, after);
}

/// Whatever a Produce's batches announce, a gap covers only records past a batch's header.
pub fn layout(input: &[u8]) {
    let Some((&[version, cut], fields)) = input.split_first_chunk() else { return };
    let partition = |records: &[u8]| {
        PartitionProduceData::default().with_records(Some(Bytes::copy_from_slice(records)))
    };
    let partitions = fields.chunks(usize::from(cut) + 1).map(partition).collect();
    let topic = TopicProduceData::default().with_partition_data(partitions);
    let request = ProduceRequest::default().with_topic_data(vec![topic]);
    let version = 3 + i16::from(version % 10);
    let head = kafka::RequestHead { key: 0, version, correlation_id: 0, client_id: "" };
    let sent = kafka::encode_request(&request, head, &Bytes::new(), &[]).unwrap();
    let frame = Bytes::from(sent.to_vec()).split_off(4);
    let (request, _): (ProduceRequest, _) = kafka::decode_request(&frame, head).unwrap();

    let mut is_record = vec![false; frame.len()];
    for partition in &request.topic_data[0].partition_data {
        let records = partition.records.as_ref().unwrap();
        let mut at = records.as_ptr().addr() - frame.as_ptr().addr();
        let end = at + records.len();
        while at + 61 <= end {
            let len = u32::from_be_bytes(frame[at + 8..at + 12].try_into().unwrap()) as usize;
            let next = end.min(at + 12 + len).max(at + 61);
            is_record[at + 61..next].fill(true);
            at = next;
        }
    }
    for have in 0..frame.len() {
        let layout = kafka::RecordsLayout::of(kafka::Carrier::Request, &frame[..have], 1 << 20);
        if let Some(end) = layout.and_then(|mut own| own.end_of_open_batch(&frame[..have])) {
            assert!(is_record[have..end].iter().all(|is| *is), "a gap from {have} to {end}");
        }
    }
}

/// Any `client_properties` file loads, or gives a message.
pub fn properties(input: &[u8]) {
    static DIR: LazyLock<TempDir> = LazyLock::new(|| TempDir::new_in("artifacts").unwrap());
    // Such a key names a file to read, which could be any on this machine.
    let names_a_file = |(key, _): (String, _)| key.to_lowercase().contains("location");
    if input.to_ascii_lowercase().windows(6).any(|word| word == b"keytab") {
        return;
    }
    let (text, ..) = encoding_rs::WINDOWS_1252.decode(input);
    if java_properties::read(text.as_bytes()).is_ok_and(|keys| keys.into_iter().any(names_a_file)) {
        return;
    }
    std::fs::write(DIR.path().join("client.properties"), input).unwrap();
    let text = "[[clusters]]\nbootstrap_servers = 'a:1'\nclient_properties = 'client.properties'";
    if let Err(problems) = load(text, DIR.path()) {
        assert!(problems.to_string().contains("client_properties"), "{problems}");
    }
}

/// Any key store loads, or gives a message.
pub fn key_stores(input: &[u8]) {
    static DIR: LazyLock<TempDir> = LazyLock::new(|| TempDir::new_in("artifacts").unwrap());
    std::fs::write(DIR.path().join("store"), [b"\x30\x80", input].concat()).unwrap();
    let text = "[[clusters]]\nbootstrap_servers = 'a:1'\ntls.keystore = 'store'";
    if let Err(problems) = load(text, DIR.path()) {
        assert!(problems.to_string().contains("keystore"), "{problems}");
    }
}

fn load(text: &str, folder: &std::path::Path) -> Result<config::Config, config::Problems> {
    std::fs::write(folder.join("bridge.toml"), text).unwrap();
    config::load(&folder.join("bridge.toml"))
}
