//! Tells the other replicas of partitions that are about to be created, so that the limits hold across all.

use std::time::Duration;

use tokio::time::timeout;

use crate::clock;
use crate::control::shared::Control;
use crate::topics::ClusterTopic;

/// Leaves a look-up the time for its sync.
const PATIENCE: Duration = Duration::from_secs(6);

/// Once every replica has confirmed, this one has also heard of whatever they claimed before.
pub(in crate::control) async fn claim(control: &Control, wanted: &[(ClusterTopic, i32)]) -> bool {
    let is_needed = !wanted.is_empty() && control.config().rules.limits_partitions();
    if !is_needed || control.state().peers.live(clock::instant()) == 0 {
        return true;
    }
    let ticket = control.update(|state| {
        state.peers.claim(wanted, clock::instant());
        state.barrier.announce(&mut state.peers, clock::instant())
    });
    let confirmed =
        control.until(|state| state.barrier.is_confirmed(ticket, &state.peers, clock::instant()));
    timeout(PATIENCE, confirmed).await.is_ok()
}
