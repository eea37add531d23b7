//! The session as the connection's driver sees it.
//!
//! The driver hands over each request and each response, less its length prefix, and carries out
//! the [`Step`]. After either, and at [`Session::reply_due`], it sends the client whatever
//! [`Session::next_reply`] gives, and calls [`Session::take_events`].

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use kafka_protocol::messages::ApiKey;

use super::close::Close;
use super::event::Event;
use super::lookup::{Lookup, LookupResult};
use super::replies::ReplyQueue;
use super::rewrite::{self, Context, Outcome, SessionState, Software};
use super::upstream::Upstream;
use crate::kafka::{self, Api, Carrier, Frame, RequestHead};
use crate::policy::Identity;
use crate::replicas::Unsettled;
use crate::routing::{ConnectionId, Range};
use crate::view::{RangeView, Route, RoutingSnapshot};

/// Past this many bytes of answers, the client has to read before it asks for more.
const MAX_OWED: usize = 1 << 20;

pub(crate) enum Step {
    /// Send this to the broker, but not before `at`. Take no further request until then.
    Forward {
        frame: Frame,
        at: Option<Instant>,
    },
    Done,
    /// Have this looked up, `update` the session, and hand over the same frame with the result.
    Wait(Box<Lookup>),
    /// Send `last` to the broker, but not before `at`, deliver the replies that are owed, and close.
    Close {
        last: Option<Frame>,
        at: Option<Instant>,
        reason: Close,
    },
}

impl Step {
    fn close(reason: Close) -> Self {
        Self::Close { last: None, at: None, reason }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// The broker has yet to accept a passed-through login.
    LoggingIn,
    Ready,
    /// The port or a name in use leads elsewhere now. The replies that are owed are delivered, and
    /// no further request is taken.
    Draining,
}

pub(crate) struct Session {
    client: Client,
    upstream: Upstream,
    events: Vec<Event>,
}

/// The half that does not depend on which broker serves a request.
struct Client {
    view: Arc<RangeView>,
    slot: u16,
    phase: Phase,
    has_been_answered: bool,
    state: SessionState,
    replies: ReplyQueue,
}

impl Session {
    /// For a client on the port `slot` of `range`, connected to where `routing` leads that port.
    pub fn new(
        routing: Arc<RoutingSnapshot>,
        range: Range,
        slot: u16,
        connection: ConnectionId,
        identity: Identity,
    ) -> Self {
        let route = routing.route(range, slot);
        let view = Arc::new(RangeView::new(routing, range, route.cluster, identity));
        let state = SessionState::new(connection, &view);
        let phase = if state.login.is_complete() { Phase::Ready } else { Phase::LoggingIn };
        let client = Client {
            view,
            slot,
            phase,
            has_been_answered: false,
            state,
            replies: ReplyQueue::default(),
        };
        Self { client, upstream: Upstream::new(route), events: Vec::new() }
    }

    /// What was learnt of the client before the session began.
    pub fn introduce(&mut self, came_by_name: bool, software: Option<Software>) {
        self.client.state.came_by_name = came_by_name;
        software.into_iter().for_each(|software| self.client.state.introduce(software));
    }

    /// A session for the same client, connected to where `routing` leads its port.
    pub fn anew(&self, routing: Arc<RoutingSnapshot>) -> Self {
        let Client { view, slot, state, .. } = &self.client;
        let mut next =
            Self::new(routing, view.range, *slot, state.connection, view.identity.clone());
        next.introduce(state.came_by_name, state.software.clone());
        next
    }

    pub fn slot(&self) -> u16 {
        self.client.slot
    }

    pub fn add_identity(&mut self, name: String) {
        self.client.view = Arc::new(self.client.view.with_user(name));
    }

    pub fn phase(&self) -> Phase {
        self.client.phase
    }

    pub fn route(&self) -> Route {
        self.upstream.route
    }

    pub fn identity(&self) -> &Identity {
        &self.client.view.identity
    }

    /// What a look-up with `barrier` waits to see changed.
    pub fn unsettled(&self) -> Arc<Unsettled> {
        self.client.view.routing.unsettled.clone()
    }

    pub fn cluster_code(&self, cluster: usize) -> &str {
        &self.client.view.routing.clusters[cluster].code
    }

    pub fn client_id(&self) -> &str {
        &self.client.state.client_id
    }

    pub fn software(&self) -> Option<&Software> {
        self.client.state.software.as_ref()
    }

    /// The topics that the client reads, and those that it writes. A range that is idle has none.
    pub fn topics(&self) -> [Vec<String>; 2] {
        let Client { state, view, .. } = &self.client;
        [false, true].map(|writes| {
            let is_own = |holds: bool| !view.is_idle() && writes == (state.has_produced || !holds);
            let own = state.used.names().filter(|(_, holds)| is_own(*holds));
            own.map(|(name, _)| name.to_string()).collect()
        })
    }

    /// Changes when what the methods above say of the client has.
    pub fn description_mark(&self) -> usize {
        let Client { state, view, .. } = &self.client;
        let flags = usize::from(state.has_produced) + usize::from(state.software.is_some());
        1 + flags + state.used.len() + view.identity.0.len() + (state.client_id.len() << 20)
    }

    /// The epoch that the session has acted on. Nothing while it drains: it keeps an older one.
    pub fn epoch(&self) -> Option<u64> {
        (self.client.phase != Phase::Draining).then_some(self.client.view.routing.epoch)
    }

    /// Takes a newer snapshot. After an error the session is [`Phase::Draining`].
    pub fn update(&mut self, routing: Arc<RoutingSnapshot>) -> Result<(), Close> {
        let Client { view, slot, phase, state, .. } = &mut self.client;
        if Arc::ptr_eq(&routing, &view.routing) {
            return Ok(());
        }
        let (old_route, route) = (self.upstream.route, routing.route(view.range, *slot));
        let next = RangeView::new(routing, view.range, old_route.cluster, view.identity.clone());
        let before = std::mem::replace(view, Arc::new(next));
        if !Arc::ptr_eq(&before.routing.quotas, &view.routing.quotas) {
            state.throttle.forget_pauses();
        }
        let outcome =
            if route.cluster != old_route.cluster || view.activation() != before.activation() {
                Err(Close::FailedOver)
            } else if view.cluster().passthrough != before.cluster().passthrough {
                Err(Close::PassthroughChanged)
            } else if route != old_route {
                Err(Close::BrokerChanged)
            } else {
                state.used.update(&before, view).map_err(|name| {
                    let topic = view.cluster().directory.by_client_name(&name).ok().flatten();
                    match topic.is_some_and(|topic| topic.is_continuous()) && !state.has_produced {
                        true => Close::MovedUnderReader(name),
                        false => Close::Repointed(name),
                    }
                })
            };
        outcome.inspect_err(|_| *phase = Phase::Draining)
    }

    /// False while too many replies are owed, or a step of a login or a first batch is on its way.
    pub fn takes_requests(&self) -> bool {
        let Client { replies, state, .. } = &self.client;
        !replies.is_full()
            && replies.memory() + self.upstream.memory() < MAX_OWED
            && !state.awaits_broker()
    }

    /// Whether a quota holds back a request for this API, and until when. The first two bytes of a
    /// frame are its key, so the rest can stay unread.
    pub fn unread_until(&mut self, key: i16, now: Instant) -> Option<Instant> {
        let longest = self.client.view.routing.rules.limits.max_throttle_wait;
        self.client.state.throttle.unread_until(ApiKey::try_from(key).ok()?, longest, now)
    }

    /// To be called when every byte that the client has sent has been handed over.
    pub fn ran_empty(&mut self, now: Instant) {
        self.client.state.throttle.ran_empty(now);
    }

    /// What the client's next frame may be, if only its batches' headers are read.
    pub fn next_request(&self) -> Option<Carrier> {
        (!self.client.state.login.is_bare()).then_some(Carrier::Request)
    }

    /// The same for the broker's.
    pub fn next_response(&self) -> Option<Carrier> {
        let sent = self.upstream.next().filter(|sent| sent.api.key == ApiKey::Fetch)?;
        Some(Carrier::FetchResponse { version: sent.upstream_version() })
            .filter(|_| !self.client.state.login.is_bare())
    }

    /// Whether the client has a reply to anything but ApiVersions.
    pub fn has_been_answered(&self) -> bool {
        self.client.has_been_answered
    }

    /// Whether any reply is still owed to the client.
    pub fn owes_replies(&self) -> bool {
        !self.client.replies.is_empty()
    }

    /// Whether the broker still owes a response.
    pub fn awaits_broker(&self) -> bool {
        self.upstream.next().is_some() || self.client.state.login.awaits_broker()
    }

    /// The bytes held for the client, besides slices of the frames that were handed over.
    pub fn held(&self) -> usize {
        self.client.replies.memory() + self.upstream.memory() + self.client.state.held()
    }

    /// The next reply, if its turn and its time have come.
    pub fn next_reply(&mut self, now: Instant) -> Option<Frame> {
        self.client.replies.pop(now)
    }

    /// When the next reply, which is ready but delayed, may go.
    pub fn reply_due(&self) -> Option<Instant> {
        self.client.replies.due()
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// Takes back the emptied list, which saves an allocation for each frame.
    pub fn reuse(&mut self, events: Vec<Event>) {
        self.events = events;
        // One large request must not leave its room with an idle connection.
        self.events.shrink_to(32);
    }

    /// `found` is nothing unless this frame was told to wait.
    pub fn request(&mut self, frame: &Bytes, found: Option<&LookupResult>, now: Instant) -> Step {
        if self.client.state.login.take_bare_request(frame) {
            return Step::Forward { frame: Frame::raw(frame), at: None };
        }
        self.try_request(frame, found, now).unwrap_or_else(Step::close)
    }

    /// Never gives [`Step::Forward`]: the reply comes from [`Self::next_reply`].
    pub fn response(&mut self, frame: &Bytes, found: Option<&LookupResult>, now: Instant) -> Step {
        let step = if self.client.state.login.take_bare_response(frame, &mut self.events) {
            self.client.replies.push(Frame::raw(frame), None);
            Ok(Step::Done)
        } else {
            self.try_response(frame, found, now)
        };
        if let Some(user) = self.client.state.login.take_user() {
            self.add_identity(user);
        }
        if self.client.phase != Phase::Draining {
            self.client.phase =
                if self.client.state.login.is_complete() { Phase::Ready } else { Phase::LoggingIn };
        }
        step.unwrap_or_else(Step::close)
    }

    /// May give an event.
    pub fn broker_closed(&mut self) {
        self.client.state.login.broker_closed(&mut self.events);
    }

    fn try_request(
        &mut self,
        frame: &Bytes,
        found: Option<&LookupResult>,
        now: Instant,
    ) -> Result<Step, Close> {
        let head = RequestHead::parse(frame).map_err(Close::BadRequest)?;
        let RequestHead { key, version, .. } = head;
        let api = Api::find(key).ok_or(Close::NotOffered { key, version })?;
        self.client.state.login.admit(api)?;
        if self.client.state.client_id != head.client_id {
            head.client_id.clone_into(&mut self.client.state.client_id);
        }
        if found.is_none() {
            self.client.state.throttle.take(frame.len(), now);
        }

        let views = [&self.client.view; 2];
        let cx =
            Context::new(api, version, views, &mut self.client.state, &mut self.events, found, now);
        Ok(match rewrite::request(frame, head, cx)? {
            Outcome::Wait(lookup) => Step::Wait(lookup),
            Outcome::Answer(frame, at) => {
                self.client.has_been_answered |= api.key != ApiKey::ApiVersions;
                self.client.replies.push(frame, at);
                Step::Done
            }
            Outcome::Forward(frame, at, sent) => {
                if let Some(sent) = sent {
                    self.client.replies.reserve();
                    self.upstream.push(sent);
                }
                Step::Forward { frame, at }
            }
            Outcome::Close(last, at, reason) => Step::Close { last, at, reason },
        })
    }

    fn try_response(
        &mut self,
        frame: &Bytes,
        found: Option<&LookupResult>,
        now: Instant,
    ) -> Result<Step, Close> {
        let id = kafka::correlation_id(frame).map_err(Close::BadResponse)?;
        let is_next = self.upstream.next().is_some_and(|sent| sent.correlation_id == id);
        if is_next && self.upstream.keep_first_half(frame) {
            return Ok(Step::Done);
        }
        let sent = self.upstream.next().filter(|_| is_next).ok_or(Close::StrayResponse(id))?;

        if !sent.is_under_lease(now) {
            return Err(Close::LeaseEnded);
        }
        let (api, views) = (sent.api, [&sent.view, &self.client.view]);
        let took = now.duration_since(sent.at);
        let (state, events) = (&mut self.client.state, &mut self.events);
        let cx = Context::new(api, sent.version, views, state, events, found, now);
        match sent.finish(frame, cx).map_err(Close::BadResponse)? {
            Err(lookup) => Ok(Step::Wait(lookup)),
            Ok((frame, at)) => {
                self.client.has_been_answered |= api.key != ApiKey::ApiVersions;
                self.upstream.pop();
                self.client.replies.fill(frame, at);
                self.events.push(Event::Replied { api, took });
                Ok(Step::Done)
            }
        }
    }
}
