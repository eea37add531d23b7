//! A session between a client and a broker that may both say anything. Every request and every
//! response passes the check of its shape on the way.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::ProduceRequest;

use crate::kafka::{self, APIS, Frame, RequestHead};
use crate::policy::Identity;
use crate::routing::{ConnectionId, Range};
use crate::session::{LookupResult, Session, Step};
use crate::snapshot::snapshot;
use crate::view::RoutingSnapshot;

/// Zeros are empty lists and strings, so they complete a message that is cut short.
const PADDING: usize = 48;

/// The first byte picks the snapshot and the range. Each turn is then an API or the broker, a version,
/// a length and a body. Nothing may panic, and replies keep the order of the requests.
pub fn session(input: &[u8]) {
    static SNAPSHOTS: LazyLock<[RoutingSnapshot; 3]> =
        LazyLock::new(|| [snapshot(1, false), snapshot(2, false), snapshot(1, true)]);
    let Some((setting, mut input)) = input.split_first() else { return };
    let routing = fresh(&SNAPSHOTS[*setting as usize % 3]);
    let range = Range::ALL[*setting as usize / 3 % routing.endpoints.ranges.len()];
    // SASL tokens after handshake v0 have no correlation id.
    let has_ids = !routing.clusters[0].passthrough;
    let mut session = Session::new(routing, range, 1, ConnectionId(0), Identity::default());
    let (mut owed, mut forwarded, mut now) = (VecDeque::new(), VecDeque::new(), Instant::now());

    for id in 0.. {
        let Some(&[kind, version, len]) = input.split_off(..3) else { return };
        let body = input.split_off(..input.len().min(len.into())).unwrap();
        let api = APIS.get(usize::from(kind));
        let mut frame = Vec::new();
        match api {
            Some(api) => {
                frame.put_slice(&[0, api.key as u8, 0, version % 20]);
                frame.put_i32(id);
                frame.put_i16(0);
            }
            None if kind < 128 => frame.put_i32(forwarded.pop_front().unwrap_or(-1)),
            None => {}
        }
        frame.put_slice(body);
        frame.put_bytes(0, PADDING * usize::from(version < 128));
        let frame = Bytes::from(frame);

        // The last kinds are frames with no header of ours, from either side.
        let is_request = api.is_some() || kind >= 192;
        if is_request && !session.takes_requests() {
            continue;
        }
        let take = if is_request { Session::request } else { Session::response };
        let step = match take(&mut session, &frame, None, now) {
            Step::Wait(_) => {
                let found = LookupResult { synced: len % 2 == 0, ..LookupResult::default() };
                take(&mut session, &frame, Some(&found), now)
            }
            step => step,
        };
        let head = RequestHead::parse(&frame).ok().filter(|_| is_request);
        match (step, head) {
            (Step::Close { .. }, _) => return,
            (Step::Wait(_), _) => panic!("a frame waits for a second look-up"),
            (Step::Forward { frame: sent, .. }, Some(head)) if !is_unacknowledged(&frame, head) => {
                whole(&sent);
                owed.push_back(head.correlation_id);
                forwarded.push_back(head.correlation_id);
            }
            (Step::Done, Some(head)) => owed.push_back(head.correlation_id),
            _ => {}
        }
        session.take_events();
        now += Duration::from_secs(u64::from(version) / 20);
        while let Some(reply) = session.next_reply(now) {
            let id = kafka::correlation_id(&whole(&reply)).ok();
            assert!(!has_ids || id == owed.pop_front(), "a reply is out of turn");
        }
        assert!(!has_ids || session.owes_replies() != owed.is_empty());
    }
}

/// What one input has done must not change the next one's outcome.
fn fresh(snapshot: &RoutingSnapshot) -> Arc<RoutingSnapshot> {
    let mut snapshot = snapshot.clone();
    snapshot.clusters.iter_mut().for_each(|view| view.reservations = Arc::default());
    Arc::new(RoutingSnapshot { holds: Arc::default(), producers: Arc::default(), ..snapshot })
}

fn is_unacknowledged(frame: &Bytes, head: RequestHead) -> bool {
    head.key == 0
        && kafka::decode_request(frame, head).is_ok_and(|(r, _): (ProduceRequest, _)| r.acks == 0)
}

/// What follows the length, which must be right.
fn whole(frame: &Frame) -> Vec<u8> {
    let mut bytes = frame.to_vec();
    let rest = bytes.split_off(4);
    assert_eq!(bytes, (rest.len() as u32).to_be_bytes());
    rest
}
