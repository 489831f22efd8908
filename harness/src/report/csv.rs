//! One row for each point, with every parameter and metric as a plain value.

use csv::{Terminator, WriterBuilder};
use indexmap::{IndexMap, IndexSet};
use ringlab_engine::param;
use serde_json::{Value, json};

use crate::analysis::{CostOwner, Findings, Results};
use crate::model::{Experiment, Plan, Point, VARIANT};
use crate::text::printable;

/// A row's cells in sections, so that a column which only later rows have still joins its kind.
type Row = Vec<IndexMap<String, Value>>;

pub(super) fn results(results: &Results<'_>) -> String {
    let rows = results.experiments.iter().flat_map(|findings| {
        (0..findings.summaries.len()).map(move |point| result_row(findings, point))
    });
    let mut rows: Vec<Row> = rows.collect();
    add_cost_owners(&mut rows, results);
    write(&rows)
}

/// A last column, in a run that has a target. It gives way to a workload's own of the same name.
fn add_cost_owners(rows: &mut [Row], results: &Results<'_>) {
    let of_experiment = |findings: &Findings<'_>| -> Vec<_> {
        let experiment = findings.experiment;
        experiment.points.iter().map(|point| CostOwner::of_point(experiment, point)).collect()
    };
    let owners: Vec<_> = results.experiments.iter().flat_map(of_experiment).collect();
    if !owners.contains(&Some(CostOwner::Generator)) {
        return;
    }
    let mut name = "costs_of".to_owned();
    while rows.iter().flatten().any(|section| section.contains_key(&name)) {
        name.push('_');
    }
    for (row, owner) in rows.iter_mut().zip(owners) {
        row.push(cells([(name.as_str(), json!(owner))]));
    }
}

pub(super) fn plan(plan: &Plan) -> String {
    let rows = plan.experiments.iter().flat_map(|experiment| {
        experiment.points.iter().map(move |point| {
            let own =
                cells([("rounds", json!(experiment.rounds)), ("skipped", json!(point.skipped))]);
            vec![identity(experiment, point), own]
        })
    });
    write(&rows.collect::<Vec<_>>())
}

fn identity(experiment: &Experiment, point: &Point) -> IndexMap<String, Value> {
    let names = [("experiment", json!(experiment.name)), ("workload", json!(experiment.workload))];
    let variant = point.variant.as_ref().map(|variant| (VARIANT, variant));
    let params = variant.into_iter().chain(point.params.iter());
    // A workload's count is both a parameter and a metric.
    let is_metric = |name| experiment.metrics.iter().any(|metric| metric.name == name);
    let cell = |(name, value): (_, &param::Value)| {
        (format!("{name}{}", if is_metric(name) { "_asked" } else { "" }), json!(value))
    };
    cells(names).into_iter().chain(params.map(cell)).collect()
}

fn result_row(findings: &Findings<'_>, point: usize) -> Row {
    let (experiment, summary) = (findings.experiment, &findings.summaries[point]);
    let contest = findings.contests.first();
    let sample = contest.and_then(|contest| summary.samples[contest.metric]);
    let comparison = contest.and_then(|contest| contest.comparisons[point]);
    let interval = comparison.and_then(|comparison| comparison.interval);
    let baseline = findings.baselines[point].map(|base| experiment.label(&experiment.points[base]));
    let scaling = findings.scaling[point];
    let notes = summary.troubles.iter().map(|trouble| trouble.describe(summary.trials()));
    let metrics = experiment.metrics.iter().zip(&summary.figures);
    vec![
        identity(experiment, &experiment.points[point]),
        cells([
            ("status", json!(summary.status)),
            ("trials_ok", json!(summary.ok)),
            ("trials_failed", json!(summary.failed)),
        ]),
        cells(metrics.map(|(metric, &figure)| (metric.name.as_str(), super::json::number(figure)))),
        cells([
            ("metric", json!(contest.map(|contest| &experiment.metrics[contest.metric].name))),
            ("spread", json!(sample.and_then(|sample| sample.spread))),
            ("baseline", json!(baseline)),
            ("ratio", json!(comparison.map(|comparison| comparison.ratio))),
            ("low", json!(interval.map(|(low, _)| low))),
            ("high", json!(interval.map(|(_, high)| high))),
            ("verdict", json!(comparison.and_then(|comparison| comparison.judgement.verdict))),
            ("vetoed", json!(comparison.map(|comparison| comparison.judgement.vetoed))),
            ("settled_rate", super::json::number(summary.rate)),
            ("speedup", json!(scaling.map(|scaling| scaling.speedup))),
            ("efficiency", json!(scaling.map(|scaling| scaling.efficiency))),
            ("notes", json!(notes.collect::<Vec<_>>().join(" | "))),
        ]),
    ]
}

fn cells<'a>(pairs: impl IntoIterator<Item = (&'a str, Value)>) -> IndexMap<String, Value> {
    pairs.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

fn write(rows: &[Row]) -> String {
    let mut columns: IndexSet<(usize, &str)> = IndexSet::new();
    for (section, cells) in rows.iter().flat_map(|row| row.iter().enumerate()) {
        columns.extend(cells.keys().map(|name| (section, name.as_str())));
    }
    columns.sort_by_key(|&(section, _)| section);
    let records = rows
        .iter()
        .map(|row| columns.iter().map(|&(section, name)| field(row[section].get(name))).collect());
    sheet(columns.iter().map(|&(_, name)| name), records, Terminator::Any(b'\n'))
}

/// The fields of `rows` must be [`inert`] or numbers.
pub(super) fn sheet<'a>(
    header: impl Iterator<Item = &'a str>,
    rows: impl IntoIterator<Item = Vec<String>>,
    end: Terminator,
) -> String {
    let mut writer = WriterBuilder::new().terminator(end).from_writer(Vec::new());
    for row in [header.map(inert).collect()].into_iter().chain(rows) {
        writer.write_record(row).expect("all rows have one length");
    }
    String::from_utf8(writer.into_inner().expect("a Vec takes any write"))
        .expect("fields are UTF-8")
}

fn field(value: Option<&Value>) -> String {
    match value {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => inert(text),
        Some(other) => other.to_string(),
    }
}

/// A spreadsheet would run a text that starts like a formula. An apostrophe keeps it text.
pub(super) fn inert(text: &str) -> String {
    let text = printable(text);
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{text}", if is_formula { "'" } else { "" })
}
