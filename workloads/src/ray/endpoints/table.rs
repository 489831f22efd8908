//! The table in memory. No step of a change looks at more than the rows that it touches.
//!
//! The maps are trees, as a hash table now and then moves all its entries at once.

use std::collections::BTreeMap;
use std::sync::Arc;

use ringlab_engine::{Error, Result};

use super::{Change, Endpoint, rules};

pub(crate) const MOST_ENDPOINTS: usize = 100_000;

/// A row's key in the store. It orders the table, and stays while its endpoint does.
pub(super) type Place = u64;

#[derive(Debug, Default)]
pub(crate) struct Table {
    /// Shared, so that a copy for a new watcher holds up a change as little as it can.
    rows: BTreeMap<Place, Arc<Endpoint>>,
    by_name: BTreeMap<String, Place>,
    by_route: BTreeMap<String, Place>,
}

impl PartialEq for Table {
    fn eq(&self, other: &Self) -> bool {
        self.rows == other.rows
    }
}

impl Table {
    /// A table of these rows, unless one breaks a rule or clashes with another.
    pub(super) fn of(rows: impl IntoIterator<Item = (Place, Endpoint)>) -> Result<Self> {
        let mut table = Self::default();
        for (place, endpoint) in rows {
            rules::check(&endpoint)?;
            if table.get(&endpoint.name).is_some() || table.by_route.contains_key(&endpoint.route) {
                let name = endpoint.name;
                return Err(Error::Usage(format!("the name or route of '{name}' is there twice")));
            }
            table.insert(place, endpoint);
        }
        Ok(table)
    }

    pub fn in_order(endpoints: Vec<Endpoint>) -> Result<Self> {
        Self::of((0..).zip(endpoints))
    }

    pub fn endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        self.rows.values().map(Arc::as_ref)
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = (Place, &Endpoint)> {
        self.rows.iter().map(|(&place, endpoint)| (place, endpoint.as_ref()))
    }

    pub(super) fn snapshot(&self) -> Vec<Arc<Endpoint>> {
        self.rows.values().cloned().collect()
    }

    pub fn get(&self, name: &str) -> Option<&Endpoint> {
        self.by_name.get(name).map(|place| self.rows[place].as_ref())
    }

    /// Where the endpoint of this name is, or else would go.
    pub(super) fn place_of(&self, name: &str) -> Place {
        let end = || self.rows.last_key_value().map_or(0, |(last, _)| last + 1);
        self.by_name.get(name).copied().unwrap_or_else(end)
    }

    /// What it takes to have `endpoint` in the table, if anything.
    pub fn plan_set(&self, endpoint: Endpoint) -> Result<Option<Change>> {
        rules::check(&endpoint)?;
        let old = self.get(&endpoint.name);
        if old == Some(&endpoint) {
            return Ok(None);
        }
        let holder = self.by_route.get(&endpoint.route).map(|place| &self.rows[place].name);
        let removed = holder.filter(|&holder| *holder != endpoint.name).cloned();
        if old.is_none() && removed.is_none() && self.rows.len() >= MOST_ENDPOINTS {
            return Err(Error::Failed(format!(
                "the table is full, with {MOST_ENDPOINTS} endpoints; delete one first"
            )));
        }
        Ok(Some(Change { removed, set: Some(endpoint) }))
    }

    pub fn plan_delete(&self, name: &str) -> Option<Change> {
        self.get(name).map(|_| Change { removed: Some(name.to_owned()), set: None })
    }

    pub fn apply(&mut self, change: &Change) {
        let set = change.set.as_ref().map(|endpoint| (self.place_of(&endpoint.name), endpoint));
        if let Some(name) = &change.removed {
            self.remove(name);
        }
        if let Some((place, endpoint)) = set {
            self.remove(&endpoint.name);
            self.insert(place, endpoint.clone());
        }
    }

    fn insert(&mut self, place: Place, endpoint: Endpoint) {
        self.by_name.insert(endpoint.name.clone(), place);
        self.by_route.insert(endpoint.route.clone(), place);
        self.rows.insert(place, Arc::new(endpoint));
    }

    fn remove(&mut self, name: &str) {
        if let Some(old) = self.by_name.remove(name).and_then(|place| self.rows.remove(&place)) {
            self.by_route.remove(&old.route);
        }
    }
}
