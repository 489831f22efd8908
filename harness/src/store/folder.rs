//! Finds a run a folder of its own. No run is ever overwritten.

use std::path::{Path, PathBuf};
use std::{fs, io};

use ringlab_engine::{Error, Result};

use super::{JOURNAL_FILE, Journal, MANIFEST_FILE, PACKED_JOURNAL_FILE};
use crate::model::Manifest;

const RESULTS: &str = "results";
const LONGEST_NAME: usize = 48;

/// Starts a run in `out`, or in a new folder under `results`.
pub(crate) fn create(out: Option<&Path>, manifest: &Manifest) -> Result<(PathBuf, Journal)> {
    let folder = if let Some(out) = out {
        require_free(out)?;
        fs::create_dir_all(out).map_err(|error| unusable(out, &error))?;
        out.to_owned()
    } else {
        fresh_folder(manifest).map_err(|error| unusable(Path::new(RESULTS), &error))?
    };
    let journal = Journal::create(&folder)?;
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
        Ok(false) => Err(Error::Usage(format!(
            "{} is not empty, and a run overwrites nothing; choose another folder with --out{}",
            out.display(),
            if out.join(MANIFEST_FILE).exists() {
                ", or finish that run with --resume"
            } else {
                ""
            }
        ))),
    }
}

/// A run's folder, from its own path or from that of one of its two files.
pub(crate) fn folder_of(path: &Path) -> &Path {
    match path.parent().filter(|_| is_own_file(path)) {
        Some(parent) if parent.as_os_str().is_empty() => Path::new("."),
        parent => parent.unwrap_or(path),
    }
}

pub(crate) fn is_own_file(path: &Path) -> bool {
    path.is_file()
        && [MANIFEST_FILE, JOURNAL_FILE, PACKED_JOURNAL_FILE]
            .iter()
            .any(|name| path.ends_with(name))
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
    let mut folder = Path::new(RESULTS).join(&stem);
    for attempt in 2_u64.. {
        match fs::create_dir(&folder) {
            Ok(()) => break,
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                folder.set_file_name(format!("{stem}-{attempt}"));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(folder)
}

pub(crate) fn file_name(name: &str) -> String {
    safe_name(name, LONGEST_NAME)
}

/// The words of a name, in a form that needs no quoting and can't leave its folder.
pub(crate) fn safe_name(name: &str, most_bytes: usize) -> String {
    let words =
        name.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let joined = words.collect::<Vec<_>>().join("-");
    let fits = |&(start, c): &(usize, char)| start + c.len_utf8() <= most_bytes;
    let joined: String = joined.char_indices().take_while(fits).map(|(_, c)| c).collect();
    if joined.is_empty() { "run".to_owned() } else { joined }
}
