//! The durable table: a redb file with one row for each endpoint, and its copy in memory.
//!
//! A change is written first and applied in memory afterwards, so a failed write changes nothing.

mod read;
mod row;
#[cfg(test)]
mod tests;

use std::fs::{self, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use read::catch_panic;
use redb::{Builder, Database, TableDefinition};
use ringlab_engine::{Error, Result};
use signal_hook::consts::SIGXFSZ;
use tempfile::TempPath;

use super::admin::AdminServer;
use super::endpoint::Update;
use super::folder::Folder;
use super::table::{RowKey, Table};
use super::{Endpoint, LiveTable, could_not};

const FILE: &str = "endpoints.redb";
/// A new store is built here and then renamed, so a kill can't leave one that looks damaged.
const DRAFT: &str = "endpoints.redb.new";

const FORMAT: u64 = 1;
const FORMAT_KEY: &str = "format";
const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
const ROWS: TableDefinition<RowKey, &[u8]> = TableDefinition::new("endpoints");

const CACHE_BYTES: usize = 64 << 20;

type Written<T = ()> = std::result::Result<T, redb::Error>;
type Rows<'a> = redb::Table<'a, RowKey, &'static [u8]>;

/// The store of a folder that this process has locked.
pub(crate) struct Store {
    /// Declared first, so that the file is closed before the folder is unlocked.
    file: Option<OpenFile>,
    /// Whether a write has failed, so that the file may have a change that was refused.
    in_doubt: bool,
    is_cleared: bool,
    path: PathBuf,
    pub(super) table: Table,
    pub(super) folder: Folder,
}

struct OpenFile {
    database: Database,
    inode: u64,
}

impl Store {
    /// Locks `dir` for a server and loads its table. A missing folder is made, and starts empty.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        let mut folder = Folder::make(dir.as_ref())?;
        folder.lock_for_server()?;
        Self::load(folder)
    }

    pub(super) fn load(folder: Folder) -> Result<Self> {
        // With this signal caught, a limit on file size is an error like any other full disk.
        signal_hook::flag::register(SIGXFSZ, Arc::default())
            .map_err(could_not("watch the limit on file size for", &folder.path))?;
        Ok(Self::new(stored(&folder.path)?, folder))
    }

    pub(super) fn new(table: Table, folder: Folder) -> Self {
        let path = folder.path.join(FILE);
        Self { file: None, in_doubt: false, is_cleared: false, path, table, folder }
    }

    /// The endpoints, in order.
    pub fn table(&self) -> Vec<Endpoint> {
        self.table.endpoints().cloned().collect()
    }

    /// Replaces the whole table in one transaction, before anyone serves it.
    pub fn preload(&mut self, endpoints: Vec<Endpoint>) -> Result<()> {
        let table = Table::in_order(endpoints)?;
        self.write(|rows, _| fill(rows, &table))?;
        self.table = table;
        Ok(())
    }

    /// Opens the admin socket, and passes every change on to `live` until the result is dropped.
    pub fn serve(mut self, live: Box<dyn LiveTable>) -> Result<AdminServer> {
        // Opened now, so that the first change doesn't pay for it. A server can serve a file that
        // it can't write, and that change then reports the error.
        if self.file.is_none() {
            self.file =
                open(&self.path, &mut OpenOptions::new()).ok().filter(|_| self.sync().is_ok());
        }
        AdminServer::start(self, live)
    }

    pub(super) fn set(&mut self, endpoint: Endpoint) -> Result<Update> {
        let existed = self.table.get(&endpoint.name).is_some();
        self.update(Update { existed, change: self.table.plan_set(endpoint)? })
    }

    pub(super) fn delete(&mut self, name: &str) -> Result<Update> {
        let change = self.table.plan_delete(name);
        self.update(Update { existed: change.is_some(), change })
    }

    /// Deletes the file, and says whether there was one. The table stays, and takes no changes.
    pub(super) fn clear(&mut self) -> Result<bool> {
        remove_if_there(&self.folder.path.join(DRAFT))?;
        let existed = remove_if_there(&self.path)?;
        (self.file, self.in_doubt, self.is_cleared) = (None, false, true);
        self.sync().map(|()| existed)
    }

    fn update(&mut self, update: Update) -> Result<Update> {
        if self.is_cleared {
            return Err(Error::Failed(format!(
                "{} was cleared, so its server refuses changes until it restarts",
                self.folder.path.display()
            )));
        }
        let Some(change) = &update.change else {
            // "Nothing to do" tells the caller that the disk agrees with the table.
            return self.roll_back().map(|()| update);
        };
        self.write(|rows, table| {
            if let Some(name) = &change.removed {
                rows.remove(table.key_of(name))?;
            }
            if let Some(endpoint) = &change.set {
                rows.insert(table.key_of(&endpoint.name), &*row::encode(endpoint))?;
            }
            Ok(())
        })?;
        self.table.apply(change);
        Ok(update)
    }

    /// Undoes whatever a failed write has left in the file.
    fn roll_back(&mut self) -> Result<()> {
        if self.in_doubt && stored(&self.folder.path)? != self.table {
            self.file = Some(self.reopen()?);
        }
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        self.folder.sync().map_err(could_not("sync the folder", &self.folder.path))
    }

    fn write(&mut self, edit: impl FnOnce(&mut Rows<'_>, &Table) -> Written) -> Result<()> {
        // A write to a file that has been deleted or replaced would be lost.
        let is_linked =
            |file: &OpenFile| fs::metadata(&self.path).is_ok_and(|at| at.ino() == file.inode);
        let file = match self.file.take().filter(is_linked) {
            Some(file) => file,
            None => self.reopen()?,
        };
        let Err(error) = file.commit(|rows| edit(rows, &self.table)) else {
            self.file = Some(file);
            return Ok(());
        };
        // redb refuses everything after an I/O error, until it is opened again. Closing may panic.
        drop(catch_panic(|| drop(file)));
        self.in_doubt = true;
        Err(match self.roll_back() {
            Ok(()) => self.unwritten(&error),
            Err(_) => Error::Failed(format!(
                "could not write {}: {error}; the change is not in effect, but the file may have \
                 it until a later write succeeds, so mend the cause and try again",
                self.path.display()
            )),
        })
    }

    /// Opens the file for writing, with exactly the table in it.
    fn reopen(&mut self) -> Result<OpenFile> {
        let opened = match read::table(&self.path)? {
            None => self.create(),
            Some(stored) if stored == self.table => open(&self.path, &mut OpenOptions::new()),
            Some(_) if self.in_doubt => open(&self.path, &mut OpenOptions::new())
                .and_then(|file| file.commit(|rows| fill(rows, &self.table)).map(|()| file)),
            Some(_) => {
                return Err(Error::Failed(format!(
                    "another program has changed {}; restart the server to use what it has now",
                    self.path.display()
                )));
            }
        };
        let file = opened.map_err(|error| self.unwritten(&error))?;
        self.sync()?;
        self.in_doubt = false;
        Ok(file)
    }

    fn create(&self) -> Written<OpenFile> {
        let draft = TempPath::try_from_path(self.folder.path.join(DRAFT))?;
        let file = open(&draft, OpenOptions::new().create(true).truncate(true).mode(0o600))?;
        let transaction = file.database.begin_write()?;
        transaction.open_table(META)?.insert(FORMAT_KEY, FORMAT)?;
        transaction.commit()?;
        file.commit(|rows| fill(rows, &self.table))?;
        draft.persist(&self.path).map_err(|failed| failed.error)?;
        Ok(file)
    }

    fn unwritten(&self, error: &redb::Error) -> Error {
        Error::Failed(format!(
            "could not write {}: {error}; nothing has changed, so mend the cause and try again",
            self.path.display()
        ))
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // A last try. Whoever asked for the change has been told that the file may have it.
        drop(self.roll_back());
    }
}

/// The table that a server would load from `dir` now. It takes no lock.
pub(crate) fn stored(dir: &Path) -> Result<Table> {
    Ok(read::table(&dir.join(FILE))?.unwrap_or_default())
}

fn builder() -> Builder {
    let mut builder = Builder::new();
    builder.set_cache_size(CACHE_BYTES);
    builder
}

fn open(path: &Path, options: &mut OpenOptions) -> Written<OpenFile> {
    let file = options.read(true).write(true).open(path)?;
    let inode = file.metadata()?.ino();
    Ok(OpenFile { database: catch_panic(|| builder().create_file(file))??, inode })
}

impl OpenFile {
    fn commit(&self, edit: impl FnOnce(&mut Rows<'_>) -> Written) -> Written {
        // A file may also be damaged while it is open.
        catch_panic(|| {
            let mut transaction = self.database.begin_write()?;
            // With one phase, damage to the last commit looks like a crash during it, and redb
            // would silently drop an acknowledged change.
            transaction.set_two_phase_commit(true);
            edit(&mut transaction.open_table(ROWS)?)?;
            Ok(transaction.commit()?)
        })?
    }
}

fn fill(rows: &mut Rows<'_>, table: &Table) -> Written {
    rows.retain(|_, _| false)?;
    for (key, endpoint) in &table.rows {
        rows.insert(key, &*row::encode(endpoint))?;
    }
    Ok(())
}

pub(super) fn remove_if_there(path: &Path) -> Result<bool> {
    match fs::remove_file(path) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) => Err(could_not("delete", path)(error)),
    }
}
