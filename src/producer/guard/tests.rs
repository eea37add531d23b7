use super::*;

/// One partition, with a broker's rules for sequences.
#[derive(Default)]
struct Log {
    producers: Vec<ProducerState>,
    sequences: Vec<i32>,
    /// Kafka 4.5's rule.
    starts_at_zero: bool,
    hides_producers: bool,
}

impl Log {
    fn append(&mut self, id: i64, sequence: i32) -> Option<E> {
        let known = self.producers.iter().find(|producer| producer.id == id);
        let is_refused = match known {
            _ if id == NO_PRODUCER_ID => false,
            Some(known) => sequence != known.last_sequence + 1,
            None => self.starts_at_zero && self.sequences.is_empty() && sequence != 0,
        };
        if !is_refused {
            self.producers.retain(|producer| producer.id != id);
            self.producers.push(ProducerState { id, epoch: 0, last_sequence: sequence });
            self.sequences.push(sequence);
        }
        is_refused.then_some(E::OutOfOrderSequenceNumber)
    }

    fn answer(&self) -> Answer<'_> {
        if self.hides_producers { Answer::Unavailable } else { Answer::Producers(&self.producers) }
    }

    /// Sends the batches on a new connection: `+` is stored, `<` is sent back, `!` is an error.
    fn send(&mut self, table: &Arc<ProducerTable>, switch: u64, sequences: &[i32]) -> String {
        let mut guard = FirstBatchGuard::new(table.clone());
        let send = |&sequence| {
            let numbering = Numbering { producer_id: 7, epoch: 0, sequence, next: sequence + 1 };
            let id = MappedId::new(7, "t", 0, Some(switch));
            let batch = BatchSequence::new(PartitionKey::new("t", 0), numbering, Some(id));
            let Admission::Pass(sent) = guard.admit(batch, self.answer()) else {
                guard.sent_back(batch);
                return '<';
            };
            let error = self.append(sent.producer_id.unwrap(), sequence);
            let outcome = guard.judge(&sent, error, self.answer());
            guard.answered(0, &sent, error, self.answer());
            if outcome == Outcome::SendBack { '<' } else { error.map_or('+', |_| '!') }
        };
        sequences.iter().map(send).collect()
    }
}

#[test]
fn a_batch_whose_predecessor_this_replica_never_read_goes_back() {
    let (mut log, table) = (Log::default(), Arc::default());
    assert_eq!(log.send(&table, 0, &[1, 2]), "<<");
    assert_eq!(log.send(&table, 0, &[2]), "<", "only the first of a run is known to be a retry");
    assert_eq!(log.send(&table, 0, &[0, 1, 2]), "+++");
    assert_eq!(log.send(&table, 0, &[5]), "!", "a real gap is the broker's to report");
}

#[test]
fn a_producer_that_went_on_elsewhere_gets_another_id_and_a_late_batch_is_still_stored() {
    let (mut log, table) = (Log::default(), Arc::<ProducerTable>::default());
    assert_eq!(log.send(&table, 0, &[0, 1]), "++");
    table.set_may_be_behind(true);
    assert_eq!(log.send(&table, 0, &[5, 5, 5, 4, 4, 6]), "<<+<++");
    assert_eq!(log.sequences, [0, 1, 5, 4, 6]);
}

#[test]
fn a_replica_that_knows_nothing_asks_the_leader() {
    let mut log = Log::default();
    assert_eq!(log.send(&Arc::default(), 0, &[0, 1]), "++");
    assert_eq!(log.send(&Arc::default(), 0, &[2]), "+");
    log.hides_producers = true;
    assert_eq!(log.send(&Arc::default(), 0, &[3, 3]), "<+");
}

#[test]
fn an_id_that_lost_state_brings_back_is_not_used_again() {
    for hides_producers in [false, true] {
        let (mut log, table) = (Log { hides_producers, ..Log::default() }, Arc::default());
        assert_eq!(log.send(&table, 0, &[0]) + &log.send(&table, 2, &[1]), "++");
        assert_eq!(log.send(&Arc::default(), 0, &[2, 2, 2, 3]), "<<++");
        assert_eq!((log.producers.len(), log.sequences), (3, vec![0, 1, 2, 3]));
    }
}

#[test]
fn a_batch_whose_acknowledgement_was_lost_is_stored_although_it_was_overtaken() {
    let (mut old, mut new, table) = (Log::default(), Log::default(), Arc::default());
    assert_eq!(old.send(&table, 0, &[0, 1]), "++");
    assert_eq!(new.send(&table, 1, &[2, 1, 1, 3]), "+<++");
}

#[test]
fn an_empty_partition_that_takes_only_sequence_zero_gets_one_batch_with_no_id() {
    let (mut log, table) = (Log { starts_at_zero: true, ..Log::default() }, Arc::default());
    assert_eq!(log.send(&table, 1, &[5, 5, 5, 6, 7]), "<<+++");
    assert_eq!(log.sequences, [5, 6, 7]);
}
