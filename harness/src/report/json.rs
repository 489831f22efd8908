//! One object with every figure, unrounded.

use indexmap::IndexMap;
use ringlab_engine::metric::Better;
use ringlab_engine::param::{self, Params};
use serde::Serialize;
use serde_json::{Value, json};

use crate::analysis::{Contest, CostOwner, Findings, Judgement, Results, Trouble};
use crate::model::{CoreFigures, FORMAT, Host, HostFigures, Plan, Status, TimeEstimate};
use crate::stats::Sample;

/// Doubles hold every whole number below this.
const EXACT_LIMIT: f64 = (1_u64 << 53) as f64;

#[derive(Serialize)]
struct RunObject<'a> {
    #[serde(flatten)]
    head: Value,
    points: Vec<PointObject<'a>>,
    comparisons: Vec<ComparisonObject<'a>>,
    machine: &'a Value,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    hosts: &'a [Host],
}

#[derive(Serialize)]
struct PointObject<'a> {
    experiment: &'a str,
    workload: &'a str,
    variant: Option<&'a param::Value>,
    params: &'a Params,
    status: Option<Status>,
    trials: Value,
    notes: &'a [Trouble],
    metrics: IndexMap<&'a str, Value>,
    costs_of: Option<CostOwner>,
    variation: IndexMap<&'a str, Option<Variation>>,
    settled_rate: Value,
    speedup: Option<f64>,
    efficiency: Option<f64>,
    cores: &'a [CoreFigures],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    hosts: &'a [HostFigures],
}

#[derive(Serialize)]
struct Variation {
    min: Value,
    max: Value,
    spread: Option<f64>,
}

#[derive(Serialize)]
struct ComparisonObject<'a> {
    experiment: &'a str,
    base: &'a Params,
    other: &'a Params,
    base_variant: Option<&'a param::Value>,
    other_variant: Option<&'a param::Value>,
    metric: &'a str,
    rounds: usize,
    ratio: f64,
    low: Option<f64>,
    high: Option<f64>,
    #[serde(flatten)]
    judgement: Judgement,
    base_geometric_mean: f64,
    other_geometric_mean: f64,
}

pub(super) fn results(results: &Results<'_>) -> String {
    let manifest = &results.run.manifest;
    let all = || results.experiments.iter();
    let points = all()
        .flat_map(|findings| (0..findings.summaries.len()).map(|index| point(findings, index)));
    let object = RunObject {
        head: json!({
            "format": FORMAT,
            "name": manifest.plan.name,
            "folder": results.place,
            "started_at": manifest.started_at,
            "command": manifest.command,
            "seed": manifest.plan.seed,
            "version": manifest.version,
            "commit": manifest.commit,
            "profile": manifest.build.profile,
            "missing_trials": results.missing,
            "experiments": all().map(experiment).collect::<Value>(),
        }),
        points: points.collect(),
        comparisons: all().flat_map(comparisons).collect(),
        machine: &manifest.machine,
        hosts: &manifest.hosts,
    };
    serde_json::to_string_pretty(&object).expect("every key is a text") + "\n"
}

pub(super) fn plan(plan: &Plan, estimate: &TimeEstimate) -> String {
    let object = json!({
        "format": FORMAT,
        "name": plan.name,
        "seed": plan.seed,
        "trials": estimate.timed + estimate.counted,
        "calibrations": estimate.calibrations,
        "expected_ns": number((estimate.counted == 0).then_some(estimate.time.as_nanos() as f64)),
        "experiments": plan.experiments,
    });
    format!("{object:#}\n")
}

/// A whole figure is written as an integer, as in the records.
pub(super) fn number(figure: Option<f64>) -> Value {
    match figure {
        Some(whole) if whole.fract() == 0.0 && whole.abs() < EXACT_LIMIT => json!(whole as i64),
        other => json!(other),
    }
}

fn experiment(findings: &Findings<'_>) -> Value {
    let experiment = findings.experiment;
    json!({
        "name": experiment.name,
        "workload": experiment.workload,
        "rounds": experiment.rounds,
        "swept": experiment.swept,
        "compare_by": experiment.compare_by,
        "rounds_needed": findings.contests.first().and_then(|contest| contest.rounds_needed),
    })
}

fn point<'a>(findings: &'a Findings<'_>, index: usize) -> PointObject<'a> {
    let (experiment, summary) = (findings.experiment, &findings.summaries[index]);
    let name = |metric: usize| experiment.metrics[metric].name.as_str();
    let figures = summary.figures.iter().enumerate();
    let variation = |Sample { min, max, spread, .. }| Variation {
        min: number(Some(min)),
        max: number(Some(max)),
        spread,
    };
    let shown = findings.contests.iter().map(|contest| contest.metric);
    PointObject {
        experiment: &experiment.name,
        workload: &experiment.workload,
        variant: experiment.points[index].variant.as_ref(),
        params: &experiment.points[index].params,
        status: summary.status,
        trials: json!({"ok": summary.ok, "failed": summary.failed, "skipped": summary.skipped}),
        notes: &summary.troubles,
        metrics: figures.map(|(metric, &figure)| (name(metric), number(figure))).collect(),
        costs_of: CostOwner::of_point(experiment, &experiment.points[index]),
        variation: shown
            .map(|metric| (name(metric), summary.samples[metric].map(variation)))
            .collect(),
        settled_rate: number(summary.rate),
        speedup: findings.scaling[index].map(|scaling| scaling.speedup),
        efficiency: findings.scaling[index].map(|scaling| scaling.efficiency),
        cores: &summary.cores,
        hosts: &summary.hosts,
    }
}

/// Those of the first shown metric, and of each further one that has a better direction.
fn comparisons<'a>(findings: &Findings<'a>) -> Vec<ComparisonObject<'a>> {
    let experiment = findings.experiment;
    let is_wanted = |(index, contest): &(usize, &Contest)| {
        *index == 0 || experiment.metrics[contest.metric].better != Better::Neither
    };
    let mut entries = Vec::new();
    for (_, contest) in findings.contests.iter().enumerate().filter(is_wanted) {
        for (other, comparison) in experiment.points.iter().zip(&contest.comparisons) {
            let Some(comparison) = comparison else { continue };
            let base = &experiment.points[comparison.base];
            entries.push(ComparisonObject {
                experiment: &experiment.name,
                base: &base.params,
                other: &other.params,
                base_variant: base.variant.as_ref(),
                other_variant: other.variant.as_ref(),
                metric: &experiment.metrics[contest.metric].name,
                rounds: comparison.rounds,
                ratio: comparison.ratio,
                low: comparison.interval.map(|(low, _)| low),
                high: comparison.interval.map(|(_, high)| high),
                judgement: comparison.judgement,
                base_geometric_mean: comparison.means[0],
                other_geometric_mean: comparison.means[1],
            });
        }
    }
    entries
}
