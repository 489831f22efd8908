//! `ringlab report`, which is also how every run ends.

use std::path::PathBuf;

use clap::{Arg, ArgMatches, Command};
use ringlab_engine::Result;

use super::args::{self, path, required, setting, switch, word};
use super::{Exit, help};
use crate::analysis::Results;
use crate::model::{Run, Status};
use crate::plan::View;
use crate::report::{self, Format, Page};
use crate::store::{self, s3::Source};
use crate::{console, text};

pub(super) const EXAMPLES: [&str; 3] = [
    "ringlab report results/before --html run.html",
    "ringlab report results/before --metrics all",
    "ringlab report s3://lab/main --format csv",
];

pub(super) fn command() -> Command {
    let hlog =
        path("hlog", "DIR", "Write an HdrHistogram interval log for each trial").long("hlog");
    Command::new("report")
        .about("Print a stored run, with every figure computed afresh")
        .after_help(help::footer("", EXAMPLES))
        .arg(path("run", "RUN", "The run's folder, or s3://BUCKET/PREFIX").required(true))
        .args(output_args())
        .args(page_args().into_iter().chain([hlog]).map(|arg| arg.help_heading("Output")))
}

/// The flags that `run` has too.
pub(super) fn output_args() -> [Arg; 4] {
    let baseline = "Whose first value is the baseline [default: the backend, else the first swept]";
    [
        args::format(),
        word("metrics", "NAMES", "Which metrics to show, or 'all'; the first gets the verdict"),
        word("compare-by", "PARAM", baseline),
        switch("strict", "Fail if a point is skipped or a trial has a warning"),
    ]
    .map(|arg| arg.help_heading("Output"))
}

/// The flags that `compare` has too.
pub(super) fn page_args() -> [Arg; 2] {
    let html = path("html", "FILE", "Write one page with charts and tables, which works offline");
    [html.long("html"), path("plots", "DIR", "Write each chart as an SVG file").long("plots")]
}

/// `run` prints its report through this file too, and lacks these flags.
fn export_path<'a>(args: &'a ArgMatches, flag: &str) -> Option<&'a PathBuf> {
    args.try_get_one(flag).ok().flatten()
}

/// The path and text of each file of `--plots` and `--html`. The page is made only for those.
pub(super) fn page_files(
    args: &ArgMatches,
    page: impl Fn() -> Result<Page>,
) -> Result<Vec<(PathBuf, String)>> {
    let (html, plots) = (export_path(args, "html"), export_path(args, "plots"));
    let mut files = Vec::new();
    if html.or(plots).is_none() {
        return Ok(files);
    }
    let page = page()?;
    if let Some(folder) = plots {
        files.extend(page.plots()?.into_iter().map(|(name, svg)| (folder.join(name), svg)));
        if files.is_empty() {
            console::warning("--plots: no point has a figure, so there is no chart");
        }
    }
    if let Some(path) = html {
        files.push((path.clone(), page.html()?));
    }
    Ok(files)
}

pub(super) fn view(args: &ArgMatches) -> View {
    View { metrics: setting(args, "metrics"), compare_by: setting(args, "compare-by") }
}

pub(super) fn run(args: &ArgMatches) -> Result<Exit> {
    let source = Source::open(&required::<PathBuf>(args, "run"), console::warning)?;
    let run = print(&source, args).map_err(|error| source.explain(&error))?;
    Ok(if args.get_flag("strict") { exit_status(&run, true) } else { Exit::Done })
}

/// Prints a run from its folder alone, so that a report shows what the run itself did.
pub(super) fn print(source: &Source, args: &ArgMatches) -> Result<Run> {
    let mut run = Run::load(source.folder(), console::warning)?;
    view(args).apply(&mut run.manifest.plan.experiments)?;
    let results = Results { place: source.place(), ..Results::of(&run)? };
    console::print(&required::<Format>(args, "format").results(&results, console::screen()))?;
    for (path, text) in page_files(args, || Page::of_run(&results))? {
        store::export(&path, &text)?;
    }
    if let Some(folder) = export_path(args, "hlog") {
        report::each_interval_log(&run, |name, text| store::export(&folder.join(name), text))?;
    }
    if let (Source::Local(folder), 1..) = (source, results.missing) {
        console::warning(&format!(
            "the run lacks {}; finish it with: ringlab run --resume {}{}",
            text::counted(results.missing, "trial"),
            text::shell_word(&folder.to_string_lossy()),
            run.manifest.launch.flags()
        ));
    }
    Ok(run)
}

/// Also prints why the run fails, if it does.
pub(super) fn exit_status(run: &Run, strict: bool) -> Exit {
    let with = |status| run.all_trials().filter(|trial| trial.status == status).count();
    let warned = run.all_trials().filter(|trial| !trial.warnings.is_empty()).count();
    let trials = |count| text::counted(count, "trial");
    let fault = match (with(Status::Ok), with(Status::Failed), with(Status::Skipped)) {
        (_, failed @ 1.., _) => format!("{} failed", trials(failed)),
        (0, ..) => "no trial could run".to_owned(),
        _ if !strict => return Exit::Done,
        (.., skipped @ 1..) => format!("--strict: the run skipped {}", trials(skipped)),
        _ if warned > 0 => format!("--strict: {} had a warning", trials(warned)),
        _ if run.missing() > 0 => "--strict: the run is unfinished".to_owned(),
        _ => return Exit::Done,
    };
    console::error(&fault);
    Exit::Failed
}
