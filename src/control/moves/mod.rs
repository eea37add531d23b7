//! Carries out continuous moves on one cluster: the cut, and the clean-up of old segments.

mod cut;
mod sweep;

use std::time::Duration;

pub(super) use cut::run as run_cuts;
use kafka_protocol::ResponseError as E;
pub(super) use sweep::run as run_sweeps;
use tokio::time::timeout;

use super::shared::Control;
use crate::client::BrokerError;
use crate::client::partitions::Layout;
use crate::clock;
use crate::session::Deletion;
use crate::topics::ClientTopic;

/// Over a lease, which a cut may wait out, and under the time that a connection waits for a look-up.
const FOR_A_CUT: Duration = Duration::from_secs(8);
/// A lease comes back within a probe, or the state topic is down and other names should go on.
const FOR_A_LEASE: Duration = Duration::from_secs(1);

/// Waits a while for the names to be served.
pub(super) async fn await_service(control: &Control, cluster: usize, names: &[ClientTopic]) {
    let are_served = |state: &super::state::ControlState| {
        let directory = &state.routing.clusters[cluster].directory;
        let mut topics =
            names.iter().filter_map(|name| directory.by_client_name(name).ok().flatten());
        topics.all(|topic| state.routing.serves(cluster, &topic, clock::instant()))
    };
    let has_lease =
        control.routing().leases.has_held(cluster, true, clock::instant(), clock::instant());
    let _refused_otherwise =
        timeout(if has_lease { FOR_A_CUT } else { FOR_A_LEASE }, control.until(are_served)).await;
}

/// Deletes the records of old segments before these real offsets.
pub(super) async fn delete_records(
    control: &Control,
    cluster: usize,
    all: &[Deletion],
) -> Option<()> {
    let logs = all.iter().flat_map(|one| {
        one.current.iter().chain(&one.old).map(|(topic, _)| (topic.clone(), one.partition))
    });
    let layout =
        Layout::of_partitions(&control.side_client(cluster), &Vec::from_iter(logs)).await.ok()?;
    for Deletion { partition, current, old } in all {
        if let Some((topic, offset)) = current {
            match layout.log(topic, *partition).ok()?.delete_before(*offset).await {
                // The client hears the same from the broker.
                Err(error) if BrokerError::code(&error) == Some(E::OffsetOutOfRange) => continue,
                outcome => outcome.ok()?,
            }
        }
        for (topic, offset) in old {
            if layout.partitions(topic).ok()? > 0 {
                layout.log(topic, *partition).ok()?.delete_before(*offset).await.ok()?;
            }
        }
    }
    Some(())
}
