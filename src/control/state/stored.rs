//! What a bridge remembers across restarts.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::replicas::ReplicatedState;
use crate::repoint::Overridden;
use crate::topics::{Catalog, NameSet};

#[derive(Clone, Default)]
pub(crate) struct Stored {
    pub shared: ReplicatedState,
    pub overridden: Overridden,
    /// By cluster code.
    pub catalogs: BTreeMap<String, Arc<Catalog>>,
    /// The names that clients held when the bridge stopped, a moment ago.
    pub holds: NameSet,
    /// False in what a bridge saves as it stops. Only then does it know its `holds`.
    pub is_running: bool,
}
