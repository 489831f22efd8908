//! Whoever has the folder keeps the table: it writes each change first, and then takes it on.

use std::path::Path;
use std::sync::Arc;

use ringlab_engine::{Error, Result};
use serde::{Deserialize, Serialize};
use signal_hook::consts::SIGXFSZ;

use super::folder::Folder;
use super::store::Store;
use super::table::Table;
use super::{Change, Endpoint, Live, Running, could_not, rules};

pub(crate) struct Keeper {
    store: Store,
    pub(super) table: Table,
    is_cleared: bool,
}

/// What came of setting or deleting an endpoint.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Update {
    /// Whether the table had an endpoint of that name.
    pub existed: bool,
    /// There is none if the table was already as asked.
    pub change: Option<Change>,
}

impl Keeper {
    /// Takes `dir` for a server and loads its table. A missing folder is made, and starts empty.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        let mut folder = Folder::make(dir.as_ref())?;
        folder.take_for_server()?;
        Self::load(folder)
    }

    /// Loads the table of a folder that has been taken.
    pub(super) fn load(folder: Folder) -> Result<Self> {
        // With this signal caught, a limit on file size is an error like any other full disk.
        signal_hook::flag::register(SIGXFSZ, Arc::default())
            .map_err(could_not("watch the limit on file size for", folder.path()))?;
        let store = Store::new(folder);
        Ok(Self { table: store.read()?, store, is_cleared: false })
    }

    /// The endpoints, in order.
    pub fn table(&self) -> Vec<Endpoint> {
        self.table.endpoints().cloned().collect()
    }

    /// Replaces the whole table in one transaction, before anyone serves it.
    pub fn preload(&mut self, endpoints: Vec<Endpoint>) -> Result<()> {
        let table = Table::in_order(endpoints)?;
        self.store.replace(&self.table, &table)?;
        self.table = table;
        Ok(())
    }

    /// Opens the admin socket, and passes every change on to `live` until the result is dropped.
    pub fn serve(mut self, live: Box<dyn Live>) -> Result<Running> {
        self.store.prepare();
        Running::start(self, live)
    }

    pub(super) fn folder(&self) -> &Folder {
        &self.store.folder
    }

    pub(super) fn set(&mut self, endpoint: Endpoint) -> Result<Update> {
        let existed = self.table.get(&endpoint.name).is_some();
        self.commit(Update { existed, change: self.table.plan_set(endpoint)? })
    }

    pub(super) fn delete(&mut self, name: &str) -> Result<Update> {
        rules::check_name(name)?;
        let change = self.table.plan_delete(name);
        self.commit(Update { existed: change.is_some(), change })
    }

    /// Deletes the store, and says whether there was one. The table stays, and takes no changes.
    pub(super) fn clear(&mut self) -> Result<bool> {
        let existed = self.store.remove()?;
        self.is_cleared = true;
        self.store.sync().map(|()| existed)
    }

    fn commit(&mut self, update: Update) -> Result<Update> {
        if self.is_cleared {
            return Err(Error::Failed(format!(
                "{} was cleared, so its server refuses changes until it restarts",
                self.folder().path().display()
            )));
        }
        match &update.change {
            Some(change) => {
                self.store.write(&self.table, change)?;
                self.table.apply(change);
            }
            // To say that nothing needs doing is to vouch for the disk.
            None => self.store.settle(&self.table)?,
        }
        Ok(update)
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        // A last try. Whoever asked for the change has been told that the file may have it.
        drop(self.store.settle(&self.table));
    }
}
