use std::future::poll_fn;

use bytes::Bytes;
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{FetchRequest, FetchResponse, ProduceRequest};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;
use crate::kafka::{self, RequestHead, batch, records};
use crate::net::Stream;
use crate::proxy::memory::Budget;
use crate::proxy::outbox::Outbox;
use crate::proxy::reader::FrameReader;

/// A partition's records: a few batches of any size, and at times a cut-off one.
fn some_records(random: &mut fastrand::Rng) -> Option<Bytes> {
    let mut all = Vec::new();
    for _ in 0..random.usize(0..4) {
        let most = random.choice([100, 120_000, 400_000]).unwrap();
        let mut value = vec![0; random.usize(..most)];
        random.fill(&mut value);
        all.extend(records::encode(&[(b"k", Some(&value))], 0));
    }
    if random.u8(..4) == 0 {
        all.truncate(random.usize(..=all.len()));
    }
    Some(all.into())
}

fn some_frame(carrier: Carrier, random: &mut fastrand::Rng) -> Vec<u8> {
    let (all, nothing) =
        (Vec::from_iter((0..random.usize(1..5)).map(|_| some_records(random))), Bytes::new());
    let has_unknown_tag = random.u8(..5) == 0;
    let tags = |is_flexible| {
        (is_flexible && has_unknown_tag).then(|| (99, "tag".into())).into_iter().collect()
    };
    let frame = match carrier {
        Carrier::Request => {
            let head = RequestHead {
                key: 0,
                version: random.i16(3..=12),
                correlation_id: 1,
                client_id: "c",
            };
            let all = all.into_iter().map(|own| PartitionProduceData::default().with_records(own));
            let topic = TopicProduceData::default().with_partition_data(all.collect());
            let request = ProduceRequest::default()
                .with_topic_data(vec![topic])
                .with_unknown_tagged_fields(tags(head.version >= 9));
            kafka::encode_request(&request, head, &nothing, &[])
        }
        Carrier::FetchResponse { version } => {
            let all = all.into_iter().map(|own| PartitionData::default().with_records(own));
            let topic = FetchableTopicResponse::default().with_partitions(all.collect());
            let response = FetchResponse::default()
                .with_responses(vec![topic])
                .with_unknown_tagged_fields(tags(version >= 12));
            kafka::encode_response(&response, version, 1, &[], &[])
        }
    };
    frame.unwrap().to_vec()
}

/// Does what a session may: it patches headers, and leaves partitions out or changes their order.
fn rewrite(carrier: Carrier, frame: &Bytes, seed: u64) -> Frame {
    fn disturb<P>(partitions: &mut Vec<P>, seed: u64) {
        match seed % 5 {
            0 => drop(partitions.remove(0)),
            1 => partitions.reverse(),
            _ => {}
        }
    }
    let patches = |all: Vec<Bytes>| {
        Vec::from_iter(
            all.iter()
                .flat_map(|own| batch::batches(own).flatten())
                .map(|own| own.with_producer_id(7)),
        )
    };
    let rewritten = match carrier {
        Carrier::Request => {
            let head = RequestHead::parse(frame).unwrap();
            let (mut request, source) =
                kafka::decode_request::<ProduceRequest>(frame, head).unwrap();
            let all = &mut request.topic_data[0].partition_data;
            disturb(all, seed);
            let patches = patches(all.iter().flat_map(|own| own.records.clone()).collect());
            kafka::encode_request(&request, head, &source, &patches)
        }
        Carrier::FetchResponse { version } => {
            let (mut response, source) =
                kafka::decode_response::<FetchRequest>(frame, version).unwrap();
            let all = &mut response.responses[0].partitions;
            disturb(all, seed);
            let patches = patches(all.iter().flat_map(|own| own.records.clone()).collect());
            kafka::encode_response(&response, version, 1, &[source], &patches)
        }
    };
    rewritten.unwrap()
}

async fn sockets() -> (TcpStream, Stream) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let outer = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    outer.set_nodelay(true).unwrap();
    (outer, Stream::Plain(listener.accept().await.unwrap().0))
}

#[tokio::test]
async fn both_paths_give_the_same_bytes_however_the_input_is_cut() {
    allow_pipes(u64::MAX);
    let mut with_gaps = 0;
    for seed in 0..120 {
        let mut random = fastrand::Rng::with_seed(seed);
        let carrier = if random.bool() {
            Carrier::Request
        } else {
            Carrier::FetchResponse { version: random.i16(4..=18) }
        };
        let frames = [(); 3].map(|()| some_frame(carrier, &mut random));
        let copied = frames.iter().zip(seed..).flat_map(|(frame, seed)| {
            rewrite(carrier, &frame[PREFIX..].to_vec().into(), seed).to_vec()
        });
        let (expected, wire) = (Vec::from_iter(copied), frames.concat());
        let ((mut sender, mut from), (mut receiver, mut to)) = (sockets().await, sockets().await);

        // Small pieces each take a place in the pipe, which fills it.
        let most = random.choice([1000, 70_000, 2_000_000]).unwrap();
        let send = async {
            let mut rest = &wire[..];
            while let Some(piece) = rest
                .split_off(..random.usize(1..most).min(rest.len()))
                .filter(|own| !own.is_empty())
            {
                sender.write_all(piece).await.unwrap();
                tokio::task::yield_now().await;
            }
        };
        let relay = async {
            let (mut reader, mut outbox) =
                (FrameReader::new(Budget::new(64 << 20).requests), Outbox::default());
            reader.carrier = Some(carrier);
            for seed in seed..seed + 3 {
                let frame = poll_fn(|cx| reader.poll_frame(cx, &mut from, usize::MAX, |_| false))
                    .await
                    .unwrap();
                with_gaps += usize::from(reader.gaps.is_some());
                outbox.expect(reader.gaps.take());
                outbox.push(rewrite(carrier, &frame, seed));
            }
            poll_fn(|cx| outbox.poll_send(cx, &mut to)).await.unwrap();
            to.shutdown().await.unwrap();
        };
        let mut received = Vec::new();
        tokio::join!(send, relay, receiver.read_to_end(&mut received)).2.unwrap();
        assert!(received == expected, "seed {seed}");
    }
    assert!(with_gaps > 100, "{with_gaps}");
}
