//! What a rewrite can see and ask for while it works on one frame.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::ApiKey;

use super::fetch_session::FetchSession;
use super::subscriptions::Subscriptions;
use super::twins::pending::{Asked, Commits};
use crate::failover::{GroupKey, ResetAnswers};
use crate::kafka::{Api, Patch};
use crate::policy::{Limits, Refusal};
use crate::producer::{FirstBatchGuard, PartitionKey, SentBatch};
use crate::repoint::Memberships;
use crate::routing::ConnectionId;
use crate::session::event::Event;
use crate::session::login::Login;
use crate::session::lookup::{Altered, Lookup, LookupResult};
use crate::session::used_topics::UsedTopics;
use crate::throttle::{Direction, Payer, Throttle};
use crate::topics::{Directory, Topic};
use crate::unified::SideReader;
use crate::view::RangeView;

/// One request may hold thousands of refused parts; the first few tell the story.
const MAX_REPORTED_REFUSALS: u8 = 64;
const MAX_SUBJECT_CHARS: usize = 256;

/// A client's library, in its own words.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Software {
    pub name: String,
    pub version: String,
}

/// What a connection remembers between requests.
pub(in crate::session) struct SessionState {
    /// As the client last gave it.
    pub client_id: String,
    pub software: Option<Software>,
    /// Whether brokers are shown by their names under `[listen.sni]`.
    pub came_by_name: bool,
    pub connection: ConnectionId,
    pub used: UsedTopics,
    pub login: Login,
    pub throttle: Throttle,
    pub(super) subscriptions: Subscriptions,
    pub(super) memberships: Memberships,
    pub(super) guard: FirstBatchGuard,
    pub(super) side: Box<SideReader>,
    pub(super) reset_answers: ResetAnswers,
    pub(super) fetch_session: Option<Box<FetchSession>>,
    pub has_produced: bool,
    /// Whether the last JoinGroup was for another protocol than the consumer's, such as Connect's.
    pub(super) joined_other_protocol: bool,
}

impl SessionState {
    pub fn new(connection: ConnectionId, view: &RangeView) -> Self {
        Self {
            client_id: String::new(),
            software: None,
            came_by_name: false,
            connection,
            used: UsedTopics::default(),
            login: Login::new(view.cluster().passthrough),
            subscriptions: Subscriptions::default(),
            throttle: Throttle::new(connection),
            memberships: Memberships::new(view.routing.holds.clone()),
            guard: FirstBatchGuard::new(view.routing.producers.clone()),
            side: Box::default(),
            reset_answers: ResetAnswers::default(),
            fetch_session: None,
            has_produced: false,
            joined_other_protocol: false,
        }
    }

    pub fn introduce(&mut self, software: Software) {
        self.throttle.introduce(&software.name, &software.version);
        // A client that has to ask again in an older version gives no name the second time.
        if !software.name.is_empty() {
            self.software = Some(software);
        }
    }

    pub fn payer<'a>(&'a self, view: &'a RangeView) -> Payer<'a> {
        Payer { quotas: &view.routing.quotas, identity: &view.identity, client_id: &self.client_id }
    }

    pub fn held(&self) -> usize {
        self.client_id.capacity()
            + self.used.memory()
            + self.subscriptions.held()
            + self.guard.held()
            + self.side.held()
            + self.reset_answers.held()
            + self.fetch_session.as_ref().map_or(0, |own| own.held())
    }

    /// Whether the next request has to wait for the broker's answer to the last.
    pub fn awaits_broker(&self) -> bool {
        self.login.awaits_broker() || self.guard.awaits_broker()
    }
}

/// What a response's rewrite needs to know of its request.
#[derive(Clone, Default)]
pub(super) struct RequestState {
    pub correlation_id: i32,
    pub upstream_version: i16,
    pub auto_create: bool,
    pub validate_only: bool,
    pub transactional: bool,
    pub consumer_protocol: bool,
    pub batches: Vec<SentBatch>,
    /// The group of an OffsetCommit, or of an OffsetFetch that names only one.
    pub group: Option<GroupKey>,
    /// The group's start, for each partition whose latest offset a pending reset asks for. For
    /// DeleteRecords, the log's new start where that lies in an old segment.
    pub starts: Vec<(PartitionKey, i64)>,
    pub altered: Vec<Altered>,
    /// The totals that were granted.
    pub partitions: Vec<(crate::topics::ClusterTopic, i32)>,
    /// Whether the request needs a lease, and if so that of continuous names.
    pub lease: Option<bool>,
    /// Which twin the first or only half of a Produce holds.
    pub first_twin: usize,
    pub commits: Option<Box<Commits>>,
    pub groups: Vec<Asked>,
    /// What the transactional ids of a listing must match.
    pub pattern: Option<Box<regex::bytes::Regex>>,
}

impl RequestState {
    pub fn held(&self) -> usize {
        let asked = |(id, twins): &Asked| id.len() + twins.as_deref().map_or(0, size_of_val);
        self.commits.as_ref().map_or(0, |commits| commits.held())
            + self.groups.iter().map(asked).sum::<usize>()
            + size_of_val(&self.batches[..])
            + size_of_val(&self.starts[..])
            + size_of_val(&self.partitions[..])
            + self.altered.len() * 1024
            + self.pattern.as_ref().map_or(0, |_| super::subscriptions::MAX_REGEX_BYTES)
    }
}

pub(in crate::session) struct Context<'a> {
    pub(super) api: &'static Api,
    pub(super) version: i16,
    pub(super) now: Instant,
    /// As it was when the request came in.
    pub(super) view: &'a Arc<RangeView>,
    /// For what only grows more exact: ports, topic ids and rights.
    pub(super) latest: &'a RangeView,
    pub(super) state: &'a mut SessionState,
    pub(super) events: &'a mut Vec<Event>,
    pub(super) request: RequestState,
    pub(super) patches: Vec<Patch>,
    /// What a local answer shares of a side read.
    pub(super) side_records: Vec<bytes::Bytes>,
    /// Delays the frame.
    pub(super) not_before: Option<Instant>,
    pub(super) found: Option<&'a LookupResult>,
    lookup: Option<Box<Lookup>>,
    first_event: usize,
    refusals: u8,
}

impl<'a> Context<'a> {
    pub fn new(
        api: &'static Api,
        version: i16,
        [view, latest]: [&'a Arc<RangeView>; 2],
        state: &'a mut SessionState,
        events: &'a mut Vec<Event>,
        found: Option<&'a LookupResult>,
        now: Instant,
    ) -> Self {
        Self {
            request: RequestState { upstream_version: version, ..RequestState::default() },
            first_event: events.len(),
            patches: Vec::new(),
            side_records: Vec::new(),
            not_before: None,
            lookup: None,
            refusals: 0,
            api,
            version,
            now,
            view,
            latest,
            state,
            events,
            found,
        }
    }

    pub(super) fn directory(&self) -> &'a Directory {
        &self.view.cluster().directory
    }

    pub(super) fn limits(&self, topic: &Topic) -> &'a Limits {
        self.view.routing.rules.limits_of(&topic.namespace)
    }

    /// Has the frame wait for a look-up, unless it has had one. The rewrite then runs again from
    /// the start, so until then it must change nothing that outlives it.
    pub(super) fn want(&mut self, add: impl FnOnce(&mut Lookup)) {
        add(self.lookup.get_or_insert_default());
    }

    /// Holds the frame back while the name may still lead elsewhere on another connection, so that
    /// a producer has the old log's answers before it writes to the new one.
    pub(super) fn await_barrier(&mut self, topic: &Topic) {
        if self.latest.is_unsettled(topic) {
            self.want(|lookup| lookup.barrier = true);
        }
    }

    /// For the APIs that deal in offsets, has the frame wait while those are in doubt.
    pub(super) fn check_served(&mut self, topic: &Topic) -> Result<(), Refusal> {
        let error = match self.api.key {
            ApiKey::Produce | ApiKey::Fetch | ApiKey::ListOffsets | ApiKey::DeleteRecords => {
                E::NotLeaderOrFollower
            }
            ApiKey::OffsetCommit | ApiKey::TxnOffsetCommit => E::CoordinatorLoadInProgress,
            ApiKey::OffsetFetch => E::UnstableOffsetCommit,
            _ => return Ok(()),
        };
        if self.view.serves(self.view.cluster, topic, self.now) {
            self.request.lease = self.request.lease.max(Some(topic.is_continuous()));
            return Ok(());
        }
        self.want(|lookup| lookup.unserved.push(topic.client.clone()));
        Err(Refusal::Moving(error))
    }

    /// A frame gets one look-up, but never passes a barrier that has begun meanwhile.
    pub(super) fn is_waiting(&self) -> bool {
        self.lookup.as_ref().is_some_and(|lookup| lookup.barrier || self.found.is_none())
    }

    pub(super) fn take_lookup(&mut self) -> Option<Box<Lookup>> {
        let lookup = self.is_waiting().then(|| self.lookup.take())??;
        // These are made once for a topic, and the next run makes the others again.
        let mut made = self.events.split_off(self.first_event);
        made.retain(|event| matches!(event, Event::Hint(_)));
        self.events.append(&mut made);
        Some(lookup)
    }

    /// Counts and logs a refusal, and hands it back.
    pub(super) fn refuse(&mut self, subject: &str, refusal: Refusal) -> Refusal {
        if self.refusals < MAX_REPORTED_REFUSALS {
            self.refusals += 1;
            let subject = subject.chars().take(MAX_SUBJECT_CHARS).collect();
            let (api, refusal) = (self.api.name, refusal.clone());
            self.events.push(Event::Refused { api, subject, refusal });
        }
        refusal
    }

    pub(super) fn audit(&mut self, topic: &Arc<Topic>, error_code: i16) {
        if !self.request.validate_only {
            let altered =
                self.request.altered.iter().find(|own| own.topic.cluster == topic.cluster);
            let counted = self.request.partitions.iter().find(|(name, _)| *name == topic.cluster);
            let counted =
                counted.map(|(_, count)| format!("partitions: {} -> {count}", topic.partitions));
            let changes = altered.map(Altered::describe).or(counted).unwrap_or_default();
            self.events.push(Event::Admin {
                api: self.api.name,
                topic: topic.clone(),
                changes,
                error_code,
            });
        }
    }

    /// If `holds` is true, the use delays re-pointing the name.
    pub(super) fn note_use(&mut self, topic: &Arc<Topic>, holds: bool) {
        if !holds || self.state.used.holds(topic) || self.require_unsealed(topic) {
            let holder = holds.then_some(&*self.state.client_id);
            self.state.used.note(topic, holder, self.view, self.events);
        }
    }

    /// A transaction or a share group cannot follow a continuous move either.
    pub(super) fn note_strict_use(&mut self, topic: &Arc<Topic>) {
        if !self.state.used.holds_strictly(topic) && self.require_unsealed(topic) {
            self.note_use(topic, true);
            self.state.used.hold_strictly(topic, &self.state.client_id, self.view);
        }
    }

    /// False if the name is about to be re-pointed. The frame then waits.
    pub(super) fn require_unsealed(&mut self, topic: &Topic) -> bool {
        let is_sealed = self.latest.routing.unsettled.sealed.covers(topic.short());
        if is_sealed {
            self.want(|lookup| lookup.barrier = true);
        }
        !is_sealed
    }

    pub(super) fn count(
        &mut self,
        cluster: usize,
        topic: Arc<Topic>,
        direction: Direction,
        [bytes, records]: [u64; 2],
    ) {
        if bytes > 0 {
            self.events.push(Event::Traffic { cluster, topic, direction, bytes, records });
        }
    }

    /// Charges the quotas with what was counted for this frame.
    pub(super) fn charge(&mut self, direction: Direction) {
        if self.is_waiting() {
            return;
        }
        let traffic = self.events[self.first_event..].iter().filter_map(|event| match event {
            Event::Traffic { topic, bytes, .. } => Some((&*topic.namespace, *bytes)),
            _ => None,
        });
        let (quotas, identity) = (&*self.latest.routing.quotas, &self.latest.identity);
        let payer = Payer { quotas, identity, client_id: &self.state.client_id };
        let wait = self.state.throttle.charge(payer, direction, traffic, self.now);
        if !wait.next.is_zero() {
            self.events.push(Event::Throttled { direction, time: wait.next });
            let at = Some(self.now + wait.these).filter(|at| *at > self.now);
            self.not_before = self.not_before.max(at);
        }
    }

    pub(super) fn paused_until(&self, direction: Direction) -> Option<Instant> {
        self.state.throttle.paused_until(direction, self.now)
    }

    /// Raises a response's throttle time to what is left of the connection's pause.
    pub(super) fn throttle(&self, direction: Direction, throttle_time_ms: &mut i32) {
        if let Some(until) = self.paused_until(direction) {
            let left = until.duration_since(self.not_before.unwrap_or(self.now)).as_millis();
            *throttle_time_ms = (*throttle_time_ms).max(left.try_into().unwrap_or(i32::MAX));
        }
    }

    /// Delays an empty answer to a fetch as a broker would, or the client would spin.
    pub(super) fn long_poll(&mut self, max_wait_ms: i32) {
        self.not_before =
            Some(self.now + Duration::from_millis(max_wait_ms.clamp(0, 10_000) as u64));
    }
}
