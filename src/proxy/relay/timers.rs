//! Every time at which a connection has to act, on one alarm.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

use tokio::time::{Sleep, sleep_until};

use crate::config::security::Caps;
use crate::net::Link;

#[derive(Clone, Copy)]
pub(super) enum Timer {
    /// The connection is closing, and is cut off then.
    Close,
    /// The client must have logged in.
    Login,
    /// The bridge must log in to the broker again.
    RenewLogin,
    /// A quota keeps the next request unread until then.
    Pause,
    /// A quota keeps a request that has been read from the broker until then.
    DelayedRequest,
    DelayedReply,
    /// The peer must have sent the rest of its frame.
    ClientFrame,
    BrokerFrame,
    /// Whoever holds memory is checked for progress.
    Stall,
}

pub(super) struct Timers {
    times: [Option<Instant>; Timer::Stall as usize + 1],
    alarm: Pin<Box<Sleep>>,
    /// When the alarm is set for, until it has rung.
    set_for: Option<Instant>,
}

impl Timers {
    pub fn after_dial(now: Instant, caps: &Caps, link: &Link) -> Self {
        let alarm = Box::pin(sleep_until(now.into()));
        let mut timers = Self { times: Default::default(), alarm, set_for: None };
        timers.set(Timer::Login, Some(now + caps.handshake_timeout));
        timers.set(Timer::RenewLogin, link.login.as_ref().and_then(|login| login.renew_at()));
        timers
    }

    pub fn get(&self, timer: Timer) -> Option<Instant> {
        self.times[timer as usize]
    }

    pub fn set(&mut self, timer: Timer, at: Option<Instant>) {
        self.times[timer as usize] = at;
    }

    pub fn is_due(&self, timer: Timer, now: Instant) -> bool {
        self.get(timer).is_some_and(|at| at <= now)
    }

    /// Ready at the next time or earlier. Deadlines recede with each frame, and it is cheaper to be
    /// woken early now and then than to move the alarm each time.
    pub fn poll(&mut self, cx: &mut Context, now: Instant) -> Poll<()> {
        // What is due already waits for something else, which will wake the task.
        let Some(at) = self.times.into_iter().flatten().filter(|at| *at > now).min() else {
            return Poll::Pending;
        };
        if self.set_for.is_none_or(|set_for| at < set_for || set_for <= now) {
            self.set_for = Some(at);
            self.alarm.as_mut().reset(at.into());
        }
        self.alarm.as_mut().poll(cx).map(|()| self.set_for = None)
    }
}
