//! Finds a run a folder of its own. No run is ever overwritten.

use std::path::{Path, PathBuf};
use std::{fs, io};

use ringlab_engine::{Error, Result};

use super::{JOURNAL_FILE, Journal, MANIFEST_FILE, PACKED_JOURNAL_FILE, PROFILES_FILE, Warn};
use crate::model::Manifest;
use crate::text::{file_name, numbered_names};

const RESULTS: &str = "results";

/// Starts a run in `out`, or in a new folder under `results`.
pub(crate) fn create(
    out: Option<&Path>,
    manifest: &Manifest,
    warn: Warn,
) -> Result<(PathBuf, Journal)> {
    let folder = if let Some(out) = out {
        require_free(out)?;
        fs::create_dir_all(out).map_err(|error| unusable(out, &error))?;
        out.to_owned()
    } else {
        fresh_folder(manifest).map_err(|error| unusable(Path::new(RESULTS), &error))?
    };
    let journal = Journal::create(&folder, warn)?;
    if let Err(error) = manifest.write(&folder) {
        // An empty folder can be used again. The first error is the one to report.
        let _ = fs::remove_file(folder.join(JOURNAL_FILE));
        let path = folder.join(MANIFEST_FILE);
        return Err(Error::Failed(format!(
            "could not write {}: {error}; make room, or choose another folder with --out",
            path.display()
        )));
    }
    Ok((folder, journal))
}

/// Refuses a path that is neither new nor an empty folder.
pub(crate) fn require_free(out: &Path) -> Result<()> {
    match fs::read_dir(out).map(|mut entries| entries.next().is_none()) {
        Ok(true) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(unusable(out, &error)),
        Ok(false) => {
            let is_run = out.join(MANIFEST_FILE).exists();
            Err(Error::Usage(format!(
                "{} is not empty, and a run overwrites nothing; choose another folder with --out{}",
                out.display(),
                if is_run { ", or finish that run with --resume" } else { "" }
            )))
        }
    }
}

/// A run's folder, from its own path or from that of one of its files.
pub(crate) fn folder_of(path: &Path) -> &Path {
    match path.parent().filter(|_| is_own_file(path)) {
        Some(parent) if parent.as_os_str().is_empty() => Path::new("."),
        parent => parent.unwrap_or(path),
    }
}

pub(super) fn is_own_file(path: &Path) -> bool {
    let names = [MANIFEST_FILE, JOURNAL_FILE, PACKED_JOURNAL_FILE, PROFILES_FILE];
    path.is_file() && names.iter().any(|name| path.ends_with(name))
}

fn unusable(folder: &Path, error: &io::Error) -> Error {
    Error::Usage(format!(
        "could not use {} for the run: {error}; choose another folder with --out",
        folder.display()
    ))
}

fn fresh_folder(manifest: &Manifest) -> io::Result<PathBuf> {
    fs::create_dir_all(RESULTS)?;
    let time = manifest.started_at.replace(['-', ':', 'Z'], "").replace('T', "-");
    let stem = format!("{time}-{}", file_name(&manifest.plan.name));
    let mut folders = numbered_names(&stem).map(|name| Path::new(RESULTS).join(name));
    loop {
        let folder = folders.next().expect("they have no end");
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => return made.map(|()| folder),
        }
    }
}
