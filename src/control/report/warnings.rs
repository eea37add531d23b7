//! What needs an operator, although the bridge runs.

use super::status::Warning;
use crate::control::LagReport;
use crate::control::copies::visible_pair_names;
use crate::control::state::ControlState;
use crate::failover::CopyFault;

const MOST_DETAILS: usize = 10;

/// Every kind, also those with a count of zero.
pub(super) fn all(state: &ControlState, lag: &LagReport) -> Vec<Warning> {
    let stranded = lag.topics.iter().filter(|copy| copy.is_stranded).map(|copy| {
        format!(
            "{} has {} records on {} that no group is reading",
            copy.topic, copy.unread, copy.cluster
        )
    });
    let is_known = state.clusters[0].last_sync.is_some();
    let unconnected =
        super::alias_states(state).filter(|(.., own)| is_known && *own == "disconnected");
    let unconnected = unconnected.map(|(name, topic, _)| {
        format!("{} leads to {topic}, which does not exist", state.config.naming.lengthen(name))
    });
    let full = |name: &str| state.config.naming.lengthen(name);
    let state_topics = state.clusters.iter().flat_map(|cluster| {
        let problems = cluster.unreadable_state.iter().chain(&cluster.state_error);
        problems.map(|problem| format!("{}: {problem}", cluster.code))
    });
    let set_aside = state.repointer.sources.set_aside.iter();
    let overridden = state.repointer.lost().iter().map(|name| {
        let asked = state.repointer.sources.wanted(name).map_or("no alias", |alias| &alias.topic);
        let in_force = state.shared.bindings.target(name).map_or("no alias", |topic| topic);
        format!(
            "{}: this replica asked for {asked}, and another replica's {in_force} is in force",
            full(name)
        )
    });
    let is_full =
        state.shared.starts.is_full().then(|| "the table of groups' starts is full".into());
    let [missing, different] = copy_faults(state);
    let make_copies = "run `hermes-bridge topics copy`, or set `failover.copy_topics = \"all\"`";
    let cuts = state.clusters.iter().flat_map(|cluster| {
        cluster.cut_errors.iter().map(move |(name, why)| {
            format!("{} is not served on {}: {why}", full(name), cluster.code)
        })
    });
    let strays = state.clusters.iter().flat_map(|cluster| {
        let all = cluster
            .old_topics
            .iter()
            .flat_map(|(name, all)| all.iter().map(move |old| (name, old)));
        all.filter(|(_, old)| old.stray_records > 0).map(move |(name, old)| {
            let (code, count, name) = (&cluster.code, old.stray_records, full(name));
            format!(
                "{} on {code} has {count} records from after {name} left it, which its clients \
                 do not see",
                old.name
            )
        })
    });
    vec![
        warning(
            "stranded",
            stranded,
            "run a consumer on that cluster's range too, or use the unified range",
        ),
        warning("alias_disconnected", unconnected, "create the topic, or correct the alias"),
        warning(
            "lag_unknown",
            lag.errors.iter().cloned(),
            "let the bridge's login describe groups and topics",
        ),
        warning("cut", cuts, "repair the new topic, or point the alias back"),
        warning(
            "stray_records",
            strays,
            "have their producer use the alias, and read them from the topic itself",
        ),
        warning("state_save", state.save_error.iter().cloned(), "make room, or change `state_dir`"),
        warning("state_topic", state_topics, "see the log"),
        warning("copy_missing", missing.into_iter(), make_copies),
        warning(
            "copy_different",
            different.into_iter(),
            "run `hermes-bridge topics copy`; a replication factor needs a reassignment",
        ),
        warning(
            "alias_set_aside",
            set_aside.map(|(name, why)| format!("{}: {why}", full(name))),
            "change it in the instance, or narrow `catalog.instance.query`",
        ),
        warning("alias_overridden", overridden, "give every replica the same alias file"),
        warning(
            "group_starts",
            is_full.into_iter(),
            "delete unused groups; until then a new group on `latest` can skip records after a failover",
        ),
    ]
}

/// What puts records at risk, in a few words each.
pub(super) fn degraded(warnings: &[Warning]) -> Vec<String> {
    let reason = |Warning { kind, count, .. }: &Warning| {
        let words = match &**kind {
            "stranded" => "topics with stranded records",
            "copy_missing" => "topics without a failover copy",
            "alias_disconnected" => "aliases that lead nowhere",
            "cut" => "moves that are stuck",
            _ => return None,
        };
        Some(format!("{words}: {count}"))
    };
    warnings.iter().filter_map(reason).collect()
}

fn warning(kind: &str, mut all: impl Iterator<Item = String>, fix: &str) -> Warning {
    let details: Vec<_> = all.by_ref().take(MOST_DETAILS).collect();
    Warning { kind: kind.into(), count: details.len() + all.count(), details, fix: fix.into() }
}

/// The topics that lack a copy, and those whose copies differ.
fn copy_faults(state: &ControlState) -> [Vec<String>; 2] {
    let [mut missing, mut different] = [Vec::new(), Vec::new()];
    // Nothing is known of a cluster that has never answered.
    let is_known =
        state.clusters.iter().all(|c| c.last_sync.is_some() || c.catalog.iter().next().is_some());
    for pair_name in visible_pair_names(&state.routing)
        .into_iter()
        .filter(|_| state.routing.is_pair() && is_known)
    {
        let Some(fault) = state.pair_facts(pair_name).fault() else { continue };
        let topic = state.routing.clusters[0].directory.by_pair_name(pair_name);
        let name = topic.as_ref().map_or(&**pair_name, |topic| &topic.client);
        let error =
            state.copy_errors.get(pair_name).map(|error| format!(" ({error})")).unwrap_or_default();
        match fault {
            CopyFault::Missing { on } => {
                missing.push(format!("{name} has no copy on {}{error}", state.clusters[on].code))
            }
            CopyFault::Different(all) => {
                different.push(format!("{name} has {}{error}", all.join(", ")))
            }
        }
    }
    [missing, different]
}
