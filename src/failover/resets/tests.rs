use super::*;

/// One replica's resets for one client id, in a topic of two partitions that end at 100.
struct Replica {
    resets: Arc<Resets>,
    tracker: ResetTracker,
    is_cluster_up: bool,
    now: Instant,
}

impl Replica {
    /// With each group's start.
    fn with(starts: &[i64]) -> Self {
        let mut replica = Self {
            resets: Arc::default(),
            tracker: ResetTracker::default(),
            is_cluster_up: true,
            now: Instant::now(),
        };
        starts.iter().for_each(|start| replica.ask(*start));
        replica
    }

    fn ask(&mut self, start: i64) {
        let offsets = [(0, start), (1, start)].into();
        let mut reset = PendingReset::new((1, GroupKey(start as u64)), 0, "t".into(), offsets, 0);
        reset.is_from_outage = !self.is_cluster_up;
        reset.add_to(Arc::make_mut(&mut self.resets));
        self.wait(Duration::ZERO);
    }

    fn own(&self) -> Vec<(ResetKey, &PendingReset)> {
        self.resets.iter().map(|(id, reset)| (reset.key(*id), reset)).collect()
    }

    fn latest(&self, connection: &mut ResetAnswers, partition: i32) -> i64 {
        let offset = connection.start(&self.own(), partition).unwrap_or(100);
        connection.note_answer(&self.own(), partition, offset);
        offset
    }

    /// What a new connection is told.
    fn shown(&self, partition: i32) -> i64 {
        self.latest(&mut ResetAnswers::default(), partition)
    }

    fn fetch(&mut self, connection: &mut ResetAnswers, partition: i32, offset: i64) {
        for key in connection.note_fetch(&self.own(), partition, offset) {
            self.tracker.note(&mut self.resets, (ResetSign::Placed, key, partition), self.now);
        }
        self.wait(Duration::ZERO);
    }

    /// A new connection asks for the latest offset and fetches from it.
    fn reset(&mut self, partition: i32) -> i64 {
        let connection = &mut ResetAnswers::default();
        let offset = self.latest(connection, partition);
        self.fetch(connection, partition, offset);
        offset
    }

    fn note(&mut self, sign: ResetSign, start: i64) {
        let of_group = self.own().into_iter().filter(|(_, one)| one.group.0 == start as u64);
        for key in Vec::from_iter(of_group.map(|(key, _)| key)) {
            self.tracker.note(&mut self.resets, (sign, key, 0), self.now);
        }
        self.wait(Duration::ZERO);
    }

    fn wait(&mut self, time: Duration) {
        self.now += time;
        self.tracker.expire(&mut self.resets, |_| self.is_cluster_up, self.now);
    }
}

#[test]
fn only_a_fetch_from_the_connection_s_own_answer_ends_a_reset() {
    let mut replica = Replica::with(&[5]);
    let [mut lost, mut reader, mut seeker] = [(); 3].map(|()| ResetAnswers::default());
    assert_eq!(replica.latest(&mut lost, 0), 5);
    replica.fetch(&mut reader, 0, 5);
    replica.latest(&mut seeker, 0);
    replica.fetch(&mut seeker, 0, 7);
    assert_eq!(replica.latest(&mut seeker, 0), 100);
    replica.wait(AFTER_FETCH);
    assert_eq!(replica.reset(0), 5);
    replica.wait(AFTER_FETCH);
    assert_eq!([0, 1].map(|partition| replica.shown(partition)), [100, 5]);
    assert!(lost.keep(&replica.resets));
    replica.reset(1);
    replica.wait(AFTER_FETCH);
    assert!(!lost.keep(&replica.resets));
}

#[test]
fn a_group_that_asks_just_after_another_consumer_gets_its_start_and_a_new_group_its_own() {
    let mut replica = Replica::with(&[5]);
    assert_eq!([replica.reset(0), replica.reset(0)], [5, 5]);
    replica.ask(90);
    assert_eq!(replica.reset(0), 90);
}

#[test]
fn groups_that_wait_together_each_keep_their_start_until_they_commit() {
    let (mut replica, first) = (Replica::with(&[5, 9]), &mut ResetAnswers::default());
    assert_eq!([replica.reset(0), replica.reset(0), replica.latest(first, 0)], [5; 3]);
    replica.note(ResetSign::Placed, 5);
    replica.latest(first, 0);
    replica.fetch(first, 0, 5);
    assert_eq!(replica.latest(first, 0), 100);
    replica.wait(AFTER_FETCH);
    assert_eq!([0, 1].map(|partition| replica.shown(partition)), [9, 5]);
    replica.note(ResetSign::Placed, 9);
    replica.wait(AFTER_FETCH);
    assert_eq!(replica.shown(0), 100);
}

#[test]
fn a_client_that_asks_again_is_given_its_start_again() {
    let (mut replica, connection) = (Replica::with(&[5]), &mut ResetAnswers::default());
    replica.latest(connection, 0);
    replica.ask(5);
    replica.fetch(connection, 0, 5);
    replica.wait(AFTER_FETCH);
    assert_eq!(replica.latest(connection, 0), 5);
}

#[test]
fn a_reset_lasts_while_its_partition_has_no_leader() {
    let mut replica = Replica::with(&[5, 9]);
    for _ in 0..20 {
        replica.wait(RENEW_AFTER);
        replica.note(ResetSign::NoLeader, 9);
    }
    assert_eq!(replica.shown(0), 9);
    replica.wait(RESET_TIME);
    assert_eq!(replica.shown(0), 100);
    [Duration::ZERO, RESET_TIME].into_iter().for_each(|time| replica.wait(time));
    assert!(replica.resets.is_empty());
}

#[test]
fn a_reset_outlasts_an_outage_that_began_after_it() {
    let mut replica = Replica::with(&[9]);
    replica.is_cluster_up = false;
    replica.ask(5);
    // The replica restarts.
    replica.tracker = ResetTracker::default();
    [Duration::ZERO, RESET_TIME * 10].into_iter().for_each(|time| replica.wait(time));
    replica.is_cluster_up = true;
    replica.wait(RESET_TIME / 2);
    assert_eq!(replica.shown(0), 9);
}

#[test]
fn replicas_that_see_different_partitions_fetched_agree_on_both() {
    let mut replicas = [0, 1].map(|partition| {
        let mut replica = Replica::with(&[5]);
        replica.reset(partition);
        replica
    });
    replicas.sort_by_key(|replica| replica.resets.clone());
    let [older, newer] = &mut replicas;
    let (id, record) = newer.resets.first_key_value().unwrap();
    record.clone().merge_into(*id, Arc::make_mut(&mut older.resets));
    assert!(older.resets[id] > *record);
    assert!((0..2).all(|partition| !older.resets[id].is_waiting_for(partition)));
}
