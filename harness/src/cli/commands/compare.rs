//! `ringlab compare`.

use std::collections::HashSet;
use std::path::{self, Component, Path, PathBuf};

use ringlab_engine::{Entry, Error, Result};

use crate::analysis::comparison::{Comparison, Input, Measured, Outcome, State};
use crate::cli::Compare;
use crate::model::Run;
use crate::report::{self, Format, Page};
use crate::store::{self, s3::Source};
use crate::{Exit, console, text};

pub(crate) fn compare(workloads: &[Entry], request: &Compare) -> Result<Exit> {
    refuse_idle_metrics(request)?;
    let [base, other] = sides(request)?;
    let (base, other) = (load(&base, request)?, load(&other, request)?);
    for own in
        other.iter().filter(|own| base.iter().any(|twin| twin.fingerprint == own.fingerprint))
    {
        console::warning(&format!("{} is on both sides, and is compared with itself", own.place));
    }
    let folders: Vec<PathBuf> =
        base.iter().chain(&other).map(|own| resolve(&own.run.folder)).collect();
    let comparison = Comparison::of(workloads, [&base, &other], &request.ignored)?;
    let gate = request.gate.judge(&comparison)?;

    let (mut made, mut written) = (Vec::new(), Vec::new());
    if let Some(out) = &request.out {
        // A job finds its folders even if nothing matched.
        made.extend(report::LUDWIG_FOLDERS.map(|name| out.join(name)));
        let sheets = report::ludwig_files(&comparison).into_iter();
        written.extend(sheets.map(|(path, text)| (out.join(path), text)));
    }
    written.extend(request.exports.files(|| Ok(Page::of_comparison(&comparison, gate.as_ref())))?);
    let is_inside = |path: &Path| folders.iter().any(|folder| resolve(path).starts_with(folder));
    if let Some(path) =
        made.iter().chain(written.iter().map(|(path, _)| path)).find(|path| is_inside(path))
    {
        return Err(Error::Usage(format!(
            "{} lies in a run that is compared, and those are never changed; choose another place",
            path.display()
        )));
    }
    let printed = console::print(&request.format.comparison(&comparison, gate.as_ref()));
    let saved = printed
        .and(made.iter().try_for_each(|path| store::make_folder(path)))
        .and(written.iter().try_for_each(|(path, text)| store::export(path, text)));
    match (judge(&comparison, gate.as_ref()), saved) {
        // A job that looks for a regression must hear of it, whatever else went wrong.
        (Exit::Regression, Err(error)) => {
            console::error(&error.to_string());
            Ok(Exit::Regression)
        }
        (exit, saved) => saved.map(|()| exit),
    }
}

fn refuse_idle_metrics(request: &Compare) -> Result<()> {
    let has_pictures = request.exports.html.is_some() || request.exports.plots.is_some();
    let has_all = matches!(request.format, Format::Csv | Format::Json);
    if request.view.metrics.is_some() && has_all && !has_pictures {
        return Err(Error::Usage(
            "--metrics chooses what tables show, and CSV and JSON always have every metric; leave it out"
                .to_owned(),
        ));
    }
    Ok(())
}

/// Runs that have no flag fill the sides that have none, the base first.
fn sides(request: &Compare) -> Result<[Vec<PathBuf>; 2]> {
    let mut sides = request.sides.clone();
    let mut bare = request.bare.iter().cloned();
    for side in sides.iter_mut().filter(|side| side.is_empty()) {
        side.extend(bare.next());
    }
    if bare.next().is_some() || sides.iter().any(Vec::is_empty) {
        return Err(Error::Usage(
            "name two runs, BASE and EXPERIMENTAL; for more, list them after --base and --experimental"
                .to_owned(),
        ));
    }
    Ok(sides)
}

fn load(places: &[PathBuf], request: &Compare) -> Result<Vec<Input>> {
    let mut seen = HashSet::new();
    let load = |place: &PathBuf| {
        let source = Source::open(place, console::warning)?;
        let (mut run, damage) = Run::salvage(source.folder(), console::warning)
            .map_err(|error| source.explain(&error))?;
        let fingerprint = run.fingerprint()?;
        if !seen.insert(fingerprint) {
            return Err(Error::Usage(format!(
                "{} is named twice on one side, or is a copy of another run there, which would hide the noise; name each run once",
                place.display()
            )));
        }
        request.view.apply(&mut run.manifest.plan.experiments)?;
        let damage = damage.iter().map(|error| source.explain(error).to_string()).collect();
        Ok(Input { place: source.place(), fingerprint, details: run.details()?, run, damage })
    };
    places.iter().map(load).collect()
}

/// A path without links, of which the last parts need not exist yet.
fn resolve(path: &Path) -> PathBuf {
    let path = path::absolute(path).unwrap_or_else(|_| path.to_owned());
    path.components().fold(PathBuf::new(), |mut real, part| {
        if part == Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
        }
        real.canonicalize().unwrap_or(real)
    })
}

/// Says why the comparison fails, if it does.
fn judge(comparison: &Comparison<'_>, gate: Option<&Outcome<'_>>) -> Exit {
    gate.iter().flat_map(|gate| &gate.notes).for_each(|note| console::warning(note));
    if let Some([first, more @ ..]) = gate.map(|gate| &gate.reasons[..]) {
        let more = (!more.is_empty()).then(|| format!(" (and {} more)", more.len()));
        console::error(&format!("the gate tripped: {first}{}", more.unwrap_or_default()));
        return Exit::Regression;
    }
    if let Some(doubts) = gate.map(|gate| gate.doubts.len()).filter(|&doubts| doubts > 0) {
        let doubts = text::counted(doubts, "doubt");
        console::warning(&format!(
            "the gate is undecided, with {doubts}, such as an interval too wide to tell; --strict \
             makes that trip it"
        ));
    }
    let lone = comparison.only_base.len() + comparison.only_other.len();
    if lone > 0 {
        console::warning(&format!("{} on one side only", text::counted(lone, "point")));
    }
    let is_broken = |point: &&Measured<'_>| matches!(point.state, State::Failed | State::Damaged);
    let broken = comparison.pairs.iter().find(|pair| comparison.points(pair).iter().any(is_broken));
    let fault = match (broken, comparison.damage().next()) {
        (_, Some(damage)) => damage.clone(),
        (Some(pair), _) => format!("a broken point could not be compared: {}", pair.label),
        _ if comparison.compared().next().is_none() => {
            "no point has figures on both sides; --ignore PARAM matches across a parameter"
                .to_owned()
        }
        _ => return Exit::Done,
    };
    console::error(&fault);
    Exit::Failed
}
