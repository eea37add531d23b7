//! Decides when this replica's edits are applied.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::edit::{Edit, Pending};
use super::holds::HOLD;
use super::moves::{MoveFacts, strict_hold};
use super::sources::{Overridden, Sources};
use crate::clock::Now;
use crate::topics::{Bindings, Catalog, ClusterTopic, NameSet, Naming, ShortName};

const RECHECK: Duration = Duration::from_millis(250);
/// A log line names this many changes.
const CHANGES_NAMED: usize = 20;

/// What the rest of the bridge knows at one moment.
pub(crate) struct Surroundings<'a> {
    pub bindings: &'a Arc<Bindings>,
    pub naming: &'a Naming,
    /// The first cluster's.
    pub catalog: &'a Catalog,
    pub moves: MoveFacts<'a>,
    pub polls_instance: bool,
    /// If false, no consumer can show that it is running.
    pub is_any_cluster_up: bool,
    /// Whether the state topic has been read, or there is none.
    pub has_shared_state: bool,
    /// Whether the state topic, or a record of it, is unread. Edits wait, as it may show a hold.
    pub is_state_partial: bool,
    /// False at the start, when there is no connection.
    pub needs_seal: bool,
    /// Whether a client of any replica holds this name. It is asked about [`NameSet::ALL`] too.
    pub is_held: &'a dyn Fn(&str) -> bool,
    /// Whether every replica has confirmed [`Repointer::sealed`] since it last grew.
    pub is_seal_confirmed: bool,
}

/// What this replica's sources asked for before it started, as far as it knows.
enum Baseline {
    /// Whatever differs from the aliases in force is an edit.
    Unknown,
    Stored(Arc<Bindings>, Overridden),
    Done,
}

pub(crate) struct Repointer {
    pub sources: Sources,
    baseline: Baseline,
    /// Edits that were applied before the state topic was read. They are applied again then.
    unshared: Option<BTreeSet<ShortName>>,
    /// The names that this replica has changed, so that it can say when another's edit wins.
    applied: BTreeSet<ShortName>,
    /// Those of them for which another's edit has won.
    lost: BTreeSet<ShortName>,
    pending: Vec<Pending>,
    sealed: NameSet,
    /// When to look at pending re-points again.
    recheck_at: Option<Instant>,
    /// When consumers last had no way to connect.
    cut_off_at: Option<Instant>,
    /// After a crash, until consumers have had the time to come back.
    has_lost_holds: bool,
}

impl Repointer {
    pub fn new(stored: &Arc<Bindings>, overridden: Overridden, has_lost_holds: bool) -> Self {
        Self {
            sources: Sources::default(),
            baseline: match stored.version {
                0 => Baseline::Unknown,
                _ => Baseline::Stored(stored.clone(), overridden),
            },
            unshared: Some(BTreeSet::new()),
            applied: BTreeSet::new(),
            lost: BTreeSet::new(),
            pending: Vec::new(),
            sealed: NameSet::default(),
            recheck_at: None,
            cut_off_at: None,
            has_lost_holds,
        }
    }

    pub fn pending(&self) -> &[Pending] {
        &self.pending
    }

    /// The topics that continuous moves wait to go to.
    pub fn move_targets(&self) -> impl Iterator<Item = &ClusterTopic> {
        let wanted = self.pending.iter().filter_map(|pending| self.sources.wanted(&pending.name));
        wanted.filter(|alias| alias.continuous).map(|alias| &alias.topic)
    }

    pub fn sealed(&self) -> &NameSet {
        &self.sealed
    }

    pub fn has_lost_holds(&self) -> bool {
        self.has_lost_holds
    }

    /// Whether an edit of this replica's is neither in force nor pending yet.
    pub fn is_applying(&self, name: &ShortName) -> bool {
        self.sources.edits.contains(name) && !self.is_pending(name)
    }

    pub fn is_pending(&self, name: &str) -> bool {
        self.pending.binary_search_by(|pending| (*pending.name).cmp(name)).is_ok()
    }

    pub fn overridden(&self, bindings: &Bindings) -> Overridden {
        match &self.baseline {
            Baseline::Unknown => Overridden::new(),
            Baseline::Stored(_, stored) => stored.clone(),
            Baseline::Done => {
                let others =
                    self.sources.unlike(bindings).filter(|n| !self.sources.edits.contains(*n));
                others
                    .map(|n| (n.clone(), self.sources.wanted(n).map(|a| a.topic.clone())))
                    .collect()
            }
        }
    }

    /// The names for which another replica's edit has replaced this replica's.
    pub fn lost(&self) -> &BTreeSet<ShortName> {
        &self.lost
    }

    /// The state topic has brought other replicas' edits.
    pub fn note_merge(&mut self, before: &Bindings, after: &Bindings) {
        let differs =
            |name: &ShortName| self.sources.wanted(name).map(|a| &a.topic) != after.target(name);
        let lost =
            after.differences(before).filter(|name| differs(name) && self.applied.remove(*name));
        let lost = Vec::from_iter(lost);
        self.lost.retain(differs);
        self.lost.extend(lost.iter().copied().cloned());
        for name in lost.into_iter().take(CHANGES_NAMED) {
            let in_force = after.target(name).map_or("no alias", |topic| topic);
            warn!(target: "audit", event = "alias_overridden", identity = "bridge", alias = %name, in_force, "another replica's edit of this alias has replaced this replica's");
        }
    }

    /// The next bindings, if they change now.
    pub fn step(&mut self, around: &Surroundings, now: Now) -> Option<Bindings> {
        if !around.is_any_cluster_up || (self.has_lost_holds && self.cut_off_at.is_none()) {
            self.cut_off_at = Some(now.instant);
        }
        let is_blind = self.cut_off_at.is_some_and(|at| now.instant < at + HOLD);
        self.has_lost_holds &= is_blind;
        if !self.sources.has_file() || around.is_state_partial {
            self.sealed = NameSet::default();
            return None;
        }
        let is_first_reading = !matches!(self.baseline, Baseline::Done);
        self.find_first_edits(around);
        let only_waits = self.sources.edits.len() == self.pending.len() && self.sealed.0.is_empty();
        if only_waits
            && around.bindings.version > 0
            && self.recheck_at.is_none_or(|at| now.instant < at)
        {
            return None;
        }

        let is_held_strictly =
            |name: &str| self.has_lost_holds || (around.is_held)(&strict_hold(name));
        let mut edit = Edit::new(
            around.bindings,
            &self.sources,
            around.naming,
            around.catalog,
            &around.moves,
            is_held_strictly,
        );
        let may_be_any = self.has_lost_holds || (around.is_held)(NameSet::ALL);
        let is_held = |name: &&ShortName| {
            (around.is_held)(name)
                || (is_blind && self.is_pending(name))
                || (may_be_any && edit.from(name).is_some())
        };
        let held = edit
            .re_points()
            .filter(|name| !edit.is_move(name))
            .filter(is_held)
            .chain(edit.waiting())
            .collect();
        let pending = edit.hold(held);
        let moving = || edit.re_points().filter(|name| edit.from(name).is_some());
        let is_sealed = !around.needs_seal
            || moving().all(|name| around.is_seal_confirmed && self.sealed.covers(name));
        let next = if is_sealed { edit.apply(now.unix) } else { None };
        match is_sealed {
            true => self.sealed = NameSet::default(),
            false => self.sealed.widen(moving().cloned()),
        }

        let is_news = |new: &&Pending| {
            let known = self.pending.binary_search_by(|known| known.name.cmp(&new.name));
            known.ok().is_none_or(|index| self.pending[index].reason != new.reason)
        };
        for Pending { name, to, reason, .. } in pending.iter().filter(is_news).take(CHANGES_NAMED) {
            let to = to.as_deref().unwrap_or_default();
            match reason {
                Some(reason) => info!(alias = %name, to, "the change is pending: {reason}"),
                None => {
                    warn!(alias = %name, to, "the re-point is held until consumers and transactions have stopped for 30 s; `force = true` applies it now")
                }
            }
        }
        let has_moved = |was: &&Pending| {
            next.as_ref()
                .filter(|_| was.reason.is_none())
                .is_some_and(|next| next.target(&was.name) != around.bindings.target(&was.name))
        };
        for Pending { name, from, .. } in self.pending.iter().filter(has_moved).take(CHANGES_NAMED)
        {
            let from = from.as_deref().unwrap_or_default();
            warn!(alias = %name, from, "the held re-point is applied; what its consumers had not read stays in the old topic, which another alias can show");
        }
        self.recheck_at = (!pending.is_empty()).then_some(now.instant + RECHECK);
        self.pending = pending;
        if is_sealed {
            let waiting = self.pending.iter().map(|pending| pending.name.clone()).collect();
            let mut done = std::mem::replace(&mut self.sources.edits, waiting);
            self.unshared.iter_mut().for_each(|unshared| unshared.extend(done.iter().cloned()));
            done.retain(|name| !is_first_reading && !self.is_pending(name));
            self.lost.retain(|name| !done.contains(name));
            self.applied.append(&mut done);
        }
        next.inspect(|next| audit(around.bindings, next))
    }

    /// Replaces the edits that come from reading the sources for the first time.
    fn find_first_edits(&mut self, around: &Surroundings) {
        let is_now_shared = around.has_shared_state && self.unshared.is_some();
        if matches!(self.baseline, Baseline::Done) && !is_now_shared {
            return;
        }
        if around.polls_instance {
            self.sources.assume_instance(around.bindings);
        }
        let sources = &self.sources;
        let edits = match &self.baseline {
            Baseline::Done => sources.edits.clone(),
            Baseline::Unknown => sources.unlike(around.bindings).cloned().collect(),
            Baseline::Stored(bindings, overridden) => {
                let is_new = |name: &&ShortName| {
                    let before =
                        overridden.get(*name).map_or(bindings.target(name), Option::as_ref);
                    before != sources.wanted(name).map(|alias| &alias.topic)
                };
                sources.unlike(bindings).chain(overridden.keys()).filter(is_new).cloned().collect()
            }
        };
        self.sources.edits = edits;
        self.sources.edits.extend(self.unshared.take_if(|_| is_now_shared).into_iter().flatten());
        if is_now_shared || !matches!(self.baseline, Baseline::Unknown) {
            self.baseline = Baseline::Done;
        }
    }
}

fn audit(before: &Bindings, next: &Bindings) {
    let changed =
        || next.differences(before).filter(|name| before.target(name) != next.target(name));
    let named = changed().take(CHANGES_NAMED).map(|name| match next.target(name) {
        Some(topic) => format!("{name} -> {topic}"),
        None => format!("{name} removed"),
    });
    let earlier = changed()
        .take(CHANGES_NAMED)
        .map(|name| format!("{name} -> {}", before.target(name).map_or("no alias", |topic| topic)));
    let from = Vec::from_iter(earlier).join(", ");
    let (revision, count, changes) =
        (next.version, changed().count(), Vec::from_iter(named).join(", "));
    if count > 0 {
        info!(target: "audit", event = "alias_change", identity = "bridge", revision, count, changes, from, "aliases changed");
    }
}

#[cfg(test)]
mod tests;
