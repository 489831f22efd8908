//! Reads the lines of a run's journal, whether or not it has been through `gzip`.

use std::collections::HashSet;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use ringlab_engine::{Error, Result};

use super::{JOURNAL_FILE, LARGEST_JSON, PACKED_JOURNAL_FILE, without_bom};
use crate::model::{Detail, Details, Run, Status};

/// Where both files are there, the plain one may have been continued since.
pub(super) fn path_in(folder: &Path) -> PathBuf {
    let [plain, packed] = [JOURNAL_FILE, PACKED_JOURNAL_FILE].map(|name| folder.join(name));
    if !plain.exists() && packed.exists() { packed } else { plain }
}

/// Hands `take` each line's number and bytes, with its newline if it has one.
pub(super) fn each(path: &Path, mut take: impl FnMut(usize, &[u8]) -> Result<()>) -> Result<()> {
    let shown = path.display();
    let unreadable = |error| Error::Usage(format!("could not read {shown}: {error}"));
    let mut file: Box<dyn Read> = Box::new(File::open(path).map_err(unreadable)?);
    if path.ends_with(PACKED_JOURNAL_FILE) {
        file = Box::new(MultiGzDecoder::new(file));
    }
    let (mut reader, mut line) = (BufReader::with_capacity(1 << 18, file), Vec::new());
    for number in 1.. {
        line.clear();
        let mut bounded = reader.by_ref().take(LARGEST_JSON + 1);
        match bounded.read_until(b'\n', &mut line).map_err(unreadable)? as u64 {
            0 => break,
            1..=LARGEST_JSON => take(number, &line)?,
            _ => {
                let fault = format!("{shown}, line {number} has over {} MiB", LARGEST_JSON >> 20);
                return Err(Error::Usage(format!("{fault}; delete that line")));
            }
        }
    }
    Ok(())
}

/// Further passes over the journal, for what statistics don't need.
impl Run {
    /// The same for a run and for its copies, wherever they are.
    pub(crate) fn fingerprint(&self) -> Result<u64> {
        let mut hasher = DefaultHasher::new();
        self.manifest.started_at.hash(&mut hasher);
        each(&path_in(&self.folder), |_, line| {
            line.trim_ascii_end().hash(&mut hasher);
            Ok(())
        })?;
        Ok(hasher.finish())
    }

    /// Every good trial's detail, without the intervals' histograms, which are most of a record.
    pub(crate) fn details(&self) -> Result<Details> {
        let mut details = Details::new();
        self.each_detail(|line, mut detail| {
            if let Ok(detail) = &mut detail {
                detail.intervals.iter_mut().for_each(|interval| interval.latency = None);
                detail.number_generators();
            }
            details.insert(line, detail);
            Ok(())
        })?;
        Ok(details)
    }

    /// Hands `take` each good trial's line number and detail, in the order in which they ran.
    pub(crate) fn each_detail(
        &self,
        mut take: impl FnMut(usize, Result<Detail>) -> Result<()>,
    ) -> Result<()> {
        let good = self.all_trials().filter(|trial| trial.status == Status::Ok);
        let wanted: HashSet<usize> = good.map(|trial| trial.line).collect();
        each(&path_in(&self.folder), |number, line| {
            if !wanted.contains(&number) {
                return Ok(());
            }
            let detail =
                serde_json::from_slice(without_bom(line.trim_ascii_end())).map_err(|error| {
                    Error::Usage(format!(
                        "line {number} of {JOURNAL_FILE} is damaged ({error}); delete that line"
                    ))
                });
            take(number, detail)
        })
    }
}
