//! A model of a Kafka cluster, with one version of each API that the bridge and the clients use.
//!
//! It imports nothing of the bridge's: the integration tests compile it too, and hold each of its
//! rules against real Kafka.

mod groups;
mod logs;
mod topics;

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};

pub struct Cluster {
    /// Broker `n` is at `{name}-{n}:9092`.
    pub name: &'static str,
    pub brokers: [i32; 2],
    pub topics: BTreeMap<String, topics::Topic>,
    groups: BTreeMap<String, groups::Group>,
    next_id: i64,
}

/// When and where a request is handled. Times count from any fixed moment.
#[derive(Clone, Copy)]
pub struct Call {
    pub broker: i32,
    pub received: Duration,
    pub now: Duration,
}

/// The request is to be handled again at `until`, or when `is_ready`.
pub struct Delay {
    pub until: Duration,
    pub is_ready: Box<dyn Fn(&Cluster) -> bool>,
}

macro_rules! apis {
    ($($request:ident $version:literal $handler:ident)*) => {
        const VERSIONS: &[(i16, i16)] = &[$(($request::KEY, $version)),*];

        impl Cluster {
            /// Takes a request's frame less its length, and gives the response's with it.
            pub fn answer(&mut self, mut frame: Bytes, call: Call) -> Result<Vec<u8>, Delay> {
                let [key, version] = [0, 2].map(|at| i16::from_be_bytes([frame[at], frame[at + 1]]));
                $(if (key, version) == ($request::KEY, $version) {
                    let header = $request::header_version(version);
                    let id = RequestHeader::decode(&mut frame, header).unwrap().correlation_id;
                    let request = $request::decode(&mut frame, version).unwrap();
                    return self.$handler(request, call).map(|body| framed(id, &body, version));
                })*
                panic!("the model lacks version {version} of API {key}");
            }
        }
    };
}

apis! {
    ApiVersionsRequest 0 api_versions
    MetadataRequest 12 metadata
    CreateTopicsRequest 7 create_topics
    DescribeConfigsRequest 4 describe_configs
    InitProducerIdRequest 4 init_producer_id
    ProduceRequest 9 produce
    FetchRequest 12 fetch
    ListOffsetsRequest 7 list_offsets
    DescribeProducersRequest 0 describe_producers
    FindCoordinatorRequest 3 find_coordinator
    JoinGroupRequest 3 join_group
    SyncGroupRequest 3 sync_group
    HeartbeatRequest 3 heartbeat
    LeaveGroupRequest 3 leave_group
    DescribeGroupsRequest 5 describe_groups
    ListGroupsRequest 4 list_groups
    OffsetCommitRequest 8 commit_offsets
    OffsetFetchRequest 7 fetch_offsets
}

/// The version of an API that the model speaks.
pub fn version<R: Request>() -> i16 {
    VERSIONS.iter().find(|(key, _)| *key == R::KEY).unwrap().1
}

impl Cluster {
    pub fn new(name: &'static str, brokers: [i32; 2]) -> Self {
        Self { name, brokers, topics: BTreeMap::new(), groups: BTreeMap::new(), next_id: 0 }
    }

    fn api_versions(
        &mut self,
        _: ApiVersionsRequest,
        _: Call,
    ) -> Result<ApiVersionsResponse, Delay> {
        let offer = |&(key, version)| {
            ApiVersion::default()
                .with_api_key(key)
                .with_min_version(version)
                .with_max_version(version)
        };
        Ok(ApiVersionsResponse::default().with_api_keys(VERSIONS.iter().map(offer).collect()))
    }

    fn next_id(&mut self) -> i64 {
        self.next_id += 1;
        self.next_id
    }

    fn host(&self, broker: i32) -> String {
        format!("{}-{broker}", self.name)
    }
}

fn framed<M: Encodable + HeaderVersion>(correlation_id: i32, body: &M, version: i16) -> Vec<u8> {
    let mut frame = vec![0; 4];
    let header = ResponseHeader::default().with_correlation_id(correlation_id);
    header.encode(&mut frame, M::header_version(version)).unwrap();
    body.encode(&mut frame, version).unwrap();
    let len = frame.len() as u32 - 4;
    frame[..4].copy_from_slice(&len.to_be_bytes());
    frame
}
