//! `[limits]` and `[[quota]]`.

use std::num::NonZeroU32;

use serde::Deserialize;

use super::access::{Provable, identity};
use super::key::{Key, List, Place};
use super::listen::LARGEST_REQUEST;
use super::values::{OrUnlimited, Rate, Scalar, Size, Text, Time, ensure, values};
use crate::kafka::batch::Codec;
use crate::policy::Limits;
use crate::throttle::{QuotaScope, Rates};

/// Hermes's rate in each direction.
const DEFAULT_RATE: u64 = 2 << 20;

#[derive(Deserialize)]
pub(super) struct LimitsKeys {
    max_message_size: Key<OrUnlimited<MessageSize>>,
    compression: Key<OrUnlimited<Codecs>>,
    max_partitions_per_topic: Key<OrUnlimited<Partitions>>,
    max_partitions: Key<OrUnlimited<Partitions>>,
    retention: Key<OrUnlimited<Time>>,
    produce_rate: Key<OrUnlimited<Rate>>,
    consume_rate: Key<OrUnlimited<Rate>>,
    max_throttle_wait: Key<OrUnlimited<Time>>,
}

#[derive(Deserialize)]
pub(super) struct QuotaKeys {
    identity: Key<Text>,
    client_id: Key<Text>,
    produce_rate: Key<OrUnlimited<Rate>>,
    consume_rate: Key<OrUnlimited<Rate>>,
}

values! {
    MessageSize(u64) = |size: Size| {
        ensure(2 * size.0 <= LARGEST_REQUEST, r#"must be under 1 GiB, or "unlimited""#)?;
        size.0
    };
    Partitions(u64) = |text: Scalar| {
        let count = text.0.parse::<NonZeroU32>();
        count.or(Err(r#"must be a whole number above zero, or "unlimited""#))?.get().into()
    };
    Codecs(Vec<Codec>) = |chosen: Vec<Key<Codec>>| {
        let fix = r#"an empty list refuses every message; for no compression write ["none"]"#;
        ensure(!chosen.is_empty(), fix)?;
        Codec::ALL.into_iter().filter(|own| chosen.iter().any(|c| c.value == Some(*own))).collect()
    };
}

/// Also gives the rates of the whole bridge.
pub(super) fn read(keys: &LimitsKeys) -> (Limits, Rates) {
    let hermes = Limits::default();
    let limits = Limits {
        max_message_size: keys.max_message_size.or(hermes.max_message_size),
        compression: keys.compression.or(hermes.compression).unwrap_or(Codec::ALL.into()),
        max_partitions_per_topic: keys.max_partitions_per_topic.or(hermes.max_partitions_per_topic),
        max_partitions: keys.max_partitions.or(hermes.max_partitions),
        max_namespace_partitions: None,
        retention: keys.retention.or(hermes.retention),
        max_throttle_wait: keys.max_throttle_wait.or(hermes.max_throttle_wait),
    };
    let rates = [&keys.produce_rate, &keys.consume_rate].map(|rate| rate.or(DEFAULT_RATE));
    (limits, Rates { scope: QuotaScope::Bridge, rates })
}

pub(super) fn read_quotas(all: &List<QuotaKeys>, provable: Provable) -> Vec<Rates> {
    let mut quotas: Vec<Rates> = Vec::new();
    for (table, keys) in all.elements() {
        if !keys.produce_rate.is_set && !keys.consume_rate.is_set {
            table.problem("sets no rate; add `produce_rate`, `consume_rate` or both");
        }
        let Some(scope) = scope(table, keys, provable) else { continue };
        if quotas.iter().any(|other| other.scope == scope) {
            let (kind, name) = scope.labels();
            table.problem(format_args!("the {kind} {name:?} has two quotas; keep one"));
        }
        quotas
            .push(Rates { scope, rates: [keys.produce_rate.or(None), keys.consume_rate.or(None)] });
    }
    quotas
}

fn scope(table: &Place, keys: &QuotaKeys, provable: Provable) -> Option<QuotaScope> {
    table.check(ensure(
        keys.identity.is_set != keys.client_id.is_set,
        "give one of `identity` and `client_id`",
    ))?;
    if keys.client_id.get().is_some_and(|id| id.contains('*')) {
        keys.client_id.problem("takes no pattern; give the exact `client.id`");
    }
    identity(&keys.identity, provable)
        .map(QuotaScope::Identity)
        .or(keys.client_id.get().map(QuotaScope::ClientId))
}
