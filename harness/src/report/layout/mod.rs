//! What people read: which tables there are, and what is said around them.

mod hosts;
mod notes;
mod rows;
mod tables;

use indexmap::IndexSet;

use super::document::{Align, Block, Column, Table};
use super::units;
use crate::analysis::{Findings, Results};
use crate::model::{DEBUG_CAVEAT, Experiment, Manifest, Plan, Point, TimeEstimate};
use crate::text::counted;
use notes::Footnotes;
pub(super) use notes::has_generator_costs;
use rows::Rows;
pub(super) use tables::{needs_means, verdict_cell};

pub(super) fn results(results: &Results<'_>) -> Vec<Block> {
    let manifest = &results.run.manifest;
    let mut blocks = Vec::new();
    for findings in &results.experiments {
        blocks.extend(introduction(&manifest.plan, findings.experiment, manifest.host_names()));
        blocks.extend(figures(findings));
    }
    let unfinished = (results.missing > 0).then(|| {
        let planned = counted(manifest.plan.trials(), "trial");
        format!("The run is unfinished: it lacks {} of its {planned}.", results.missing)
    });
    let notes = unfinished.into_iter().chain(debug_note(manifest, "The run"));
    blocks.push(Block::Lines(notes.chain([provenance(manifest)]).collect()));
    blocks
}

pub(super) fn debug_note(manifest: &Manifest, run: &str) -> Option<String> {
    manifest.build.is_debug().then(|| format!("{run} was made by {DEBUG_CAVEAT}."))
}

pub(super) fn plan(plan: &Plan, estimate: &TimeEstimate) -> Vec<Block> {
    let mut blocks = Vec::new();
    for experiment in &plan.experiments {
        blocks.extend(introduction(plan, experiment, None));
        let (rows, legend) = Rows::new(experiment, (0..experiment.points.len()).collect());
        let mut causes = IndexSet::new();
        let lengths =
            experiment.points.iter().map(|point| match (&point.skipped, point.length()) {
                (Some(cause), _) => format!("skipped [{}]", causes.insert_full(cause).0 + 1),
                (None, Some(length)) => units::time(length),
                (None, None) => "to its count".to_owned(),
            });
        let lengths = Column::new("each trial", Align::Right, lengths);
        blocks.push(Block::Table(match legend {
            Some(legend) => {
                Table { groups: [legend.groups, vec![vec![lengths]]].concat(), ..legend }
            }
            None => rows.table(None, vec![vec![lengths]]),
        }));
        let notes = causes.iter().zip(1..).map(|(cause, number)| format!("[{number}] {cause}"));
        blocks.push(Block::Lines(notes.collect()));
    }
    blocks.push(Block::Lines(vec![expected_time(estimate)]));
    blocks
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

/// An experiment's warnings, failures and skips, in the words and counts of its footnotes.
pub(super) fn troubles(findings: &Findings<'_>) -> Vec<String> {
    Footnotes::new(findings, &row_order(findings)).sentences().collect()
}

fn figures(findings: &Findings<'_>) -> Vec<Block> {
    let order = row_order(findings);
    let footnotes = Footnotes::new(findings, &order);
    let (rows, legend) = Rows::new(findings.experiment, order);
    let measured = rows.only(|point| findings.summaries[point].ok > 0);

    let mut blocks: Vec<Block> = legend.into_iter().map(Block::Table).collect();
    if let Some(contest) = findings.contests.first() {
        blocks.push(Block::Table(tables::verdicts(findings, contest, &rows, &footnotes)));
        blocks.push(Block::Lines(
            [footnotes.lines(), notes::reading_aids(findings, contest)].concat(),
        ));
    }
    if !measured.is_empty() {
        blocks.extend(tables::details(findings, &measured).map(Block::Table));
        blocks.extend(hosts::table(findings, &measured).map(Block::Table));
    }
    blocks
}

/// Of the hosts' machines it gives each processor and kernel once.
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
