//! Keeps each group's offsets the same on both clusters, and its members off the standby.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::{sleep, timeout};

use super::groups::{IN_USE_FOR, Store, UnifiedGroup, Upkeep, lock};
use super::offsets;
use crate::clock;
use crate::control::shared::Control;

const CHECK_EVERY: Duration = Duration::from_millis(250);
const LONGEST_REST: Duration = Duration::from_secs(4);
/// Far below any useful `offsets.retention.minutes`.
const RENEW_EVERY: Duration = Duration::from_secs(600);

pub(in crate::control) async fn run(control: Arc<Control>) {
    loop {
        sleep(CHECK_EVERY).await;
        let groups = control.unified_groups.sweep(clock::instant());
        if control.is_answering(0) && control.is_answering(1) {
            let each = Vec::from_iter(groups.iter().map(|group| keep_up(group, &control)));
            futures_util::stream::iter(each).buffer_unordered(4).count().await;
        }
    }
}

async fn keep_up(group: &UnifiedGroup, control: &Control) {
    let (mut upkeep, now, activation) =
        (*lock(&group.upkeep), clock::instant(), control.routing().activation);
    if now < upkeep.rests_until {
        return;
    }
    let mut is_done = true;
    // A coordinator that the members have left behind keeps them for their session timeout. Until
    // then it refuses the bridge's commits, and a switch back would wait for them.
    if upkeep.cleared != Some(activation.number) && now < upkeep.used + IN_USE_FOR {
        let standby = Store::own(1 - activation.cluster);
        let clearing = async {
            group
                .coordinator(standby, |index| control.side_client(index))
                .await?
                .remove_members()
                .await
        };
        is_done = timeout(LONGEST_REST, clearing).await.is_ok_and(|cleared| cleared.is_ok());
        upkeep.cleared = is_done.then_some(activation.number);
        group.forget_coordinator(standby);
        group.note_difference();
    }
    let renew = now >= upkeep.renewed + RENEW_EVERY;
    if group.differs.swap(false, Relaxed) || renew {
        upkeep.renewed = if renew { now } else { upkeep.renewed };
        if offsets::even_out(control, group, renew).await.is_err() {
            group.note_difference();
            is_done = false;
        }
    }
    let rest = (2 * upkeep.rest).clamp(CHECK_EVERY, LONGEST_REST) * u32::from(!is_done);
    let own = &mut *lock(&group.upkeep);
    *own = Upkeep { used: own.used, rests_until: now + rest, rest, ..upkeep };
}
