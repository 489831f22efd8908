//! `ringlab report`, which is also how every run ends.

use std::path::Path;

use ringlab_engine::Result;

use crate::analysis::Results;
use crate::cli::Options;
use crate::model::{Run, Status};
use crate::report::{self, Page};
use crate::store::{self, s3::Source};
use crate::{Exit, console, text};

pub(crate) fn report(path: &Path, options: &Options) -> Result<Exit> {
    let source = Source::open(path, console::warning)?;
    let run = print(&source, options).map_err(|error| source.explain(&error))?;
    Ok(if options.strict { judge(&run, true) } else { Exit::Done })
}

/// Prints a run from its folder alone, so that a report shows what the run itself did.
pub(super) fn print(source: &Source, options: &Options) -> Result<Run> {
    let mut run = Run::load(source.folder(), console::warning)?;
    options.view.apply(&mut run.manifest.plan.experiments)?;
    let results = Results { place: source.place(), ..Results::of(&run)? };
    console::print(&options.format.results(&results))?;
    for (path, text) in options.exports.files(|| Page::of_run(&results))? {
        store::export(&path, &text)?;
    }
    if let Some(folder) = &options.exports.hlog {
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

/// Says why the run fails, if it does.
pub(super) fn judge(run: &Run, strict: bool) -> Exit {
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
