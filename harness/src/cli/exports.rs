//! The flags that write a run or a comparison into files for people and other tools.

use std::path::PathBuf;

use clap::{Arg, ArgMatches};
use ringlab_engine::Result;

use super::path;
use crate::console;
use crate::report::Page;

#[derive(Default)]
pub(crate) struct Exports {
    pub(crate) html: Option<PathBuf>,
    pub(crate) plots: Option<PathBuf>,
    pub(crate) hlog: Option<PathBuf>,
}

impl Exports {
    /// The path and text of each file of `--plots` and `--html`. The page is made only for those.
    pub(crate) fn files(&self, page: impl Fn() -> Result<Page>) -> Result<Vec<(PathBuf, String)>> {
        let mut files = Vec::new();
        if self.html.is_none() && self.plots.is_none() {
            return Ok(files);
        }
        let page = page()?;
        if let Some(folder) = &self.plots {
            files.extend(page.plots()?.into_iter().map(|(name, svg)| (folder.join(name), svg)));
            if files.is_empty() {
                console::warning("--plots: no point has a figure, so there is no chart");
            }
        }
        if let Some(path) = &self.html {
            files.push((path.clone(), page.html()?));
        }
        Ok(files)
    }
}

pub(super) fn pictures() -> [Arg; 2] {
    [
        path("html", "FILE", "Write one page with charts and tables, which works offline")
            .long("html"),
        path("plots", "DIR", "Write each chart as an SVG file").long("plots"),
    ]
}

pub(super) fn of_report() -> impl Iterator<Item = Arg> {
    let hlog =
        path("hlog", "DIR", "Write an HdrHistogram interval log for each trial").long("hlog");
    pictures().into_iter().chain([hlog]).map(|arg| arg.help_heading("Output"))
}

/// A flag that the subcommand doesn't have is absent.
pub(super) fn read(matches: &ArgMatches) -> Exports {
    let given = |name| matches.try_get_one::<PathBuf>(name).ok().flatten().cloned();
    Exports { html: given("html"), plots: given("plots"), hlog: given("hlog") }
}
