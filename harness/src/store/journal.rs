//! `trials.jsonl`, open for appending by this process alone.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ringlab_engine::{Error, Report, Result, Site};
use signal_hook::consts::SIGXFSZ;

use super::{JOURNAL_FILE, PROFILES_FILE, Warn, lines, profiles};
use crate::model::{ProfileRecord, Record, ServerOutput};

/// Writing out takes as long as a short trial, so it is done at most this often.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Journal {
    file: File,
    path: PathBuf,
    last_sync: Instant,
}

impl Journal {
    /// Fails if the folder already has one, so that of two runs only one can claim it.
    pub(super) fn create(folder: &Path, warn: Warn) -> Result<Self> {
        Self::open(folder, OpenOptions::new().create_new(true), warn)
    }

    pub(crate) fn reopen(folder: &Path, warn: Warn) -> Result<Self> {
        let path = lines::path_in(folder);
        if !path.ends_with(JOURNAL_FILE) {
            let shown = path.display();
            return Err(Error::Usage(format!("{shown} can't be added to; run gunzip on it first")));
        }
        Self::open(folder, &mut OpenOptions::new(), warn)
    }

    fn open(folder: &Path, options: &mut OpenOptions, warn: Warn) -> Result<Self> {
        let path = folder.join(JOURNAL_FILE);
        let shown = path.display();
        // With this signal caught, a limit on file size is an error like any other full disk.
        let file = signal_hook::flag::register(SIGXFSZ, Arc::default())
            .and_then(|_| options.read(true).append(true).open(&path))
            .map_err(|error| Error::Usage(format!("could not write to {shown}: {error}")))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                let remedy = "wait for it, or read what it has with `ringlab report`";
                return Err(Error::Usage(format!("another ringlab is writing {shown}; {remedy}")));
            }
            // Some network file systems have no locks.
            Err(TryLockError::Error(error)) => warn(&format!(
                "could not lock {shown} ({error}), so make sure that no second ringlab resumes this run"
            )),
        }
        Ok(Self { file, path, last_sync: Instant::now() })
    }

    /// Cuts the file to `length` bytes, and makes sure that the next record starts on a line of its own.
    pub(crate) fn continue_at(&mut self, length: u64) -> Result<()> {
        let mut cut = || {
            self.file.set_len(length)?;
            let mut last = [b'\n'];
            if let Some(offset) = length.checked_sub(1) {
                self.file.read_exact_at(&mut last, offset)?;
            }
            if last == [b'\n'] { Ok(()) } else { self.file.write_all(b"\n") }
        };
        cut().map_err(|error| self.failure(&error))
    }

    pub(crate) fn append(&mut self, record: &Record) -> Result<()> {
        let mut append = || {
            let line = serde_json::to_string(record)? + "\n";
            let length = self.file.metadata()?.len();
            if let Err(error) = self.file.write_all(line.as_bytes()) {
                // If this fails too, readers skip the torn line.
                let _ = self.file.set_len(length);
                return Err(error);
            }
            Ok(())
        };
        append().map_err(|error| self.failure(&error))?;
        if self.last_sync.elapsed() < SYNC_INTERVAL { Ok(()) } else { self.sync() }
    }

    /// Writing out between trials survives a crash of the kernel under test, and keeps the disk's
    /// interrupts out of a later trial.
    pub(crate) fn sync(&mut self) -> Result<()> {
        self.last_sync = Instant::now();
        self.file.sync_data().map_err(|error| self.failure(&error))
    }

    /// Stores a trial's trace beside the journal, if it has one, and gives its path in the run.
    pub(crate) fn keep_trace(&self, processes: &[(Site, Report)]) -> Result<Option<String>> {
        let folder = self.path.parent().expect("the journal is in a folder");
        let has_trace = processes.iter().any(|(_, report)| !report.trace.is_empty());
        has_trace.then(|| super::trace::write(folder, processes)).transpose().map_err(|error| {
            let shown = folder.display();
            Error::Failed(format!("could not write a trace into {shown}: {error}; make room"))
        })
    }

    /// Adds what an outside server printed in a trial to its log beside the journal.
    pub(crate) fn keep_output(&self, record: &Record, output: &ServerOutput) -> Result<()> {
        let folder = self.path.parent().expect("the journal is in a folder");
        super::server_logs::append(folder, record, output).map_err(|error| {
            let shown = folder.display();
            Error::Failed(format!(
                "could not write a server's log into {shown}: {error}; make room"
            ))
        })
    }

    pub(crate) fn keep_profile(&self, record: &ProfileRecord) -> Result<()> {
        self.with_profiles(|folder| profiles::append(folder, record))
    }

    /// Cuts the file of profiles to `length` bytes.
    pub(crate) fn continue_profiles_at(&self, length: u64) -> Result<()> {
        self.with_profiles(|folder| profiles::truncate(folder, length))
    }

    fn with_profiles(&self, write: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
        write(self.path.parent().expect("the journal is in a folder")).map_err(|error| {
            let path = self.path.with_file_name(PROFILES_FILE);
            Error::Failed(format!("could not write to {}: {error}; make room", path.display()))
        })
    }

    fn failure(&self, error: &io::Error) -> Error {
        Error::Failed(format!("could not write to {}: {error}; make room", self.path.display()))
    }
}
