//! `--dump`: the bytes that a run works on, for anyone to check.

use std::fs;
use std::path::Path;

use ringlab_engine::{Entry, Error, Result};

use crate::model::Plan;
use crate::plan::find_workload;

pub(super) struct Dump<'a> {
    path: &'a Path,
    bytes: Vec<u8>,
}

impl<'a> Dump<'a> {
    /// Fails unless all points that will run have the same bytes.
    pub(super) fn of(
        workloads: &[Entry],
        plan: &Plan,
        path: &'a Path,
        out: Option<&Path>,
    ) -> Result<Self> {
        let refuse = |problem: &str| Error::Usage(format!("--dump: {problem}"));
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        if path.is_dir() || folder.is_some_and(|folder| !folder.is_dir() && Some(folder) != out) {
            return Err(refuse(&format!(
                "{} is no file in a folder that exists; choose another",
                path.display()
            )));
        }
        let mut first: Option<Vec<u8>> = None;
        for experiment in &plan.experiments {
            let name = &experiment.workload;
            let dump = find_workload(workloads, name)?.dump();
            let dump =
                dump.ok_or_else(|| refuse(&format!("{name} has nothing to write; leave it out")))?;
            for point in experiment.points.iter().filter(|point| point.skipped.is_none()) {
                let bytes = dump(&point.params)?;
                if *first.get_or_insert_with(|| bytes.clone()) != bytes {
                    return Err(refuse(
                        "the points have different bytes, and there is one file; run them one at a time",
                    ));
                }
            }
        }
        Ok(Self { path, bytes: first.unwrap_or_default() })
    }

    /// The run's folder exists by now, so the file may be in it.
    pub(super) fn write(self) -> Result<()> {
        fs::write(self.path, self.bytes).map_err(|error| {
            Error::Usage(format!(
                "--dump: could not write {}: {error}; choose another file",
                self.path.display()
            ))
        })
    }
}
