//! One core's copy of the endpoints, and how a call finds its own.
//!
//! The maps are trees, as a hash table would stall its core each time that it grew.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::refusal::Refusal;
use crate::ray::endpoints::Endpoint;
use crate::ray::proxy::gate::{Gate, Peaks};

/// An endpoint, as all cores share it.
pub(super) struct Entry {
    pub name: Arc<str>,
    pub route: Arc<str>,
    pub gate: Arc<Gate>,
    /// Its place in listings.
    rank: u64,
}

#[derive(Clone, Default)]
pub(super) struct Table {
    by_name: BTreeMap<Arc<str>, Arc<Entry>>,
    by_route: BTreeMap<Arc<str>, Arc<Entry>>,
    /// The highest rank that there has been, from 1.
    ranks: u64,
}

impl Table {
    /// An endpoint that is in the table already keeps its rank and its gate, with the old config.
    pub fn entry_for(&self, endpoint: &Endpoint, peaks: &Arc<Peaks>) -> Arc<Entry> {
        let (gate, rank) = match self.get(&endpoint.name) {
            Some(known) => (Arc::clone(&known.gate), known.rank),
            None => (Arc::new(Gate::new(endpoint.deployment, Arc::clone(peaks))), self.ranks + 1),
        };
        let (name, route) = (endpoint.name.as_str().into(), endpoint.route.as_str().into());
        Arc::new(Entry { name, route, gate, rank })
    }

    pub fn insert(&mut self, entry: Arc<Entry>) {
        self.remove(&entry.name);
        self.ranks = self.ranks.max(entry.rank);
        self.by_route.insert(Arc::clone(&entry.route), Arc::clone(&entry));
        self.by_name.insert(Arc::clone(&entry.name), entry);
    }

    pub fn remove(&mut self, name: &str) {
        if let Some(entry) = self.by_name.remove(name) {
            self.by_route.remove(&entry.route);
        }
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Entry>> {
        self.by_name.get(name)
    }

    /// Whether it has ever had an endpoint.
    pub fn is_populated(&self) -> bool {
        self.ranks > 0
    }

    pub fn in_order(&self) -> Vec<&Entry> {
        let mut entries: Vec<&Entry> = self.by_name.values().map(Arc::as_ref).collect();
        entries.sort_unstable_by_key(|entry| entry.rank);
        entries
    }

    /// As in Ray, a lone endpoint gets every call, whatever it names.
    #[inline]
    pub fn choose(&self, application: &[u8]) -> Result<&Arc<Entry>, Refusal> {
        match self.by_name.first_key_value() {
            Some((_, only)) if self.by_name.len() == 1 => Ok(only),
            _ if application.is_empty() => Err(Refusal::NoApplication),
            _ => {
                str::from_utf8(application).ok().and_then(|name| self.get(name)).ok_or_else(|| {
                    Refusal::UnknownApplication(String::from_utf8_lossy(application).into_owned())
                })
            }
        }
    }

    /// The longest route that is the path, or is followed in it by a slash. `/` matches all.
    pub fn route(&self, path: &str) -> Option<&Arc<Entry>> {
        let shorter = path.rmatch_indices('/').map(|(slash, _)| &path[..slash]);
        [path].into_iter().chain(shorter).chain(["/"]).find_map(|prefix| self.by_route.get(prefix))
    }
}
