//! `ringlab compare`.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use ringlab_engine::{Entry, Error, Result};

use super::args::{self, all, path, required, setting, switch, word};
use super::report::{has_tripped, page_args, page_files};
use super::{Exit, help, method};
use crate::analysis::comparison::{Comparison, Input, Outcome, PooledPoint, State, gate};
use crate::model::{Rule, Run};
use crate::plan::View;
use crate::plan::method::MARGIN;
use crate::report::{self, Format, Page};
use crate::store::{self, s3::Source};
use crate::{console, text};

const GATE: &str = "fail-on-regression";

const EXAMPLES: [&str; 4] = [
    "ringlab compare results/before results/after --html change.html",
    "ringlab compare results/epoll results/io_uring --ignore backend",
    "ringlab compare --base results/old-1 results/old-2 --experimental results/new-1 results/new-2",
    "ringlab compare s3://lab/main results/branch --fail-on-regression 5% --format markdown",
];

pub(super) fn command() -> Command {
    let repeated = |arg: Arg| arg.action(ArgAction::Append);
    let side = |name, help| repeated(path(name, "RUN", help).long(name).num_args(1..));
    let gate = Arg::new(GATE)
        .long(GATE)
        .value_name("[METRIC=]N%")
        .help("Exit with 3 if the headline, or METRIC, is worse by more than this; may be repeated")
        .allow_hyphen_values(true)
        .value_parser(value_parser!(Rule));
    let ignore = word("ignore", "PARAM", "Match points across this parameter; may be repeated");
    let strict = switch("strict", "Trip the gate also if an interval is too wide to tell");
    let output = [
        args::format(),
        word("metrics", "NAMES", "Which metrics the tables show, or 'all'; the first is judged"),
        method::margin(),
        path("out", "DIR", "Write CSV files here, in the layout of Ludwig's summary").long("out"),
    ];
    Command::new("compare")
        .about("Say what changed between two runs")
        .override_usage(format!(
            "{0} compare BASE EXPERIMENTAL [OPTIONS]\n       \
             {0} compare --base RUN... --experimental RUN... [OPTIONS]",
            help::program()
        ))
        .after_help(help::footer("A run is a folder, or s3://BUCKET/PREFIX.", EXAMPLES))
        .arg_required_else_help(true)
        .arg(repeated(path("runs", "RUN", "The base, and then the experimental run").num_args(1..)))
        .arg(side("base", "The runs of the base, such as one per reboot; may be repeated"))
        .arg(side("experimental", "The experimental runs; may be repeated"))
        .arg(repeated(ignore).value_delimiter(','))
        .arg(repeated(gate))
        .arg(strict.requires(GATE))
        .args(output.into_iter().chain(page_args()).map(|arg| arg.help_heading("Output")))
}

pub(super) fn run(workloads: &[Entry], args: &ArgMatches) -> Result<Exit> {
    let format: Format = required(args, "format");
    let (metrics, margin) = (setting(args, "metrics"), setting(args, MARGIN));
    let view = View { metrics, compare_by: None, margin, gate: None };
    let has_pictures = args.contains_id("html") || args.contains_id("plots");
    if view.metrics.is_some() && matches!(format, Format::Csv | Format::Json) && !has_pictures {
        let problem =
            "--metrics chooses what tables show, and CSV and JSON always have every metric";
        return Err(Error::Usage(format!("{problem}; leave it out")));
    }
    let [base, other] = sides(args)?;
    let (base, other) = (load(&base, &view)?, load(&other, &view)?);
    let is_in_base = |own: &&Input| base.iter().any(|run| run.fingerprint == own.fingerprint);
    for own in other.iter().filter(is_in_base) {
        console::warning(&format!("{} is on both sides, and is compared with itself", own.place));
    }
    let folders: Vec<PathBuf> =
        base.iter().chain(&other).map(|own| resolve(&own.run.folder)).collect();
    let comparison = Comparison::of(workloads, [&base, &other], &all(args, "ignore"))?;
    let (rules, strict) = (all(args, GATE), args.get_flag("strict"));
    let gate = gate::between_runs(&comparison, rules, strict, report::describe_change)?;

    let (mut made, mut written) = (Vec::new(), Vec::new());
    if let Some(out) = args.get_one::<PathBuf>("out") {
        // A CI job expects these folders even if nothing matched.
        made.extend(report::LUDWIG_FOLDERS.map(|name| out.join(name)));
        let sheets = report::ludwig_files(&comparison).into_iter();
        written.extend(sheets.map(|(path, text)| (out.join(path), text)));
    }
    written.extend(page_files(args, || Ok(Page::of_comparison(&comparison, gate.as_ref())))?);
    let is_inside = |path: &Path| folders.iter().any(|folder| resolve(path).starts_with(folder));
    if let Some(path) =
        made.iter().chain(written.iter().map(|(path, _)| path)).find(|path| is_inside(path))
    {
        return Err(Error::Usage(format!(
            "{} lies in a run that is compared, and those are never changed; choose another place",
            path.display()
        )));
    }
    let printed = console::print(&format.comparison(&comparison, gate.as_ref(), console::screen()));
    let saved = printed
        .and(made.iter().try_for_each(|path| store::make_folder(path)))
        .and(written.iter().try_for_each(|(path, text)| store::export(path, text)));
    match (exit_status(&comparison, gate.as_ref()), saved) {
        // A regression decides the exit status, whatever else went wrong.
        (Exit::Regression, Err(error)) => {
            console::error(&error.to_string());
            Ok(Exit::Regression)
        }
        (exit, saved) => saved.map(|()| exit),
    }
}

/// The base's runs and the experimental ones. Runs without a flag fill the empty sides in order.
fn sides(args: &ArgMatches) -> Result<[Vec<PathBuf>; 2]> {
    let mut sides = ["base", "experimental"].map(|name| all(args, name));
    let mut bare = all::<PathBuf>(args, "runs").into_iter();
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

fn load(places: &[PathBuf], view: &View) -> Result<Vec<Input>> {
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
        view.apply(&mut run.manifest.plan.experiments)?;
        let damage = damage.iter().map(|error| source.explain(error).to_string()).collect();
        Ok(Input { place: source.place(), fingerprint, details: run.details()?, run, damage })
    };
    places.iter().map(load).collect()
}

/// A path without links, of which the last parts need not exist yet.
fn resolve(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    path.components().fold(PathBuf::new(), |mut real, part| {
        if part == Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
        }
        real.canonicalize().unwrap_or(real)
    })
}

/// Also prints why the comparison fails, if it does.
fn exit_status(comparison: &Comparison<'_>, gate: Option<&Outcome>) -> Exit {
    if gate.is_some_and(has_tripped) {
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
    let is_broken =
        |point: &&PooledPoint<'_>| matches!(point.state, State::Failed | State::Damaged);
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
