//! What a running server does for each request. Nothing here touches a client's socket, so no
//! client can hold up another.

use std::sync::{Arc, Mutex};

use ringlab_engine::{Error, Result};

use super::change_log::ChangeLog;
use super::lock;
use super::protocol::{Listed, Reply, Request};
use crate::ray::endpoints::store::Store;
use crate::ray::endpoints::{Endpoint, LiveTable};

pub(super) struct Handler {
    pub tables: Mutex<(Store, Box<dyn LiveTable>)>,
    pub log: ChangeLog,
}

impl Handler {
    /// A poll gets the whole table. Waiting for changes is the session's job, outside the lock.
    pub fn handle(&self, request: Request) -> Result<Reply> {
        let mut tables = lock(&self.tables);
        let (store, live) = &mut *tables;
        let update = match request {
            Request::Set(endpoint) => store.set(endpoint)?,
            Request::Delete(name) => store.delete(&name)?,
            Request::Hold(name) => return hold(store, live.as_mut(), &name, true),
            Request::Release(name) => return hold(store, live.as_mut(), &name, false),
            Request::Clear => {
                return Ok(Reply::Cleared { existed: store.clear()?, is_served: true });
            }
            Request::List => {
                let listed = |own: &Endpoint| Listed::new(own, Some(live.occupancy(&own.name)));
                return Ok(Reply::Listed(store.table.endpoints().map(listed).collect()));
            }
            Request::Poll(_) => {
                let version = self.log.version();
                let rows: Vec<_> = store.table.rows.values().cloned().collect();
                drop(tables);
                let endpoints = rows.into_iter().map(Arc::unwrap_or_clone).collect();
                return Ok(Reply::Table { version, endpoints });
            }
        };
        // The disk comes first and the cores next, so whoever hears of a change can rely on it.
        if let Some(change) = &update.change {
            live.apply(change);
            self.log.publish(change.clone());
        }
        Ok(Reply::Updated(update))
    }
}

fn hold(store: &Store, live: &mut dyn LiveTable, name: &str, held: bool) -> Result<Reply> {
    if store.table.get(name).is_none() {
        return Err(Error::Usage(format!(
            "there is no endpoint '{name}'; `ringlab endpoints list` shows those there are"
        )));
    }
    let before = live.occupancy(name).held;
    live.hold(name, held);
    Ok(Reply::Held { before })
}
