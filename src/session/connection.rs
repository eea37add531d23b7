//! The session as the connection's driver sees it.
//!
//! The driver hands over each request and each response, less its length prefix, and carries out
//! the [`Step`]. After either, and at [`Session::reply_due`], it sends the client whatever
//! [`Session::next_reply`] gives, and calls [`Session::take_events`].

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use kafka_protocol::messages::ApiKey;

use super::queue::{Queue, Slot};
use super::rewrite::{self, Context, Memory, Outcome};
use super::scope::Scope;
use super::{Event, Found, Lookup, Route, World};
use crate::kafka::{self, Api, Frame, Malformed, RequestHead};
use crate::policy::{Direction, Flow, Identity};
use crate::replicas::Unsettled;
use crate::routing::Range;
use crate::topics::ClientTopic;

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

/// Why a session ends.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Close {
    #[error("the client's request is malformed: {0}")]
    BadRequest(Malformed),
    #[error("the client asked for {} v{version}, which is not offered", Api::label(*.key))]
    NotOffered { key: i16, version: i16 },
    #[error("the broker's response is malformed: {0}")]
    BadResponse(Malformed),
    #[error("the broker sent a response with correlation id {0} out of turn")]
    StrayResponse(i32),
    #[error("the client tried a SASL login, but the cluster is not set to SASL passthrough")]
    UnexpectedLogin,
    #[error("the client sent {0} without a SASL login, which passthrough requires")]
    NotLoggedIn(&'static str),
    #[error("SASL passthrough was turned on or off; the client must connect again")]
    PassthroughChanged,
    #[error("a Produce with acks=0 was refused, and closing is the only way to say so")]
    RefusedUnacknowledged,
    #[error("the port leads to another broker now")]
    BrokerChanged,
    #[error("the producer range has changed clusters")]
    FailedOver,
    #[error("{0} leads to another topic now")]
    Repointed(ClientTopic),
}

impl Close {
    /// The `reason` label of the metric.
    pub fn label(&self) -> &'static str {
        match self {
            Self::BadRequest(_) | Self::NotOffered { .. } => "bad_request",
            Self::BadResponse(_) | Self::StrayResponse(_) => "bad_response",
            Self::UnexpectedLogin | Self::NotLoggedIn(_) | Self::PassthroughChanged => "login",
            Self::RefusedUnacknowledged => "refused",
            Self::BrokerChanged | Self::FailedOver | Self::Repointed(_) => "rerouted",
        }
    }

    /// Whether it is part of normal work, and nobody's fault.
    pub fn is_routine(&self) -> bool {
        self.label() == "rerouted"
    }
}

pub(crate) struct Session {
    scope: Arc<Scope>,
    slot: u16,
    route: Route,
    queue: Queue,
    memory: Memory,
    events: Vec<Event>,
}

impl Session {
    /// For a client on the port `slot` of `range`, connected to where `world` routes that port.
    pub fn new(world: Arc<World>, range: Range, slot: u16, flow: Flow, identity: Identity) -> Self {
        let route = world.route(range, slot);
        let memory = Memory::new(flow, &world, route.cluster);
        let scope = Arc::new(Scope::new(world, range, route.cluster, identity));
        Self { scope, slot, route, queue: Queue::default(), memory, events: Vec::new() }
    }

    pub fn route(&self) -> Route {
        self.route
    }

    pub fn identity(&self) -> &Identity {
        &self.scope.identity
    }

    /// What a look-up with `handover` waits to see changed.
    pub fn unsettled(&self) -> Arc<Unsettled> {
        self.scope.world.unsettled.clone()
    }

    /// As the client last gave it.
    pub fn client_id(&self) -> &str {
        &self.memory.usage.client_id
    }

    /// False until the broker has accepted a passed-through login.
    pub fn is_logged_in(&self) -> bool {
        self.memory.login.is_complete()
    }

    /// Takes a newer world. After an error, hand over no further request: deliver the replies that
    /// are owed, and close.
    pub fn update(&mut self, world: Arc<World>) -> Result<(), Close> {
        if Arc::ptr_eq(&world, &self.scope.world) {
            return Ok(());
        }
        let (range, identity) = (self.scope.range, self.scope.identity.clone());
        let next = Arc::new(Scope::new(world, range, self.route.cluster, identity));
        let before = std::mem::replace(&mut self.scope, next);
        let route = self.scope.world.route(range, self.slot);
        if route.cluster != self.route.cluster || self.scope.activation() != before.activation() {
            return Err(Close::FailedOver);
        }
        if self.scope.view().passthrough != before.view().passthrough {
            return Err(Close::PassthroughChanged);
        }
        if route != self.route {
            return Err(Close::BrokerChanged);
        }
        self.memory.usage.update(&before, &self.scope).map_err(Close::Repointed)
    }

    /// False while too many replies are owed, or a step of a login or a first batch is on its way.
    pub fn takes_requests(&self) -> bool {
        !self.queue.is_full() && !self.memory.awaits_broker()
    }

    /// Whether a quota holds back a request for this API, and until when. The first two bytes of a
    /// frame are its key, so the rest can stay unread.
    pub fn hold(&mut self, key: i16, now: Instant) -> Option<Instant> {
        let key = ApiKey::try_from(key).ok()?;
        let direction = match key {
            ApiKey::Produce => Direction::Produce,
            ApiKey::Fetch | ApiKey::ShareFetch => Direction::Consume,
            _ => return None,
        };
        let longest = self.scope.world.rules.limits.max_throttle_wait;
        self.memory.hold.until(key, self.memory.usage.paused_until(direction, now), longest, now)
    }

    /// To be called when every byte that the client has sent has been handed over.
    pub fn ran_empty(&mut self, now: Instant) {
        self.memory.hold.ran_empty(now);
    }

    /// Whether any reply is still owed to the client.
    pub fn owes_replies(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Whether the broker still owes a response.
    pub fn awaits_broker(&self) -> bool {
        self.queue.awaits_broker() || self.memory.login.awaits_broker()
    }

    /// The bytes held for the client, besides slices of the frames that were handed over.
    pub fn held(&self) -> usize {
        self.queue.held() + self.memory.held()
    }

    /// The next reply, if its turn and its time have come.
    pub fn next_reply(&mut self, now: Instant) -> Option<Frame> {
        self.queue.pop(now)
    }

    /// When the next reply, which is ready but delayed, may go.
    pub fn reply_due(&self) -> Option<Instant> {
        self.queue.due()
    }

    pub fn take_events(&mut self, take: impl FnMut(Event)) {
        self.events.drain(..).for_each(take);
        // One large request must not leave its room with an idle connection.
        self.events.shrink_to(32);
    }

    /// `found` is nothing unless this frame was told to wait.
    pub fn request(&mut self, frame: &Bytes, found: Option<&Found>, now: Instant) -> Step {
        if self.memory.login.take_bare_request(frame) {
            return Step::Forward { frame: Frame::raw(frame), at: None };
        }
        self.try_request(frame, found, now).unwrap_or_else(Step::close)
    }

    /// Never gives [`Step::Forward`]: the reply comes from [`Self::next_reply`].
    pub fn response(&mut self, frame: &Bytes, found: Option<&Found>, now: Instant) -> Step {
        let step = if self.memory.login.take_bare_response(frame, &mut self.events) {
            self.queue.push(Slot::ready(Frame::raw(frame), None));
            Ok(Step::Done)
        } else {
            self.try_response(frame, found, now)
        };
        if let Some(user) = self.memory.login.take_user() {
            self.scope = Arc::new(self.scope.with_user(user));
        }
        step.unwrap_or_else(Step::close)
    }

    /// May give an event.
    pub fn broker_closed(&mut self) {
        self.memory.login.broker_closed(&mut self.events);
    }

    fn try_request(
        &mut self,
        frame: &Bytes,
        found: Option<&Found>,
        now: Instant,
    ) -> Result<Step, Close> {
        let head = RequestHead::parse(frame).map_err(Close::BadRequest)?;
        let RequestHead { key, version, .. } = head;
        let api = Api::find(key).ok_or(Close::NotOffered { key, version })?;
        self.memory.login.admit(api)?;
        self.memory.usage.set_client_id(head.client_id);
        if found.is_none() {
            self.memory.hold.take(frame.len(), now);
        }

        let scopes = [&self.scope; 2];
        let cx = Context::new(api, version, scopes, &mut self.memory, &mut self.events, found, now);
        Ok(match rewrite::request(frame, head, cx)? {
            Outcome::Wait(lookup) => Step::Wait(lookup),
            Outcome::Answer(frame, at) => {
                self.queue.push(Slot::ready(frame, at));
                Step::Done
            }
            Outcome::Forward(frame, at, sent) => {
                sent.into_iter().for_each(|sent| self.queue.push(Slot::Sent(sent)));
                Step::Forward { frame, at }
            }
            Outcome::Close(last, at, reason) => Step::Close { last, at, reason },
        })
    }

    fn try_response(
        &mut self,
        frame: &Bytes,
        found: Option<&Found>,
        now: Instant,
    ) -> Result<Step, Close> {
        let id = kafka::correlation_id(frame).map_err(Close::BadResponse)?;
        let sent = self.queue.first_sent().filter(|sent| sent.correlation_id == id);
        let sent = sent.ok_or(Close::StrayResponse(id))?;

        let (api, scopes) = (sent.api, [&sent.scope, &self.scope]);
        let took = now.duration_since(sent.at);
        let (memory, events) = (&mut self.memory, &mut self.events);
        let cx = Context::new(api, sent.version, scopes, memory, events, found, now);
        match sent.finish(frame, cx).map_err(Close::BadResponse)? {
            Err(lookup) => Ok(Step::Wait(lookup)),
            Ok((frame, at)) => {
                self.queue.fill(frame, at);
                self.events.push(Event::Replied { api, took });
                Ok(Step::Done)
            }
        }
    }
}
