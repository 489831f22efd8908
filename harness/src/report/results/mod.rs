//! The report of one run, or of its plan: which tables there are, and what is said around them.

pub(super) mod csv;
pub(super) mod finding;
pub(super) mod hlog;
pub(super) mod json;
mod notes;
mod rows;
mod tables;

use indexmap::IndexSet;

use super::document::Block;
use super::units;
use crate::analysis::{Findings, Results};
use crate::model::{DEBUG_CAVEAT, Experiment, Manifest, Plan, Point, TimeEstimate};
use crate::text::counted;
use notes::Footnotes;
use rows::Rows;

pub(super) fn document(results: &Results<'_>) -> Vec<Block> {
    let manifest = &results.run.manifest;
    let mut blocks = Vec::new();
    for findings in &results.experiments {
        blocks.extend(introduction(&manifest.plan, findings.experiment, manifest.host_names()));
        let footnotes = Footnotes::new(findings);
        let (rows, legend) = Rows::new(findings.experiment, row_order(findings));
        blocks.extend(legend.map(Block::Table));
        if let Some(of_metric) = findings.by_metric.first() {
            blocks.push(tables::verdicts(findings, of_metric, &rows, &footnotes).into());
            let lines =
                numbered(footnotes.sentences()).chain(notes::reading_aids(findings, of_metric));
            blocks.push(Block::Lines(lines.collect()));
        }
        let measured = rows.repeated(|point| usize::from(findings.summaries[point].ok > 0));
        if !measured.points.is_empty() {
            blocks.extend(tables::details(findings, &measured).into_iter().map(Block::Table));
        }
    }
    blocks.push(Block::Lines(caveats(results).chain([provenance(manifest)]).collect()));
    blocks
}

/// What would make the whole run mislead.
fn caveats(results: &Results<'_>) -> impl Iterator<Item = String> {
    let (manifest, missing) = (&results.run.manifest, results.missing);
    let planned = counted(manifest.plan.trials(), "trial");
    let unfinished = format!("The run is unfinished: it lacks {missing} of its {planned}.");
    (missing > 0).then_some(unfinished).into_iter().chain(debug_note(manifest, "The run"))
}

pub(super) fn debug_note(manifest: &Manifest, run: &str) -> Option<String> {
    manifest.build.is_debug().then(|| format!("{run} was made by {DEBUG_CAVEAT}."))
}

pub(super) fn plan(plan: &Plan, estimate: &TimeEstimate) -> Vec<Block> {
    let mut blocks = Vec::new();
    for experiment in &plan.experiments {
        blocks.extend(introduction(plan, experiment, None));
        let points = &experiment.points;
        let causes: IndexSet<&String> = points.iter().flat_map(|point| &point.skipped).collect();
        let (rows, legend) = Rows::new(experiment, (0..points.len()).collect());
        let lengths = rows.right("each trial", |point| {
            match points[point].skipped.as_ref().and_then(|cause| causes.get_index_of(cause)) {
                Some(cause) => format!("skipped [{}]", cause + 1),
                None => points[point].length().map_or("to its count".to_owned(), units::time),
            }
        });
        blocks.push(legend.unwrap_or_else(|| rows.table([])).with_group(vec![lengths]).into());
        blocks.push(Block::Lines(numbered(causes.into_iter().cloned()).collect()));
    }
    blocks.push(Block::Lines(vec![expected_time(estimate)]));
    blocks
}

fn numbered(footnotes: impl Iterator<Item = String>) -> impl Iterator<Item = String> {
    footnotes.zip(1..).map(|(text, number)| format!("[{number}] {text}"))
}

fn expected_time(estimate: &TimeEstimate) -> String {
    let time = units::rough_time(estimate.time);
    let open_ended = "as long as the machine needs for the count";
    let expected = match (estimate.timed, estimate.counted) {
        (_, 0) => format!("about {time}"),
        (0, _) => open_ended.to_owned(),
        (_, counted) => format!("about {time}, and for {counted} of them {open_ended}"),
    };
    let calibrations = match estimate.calibrations {
        0 => String::new(),
        count => format!(", about {count} of them to calibrate"),
    };
    let trials = counted(estimate.timed + estimate.counted, "trial");
    format!("{trials} to run{calibrations}. Expected time: {expected}.")
}

fn introduction(plan: &Plan, experiment: &Experiment, hosts: Option<String>) -> [Block; 2] {
    let names: IndexSet<&str> = [plan.name.as_str(), &experiment.name].into();
    let mut title = Vec::from_iter(names).join(" / ");
    if title != experiment.workload {
        title = format!("{title} ({})", experiment.workload);
    }
    let (points, rounds) =
        (counted(experiment.points.len(), "point"), counted(experiment.rounds, "round"));
    let lines = experiment.about.iter().cloned().chain(settings(experiment));
    let lines = lines.chain(hosts.map(|names| format!("hosts {names}")));
    [Block::Heading(format!("{title}: {points}, {rounds}")), Block::Lines(lines.collect())]
}

/// The settings that no column shows: first those of all points, then each variant's own.
fn settings(experiment: &Experiment) -> Vec<String> {
    let is_unswept = |name: &&String| !experiment.swept.contains(name);
    let all: Vec<&Point> = experiment.points.iter().collect();
    let is_shared = |name: &&String| {
        experiment.variants.is_empty()
            || all.windows(2).all(|pair| pair[0].value(name) == pair[1].value(name))
    };
    let (shared, differing): (IndexSet<&String>, IndexSet<&String>) =
        experiment.stated.iter().filter(is_unswept).partition(is_shared);
    let of_variants = experiment.variants.iter().filter_map(|(variant, set)| {
        let own = set.iter().filter(is_unswept).filter(|name| !shared.contains(name));
        let mut points = all.clone();
        points.retain(|point| point.variant == Some(variant.as_str().into()));
        let described = describe(&differing.iter().copied().chain(own).collect(), &points);
        (!described.is_empty()).then(|| format!("{variant}: {described}"))
    });
    [describe(&shared, &all)].into_iter().chain(of_variants).collect()
}

/// Each name with the values that it has among `points`. What is left to the machine is left out.
fn describe(names: &IndexSet<&String>, points: &[&Point]) -> String {
    let pairs = names.iter().filter_map(|name| {
        let values: IndexSet<_> = points.iter().filter_map(|point| point.value(name)).collect();
        let values: Vec<String> = values.iter().map(ToString::to_string).collect();
        (!values.is_empty() && values != ["auto"])
            .then(|| format!("{name} {}", values.join(" or ")))
    });
    pairs.collect::<Vec<_>>().join(", ")
}

/// Each baseline is followed by the points that are compared with it.
fn row_order(findings: &Findings<'_>) -> Vec<usize> {
    let mut order: Vec<usize> = (0..findings.summaries.len()).collect();
    order.sort_by_key(|&point| findings.baselines[point].unwrap_or(point));
    order
}

/// Where and when the run was made. Each of the hosts' processors and kernels is named once.
fn provenance(manifest: &Manifest) -> String {
    let fact = |key: &str| {
        let further = manifest.hosts.iter().map(|host| &host.machine);
        let all = [&manifest.machine].into_iter().chain(further);
        let values: IndexSet<&str> = all.filter_map(|machine| machine[key].as_str()).collect();
        (!values.is_empty()).then(|| Vec::from_iter(values).join(" and "))
    };
    let place = match manifest.hosts.len() {
        0 => fact("hostname"),
        1 => manifest.host_names(),
        count => manifest.host_names().map(|names| format!("{count} hosts ({names})")),
    };
    let kernel = fact("kernel").map(|kernel| format!("Linux {kernel}"));
    let run = format!("{}, seed {}", manifest.started_at, manifest.plan.seed);
    let parts = [place, fact("cpu_model"), kernel, Some(run)];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
