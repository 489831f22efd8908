//! One row for each point, with every parameter and metric as a plain value.

use indexmap::{IndexMap, IndexSet};
use ringlab_engine::param;
use serde_json::{Value, json};

use super::json::number;
use crate::analysis::{CostOwner, Findings, Results};
use crate::model::{Experiment, Plan, Point, VARIANT};
use crate::report::render::csv;

/// A row's cells in sections, so that a column which only later rows have stays in its section.
type Row = Vec<IndexMap<String, Value>>;

pub(in crate::report) fn results(results: &Results<'_>) -> String {
    let (mut rows, mut owners, mut conclusions) = (Vec::new(), Vec::new(), Vec::new());
    for findings in &results.experiments {
        for (index, point) in findings.experiment.points.iter().enumerate() {
            rows.push(result_row(findings, index));
            owners.push(json!(CostOwner::of_point(findings.experiment, point)));
            let comparison = findings.by_metric[0].comparisons[index];
            conclusions.push(json!(comparison.map(|own| own.change.judgement.conclusion)));
        }
    }
    if owners.contains(&json!(CostOwner::Generator)) {
        append(&mut rows, "costs_of", owners);
    }
    append(&mut rows, "conclusion", conclusions);
    write(&rows)
}

/// Adds a last column, so that the others keep their places. Its name gives way to a workload's own.
fn append(rows: &mut [Row], name: &str, values: Vec<Value>) {
    let mut name = name.to_owned();
    while rows.iter().flatten().any(|section| section.contains_key(&name)) {
        name.push('_');
    }
    for (row, value) in rows.iter_mut().zip(values) {
        row.push(cells([(name.as_str(), value)]));
    }
}

pub(in crate::report) fn plan(plan: &Plan) -> String {
    let mut rows = Vec::new();
    for experiment in &plan.experiments {
        for point in &experiment.points {
            let own = [("rounds", json!(experiment.rounds)), ("skipped", json!(point.skipped))];
            rows.push(vec![identity(experiment, point), cells(own)]);
        }
    }
    write(&rows)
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
    let of_metric = findings.by_metric.first();
    let sample = of_metric.and_then(|of_metric| summary.samples[of_metric.metric]);
    let comparison = of_metric.and_then(|of_metric| of_metric.comparisons[point]);
    let interval = comparison.and_then(|comparison| comparison.interval());
    let baseline = findings.baselines[point].map(|base| experiment.label(&experiment.points[base]));
    let scaling = findings.scaling[point];
    let notes = summary.notes.iter().map(|note| note.describe(summary.trials()));
    let metrics = experiment.metrics.iter().zip(&summary.figures);
    vec![
        identity(experiment, &experiment.points[point]),
        cells([
            ("status", json!(summary.status)),
            ("trials_ok", json!(summary.ok)),
            ("trials_failed", json!(summary.failed)),
        ]),
        cells(metrics.map(|(metric, &figure)| (metric.name.as_str(), number(figure)))),
        cells([
            (
                "metric",
                json!(of_metric.map(|of_metric| &experiment.metrics[of_metric.metric].name)),
            ),
            ("spread", json!(sample.and_then(|sample| sample.spread))),
            ("baseline", json!(baseline)),
            ("ratio", json!(comparison.map(|comparison| comparison.ratio.value()))),
            ("low", json!(interval.map(|(low, _)| low))),
            ("high", json!(interval.map(|(_, high)| high))),
            (
                "verdict",
                json!(comparison.and_then(|comparison| comparison.change.judgement.verdict)),
            ),
            ("vetoed", json!(comparison.map(|comparison| comparison.change.judgement.vetoed))),
            ("settled_rate", number(summary.rate)),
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
    csv::render(columns.iter().map(|&(_, name)| name), records, csv::LF)
}

fn field(value: Option<&Value>) -> String {
    match value {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => csv::escape(text),
        Some(other) => other.to_string(),
    }
}
