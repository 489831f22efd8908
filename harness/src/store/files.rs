//! Writing a file whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use ringlab_engine::{Error, Result};

use super::folder::is_own_file;

/// Has `fill` write a temporary file, and renames that to `path`. It makes the folders on the way.
pub(super) fn replace(path: &Path, fill: impl Fn(&File) -> io::Result<()>) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    // The umask applies to this, as for any other file.
    let permissions = Permissions::from_mode(0o666);
    let draft = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
    fill(draft.as_file())?;
    draft.persist(path)?;
    Ok(())
}

/// Writes a file that is made from runs, such as a chart. It never replaces a run's own file.
pub(crate) fn export(path: &Path, text: &str) -> Result<()> {
    if is_own_file(path) {
        return Err(Error::Usage(format!(
            "{} is a file of a run, and stays as it is; choose another name",
            path.display()
        )));
    }
    // A device or a pipe must be written to and not replaced. /dev/stdout is a link to a regular
    // file when the output is redirected to one.
    let is_stream = path.is_symlink() && (path.starts_with("/dev") || path.starts_with("/proc"));
    let written = if is_stream || path.metadata().is_ok_and(|found| !found.is_file()) {
        fs::write(path, text)
    } else {
        replace(path, |mut file| file.write_all(text.as_bytes()))
    };
    written.map_err(|error| unwritable(path, &error))
}

pub(crate) fn make_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).map_err(|error| unwritable(path, &error))
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::Failed(format!("could not write {}: {error}; choose another place", path.display()))
}
