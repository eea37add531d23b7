//! The instance, the prefixes and `[[namespace]]`.

use super::field::Field;
use super::limits::rates_of;
use super::reader::Table;
use crate::throttle::{QuotaScope, Rates};
use crate::topics::{DEFAULT_NAMESPACE, Namespace, Naming, check_characters};

const STATE_TOPIC: &str = "__hermes_bridge_state";
/// Leaves a topic's own name most of its 200 characters.
const LONGEST_PART: usize = 100;

/// Also gives the namespaces' rates.
pub(super) fn read(top: &Table, state_topic: &Field) -> (Naming, Vec<Rates>) {
    let field = top.field("instance");
    let instance = field.text_or_empty().filter(|name| !name.is_empty());
    let prefix = |key| name_part(&top.field(key)).unwrap_or_default().into();
    let mut naming = Naming {
        client_prefix: instance
            .and_then(|name| field.check(client_prefix(name)))
            .unwrap_or_default(),
        topic_prefix: prefix("topic_prefix"),
        group_prefix: prefix("group_prefix"),
        state_topic: state_topic.text().and(name_part(state_topic)).unwrap_or(STATE_TOPIC).into(),
        namespaces: Vec::new(),
    };
    if Naming::is_internal(&naming.state_topic) || matches!(&*naming.state_topic, "." | "..") {
        state_topic.problem("Kafka keeps this name for itself; choose another");
    }
    let tables = top.tables("namespace");
    let mut rates: Vec<Rates> = Vec::new();
    for table in &tables {
        let Some(set) = namespace(table, &mut naming) else { continue };
        if rates.iter().any(|other| other.scope == set.scope) {
            let name = set.scope.labels().1;
            table
                .field("name")
                .problem(format_args!("the namespace {name} stands twice; keep one"));
        }
        rates.push(set);
    }
    (naming, rates)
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

/// A text that goes into topic names. It may be empty.
pub(super) fn name_part<'a>(field: &Field<'a>) -> Option<&'a str> {
    let text = field.text_or_empty()?;
    field.check(check_characters(text))?;
    if text.len() > LONGEST_PART {
        field.problem(format_args!("must be at most {LONGEST_PART} characters"));
    }
    Some(text)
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

fn namespace(table: &Table, naming: &mut Naming) -> Option<Rates> {
    let (name_field, prefix_field) = (table.field("name").required(), table.field("prefix"));
    let rates = rates_of(table, None);
    let name = name_field.text().and(name_part(&name_field))?;
    let set = Rates { scope: QuotaScope::Namespace(name.into()), rates };
    if name == DEFAULT_NAMESPACE {
        if prefix_field.is_set() {
            prefix_field
                .problem("`default` holds the topics that no prefix matches; remove this key");
        }
        return Some(set);
    }
    let given = prefix_field.text().and_then(|text| prefix_field.check(short(text, naming)));
    let prefix = given.map_or(format!("{name}."), Into::into);
    if let Some(other) = naming.namespaces.iter().find(|other| other.prefix == prefix)
        && *other.name != *name
    {
        prefix_field.problem(format_args!("the namespace {} has the same prefix", other.name));
    }
    naming.namespaces.push(Namespace { name: name.into(), prefix });
    Some(set)
}
