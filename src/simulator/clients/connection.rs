//! A client's connection to one of the replicas, as a load balancer picks it.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::MetadataResponse;
use kafka_protocol::protocol::Request;
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::time::timeout;

use crate::client::requests::metadata_request;
use crate::control::Control;
use crate::kafka::{self, RequestHead};
use crate::routing::Range;
use crate::simulator::kafka::version;
use crate::simulator::network::read_frame;
use crate::simulator::world::World;

/// Shorter than some faults, so that clients give up on connections too.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(9);

/// After a call that gives nothing, the connection is to be dropped.
pub(super) struct Connection {
    world: Rc<World>,
    stream: DuplexStream,
    pub replica: Arc<Control>,
    awaited: VecDeque<i32>,
    sent: i32,
}

impl Connection {
    /// To an advertised port, or to any of the bootstrap list.
    pub fn open(world: &Rc<World>, range: Range, port: Option<i32>) -> Option<Self> {
        let replica = &world.replicas[world.random(world.replicas.len())];
        let control = replica.control()?;
        let first = control.routing().endpoints.ports(range).first;
        let slot = port.map_or_else(|| world.random(4) as u16, |port| port as u16 - first);
        let stream = replica.accept(world, range, slot)?;
        Some(Self {
            world: world.clone(),
            stream,
            replica: control,
            awaited: VecDeque::new(),
            sent: 0,
        })
    }

    pub async fn send<R: Request>(&mut self, request: &R) -> Option<()> {
        self.sent += 1;
        self.awaited.push_back(self.sent);
        let head = RequestHead {
            key: R::KEY,
            version: version::<R>(),
            correlation_id: self.sent,
            client_id: "sim",
        };
        let frame = kafka::encode_request(request, head, &Bytes::new(), &[]).unwrap();
        self.stream.write_all(&frame.to_vec()).await.ok()
    }

    pub async fn receive<R: Request>(&mut self) -> Option<R::Response> {
        let frame = timeout(REQUEST_TIMEOUT, read_frame(&mut self.stream)).await.ok()??;
        let (id, awaited) = (kafka::correlation_id(&frame).ok(), self.awaited.pop_front());
        if id != awaited {
            self.world
                .fail(format!("the reply to request {id:?} came in place of that to {awaited:?}"));
            return None;
        }
        Some(kafka::decode_response::<R>(&frame, version::<R>()).unwrap().0)
    }

    pub async fn call<R: Request>(&mut self, request: &R) -> Option<R::Response> {
        self.send(request).await?;
        self.receive::<R>().await
    }

    /// The port of each partition's leader.
    pub async fn leaders(&mut self, topic: &'static str) -> Option<Vec<i32>> {
        let MetadataResponse { brokers, topics, .. } =
            self.call(&metadata_request(Some(vec![topic.into()]))).await?;
        let port = |leader| Some(brokers.iter().find(|broker| broker.node_id == leader)?.port);
        let partitions = &topics.iter().find(|topic| topic.error_code == 0)?.partitions;
        partitions.iter().map(|partition| port(partition.leader_id)).collect()
    }
}
