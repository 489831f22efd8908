//! The table on disk: a redb file with one row for each endpoint.

mod read;
mod row;
#[cfg(test)]
mod tests;

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};

use redb::{Builder, Database, TableDefinition};
use ringlab_engine::{Error, Result};

use super::folder::Folder;
use super::table::{Place, Table};
use super::{Change, could_not};

const FILE: &str = "endpoints.redb";
/// A store gets its name only when it is whole, so a kill can't leave one that looks damaged.
const DRAFT: &str = "endpoints.redb.new";

const FORMAT: u64 = 1;
const FORMAT_KEY: &str = "format";
const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
const ROWS: TableDefinition<Place, &[u8]> = TableDefinition::new("endpoints");

const CACHE: usize = 64 << 20;

type Written<T = ()> = std::result::Result<T, redb::Error>;
type Rows<'a> = redb::Table<'a, Place, &'static [u8]>;

/// The store of a folder that has been taken.
pub(super) struct Store {
    /// It comes first, so that it is closed before the folder is given up.
    open: Option<Open>,
    /// Whether a write has failed, and the file may have a change that was refused.
    in_doubt: bool,
    path: PathBuf,
    pub folder: Folder,
}

struct Open {
    database: Database,
    inode: u64,
}

impl Store {
    pub fn new(folder: Folder) -> Self {
        Self { open: None, in_doubt: false, path: folder.path().join(FILE), folder }
    }

    pub fn read(&self) -> Result<Table> {
        Ok(read::table(&self.path)?.unwrap_or_default())
    }

    /// Opens a file that has just been read, so that the first change doesn't pay for that. If it
    /// can't be written, a server can still serve, and that change will say what is wrong.
    pub fn prepare(&mut self) {
        if self.open.is_none() {
            self.open =
                open(&self.path, &mut OpenOptions::new()).ok().filter(|_| self.sync().is_ok());
        }
    }

    /// Puts a change to `table` on disk. After an error, the store still has `table`.
    pub fn write(&mut self, table: &Table, change: &Change) -> Result<()> {
        self.edit(table, |rows| {
            if let Some(name) = &change.removed {
                rows.remove(table.place_of(name))?;
            }
            if let Some(endpoint) = &change.set {
                rows.insert(table.place_of(&endpoint.name), &*row::encode(endpoint))?;
            }
            Ok(())
        })
    }

    /// Puts `new` in the place of `table`, in one transaction.
    pub fn replace(&mut self, table: &Table, new: &Table) -> Result<()> {
        self.edit(table, |rows| fill(rows, new))
    }

    /// Takes back whatever a failed write has left in the file.
    pub fn settle(&mut self, table: &Table) -> Result<()> {
        if self.in_doubt && self.read()? != *table {
            self.open = Some(self.reopen(table)?);
        }
        Ok(())
    }

    /// Deletes the file, and says whether there was one. [`Self::sync`] makes that last.
    pub fn remove(&mut self) -> Result<bool> {
        remove_if_there(&self.folder.path().join(DRAFT))?;
        let existed = remove_if_there(&self.path)?;
        (self.open, self.in_doubt) = (None, false);
        Ok(existed)
    }

    pub fn sync(&self) -> Result<()> {
        self.folder.sync().map_err(could_not("sync the folder", self.folder.path()))
    }

    fn edit(&mut self, table: &Table, edit: impl FnOnce(&mut Rows<'_>) -> Written) -> Result<()> {
        // What goes into a file that has lost its name is lost with it.
        let has_name =
            |open: &Open| fs::metadata(&self.path).is_ok_and(|at| at.ino() == open.inode);
        let open = match self.open.take().filter(has_name) {
            Some(open) => open,
            None => self.reopen(table)?,
        };
        let Err(error) = commit(&open.database, edit) else {
            self.open = Some(open);
            return Ok(());
        };
        // redb refuses everything after an I/O error, until it is opened again.
        read::without_panic(AssertUnwindSafe(|| drop(open)));
        self.in_doubt = true;
        Err(match self.settle(table) {
            Ok(()) => self.unwritten(&error),
            Err(_) => Error::Failed(format!(
                "could not write {}: {error}; the change is not in effect, but the file may have \
                 it until a later write succeeds, so mend the cause and try again",
                self.path.display()
            )),
        })
    }

    /// Opens the file for writing, with exactly `table` in it.
    fn reopen(&mut self, table: &Table) -> Result<Open> {
        let opened = match read::table(&self.path)? {
            None => self.create(table),
            Some(stored) if stored == *table => open(&self.path, &mut OpenOptions::new()),
            Some(_) if self.in_doubt => open(&self.path, &mut OpenOptions::new())
                .and_then(|open| commit(&open.database, |rows| fill(rows, table)).map(|()| open)),
            Some(_) => {
                return Err(Error::Failed(format!(
                    "another program has changed {}; restart the server to use what it has now",
                    self.path.display()
                )));
            }
        };
        let open = opened.map_err(|error| self.unwritten(&error))?;
        self.sync()?;
        self.in_doubt = false;
        Ok(open)
    }

    fn create(&self, table: &Table) -> Written<Open> {
        let draft = self.folder.path().join(DRAFT);
        let created = open(&draft, OpenOptions::new().create(true).truncate(true).mode(0o600))
            .and_then(|open| {
                let transaction = open.database.begin_write()?;
                transaction.open_table(META)?.insert(FORMAT_KEY, FORMAT)?;
                transaction.commit()?;
                commit(&open.database, |rows| fill(rows, table))?;
                fs::rename(&draft, &self.path)?;
                Ok(open)
            });
        // A draft that stays does no harm, and the first error is the one to report.
        created.inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    fn unwritten(&self, error: &redb::Error) -> Error {
        Error::Failed(format!(
            "could not write {}: {error}; nothing has changed, so mend the cause and try again",
            self.path.display()
        ))
    }
}

/// What a server that started now would find in `dir`, whoever has it.
pub(crate) fn stored(dir: &Path) -> Result<Table> {
    Ok(read::table(&dir.join(FILE))?.unwrap_or_default())
}

fn builder() -> Builder {
    let mut builder = Builder::new();
    builder.set_cache_size(CACHE);
    builder
}

fn open(path: &Path, options: &mut OpenOptions) -> Written<Open> {
    let file: File = options.read(true).write(true).open(path)?;
    let inode = file.metadata()?.ino();
    guarded(|| Ok(Open { database: builder().create_file(file)?, inode }))
}

fn commit(database: &Database, edit: impl FnOnce(&mut Rows<'_>) -> Written) -> Written {
    guarded(|| {
        let mut transaction = database.begin_write()?;
        // With one phase, damage to the last commit looks like a crash during it, and redb would
        // drop an acknowledged change without a word.
        transaction.set_two_phase_commit(true);
        edit(&mut transaction.open_table(ROWS)?)?;
        Ok(transaction.commit()?)
    })
}

/// A file may also be damaged while it is open.
fn guarded<T>(work: impl FnOnce() -> Written<T>) -> Written<T> {
    let damaged = || Err(io::Error::other("the file is damaged").into());
    read::without_panic(AssertUnwindSafe(work)).unwrap_or_else(damaged)
}

fn fill(rows: &mut Rows<'_>, table: &Table) -> Written {
    rows.retain(|_, _| false)?;
    for (place, endpoint) in table.rows() {
        rows.insert(place, &*row::encode(endpoint))?;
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
