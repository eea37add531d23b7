//! A raw Kafka connection, for what no real client would send or show.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;

use bytes::Bytes;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{
    FindCoordinatorRequest, MetadataRequest, MetadataResponse, OffsetFetchRequest, RequestHeader,
    ResponseHeader,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};

use super::requests::{self, name, text};
use super::wait::{PATIENCE, eventually, eventually_some};

pub struct Wire<S = TcpStream> {
    pub stream: S,
    pub client_id: String,
    /// The correlation id of the next request.
    pub next_id: i32,
}

impl Wire {
    /// Connects to the first address of a bootstrap list.
    #[track_caller]
    pub fn connect(bootstrap: &str) -> Self {
        Self::try_connect(bootstrap).unwrap_or_else(|error| panic!("{bootstrap}: {error}"))
    }

    pub fn try_connect(bootstrap: &str) -> io::Result<Self> {
        let stream = TcpStream::connect(bootstrap.split(',').next().unwrap())?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self::over(stream))
    }
}

impl<S: Read + Write> Wire<S> {
    /// Speaks over any stream, such as TLS.
    pub fn over(stream: S) -> Self {
        Self { stream, client_id: "wire".into(), next_id: 1 }
    }

    #[track_caller]
    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        match self.try_call(version, request) {
            Ok(response) => response,
            Err(error) => panic!("{} v{version}: {error}", std::any::type_name::<R>()),
        }
    }

    pub fn try_call<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        let (sent, frame) = (self.next_id, self.encode(version, request));
        self.stream.write_all(&frame)?;
        let (id, response) = decode::<R>(read_frame(&mut self.stream)?, version);
        assert_eq!(id, sent, "the reply belongs to another request");
        Ok(response)
    }

    /// The whole frame of a request, which uses up a correlation id.
    pub fn encode<R: Request>(&mut self, version: i16, request: &R) -> Vec<u8> {
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(self.next_id)
            .with_client_id(Some(text(&self.client_id)));
        self.next_id = self.next_id.wrapping_add(1);
        let mut payload = Vec::new();
        header.encode(&mut payload, R::header_version(version)).unwrap();
        request.encode(&mut payload, version).unwrap();
        framed(&payload)
    }

    /// Sends without waiting, and returns the correlation id.
    #[track_caller]
    pub fn send<R: Request>(&mut self, version: i16, request: &R) -> i32 {
        let (id, frame) = (self.next_id, self.encode(version, request));
        self.stream.write_all(&frame).unwrap();
        id
    }

    /// The next reply, which must be to an `R`, with its correlation id.
    #[track_caller]
    pub fn receive<R: Request>(&mut self, version: i16) -> (i32, R::Response) {
        decode::<R>(self.receive_frame().expect("a reply, not the end of the stream"), version)
    }

    /// Sends `payload` behind a length.
    pub fn send_frame(&mut self, payload: &[u8]) {
        self.stream.write_all(&framed(payload)).unwrap();
    }

    /// The next frame without its length, or `None` if the peer has closed.
    #[track_caller]
    pub fn receive_frame(&mut self) -> Option<Bytes> {
        match read_frame(&mut self.stream) {
            Err(error) if is_closed(&error) => None,
            frame => Some(frame.unwrap()),
        }
    }

    /// Asserts that the peer closes without sending another byte.
    #[track_caller]
    pub fn expect_closed(&mut self) {
        match self.stream.read(&mut [0]) {
            Ok(count) => assert_eq!(count, 0, "the peer sent more instead of closing"),
            Err(error) => assert!(is_closed(&error), "the peer did not close: {error}"),
        }
    }

    /// Metadata of all brokers and topics.
    pub fn metadata(&mut self) -> MetadataResponse {
        self.call(12, &MetadataRequest::default().with_topics(None))
    }

    /// The names of all topics but Kafka's internal ones.
    pub fn topics(&mut self) -> BTreeSet<String> {
        let topics = self.metadata().topics.into_iter().filter(|topic| !topic.is_internal);
        topics.map(|topic| topic.name.unwrap().to_string()).collect()
    }

    pub fn topic(&mut self, name: &str) -> MetadataResponseTopic {
        self.call(12, &requests::metadata(&[name])).topics.remove(0)
    }

    /// Waits until each partition of the topic has a leader.
    #[track_caller]
    pub fn wait_for_topic(&mut self, name: &str) {
        eventually(&format!("{name} has leaders"), || {
            let topic = self.topic(name);
            topic.error_code == 0 && topic.partitions.iter().all(|p| p.leader_id.0 >= 0)
        });
    }

    /// Needs real Kafka.
    #[track_caller]
    pub fn create_topic(&mut self, name: &str, partitions: i32) {
        let created = self.call(7, &requests::create_topic(name, partitions)).topics.remove(0);
        assert_eq!(created.error_code, 0, "creating {name}: {:?}", created.error_message);
        self.wait_for_topic(name);
    }

    /// For a cluster of one broker, which lists a new topic a moment before it serves it.
    #[track_caller]
    pub fn create_served_topic(&mut self, name: &str, partitions: i32) {
        self.create_topic(name, partitions);
        eventually(&format!("{name} is served"), || {
            (0..partitions).all(|partition| self.fetch(name, partition, 0).is_ok())
        });
    }

    /// Writes one batch with acks=all, and returns the partition's error code.
    pub fn produce(&mut self, topic: &str, partition: i32, values: &[&str]) -> i16 {
        let request = requests::produce(topic, partition, requests::batch(values));
        self.call(9, &request).responses[0].partition_responses[0].error_code
    }

    /// The values of one Fetch, or the partition's error code.
    pub fn fetch(&mut self, topic: &str, partition: i32, offset: i64) -> Result<Vec<String>, i16> {
        let response = self.call(11, &requests::fetch(topic, partition, offset));
        match &response.responses[0].partitions[0] {
            data if data.error_code == 0 => Ok(requests::values(data.records.clone())),
            data => Err(data.error_code),
        }
    }

    /// Waits until a group (`kind` 0) or a transactional id (1) has a coordinator, and connects.
    pub fn coordinator(&mut self, kind: i8, id: &str) -> Wire {
        let request = FindCoordinatorRequest::default().with_key_type(kind).with_key(text(id));
        eventually_some(&format!("{id} has a coordinator"), || {
            let found = Some(self.call(3, &request)).filter(|found| found.error_code == 0)?;
            Wire::try_connect(&format!("{}:{}", found.host, found.port)).ok()
        })
    }

    /// The sum of a group's committed offsets in a topic.
    pub fn committed(&mut self, group: &str, topic: &str) -> i64 {
        let request = OffsetFetchRequest::default().with_group_id(name(group)).with_topics(None);
        let fetched = eventually_some("the coordinator has loaded", || {
            Some(self.coordinator(0, group).call(7, &request)).filter(|all| all.error_code == 0)
        });
        let topics = fetched.topics.iter().filter(|found| found.name.as_str() == topic);
        topics.flat_map(|topic| &topic.partitions).map(|p| p.committed_offset.max(0)).sum()
    }

    /// A new connection to the leader of a partition, at the address that this peer gives.
    pub fn leader(&mut self, topic: &str, partition: i32) -> Wire {
        eventually_some(&format!("{topic} has a leader"), || {
            let metadata = self.call(12, &requests::metadata(&[topic]));
            let mut partitions = metadata.topics[0].partitions.iter();
            let leader = partitions.find(|p| p.partition_index == partition)?.leader_id;
            let broker = metadata.brokers.iter().find(|broker| broker.node_id == leader)?;
            Wire::try_connect(&format!("{}:{}", broker.host, broker.port)).ok()
        })
    }
}

fn is_closed(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset)
}

pub(super) fn framed(payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes(), payload].concat()
}

pub(super) fn read_frame(stream: &mut impl Read) -> io::Result<Bytes> {
    let mut len = [0; 4];
    stream.read_exact(&mut len)?;
    let mut frame = vec![0; u32::from_be_bytes(len) as usize];
    stream.read_exact(&mut frame)?;
    Ok(frame.into())
}

pub fn decode<R: Request>(mut frame: Bytes, version: i16) -> (i32, R::Response) {
    let header = ResponseHeader::decode(&mut frame, R::Response::header_version(version)).unwrap();
    let response = R::Response::decode(&mut frame, version).unwrap();
    assert!(frame.is_empty(), "{} bytes follow the reply", frame.len());
    (header.correlation_id, response)
}
