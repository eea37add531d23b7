//! Runs whole bridges against modelled clusters and clients, in virtual time, from a seed.
//!
//! A replica is the real control plane and the real connection driver. Only sockets, files and the
//! clock are replaced. `tests/simulate` runs many seeds, and shows that the checks can fail.

mod checks;
mod clients;
mod faults;
mod kafka;
mod network;
mod replica;
mod scenario;
mod tests;
mod world;
