//! The state folder, and the locks that give one process at a time the store in it.
//!
//! A process that uses the store holds a lock on the folder itself: a command briefly, and a server
//! for its life. A server also locks `server.lock`, so that a second server fails and does not wait.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{io, thread};

use ringlab_engine::{Error, Result};
use rustix::fs::{AtFlags, Mode, OFlags};

use super::could_not;

const SERVER_LOCK: &str = "server.lock";
const SOCKET: &str = "admin.sock";

/// The longest path that a `sockaddr_un` holds.
const LONGEST_ADDRESS: usize = 107;

/// How long a command or a server waits for the folder's lock.
pub(super) const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// A server that was killed a moment ago keeps its lock until the kernel has closed its files.
const SERVER_LOCK_TIMEOUT: Duration = Duration::from_millis(500);

pub(super) struct Folder {
    pub path: PathBuf,
    handle: File,
    server_lock: Option<File>,
}

impl Folder {
    /// Opens the folder, if it exists.
    pub fn find(path: &Path) -> Result<Option<Self>> {
        match rustix::fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()) {
            Ok(fd) => Ok(Some(Self { path: path.into(), handle: fd.into(), server_lock: None })),
            Err(rustix::io::Errno::NOENT) => Ok(None),
            Err(error) => Err(Error::Usage(format!(
                "could not open the folder {}: {error}; name a folder of your own, or a new one",
                path.display()
            ))),
        }
    }

    /// Opens the folder, and first makes it if need be.
    pub fn make(path: &Path) -> Result<Self> {
        if let Some(folder) = Self::find(path)? {
            return Ok(folder);
        }
        let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
        made.map_err(could_not("make the folder", path))?;
        Self::find(path)?.ok_or_else(|| could_not("open", path)(io::ErrorKind::NotFound))
    }

    /// The admin socket's path. If that is too long, it goes through the folder's descriptor.
    pub fn socket(&self) -> PathBuf {
        let plain = self.path.join(SOCKET);
        if plain.as_os_str().len() <= LONGEST_ADDRESS {
            return plain;
        }
        format!("/proc/self/fd/{}/{SOCKET}", self.handle.as_raw_fd()).into()
    }

    /// Unlinks through the descriptor, as the path may by now name another server's folder.
    pub fn remove_socket(&self) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.handle, SOCKET, AtFlags::empty())?)
    }

    /// Locks the store until this is dropped, unless another process has the lock.
    pub fn try_lock_store(&self) -> Result<bool> {
        self.try_lock(&self.handle)
    }

    /// Locks the store for a server, which waits for commands and not for another server.
    pub fn lock_for_server(&mut self) -> Result<()> {
        let (path, dir) = (self.path.join(SERVER_LOCK), self.path.display());
        let lock = OpenOptions::new().append(true).create(true).mode(0o600).open(&path);
        let lock = lock.map_err(could_not("open", &path))?;
        retry(SERVER_LOCK_TIMEOUT, || Ok(self.try_lock(&lock)?.then_some(())))?.ok_or_else(|| {
            Error::Failed(format!(
                "another server is already running on {dir}; stop it, or give this one its own --state"
            ))
        })?;
        self.server_lock = Some(lock);
        retry(LOCK_TIMEOUT, || Ok(self.try_lock_store()?.then_some(())))?.ok_or_else(|| self.busy())
    }

    pub fn busy(&self) -> Error {
        Error::Failed(format!(
            "{} has been in use for {} s by a process that does not answer or has too many \
             clients; try again, or end that process",
            self.path.display(),
            LOCK_TIMEOUT.as_secs()
        ))
    }

    /// Syncs the folder and its ancestors, as the folder itself may be new.
    pub fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()?;
        let device = rustix::fs::fstat(&self.handle)?.st_dev;
        for parent in self.path.canonicalize()?.ancestors().skip(1) {
            match File::open(parent) {
                Ok(parent) if rustix::fs::fstat(&parent)?.st_dev == device => parent.sync_all()?,
                Err(error) if error.kind() != io::ErrorKind::PermissionDenied => return Err(error),
                // Any ancestor that we made is readable, and on the same file system.
                _ => break,
            }
        }
        Ok(())
    }

    fn try_lock(&self, file: &File) -> Result<bool> {
        match file.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(could_not("lock", &self.path)(error)),
        }
    }
}

/// Repeats `attempt` until it gives a value, or `timeout` has passed.
pub(super) fn retry<T>(
    timeout: Duration,
    mut attempt: impl FnMut() -> Result<Option<T>>,
) -> Result<Option<T>> {
    let deadline = Instant::now() + timeout;
    loop {
        match attempt()? {
            None if Instant::now() < deadline => thread::sleep(Duration::from_millis(5)),
            outcome => return Ok(outcome),
        }
    }
}
