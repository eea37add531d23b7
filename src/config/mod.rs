//! The config file and the alias file. Each table has a derived type with its keys, beside the
//! checked type that the rest of the bridge uses.

mod access;
mod aliases;
mod bootstrap;
mod catalog;
mod changes;
mod cluster;
mod deserializer;
mod directions;
mod key;
mod limits;
mod listen;
mod load;
mod naming;
mod operations;
mod problem;
mod reader;
mod restart;
pub(crate) mod security;
mod stamp;
mod top;
mod units;
mod values;
mod warnings;

pub(crate) use aliases::{
    MAX_ALIAS_FILE, alias_name, alias_topic, is_blank, load_aliases, parse_aliases,
};
pub(crate) use bootstrap::host;
pub(crate) use catalog::{Authorization, TableApi};
pub(crate) use changes::describe_changes;
pub(crate) use cluster::Cluster;
pub(crate) use directions::Directions;
pub(crate) use listen::Listen;
#[cfg(test)]
pub(crate) use load::parse;
pub(crate) use load::{client_security, from_flags, load, load_with_aliases, users_file};
pub(crate) use operations::Log;
pub(crate) use problem::Problems;
pub(crate) use restart::{fixed_settings, needs_restart};
pub(crate) use security::ClusterSecurity;
pub(crate) use stamp::{Stamp, Stamps};
pub(crate) use top::Config;
pub(crate) use units::duration;
pub(crate) use warnings::{certificates, warnings};
