//! What a session reports, for metrics, logs and the audit trail.

use std::sync::Arc;
use std::time::Duration;

use super::lookup::Hint;
use crate::kafka::Api;
use crate::policy::Refusal;
use crate::throttle::Direction;
use crate::topics::Topic;

pub(crate) enum Event {
    /// Records that went to or came from a cluster.
    Traffic {
        cluster: usize,
        topic: Arc<Topic>,
        direction: Direction,
        bytes: u64,
        records: u64,
    },

    /// `subject` is the client's own text: a topic, a group or a transactional id.
    Refused {
        api: &'static str,
        subject: String,
        refusal: Refusal,
    },
    Throttled {
        direction: Direction,
        time: Duration,
    },
    /// A broker answered, `took` after the request came in.
    Replied {
        api: &'static Api,
        took: Duration,
    },
    /// The cluster answered a change to a topic with `error_code`.
    Admin {
        api: &'static str,
        topic: Arc<Topic>,
        /// From what to what, as far as that is known.
        changes: String,
        error_code: i16,
    },
    /// The broker accepted or refused a passed-through login. `user` is the client's own text.
    Login {
        user: String,
        accepted: bool,
    },
    Hint(Hint),
}
