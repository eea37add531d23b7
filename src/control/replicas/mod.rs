//! Keeps this replica and the state topics in step, and watches for changes to be confirmed.

mod log;
mod topic;

use std::sync::Arc;
use std::time::Duration;

pub(super) use log::OnLostBroker;
pub(crate) use log::check_state_topic;
pub(super) use topic::StateTopic;

use super::shared::Control;

const CHECK_EVERY: Duration = Duration::from_millis(10);

/// Connections do not say when they close or take a snapshot, so this looks while that matters.
pub(super) async fn run(control: Arc<Control>) {
    loop {
        control.until(|state| state.barrier.is_waiting()).await;
        tokio::time::sleep(CHECK_EVERY).await;
        control.update(|_| {});
    }
}
