//! Opens a run's records for reading, whether or not they have been through `gzip`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use ringlab_engine::Error;

use super::{JOURNAL_FILE, PACKED_JOURNAL_FILE};

/// Where both files are there, the plain one may have been continued since.
pub(super) fn path_in(folder: &Path) -> PathBuf {
    let [plain, packed] = [JOURNAL_FILE, PACKED_JOURNAL_FILE].map(|name| folder.join(name));
    if !plain.exists() && packed.exists() { packed } else { plain }
}

pub(super) fn open(path: &Path) -> io::Result<impl BufRead + use<>> {
    let file = File::open(path)?;
    let bytes: Box<dyn Read> = if path.ends_with(PACKED_JOURNAL_FILE) {
        Box::new(MultiGzDecoder::new(file))
    } else {
        Box::new(file)
    };
    Ok(BufReader::with_capacity(1 << 18, bytes))
}

pub(super) fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error + Copy {
    move |error| Error::Usage(format!("could not read {}: {error}", path.display()))
}
