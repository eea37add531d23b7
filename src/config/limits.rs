//! `[limits]` and `[[quota]]`.

use super::access::identity;
use super::field::Field;
use super::listen::LARGEST_REQUEST;
use super::reader::Table;
use crate::kafka::batch::Codec;
use crate::policy::Limits;
use crate::throttle::{QuotaScope, Rates};

/// Hermes's rate in each direction.
const DEFAULT_RATE: u64 = 2 << 20;

/// Also gives the rates of the whole bridge.
pub(super) fn read(table: &Table) -> (Limits, Rates) {
    let hermes = Limits::default();
    let count = |key| table.field(key).or_unlimited(partitions);
    let time = |key| table.field(key).or_unlimited(Field::duration);
    let limits = Limits {
        max_message_size: (table.field("max_message_size").or_unlimited(message_size))
            .unwrap_or(hermes.max_message_size),
        compression: codecs(&table.field("compression")).unwrap_or(hermes.compression),
        max_partitions_per_topic: count("max_partitions_per_topic")
            .unwrap_or(hermes.max_partitions_per_topic),
        max_partitions: count("max_partitions").unwrap_or(hermes.max_partitions),
        retention: time("retention").unwrap_or(hermes.retention),
        max_throttle_wait: time("max_throttle_wait").unwrap_or(hermes.max_throttle_wait),
    };
    (limits, Rates { scope: QuotaScope::Bridge, rates: rates_of(table, Some(DEFAULT_RATE)) })
}

pub(super) fn rates_of(table: &Table, default: Option<u64>) -> [Option<u64>; 2] {
    let rate = |key| table.field(key).or_unlimited(Field::rate).unwrap_or(default);
    [rate("produce_rate"), rate("consume_rate")]
}

pub(super) fn read_quotas(top: &Table, authenticated: bool) -> Vec<Rates> {
    let mut quotas: Vec<Rates> = Vec::new();
    for table in top.tables("quota") {
        let rates = rates_of(&table, None);
        if !table.field("produce_rate").is_set() && !table.field("consume_rate").is_set() {
            table.problem("sets no rate; add `produce_rate`, `consume_rate` or both");
        }
        let Some(scope) = scope(&table, authenticated) else { continue };
        if quotas.iter().any(|other| other.scope == scope) {
            let (kind, name) = scope.labels();
            table.problem(format_args!("the {kind} {name:?} has two quotas; keep one"));
        }
        quotas.push(Rates { scope, rates });
    }
    quotas
}

fn scope(table: &Table, authenticated: bool) -> Option<QuotaScope> {
    let (who, client_id) = (table.field("identity"), table.field("client_id"));
    if who.is_set() == client_id.is_set() {
        table.problem("give one of `identity` and `client_id`");
        return None;
    }
    if who.is_set() {
        return identity(&who, authenticated).map(QuotaScope::Identity);
    }
    let id = client_id.text()?;
    if id.contains('*') {
        client_id.problem("takes no pattern; give the exact `client.id`");
    }
    Some(QuotaScope::ClientId(id.into()))
}

fn partitions(field: &Field) -> Option<u64> {
    let count = field.parse::<std::num::NonZeroU32>(r#"a whole number above zero, or "unlimited""#);
    count.map(|count| count.get().into())
}

fn message_size(field: &Field) -> Option<u64> {
    let size = field.size()?;
    let fix = r#"must be under 1 GiB, or "unlimited""#;
    field.check(if 2 * size > LARGEST_REQUEST { Err(fix) } else { Ok(size) })
}

fn codecs(field: &Field) -> Option<Vec<Codec>> {
    if field.is("unlimited") {
        return Some(Codec::ALL.into());
    }
    let (elements, choices) = (field.list()?, Codec::ALL.map(|codec| (codec.name(), codec)));
    if elements.is_empty() {
        field.problem(r#"an empty list refuses every message; for no compression write ["none"]"#);
    }
    let chosen: Vec<_> = elements.iter().filter_map(|element| element.choice(&choices)).collect();
    Some(Codec::ALL.into_iter().filter(|codec| chosen.contains(codec)).collect())
}
