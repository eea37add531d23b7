//! Finds the offsets that placeholders stand for, and keeps them for the client's reset.

use std::collections::BTreeMap;

use crate::control::shared::Control;
use crate::control::side::offsets::at_times;
use crate::control::starts;
use crate::failover::GroupKey;
use crate::session::TwinKey;
use crate::unified::Placeholder;

/// Gives those that it has found.
pub(in crate::control) async fn resolve(
    control: &Control,
    (client, connection): (u64, u64),
    asked: &[(TwinKey, Placeholder)],
) -> Vec<TwinKey> {
    let activation = control.routing().activation;
    let time_of = |(key, placeholder): &(TwinKey, Placeholder)| {
        placeholder.time_to_find(key.1.cluster, activation)
    };
    let ends =
        at_times(control, &Vec::from_iter(asked.iter().map(|(key, _)| (key.clone(), -1))), 1).await;
    let times = Vec::from_iter(asked.iter().filter_map(|one| Some((one.0.clone(), time_of(one)?))));
    let found = at_times(control, &times, 0).await;
    // A switch while the ends were read may have brought producers there.
    if control.routing().activation != activation {
        return Vec::new();
    }

    let (mut resolved, mut starts) =
        (Vec::new(), [(); 2].map(|()| BTreeMap::<_, BTreeMap<_, _>>::new()));
    for one @ (key, _) in asked {
        let at_time = time_of(one).map_or(Some(-1), |_| Some(found.get(key)?.0));
        let topic = control.topic_on(key.1.cluster, &key.0);
        let Some((((end, _), at_time), topic)) = ends.get(key).zip(at_time).zip(topic) else {
            continue;
        };
        let start = if at_time < 0 { *end } else { at_time };
        starts[key.1.cluster]
            .entry(topic.short().into())
            .or_default()
            .insert(key.1.partition, start);
        resolved.push(key.clone());
    }
    // A Fetch names no group, so its connection tells one consumer from another.
    let group = GroupKey(connection ^ (control.started_at << 32));
    for (cluster, starts) in starts.into_iter().enumerate() {
        let resets = starts.into_iter().map(|(name, offsets)| (client, group, name, offsets));
        if !starts::share_resets(control, cluster, resets.collect()).await {
            return Vec::new();
        }
    }
    resolved
}
