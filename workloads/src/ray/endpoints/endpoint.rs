//! An endpoint, a change to the table, and what a server does with one.

use serde::{Deserialize, Serialize};

use super::Terms;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Endpoint {
    /// What the `application` metadata of a call names.
    pub name: String,
    /// The prefix of the plain HTTP/2 paths that it serves.
    pub route: String,
    #[serde(flatten)]
    pub terms: Terms,
}

/// One step of the table. No core or watcher ever sees half of it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Change {
    /// The endpoint that was deleted, or whose route was taken over.
    pub removed: Option<String>,
    /// A new endpoint, which goes last in the table, or new values for one that keeps its place.
    pub set: Option<Endpoint>,
}

/// The calls that an endpoint has at one moment, on all cores.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Occupancy {
    pub ongoing: u64,
    pub queued: u64,
    pub held: bool,
}

/// A running server's table, as its control thread sees it.
pub(crate) trait Live: Send + 'static {
    /// Passes on a change that is on disk, and returns once every core has it or has stopped.
    fn apply(&mut self, change: &Change);

    /// Makes the admitted calls of an endpoint of the table wait, or lets them go on.
    fn hold(&mut self, name: &str, held: bool);

    /// Of an endpoint of the table.
    fn occupancy(&self, name: &str) -> Occupancy;
}
