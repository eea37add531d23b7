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
/// Kafka's default. By then a coordinator has removed old members itself.
const SESSION_TIMEOUT: Duration = Duration::from_secs(45);
/// Far below any useful `offsets.retention.minutes`.
const RENEW_EVERY: Duration = Duration::from_secs(600);

pub(in crate::control) async fn run(control: Arc<Control>) {
    loop {
        sleep(CHECK_EVERY).await;
        let groups = control.unified_groups.sweep(clock::instant());
        let each = Vec::from_iter(groups.iter().map(|group| keep_up(group, &control)));
        futures_util::stream::iter(each).buffer_unordered(4).count().await;
    }
}

async fn keep_up(group: &UnifiedGroup, control: &Control) {
    let (mut upkeep, now, activation) =
        (*lock(&group.upkeep), clock::instant(), control.routing().activation);
    match upkeep.switch.filter(|(number, _)| *number == activation.number) {
        None => {
            // A round can wait on a frozen cluster while the groups leave it and return to it.
            upkeep.has_old_members[activation.cluster] |=
                upkeep.switch.is_some_and(|(seen, _)| activation.number.abs_diff(seen) > 1);
            upkeep.switch = Some((activation.number, now));
            upkeep.has_old_members[1 - activation.cluster] = true;
        }
        Some(_) if now < upkeep.rests_until => return,
        Some((_, at)) => upkeep.has_old_members[activation.cluster] &= now < at + SESSION_TIMEOUT,
    }
    let mut is_done = true;
    // A coordinator that the members have left behind keeps them for their session timeout. Until
    // then it refuses the bridge's commits. After a switch back, a classic group would wait for them,
    // and a KIP-848 member would be taken for its old self, with other partitions. So a cluster that
    // is active again before it was cleared is cleared then, although live members must join again.
    for (cluster, has_old_members) in upkeep.has_old_members.iter_mut().enumerate() {
        if *has_old_members && control.is_answering(cluster) && now < upkeep.used + IN_USE_FOR {
            *has_old_members = !remove_members(group, control, Store::own(cluster)).await;
            is_done &= !*has_old_members;
        }
    }
    let renew = now >= upkeep.renewed + RENEW_EVERY;
    let do_both_answer = control.is_answering(0) && control.is_answering(1);
    if do_both_answer && (renew || !upkeep.has_copy_groups) && now < upkeep.used + IN_USE_FOR {
        upkeep.has_copy_groups = offsets::create_copy_groups(control, group).await.is_ok();
        is_done &= upkeep.has_copy_groups;
    }
    if do_both_answer && (group.differs.swap(false, Relaxed) || renew) {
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

/// True once it is done.
async fn remove_members(group: &UnifiedGroup, control: &Control, store: Store) -> bool {
    let removing = async {
        group.coordinator(store, |index| control.side_client(index)).await?.remove_members().await
    };
    let outcome = timeout(LONGEST_REST, removing).await;
    group.forget_coordinator(store);
    group.note_difference();
    outcome.is_ok_and(|removed| removed.is_ok())
}
