//! A second pass over a run's records, for the parts that statistics don't need.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::BufRead;

use ringlab_engine::{Error, Result};

use super::{JOURNAL_FILE, lines, without_bom};
use crate::model::{Detail, Details, Run, Status};

impl Run {
    /// The same for a run and for its copies, wherever they are.
    pub(crate) fn fingerprint(&self) -> Result<u64> {
        let path = lines::path_in(&self.folder);
        let unreadable = lines::unreadable(&path);
        let mut hasher = DefaultHasher::new();
        self.manifest.started_at.hash(&mut hasher);
        for line in lines::open(&path).map_err(unreadable)?.split(b'\n') {
            line.map_err(unreadable)?.hash(&mut hasher);
        }
        Ok(hasher.finish())
    }

    /// Every good trial's detail, without the intervals' histograms, which are most of a record.
    pub(crate) fn details(&self) -> Result<Details> {
        let mut details = Details::new();
        self.each_detail(|line, mut detail| {
            for interval in detail.iter_mut().flat_map(|detail| &mut detail.intervals) {
                interval.latency = None;
            }
            detail.iter_mut().for_each(Detail::number_generators);
            details.insert(line, detail);
            Ok(())
        })?;
        Ok(details)
    }

    /// Hands over each good trial's line number and detail, in the order in which they ran.
    pub(crate) fn each_detail(
        &self,
        mut take: impl FnMut(usize, Result<Detail>) -> Result<()>,
    ) -> Result<()> {
        let good = self.all_trials().filter(|trial| trial.status == Status::Ok);
        let wanted: HashSet<usize> = good.map(|trial| trial.line).collect();
        let path = lines::path_in(&self.folder);
        let unreadable = lines::unreadable(&path);
        let lines = lines::open(&path).map_err(unreadable)?.split(b'\n');
        for (bytes, number) in lines.zip(1..) {
            let bytes = bytes.map_err(unreadable)?;
            if wanted.contains(&number) {
                let detail = serde_json::from_slice(without_bom(&bytes)).map_err(|error| {
                    Error::Usage(format!(
                        "line {number} of {JOURNAL_FILE} is damaged ({error}); delete that line"
                    ))
                });
                take(number, detail)?;
            }
        }
        Ok(())
    }
}
