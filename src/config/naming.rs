//! The instance, the prefixes and `[[namespace]]`.

use super::key::{Key, List};
use super::limits::{Codecs, MessageSize, Partitions};
use super::values::{OrUnlimited, Rate, Text, TextOrEmpty, Time, ensure, values};
use crate::kafka::batch::Codec;
use crate::policy::{Limits, Pattern};
use crate::throttle::{QuotaScope, Rates};
use crate::topics::{DEFAULT_NAMESPACE, Namespace, Naming, check_characters};

/// Leaves a topic's own name most of its 200 characters.
const LONGEST_PART: usize = 100;

#[derive(serde::Deserialize)]
pub(super) struct NamespaceKeys {
    name: Key<Name>,
    prefix: Key<Text>,
    produce_rate: Key<OrUnlimited<Rate>>,
    consume_rate: Key<OrUnlimited<Rate>>,
    max_message_size: Key<OrUnlimited<MessageSize>>,
    compression: Key<OrUnlimited<Codecs>>,
    max_partitions_per_topic: Key<OrUnlimited<Partitions>>,
    max_partitions: Key<OrUnlimited<Partitions>>,
    retention: Key<OrUnlimited<Time>>,
}

values! {
    /// `snc.<instance>.`, or nothing.
    ClientPrefix(String) = |name: TextOrEmpty| {
        if name.is_empty() { name.0 } else { client_prefix(&name)? }
    };
    /// A text that goes into topic names.
    NamePart(String) = |text: TextOrEmpty| {
        check_characters(&text).map_err(|error| error.to_string())?;
        ensure(text.len() <= LONGEST_PART, format!("must be at most {LONGEST_PART} characters"))?;
        text.0
    };
    Name(String) = |text: NamePart| ensure(!text.is_empty(), "empty; give a value").map(|()| text.0)?;
    /// A name, or the start of names and `*`.
    Unprefixed(String) = |text: Text| {
        let (Pattern::Exact(start) | Pattern::Prefix(start) | Pattern::Namespace(start)) =
            super::access::id_pattern(&text)?;
        check_characters(&start).map_err(|error| error.to_string())?;
        let fix = r#"would cover names that start with snc.; give a start such as "changelog__*""#;
        ensure(!start.starts_with("snc.") && !"snc.".starts_with(&start), fix).map(|()| text.0)?
    };
    OwnTopic(String) = |name: Name| {
        let is_kafkas = Naming::is_internal(&name) || matches!(&**name, "." | "..");
        ensure(!is_kafkas, "Kafka keeps this name for itself; choose another").map(|()| name.0)?
    };
}

/// Adds them to `naming`, and gives their rates.
pub(super) fn read_namespaces(all: &List<NamespaceKeys>, naming: &mut Naming) -> Vec<Rates> {
    let mut rates: Vec<Rates> = Vec::new();
    for (_, keys) in all.elements() {
        let Some(name) = keys.name.required().get() else { continue };
        add_namespace(&name, &keys.prefix, naming);
        if rates.iter().any(|other| other.scope.labels().1 == name) {
            keys.name.problem(format_args!("the namespace {name} stands twice; keep one"));
        }
        rates.push(Rates {
            scope: QuotaScope::Namespace(name),
            rates: [keys.produce_rate.or(None), keys.consume_rate.or(None)],
        });
    }
    rates
}

/// Those of each namespace that has any of its own.
pub(super) fn read_limits(all: &List<NamespaceKeys>, common: &Limits) -> Vec<(String, Limits)> {
    let each = all.elements().filter_map(|(_, keys)| {
        let own = Limits {
            max_message_size: keys.max_message_size.or(common.max_message_size),
            compression: keys
                .compression
                .or(common.compression.clone())
                .unwrap_or(Codec::ALL.into()),
            max_partitions_per_topic: keys
                .max_partitions_per_topic
                .or(common.max_partitions_per_topic),
            max_namespace_partitions: keys.max_partitions.or(None),
            retention: keys.retention.or(common.retention),
            ..common.clone()
        };
        keys.name.get().zip(Some(own).filter(|own| own != common))
    });
    each.collect()
}

pub(super) fn client_prefix(instance: &str) -> Result<String, &'static str> {
    if instance.contains('.')
        || instance.len() > LONGEST_PART
        || check_characters(instance).is_err()
    {
        return Err("must be the instance's bare name, such as \"acme\" for acme.service-now.com");
    }
    if instance.contains(|c: char| c.is_ascii_uppercase()) {
        return Err(
            "must be in lower case, as in the instance's host name: topic names are case-sensitive",
        );
    }
    Ok(format!("snc.{instance}."))
}

/// The short form of a name, or of its start, written with or without `snc.<instance>.`.
pub(super) fn short<'a>(name: &'a str, naming: &Naming) -> Result<&'a str, String> {
    let short = naming.shorten(name);
    check_characters(short).map_err(|error| error.to_string())?;
    let prefix = &naming.client_prefix;
    if !prefix.is_empty() && short == name && name.to_ascii_lowercase().starts_with("snc.") {
        return Err(format!(
            "starts with another instance's prefix; write {prefix} or leave it out"
        ));
    }
    Ok(short)
}

fn add_namespace(name: &str, prefix_field: &Key<Text>, naming: &mut Naming) {
    if name == DEFAULT_NAMESPACE {
        if prefix_field.is_set {
            prefix_field
                .problem("`default` holds the topics that no prefix matches; remove this key");
        }
        return;
    }
    let given =
        prefix_field.value.as_ref().and_then(|text| prefix_field.check(short(text, naming)));
    let prefix = given.map_or(format!("{name}."), Into::into);
    if let Some(other) = naming.namespaces.iter().find(|other| other.prefix == prefix)
        && *other.name != *name
    {
        prefix_field.problem(format_args!("the namespace {} has the same prefix", other.name));
    }
    naming.namespaces.push(Namespace { name: name.into(), prefix });
}
