use super::*;
use crate::topics::samples::{aliases, catalog};

struct Replica {
    repointer: Repointer,
    held: &'static str,
    now: Now,
}

impl Replica {
    fn start(bindings: &mut Arc<Bindings>, file: &[(&str, &str)]) -> Self {
        Self::restart(&Arc::default(), Overridden::new(), bindings, file)
    }

    fn restart(
        stored: &Arc<Bindings>,
        overridden: Overridden,
        bindings: &mut Arc<Bindings>,
        file: &[(&str, &str)],
    ) -> Self {
        let now = Now { instant: Instant::now(), unix: 0 };
        let mut replica =
            Self { repointer: Repointer::new(stored, overridden, false), held: "", now };
        replica.edit(bindings, file);
        replica
    }

    fn step(&mut self, bindings: &mut Arc<Bindings>, is_seal_confirmed: bool) {
        let around = Surroundings {
            bindings,
            naming: &Naming::default(),
            catalog: &catalog(&["1", "2", "3", "orders"]),
            moves: MoveFacts::default(),
            polls_instance: false,
            is_any_cluster_up: true,
            has_shared_state: true,
            is_state_partial: false,
            needs_seal: true,
            is_held: &|name| name == self.held,
            is_seal_confirmed,
        };
        self.now.instant += RECHECK;
        if let Some(next) = self.repointer.step(&around, self.now) {
            *bindings = Arc::new(next);
        }
    }

    /// Gives the aliases in force afterwards.
    fn edit(&mut self, bindings: &mut Arc<Bindings>, file: &[(&str, &str)]) -> String {
        self.repointer.sources.set_file(aliases(file));
        (0..2).for_each(|_| self.step(bindings, true));
        bindings.targets().map(|(name, topic)| format!("{name}{topic} ")).collect()
    }
}

#[test]
fn a_re_point_and_the_way_back_keep_the_id_and_raise_the_revision() {
    let mut bindings = Arc::default();
    let mut replica = Replica::start(&mut bindings, &[]);
    let masks = ["1", "2", "1"].map(|topic| {
        replica.edit(&mut bindings, &[("a", topic)]);
        bindings.names["a"].mask
    });
    assert!(masks.iter().all(|mask| (mask.id, mask.epoch) == (masks[0].id, -1)));
    assert!(masks.is_sorted_by(|a, b| a.revision < b.revision));
}

#[test]
fn a_consumer_holds_its_re_point_and_the_heir_of_its_topic_but_nothing_else() {
    let mut bindings = Arc::default();
    let mut replica = Replica { held: "a", ..Replica::start(&mut bindings, &[("a", "1")]) };
    let file = [("a", "2"), ("b", "1"), ("c", "3")];
    assert_eq!(replica.edit(&mut bindings, &file), "a1 c3 ");
    assert!(replica.repointer.is_pending("a") && replica.repointer.is_pending("b"));

    let mut forced = aliases(&file);
    forced[0].force = true;
    replica.repointer.sources.set_file(forced);
    replica.step(&mut bindings, false);
    assert_eq!(replica.edit(&mut bindings, &file), "a2 b1 c3 ");
}

#[test]
fn a_consumer_that_comes_before_the_seal_is_confirmed_holds_the_re_point() {
    let mut bindings = Arc::default();
    let mut replica = Replica::start(&mut bindings, &[("a", "1")]);
    replica.repointer.sources.set_file(aliases(&[("a", "2"), ("b", "3")]));
    (0..3).for_each(|_| replica.step(&mut bindings, false));
    assert!(
        replica.repointer.sealed().covers("a") && bindings.names.len() == 1,
        "whole or not at all"
    );
    replica.held = "a";
    replica.step(&mut bindings, true);
    assert!(replica.repointer.is_pending("a") && !replica.repointer.sealed().covers("a"));
}

#[test]
fn a_plain_name_keeps_its_id_as_an_alias_and_afterwards() {
    let mut bindings = Arc::default();
    let mut replica = Replica { held: "orders", ..Replica::start(&mut bindings, &[]) };
    assert_eq!(replica.edit(&mut bindings, &[("orders", "1")]), "");
    replica.held = "";
    for (file, in_force) in [(&[("orders", "1")][..], "orders1 "), (&[], "")] {
        assert_eq!(replica.edit(&mut bindings, file), in_force);
        let mask = bindings.names["orders"].mask;
        assert_eq!((mask.id.as_u128(), mask.epoch), (4, 1 << 30));
    }
}

#[test]
fn a_replica_applies_its_own_edits_and_leaves_those_of_others_also_after_a_restart() {
    let mut shared = Arc::default();
    let [mut one, mut two] =
        [(); 2].map(|()| Replica::start(&mut shared, &[("a", "1"), ("b", "2")]));
    assert_eq!(one.edit(&mut shared, &[("a", "3"), ("b", "2"), ("c", "4")]), "a3 b2 c4 ");
    assert_eq!(two.edit(&mut shared, &[("a", "1")]), "a3 c4 ");

    let (stored, overridden) = (shared.clone(), two.repointer.overridden(&shared));
    let mut two = Replica::restart(&stored, overridden, &mut shared, &[("a", "1")]);
    assert_eq!(shared, stored);
    // A topic has one name, and the later wish for it wins.
    assert_eq!(two.edit(&mut shared, &[("a", "1"), ("d", "4")]), "a3 d4 ");
}
