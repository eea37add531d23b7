//! Log lines and audit events about clients, at a rate that no client can turn into a flood.

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use tracing::{debug, info, warn};

use super::close_reason::CloseReason;
use crate::policy::{Identity, Refusal};

const WINDOW: Duration = Duration::from_secs(10);
/// For each reason, in one window.
const LINES: u32 = 100;
const RECENT: usize = 100;
/// No valid name is longer.
const MAX_TEXT: usize = 255;

/// Who a line is about.
#[derive(Clone, Copy)]
pub(super) struct ClientInfo<'a> {
    pub peer: SocketAddr,
    pub range: &'static str,
    pub identity: &'a Identity,
    pub client_id: &'a str,
}

/// A refusal and its repeats. `client_id` and `subject` are the client's own text.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct RecentRefusal {
    /// The last time, in seconds since 1970.
    pub at: u64,
    pub count: u64,
    pub range: String,
    pub peer: String,
    pub identity: String,
    pub client_id: String,
    pub api: String,
    pub subject: String,
    pub reason: String,
    pub message: String,
}

#[derive(Default)]
pub(super) struct RateLimitedLog {
    windows: Mutex<HashMap<&'static str, Window>>,
    /// The latest first, each with the time of its last line.
    recent: Mutex<VecDeque<(RecentRefusal, Instant)>>,
}

struct Window {
    start: Instant,
    lines: u32,
    left_out: u64,
}

impl RateLimitedLog {
    pub fn recent_refusals(&self) -> Vec<RecentRefusal> {
        lock(&self.recent).iter().map(|(refusal, _)| refusal.clone()).collect()
    }

    /// A repeat gets a line once in a window, with the count so far.
    pub fn refused(
        &self,
        who: ClientInfo,
        api: &'static str,
        subject: &str,
        refusal: &Refusal,
        now: Instant,
    ) {
        let ClientInfo { peer, range, .. } = who;
        let (identity, reason) = (who.identity.to_string(), refusal.reason());
        let (client_id, subject) = (clip(who.client_id), clip(subject));
        let (count, is_due) = self.remember(who, [api, subject, reason], refusal, now);
        if is_due && self.has_room(reason, now) {
            warn!(%peer, %range, identity, client_id, api, subject, count, "refused: {refusal}");
            info!(target: "audit", event = "refusal", identity, %peer, %range, client_id, api, subject, reason, count, detail = %refusal);
        }
    }

    /// Gives the number of such refusals so far, and whether this one is due a line.
    fn remember(
        &self,
        who: ClientInfo,
        [api, subject, reason]: [&str; 3],
        message: impl ToString,
        now: Instant,
    ) -> (u64, bool) {
        let (identity, mut recent) = (who.identity.to_string(), lock(&self.recent));
        let is_same = |(old, _): &(RecentRefusal, _)| {
            (&*old.subject, &*old.reason, &*old.api, &*old.identity)
                == (subject, reason, api, &identity)
                && (&*old.client_id, &*old.range) == (clip(who.client_id), who.range)
                && old.peer.parse().is_ok_and(|old: SocketAddr| old.ip() == who.peer.ip())
        };
        let old = recent.iter().position(is_same).and_then(|index| recent.remove(index));
        let count = old.as_ref().map_or(1, |(old, _)| old.count + 1);
        let logged = old.map(|(_, logged)| logged).filter(|logged| now < *logged + WINDOW);
        let entry = RecentRefusal {
            at: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs()),
            count,
            range: who.range.into(),
            peer: who.peer.to_string(),
            identity,
            client_id: clip(who.client_id).into(),
            api: api.into(),
            subject: subject.into(),
            reason: reason.into(),
            message: message.to_string(),
        };
        recent.truncate(RECENT - 1);
        recent.push_front((entry, logged.unwrap_or(now)));
        (count, logged.is_none())
    }

    pub fn closed(&self, who: ClientInfo, cause: &CloseReason) {
        let holder = cause.refused_by_acceptor().and_then(|error| error.holder());
        let holder = holder.map(|name| Identity(vec![name.into()]));
        let who = ClientInfo { identity: holder.as_ref().unwrap_or(who.identity), ..who };
        let ClientInfo { peer, range, .. } = who;
        let (identity, client_id, reason) =
            (who.identity.to_string(), clip(who.client_id), cause.label());
        if cause.is_refusal() || cause.refused_by_acceptor().is_some() {
            let about = ["connection", &peer.ip().to_string(), reason];
            if self.remember(who, about, cause, Instant::now()).0 > 1 && cause.is_for_good() {
                return;
            }
        }
        if cause.is_routine() {
            debug!(%peer, %range, identity, client_id, reason, "connection closed: {cause}");
        } else if self.has_room(reason, Instant::now()) {
            warn!(%peer, %range, identity, client_id, reason, "connection closed: {cause}");
            if cause.is_refusal() {
                info!(target: "audit", event = "refusal", identity, %peer, %range, reason, detail = %cause);
            }
        }
    }

    pub fn topic_changed(
        &self,
        who: ClientInfo,
        api: &'static str,
        [cluster, topic, changes]: [&str; 3],
        error_code: i16,
    ) {
        let ClientInfo { peer, range, .. } = who;
        let (identity, client_id) = (who.identity.to_string(), clip(who.client_id));
        info!(target: "audit", event = "topic_admin", identity, %peer, %range, client_id, api, cluster, topic, changes = &changes[..changes.floor_char_boundary(2000)], error_code, "a client asked to change a topic");
    }

    pub fn logged_in(&self, who: ClientInfo, identity: &str, mechanism: &'static str) {
        let (ClientInfo { peer, range, .. }, identity) = (who, clip(identity));
        info!(target: "audit", event = "login", identity, %peer, %range, method = "sasl", mechanism);
    }

    /// `user` is the name that the client claimed.
    pub fn login_refused(&self, who: ClientInfo, user: &str, cause: &str, now: Instant) {
        let (ClientInfo { peer, range, .. }, user, client_id) =
            (who, clip(user), clip(who.client_id));
        self.remember(who, ["SaslAuthenticate", user, "sasl"], cause, now);
        if self.has_room("sasl", now) {
            warn!(%peer, %range, user, client_id, "login refused: {cause}");
            let identity = if user.is_empty() { "anonymous" } else { user };
            info!(target: "audit", event = "refusal", identity, %peer, %range, reason = "sasl", detail = cause);
        }
    }

    /// Says how many lines were left out of each window that has ended.
    pub fn maintain(&self, now: Instant) {
        for (reason, Window { left_out, .. }) in
            lock(&self.windows).extract_if(|_, window| now >= window.start + WINDOW)
        {
            if left_out > 0 {
                warn!(
                    reason,
                    left_out, "too many lines with one reason; the metrics count them all"
                );
                info!(target: "audit", event = "left_out", reason, count = left_out);
            }
        }
    }

    /// Whether one more line may be written for this reason.
    pub fn has_room(&self, reason: &'static str, now: Instant) -> bool {
        let mut windows = lock(&self.windows);
        let window = windows.entry(reason).or_insert(Window { start: now, lines: 0, left_out: 0 });
        let has_room = window.lines < LINES;
        window.lines += u32::from(has_room);
        window.left_out += u64::from(!has_room);
        has_room
    }
}

fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT)]
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_counted_and_the_list_is_bounded() {
        let (log, now, identity) = (RateLimitedLog::default(), Instant::now(), Identity::default());
        let who = ClientInfo {
            peer: ([127, 0, 0, 1], 1).into(),
            range: "producer",
            identity: &identity,
            client_id: "app",
        };
        let subjects = (0..2 * RECENT).map(|n| n.to_string()).chain(vec!["é".repeat(300); 3]);
        subjects.for_each(|subject| {
            log.refused(who, "Produce", &subject, &Refusal::InternalTopic, now)
        });
        let recent = log.recent_refusals();
        assert_eq!((recent.len(), recent[0].count, recent[0].subject.len()), (RECENT, 3, 254));

        assert!(!log.has_room("internal_topic", now) && log.has_room("access", now));
        log.maintain(now + WINDOW);
        assert!(log.has_room("internal_topic", now + WINDOW));
    }
}
