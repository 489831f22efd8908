//! Files that are made from runs. Each is written whole or not at all, and never over a run's own.

use std::collections::HashSet;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use ringlab_engine::{Error, Result};

use crate::store;

/// Leaves room for a number and an extension in the 255 bytes of a file's name.
const LONGEST_NAME: usize = 160;

/// Hands out names for files or folders that are safe, and distinct even where case is not.
#[derive(Default)]
pub(super) struct Names(HashSet<String>);

impl Names {
    pub(super) fn claim(&mut self, text: &str) -> String {
        let stem = store::safe_name(&text.replace('→', "to").replace('%', "pct"), LONGEST_NAME);
        let mut name = stem.clone();
        for attempt in 2_u64.. {
            if self.0.insert(name.to_lowercase()) {
                break;
            }
            name = format!("{stem}-{attempt}");
        }
        name
    }
}

/// Makes the folders that `path` needs, and replaces what is there.
pub(crate) fn write(path: &Path, text: &str) -> Result<()> {
    if store::is_own_file(path) {
        return Err(Error::Usage(format!(
            "{} is a file of a run, and stays as it is; choose another name",
            path.display()
        )));
    }
    let write = || -> io::Result<()> {
        // A device or a pipe, such as /dev/stdout, must be written to and not replaced.
        // /dev/stdout is a link to a regular file when the output is redirected to one.
        let is_stream =
            path.is_symlink() && (path.starts_with("/dev") || path.starts_with("/proc"));
        if is_stream || path.metadata().is_ok_and(|found| !found.is_file()) {
            return fs::write(path, text);
        }
        let folder =
            path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let ordinary = Permissions::from_mode(0o666);
        let mut draft = tempfile::Builder::new().permissions(ordinary).tempfile_in(folder)?;
        draft.write_all(text.as_bytes())?;
        draft.persist(path)?;
        Ok(())
    };
    write().map_err(|error| unwritable(path, &error))
}

pub(crate) fn make_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).map_err(|error| unwritable(path, &error))
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::Failed(format!("could not write {}: {error}; choose another place", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_in_their_folder_and_apart() {
        let mut names = Names::default();
        let claimed = ["../a b", "A/B", "..", "a → b, rate 50%"].map(|text| names.claim(text));
        assert_eq!(claimed, ["a-b", "A-B-2", "run", "a-to-b-rate-50pct"]);
        assert!(names.claim(&"語".repeat(300)).len() <= LONGEST_NAME);
    }
}
