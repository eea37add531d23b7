//! What the bridge does to each request and response.

mod addresses;
mod fetch_sessions;
mod groups;
mod heartbeats;
mod large_batches;
mod meaning;
mod names;
mod order;
mod schema;
mod sweep;
mod transactions;
mod versions;
