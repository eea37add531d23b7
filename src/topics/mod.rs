//! Topic names on both sides of the bridge: prefixes, aliases, namespaces and the catalog's data.

mod aliases;
mod catalog;

mod directory;
mod history;
mod name;
mod naming;

#[cfg(test)]
pub(crate) use aliases::samples;
pub(crate) use aliases::{
    Alias, AliasSource, Binding, Bindings, Continuity, FirstMove, Mask, NameSet, Removal, ShortName,
};
pub(crate) use catalog::{Catalog, CatalogEntry, TopicConfig, TopicMetadata};
pub(crate) use directory::{Directory, Topic};
#[cfg(test)]
pub(crate) use history::tests::there_and_back;
pub(crate) use history::{Histories, History, Span, TopicLogs};
pub(crate) use name::{BadName, ClientTopic, ClusterTopic, check_characters, id_text};
pub(crate) use naming::{DEFAULT_NAMESPACE, Namespace, Naming};
