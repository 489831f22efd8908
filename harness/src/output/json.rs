//! One object with every figure, unrounded.

use ringlab_engine::metric::Better;
use serde_json::{Map, Value, json};

use crate::analysis::{Contest, Findings, Results};
use crate::plan::Plan;
use crate::plan::schedule::Outlook;
use crate::stats::Sample;
use crate::store::FORMAT;

/// Doubles hold every whole number below this.
const EXACT_LIMIT: f64 = (1_u64 << 53) as f64;

pub(super) fn results(results: &Results<'_>) -> String {
    let manifest = &results.run.manifest;
    let all = || results.experiments.iter();
    let points = all()
        .flat_map(|findings| (0..findings.summaries.len()).map(|index| point(findings, index)));
    let object = json!({
        "format": FORMAT,
        "name": manifest.plan.name,
        "folder": results.run.folder.to_string_lossy(),
        "started_at": manifest.started_at,
        "command": manifest.command,
        "seed": manifest.plan.seed,
        "version": manifest.version,
        "commit": manifest.commit,
        "missing_trials": results.missing,
        "experiments": all().map(experiment).collect::<Value>(),
        "points": points.collect::<Value>(),
        "comparisons": all().flat_map(comparisons).collect::<Value>(),
        "machine": manifest.machine,
    });
    format!("{object:#}\n")
}

pub(super) fn plan(plan: &Plan, outlook: &Outlook) -> String {
    let object = json!({
        "format": FORMAT,
        "name": plan.name,
        "seed": plan.seed,
        "trials": outlook.timed + outlook.counted,
        "expected_ns": number((outlook.counted == 0).then_some(outlook.time.as_nanos() as f64)),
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

fn point(findings: &Findings<'_>, index: usize) -> Value {
    let (experiment, summary) = (findings.experiment, &findings.summaries[index]);
    let names = || experiment.metrics.iter().map(|metric| metric.name.clone());
    let metrics: Map<_, _> = names().zip(summary.figures.iter().copied().map(number)).collect();
    let variation = |sample: Sample| json!({"min": number(Some(sample.min)), "max": number(Some(sample.max)), "spread": sample.spread});
    let samples = names().zip(&summary.samples).filter(|(name, _)| experiment.shown.contains(name));
    let variations: Map<_, _> =
        samples.map(|(name, sample)| (name, json!(sample.map(variation)))).collect();
    let scaling = findings.scaling[index];
    json!({
        "experiment": experiment.name,
        "workload": experiment.workload,
        "variant": experiment.points[index].variant,
        "params": experiment.points[index].params,
        "status": summary.status,
        "trials": {"ok": summary.ok, "failed": summary.failed, "skipped": summary.skipped},
        "notes": summary.troubles,
        "metrics": metrics,
        "variation": variations,
        "speedup": scaling.map(|scaling| scaling.speedup),
        "efficiency": scaling.map(|scaling| scaling.efficiency),
        "cores": summary.cores,
    })
}

/// Those of the first shown metric, and of each further one that has a better direction.
fn comparisons(findings: &Findings<'_>) -> Vec<Value> {
    let experiment = findings.experiment;
    let is_wanted = |(index, contest): &(usize, &Contest)| {
        *index == 0 || experiment.metrics[contest.metric].better != Better::Neither
    };
    let mut entries = Vec::new();
    for (_, contest) in findings.contests.iter().enumerate().filter(is_wanted) {
        for (other, comparison) in experiment.points.iter().zip(&contest.comparisons) {
            let Some(comparison) = comparison else { continue };
            let base = &experiment.points[comparison.base];
            entries.push(json!({
                "experiment": experiment.name,
                "base": base.params,
                "other": other.params,
                "base_variant": base.variant,
                "other_variant": other.variant,
                "metric": experiment.metrics[contest.metric].name,
                "rounds": comparison.rounds,
                "ratio": comparison.ratio,
                "low": comparison.interval.map(|(low, _)| low),
                "high": comparison.interval.map(|(_, high)| high),
                "verdict": comparison.verdict,
            }));
        }
    }
    entries
}
